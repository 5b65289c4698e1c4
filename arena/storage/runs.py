"""Each judge's arena: which outputs are in it, and what earlier runs did with them."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.hashing import digest_json
from arena.storage.battles import standing_matches
from arena.storage.database import Connection, now, register_rows, writing
from arena.storage.ledger import StoredJudge, register_judge

_OUTPUT = "prompt_id, model, sample, prompt, key"
_SAME_OUTPUT = " AND ".join(f"outputs.{name} = r.{name}" for name in _OUTPUT.split(", "))


class Roster:
    """A dataset's outputs in a fixed order: by prompt, then model, then sample.

    names: each one's prompt id, model and sample.
    prompt, model: each one's index into the dataset's prompts and models.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        row = {prompt.id: index for index, prompt in enumerate(dataset.prompts)}
        column = {model: index for index, model in enumerate(dataset.models)}
        names = sorted(dataset.outputs, key=lambda name: name[2])
        prompt = np.array([row[name[0]] for name in names], dtype=np.int64)
        model = np.array([column[name[1]] for name in names], dtype=np.int64)
        order = np.lexsort((model, prompt))
        self.prompt, self.model = prompt[order], model[order]
        self.names = [names[index] for index in order.tolist()]
        self.prompts = [dataset.prompts[index] for index in self.prompt.tolist()]
        self.outputs = [dataset.outputs[name] for name in self.names]

    def contestants(self, match: tuple[int, int]) -> tuple[Prompt, Output, Output]:
        a, b = match
        return self.prompts[a], self.outputs[a], self.outputs[b]


@dataclass(frozen=True, eq=False)
class Run:
    """A run that has begun. Outputs are named by their places in its roster.

    history: a row of two outputs, the lower first, for each earlier match that still stands.
    shares: the first one's part of the win in each of those, or NaN where there is no battle.
    settled: the outputs that a finished run with the same settings has dealt with.
    spent: the dollars that calls among the other outputs have cost so far.
    absent: models of earlier runs that this one lacks.
    repeats: why the last run stopped, if it finished and was this very run.
    """

    number: int
    history: NDArray[np.int64]
    shares: NDArray[np.float64]
    settled: NDArray[np.bool_]
    spent: float
    absent: tuple[str, ...]
    repeats: dict[str, Any] | None


def start_run(
    path: Path,
    judge: StoredJudge,
    roster: Roster,
    *,
    source: str,
    settings: Mapping[str, Any],
    criteria: Mapping[str, str] | None = None,
    adding: bool = False,
    keep: bool = True,
) -> Run:
    """Make `roster` the judge's arena. With `keep` off, change nothing.

    `settings` is everything that decides which matches are played. Unless the run is `adding` to
    the arena, the outputs that remain after others have gone are no longer settled: they have lost
    matches, and play again until they have what a fresh run would give them.
    """
    fingerprint, wanted = judge.fingerprint, json.dumps(dict(settings), sort_keys=True)
    votes = settings.get("votes", 1)
    with writing(path, keep=keep) as connection:
        register_judge(connection, judge)
        digest = _register_roster(connection, roster, judge.key)
        repeats = _close_last_run(connection, fingerprint, wanted, digest)
        if _differs(connection, fingerprint):
            _follow_renamed_models(connection, fingerprint)
            _follow_renamed_samples(connection, fingerprint)
            if not adding:
                _reopen_if_shrunk(connection, fingerprint)
            _store_outputs(connection, fingerprint, roster)
        _store_prompts(connection, fingerprint, roster.dataset.prompts)
        (number,) = connection.execute(
            """INSERT INTO runs (run, judge, source, settings, roster, votes, criteria, started)
            SELECT ifnull(max(run), 0) + 1, ?, ?, ?, ?, ?, ?, ? FROM runs RETURNING run""",
            [fingerprint, source, wanted, digest, votes, json.dumps(dict(criteria or {})), now()],
        ).fetchall()[0]

        matches = standing_matches(connection, fingerprint, votes, judge.pointwise)
        places = connection.execute(
            "SELECT place FROM roster ORDER BY prompt_id, model, sample"
        ).fetchnumpy()["place"]
        connection.execute(
            """CREATE TEMP TABLE fresh AS SELECT * FROM places
            WHERE settled IS DISTINCT FROM ?""",
            [wanted],
        )
        settled = np.ones(len(places), dtype=bool)
        settled[places[connection.execute("SELECT place FROM fresh").fetchnumpy()["place"]]] = False
        (spent,) = connection.execute(
            """SELECT ifnull(sum(cost), 0) FROM calls
            WHERE first IN (SELECT content FROM fresh) AND second IN (SELECT content FROM fresh)"""
        ).fetchall()[0]
        absent = _absent_models(connection, fingerprint)
    pairs, share = np.asarray(places, np.int64)[matches[["a", "b"]]], matches["share"].to_numpy()
    share, pairs = np.where(pairs[:, 0] < pairs[:, 1], share, 1 - share), np.sort(pairs)
    order = np.lexsort(pairs.T[::-1])
    return Run(number, pairs[order], share[order], settled, spent, absent, repeats)


def finish_run(
    path: Path,
    number: int,
    stop: Mapping[str, Any],
    notes: tuple[str, ...] = (),
    *,
    prompts: Collection[str] | None = None,
    models: Collection[str] | None = None,
) -> None:
    """Record why a run ended, and what to show beside its ranking.

    Its outputs are now settled: those of these `prompts` and `models`, or by default all.
    """
    with writing(path) as connection:
        connection.execute(
            "UPDATE runs SET stop = ?, notes = ?, finished = ? WHERE run = ?",
            [json.dumps(dict(stop)), list(notes), now(), number],
        )
        connection.execute(
            """UPDATE outputs SET settled = runs.settings FROM runs WHERE run = $1 AND present
            AND outputs.judge = runs.judge AND settled IS DISTINCT FROM runs.settings
            AND ($2 OR prompt_id IN (SELECT unnest($3::TEXT[])))
            AND ($4 OR model IN (SELECT unnest($5::TEXT[])))""",
            [number, prompts is None, list(prompts or ()), models is None, list(models or ())],
        )


def _register_roster(
    connection: Connection, roster: Roster, key_of: Callable[[Prompt, Output], str]
) -> str:
    """Fill the temporary table `roster`, and return its hash."""
    connection.execute(
        f"CREATE TEMP TABLE roster AS SELECT 0 AS place, {_OUTPUT} FROM outputs LIMIT 0"
    )
    rows = (
        (id_, model, prompt.digest, key_of(prompt, output), sample, place)
        for place, ((id_, model, sample), prompt, output) in enumerate(
            zip(roster.names, roster.prompts, roster.outputs, strict=True)
        )
    )
    digest = ""
    while chunk := list(islice(rows, 20_000)):
        # Format 1 had no samples, and its runs must still be recognised.
        digest = digest_json([digest, [row[: 5 if row[4] else 4] for row in chunk]])
        register_rows(connection, "chunk", "prompt_id model prompt key sample place", chunk)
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


def _differs(connection: Connection, judge: str) -> bool:
    """Whether the roster is other than the outputs that are present."""
    (count,) = connection.execute(
        f"""SELECT count(*) FROM (FROM outputs WHERE judge = ? AND present)
        FULL JOIN roster USING ({_OUTPUT}) WHERE present IS NULL OR place IS NULL""",
        [judge],
    ).fetchall()[0]
    return bool(count)


def _follow_renamed_models(connection: Connection, judge: str) -> None:
    """Where a new name has exactly the outputs of a name that is gone, it inherits its matches."""
    candidates = connection.execute(
        """SELECT old.model, new.model
        FROM (FROM outputs WHERE judge = $1 AND present
            AND model NOT IN (SELECT model FROM roster)) old
        JOIN (FROM roster WHERE model NOT IN (SELECT model FROM outputs WHERE judge = $1)) new
        USING (prompt_id, prompt, sample)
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


def _follow_renamed_samples(connection: Connection, judge: str) -> None:
    """A sample keeps its matches under a new name, as a lone one gets when others join it."""
    nth = "row_number() OVER (PARTITION BY prompt_id, model, key ORDER BY sample) AS nth"
    connection.execute(
        f"""CREATE TEMP TABLE renamed AS
        WITH stored AS (FROM outputs WHERE judge = ?)
        SELECT prompt_id, model, prompt, key, old.sample, new.sample AS new_name
        FROM (SELECT *, {nth} FROM stored ANTI JOIN roster USING ({_OUTPUT}) WHERE present) old
        JOIN (SELECT *, {nth} FROM roster ANTI JOIN stored USING ({_OUTPUT})) new
        USING (prompt_id, model, prompt, key, nth)""",
        [judge],
    )
    for table, model, sample, key in (
        ("outputs", "model", "sample", "key"),
        ("matches", "a", "sample_a", "a_key"),
        ("matches", "b", "sample_b", "b_key"),
    ):
        connection.execute(
            f"""UPDATE {table} t SET {sample} = new_name FROM renamed r
            WHERE judge = ? AND t.prompt_id = r.prompt_id AND t.prompt = r.prompt
            AND t.{model} = r.model AND t.{sample} = r.sample AND t.{key} = r.key""",
            [judge],
        )


def _reopen_if_shrunk(connection: Connection, judge: str) -> None:
    connection.execute(
        """UPDATE outputs SET settled = NULL WHERE judge = $1 AND EXISTS (
            FROM outputs ANTI JOIN roster USING (prompt_id, model, sample)
            WHERE judge = $1 AND present)""",
        [judge],
    )


def _store_outputs(connection: Connection, judge: str, roster: Roster) -> None:
    """An output that returns is not settled, since others may have joined in its absence."""
    connection.execute(
        f"""UPDATE outputs SET present = NOT present, settled = NULL
        WHERE judge = ? AND present != EXISTS (FROM roster r WHERE {_SAME_OUTPUT})""",
        [judge],
    )
    new = connection.execute(
        f"""SELECT place FROM roster ANTI JOIN (FROM outputs WHERE judge = ?) USING ({_OUTPUT})
        ORDER BY place""",
        [judge],
    ).fetchnumpy()["place"]
    rows = ((place, *_described(roster.outputs[place])) for place in new.tolist())
    while chunk := list(islice(rows, 20_000)):
        register_rows(connection, "chunk", "place digest parts length resolution images", chunk)
        connection.execute(
            """INSERT INTO outputs BY NAME SELECT ? AS judge, true AS present, * EXCLUDE (place)
            FROM chunk JOIN roster USING (place) ORDER BY place""",
            [judge],
        )


def _described(output: Output) -> tuple[str, str, int, int, int]:
    media = output.media
    pixels = sum(each.width * each.height for each in media)
    return output.digest, _parts_json(output.parts), len(output.text), pixels, len(media)


def _store_prompts(connection: Connection, judge: str, prompts: Iterable[Prompt]) -> None:
    rows = [
        (p.id, p.digest, p.text, _parts_json(p.parts), json.dumps(dict(p.columns), default=str))
        for p in prompts
    ]
    register_rows(connection, "chunk", "prompt_id prompt text parts columns", rows)
    connection.execute("DELETE FROM prompts WHERE judge = ?", [judge])
    connection.execute("INSERT INTO prompts BY NAME SELECT ? AS judge, * FROM chunk", [judge])


def _absent_models(connection: Connection, judge: str) -> tuple[str, ...]:
    rows = connection.execute(
        """SELECT DISTINCT model FROM outputs SEMI JOIN roster USING (prompt_id, prompt)
        WHERE judge = ? AND NOT present AND model NOT IN (SELECT model FROM roster) ORDER BY ALL""",
        [judge],
    ).fetchall()
    return tuple(model for (model,) in rows)


def _parts_json(parts: tuple[Part, ...]) -> str:
    stored = ("kind", "digest", "width", "height")
    return json.dumps(parts, default=lambda media: {name: getattr(media, name) for name in stored})
