"""Infer a prompt's unplayed matches from its played ones.

A battle's residual, its share less the share that the ratings expect, is taken to be

    slope * (level of a's output - level of b's output) + noise

where slope = p (1 - p) is the sigmoid's, and the noise's variance is proportional to it. Least
squares on a prompt's battles gives the levels, and so a residual for every connected pair. With L
the slope-weighted Laplacian of those battles and r the ratio of the two variances, weighting pair
(a, b) by r [(L + r I)^-1]_ab makes an ordinary fit of all pairs the generalised least-squares one.

Shares are filled in, not margins. That is linear in the data, so the judge's noise does not shrink
the scale, and it serves saturating and text-only judges alike. The less additive the run's own
cycles are, the larger r is, and the less weight an inferred match gets.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.linalg import lapack

from arena.ranking.design import Floats, Ints

_CELLS_PER_BLOCK = 250_000
_WORTH_A_CALL = 20  # Models.
_LEAST_SLOPE = 1e-3
# The additivity assumed before any cycle is measured, and the number of cycles that it counts for.
_ASSUMED_ADDITIVITY, _ASSUMED_CYCLES = 0.75, 4


class Links(NamedTuple):
    """Pairs of outputs in a block of prompts: the prompt's row, and two models."""

    row: Ints
    a: Ints
    b: Ints

    def gaps(self, levels: Floats) -> Floats:
        return np.asarray(levels[self.row, self.a] - levels[self.row, self.b])

    def sums(self, values: Floats, shape: tuple[int, ...]) -> Floats:
        """For each output: added where it is a, and subtracted where it is b."""
        size, first = shape[0] * shape[1], self.row * shape[1]
        sums = np.bincount(first + self.a, values, size) - np.bincount(first + self.b, values, size)
        return np.asarray(sums, float).reshape(shape)

    def laplacians(self, strength: Floats, shape: tuple[int, ...]) -> Floats:
        (rows, n), a, b = shape, self.a, self.b
        cells = self.row * n * n + np.array([a * n + b, b * n + a, a * n + a, b * n + b])
        values = np.outer([-1, -1, 1, 1], strength)
        return np.asarray(np.bincount(cells.ravel(), values.ravel(), rows * n * n), float).reshape(
            rows, n, n
        )


class Filled(NamedTuple):
    """A block of prompts. A pair's residual is its slope times the gap of the `levels`.

    misfit: what the residual of each `judged` pair has beyond that.
    weight: prompts by models by models.
    """

    prompts: Ints
    levels: Floats
    judged: Links
    misfit: Floats
    weight: Floats


class Filler:
    """Iterates over blocks of filled-in prompts. `chances` are the shares that ratings expect.

    With `even`, a prompt's weight depends on the outputs that its battles connect, and not on how
    many pairs of them met. Otherwise a prompt with more samples would count for more.
    """

    def __init__(
        self,
        prompt: Ints,
        a: Ints,
        b: Ints,
        share: Floats,
        *,
        present: NDArray[np.bool_],
        chances: Floats,
        even: bool = False,
    ) -> None:
        self.present, self.chances, self.slopes = present, chances, slopes_of(chances)
        self.battles, self._even = len(share), even
        order = np.argsort(prompt, kind="stable")
        self._prompt, self._a, self._b = prompt[order], a[order], b[order]
        self._residual = share[order] - chances[self._a, self._b]
        self._levels = np.zeros(present.shape)
        for prompts, judged, residual in self._blocks():
            surplus = judged.sums(residual, (len(prompts), len(chances)))
            self._levels[prompts] = levels_of(judged, self.slopes[judged.a, judged.b], surplus)
        self.cycles = self._count_cycles()
        self.additivity = self._measure_additivity()

    def __iter__(self) -> Iterator[Filled]:
        """For battles of which no two are of one pair on one prompt."""
        ratio = noise_ratio(self.additivity, self.slopes[self._a, self._b])
        for prompts, judged, residual in self._blocks():
            levels, slopes = self._levels[prompts], self.slopes[judged.a, judged.b]
            weight = pair_weights(judged.laplacians(slopes, levels.shape), ratio)
            if self._even:
                connected = (weight > 0).sum(axis=2)
                gaps = (connected / (connected + 1)).sum(axis=1)
                weight *= (gaps / weight.sum(axis=(1, 2)))[:, None, None]
            # In a round robin an output's weight grows with the number of its opponents.
            weight *= self.present[prompts].sum(axis=1, dtype=float)[:, None, None]
            yield Filled(prompts, levels, judged, residual - slopes * judged.gaps(levels), weight)

    def _blocks(self) -> Iterator[tuple[Ints, Links, Floats]]:
        """Prompts that have battles, with those battles and their residuals."""
        for prompts in blocks_of(np.flatnonzero(np.bincount(self._prompt)), len(self.chances)):
            rows = slice(*np.searchsorted(self._prompt, [prompts[0], prompts[-1] + 1]))
            place = np.searchsorted(prompts, self._prompt[rows])
            yield prompts, Links(place, self._a[rows], self._b[rows]), self._residual[rows]

    def _count_cycles(self) -> int:
        """The battles beyond those needed to connect the outputs."""
        outputs, first = self.present.size, self._prompt * self.present.shape[1]
        graph = scipy.sparse.coo_array(
            (np.ones(self.battles), (first + self._a, first + self._b)), shape=(outputs, outputs)
        )
        parts, _ = scipy.sparse.csgraph.connected_components(graph, directed=False)
        return self.battles - outputs + int(parts)

    def _measure_additivity(self) -> float:
        """The levels leave one unit of noise unexplained for each cycle."""
        slopes = self.slopes[self._a, self._b]
        gaps = self._levels[self._prompt, self._a] - self._levels[self._prompt, self._b]
        total = np.sum(self._residual**2 / slopes)
        if total < 1e-12:
            return _ASSUMED_ADDITIVITY
        left = np.sum((self._residual - slopes * gaps) ** 2 / slopes) * self.battles / total
        assumed = (1 - _ASSUMED_ADDITIVITY) * _ASSUMED_CYCLES
        return float(np.clip(1 - (left + assumed) / (self.cycles + _ASSUMED_CYCLES), 0.01, 0.99))


def slopes_of(chances: Floats) -> Floats:
    """How much a battle between each two models tells of their gap."""
    return np.maximum(chances * chances.T, _LEAST_SLOPE)


def noise_ratio(additivity: float, slopes: Floats) -> float:
    """The noise's variance at slope 1 over the levels' variance, given the battles' slopes."""
    return float(2 * slopes.mean() * (1 - additivity) / additivity)


def blocks_of(prompts: Ints, n_models: int) -> Iterator[Ints]:
    """The prompts in blocks, each small enough to hold a models-by-models matrix per prompt."""
    step = max(1, _CELLS_PER_BLOCK // n_models**2)
    return (prompts[start : start + step] for start in range(0, len(prompts), step))


def levels_of(links: Links, strength: Floats, surplus: Floats) -> Floats:
    """On each prompt, the levels whose differences along `links` add up to each `surplus`."""
    laplacians = links.laplacians(strength, surplus.shape)
    # Only differences matter; this picks the levels nearest to zero.
    np.einsum("pii->pi", laplacians)[:] += 1e-9 * strength.max()
    return np.asarray(np.linalg.solve(laplacians, surplus[..., None])[..., 0], float)


def pair_weights(laplacians: Floats, ratio: float) -> Floats:
    """On each prompt, how well the battles tell each pair apart; 0 if none connect the two.

    It overwrites `laplacians`.
    """
    np.einsum("pii->pi", laplacians)[:] += ratio
    weights = _inverses(laplacians)
    weights *= ratio
    weights[weights < 1e-12] = 0.0
    np.einsum("pii->pi", weights)[:] = 0.0
    return weights


def _inverses(matrices: Floats) -> Floats:
    """Right but for the diagonal. Cholesky's way takes half the time, but a call for each."""
    if matrices.shape[1] < _WORTH_A_CALL:
        return np.asarray(np.linalg.inv(matrices), float)
    for matrix in matrices:
        lapack.dpotri(lapack.dpotrf(matrix.T, overwrite_a=True)[0], overwrite_c=True)
    return matrices + matrices.swapaxes(1, 2)
