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

from arena.core.output_table import NAMES, Mask, Rows, places_in
from arena.core.verdicts import tie_of
from arena.ranking.design import Floats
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
    vote, log_odds, ifnull(soft, false) AS soft, prompt_tokens, completion_tokens, cost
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
    totals: rows that add up to the `verdicts` on the outputs, and to all their calls' tokens.
    bills: each of those calls that has a `cost`, with the contents `first` and `second`.
    """

    matches: pd.DataFrame
    totals: pd.DataFrame
    bills: pd.DataFrame


def standing_matches(
    connection: Connection, ranking: Ranking, outputs: Numbering, ties: str = "margin"
) -> StandingMatches:
    """The ranking must be on show."""
    size = len(outputs)
    a, b = np.divmod(np.sort(np.concatenate(list(_played(connection, outputs)))), max(size, 1))
    # Two databases that were merged may hold one match with its sides exchanged.
    once = ~pd.Index(np.minimum(a, b) * size + np.maximum(a, b)).duplicated()
    a, b = a[once], b[once]
    votes, totals, bills = zip(*_calls(connection, ranking, outputs), strict=True)
    shown, log_odds, soft = map(np.concatenate, zip(*votes, strict=True))
    orders = _Orders(shown, log_odds, soft, ranking.votes)
    del votes, shown, log_odds, soft
    one, other = outputs.content[a], outputs.content[b]
    forward, ahead, is_soft = orders.of(one * size + (one if ranking.pointwise else other))
    reverse, behind, also_soft = orders.of(other * size + (other if ranking.pointwise else one))
    del orders
    matches = {"a": a, "b": b, "same": one == other, "soft": is_soft & also_soft}
    matches |= {"forward": forward, "reverse": reverse, "ahead": ahead, "behind": behind}
    combined = _combine(
        pd.DataFrame(matches, copy=False), ranking.pointwise, ties, tie_of(ranking.judge_settings)
    )
    return StandingMatches(combined, pd.DataFrame(totals), pd.concat(bills))


class _Orders:
    """Verdicts by a number for the two contents as they were shown."""

    def __init__(self, shown: Rows, log_odds: Floats, soft: Mask, votes: int) -> None:
        order = np.argsort(shown)
        self._shown, self._log_odds, self._soft = shown[order], log_odds[order], soft[order]
        self._votes = votes

    def of(self, shown: Rows) -> tuple[Floats, Floats, Mask]:
        """The mean log-odds, the majority's sign, and whether all are soft. NaN if a vote lacks."""
        first = self._shown.searchsorted(shown)
        whole = self._shown.searchsorted(shown, "right") - first == self._votes
        votes = first[whole, None] + np.arange(self._votes)
        (mean, majority), soft = np.full((2, len(shown)), np.nan), whole.copy()
        mean[whole] = self._log_odds[votes].mean(axis=1)
        majority[whole] = np.sign(np.sign(self._log_odds[votes]).sum(axis=1))
        soft[whole] = self._soft[votes].all(axis=1)
        return mean, majority, soft


def _played(connection: Connection, outputs: Numbering) -> Iterator[Rows]:
    for batch in read_batches(connection, _PLAYED):
        prompt, a, b, sample_a, sample_b, of_a, of_b = batch.columns
        sides = (a, sample_a, of_a.to_numpy()), (b, sample_b, of_b.to_numpy())
        first, second = (outputs.rows(prompt, *side) for side in sides)
        yield (first * len(outputs) + second)[(first >= 0) & (second >= 0)]


def _calls(
    connection: Connection, ranking: Ranking, outputs: Numbering
) -> Iterator[tuple[Any, ...]]:
    """Batch by batch, what `_Orders` takes, the totals and the bills."""
    values = {"judge": ranking.fingerprint}
    for batch in read_batches(connection, _CALLS, values):
        calls = {name: np.asarray(batch[name]) for name in batch.schema.names}
        first, second = outputs.contents(calls["first"]), outputs.contents(calls["second"])
        ours = (first >= 0) & (second >= 0)
        answered, paid = ours & ~np.isnan(calls["log_odds"]), ours & ~np.isnan(calls["cost"])
        counted = answered & (calls["vote"] < ranking.votes)
        votes = first * len(outputs) + second, calls["log_odds"], calls["soft"]
        totals = {name: calls[name][ours].sum() for name in ("prompt_tokens", "completion_tokens")}
        bills = {"first": first[paid], "second": second[paid], "cost": calls["cost"][paid]}
        yield (
            [each[counted] for each in votes],
            totals | {"verdicts": answered.sum()},
            pd.DataFrame(bills),
        )


def _combine(matches: pd.DataFrame, pointwise: bool, ties: str, tie: float) -> pd.DataFrame:
    """`core.verdicts.combine` and `combine_scores`, for all matches at once."""
    same, soft = matches["same"].to_numpy(), matches["soft"].to_numpy()
    forward, reverse = matches["forward"].to_numpy(), matches["reverse"].to_numpy()
    if pointwise:
        margin = forward - reverse - np.clip(forward - reverse, -tie, tie)
        winner = np.sign(margin)
    else:
        margin = (forward - reverse) / 2
        ahead, behind = matches["ahead"].to_numpy(), matches["behind"].to_numpy()
        winner = np.where(ahead == -behind, ahead, 0 * margin)  # NaN if an order is missing.
        forward, reverse = np.where(soft, forward, ahead), np.where(soft, reverse, behind)
    by_margin = soft & (ties == "margin")
    return matches.assign(
        share=np.where(same, 0.5, 0.5 + np.where(by_margin, np.tanh(margin / 2), winner) / 2),
        margin=np.where(same, 0.0, np.where(by_margin, margin, np.nan)),
        forward=forward,
        reverse=reverse,
    )
