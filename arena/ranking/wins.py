"""One model's wins, ties and losses against each rival.

A battle goes to the side with the larger share, however narrowly. A win rate is the chance that a
random sample of the model beats one of the rival on a random prompt, a tie counting half.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri

from arena.ranking.battles import Battles
from arena.ranking.design import Floats, Ints, sigmoid
from arena.ranking.fit import POINTS
from arena.ranking.intervals import LEVEL
from arena.ranking.rating import RatingOptions, rate
from arena.ranking.results import Leaderboard, rounded

PLAYED, INFERRED, UNKNOWN = "played", "inferred", "unknown"

_ENOUGH_PROMPTS = 10
# These pair a prompt's winners with its winners, so two models meet where they are most alike.
_PAIRED_BY_RESULT = ("swiss", "knockout")


@dataclass(frozen=True)
class WinRate:
    """Against the rival `model`, with a 95% interval. NaN where the `basis` is unknown.

    wins, ties, losses: the two's own battles.
    tied: the weighted share of those that are ties.
    basis: played (from their own battles), inferred (from the fit of all) or unknown (not linked).
    """

    model: str
    wins: int
    ties: int
    losses: int
    basis: str = UNKNOWN
    win_rate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    tied: float = 0.0


def win_rates(
    battles: Battles, ours: str, rivals: Sequence[str], options: RatingOptions
) -> Iterator[WinRate]:
    """Only the fit knows controls, human votes and forfeits, so with those all are inferred."""
    decided = replace(battles, share=0.5 + np.sign(np.round(battles.share - 0.5, 9)) / 2)
    known, _ = battles.clusters(options.cluster or battles.usual_cluster)
    cluster = np.arange(len(battles)) if known is None else known
    adjusted = options.control or options.human is not None or options.missing == "lose"

    @cache
    def fitted() -> tuple[Leaderboard, float]:
        plain = rate(decided, RatingOptions(cluster=options.cluster))
        misfit = _misfit(decided, cluster, plain)
        if not adjusted and not options.bootstrap:
            return plain, misfit
        return rate(decided if options.human is None else battles, options), misfit

    us = battles.names.get_loc(ours)
    rows = np.flatnonzero((battles.a == us) | (battles.b == us))
    opponent = battles.a[rows] + battles.b[rows] - us
    for rival in rivals:
        them = battles.names.get_loc(rival)
        own = decided.take(met := rows[opponent == them])
        score = np.where(own.a == us, own.share, 1 - own.share)
        wins, ties, losses = (int(np.sum(score == outcome)) for outcome in (1, 0.5, 0))
        found = WinRate(rival, wins, ties, losses)
        if not adjusted and _met_enough(own, us, them):
            weight = _weights(own)
            mean, low, high = map(rounded, mean_share(score, weight, cluster[met]))
            tied = float(np.average(score == 0.5, weights=weight))
            yield replace(found, basis=PLAYED, win_rate=mean, low=low, high=high, tied=tied)
        else:
            yield _inferred(found, ours, *fitted())


def mean_share(share: Floats, weight: Floats, cluster: Ints) -> tuple[float, float, float]:
    """The weighted mean of shares from 0 to 1, and its interval over the clusters.

    For each end one more cluster is added, which is all lost or all won, and the mean under random
    weights is taken as a beta variable (Gaffke, 2005). For single wins and losses that is Clopper
    and Pearson's exact interval, so it does not shrink to nothing where all clusters agree.
    """
    cluster = pd.factorize(cluster)[0]
    sizes = np.bincount(cluster, weight)
    means = np.bincount(cluster, weight * share) / sizes
    parts = np.append(sizes, sizes @ sizes / sizes.sum())
    parts /= parts.sum()

    def end(extreme: float, quantile: float) -> float:
        values = np.append(means, extreme)
        mean = parts @ values
        variance = parts**2 @ (values - mean) ** 2 * len(parts) / (len(parts) + 1)
        if variance < 1e-20:
            return extreme
        count = mean * (1 - mean) / variance - 1
        return float(betaincinv(mean * count, (1 - mean) * count, quantile))

    overall = float(sizes @ means / sizes.sum())
    return overall, end(0.0, (1 - LEVEL) / 2), end(1.0, (1 + LEVEL) / 2)


def _weights(own: Battles) -> Floats:
    """Votes count as cast. Where there are samples, each prompt counts once."""
    weight = np.ones(len(own)) if own.weight is None else own.weight
    if own.sampled:
        return np.asarray(weight / np.bincount(own.prompt, weight)[own.prompt])
    return weight


def _met_enough(own: Battles, us: int, them: int) -> bool:
    """Whether two models' own battles stand for all the prompts that they share."""
    if not len(own) or not own.evidence.scheduled or own.present is None:
        return bool(len(own))
    met = len(np.unique(own.prompt))
    shared = np.count_nonzero(own.present[:, us] & own.present[:, them])
    if own.evidence.settings.get("schedule") in _PAIRED_BY_RESULT:
        return bool(met == shared)
    return bool(met >= min(_ENOUGH_PROMPTS, shared / 2))


def _misfit(battles: Battles, cluster: Ints, board: Leaderboard) -> float:
    """How far a pair's true log-odds lie from what ratings give, as a standard deviation.

    Chance is independent between clusters, so the product of a pair's residuals in two clusters
    estimates the square of what they share.
    """
    ratings = pd.Series({row.model: row.rating for row in board.models}).reindex(battles.names)
    strengths = ratings.to_numpy(float) / POINTS
    expected = sigmoid(strengths[battles.a] - strengths[battles.b])
    rows = {
        "pair": np.minimum(battles.a, battles.b) * len(ratings) + np.maximum(battles.a, battles.b),
        "cluster": cluster,
        "residual": (battles.share - expected) * np.sign(battles.b - battles.a),
        "slope": expected * (1 - expected),
    }
    cells = pd.DataFrame(rows).groupby(["pair", "cluster"]).mean()
    products = cells.groupby("pair").sum() ** 2 - (cells**2).groupby("pair").sum()
    spare = len(products) - (len(board.models) - board.models[-1].group)  # The rest fit exactly.
    shared, scale = products.sum()
    return (
        float(np.sqrt(max(shared, 0) / scale * len(products) / spare)) if spare and scale else 0.0
    )


def _inferred(found: WinRate, ours: str, board: Leaderboard, misfit: float) -> WinRate:
    group = {row.model: row.group for row in board.models}
    if ours not in group or group[ours] != group.get(found.model):
        return found
    versus = board.head_to_head(ours, found.model)
    half = np.hypot((versus.high - versus.gap) / POINTS, ndtri((1 + LEVEL) / 2) * misfit)
    mean, low, high = map(rounded, sigmoid(versus.gap / POINTS + np.array([0, -half, half])))
    return replace(found, basis=INFERRED, win_rate=mean, low=low, high=high)
