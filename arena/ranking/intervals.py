"""95% intervals from a fit, in log-odds. They are infinite between unlinked models."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri, ndtr, stdtrit

from arena.ranking.design import Floats, Ints, gap_variances
from arena.ranking.fit import Fit

LEVEL = 0.95

_RANGES = np.linspace(0.0, 12.0, 601)


def t_quantile(dof: ArrayLike, tests: int = 1) -> Floats:
    """A half-width in standard errors, where `tests` intervals must all hold together."""
    return np.asarray(stdtrit(dof, 1 - (1 - LEVEL) / 2 / tests))


def half_widths(fit: Fit) -> Floats:
    """Of each strength, measured from its group's mean."""
    widths = t_quantile(fit.dof) * np.sqrt(np.maximum(np.diag(fit.covariance), 0.0))
    return np.where(np.bincount(fit.group)[fit.group] > 1, widths, np.inf)


def gap_half_widths(fit: Fit, *, simultaneous: bool = False) -> Floats:
    """Of every difference of two strengths; if `simultaneous`, all of a group hold at once.

    Simultaneous intervals are Games and Howell's: Tukey's range, with each pair's own error.
    """
    if simultaneous:
        sizes = np.bincount(fit.group)[fit.group]
        factors = np.array(list(map(_range_quantile, sizes.tolist(), _coarse(fit.dof).tolist())))
    else:
        factors = t_quantile(fit.dof)
    widths = np.maximum.outer(factors, factors) * np.sqrt(gap_variances(fit.covariance))
    return np.where(fit.group[:, None] == fit.group, widths, np.inf)


def surely_ahead(fit: Fit) -> NDArray[np.bool_]:
    """Whether the row's model is better than the column's, all pairs at 95% together."""
    return fit.strengths[:, None] - fit.strengths > gap_half_widths(fit, simultaneous=True)


def rank_ranges(fit: Fit, doubted: NDArray[np.bool_] | None = None) -> tuple[Ints, Ints]:
    """The best and the worst rank that each model may hold in its group, from 1.

    A lead of the row's model over the column's does not count where it is `doubted`.
    """
    ahead = surely_ahead(fit) if doubted is None else surely_ahead(fit) & ~doubted
    return 1 + ahead.sum(axis=0), np.bincount(fit.group)[fit.group] - ahead.sum(axis=1)


def _coarse(dof: Floats) -> Floats:
    """Rounded to few enough values for the quantiles to be worth caching."""
    return np.where(
        dof < 20, np.round(dof, 1), np.round(1.1 ** np.round(np.log(dof) / np.log(1.1)))
    )


@lru_cache(maxsize=4096)
def _range_quantile(models: int, dof: float) -> float:
    """The studentised range over root two. scipy's own takes a tenth of a second a value."""
    if models <= 2:
        return float(t_quantile(dof))
    spread = np.sqrt(chdtri(dof, (np.arange(400) + 0.5) / 400) / dof)
    low, high = 1.0, 200.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        if np.interp(middle * spread, _RANGES, _range_distribution(models)).mean() < LEVEL:
            low = middle
        else:
            high = middle
    return float(high / np.sqrt(2))


@lru_cache(maxsize=64)
def _range_distribution(models: int) -> Floats:
    """The chance that so many standard normals lie within each of `_RANGES` of one another."""
    lowest, step = np.linspace(-8.0, 8.0, 161, retstep=True)
    density = np.exp(-(lowest**2) / 2) / np.sqrt(2 * np.pi)
    within = ndtr(lowest + _RANGES[:, None]) - ndtr(lowest)
    return np.asarray(models * step * (density * within ** (models - 1)).sum(axis=1))
