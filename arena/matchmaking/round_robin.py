"""Every pair of outputs on every prompt. A smaller budget is spread evenly over the outputs."""

from itertools import chain

import numpy as np

from arena.matchmaking.budget import allowance
from arena.matchmaking.fixed import Fixed, each
from arena.matchmaking.interface import Field, Goal, Schedule
from arena.matchmaking.pairing import Pairer
from arena.matchmaking.played import PlayedPairs
from arena.ranking.filling import blocks_of


def round_robin(field: Field, goal: Goal) -> Schedule:
    rng, card = np.random.default_rng(goal.seed), PlayedPairs(field)
    order, count = rng.permutation(card.n_prompts), allowance(card, goal)
    if count < card.room().sum() // 2:
        everyone = np.ones(card.n_models, dtype=bool)
        sample = Pairer(card, rng).sweep(order, everyone, card.n_models, count)
        return Fixed(each(sample), len(sample), cut=True)
    blocks = (each(card.remaining(block)) for block in blocks_of(order, card.n_models))
    return Fixed(chain.from_iterable(blocks), count, cut=False)
