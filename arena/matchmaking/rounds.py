"""Swiss and knockout: a small tournament on each prompt, which waits for no other prompt."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from arena.matchmaking.interface import COMPLETE, SPENT, Field, Goal, Schedule, ScheduledMatch, Stop
from arena.matchmaking.layers import Layers
from arena.matchmaking.pairing import quotas
from arena.matchmaking.played import PlayedPairs
from arena.ranking.design import Ints

Pair = tuple[int, int]

_CAVEAT = (
    "It picks opponents by their results on the same prompt, which can distort rating gaps by a "
    "tenth; the adaptive schedule does not."
)


@dataclass
class Bracket:
    """One row's tournament.

    seats: the models that have an output, in seeded order.
    fresh: those of them that a new match must include.
    shares: the first model's share in every match so far, under both orders of the pair. A failed
        match is entered as even, to move the tournament on; it never becomes a battle.
    """

    seats: list[int]
    fresh: set[int]
    shares: dict[Pair, float] = field(default_factory=dict)

    def enter(self, a: int, b: int, share: float) -> None:
        share = 0.5 if np.isnan(share) else share
        self.shares[a, b], self.shares[b, a] = share, 1 - share

    def score(self, model: int) -> float:
        """Its wins less its losses. Added in seat order, not in the order that results came."""
        return sum(2 * self.shares.get((model, other), 0.5) - 1 for other in self.seats)


# Yields each round's pairs. Their results are in the bracket by the time that it is resumed.
Format = Callable[[Bracket], Iterator[list[Pair]]]


class Rounds(Schedule):
    """Plays `format` in each row of the layers. `wants` bounds the new matches that each needs."""

    def __init__(self, layers: Layers, goal: Goal, format: Format, wants: Ints) -> None:
        self._layers, self._format = layers, format
        shares = quotas(wants[layers.order], goal.matches)
        self._most = int(shares.sum())
        seatings = _seatings(layers.field.n_models, layers.rng)
        self._unopened = (
            (row, quota, seats)
            for row, quota, seats in zip(
                layers.order.tolist(), shares.tolist(), seatings, strict=False
            )
            if wants[row]
        )
        self._past: dict[int, list[int]] = defaultdict(list)
        for index, (row, other) in enumerate(layers.rows(layers.field.history).tolist()):
            if row == other and wants[row]:
                self._past[row].append(index)
        self._playing: dict[int, tuple[Bracket, Iterator[list[Pair]]]] = {}
        self._awaited: dict[int, int] = {}
        self._ready: deque[ScheduledMatch] = deque()
        self._places: dict[ScheduledMatch, tuple[int, int, int]] = {}
        self._cut = False

    @property
    def stop(self) -> Stop | None:
        self._open(1)
        if self._playing:
            return None
        ending = SPENT if self._cut else COMPLETE
        return replace(ending, message=f"{ending.message} {_CAVEAT}")

    @property
    def least(self) -> int:
        return 0

    @property
    def most(self) -> int:
        return self._most

    def ask(self, limit: int) -> list[ScheduledMatch]:
        self._open(limit)
        return [self._ready.popleft() for _ in range(min(limit, len(self._ready)))]

    def tell(self, match: ScheduledMatch, share: float) -> None:
        row, a, b = self._places.pop(match)
        self._playing[row][0].enter(a, b, share)
        self._awaited[row] -= 1
        if not self._awaited[row]:
            self._next_round(row)

    def _open(self, wanted: int) -> None:
        """Start rows until `wanted` matches are ready, or all have started."""
        layers, field = self._layers, self._layers.field
        while len(self._ready) < wanted and (entry := next(self._unopened, None)):
            row, quota, seats = entry
            seats = [model for model in seats if layers.playable[row, model]]
            bracket = Bracket(seats, {model for model in seats if layers.fresh[row, model]})
            for index in self._past.pop(row, []):
                a, b = field.model[field.history[index]].tolist()
                bracket.enter(a, b, float(field.shares[index]))
            self._playing[row] = bracket, self._rounds(bracket, quota)
            self._next_round(row)

    def _next_round(self, row: int) -> None:
        if pairs := next(self._playing[row][1], None):
            for a, b in map(sorted, pairs):
                match = self._layers.output.item(row, a), self._layers.output.item(row, b)
                self._ready.append(match)
                self._places[match] = row, a, b
            self._awaited[row] = len(pairs)
        else:
            del self._playing[row]
            self._awaited.pop(row, None)

    def _rounds(self, bracket: Bracket, quota: int) -> Iterator[list[Pair]]:
        """The new matches of each round, as far as the quota goes."""
        for pairs in self._format(bracket):
            new = [pair for pair in pairs if pair not in bracket.shares]
            if new[:quota]:
                yield new[:quota]
            if len(new) > quota:
                self._cut = True
                return
            quota -= len(new)
        self._most -= quota


def _seatings(n_models: int, rng: np.random.Generator) -> Iterator[list[int]]:
    """Random seats, but the first two go round, so one match a prompt still joins all models."""
    while True:
        circle = rng.permutation(n_models).tolist()
        for start in (*range(0, n_models, 2), *range(1, n_models, 2)):
            turned = circle[start:] + circle[:start]
            yield turned[:2] + rng.permutation(turned[2:]).tolist()


def swiss(field: Field, goal: Goal) -> Schedule:
    """For log2(outputs) rounds, outputs with similar scores meet."""
    layers = Layers(field, goal.seed)
    played = PlayedPairs(layers)
    sizes = layers.playable.sum(axis=1)
    rounds = np.array([_round_count(size) for size in sizes.tolist()], dtype=np.int64)
    owed = np.maximum(rounds[:, None] - played.plays, 0) * played.fresh
    most = np.minimum(owed.sum(axis=1), rounds * (sizes // 2))
    return Rounds(layers, goal, _pairings, np.minimum(most, played.room().sum(axis=1) // 2))


def _round_count(outputs: int) -> int:
    return max(outputs - 1, 0).bit_length()


def _pairings(bracket: Bracket) -> Iterator[list[Pair]]:
    rounds = _round_count(len(bracket.seats))
    for _ in range(rounds):
        plays = Counter(model for model, _ in bracket.shares)
        scores = {model: bracket.score(model) for model in bracket.seats}
        # Whoever has played least goes first, so nobody sits out twice while others play on.
        standing = sorted(bracket.seats, key=lambda model: (plays[model], -scores[model]))
        free = [model for model in standing if model not in bracket.fresh or plays[model] < rounds]
        pairs = []
        for model in [model for model in free if model in bracket.fresh]:
            rivals = [r for r in free if r != model and (model, r) not in bracket.shares]
            if model in free and rivals:
                rival = min(rivals, key=lambda r: abs(scores[r] - scores[model]))
                pairs.append((model, rival))
                free = [other for other in free if other not in (model, rival)]
        yield pairs


def knockout(field: Field, goal: Goal) -> Schedule:
    """Single elimination. It finds a prompt's best output, but biases the ratings."""
    layers = Layers(field, goal.seed)
    entrants = layers.fresh.sum(axis=1) + (layers.playable & ~layers.fresh).any(axis=1)
    return Rounds(layers, goal, _eliminations, np.maximum(entrants - 1, 0))


def _eliminations(bracket: Bracket) -> Iterator[list[Pair]]:
    """The fresh outputs and the best other one. A tie or a failure goes to the first seat."""
    alive = [model for model in bracket.seats if model in bracket.fresh]
    if others := [model for model in bracket.seats if model not in bracket.fresh]:
        alive.append(max(others, key=bracket.score))
    while len(alive) > 1:
        pairs = list(zip(alive[::2], alive[1::2], strict=False))
        yield pairs
        bye = alive[2 * len(pairs) :]
        alive = bye + [a if bracket.shares[a, b] >= 0.5 else b for a, b in pairs]
