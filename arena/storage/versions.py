"""Storing prompts and outputs by content, with a row for every output that was expected."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

from arena.core.content import Dataset, Output, Part
from arena.core.media import Media
from arena.core.output_table import OutputTable
from arena.storage.boards import Edition, add_edition, editions, show_edition
from arena.storage.sql import Connection, register_rows

_STAGED = """
CREATE OR REPLACE TEMP TABLE staged (model TEXT, prompt_id TEXT, sample TEXT, state TEXT,
    cause TEXT, digest TEXT);
CREATE OR REPLACE TEMP TABLE staged_prompts AS SELECT * EXCLUDE (version) FROM prompts LIMIT 0;
CREATE OR REPLACE TEMP TABLE described AS
    SELECT digest, parts, length, resolution, images FROM outputs LIMIT 0;
CREATE OR REPLACE TEMP VIEW earlier AS FROM staged LIMIT 0;
"""
# A model whose files are as they were has not run again, so it was not asked the newer prompts.
# It owes each prompt the samples that a quarter of its prompts have, which one stray file does not
# move. Where all the models with several samples have fewer on a prompt, that was the plan.
_ADD_MISSING = """
INSERT INTO staged (model, prompt_id, sample, state)
WITH models AS (SELECT unnest($given::TEXT[]) AS model),
before AS (FROM earlier SEMI JOIN staged_prompts USING (prompt_id) WHERE state != 'missing'),
idle AS (
    SELECT model FROM (FROM staged SEMI JOIN models USING (model)) x
    FULL JOIN (FROM before SEMI JOIN models USING (model)) y
    USING (model, prompt_id, sample) GROUP BY model
    HAVING bool_and((x.state, x.digest) IS NOT DISTINCT FROM (y.state, y.digest))),
asked AS (
    SELECT model, prompt_id FROM (FROM models ANTI JOIN idle USING (model)), staged_prompts
    UNION ALL SELECT DISTINCT model, prompt_id FROM earlier
    SEMI JOIN idle USING (model) SEMI JOIN staged_prompts USING (prompt_id)),
counts AS (
    SELECT model, prompt_id, count(*) AS held
    FROM (FROM staged SEMI JOIN models USING (model)
        UNION ALL FROM before WHERE list_contains($kept::TEXT[], model))
    GROUP BY ALL),
usual AS (SELECT model, quantile_disc(held, 0.75) AS usual FROM counts GROUP BY model),
several AS (FROM usual WHERE usual > 1),
planned AS (
    SELECT prompt_id, max(held) AS planned FROM counts SEMI JOIN several USING (model)
    WHERE (SELECT count(*) FROM several) > 1 GROUP BY prompt_id),
owed AS (
    SELECT model, prompt_id, ifnull(held, 0) AS held, least(ifnull(usual, 1), planned) AS due
    FROM asked LEFT JOIN counts USING (model, prompt_id) LEFT JOIN usual USING (model)
    LEFT JOIN planned USING (prompt_id))
SELECT model, prompt_id, if(due = 1, '', 'missing-' || nth), 'missing'
FROM (SELECT *, unnest(range(held + 1, due + 1)) AS nth FROM owed WHERE held < due)
"""
# Of distinct rows in any order, so that they need not be sorted or held.
_HASH = "md5(ifnull(bit_xor(md5_number(concat_ws(chr(31), {})))::TEXT, ''))"
_VERSIONS = f"""
CREATE OR REPLACE TEMP TABLE versions AS
SELECT *, version NOT IN (SELECT DISTINCT version FROM outputs)
    AND model = min(model) OVER (PARTITION BY version) AS new
FROM (SELECT model, {_HASH.format("prompt_id, sample, prompt, state, digest")} AS version
    FROM staged JOIN staged_prompts USING (prompt_id) GROUP BY model)
"""
# What `_described` gives for each.
_DESCRIBE_PICTURES = """
INSERT INTO described SELECT DISTINCT ON (digest) digest,
    printf('[{"kind": "image", "digest": "%s", "width": %d, "height": %d}]', file, width, height),
    0, width::BIGINT * height, 1
FROM sound SEMI JOIN (FROM versions WHERE new) USING (model) ANTI JOIN described USING (digest)
"""


def store_edition(
    connection: Connection,
    board: str,
    origin: str,
    dataset: Dataset,
    judge: str | None = None,
    criteria: Mapping[str, str] | None = None,
    *,
    kept: Collection[str] = (),
    folders: Mapping[str, str] | None = None,
) -> Edition:
    """Make `dataset` the board's content. The models that are `kept` stay as they are stored."""
    last = next(iter(editions(connection, board)), None)
    given = [model for model in dataset.models if model not in kept]
    stage(connection)
    if last:
        show_edition(connection, last)
        connection.execute(
            """CREATE OR REPLACE TEMP VIEW earlier AS
            SELECT model, prompt_id, sample, state, cause, digest FROM expected"""
        )
    _insert(connection, "staged_prompts", _prompt_rows(dataset))
    outputs = OutputTable.of(dataset.outputs)
    connection.register("sound", outputs.rows)
    connection.execute(
        """INSERT INTO staged SELECT model, prompt_id, sample, 'sound', NULL, digest FROM sound
        WHERE list_contains(?::TEXT[], model)""",
        [given],
    )
    _insert(connection, "staged", _damaged_rows(dataset, set(given)))
    models = find_versions(connection, given, kept)
    new = connection.execute("SELECT model FROM versions WHERE new").fetchall()
    others = {out.digest: out for name, out in outputs.others.items() if (name[1],) in new}
    _insert(connection, "described", map(_described, others.values()))
    if new:
        connection.execute(_DESCRIBE_PICTURES)
    prompts = store_versions(connection)
    connection.execute("DROP TABLE staged; DROP TABLE described")  # They are large.
    if last:
        models |= {model: last.models[model] for model in kept}
    return add_edition(
        connection, board, origin, prompts, models, judge, criteria or {}, folders=folders
    )


def stage(connection: Connection) -> None:
    """Make the empty tables that the two steps below read."""
    connection.execute(_STAGED)


def find_versions(
    connection: Connection, given: Collection[str], kept: Collection[str] = ()
) -> dict[str, str]:
    """Add the missing outputs to those in `staged`, and return each model's version."""
    # A model with one lone output for each prompt lacks none, and says nothing of the others.
    whole = connection.execute(
        """SELECT model FROM staged GROUP BY model
        HAVING max(sample) = '' AND count(*) = (SELECT count(*) FROM staged_prompts)"""
    ).fetchall()
    if doubtful := [model for model in given if (model,) not in whole]:
        connection.execute(_ADD_MISSING, {"given": doubtful, "kept": list(kept)})
    connection.execute(_VERSIONS)
    return dict(connection.execute("SELECT model, version FROM versions").fetchall())


def store_versions(connection: Connection) -> str:
    """Store those that are new, with the content in `described`. Returns that of the prompts."""
    connection.execute(
        """INSERT INTO outputs BY NAME
        SELECT version, prompt, staged.* EXCLUDE (model), described.* EXCLUDE (digest)
        FROM staged JOIN versions USING (model) JOIN staged_prompts USING (prompt_id)
        LEFT JOIN described USING (digest) WHERE new ORDER BY version, prompt_id, sample"""
    )
    query = f"SELECT {_HASH.format('prompt_id, prompt, columns')} FROM staged_prompts"
    version: str = connection.execute(query).fetchall()[0][0]
    connection.execute(
        """INSERT INTO prompts SELECT $1, * FROM staged_prompts
        WHERE NOT EXISTS (FROM prompts WHERE version = $1)""",
        [version],
    )
    return version


def _insert(connection: Connection, table: str, rows: Iterable[tuple[object, ...]]) -> None:
    columns, rows = " ".join(connection.table(table).columns), iter(rows)
    while chunk := list(islice(rows, 20_000)):
        register_rows(connection, "chunk", columns, chunk)
        connection.execute(f"INSERT INTO {table} FROM chunk")


def _prompt_rows(dataset: Dataset) -> Iterator[tuple[object, ...]]:
    for prompt in dataset.prompts:
        columns = json.dumps(dict(prompt.columns), default=str)
        yield prompt.id, prompt.digest, prompt.text, parts_json(prompt.parts), columns


def _damaged_rows(dataset: Dataset, models: set[str]) -> Iterator[tuple[object, ...]]:
    for (prompt, model, sample), cause in dataset.damaged.items():
        if model in models:
            yield model, prompt, sample, "damaged", cause, None


def _described(output: Output) -> tuple[object, ...]:
    media = output.media
    pixels = sum(each.width * each.height for each in media)
    return output.digest, parts_json(output.parts), len(output.text), pixels, len(media)


def parts_from(stored: str) -> tuple[Part, ...]:
    """What `parts_json` wrote. Its media have no path yet."""
    return tuple(part if isinstance(part, str) else Media(**part) for part in json.loads(stored))


def parts_json(parts: tuple[Part, ...]) -> str:
    stored = ("kind", "digest", "width", "height")
    return json.dumps(parts, default=lambda media: {name: getattr(media, name) for name in stored})
