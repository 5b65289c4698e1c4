"""Every model against one reference model, on every prompt."""

from collections.abc import Iterator

import numpy as np

from arena.core.errors import InputError
from arena.matchmaking.budget import quotas
from arena.matchmaking.fixed import Fixed, each
from arena.matchmaking.interface import Field, Goal, Match, Schedule
from arena.matchmaking.played import PlayedPairs


def baseline(field: Field, goal: Goal) -> Schedule:
    reference = goal.baseline
    if reference is None:
        raise InputError("The baseline schedule needs a reference. Name it with --baseline MODEL.")
    rng, card = np.random.default_rng(goal.seed), PlayedPairs(field)
    order = rng.permutation(card.n_prompts)
    wants = card.room()[order, reference]
    shares = quotas(wants, goal.matches)

    def matches() -> Iterator[Match]:
        for prompt, share in zip(order.tolist(), shares, strict=True):
            rivals = rng.permutation(np.flatnonzero(card.open((prompt, reference))))
            least_met = rivals[np.argsort(card.meetings[reference, rivals], kind="stable")]
            yield from each(card.book(*np.broadcast_arrays(prompt, reference, least_met[:share])))

    return Fixed(matches(), int(shares.sum()), cut=bool(shares.sum() < wants.sum()))
