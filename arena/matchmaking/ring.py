"""A random ring through each prompt's outputs, so that each plays twice."""

import numpy as np

from arena.matchmaking.budget import allowance
from arena.matchmaking.fixed import Fixed, each
from arena.matchmaking.interface import Field, Goal, Schedule
from arena.matchmaking.pairing import Pairer
from arena.matchmaking.played import PlayedPairs

PLAYS = 2


def ring(field: Field, goal: Goal) -> Schedule:
    rng, card = np.random.default_rng(goal.seed), PlayedPairs(field)
    order, everyone = rng.permutation(card.n_prompts), np.ones(card.n_models, dtype=bool)
    matches = Pairer(card, rng).sweep(order, everyone, PLAYS, allowance(card, goal))
    short = card.fresh & (card.plays < PLAYS) & (card.room() > 0)
    return Fixed(each(matches), len(matches), cut=bool(short.any()))
