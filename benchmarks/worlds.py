"""Simulated arenas whose true ratings are known, and a driver that plays a schedule in one.

An output's quality is its model's strength plus luck (sd 1). Shown a pair, the judge's log-odds for
the first is 1.5 times the gap in quality, plus its position bias, plus noise (sd 0.8).
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from arena.matchmaking.interface import Field, Schedule, ScheduledMatch
from arena.ranking.design import Floats, Ints, design_of, sigmoid
from arena.ranking.fit import POINTS
from arena.ranking.solve import solve

_SLOPE, _NOISE = 1.5, 0.8
_GAPS = np.linspace(-12.0, 12.0, 241)


@dataclass(frozen=True)
class World:
    """spread: the sd of the models' strengths.

    ceiling: if set, the judge is eight times as sure of itself, and its log-odds level off there.
    taste: the most quality that one model's style gains against another's. Styles lie on a circle,
        and each beats those just behind it.
    missing: the mean part of the outputs that are missing; a model lacks from none to twice that.
    """

    spread: float = 0.6
    bias: float = 1.0
    ceiling: float | None = None
    taste: float = 0.0
    text_only: bool = False
    missing: float = 0.0

    def log_odds(self, gap: Floats, noise: Floats) -> Floats:
        opinion = _SLOPE * gap + self.bias + _NOISE * noise
        return self.ceiling * np.tanh(8 * opinion / self.ceiling) if self.ceiling else opinion

    def share(self, forward: Floats, reverse: Floats) -> Floats:
        return (both_orders if self.text_only else by_margin)(forward, reverse)


WORLDS = {
    "plain": World(),
    "saturating": World(ceiling=12.0),
    "position bias": World(bias=3.0),
    "non-transitive": World(taste=0.7),
    "text only": World(text_only=True),
    "missing outputs": World(missing=0.25),
    "wide field": World(spread=1.8),
}


@dataclass(frozen=True, eq=False)
class Arena:
    """A judged round robin. `present` is prompts by seats, the others prompts by seats by seats.

    A model has `samples` seats side by side, so with one sample a seat is a model.
    agreed: the share under GenArena's rule, where a win needs both orders.
    truth: the ratings, less their mean, over the whole population of prompts; if known.
    """

    present: NDArray[np.bool_]
    share: Floats
    agreed: Floats
    truth: Floats | None = None
    samples: int = 1

    @property
    def models(self) -> int:
        return self.present.shape[1] // self.samples

    @property
    def matches(self) -> Ints:
        """All of them, as rows of (prompt, a, b)."""
        model = np.arange(self.present.shape[1]) // self.samples
        both = self.present[:, :, None] & self.present[:, None]
        return np.argwhere(both & (model[:, None] < model))

    def field(self, played: Ints | None = None, fresh: NDArray[np.bool_] | None = None) -> Field:
        prompt, seat = np.nonzero(self.present)
        played = np.zeros((0, 3), dtype=np.int64) if played is None else played
        place = self.present.cumsum().reshape(self.present.shape) - 1
        every, prompts = np.ones(len(prompt), dtype=bool), np.arange(len(self.present))
        return Field(
            *(prompt, seat // self.samples, every if fresh is None else fresh[self.present]),
            *(every, every, prompts, prompts, self.models),
            history=place[played[:, :1], played[:, 1:]],
            shares=self.share[tuple(played.T)],
        )

    def named(self, matches: list[ScheduledMatch]) -> Ints:
        """A schedule's matches as rows of (prompt, a, b)."""
        prompt, seat = np.nonzero(self.present)
        pairs = np.array(matches, dtype=np.int64).reshape(-1, 2)
        return np.column_stack([prompt[pairs[:, 0]], seat[pairs]])

    def play(self, schedule: Schedule) -> Ints:
        """The matches that the schedule asks for, as rows of (prompt, a, b)."""
        played = []
        while (matches := schedule.ask(4096)) or schedule.due:
            shares = self.share[tuple(self.named(matches).T)].tolist()
            for match, share in zip(matches, shares, strict=True):
                schedule.tell(match, share)
            played += matches
            if schedule.due:
                schedule.plan()
        return self.named(played)


def draw(
    world: World, models: int, prompts: int, seed: int, samples: int = 1, uneven: bool = False
) -> Arena:
    """With several samples, half of the luck's variance is shared by a model's samples of a prompt.

    `uneven`: the number of samples varies, up to `samples`, from model to model and by prompt.
    """
    rng = np.random.default_rng([seed, models, prompts])
    strength, style = rng.normal(0, world.spread, models), rng.uniform(0, 2 * np.pi, models)
    kept = 1 - rng.uniform(0, 2 * world.missing, models)
    edge = strength[:, None] - strength + world.taste * np.sin(style[:, None] - style)
    model, sample = np.divmod(np.arange(models * samples), samples)
    luck = rng.normal(size=(prompts, models))[:, model]
    if samples > 1:
        luck = (luck + rng.normal(size=luck.shape)) / np.sqrt(2)
    gap = edge[np.ix_(model, model)] + luck[:, :, None] - luck[:, None]
    forward = world.log_odds(gap, rng.normal(size=gap.shape))
    reverse = forward.swapaxes(1, 2)
    present = (rng.random((prompts, models)) < kept)[:, model]
    if uneven:
        most = rng.integers(1, samples + 1, models)
        present &= sample < rng.integers(1, most + 1, (prompts, models))[:, model]

    a, b = np.triu_indices(models, 1)
    expected = np.interp(edge[a, b], _GAPS, _expected_shares(world))
    truth = plain_ratings(a, b, expected, models, kept[a] * kept[b])
    return Arena(
        present, world.share(forward, reverse), both_orders(forward, reverse), truth, samples
    )


def by_margin(forward: Floats, reverse: Floats) -> Floats:
    return sigmoid((forward - reverse) / 2)


def both_orders(forward: Floats, reverse: Floats) -> Floats:
    ahead = np.sign(forward)
    return np.where(ahead == -np.sign(reverse), 0.5 + ahead / 2, 0.5)


def plain_ratings(
    a: Ints, b: Ints, share: Floats, models: int, weight: Floats | None = None
) -> Floats:
    """Bradley-Terry on the battles as they are, in points from the mean."""
    return POINTS * solve(design_of(a, b, share, n_models=models, weight=weight)).strengths


@cache
def _expected_shares(world: World) -> Floats:
    """The mean share at each of `_GAPS` in strength, by quasi-random integration."""
    from scipy.stats import qmc

    luck, first, second = qmc.MultivariateNormalQMC(np.zeros(3), seed=0).random(2**14).T
    gaps = (gap + np.sqrt(2) * luck for gap in _GAPS)
    means = np.array(
        [world.share(world.log_odds(g, first), world.log_odds(-g, second)).mean() for g in gaps]
    )
    return np.asarray((means + 1 - means[::-1]) / 2)
