"""Missing and damaged outputs and failed calls, counted as losses.

None is random: a model may leave out its bad outputs, and a filter may refuse them. The fit in
which they lose bounds what they can have done to the order.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.ranking.battles import Battles
from arena.ranking.coverage import Coverage, coverage_of
from arena.ranking.design import Floats, Ints, design_of, gap_variances
from arena.ranking.fit import POINTS, Fit
from arena.ranking.indexing import some_pairs
from arena.ranking.intervals import surely_ahead
from arena.ranking.round_robin import FitRows, rows_to_fit

_MOST_FORFEITS = 500_000
# Near-equal neighbours swap places at any change. A shift matters from half a standard error, or
# from this many points.
_LARGE_SHIFT = 20 / POINTS


class Missing:
    """What a set of battles lacks.

    The `Evidence.failures` that lie on its prompts are `keys`, with a's `share` if the side at
    fault loses. The share is NaN where either side may be at fault.
    """

    def __init__(self, battles: Battles) -> None:
        self.battles, self.coverage = battles, coverage_of(battles)
        self.keys, self.share = np.zeros((2, 0), dtype=np.int64), np.zeros(0)
        table = battles.evidence.failures
        if table is None or not len(table) or battles.present is None:
            return
        keys = np.stack([battles.keys_in(table, side, f"sample_{side}") for side in "ab"])
        # An output that has a battle can be judged, so the fault lies with one that has none.
        a, b = np.isin(keys, np.concatenate(battles.outputs))
        if "blame" in table:
            told = table["blame"].isin(["a", "b"]).to_numpy()
            a, b = np.where(told, [table["blame"] == "b", table["blame"] == "a"], [a, b])
        kept = (keys >= 0).all(axis=0)
        self.keys, self.share = keys[:, kept], np.where(a != b, a, np.nan)[kept]

    def __bool__(self) -> bool:
        return bool(len(self.share) or (self.coverage and self.coverage.lacking.any()))

    @property
    def inputs(self) -> list[object]:
        """What `as_losses` reads besides the battles and its arguments."""
        assert self.coverage is not None
        return [
            self.keys,
            self.share,
            self.coverage.sound,
            self.coverage.expected,
            len(self.battles.samples),
        ]

    @cached_property
    def failed(self) -> Ints:
        """For each model, the failed matches that its output may have caused."""
        a, b = self.battles.output_parts(self.keys)[1]
        at_fault = np.concatenate([a[self.share != 1], b[self.share != 0]])
        return np.bincount(at_fault, minlength=len(self.battles.names))

    def as_losses(self, of_prompt: Ints, fit: Fit, *, worst: bool) -> FitRows:
        """The battles, with a loss for each failed match and each match of a missing output.

        A failed match that either side may have caused is left out, or if `worst` is lost by the
        model that leads in `fit`. Models that `fit` cannot compare stay apart.
        """
        battles, coverage = self.battles, self.coverage
        assert coverage is not None
        (prompt, _), (a, b), (sample_a, sample_b) = battles.output_parts(self.keys)
        share = self.share
        if worst:
            share = np.where(np.isnan(share), fit.strengths[a] < fit.strengths[b], share)
        kept = ~np.isnan(share) & (fit.group[a] == fit.group[b])
        added = {"prompt": prompt, "a": a, "b": b, "sample_a": sample_a, "sample_b": sample_b}
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(battles, name), values[kept]])
            for name, values in (added | {"share": share}).items()
        }
        battles = replace(battles, **joined, row=None, weight=None)
        judged = rows_to_fit(battles, of_prompt[battles.prompt], of_prompt)
        return _with_forfeits(judged, coverage, of_prompt, fit.group)


def _with_forfeits(judged: FitRows, coverage: Coverage, of_prompt: Ints, group: Ints) -> FitRows:
    """Each lacking output loses to each sound one.

    A pair's weight on a prompt is shared among the matches of all their expected samples, so the
    judged ones keep only their part of it.
    """
    assert judged.cluster is not None and judged.prompt is not None
    kept, design = coverage.kept, judged.design
    (prompt, absent), (place, there) = np.nonzero(coverage.lacking), np.nonzero(kept)
    start, end = np.searchsorted(place, prompt), np.searchsorted(place, prompt, side="right")
    x, y, possible = some_pairs(start, end, _MOST_FORFEITS, seed=0)
    sizes = np.count_nonzero(kept, axis=1)
    whole = design.weight.sum() / (sizes @ (sizes - 1) / 2) * possible / max(len(x), 1)
    rivals = (absent[x] != there[y]) & (group[absent[x]] == group[there[y]])
    prompt, loser, winner = prompt[x[rivals]], absent[x[rivals]], there[y[rivals]]
    weight = whole * (1 - kept[prompt, loser]) * kept[prompt, winner]
    forfeits = design_of(loser, winner, np.zeros(len(loser)), n_models=len(group), weight=weight)
    part = kept[judged.prompt, design.a] * kept[judged.prompt, design.b]
    design = replace(design, weight=design.weight * part)
    cluster = np.concatenate([judged.cluster, of_prompt[prompt]])
    return FitRows(design.joined(forfeits), cluster, judged.meaning)


def overturned(fit: Fit, bound: Fit) -> NDArray[np.bool_]:
    """Where the row's model leads the column's in `fit`, but in `bound` does not, or not surely."""
    gaps: Floats = fit.strengths[:, None] - fit.strengths
    bounded = bound.strengths[:, None] - bound.strengths
    matters = gaps - bounded > np.minimum(np.sqrt(gap_variances(fit.covariance)) / 2, _LARGE_SHIFT)
    lost = ((gaps >= 0) & (bounded <= 0)) | (surely_ahead(fit) & ~surely_ahead(bound))
    return np.asarray(lost & matters & (fit.group[:, None] == fit.group))
