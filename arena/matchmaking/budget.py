"""Share a budget among prompts, and say how a schedule without a goal ended."""

import numpy as np

from arena.matchmaking.interface import Goal, Stop
from arena.matchmaking.played import PlayedPairs
from arena.ranking.design import Ints

SPENT = Stop("budget", "The budget is spent.")
COMPLETE = Stop("complete", "Every match of the schedule is played.")


def allowance(card: PlayedPairs, goal: Goal) -> int:
    """The matches that are both still to be had and paid for."""
    left = int(card.room().sum()) // 2
    return left if goal.matches is None else min(left, goal.matches)


def quotas(wants: Ints, budget: int | None) -> Ints:
    """As even as can be, and none above its want. The earliest get the remainder."""
    if budget is None or budget >= wants.sum():
        return wants
    level, above = 0, int(wants.max())
    while above - level > 1:
        middle = (level + above) // 2
        if np.minimum(wants, middle).sum() <= budget:
            level = middle
        else:
            above = middle
    shares = np.minimum(wants, level)
    shares[np.flatnonzero(wants > level)[: budget - shares.sum()]] += 1
    return shares
