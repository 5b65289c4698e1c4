"""Shares of right answers and gaps between them, where NaN marks a pair that says nothing."""

import numpy as np

from arena.agreement.estimates import Estimate, mean_estimate
from arena.ranking.design import Floats, Ints
from arena.ranking.intervals import t_quantile


def share(credit: Floats, cluster: Ints) -> Estimate | None:
    known = ~np.isnan(credit)
    return mean_estimate(credit[known], cluster[known])


def gap(one: Floats, other: Floats, cluster: Ints) -> Estimate | None:
    """The mean of `one` less that of `other`, which may share pairs and prompts."""
    fewest = min(len(np.unique(cluster[~np.isnan(side)])) for side in (one, other))
    if not fewest:
        return None
    value = float(np.nanmean(one) - np.nanmean(other))
    n = int(np.sum(~np.isnan(one) | ~np.isnan(other)))
    if fewest == 1:
        return Estimate(value, -1.0, 1.0, n)
    by_cluster = np.bincount(cluster, _influence(one) - _influence(other))
    # As if one more prompt had gone the other way: a few may all agree by luck.
    variance = by_cluster @ by_cluster * fewest / (fewest - 1) + 0.25 / fewest**2
    half = float(t_quantile(fewest - 1) * np.sqrt(variance))
    return Estimate(value, max(-1.0, value - half), min(1.0, value + half), n)


def _influence(values: Floats) -> Floats:
    centred: Floats = np.nan_to_num(values - np.nanmean(values))
    return centred / int(np.sum(~np.isnan(values)))
