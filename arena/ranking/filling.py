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
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from arena.ranking.design import Floats, Ints

_CELLS_PER_BLOCK = 250_000
_LEAST_SLOPE = 1e-3
# The additivity assumed before any cycle is measured, and the number of cycles that it counts for.
_ASSUMED_ADDITIVITY, _ASSUMED_CYCLES = 0.75, 4


class Filled(NamedTuple):
    """A block of prompts. The other fields are prompts by models by models."""

    prompts: Ints
    judged: NDArray[np.bool_]
    residual: Floats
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
        for prompts, counts, sums in self._blocks():
            self._levels[prompts] = levels_of(counts * self.slopes, sums.sum(axis=2))
        self.cycles = self._count_cycles()
        self.additivity = self._measure_additivity()

    def __iter__(self) -> Iterator[Filled]:
        ratio = noise_ratio(self.additivity, self.slopes[self._a, self._b])
        for prompts, counts, sums in self._blocks():
            levels, judged = self._levels[prompts], counts > 0
            residual = self.slopes * (levels[:, :, None] - levels[:, None, :])
            np.divide(sums, counts, out=residual, where=judged)
            # In a round robin an output's weight grows with the number of its opponents.
            sizes = self.present[prompts].sum(axis=1)[:, None, None]
            weight = pair_weights(counts * self.slopes, ratio)
            if self._even:
                connected = (weight > 0).sum(axis=2)
                gaps = (connected / (connected + 1)).sum(axis=1)
                weight *= (gaps / weight.sum(axis=(1, 2)))[:, None, None]
            yield Filled(prompts, judged, residual, sizes * weight)

    def _blocks(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Prompts that have battles, with each pair's count of them and sum of residuals."""
        n = len(self.chances)
        for prompts in blocks_of(np.unique(self._prompt), n):
            rows = slice(*np.searchsorted(self._prompt, [prompts[0], prompts[-1] + 1]))
            place = np.searchsorted(prompts, self._prompt[rows])
            cell = (place * n + self._a[rows]) * n + self._b[rows]
            counts, sums = (
                np.bincount(cell, values, len(prompts) * n * n).reshape(-1, n, n).astype(float)
                for values in (None, self._residual[rows])
            )
            yield prompts, counts + counts.swapaxes(1, 2), sums - sums.swapaxes(1, 2)

    def _count_cycles(self) -> int:
        """The battles beyond those needed to connect the outputs."""
        outputs, first = self.present.size, self._prompt * self.present.shape[1]
        graph = coo_array(
            (np.ones(self.battles), (first + self._a, first + self._b)), shape=(outputs, outputs)
        )
        return self.battles - outputs + int(connected_components(graph, directed=False)[0])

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


def levels_of(links: Floats, surplus: Floats) -> Floats:
    """On each prompt, the levels whose differences along `links` add up to each `surplus`."""
    ridge = 1e-9 * links.max()  # Only differences matter; this picks the levels nearest to zero.
    return np.asarray(np.linalg.solve(_laplacians(links, ridge), surplus[..., None])[..., 0], float)


def pair_weights(links: Floats, ratio: float) -> Floats:
    """On each prompt, how well the battles tell each pair apart; 0 if none connect the two."""
    weights: Floats = ratio * np.linalg.inv(_laplacians(links, ratio))
    weights[weights < 1e-12] = 0.0
    np.einsum("pii->pi", weights)[:] = 0.0
    return weights


def _laplacians(links: Floats, ridge: float) -> Floats:
    result = -links
    np.einsum("pii->pi", result)[:] = links.sum(axis=2) + ridge
    return result
