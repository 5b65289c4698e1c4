"""Each judge's arena: which outputs are in it, and what earlier runs did with them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.hashing import digest_json
from arena.storage.database import Connection, now, register_rows, writing
from arena.storage.ledger import StoredJudge, register_judge

_SAME_OUTPUT = """outputs.prompt_id = roster.prompt_id AND outputs.model = roster.model
    AND outputs.prompt = roster.prompt AND outputs.key = roster.key"""


@dataclass(frozen=True, eq=False)
class Run:
    """A run that has begun. Prompts and models are indices into its dataset.

    history: a row of (prompt, a, b), with a < b, per earlier match whose outputs are unchanged.
    settled: a row of (prompt, model) per output that a finished run with the same settings had.
    absent: models of earlier runs that this one lacks.
    repeats: why the last run stopped, if it finished and was this very run.
    """

    number: int
    history: NDArray[np.int64]
    settled: NDArray[np.int64]
    absent: tuple[str, ...]
    repeats: dict[str, Any] | None


def begin_run(
    path: Path,
    judge: StoredJudge,
    dataset: Dataset,
    key_of: Callable[[Prompt, Output], str],
    *,
    source: str,
    settings: Mapping[str, Any],
    votes: int = 1,
    keep: bool = True,
) -> Run:
    """Make `dataset`, which has outputs, the judge's arena. With `keep` off, change nothing.

    `settings` is everything that decides which matches are played.
    """
    fingerprint, wanted = judge.fingerprint, json.dumps(dict(settings), sort_keys=True)
    with writing(path, keep=keep) as connection:
        register_judge(connection, judge)
        roster = _register_roster(connection, dataset, key_of)
        repeats = _close_last_run(connection, fingerprint, wanted, roster)
        _follow_renames(connection, fingerprint)
        absent = _absent_models(connection, fingerprint)
        _store_roster(connection, fingerprint, dataset)
        (number,) = connection.execute(
            """INSERT INTO runs (run, judge, source, settings, roster, votes, started)
            SELECT coalesce(max(run), 0) + 1, ?, ?, ?, ?, ?, ? FROM runs RETURNING run""",
            [fingerprint, source, wanted, roster, votes, now()],
        ).fetchall()[0]
        history = _indices(
            connection,
            """SELECT DISTINCT x.prompt_index, least(x.model_index, y.model_index) AS a,
                greatest(x.model_index, y.model_index) AS b
            FROM matches m
            JOIN roster x ON x.prompt_id = m.prompt_id AND x.prompt = m.prompt
                AND x.model = m.a AND x.key = m.a_key
            JOIN roster y ON y.prompt_id = m.prompt_id AND y.prompt = m.prompt
                AND y.model = m.b AND y.key = m.b_key
            WHERE m.judge = ? ORDER BY ALL""",
            [fingerprint],
        )
        settled = _indices(
            connection,
            f"""SELECT prompt_index, model_index FROM roster JOIN outputs ON {_SAME_OUTPUT}
            WHERE judge = ? AND settled = ?""",
            [fingerprint, wanted],
        )
    return Run(number, history, settled, absent, repeats)


def finish_run(
    path: Path, number: int, stop: Mapping[str, Any], notes: tuple[str, ...] = ()
) -> None:
    """Record that the schedule came to its end, why, and what to show beside the ranking."""
    with writing(path) as connection:
        connection.execute(
            "UPDATE runs SET stop = ?, notes = ?, finished = ? WHERE run = ?",
            [json.dumps(dict(stop)), list(notes), now(), number],
        )
        connection.execute(
            """UPDATE outputs SET settled = runs.settings FROM runs WHERE run = ? AND present
            AND outputs.judge = runs.judge AND settled IS DISTINCT FROM runs.settings""",
            [number],
        )


def _register_roster(
    connection: Connection, dataset: Dataset, key_of: Callable[[Prompt, Output], str]
) -> str:
    """Fill the temporary table `roster` with the dataset's outputs, and return its hash."""
    connection.execute(
        """CREATE TEMP TABLE roster AS SELECT 0 AS prompt_index, 0 AS model_index,
        * EXCLUDE (judge, present, settled) FROM outputs LIMIT 0"""
    )
    rows = (
        (
            *(row, column, prompt.id, model, prompt.digest, key_of(prompt, output), output.digest),
            _parts_json(output.parts),
            len(output.text),
            sum(media.width * media.height for media in output.media),
            len(output.media),
        )
        for row, prompt in enumerate(dataset.prompts)
        for column, model in enumerate(dataset.models)
        if (output := dataset.outputs.get((prompt.id, model, "")))
    )
    names = (
        "prompt_index model_index prompt_id model prompt key digest parts length resolution images"
    )
    digest = ""
    while chunk := list(islice(rows, 20_000)):
        digest = digest_json([digest, [row[2:6] for row in chunk]])
        register_rows(connection, "chunk", names, chunk)
        connection.execute("INSERT INTO roster BY NAME FROM chunk")
    return digest


def _close_last_run(
    connection: Connection, judge: str, settings: str, roster: str
) -> dict[str, Any] | None:
    """If this run repeats the last, return why that one stopped, or prepare to resume it."""
    same = connection.execute(
        """SELECT run, stop FROM (FROM runs WHERE judge = ? ORDER BY run DESC LIMIT 1)
        WHERE settings = ? AND roster = ?""",
        [judge, settings, roster],
    ).fetchone()
    if same is None:
        return None
    number, stop = same
    if stop is None:
        # The schedule replays from its start over the stored verdicts, which is free, and so ends
        # where an unbroken run would.
        connection.execute("DELETE FROM matches WHERE run = ?", [number])
        return None
    reason: dict[str, Any] = json.loads(stop)
    return reason


def _follow_renames(connection: Connection, judge: str) -> None:
    """Where a new name has exactly the outputs of a name that is gone, it inherits its matches."""
    candidates = connection.execute(
        """SELECT old.model, new.model
        FROM (FROM outputs WHERE judge = $1 AND present
            AND model NOT IN (SELECT model FROM roster)) old
        JOIN (FROM roster WHERE model NOT IN (SELECT model FROM outputs WHERE judge = $1)) new
        USING (prompt_id, prompt)
        GROUP BY ALL HAVING bool_and(old.key = new.key) ORDER BY ALL""",
        [judge],
    ).fetchall()
    taken: set[str] = set()
    for old, new in candidates:
        if taken.isdisjoint((old, new)):
            taken.update((old, new))
            for table, column in (("outputs", "model"), ("matches", "a"), ("matches", "b")):
                connection.execute(
                    f"UPDATE {table} SET {column} = ? WHERE judge = ? AND {column} = ?",
                    [new, judge, old],
                )


def _absent_models(connection: Connection, judge: str) -> tuple[str, ...]:
    rows = connection.execute(
        """SELECT DISTINCT model FROM outputs SEMI JOIN roster USING (prompt_id, prompt)
        WHERE judge = ? AND model NOT IN (SELECT model FROM roster) ORDER BY ALL""",
        [judge],
    ).fetchall()
    return tuple(model for (model,) in rows)


def _store_roster(connection: Connection, judge: str, dataset: Dataset) -> None:
    connection.execute(
        f"""UPDATE outputs SET present = NOT present
        WHERE judge = ? AND present != EXISTS (FROM roster WHERE {_SAME_OUTPUT})""",
        [judge],
    )
    connection.execute(
        f"""INSERT INTO outputs BY NAME
        SELECT $1 AS judge, true AS present, * EXCLUDE (prompt_index, model_index) FROM roster
        WHERE NOT EXISTS (FROM outputs WHERE judge = $1 AND {_SAME_OUTPUT})
        ORDER BY prompt_index, model_index""",
        [judge],
    )
    prompts = [
        (p.id, p.digest, p.text, _parts_json(p.parts), json.dumps(dict(p.columns), default=str))
        for p in dataset.prompts
    ]
    register_rows(connection, "chunk", "prompt_id prompt text parts columns", prompts)
    connection.execute("DELETE FROM prompts WHERE judge = ?", [judge])
    connection.execute("INSERT INTO prompts BY NAME SELECT ? AS judge, * FROM chunk", [judge])


def _parts_json(parts: tuple[Part, ...]) -> str:
    stored = ("kind", "digest", "width", "height")
    return json.dumps(parts, default=lambda media: {name: getattr(media, name) for name in stored})


def _indices(connection: Connection, query: str, values: list[str]) -> NDArray[np.int64]:
    columns = connection.execute(query, values).fetchnumpy()
    return np.column_stack([np.asarray(column, dtype=np.int64) for column in columns.values()])
