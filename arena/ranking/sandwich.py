"""The covariance of a fit: a sandwich over clusters, widened where there are few of them.

A plain sandwich measures how much the clusters disagree. With one prompt, five wins out of five
or nothing but ties they cannot disagree, and it reports certainty. Three terms repair that, and
all fade as clusters accumulate:

- Residuals are scaled up for their leverage. With G equal clusters the factor is G / (G - 1).
- Each rating, and each link between two models, gets the variance of about one more cluster.
- Each of the prior's virtual ties counts as a cluster of its own.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from arena.ranking.design import (
    Design,
    Floats,
    Ints,
    gap_variances,
    group_means,
    laplacian,
    win_chances,
)
from arena.ranking.solve import Solution, information

_TINY = 1e-300


class Covariance(NamedTuple):
    """The covariance of the strengths and effects is `measured + guard`.

    `measured` is how much the clusters disagree, and `guard` is added for having few of them.
    """

    measured: Floats
    guard: Floats
    dof: Floats


def sandwich(design: Design, solution: Solution, cluster: Ints | None) -> Covariance:
    n = design.n_models
    expected = design.expected(solution.strengths, solution.effects)
    curvature = design.weight * expected * (1 - expected)
    bread = np.asarray(np.linalg.inv(information(design, solution, expected)), float)

    links = design.by_pair(curvature)
    links += links.T
    link_squares = pair_squares(design, curvature, cluster)
    if cluster is None:
        model_squares = link_squares.sum(axis=1)
    else:
        model_squares = (_cluster_sums(design, curvature, cluster, np.add) ** 2).sum(axis=0)
    # The part of a model's, or a link's, evidence that a typical cluster holds.
    model_leverage = model_squares / np.maximum(links.sum(axis=1) ** 2, _TINY)
    link_leverage = gap_variances(bread[:n, :n]) * link_squares / np.maximum(links, _TINY)
    leverage = np.maximum(np.maximum.outer(model_leverage, model_leverage), link_leverage)

    scale = (1 - np.minimum(leverage, 0.5)) ** -0.5
    residual = design.weight * (design.share - expected) * scale.ravel()[design.pair]
    measured = bread @ _meat(design, residual, cluster) @ bread

    reach = decisiveness(design.share)
    virtual = solution.ties * (win_chances(solution.strengths) - 0.5) ** 2
    guard = bread[:, :n] @ laplacian(reach * links * link_leverage + virtual) @ bread[:n]
    centre = np.eye(n) - group_means(solution.group)
    guard[:n, :n] += reach * (centre * model_leverage**2) @ centre
    dof = np.maximum(1 / np.maximum(model_leverage, 1e-12) - 1, 1.0)
    return Covariance(measured, guard, np.where(model_squares > 0, dof, 1.0))


def decisiveness(share: Floats) -> float:
    """How far from a tie an unseen battle may be: 1 for votes, less for a hesitant judge."""
    lead = 2 * share - 1
    decided = np.count_nonzero(np.abs(lead) > 1e-9)
    return min(1.0, float(lead @ lead) / int(decided)) if decided else 1.0


def pair_squares(design: Design, values: Floats, cluster: Ints | None) -> Floats:
    """For each pair of models: sum `values` in each cluster, square, and add up."""
    n = design.n_models
    if cluster is None:
        pairs = design.by_pair(values**2)
    else:
        link = np.minimum(design.pair, design.b * n + design.a)
        shape = (n * n, cluster.max(initial=0) + 1)
        cells = sparse.csr_array((values, (link, cluster)), shape=shape)
        cells.data **= 2
        pairs = cells.sum(axis=1).reshape(n, n)
    return pairs + pairs.T


def _meat(design: Design, residual: Floats, cluster: Ints | None) -> Floats:
    if cluster is None:
        return design.gram(residual**2)
    scores = _cluster_sums(design, residual, cluster, np.subtract)
    if design.controls.size:
        extra = np.column_stack([np.bincount(cluster, residual * x) for x in design.controls.T])
        scores = sparse.hstack([sparse.csr_array(scores), sparse.csr_array(extra)])
    meat = scores.T @ scores
    return np.asarray(meat.toarray() if sparse.issparse(meat) else meat)


def _cluster_sums(design: Design, values: Floats, cluster: Ints, join: np.ufunc) -> Any:
    """Clusters by models: the sums of `values` as a, joined to those as b. Sparse if thin."""
    shape = (int(cluster.max(initial=0)) + 1, design.n_models)
    size = shape[0] * shape[1]
    if size > 6 * len(values) + 10_000:
        both = np.concatenate([values, join(0.0, values)])
        where = (np.tile(cluster, 2), np.concatenate([design.a, design.b]))
        return sparse.csr_array((both, where), shape=shape)
    row = cluster * design.n_models
    as_a, as_b = (np.bincount(row + side, values, size) for side in (design.a, design.b))
    return join(as_a, as_b, dtype=float).reshape(shape)
