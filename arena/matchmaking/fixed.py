"""The schedules that no result can change: ring, round robin and baseline."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from arena.core.errors import InputError
from arena.core.verdicts import Battle
from arena.matchmaking.interface import COMPLETE, SPENT, Field, Goal, Schedule, ScheduledMatch, Stop
from arena.matchmaking.pairing import RING_PLAYS, Pairer, quotas
from arena.matchmaking.played import PlayedPairs
from arena.ranking.design import Ints
from arena.ranking.filling import blocks_of


class Fixed:
    """Hands out `count` matches, drawn as they are needed. `cut`: the budget left some out."""

    def __init__(self, matches: Iterable[ScheduledMatch], count: int, *, cut: bool) -> None:
        self.least = self.most = count
        self._matches, self._left = iter(matches), count
        self._ending = SPENT if cut else COMPLETE

    @property
    def stop(self) -> Stop | None:
        return None if self._left else self._ending

    def ask(self, limit: int) -> list[ScheduledMatch]:
        matches = list(islice(self._matches, limit))
        self._left -= len(matches)
        return matches

    def tell(self, match: ScheduledMatch, battle: Battle | None) -> None:
        """Results change nothing."""


def as_matches(rows: Ints) -> Iterator[ScheduledMatch]:
    """Rows of (prompt, a, b) as matches, which take far more memory, so one at a time."""
    return (ScheduledMatch(*row.tolist()) for row in rows)


def ring(field: Field, goal: Goal) -> Schedule:
    """A random ring through each prompt's outputs, so that each plays twice."""
    rng, played = np.random.default_rng(goal.seed), PlayedPairs(field)
    order, everyone = rng.permutation(played.n_prompts), np.ones(played.n_models, dtype=bool)
    matches = Pairer(played, rng).sweep(order, everyone, RING_PLAYS, played.allowance(goal.matches))
    short = played.fresh & (played.plays < RING_PLAYS) & (played.room() > 0)
    return Fixed(as_matches(matches), len(matches), cut=bool(short.any()))


def round_robin(field: Field, goal: Goal) -> Schedule:
    """Every pair of outputs on every prompt. A smaller budget is spread evenly over the outputs."""
    rng, played = np.random.default_rng(goal.seed), PlayedPairs(field)
    order, count = rng.permutation(played.n_prompts), played.allowance(goal.matches)
    if count < played.room().sum() // 2:
        everyone = np.ones(played.n_models, dtype=bool)
        sample = Pairer(played, rng).sweep(order, everyone, played.n_models, count)
        return Fixed(as_matches(sample), len(sample), cut=True)
    blocks = (as_matches(played.remaining(block)) for block in blocks_of(order, played.n_models))
    return Fixed(chain.from_iterable(blocks), count, cut=False)


def baseline(field: Field, goal: Goal) -> Schedule:
    """Every model against one reference model, on every prompt."""
    reference = goal.baseline
    if reference is None:
        raise InputError("The baseline schedule needs a reference. Name it with --baseline MODEL.")
    rng, played = np.random.default_rng(goal.seed), PlayedPairs(field)
    order = rng.permutation(played.n_prompts)
    wants = played.room()[order, reference]
    shares = quotas(wants, goal.matches)

    def matches() -> Iterator[ScheduledMatch]:
        for prompt, share in zip(order.tolist(), shares, strict=True):
            rivals = rng.permutation(np.flatnonzero(played.open((prompt, reference))))
            least_met = rivals[np.argsort(played.meetings[reference, rivals], kind="stable")]
            yield from as_matches(
                played.book(*np.broadcast_arrays(prompt, reference, least_met[:share]))
            )

    return Fixed(matches(), int(shares.sum()), cut=bool(shares.sum() < wants.sum()))
