"""A judge's runs on a board: which outputs they have dealt with, and what the next one inherits."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arena.core.content import Dataset, Key, Output, Prompt
from arena.core.hashing import digest_bytes
from arena.core.output_table import NAMES, Mask, OutputTable, Rows, as_list, places_in
from arena.storage.boards import Edition, Ranking, rankings, show_ranking
from arena.storage.ledger import StoredJudge, register_judge
from arena.storage.sql import Connection, now, read_batches, read_table
from arena.storage.standing import CONTENT, Numbering, standing_matches

_OUTPUT = "prompt_id, model, sample, prompt, key"
# The rows of the judge and the board on show.
_OWN = "board = getvariable('board') AND judge = getvariable('judge')"
_SETTLED = f"settled WHERE {_OWN}"
_OPEN = f"live ANTI JOIN (FROM {_SETTLED}) USING ({_OUTPUT})"


class Roster:
    """A dataset's outputs in a fixed order: by prompt, then model, then sample.

    prompt, model: each one's index into the dataset's prompts and models.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, outputs = dataset, OutputTable.of(dataset.outputs)
        prompt = outputs.places("prompt_id", [prompt.id for prompt in dataset.prompts])
        model = outputs.places("model", dataset.models)
        samples = outputs.places("sample", sorted(outputs.distinct("sample")))
        order = np.lexsort((samples, model, prompt))
        self.prompt, self.model = prompt[order], model[order]
        self._outputs, self._order = outputs, order
        self._at = lru_cache(4096)(lambda place: outputs.at(order.item(place)))

    def __len__(self) -> int:
        return len(self.prompt)

    def name(self, place: int) -> Key:
        return self._at(place)[0]

    def entrant(self, place: int) -> tuple[Prompt, Output]:
        return self.dataset.prompts[self.prompt[place]], self._at(place)[1]

    def contestants(self, match: tuple[int, int]) -> tuple[Prompt, Output, Output]:
        return *self.entrant(match[0]), self._at(match[1])[1]

    def column(self, name: str) -> pa.ChunkedArray:
        """One of an `OutputTable`'s."""
        return self._outputs.rows[name].take(self._order)

    def where(self, chosen: Mask) -> OutputTable:
        return self._outputs.take(self._order[chosen])

    @property
    def readable(self) -> Mask:
        """Those whose images and videos, and those of their prompts, are all at hand."""
        prompts = np.array([prompt.is_readable for prompt in self.dataset.prompts], bool)
        return np.asarray(prompts[self.prompt] & self._outputs.readable[self._order])

    def keyed(self, judge: StoredJudge) -> pa.Table:
        """Each output's names, its `prompt`'s hash, its `digest`, and the judge's `key` of it."""
        prompts, rows = (
            self.dataset.prompts,
            pa.table({name: self.column(name) for name in (*NAMES, "digest")}),
        )
        asked = ~self._outputs.is_picture[self._order] | (not judge.plain_on_pictures)
        entrants = zip(self.prompt[asked].tolist(), self.where(asked).values(), strict=True)
        own = pa.array([judge.key(prompts[row], output) for row, output in entrants], pa.string())
        keys = pc.replace_with_mask(rows["digest"], asked, own) if len(own) else rows["digest"]
        hashes = pa.array([prompt.digest for prompt in prompts], pa.string()).take(self.prompt)
        return rows.append_column("prompt", hashes).append_column("key", keys)


@dataclass(frozen=True, eq=False)
class Run:
    """A run that has begun. Outputs are named by their places in its roster.

    outputs: `Roster.keyed`.
    history: a row of two outputs, the lower first, for each earlier match that stands, in order.
    shares: the first one's part of the win in each of those, or NaN where there is no battle.
    settled: the outputs that a finished run with the same settings has dealt with.
    seen: those that any finished run has.
    spent: the dollars that calls among the outputs that are not settled have cost so far.
    repeats: why the last run stopped, if it finished and was this very run.
    """

    ranking: Ranking
    outputs: pa.Table
    history: Rows
    shares: NDArray[np.float64]
    settled: Mask
    seen: Mask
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
    assigned: Mask | None = None,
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
    outputs = roster.keyed(judge)
    connection.register("roster", outputs)
    contents = read_table(connection, f"SELECT {CONTENT} FROM roster")["content"]
    numbering, digest = Numbering(outputs.append_column("content", contents)), _hash_of(outputs)
    last = _last_ranking(connection, edition, fingerprint)
    repeats = None
    if last and last.roster != digest:
        _carry_over(connection, last, numbering, adding)
    elif last and last.settings == json.loads(wanted):
        repeats = last.stop
        if repeats is None:
            # The schedule replays from its start over the stored verdicts, which is free, and so
            # ends where an unbroken run would.
            connection.execute("DELETE FROM matches WHERE run = ?", [last.run])
    connection.execute(
        """INSERT INTO runs (run, board, edition, judge, source, settings, roster, votes, started)
        SELECT ifnull(max(run), 0) + 1, ?, ?, ?, ?, ?, ?, ?, ? FROM runs""",
        [edition.board, edition.number, fingerprint, source, wanted, digest, votes, now()],
    )
    ranking = _last_ranking(connection, edition, fingerprint)
    assert ranking
    show_ranking(connection, ranking)
    _store_keys(connection, digest)
    matches, _, bills = standing_matches(connection, ranking, numbering)
    settled, seen = _states(connection, numbering, wanted)
    is_fresh = np.zeros(len(roster), bool)
    is_fresh[numbering.content[~settled if assigned is None else ~settled & assigned]] = True
    spent = float(bills["cost"][is_fresh[bills["first"]] & is_fresh[bills["second"]]].sum())
    pairs = matches[["a", "b"]].to_numpy()
    share = np.where(pairs[:, 0] < pairs[:, 1], matches["share"], 1 - matches["share"])
    pairs = np.sort(pairs)
    order = np.argsort(pairs @ [len(roster), 1])
    return Run(ranking, outputs, pairs[order], share[order], settled, seen, spent, repeats)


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
    done = ~run.settled
    for column, chosen in (("prompt_id", prompts), ("model", models)):
        if chosen is not None:
            done &= places_in(run.outputs[column], pa.array(chosen, pa.string())) >= 0
    connection.register("done", run.outputs.filter(done))
    if (done & run.seen).any():
        show_ranking(connection, run.ranking)
        connection.execute(
            f"DELETE FROM {_SETTLED} AND ({_OUTPUT}) IN (SELECT ({_OUTPUT}) FROM done)"
        )
    connection.execute(
        f"""INSERT INTO settled SELECT board, judge, {_OUTPUT}, settings
        FROM done, runs WHERE run = ?""",
        [run.number],
    )
    open_prompts = len(run.outputs["prompt_id"].filter(~(done | run.seen)).unique())
    connection.execute(
        "UPDATE runs SET stop = ?, notes = ?, finished = ?, open_prompts = ? WHERE run = ?",
        [json.dumps(dict(stop)), list(notes), now(), open_prompts, run.number],
    )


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


def _hash_of(outputs: pa.Table) -> str:
    """As in format 1, which had no samples: its runs must still be recognised."""
    digest = ""
    for start in range(0, len(outputs), 20_000):
        chunk = outputs.slice(start, 20_000)
        # The text that `digest_json` would make of the digest so far and a list of rows.
        id_, model, sample = (_as_json(chunk[name]) for name in NAMES)
        prompt, key = (
            pc.binary_join_element_wise('"', chunk[n], '"', "") for n in ("prompt", "key")
        )
        sample = pc.if_else(pc.equal(sample, '""'), None, sample)
        rows = pc.binary_join_element_wise(
            id_, model, prompt, key, sample, ",", null_handling="skip"
        )
        digest = digest_bytes(f'["{digest}",[[{"],[".join(as_list(rows))}]]]'.encode())
    return digest


def _as_json(texts: pa.ChunkedArray) -> pa.Array:
    distinct = texts.unique()
    return pa.array(map(json.dumps, as_list(distinct))).take(places_in(texts, distinct))


def _store_keys(connection: Connection, roster: str) -> None:
    own = "SELECT $1, prompt_id, model, sample, key FROM roster WHERE key != digest"
    sound = "FROM expected WHERE state = 'sound'"
    some_left_out = f"SELECT count(*) > (SELECT count(*) FROM roster) {sound}"
    if connection.execute(some_left_out).fetchall()[0][0]:
        own += f"""
        UNION ALL SELECT $1, prompt_id, model, sample, ''
        FROM ({sound}) ANTI JOIN roster USING (prompt_id, model, sample)"""
    connection.execute(f"INSERT INTO keys ({own}) EXCEPT FROM keys WHERE roster = $1", [roster])


def _places(
    connection: Connection, numbering: Numbering, source: str, value: str = "0", *given: object
) -> tuple[Rows, NDArray[Any]]:
    """For each stored output in `source`: its place in the roster or -1, and this value."""
    places, values = [], []
    query = f"SELECT prompt_id, model, sample, {CONTENT}, {value} FROM {source}"
    for batch in read_batches(connection, query, given):
        prompt, model, sample, content, own = batch.columns
        places.append(numbering.rows(prompt, model, sample, content.to_numpy()))
        values.append(np.asarray(own))
    return np.concatenate(places), np.concatenate(values)


def _states(connection: Connection, numbering: Numbering, settings: str) -> tuple[Mask, Mask]:
    """`Run.settled` and `Run.seen`, of the ranking on show."""
    places, is_same = _places(connection, numbering, _SETTLED, "settings = ?", settings)
    settled, seen = np.zeros((2, len(numbering) + 1), bool)  # The last stands for -1.
    settled[places], seen[places] = is_same, True
    return settled[:-1], seen[:-1]


def _carry_over(connection: Connection, last: Ranking, numbering: Numbering, adding: bool) -> None:
    """Follow renamed outputs from the last run's roster, and forget what is settled no more."""
    show_ranking(connection, last)
    has_changed = (_places(connection, numbering, "live")[0] < 0).any()
    if has_changed and _follow_renamed(connection) and not adding:
        connection.execute(f"DELETE FROM {_SETTLED}")
    # An output that returns is not settled either, since others may have joined in its absence.
    places, rows = _places(connection, numbering, _SETTLED, "rowid")
    connection.register("stale", pa.table({"row": rows[places < 0]}))
    connection.execute("DELETE FROM settled WHERE rowid IN (SELECT row FROM stale)")


def _follow_renamed(connection: Connection) -> bool:
    """Carry their matches and states to the new names. Returns whether any other is gone."""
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
    return bool(shrunk)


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
