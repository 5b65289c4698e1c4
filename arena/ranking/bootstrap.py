"""The bootstrap over clusters, as an alternative to the sandwich.

Each round gives every cluster a random exponential weight (Rubin's Bayesian bootstrap). Drawing
with replacement would drop clusters, and with them a rare model or the one link between two sets.
"""

from dataclasses import replace

import numpy as np

from arena.ranking.design import Design, Floats, Ints
from arena.ranking.solve import NoFit, Solution, solve


def resample(
    design: Design, cluster: Ints | None, dof: Floats, *, rounds: int, seed: int
) -> Floats:
    """The covariance of `rounds` refits, to stand for the sandwich's measured part."""
    if cluster is None:
        design, sizes = _distinct(design)
        cluster = np.arange(len(sizes))
    else:
        _, cluster = np.unique(cluster, return_inverse=True)
        sizes = np.ones(cluster.max() + 1)
    rng = np.random.default_rng(seed)
    draws = []
    for _ in range(rounds):
        weights = rng.gamma(sizes)
        weights *= sizes.sum() / weights.sum()
        drawn = _refit(replace(design, weight=design.weight * weights[cluster]))
        draws.append(np.concatenate([drawn.strengths, drawn.effects]))
    # With G clusters these weights give (G - 1) / (G + 1) of the unbiased variance.
    dof = np.concatenate([dof, np.full(design.controls.shape[1], dof.max())])
    return np.cov(np.array(draws) * np.sqrt(1 + 2 / dof), rowvar=False)


def _refit(design: Design) -> Solution:
    try:
        return solve(design)
    except NoFit:  # This draw leans on inferred shares that lie outside 0 to 1.
        return solve(replace(design, share=np.clip(design.share, 0.0, 1.0)))


def _distinct(design: Design) -> tuple[Design, Floats]:
    """Each different battle once, with its count: quicker, and blind to the order of the rows."""
    rows = np.column_stack([design.pair, design.share, design.weight, design.controls])
    order = np.lexsort(rows.T)
    starts = np.flatnonzero(np.r_[True, np.diff(rows[order], axis=0).any(axis=1)])
    return design.take(order[starts]), np.diff(starts, append=len(rows)).astype(float)
