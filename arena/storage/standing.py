"""The matches that stand among some outputs, with their verdicts combined.

The database gives numbers in place of the hashes, and arrays do the rest, in a fraction of the
time and memory that joining a million rows by their texts takes.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from arena.core.output_table import NAMES, Rows, places_in
from arena.core.verdicts import tie_of
from arena.storage.boards import Ranking
from arena.storage.sql import Connection, read_batches

# 64 bits stand for a prompt's hash and a key. Names are not hashed: DuckDB's hash is too weak for
# texts that are not random.
CONTENT = "hash(prompt, key) AS content"
_PLAYED = """
SELECT prompt_id, a, b, sample_a, sample_b, hash(prompt, a_key), hash(prompt, b_key) FROM played
"""
# A failure has no log-odds, and a score has itself as `second`.
_CALLS = """
SELECT hash(prompt, first) AS first, hash(prompt, if(second = '', first, second)) AS second,
    vote < $votes AND log_odds IS NOT NULL AS counts, log_odds, ifnull(soft, false) AS soft,
    prompt_tokens, completion_tokens, cost
FROM (FROM verdicts WHERE judge = $judge UNION ALL BY NAME FROM failures WHERE judge = $judge)
"""


class Numbering:
    """Finds the rows of a table of outputs, which has their names and a hash of their `content`."""

    def __init__(self, outputs: pa.Table) -> None:
        self._names = [outputs[name].unique() for name in NAMES]
        self._codes = pd.Index(self._code(*(outputs[name] for name in NAMES)))
        self.hashes: NDArray[np.uint64] = outputs["content"].to_numpy()

    def __len__(self) -> int:
        return len(self.hashes)

    @cached_property
    def content(self) -> Rows:
        """For each, a small number that is equal where the hashes are."""
        return self.contents(self.hashes)

    @cached_property
    def _contents(self) -> pd.Index:
        return pd.Index(pd.unique(self.hashes))

    def rows(self, prompt: Any, model: Any, sample: Any, content: Any = None) -> Rows:
        """The output that each row of these columns names; -1 if none, or with another content."""
        rows = np.asarray(self._codes.get_indexer(self._code(prompt, model, sample)), np.int64)
        if content is None or not len(self):
            return rows
        return np.where(self.hashes[rows] == content, rows, -1)

    def contents(self, hashes: Any) -> Rows:
        return np.asarray(self._contents.get_indexer(hashes), np.int64)

    def _code(self, *columns: Any) -> Rows:
        places = list(map(places_in, columns, self._names))
        prompt, model, sample = places
        code = (prompt * len(self._names[1]) + model) * len(self._names[2]) + sample
        return np.where(np.min(places, axis=0) < 0, -1, code)


class StandingMatches(NamedTuple):
    """Outputs are rows of a `Numbering`.

    matches: in order, with `a`, `b`, and `share`, which is NaN if the match failed.
    calls: every call on the outputs, with the contents `first` and `second`.
    """

    matches: pd.DataFrame
    calls: pd.DataFrame


def standing_matches(
    connection: Connection, ranking: Ranking, outputs: Numbering, ties: str = "margin"
) -> StandingMatches:
    """The ranking must be on show."""
    pairs = np.concatenate([np.zeros((0, 2), np.int64), *_played(connection, outputs)])
    size = len(outputs)
    pairs = pairs[np.argsort(pairs @ [size, 1])]
    # Two databases that were merged may hold one match with its sides exchanged.
    a, b = pairs[~pd.Index(np.sort(pairs) @ [size, 1]).duplicated()].T
    calls = pd.concat(_calls(connection, ranking, outputs), ignore_index=True)
    orders = _orders(calls, size, ranking.votes)
    one, other = outputs.content[a], outputs.content[b]
    forward = orders.reindex(one * size + (one if ranking.pointwise else other))
    reverse = orders.reindex(other * size + (other if ranking.pointwise else one))
    matches = pd.DataFrame({"a": a, "b": b, "same": one == other}).assign(
        soft=(forward["hard"].to_numpy() == 0) & (reverse["hard"].to_numpy() == 0),
        forward=forward["mean"].to_numpy(),
        reverse=reverse["mean"].to_numpy(),
        forward_majority=forward["majority"].to_numpy(),
        reverse_majority=reverse["majority"].to_numpy(),
    )
    tie = tie_of(ranking.judge_settings)
    return StandingMatches(_combine(matches, ranking.pointwise, ties, tie), calls)


def _played(connection: Connection, outputs: Numbering) -> Iterator[Rows]:
    for batch in read_batches(connection, _PLAYED):
        prompt, a, b, sample_a, sample_b, of_a, of_b = batch.columns
        sides = (a, sample_a, of_a.to_numpy()), (b, sample_b, of_b.to_numpy())
        pairs = np.column_stack([outputs.rows(prompt, *side) for side in sides])
        yield pairs[pairs.min(axis=1) >= 0]


def _calls(connection: Connection, ranking: Ranking, outputs: Numbering) -> Iterator[pd.DataFrame]:
    values = {"judge": ranking.fingerprint, "votes": ranking.votes}
    for batch in read_batches(connection, _CALLS, values):
        calls = batch.to_pandas()
        first, second = outputs.contents(calls["first"]), outputs.contents(calls["second"])
        yield calls.assign(first=first, second=second)[(first >= 0) & (second >= 0)]


def _orders(calls: pd.DataFrame, size: int, votes: int) -> pd.DataFrame:
    """By a number for the two contents as they were shown, those that have all their votes."""
    counts = calls["counts"].to_numpy()
    log_odds, soft = calls["log_odds"].to_numpy()[counts], calls["soft"].to_numpy()[counts]
    order, shown = pd.factorize((calls["first"] * size + calls["second"]).to_numpy()[counts])
    whole = np.bincount(order) == votes
    columns = {
        "mean": np.bincount(order, log_odds)[whole] / votes,
        "majority": np.sign(np.bincount(order, np.sign(log_odds))[whole]),
        "hard": np.bincount(order, ~soft)[whole],
    }
    return pd.DataFrame(columns, index=shown[whole], dtype=float, copy=False)


def _combine(matches: pd.DataFrame, pointwise: bool, ties: str, tie: float) -> pd.DataFrame:
    """`core.verdicts.combine` and `combine_scores`, for all matches at once."""
    same, soft = matches["same"].to_numpy(), matches["soft"].to_numpy()
    forward, reverse = matches["forward"].to_numpy(), matches["reverse"].to_numpy()
    if pointwise:
        margin = forward - reverse - np.clip(forward - reverse, -tie, tie)
        winner = np.sign(margin)
    else:
        margin = (forward - reverse) / 2
        ahead, behind = matches[["forward_majority", "reverse_majority"]].to_numpy().T
        winner = np.where(ahead == -behind, ahead, 0 * margin)  # NaN if an order is missing.
        forward, reverse = np.where(soft, forward, ahead), np.where(soft, reverse, behind)
    by_margin = soft & (ties == "margin")
    return matches.assign(
        share=np.where(same, 0.5, 0.5 + np.where(by_margin, np.tanh(margin / 2), winner) / 2),
        margin=np.where(same, 0.0, np.where(by_margin, margin, np.nan)),
        forward=forward,
        reverse=reverse,
    )
