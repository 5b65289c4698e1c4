"""Battles as a logistic regression: +1 for model a, -1 for model b, then any covariates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Design:
    """A row per battle. The parameters are the strengths, then one effect per control."""

    a: Ints
    b: Ints
    share: Floats
    weight: Floats
    controls: Floats
    n_models: int

    @cached_property
    def pair(self) -> Ints:
        """Each battle's place in a flattened models-by-models matrix."""
        return self.a * self.n_models + self.b

    def take(self, rows: Ints) -> "Design":
        return Design(
            a=self.a[rows],
            b=self.b[rows],
            share=self.share[rows],
            weight=self.weight[rows],
            controls=self.controls[rows],
            n_models=self.n_models,
        )

    def joined(self, other: "Design") -> "Design":
        return Design(
            a=np.concatenate([self.a, other.a]),
            b=np.concatenate([self.b, other.b]),
            share=np.concatenate([self.share, other.share]),
            weight=np.concatenate([self.weight, other.weight]),
            controls=np.concatenate([self.controls, other.controls]),
            n_models=self.n_models,
        )

    def by_pair(self, values: Floats) -> Floats:
        """Sums of `values` at [a, b]."""
        n = self.n_models
        return np.asarray(np.bincount(self.pair, values, n * n), dtype=float).reshape(n, n)

    def by_model(self, values: Floats) -> Floats:
        """Sums of `values` for each model: added where it is a, subtracted where it is b."""
        n = self.n_models
        return np.asarray(np.bincount(self.a, values, n) - np.bincount(self.b, values, n), float)

    @cached_property
    def wins(self) -> Floats:
        """The fractional wins of each model over each other."""
        won = self.by_pair(self.weight * self.share)
        return won + (self.by_pair(self.weight) - won).T

    @cached_property
    def met(self) -> Floats:
        """The weight of the battles between each two models."""
        return self.wins + self.wins.T

    def expected(self, strengths: Floats, effects: Floats) -> Floats:
        """The share that the parameters give to a in each battle."""
        if not effects.size and len(self.share) > self.n_models**2:
            return win_chances(strengths).ravel()[self.pair]
        return sigmoid(strengths[self.a] - strengths[self.b] + self.controls @ effects)

    def gram(self, values: Floats) -> Floats:
        """X' diag(values) X."""
        n, k = self.n_models, self.controls.shape[1]
        sums = self.by_pair(values)
        result = laplacian(sums + sums.T)
        result = np.pad(result, (0, k)) if k else result
        for index, column in enumerate(self.controls.T, start=n):
            result[index] = result[:, index] = self.total(values * column)
        return result

    def total(self, values: Floats) -> Floats:
        """X' values."""
        return np.concatenate([self.by_model(values), values @ self.controls])


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(expit(log_odds))


def win_chances(strengths: Floats) -> Floats:
    """The share of the row's model against the column's."""
    return sigmoid(strengths[:, None] - strengths)


def laplacian(links: Floats) -> Floats:
    result = -links
    np.einsum("ii->i", result)[:] += links.sum(axis=1)
    return result


def gap_variances(covariance: Floats) -> Floats:
    """The variance of every difference between two parameters."""
    own = np.diag(covariance)
    result = -2 * covariance  # In place from here: with 3,000 models each copy is 72 MB.
    result += own
    result += own[:, None]
    return np.maximum(result, 0.0, out=result)


def group_means(group: Ints) -> Floats:
    """The matrix that replaces each model's value with its group's mean."""
    if not group.any():
        return np.broadcast_to(1 / len(group), (len(group), len(group)))
    together = (group[:, None] == group).astype(float)
    means: Floats = together / together.sum(axis=1)
    return means


def design_of(
    a: ArrayLike,
    b: ArrayLike,
    share: ArrayLike,
    *,
    n_models: int,
    weight: ArrayLike | None = None,
    controls: Floats | None = None,
) -> Design:
    shares = np.asarray(share, dtype=float)
    return Design(
        a=np.asarray(a, dtype=np.int64),
        b=np.asarray(b, dtype=np.int64),
        share=shares,
        weight=np.broadcast_to(np.asarray(1.0 if weight is None else weight, float), shares.shape),
        controls=np.zeros((len(shares), 0)) if controls is None else controls,
        n_models=n_models,
    )
