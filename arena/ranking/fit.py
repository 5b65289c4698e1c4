"""Bradley-Terry strengths with their uncertainty. Models and clusters are plain indices."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from arena.ranking.design import Floats, Ints, design_of
from arena.ranking.sandwich import Sandwich
from arena.ranking.solve import Solution, solve

# A run under --top chooses whom to test, and when to stop, by the estimates themselves, so their
# errors are larger than the sandwich measures. The factor is from `benchmarks.schedules coverage`.
AFTER_TOP = 1.12
POINTS = 400 / math.log(10)  # Rating points to one unit of log-odds.
MEAN_RATING = 1000.0
# A coarse judge's false alarms fall on some models more than on others, and more prompts do not
# cancel that. This is the standard deviation that it adds to a rating, from `motion_heads`.
QUIRK = 25 / POINTS


@dataclass(frozen=True, eq=False)
class Fit:
    """Everything is in log-odds.

    strengths: centred in each group.
    covariance: of the strengths.
    dof: each model's degrees of freedom, about its number of clusters less one.
    group: numbers the connected groups. A model without battles is alone in its own.
    prior: the maximum-likelihood fit did not exist, so `solve.PRIOR` was added.
    effects, effect_errors: the coefficient of each control, and its standard error.
    """

    strengths: Floats
    covariance: Floats
    dof: Floats
    group: Ints
    prior: bool
    effects: Floats
    effect_errors: Floats


def fit(
    a: ArrayLike,
    b: ArrayLike,
    share: ArrayLike,
    *,
    n_models: int,
    weight: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    controls: Floats | None = None,
) -> Fit:
    """Fit battles between different models, where `share` is a's part of the win.

    Battles of one `cluster` (a small whole number, usually the prompt) may be correlated; without
    it each stands alone. `controls` has a column per covariate, signed in a's favour.
    """
    design = design_of(a, b, share, n_models=n_models, weight=weight, controls=controls)
    solution = solve(design)
    clusters = None if cluster is None else np.asarray(cluster, dtype=np.int64)
    sandwich = Sandwich(design, solution, clusters)
    return fit_from(solution, sandwich.covariance, sandwich.dof)


def fit_from(solution: Solution, covariance: Floats, dof: Floats) -> Fit:
    n = len(solution.strengths)
    return Fit(
        strengths=solution.strengths,
        covariance=covariance[:n, :n],
        dof=dof,
        group=solution.group,
        prior=bool(solution.ties.any()),
        effects=solution.effects,
        effect_errors=np.sqrt(np.abs(np.diag(covariance)[n:])),
    )
