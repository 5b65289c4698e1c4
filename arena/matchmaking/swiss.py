"""A Swiss tournament on each prompt: for log2(outputs) rounds, those with like scores meet."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from arena.matchmaking.interface import Field, Goal, Schedule
from arena.matchmaking.played import PlayedPairs
from arena.matchmaking.rounds import Pair, Rounds, Table


def swiss(field: Field, goal: Goal) -> Schedule:
    card = PlayedPairs(field)
    sizes = card.present.sum(axis=1)
    rounds = np.array([_rounds(size) for size in sizes.tolist()], dtype=np.int64)
    owed = np.maximum(rounds[:, None] - card.plays, 0) * card.fresh
    most = np.minimum(owed.sum(axis=1), rounds * (sizes // 2))
    return Rounds(field, goal, _pairings, np.minimum(most, card.room().sum(axis=1) // 2))


def _rounds(outputs: int) -> int:
    return max(outputs - 1, 0).bit_length()


def _pairings(table: Table) -> Iterator[list[Pair]]:
    rounds = _rounds(len(table.seats))
    for _ in range(rounds):
        plays = Counter(model for model, _ in table.shares)
        scores = {model: table.score(model) for model in table.seats}
        # Whoever has played least goes first, so nobody sits out twice while others play on.
        standing = sorted(table.seats, key=lambda model: (plays[model], -scores[model]))
        free = [model for model in standing if model not in table.fresh or plays[model] < rounds]
        pairs = []
        for model in [model for model in free if model in table.fresh]:
            rivals = [r for r in free if r != model and (model, r) not in table.shares]
            if model in free and rivals:
                rival = min(rivals, key=lambda r: abs(scores[r] - scores[model]))
                pairs.append((model, rival))
                free = [other for other in free if other not in (model, rival)]
        yield pairs
