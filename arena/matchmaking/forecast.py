"""How wide the leaderboard's intervals are now, and how wide more matches would leave them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from arena.matchmaking.interface import Mask
from arena.matchmaking.played import PlayedPairs
from arena.ranking.design import Floats, Ints, gap_variances, laplacian, win_chances
from arena.ranking.filling import Filler, blocks_of, noise_ratio, pair_weights, slopes_of
from arena.ranking.fit import POINTS, fit
from arena.ranking.intervals import gap_half_widths, half_widths
from arena.ranking.round_robin import toward_round_robin

_MOST_SAMPLED = 1000  # A forecast from so many prompts is as good as one from all.


@dataclass(frozen=True, eq=False)
class Widths:
    """Half-widths in points: of each rating, and of all the gaps together, as in rank ranges."""

    own: Floats
    gaps: Floats


class Forecast:
    """The ratings and intervals that the leaderboard would print for these battles.

    `battles` are rows of two outputs. The forecast treats each layer of samples as a prompt. That
    overrates further samples, which only errs toward judging them.
    """

    def __init__(self, played: PlayedPairs, battles: Ints, share: Floats, widening: float) -> None:
        layers, field = played.layers, played.layers.field
        a, b = field.model[battles].T
        rows = toward_round_robin(field.prompt[battles[:, 0]], a, b, share, field.samples() > 0)
        judged = np.unique(rows.prompt)
        found = fit(
            rows.a,
            rows.b,
            rows.share,
            n_models=played.n_models,
            weight=rows.weight * len(np.unique(field.content[judged])) / len(judged),
            cluster=field.cluster[rows.prompt],
        )
        self.ratings, self.group = POINTS * found.strengths, found.group
        gaps = gap_half_widths(found, simultaneous=True)
        self.now = Widths(widening * POINTS * half_widths(found), widening * POINTS * gaps)
        self.judged = played.holding(battles)
        chances, additivity = win_chances(found.strengths), rows.additivity
        if layers.layer.any():
            row = layers.rows(battles)[:, 0]
            additivity = Filler(
                row, a, b, share, present=layers.present, chances=chances
            ).additivity
        self._order, self.slopes = layers.order, slopes_of(chances)
        self._ratio = noise_ratio(additivity, self.slopes[a, b])
        self._variances = self._predict(self.judged.met, self.judged.plays.sum(axis=1) > 0)

    def after(self, pairs: Callable[[Ints], Mask], used: Mask) -> Widths:
        """The widths if exactly `pairs(rows)` were judged in the `used` rows.

        The model of `filling` gives the factor by which they would change; their size stays that
        which the prompts themselves show.
        """
        (own, gaps), (own_now, gaps_now) = self._predict(pairs, used), self._variances
        return Widths(
            self.now.own * np.sqrt(own / own_now), self.now.gaps * np.sqrt(gaps / gaps_now)
        )

    def _predict(self, pairs: Callable[[Ints], Mask], used: Mask) -> tuple[Floats, Floats]:
        n, rows = len(self.slopes), self._order[used[self._order]]
        sample = rows[:: math.ceil(len(rows) / _MOST_SAMPLED)]
        links = np.zeros((n, n))
        for block in blocks_of(sample, n):
            laplacians = pairs(block) * -self.slopes
            np.einsum("pii->pi", laplacians)[:] = -laplacians.sum(axis=2)
            links += pair_weights(laplacians, self._ratio).sum(axis=0)
        # The ridge keeps what no battle links finite, though huge.
        covariance = np.linalg.inv(laplacian(links * len(rows) / len(sample)) + 1e-6 * np.eye(n))
        gaps = gap_variances(np.asarray(covariance, dtype=float))
        linked = self.group[:, None] == self.group
        size = linked.sum(axis=1)
        mean = (gaps * linked).sum(axis=1) / size
        own = mean - linked @ mean / size / 2
        return np.maximum(own, 1e-12), np.maximum(gaps, 1e-12)
