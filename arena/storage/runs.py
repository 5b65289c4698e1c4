"""A judge's runs on a board: which outputs they have dealt with, and what the next one inherits."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.core.content import Dataset, Output, Prompt
from arena.core.hashing import digest_json
from arena.storage.battles import standing_matches
from arena.storage.boards import Edition, Ranking, rankings, show_edition, show_ranking
from arena.storage.ledger import StoredJudge, register_judge
from arena.storage.sql import Connection, now, register_rows

_OUTPUT = "prompt_id, model, sample, prompt, key"
# The rows of the judge and the board on show.
_OWN = "board = getvariable('board') AND judge = getvariable('judge')"
_OPEN = f"live ANTI JOIN (FROM settled WHERE {_OWN}) USING ({_OUTPUT})"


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
    seen: those that any finished run has.
    spent: the dollars that calls among the outputs that are not settled have cost so far.
    repeats: why the last run stopped, if it finished and was this very run.
    """

    ranking: Ranking
    history: NDArray[np.int64]
    shares: NDArray[np.float64]
    settled: NDArray[np.bool_]
    seen: NDArray[np.bool_]
    spent: float
    repeats: dict[str, Any] | None

    @property
    def number(self) -> int:
        return self.ranking.run


def start_run(
    connection: Connection,
    edition: Edition,
    judge: StoredJudge,
    roster: Roster,
    *,
    source: str,
    settings: Mapping[str, Any],
    adding: bool = False,
    assigned: NDArray[np.bool_] | None = None,
) -> Run:
    """Begin to judge `roster`, which has the edition's outputs that the judge can score.

    `settings` is everything that decides which matches are played. Unless the run is `adding` to
    the board, the outputs that remain after others have gone are no longer settled: they have lost
    matches, and play again until they have what a fresh run would give them. A shard is
    `assigned` some of the outputs, and only what those have cost counts as spent.
    """
    fingerprint, wanted = judge.fingerprint, json.dumps(dict(settings), sort_keys=True)
    votes = settings.get("votes", 1)
    register_judge(connection, judge)
    digest = _register_roster(connection, roster, judge.key)
    last = _last_ranking(connection, edition, fingerprint)
    repeats = None
    if last and last.roster != digest:
        _carry_over(connection, last, adding)
    elif last and last.settings == json.loads(wanted):
        repeats = last.stop
        if repeats is None:
            # The schedule replays from its start over the stored verdicts, which is free, and so
            # ends where an unbroken run would.
            connection.execute("DELETE FROM matches WHERE run = ?", [last.run])
    _store_keys(connection, edition, digest)
    connection.execute(
        """INSERT INTO runs (run, board, edition, judge, source, settings, roster, votes, started)
        SELECT ifnull(max(run), 0) + 1, ?, ?, ?, ?, ?, ?, ?, ? FROM runs""",
        [edition.board, edition.number, fingerprint, source, wanted, digest, votes, now()],
    )
    ranking = _last_ranking(connection, edition, fingerprint)
    assert ranking
    return _inherited(connection, ranking, wanted, repeats, assigned)


def finish_run(
    connection: Connection,
    run: Run,
    stop: Mapping[str, Any],
    notes: tuple[str, ...] = (),
    *,
    prompts: Collection[str] | None = None,
    models: Collection[str] | None = None,
) -> None:
    """Record why a run ended, and what to show beside its ranking.

    Its outputs are now settled: those of these `prompts` and `models`, or by default all.
    """
    show_ranking(connection, run.ranking)
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE done AS
        SELECT board, judge, {_OUTPUT}, settings FROM live, runs WHERE run = $1
            AND ($2 OR prompt_id IN (SELECT unnest($3::TEXT[])))
            AND ($4 OR model IN (SELECT unnest($5::TEXT[])))
        EXCEPT FROM settled WHERE {_OWN}""",
        [run.number, prompts is None, list(prompts or ()), models is None, list(models or ())],
    )
    connection.execute(
        f"""DELETE FROM settled WHERE {_OWN} AND ({_OUTPUT}) IN (SELECT ({_OUTPUT}) FROM done);
        INSERT INTO settled FROM done"""
    )
    connection.execute(
        "UPDATE runs SET stop = ?, notes = ?, finished = ? WHERE run = ?",
        [json.dumps(dict(stop)), list(notes), now(), run.number],
    )
    count_open_prompts(connection, run.ranking)


def count_open_prompts(connection: Connection, ranking: Ranking) -> None:
    """Store with its run how many prompts have an output that is not settled."""
    show_ranking(connection, ranking)
    connection.execute(
        f"""UPDATE runs SET open_prompts = (SELECT count(DISTINCT prompt_id) FROM {_OPEN})
        WHERE run = ?""",
        [ranking.run],
    )


def carry_runs(connection: Connection, last: Edition, edition: Edition) -> None:
    """Let an edition that only lacks some of the last one's models keep its rankings."""
    for ranking in reversed(rankings(connection, last.label)):
        if ranking.edition == last:
            ((number,),) = connection.execute(
                """INSERT INTO runs SELECT * REPLACE (
                    (SELECT max(run) + 1 FROM runs) AS run, ? AS edition)
                FROM runs WHERE run = ? RETURNING run""",
                [edition.number, ranking.run],
            ).fetchall()
            count_open_prompts(connection, replace(ranking, edition=edition, run=number))
    connection.execute(
        """INSERT INTO findings SELECT * REPLACE (? AS edition) FROM findings
        WHERE board = ? AND edition = ? AND judge IS NOT NULL""",
        [edition.number, last.board, last.number],
    )


def _last_ranking(connection: Connection, edition: Edition, judge: str) -> Ranking | None:
    found = rankings(connection, edition.label)
    return next((ranking for ranking in found if ranking.fingerprint == judge), None)


def _register_roster(
    connection: Connection, roster: Roster, key_of: Callable[[Prompt, Output], str]
) -> str:
    """Fill the temporary table `roster`, and return its hash."""
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE roster AS SELECT 0 AS place, {_OUTPUT} FROM settled LIMIT 0"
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


def _store_keys(connection: Connection, edition: Edition, roster: str) -> None:
    show_edition(connection, edition)
    connection.execute(
        """INSERT INTO keys SELECT $1, prompt_id, model, sample, ifnull(key, '')
        FROM expected LEFT JOIN roster USING (prompt_id, model, sample)
        WHERE state = 'sound' AND key IS DISTINCT FROM digest
        EXCEPT FROM keys WHERE roster = $1""",
        [roster],
    )


def _carry_over(connection: Connection, last: Ranking, adding: bool) -> None:
    """Follow renamed outputs from the last run's roster, and forget what is settled no more."""
    show_ranking(connection, last)
    connection.execute(f"CREATE OR REPLACE TEMP TABLE before AS SELECT {_OUTPUT} FROM live")
    _find_renamed(connection)
    # The earlier editions keep the old names, so the matches are copied.
    connection.execute(
        f"""INSERT INTO matches SELECT m.* REPLACE (
            ifnull(x.new_model, a) AS a, ifnull(x.new_sample, sample_a) AS sample_a,
            ifnull(y.new_model, b) AS b, ifnull(y.new_sample, sample_b) AS sample_b)
        FROM standing m
        LEFT JOIN renamed x ON (x.prompt_id, x.model, x.sample) = (m.prompt_id, a, sample_a)
        LEFT JOIN renamed y ON (y.prompt_id, y.model, y.sample) = (m.prompt_id, b, sample_b)
        WHERE EXISTS (FROM renamed) AND ifnull(x.model, y.model) IS NOT NULL;
        UPDATE settled s SET model = new_model, sample = new_sample FROM renamed r
        WHERE {_OWN} AND (s.prompt_id, s.model, s.sample) = (r.prompt_id, r.model, r.sample)"""
    )
    (shrunk,) = connection.execute(
        """SELECT EXISTS (FROM before ANTI JOIN roster USING (prompt_id, model, sample)
        ANTI JOIN renamed USING (prompt_id, model, sample))"""
    ).fetchall()[0]
    # An output that returns is not settled either, since others may have joined in its absence.
    connection.execute(
        f"""DELETE FROM settled WHERE {_OWN}
        AND (? OR ({_OUTPUT}) NOT IN (SELECT ({_OUTPUT}) FROM roster))""",
        [shrunk and not adding],
    )


def _find_renamed(connection: Connection) -> None:
    """Fill the temporary table `renamed` with the outputs of `before` that have new names.

    A new model is renamed from one that is gone if it has the same outputs. A lone sample gets a
    name when others join it.
    """
    candidates = connection.execute(
        """SELECT old.model, new.model
        FROM (FROM before ANTI JOIN roster USING (model)) old
        JOIN (FROM roster ANTI JOIN before USING (model)) new USING (prompt_id, prompt, sample)
        GROUP BY ALL HAVING bool_and(old.key = new.key) ORDER BY ALL"""
    ).fetchall()
    models: dict[str, str] = {}
    for old, new in candidates:
        if old not in models and new not in models.values():
            models[old] = new
    nth = "row_number() OVER (PARTITION BY prompt_id, model, key ORDER BY sample) AS nth"
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE renamed AS
        WITH names AS (SELECT unnest(?::TEXT[]) AS model, unnest(?::TEXT[]) AS new_model),
        old AS (SELECT *, {nth} FROM before ANTI JOIN roster USING ({_OUTPUT})),
        new AS (SELECT *, {nth} FROM roster ANTI JOIN before USING ({_OUTPUT}))
        SELECT prompt_id, old.model, old.sample, new.model AS new_model, new.sample AS new_sample
        FROM old LEFT JOIN names USING (model) JOIN new USING (prompt_id, prompt, key, nth)
        WHERE new.model = ifnull(names.new_model, old.model)""",
        [list(models), list(models.values())],
    )


def _inherited(
    connection: Connection,
    ranking: Ranking,
    settings: str,
    repeats: dict[str, Any] | None,
    assigned: NDArray[np.bool_] | None,
) -> Run:
    matches = standing_matches(connection, ranking)
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE states AS
        SELECT roster.place, content, settings IS NOT NULL AS seen,
            settings IS NOT DISTINCT FROM ? AS settled
        FROM places JOIN roster USING ({_OUTPUT})
        LEFT JOIN (FROM settled WHERE {_OWN}) USING ({_OUTPUT}) ORDER BY places.place""",
        [settings],
    )
    states = connection.execute("FROM states").df()
    others = [] if assigned is None else np.flatnonzero(~assigned).tolist()
    (spent,) = connection.execute(
        """WITH fresh AS (SELECT content FROM states
            WHERE NOT settled AND place NOT IN (SELECT unnest(?::BIGINT[])))
        SELECT ifnull(sum(cost), 0) FROM calls
        WHERE first IN (FROM fresh) AND second IN (FROM fresh)""",
        [others],
    ).fetchall()[0]
    pairs = states["place"].to_numpy(np.int64)[matches[["a", "b"]]]
    share = np.where(pairs[:, 0] < pairs[:, 1], matches["share"], 1 - matches["share"])
    pairs = np.sort(pairs)
    order, states = np.lexsort(pairs.T[::-1]), states.sort_values("place")
    settled, seen = states["settled"].to_numpy(), states["seen"].to_numpy()
    return Run(ranking, pairs[order], share[order], settled, seen, spent, repeats)
