"""A judge's matches in memory, numbered so that any filter is a few array operations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from arena.core.output_table import Mask, Rows
from arena.ranking.design import Floats
from arena.ranking.results import Leaderboard
from arena.report.references import Reference
from arena.storage.contents import Catalog, StoredOutput


class Filter(NamedTuple):
    """Some matches, in the order to show them, and what to say of them."""

    label: str
    meaning: str
    rows: Rows


class MatchRow(NamedTuple):
    """A battle seen from `a`; or, with a `cause` and a NaN `share`, a match whose call failed."""

    a: StoredOutput
    b: StoredOutput
    share: float
    forward: float
    reverse: float
    cause: str | None

    @property
    def is_identical(self) -> bool:
        """Whether the two outputs are the same, so that no call was made."""
        return self.a.key == self.b.key

    def mirrored(self) -> "MatchRow":
        return self._replace(
            a=self.b, b=self.a, share=1 - self.share, forward=self.reverse, reverse=self.forward
        )


@dataclass(frozen=True, eq=False)
class ReferenceOpinion:
    """What a reference gives to `a` and to `b` in each match: scores or votes, NaN if nothing."""

    reference: Reference
    a: Floats
    b: Floats
    opposed: Filter


class MatchList:
    """The battles, then the failed matches. `a` and `b` are rows of the catalog."""

    def __init__(self, battles: pd.DataFrame, failed: pd.DataFrame, catalog: Catalog) -> None:
        self._catalog = catalog
        both = pd.concat([battles, failed], ignore_index=True) if len(failed) else battles
        a, b = np.hstack([self._sides(table) for table in (battles, failed) if len(table.columns)])
        # A new run may have begun between the reads of the catalog and of the battles.
        known = (a >= 0) & (b >= 0)
        self.a, self.b = a[known].astype(np.int32), b[known].astype(np.int32)
        self.judged = int(known[: len(battles)].sum())
        self.prompt = catalog.prompt_of[self.a]
        self.share, self._forward, self._reverse = (
            (both[name] if known.all() else both[name][known]).to_numpy(dtype=float)
            for name in ("share", "forward", "reverse")
        )
        self._causes = both["cause"][known].iloc[self.judged :].to_list() if len(failed) else []
        self._keys = self._key(self.a, self.b)

    def __getitem__(self, row: int) -> MatchRow:
        return MatchRow(
            self._catalog.output(self.a[row]),
            self._catalog.output(self.b[row]),
            float(self.share[row]),
            float(self._forward[row]),
            float(self._reverse[row]),
            self._causes[row - self.judged] if row >= self.judged else None,
        )

    def among(self, named: pd.DataFrame) -> Mask:
        """Which rows a table of matches lists, either way round."""
        return np.isin(self._keys, self._key(*self._sides(named)))

    def involving(self, model: str) -> Mask:
        own = self._catalog.model_of == self._catalog.models.get_loc(model)
        found: Mask = own[self.a] | own[self.b]
        return found

    def filters(self, board: Leaderboard, pointwise: bool) -> dict[str, Filter]:
        """The filters that need no reference, by their name in a URL."""
        ratings = pd.Series({standing.model: standing.rating for standing in board.models})
        rating = ratings.reindex(self._catalog.models).to_numpy(dtype=float)[self._catalog.model_of]
        surprise = (rating[self.b] - rating[self.a]) * (self.share - 0.5)
        forward, reverse = self._forward[: self.judged], self._reverse[: self.judged]
        flipped = np.abs(np.sign(forward) + np.sign(reverse)) > 0
        found = {
            "all": Filter("All", "Every battle, prompt by prompt.", np.arange(self.judged)),
            "upsets": Filter(
                "Upsets",
                "The model with the lower rating won. The most surprising come first.",
                _descending(surprise, surprise > 0),
            ),
            "order": Filter(
                "Order disagreements",
                "The judge changed its answer when the two outputs changed places.",
                _descending(np.minimum(np.abs(forward), np.abs(reverse)), flipped),
            ),
            "failures": Filter(
                "Failures",
                "A call gave no verdict, so these count for nothing. The next run retries them.",
                np.arange(self.judged, len(self.share)),
            ),
        }
        if pointwise:
            del found["order"]
        return found

    def by_result(self, model: str) -> dict[str, Filter]:
        """Two more filters, for one model's battles."""
        is_a = self._catalog.model_of[self.a] == self._catalog.models.get_loc(model)
        share = np.where(is_a, self.share, 1 - self.share)
        best = _descending(share, ~np.isnan(share))
        return {
            "best": Filter("Best first", f"The surest wins of {model} come first.", best),
            "worst": Filter("Worst first", f"The surest losses of {model} come first.", best[::-1]),
        }

    def opinion(self, reference: Reference) -> ReferenceOpinion | None:
        """None for a reference that says nothing of single outputs."""
        scores, votes = reference.evidence.scores, reference.evidence.battles
        if scores is not None:
            means = scores["score"].groupby(self._catalog.rows(scores)).mean()
            a, b = (means.reindex(rows).to_numpy(dtype=float) for rows in (self.a, self.b))
            return self._opinion(reference, a, b)
        if votes is None or "prompt" not in votes:
            return None
        first, second = self._sides(votes)
        low_share = votes["share"].where(first < second, 1 - votes["share"])
        totals = low_share.groupby(self._key(first, second)).agg(["sum", "size"])
        low, cast = totals.reindex(self._keys).to_numpy(dtype=float).T
        for_a = np.where(self.a < self.b, low, cast - low)
        return self._opinion(reference, for_a, cast - for_a)

    def _opinion(self, reference: Reference, a: Floats, b: Floats) -> ReferenceOpinion:
        opposed = Filter(
            f"Against {reference.name}",
            f"The judge and {reference.name} chose differently. The judge's surest come first.",
            _descending(np.abs(self.share - 0.5), (self.share - 0.5) * (a - b) < 0),
        )
        return ReferenceOpinion(reference, a * reference.sign, b * reference.sign, opposed)

    def _sides(self, named: pd.DataFrame) -> tuple[Rows, Rows]:
        a, b = (self._catalog.rows(named, side, f"sample_{side}") for side in "ab")
        return a, b

    def _key(self, a: Rows, b: Rows) -> Rows:
        """One number for an unordered pair of outputs; -1 if either is unknown."""
        low, high = np.minimum(a, b, dtype=np.int64), np.maximum(a, b)
        return np.where(low < 0, -1, low * len(self._catalog.content) + high)


def _descending(values: Floats, kept: Mask) -> Rows:
    rows = np.flatnonzero(kept)
    return rows[np.argsort(-values[rows], kind="stable")]
