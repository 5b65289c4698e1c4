"""The Bradley-Terry point estimate, with a prior only where there is no maximum likelihood."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, lapack

from arena.core.imports import import_without
from arena.ranking.design import Design, Floats, Ints, group_means, laplacian, win_chances

PRIOR = "one virtual tie, spread over its opponents, for each unbeaten or winless set of models"

# A saturated judge gives a loser shares such as 1e-9. Their size is noise, so they are not wins.
_LEAST_WIN = 0.01
# Keeps the effect of a control finite where it alone explains every result.
_RIDGE = 0.01
# The curvature is the costly part, so it is reused until some gap has moved this far.
_STALE = 0.3
# choix factors a models-by-models matrix at every step, which is slow beyond this many.
_MOST_SPECTRAL = 500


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
    n = design.n_models
    group, ties = _groups_and_prior(design.wins)
    if design.controls.size:
        found = _newton(design.joined(_by_pair(ties / 2, design.controls.shape[1])), group)
    else:
        wins = design.wins + ties / 2
        spectral = _spectral(wins, group)
        found = _newton(_by_pair(wins), group) if spectral is None else spectral
    return Solution(found[:n], found[n:], group, ties)


def information(design: Design, solution: Solution, expected: Floats) -> Floats:
    """The likelihood's curvature, the prior's included."""
    n = design.n_models
    result = _curvature(design, solution.group, expected)
    if solution.ties.any():
        chances = win_chances(solution.strengths)
        result[:n, :n] += laplacian(solution.ties * chances * chances.T)
    return result


def inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix, which is overwritten."""
    half: Floats = lapack.dpotri(*_factor(matrix), overwrite_c=True)[0]
    return np.asarray(np.where(np.tri(len(half), dtype=bool), half, half.T))


def _groups_and_prior(wins: Floats) -> tuple[Ints, Floats]:
    """The fit exists if every model of a group reaches every other through wins (Ford, 1957).

    Otherwise only the one-sided links get virtual ties, so the other gaps hardly move.
    """
    beats = wins > _LEAST_WIN
    if _reaches_all(beats) and _reaches_all(beats.T):  # The usual case needs no graph library.
        return np.zeros(len(wins), dtype=np.int64), np.zeros_like(wins)
    played, components = wins + wins.T, scipy.sparse.csgraph.connected_components
    _, tier = components(scipy.sparse.csr_array(beats), connection="strong")
    _, group = components(scipy.sparse.csr_array(played > 0), directed=False)
    crossing = played * (tier[:, None] != tier)
    total = np.bincount(tier, crossing.sum(axis=1))[tier]
    ties = np.divide(
        crossing, np.minimum.outer(total, total), out=np.zeros_like(wins), where=crossing > 0
    )
    return group.astype(np.int64), ties


def _reaches_all(links: NDArray[np.bool_]) -> bool:
    """Whether a chain of links leads from the first model to every other."""
    reached = latest = np.arange(len(links)) == 0
    while latest.any():
        latest = links[latest].any(axis=0) & ~reached
        reached = reached | latest
    return bool(reached.all())


def _spectral(wins: Floats, group: Ints) -> Floats | None:
    """choix's fit of each group. None where it gives up, as on long chains of lopsided results."""
    if len(wins) > _MOST_SPECTRAL or wins.min(initial=0.0) < -1e-9:
        return None
    # All of choix takes most of a second to import, for functions that we never call.
    choix = import_without("choix.lsr", "scipy.stats")
    strengths = np.zeros(len(wins))
    for number in np.flatnonzero(np.bincount(group) > 1):
        members = np.flatnonzero(group == number)
        try:
            with np.errstate(all="raise"):
                strengths[members] = choix.ilsr_pairwise_dense(wins[np.ix_(members, members)])
        except (RuntimeError, ValueError, FloatingPointError):
            return None
    return strengths if np.isfinite(strengths).all() else None


def _by_pair(wins: Floats, controls: int = 0) -> Design:
    """One weighted row for each pair of models that met."""
    played = wins + wins.T
    a, b = np.nonzero(np.triu(played > 0, 1))
    weight = played[a, b]
    return Design(a, b, wins[a, b] / weight, weight, np.zeros((len(a), controls)), len(wins))


def _curvature(design: Design, group: Ints, expected: Floats) -> Floats:
    """It is made invertible along each group's free offset."""
    n = design.n_models
    result = design.gram(design.weight * expected * (1 - expected))
    result[:n, :n] += group_means(group)
    result[n:, n:] += _RIDGE * np.eye(len(result) - n)
    return result


def _factor(matrix: Floats) -> tuple[Floats, bool]:
    try:
        # The transpose is the same matrix, in the order that LAPACK needs no copy of.
        return cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)[0], True
    except np.linalg.LinAlgError:
        raise NoFit from None


def _newton(design: Design, group: Ints) -> Floats:
    n = design.n_models
    found, moved = np.zeros(n + design.controls.shape[1]), np.inf
    # Each model's own log-odds of winning is a start that saves most of the steps.
    won = design.by_model(design.weight * (design.share - 0.5))
    played = np.bincount(design.a, design.weight, n) + np.bincount(design.b, design.weight, n)
    start = 2 * np.arctanh(np.clip(2 * won / (played + 1), -0.8, 0.8))
    found[:n] = start - group_means(group) @ start
    for _ in range(300):
        expected = design.expected(found[:n], found[n:])
        slope = design.total(design.weight * (design.share - expected))
        slope[n:] -= _RIDGE * found[n:]
        if moved > _STALE:
            factor, moved = _factor(_curvature(design, group, expected)), 0.0
        step = cho_solve(factor, slope, check_finite=False)
        # The curvature changes little over one unit of log-odds, so such a step is safe.
        size = np.abs(step[design.a] - step[design.b]).max(initial=0.0) + np.abs(step[n:]).sum()
        found += step / max(1.0, size)
        moved += size
        if size < 1e-9:
            return found
    raise NoFit
