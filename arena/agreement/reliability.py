"""A judge's calibration, the agreement of its repeated votes, and the saturation of its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from arena.agreement.estimates import Estimate, mean_estimate
from arena.core.preferences import Judgement, Opinion, Pair, word
from arena.ranking.design import Floats, Ints

_BIN_EDGES = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
_STEEPEST = 1e3
_SURE = float(np.log(0.95 / 0.05))
_ROUNDS = 1000


@dataclass(frozen=True)
class Bin:
    """The battles whose winner was given from `low` to `high` of the win."""

    low: float
    high: float
    confidence: float
    accuracy: Estimate


@dataclass(frozen=True)
class Calibration:
    """`error` is the mean distance of a bin's accuracy from its confidence.

    `scale` is the factor on the margins that best predicts people: under 1, the judge is too sure.
    None where it is never wrong, or never right.
    """

    error: float
    brier: float
    scale: float | None
    bins: tuple[Bin, ...]


@dataclass(frozen=True)
class Saturation:
    """How far a pointwise judge's scores pile up at the ends of its scale.

    ceiling, floor: the part of the scores at 95% or more, and at 5% or less. For scores that are
        not log-odds, the part at the highest and at the lowest score given.
    tied: the part of the pairs whose two scores are equal, or under a point of probability apart.
    """

    ceiling: float
    floor: float
    tied: Estimate


def share(credit: Floats, cluster: Ints) -> Estimate | None:
    """The mean credit, leaving out the pairs that are NaN."""
    known = ~np.isnan(credit)
    return mean_estimate(credit[known], cluster[known])


def calibration(margins: Floats, cluster: Ints) -> Calibration | None:
    """`margins` are log-odds in favour of people's choice, NaN where there are none."""
    cluster, margins = cluster[~np.isnan(margins)], margins[~np.isnan(margins)]
    if not margins.any():
        return None
    confidence, credit = expit(np.abs(margins)), (1 + np.sign(margins)) / 2
    place = np.digitize(confidence, _BIN_EDGES[1:-1])
    bins = tuple(
        Bin(low, high, float(confidence[place == index].mean()), accuracy)
        for index, (low, high) in enumerate(pairwise(_BIN_EDGES))
        if (accuracy := share(np.where(place == index, credit, np.nan), cluster))
    )
    error = sum(b.accuracy.n * abs(b.accuracy.value - b.confidence) for b in bins) / len(margins)

    def slope(scale: float) -> float:
        return float(margins @ expit(-scale * margins))

    far = _STEEPEST / np.abs(margins).mean()
    mixed = margins.min() < 0 < margins.max() and slope(-far) > 0 > slope(far)
    scale = float(brentq(slope, -far, far)) if mixed else None
    return Calibration(error, float(np.mean(expit(-margins) ** 2)), scale, bins)


def krippendorff_alpha(judgements: Sequence[Judgement], cluster: Ints) -> Estimate | None:
    """Nominal agreement of repeated votes, with a seeded bootstrap over prompts.

    A unit is a pair in one order, and its values are the positions named. Counted by contestant,
    a judge that always names the first position would look perfectly reliable.
    """
    orders = [list(map(word, order)) for j in judgements for order in (j.forward, j.reverse)]
    counts = np.array([[words.count(value) for value in ("A", "B", "tie")] for words in orders])
    repeated = counts.sum(axis=1) > 1
    if not repeated.any():
        return None
    counts = counts[repeated]
    _, prompt = np.unique(cluster.repeat(2)[repeated], return_inverse=True)
    sizes = counts.sum(axis=1)
    totals = np.zeros((prompt.max() + 1, 4))
    np.add.at(totals, prompt, np.c_[counts, (sizes**2 - (counts**2).sum(axis=1)) / (sizes - 1)])
    value = _alpha(totals.sum(axis=0))
    if np.isnan(value):
        return None
    if len(totals) < 2:
        return Estimate(value, -1.0, 1.0, len(counts))
    rng = np.random.default_rng(0)
    draws = (totals[rng.integers(len(totals), size=len(totals))] for _ in range(_ROUNDS))
    low, high = np.nanquantile([_alpha(draw.sum(axis=0)) for draw in draws], [0.025, 0.975])
    return Estimate(value, float(low), float(high), len(counts))


def saturation(pairs: Sequence[Pair], opinion: Opinion, cluster: Ints) -> Saturation | None:
    sides = [
        [vote for vote in votes if vote]
        for judgement in (opinion.judgements.get(pair.id, Judgement()) for pair in pairs)
        for votes in (judgement.forward, judgement.reverse)
    ]
    scores = np.array([np.mean([v.log_odds for v in votes] or np.nan) for votes in sides])
    soft = all(vote.soft for votes in sides for vote in votes)
    apart = np.abs(np.diff((expit(scores) if soft else scores).reshape(-1, 2))).ravel()
    close = apart < 0.01 if soft else apart == 0
    if not (tied := share(np.where(np.isnan(apart), np.nan, close), cluster)):
        return None
    scores = scores[~np.isnan(scores)]
    top, bottom = (_SURE, -_SURE) if soft else (scores.max(), scores.min())
    return Saturation(float(np.mean(scores >= top)), float(np.mean(scores <= bottom)), tied)


def _alpha(totals: Floats) -> float:
    """From the count of each value, and the weighted count of unequal couples within units."""
    values, unequal = totals[:-1], totals[-1]
    by_chance = values.sum() ** 2 - values @ values
    return float(1 - (values.sum() - 1) * unequal / by_chance) if by_chance else np.nan
