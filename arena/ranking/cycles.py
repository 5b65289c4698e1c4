"""Preferences that no single order can describe."""

import numpy as np
import scipy

from arena.ranking.design import Design, Floats, Ints, design_of, win_chances
from arena.ranking.intervals import t_quantile
from arena.ranking.sandwich import decisiveness, pair_squares

_LEAST_LEAD = 0.05
_LEAST_ERRORS = 1.645
_FEWEST_CLUSTERS = 5


def find_cycle(design: Design, strengths: Floats, cluster: Ints | None) -> list[int]:
    """Models that each beat the next, the last beating the first; empty unless the case is clear.

    Every link of the cycle must win 55% or more, one-sidedly significant. Among many models luck
    makes such cycles, so one link must also beat the fitted rate, allowing for the number of pairs.
    """
    # Only a model with enough battles against two others can be in a cycle.
    members = np.flatnonzero((design.met >= _FEWEST_CLUSTERS).sum(axis=1) > 1)
    if len(members) < 3:
        return []
    if len(members) < design.n_models:
        rows = np.isin(design.a, members) & np.isin(design.b, members)
        a, b = (np.searchsorted(members, side[rows]) for side in (design.a, design.b))
        design = design_of(
            a, b, design.share[rows], n_models=len(members), weight=design.weight[rows]
        )
        cluster = None if cluster is None else cluster[rows]
    return [int(members[model]) for model in _cycle(design, strengths[members], cluster)]


def _cycle(design: Design, strengths: Floats, cluster: Ints | None) -> list[int]:
    played = design.met
    rate = (design.wins + 0.5 * (played == 0)) / np.where(played > 0, played, 1)
    excess = rate - win_chances(strengths)
    residual = design.weight * (design.share - rate.ravel()[design.pair])
    guard = decisiveness(design.share) / 4
    variance = (pair_squares(design, residual, None) + guard) / np.maximum(played, 1) ** 2
    # The clustered variance is slower and seldom smaller, so it only confirms a cycle found here.
    cycle = _clear_cycle(rate, excess, variance, played)
    if not cycle or cluster is None:
        return cycle
    sums, counts = (
        pair_squares(design, values, cluster)
        for values in (residual * np.sign(design.b - design.a), design.weight)
    )
    clusters = played**2 / np.maximum(counts, 1)
    clustered = sums / np.maximum(played, 1) ** 2 + guard / np.maximum(clusters, 1) ** 2
    return _clear_cycle(rate, excess, np.maximum(variance, clustered), clusters)


def _clear_cycle(rate: Floats, excess: Floats, variance: Floats, clusters: Floats) -> list[int]:
    error = np.sqrt(variance)
    enough = clusters >= _FEWEST_CLUSTERS
    beats = enough & (rate - 0.5 >= np.maximum(_LEAST_LEAD, _LEAST_ERRORS * error))
    tests = max(1, int(np.count_nonzero(enough)) // 2)
    suspects = np.argwhere(beats & (excess > _LEAST_ERRORS * error))
    graph = scipy.sparse.csr_array(beats)
    for winner, loser in sorted(suspects.tolist(), key=lambda pair: -excess[*pair]):
        if excess[winner, loser] < error[winner, loser] * t_quantile(
            clusters[winner, loser] - 1, tests
        ):
            continue
        _, before = scipy.sparse.csgraph.breadth_first_order(graph, loser)
        if before[winner] >= 0:
            path = [winner]
            while path[-1] != loser:
                path.append(int(before[path[-1]]))
            return path[::-1]
    return []
