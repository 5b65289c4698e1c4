"""How far two sets of opinions agree, with 95% intervals. None where nothing can be measured."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from arena.ranking.intervals import t_quantile


class Estimate(NamedTuple):
    """A value, its 95% interval, and the number of observations behind it."""

    value: float
    low: float
    high: float
    n: int


def spearman(x: ArrayLike, y: ArrayLike) -> Estimate | None:
    """The interval is Fisher's, with Bonett and Wright's variance: the items are the sample."""
    from scipy.stats import spearmanr

    if not (n := _rankable(x, y)):
        return None
    value = float(spearmanr(x, y).statistic)
    variance = (1 + value**2 / 2) / (n - 3) if n > 3 else np.inf
    return _fisher(value, variance, n, step=12 / (n**3 - n))


def kendall(x: ArrayLike, y: ArrayLike) -> Estimate | None:
    """Tau-b. The interval is Fisher's, with Fieller, Hartley and Pearson's variance."""
    from scipy.stats import kendalltau

    if not (n := _rankable(x, y)):
        return None
    value = float(kendalltau(x, y).statistic)
    return _fisher(value, 0.437 / (n - 4) if n > 4 else np.inf, n, step=4 / (n**2 - n))


def pair_accuracy(
    ours: ArrayLike, reference: ArrayLike, cluster: ArrayLike | None = None
) -> Estimate | None:
    """Of the matches that the reference does not tie, the share that we order the same way.

    Both are signed leads, such as margins or score gaps; NaN leaves a match out. A tie on our side
    counts half.
    """
    ours, reference = np.asarray(ours, float), np.asarray(reference, float)
    kept = (reference != 0) & ~np.isnan(ours) & ~np.isnan(reference)
    credit = (1 + np.sign(ours[kept]) * np.sign(reference[kept])) / 2
    return mean_estimate(credit, None if cluster is None else np.asarray(cluster)[kept])


def mean_estimate(values: ArrayLike, cluster: ArrayLike | None = None) -> Estimate | None:
    """The mean of values from 0 to 1, of which those with one `cluster` label may be correlated.

    The interval is Wilson's, on the number of independent trials that would be as precise. It
    stays inside 0 to 1, and keeps a width where every value is the same.
    """
    values = np.asarray(values, float)
    if not (n := len(values)):
        return None
    mean = float(values.mean())
    codes = np.arange(n) if cluster is None else np.unique(cluster, return_inverse=True)[1]
    part = np.bincount(codes) / n
    if len(part) == 1:
        return Estimate(mean, 0.0, 1.0, n)
    clusters = 1 / float(part @ part)
    variance = float(np.sum(np.bincount(codes, values - mean) ** 2 / (1 - part))) / n**2
    # Where nearly all values agree, little shows how alike a cluster's are: assume the worst.
    doubt = 0.5 / n
    trials = (mean * (1 - mean) + doubt) / (variance + doubt / clusters)
    reach = float(t_quantile(max(clusters - 1, 1.0))) ** 2 / trials
    half = np.sqrt(reach * mean * (1 - mean) + reach**2 / 4)
    low, high = (float((mean + reach / 2 + side * half) / (1 + reach)) for side in (-1, 1))
    return Estimate(mean, max(0.0, min(low, mean)), min(1.0, max(high, mean)), n)


def _rankable(x: ArrayLike, y: ArrayLike) -> int:
    """The number of items, or 0 if one side ties them all."""
    return np.size(x) if min(len(np.unique(x)), len(np.unique(y))) > 1 else 0


def _fisher(value: float, variance: float, n: int, *, step: float) -> Estimate:
    """`step` is what one swap of neighbours changes.

    Half of it is added on each side, or a perfect order of five models would claim certainty.
    """
    if np.isinf(variance):
        return Estimate(value, -1.0, 1.0, n)
    half = float(t_quantile(np.inf)) * np.sqrt(variance)
    with np.errstate(divide="ignore"):
        ends = np.arctanh(np.clip([value - step / 2, value + step / 2], -1, 1))
    low, high = np.tanh(ends + np.array([-half, half]))
    return Estimate(value, float(low), float(high), n)
