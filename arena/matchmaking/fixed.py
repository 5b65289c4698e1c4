"""The schedules that no result can change: ring, round robin and baseline.

Each is drawn for all the prompts, and a shard plays its part of that draw. So the shards together
play exactly the matches of one whole run.
"""

from collections.abc import Iterable
from itertools import chain, islice

import numpy as np

from arena.matchmaking.interface import (
    COMPLETE,
    SPENT,
    Field,
    Goal,
    Schedule,
    ScheduledMatch,
    Stop,
    as_matches,
)
from arena.matchmaking.layers import Layers
from arena.matchmaking.pairing import RING_PLAYS, Pairer, quotas
from arena.matchmaking.played import NO_MATCHES, PlayedPairs
from arena.ranking.design import Ints


class Fixed(Schedule):
    """Hands out the `count` matches in `blocks`, which are drawn as they are needed."""

    def __init__(self, blocks: Iterable[Ints], count: int, ending: Stop) -> None:
        self._matches = chain.from_iterable(map(as_matches, blocks))
        self._count, self._left, self._ending = count, count, ending

    @property
    def stop(self) -> Stop | None:
        return None if self._left else self._ending

    @property
    def least(self) -> int:
        return self._count

    most = least

    def ask(self, limit: int) -> list[ScheduledMatch]:
        matches = list(islice(self._matches, limit))
        self._left -= len(matches)
        return matches

    def tell(self, match: ScheduledMatch, share: float) -> None:
        """Results change nothing."""


def ring(field: Field, goal: Goal) -> Schedule:
    """A random ring through each prompt's outputs, so that each plays twice."""
    layers = Layers(field, goal.seed)
    played = PlayedPairs(layers)
    pairs = Pairer(played).rings(layers.order, played.allowance(goal.matches))
    short = played.fresh & (played.plays < RING_PLAYS) & (played.room() > 0)
    return _drawn(field, pairs, cut=bool(short.any()))


def round_robin(field: Field, goal: Goal) -> Schedule:
    """Every two models' outputs on every prompt. A smaller budget is spread evenly over them."""
    layers, everyone = Layers(field, goal.seed), np.ones_like(field.fresh)
    if goal.matches is None or goal.matches >= sum(map(len, layers.unplayed(everyone, NO_MATCHES))):
        count = sum(map(len, layers.unplayed(field.assigned, NO_MATCHES)))
        return Fixed(layers.unplayed(field.assigned, NO_MATCHES), count, COMPLETE)
    models = np.ones(field.n_models, dtype=bool)
    blocks = [Pairer(PlayedPairs(layers)).sweep(layers.order, models, field.n_models, goal.matches)]
    left, across_layers = goal.matches - len(blocks[0]), layers.unplayed(everyone, blocks[0])
    while left:
        blocks.append(next(across_layers)[:left])
        left -= len(blocks[-1])
    return _drawn(field, np.concatenate(blocks), cut=True)


def baseline(field: Field, goal: Goal) -> Schedule:
    """Every model against one reference model, on every prompt."""
    layers = Layers(field, goal.seed)
    played, reference = PlayedPairs(layers), goal.baseline
    assert reference is not None
    wants = played.room()[layers.order, reference]
    shares, blocks = quotas(wants, goal.matches), [NO_MATCHES]
    for row, share in zip(layers.order.tolist(), shares, strict=True):
        rivals = layers.rng.permutation(np.flatnonzero(played.open((row, reference))))
        least_met = rivals[np.argsort(played.meetings[reference, rivals], kind="stable")]
        blocks.append(played.book(*np.broadcast_arrays(row, reference, least_met[:share])))
    return _drawn(field, np.concatenate(blocks), cut=bool(shares.sum() < wants.sum()))


def _drawn(field: Field, pairs: Ints, *, cut: bool) -> Fixed:
    """`cut`: the budget left matches out."""
    pairs = pairs[field.assigned[pairs[:, 0]]]
    blocks = np.array_split(pairs, len(pairs) // 1000 + 1)
    return Fixed(blocks, len(pairs), SPENT if cut else COMPLETE)
