"""The Bradley-Terry point estimate, with a prior only where there is no maximum likelihood."""

from typing import NamedTuple

import choix
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from arena.ranking.design import Design, Floats, Ints, group_means, laplacian, win_chances

PRIOR = "one virtual tie, spread over its opponents, for each unbeaten or winless set of models"

# A saturated judge gives a loser shares such as 1e-9. Their size is noise, so they are not wins.
_LEAST_WIN = 0.01
# Keeps the effect of a control finite where it alone explains every result.
_RIDGE = 0.01


class NoFit(ArithmeticError):
    """No strengths explain the wins. That takes shares outside 0 to 1."""


class Solution(NamedTuple):
    """`ties` holds the prior's virtual ties between each pair of models."""

    strengths: Floats
    effects: Floats
    group: Ints
    ties: Floats


def solve(design: Design) -> Solution:
    """Strengths in log-odds, centred in each connected group, and the controls' effects."""
    wins = design.wins
    group, ties = _groups_and_prior(wins)
    if not design.controls.size:
        strengths = _spectral(wins + ties / 2, group)
        if strengths is not None:
            return Solution(strengths, np.zeros(0), group, ties)
    found = _newton(design, group, ties)
    return Solution(found[: design.n_models], found[design.n_models :], group, ties)


def information(design: Design, solution: Solution, expected: Floats) -> Floats:
    """The likelihood's curvature, made invertible along each group's free offset."""
    n = design.n_models
    chances = win_chances(solution.strengths)
    result = design.gram(design.weight * expected * (1 - expected))
    result[:n, :n] += laplacian(solution.ties * chances * chances.T) + group_means(solution.group)
    result[n:, n:] += _RIDGE * np.eye(solution.effects.size)
    return result


def _groups_and_prior(wins: Floats) -> tuple[Ints, Floats]:
    """The fit exists if every model of a group reaches every other through wins (Ford, 1957).

    Otherwise only the one-sided links get virtual ties, so the other gaps hardly move.
    """
    played = wins + wins.T
    count, tier = connected_components(csr_array(wins > _LEAST_WIN), connection="strong")
    if count == 1:
        return np.zeros(len(wins), dtype=np.int64), np.zeros_like(wins)
    _, group = connected_components(csr_array(played > 0), directed=False)
    crossing = played * (tier[:, None] != tier)
    total = np.bincount(tier, crossing.sum(axis=1))[tier]
    ties = np.divide(
        crossing, np.minimum.outer(total, total), out=np.zeros_like(wins), where=crossing > 0
    )
    return group.astype(np.int64), ties


def _spectral(wins: Floats, group: Ints) -> Floats | None:
    """choix's fit of each group. None where it gives up, as on long chains of lopsided results."""
    if wins.min(initial=0.0) < -1e-9:
        return None
    strengths = np.zeros(len(wins))
    for number in np.flatnonzero(np.bincount(group) > 1):
        members = np.flatnonzero(group == number)
        try:
            with np.errstate(all="raise"):
                strengths[members] = choix.ilsr_pairwise_dense(wins[np.ix_(members, members)])
        except (RuntimeError, ValueError, FloatingPointError):
            return None
    return strengths if np.isfinite(strengths).all() else None


def _newton(design: Design, group: Ints, ties: Floats) -> Floats:
    n = design.n_models
    found = np.zeros(n + design.controls.shape[1])
    met = design.wins + design.wins.T > 0
    for _ in range(200):
        now = Solution(found[:n], found[n:], group, ties)
        expected = design.expected(now.strengths, now.effects)
        slope = design.total(design.weight * (design.share - expected))
        slope[:n] += (ties * (0.5 - win_chances(now.strengths))).sum(axis=1)
        slope[n:] -= _RIDGE * now.effects
        try:
            step = np.linalg.solve(information(design, now, expected), slope)
        except np.linalg.LinAlgError:
            break
        # The curvature changes little over one unit of log-odds, so such a step is safe.
        size = np.abs(step[:n, None] - step[:n])[met].max(initial=0.0) + np.abs(step[n:]).sum()
        found += step / max(1.0, size)
        if size < 1e-7:
            return found
    raise NoFit
