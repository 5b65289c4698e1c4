"""The covariance of a fit: a sandwich over clusters, widened where there are few of them.

A plain sandwich measures how much the clusters disagree. With one prompt, five wins out of five
or nothing but ties they cannot disagree, and it reports certainty. Three terms repair that, and
all fade as clusters accumulate:

- Residuals are scaled up for their leverage. With G equal clusters the factor is G / (G - 1).
- Each rating, and each link between two models, gets the variance of about one more cluster.
- Each of the prior's virtual ties counts as a cluster of its own.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from arena.ranking.design import (
    Design,
    Floats,
    Ints,
    gap_variances,
    group_means,
    laplacian,
    win_chances,
)
from arena.ranking.solve import Solution, information, inverse

_TINY = 1e-300


class Sandwich:
    """The `covariance` of the strengths and effects is `measured + guard`.

    `measured` is how much the clusters disagree, and `guard` is added for having few of them.
    """

    def __init__(self, design: Design, solution: Solution, cluster: Ints | None) -> None:
        self.solution, self._design, self._cluster = solution, design, cluster
        n = design.n_models
        expected = design.expected(solution.strengths, solution.effects)
        curvature = design.weight * expected * (1 - expected)
        self.bread = inverse(information(design, solution, expected))

        links = design.by_pair(curvature)
        links += links.T
        link_squares = pair_squares(design, curvature, cluster)
        if cluster is None:
            model_squares, clusters = link_squares.sum(axis=1), None
        else:
            sums = _cluster_sums(design, curvature, cluster, np.add)
            model_squares, clusters = (sums**2).sum(axis=0), (sums > 0).sum(axis=0)
        # The part of a model's, or a link's, evidence that a typical cluster holds.
        self._model_leverage = model_squares / np.maximum(links.sum(axis=1) ** 2, _TINY)
        self._link_guard = gap_variances(self.bread[:n, :n]) * link_squares
        leverage = self._link_guard / np.maximum(links, _TINY)
        np.maximum(leverage, self._model_leverage, out=leverage)
        np.maximum(leverage, self._model_leverage[:, None], out=leverage)
        scale = (1 - np.minimum(leverage, 0.5, out=leverage)) ** -0.5
        self._residual = design.weight * (design.share - expected) * scale.ravel()[design.pair]
        self.dof = np.where(model_squares > 0, _degrees(self._model_leverage, clusters), 1.0)

    @property
    def scores(self) -> Any:
        """Clusters by parameters: each cluster's pull on the fit. It may be sparse."""
        assert self._cluster is not None
        return _scores(self._design, self._residual, self._cluster)

    @cached_property
    def covariance(self) -> Floats:
        return self._guarded(self._meat())

    @cached_property
    def measured(self) -> Floats:
        return self.bread @ self._meat() @ self.bread

    @property
    def guard(self) -> Floats:
        return self._guarded(np.zeros_like(self.bread))

    def _meat(self) -> Floats:
        design, cluster, residual = self._design, self._cluster, self._residual
        if cluster is None:
            return design.gram(residual**2)
        # Where most battles are alone in their clusters, it is far quicker to sum only the others.
        alone = np.bincount(cluster)[cluster] == 1
        if 2 * np.count_nonzero(alone) <= len(alone):
            return _squared(self.scores)
        rest = np.flatnonzero(~alone)
        scores = _scores(design.take(rest), residual[rest], cluster[rest])
        return design.gram(alone * residual**2) + _squared(scores)

    def _guarded(self, meat: Floats) -> Floats:
        solution, n = self.solution, self._design.n_models
        reach = decisiveness(self._design.share)
        meat[:n, :n] += laplacian(reach * self._link_guard)
        if solution.ties.any():
            meat[:n, :n] += laplacian(solution.ties * (win_chances(solution.strengths) - 0.5) ** 2)
        covariance: Floats = self.bread @ meat @ self.bread
        # Independent errors of these variances, measured from each group's mean.
        own, means = reach * self._model_leverage**2, group_means(solution.group)
        covariance[:n, :n] -= means * (own[:, None] + (own - means @ own))
        covariance[np.diag_indices(n)] += own
        return covariance


def _degrees(leverage: Floats, clusters: Ints | None) -> Floats:
    """The geometric mean of the degrees of freedom of the effective and the actual clusters.

    They differ where a few clusters hold most of a model's battles. The first alone is then
    needlessly wide, as the guard already allows for those, and the second alone too narrow.
    The floor of 3 is from the same simulation, `benchmarks.intervals heavy`.
    """
    effective = np.maximum(1 / np.maximum(leverage, 1e-12) - 1, 0.0)
    actual = effective if clusters is None else np.maximum(clusters - 1, 0)
    return np.asarray(np.maximum(np.sqrt(effective * actual), np.clip(actual, 1.0, 3.0)))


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
        shape = (cluster.max(initial=0) + 1, n * n)
        cells = scipy.sparse.csr_array((values, (cluster, link)), shape=shape)
        pairs = np.asarray(np.bincount(cells.indices, cells.data**2, n * n), float).reshape(n, n)
    return pairs + pairs.T


def _scores(design: Design, residual: Floats, cluster: Ints) -> Any:
    scores = _cluster_sums(design, residual, cluster, np.subtract)
    if not design.controls.shape[1]:
        return scores
    extra = [np.bincount(cluster, residual * x, scores.shape[0]) for x in design.controls.T]
    return scipy.sparse.hstack([scipy.sparse.csr_array(scores), np.column_stack(extra)], "csr")


def _squared(scores: Any) -> Floats:
    product = scores.T @ scores
    return np.asarray(product.toarray() if scipy.sparse.issparse(product) else product)


def _cluster_sums(design: Design, values: Floats, cluster: Ints, join: np.ufunc) -> Any:
    """Clusters by models: the sums of `values` as a, joined to those as b. Sparse if thin."""
    shape = (int(cluster.max(initial=0)) + 1, design.n_models)
    size = shape[0] * shape[1]
    if size > 6 * len(values) + 10_000:
        both = np.concatenate([values, join(0.0, values)])
        where = (np.tile(cluster, 2), np.concatenate([design.a, design.b]))
        return scipy.sparse.csr_array((both, where), shape=shape)
    row = cluster * design.n_models
    as_a, as_b = (np.bincount(row + side, values, size) for side in (design.a, design.b))
    return join(as_a, as_b, dtype=float).reshape(shape)
