"""Where people vote, intervals allow for raters as well as prompts.

The ratings are then those of a new panel on new prompts. Two-way clustering (Cameron, Gelbach and
Miller) adds the sandwich over raters to that over prompts, less what both count: the sandwich over
one rater's votes on one prompt. What that adds is never negative. The degrees of freedom are
Satterthwaite's, so they fall toward the raters' as more of the variance rests on them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from arena.ranking.design import Design, Ints
from arena.ranking.fit import Fit
from arena.ranking.sandwich import Sandwich
from arena.ranking.solve import solve


class RatedVotes(NamedTuple):
    """A row for each vote, with its cluster and its rater."""

    design: Design
    cluster: Ints | None
    rater: Ints

    @property
    def raters(self) -> int:
        return int(np.count_nonzero(np.bincount(self.rater)))


def allow_for_raters(fit: Fit, votes: RatedVotes) -> Fit:
    """`fit` allows for the clusters alone. One rater shows nothing of how raters differ."""
    if votes.raters < 2:
        return fit
    design, cluster, rater = votes
    both = None if cluster is None else pd.factorize(cluster * (rater.max() + 1) + rater)[0]
    if votes.raters == (len(rater) if both is None else both.max() + 1):
        return fit  # No rater reaches beyond one cluster.
    n, solution = design.n_models, solve(design)
    by_rater, by_both = Sandwich(design, solution, rater), Sandwich(design, solution, both)
    added = by_rater.measured - by_both.measured
    effect_errors = fit.effect_errors
    if effect_errors.size:
        effect_errors = np.sqrt(effect_errors**2 + np.maximum(np.diag(added)[n:], 0))

    # The luck of prompts that several raters share is missing from how those raters differ.
    unshared = by_both.measured + by_both.guard
    shared = (fit.covariance - unshared[:n, :n]) / np.median(by_rater.dof)
    values, vectors = np.linalg.eigh(added[:n, :n] + shared)
    taste = (vectors * np.maximum(values, 0)) @ vectors.T

    covariance = fit.covariance + taste
    total = np.maximum(np.diag(covariance), 1e-300)
    of_clusters = np.diag(fit.covariance) / total
    of_raters = np.minimum(np.diag(by_rater.measured)[:n] / total, 1)
    doubt = of_clusters**2 / fit.dof + of_raters**2 / by_rater.dof
    dof = 1 / np.clip(doubt, 1 / fit.dof, 1 / np.minimum(fit.dof, by_rater.dof))
    return replace(fit, covariance=covariance, dof=dof, effect_errors=effect_errors)
