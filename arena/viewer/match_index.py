"""A judge's matches in memory, numbered so that any filter is a few array operations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.ranking.design import Floats
from arena.ranking.results import Leaderboard
from arena.report.references import Reference
from arena.storage.browse import Catalog

Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Filter(NamedTuple):
    """Some matches, in the order to show them, and what to say of them."""

    label: str
    meaning: str
    rows: Rows


class MatchRow(NamedTuple):
    """A battle seen from `a`; or, with a `cause` and a NaN `share`, a match whose call failed."""

    prompt: str
    a: str
    b: str
    share: float
    forward: float
    reverse: float
    cause: str | None

    @property
    def is_identical(self) -> bool:
        """Whether the two outputs are the same, so that no call was made."""
        return self.cause is None and bool(np.isnan(self.forward + self.reverse))

    def mirrored(self) -> "MatchRow":
        return self._replace(
            a=self.b, b=self.a, share=1 - self.share, forward=self.reverse, reverse=self.forward
        )


@dataclass(frozen=True, eq=False)
class Opinion:
    """What a reference gives to `a` and to `b` in each match: scores or votes, NaN if nothing."""

    reference: Reference
    a: Floats
    b: Floats
    opposed: Filter


class MatchIndex:
    """The battles, then the failed matches. `prompt`, `a` and `b` index `prompts` and `models`."""

    def __init__(self, battles: pd.DataFrame, failed: pd.DataFrame, catalog: Catalog) -> None:
        self.prompts, self.models = catalog.prompts.index, catalog.models
        # A new run may have begun between the reads of the catalog and of the battles.
        battles, failed = (t[self._key(*self._numbered(t)) >= 0] for t in (battles, failed))
        both = pd.concat([battles, failed], ignore_index=True)
        self.judged = len(battles)
        self.prompt, self.a, self.b = self._numbered(both)
        self.share, self._forward, self._reverse = (
            both[name].to_numpy(dtype=float) for name in ("share", "forward", "reverse")
        )
        self._causes = list(failed.get("cause", ()))
        self._keys = self._key(self.prompt, self.a, self.b)

    def __getitem__(self, row: int) -> MatchRow:
        return MatchRow(
            self.prompts[self.prompt[row]],
            self.models[self.a[row]],
            self.models[self.b[row]],
            float(self.share[row]),
            float(self._forward[row]),
            float(self._reverse[row]),
            self._causes[row - self.judged] if row >= self.judged else None,
        )

    def find(self, prompt: str, a: str, b: str) -> int | None:
        rows = np.flatnonzero(self.among(pd.DataFrame({"prompt": [prompt], "a": [a], "b": [b]})))
        return int(rows[0]) if len(rows) else None

    def among(self, named: pd.DataFrame) -> Mask:
        """Which rows `named` lists by its `prompt`, `a` and `b`, either way round."""
        return np.isin(self._keys, self._key(*self._numbered(named)))

    def involving(self, model: str) -> Mask:
        (number,) = self.models.get_indexer([model])
        found: Mask = (self.a == number) | (self.b == number)
        return found

    def filters(self, board: Leaderboard, pointwise: bool) -> dict[str, Filter]:
        """The filters that need no reference, by their name in a URL."""
        ratings = pd.Series({standing.model: standing.rating for standing in board.models})
        rating = ratings.reindex(self.models).to_numpy(dtype=float)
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

    def opinion(self, reference: Reference) -> Opinion | None:
        """None for a reference that says nothing of single outputs."""
        scores, votes = reference.evidence.scores, reference.evidence.battles
        if scores is not None:
            prompt = self.prompts.get_indexer(scores["prompt"])
            model = self.models.get_indexer(scores["model"])
            score = scores["score"].groupby(self._key(prompt, model, model)).mean()
            a, b = (score.reindex(self._key(self.prompt, n, n)) for n in (self.a, self.b))
            return self._opinion(reference, a.to_numpy(dtype=float), b.to_numpy(dtype=float))
        if votes is None or "prompt" not in votes:
            return None
        prompt, first, second = self._numbered(votes)
        low_share = votes["share"].where(first < second, 1 - votes["share"])
        totals = low_share.groupby(self._key(prompt, first, second)).agg(["sum", "size"])
        low, cast = totals.reindex(self._keys).to_numpy(dtype=float).T
        for_a = np.where(self.a < self.b, low, cast - low)
        return self._opinion(reference, for_a, cast - for_a)

    def _opinion(self, reference: Reference, a: Floats, b: Floats) -> Opinion:
        opposed = Filter(
            f"Against {reference.name}",
            f"The judge and {reference.name} chose differently. The judge's surest come first.",
            _descending(np.abs(self.share - 0.5), (self.share - 0.5) * (a - b) < 0),
        )
        return Opinion(reference, a, b, opposed)

    def _numbered(self, named: pd.DataFrame) -> tuple[Rows, Rows, Rows]:
        a, b = (_positions(self.models, named[side]) for side in "ab")
        return _positions(self.prompts, named["prompt"]), a, b

    def _key(self, prompt: Rows, a: Rows, b: Rows) -> Rows:
        """One number for a prompt and an unordered pair; -1 if any of them is unknown."""
        low, high, size = np.minimum(a, b), np.maximum(a, b), len(self.models)
        return np.where((prompt < 0) | (low < 0), -1, (prompt * size + low) * size + high)


def _positions(index: pd.Index, names: pd.Series) -> Rows:
    """Looks each distinct name up once, which spares making a Python string for every row."""
    codes, distinct = pd.factorize(names, use_na_sentinel=False)
    return np.asarray(index.get_indexer(distinct)[codes], dtype=np.int64)


def _descending(values: Floats, kept: Mask) -> Rows:
    rows = np.flatnonzero(kept)
    return rows[np.argsort(-values[rows], kind="stable")]
