"""The default schedule: cover the prompts, then play on where the intervals can still narrow."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components

from arena.matchmaking.forecast import Forecast
from arena.matchmaking.interface import (
    SPENT,
    Field,
    Goal,
    Mask,
    Schedule,
    ScheduledMatch,
    Stop,
    as_matches,
)
from arena.matchmaking.layers import Layers
from arena.matchmaking.pairing import RING_PLAYS, Pairer
from arena.matchmaking.played import NO_MATCHES, PlayedPairs
from arena.matchmaking.stopping import rules_of
from arena.ranking.design import Floats, Ints, design_of, win_chances
from arena.ranking.filling import slopes_of
from arena.ranking.fit import AFTER_TOP
from arena.ranking.solve import solve

# No goal is tested on fewer prompts than this, where there are as many: intervals need them.
FIRST_PROMPTS = 32
# The bound on a run that names neither a budget nor a precision.
MATCHES_PER_OUTPUT = 4
# With fewer matches a model than this, the ratings are too rough to steer by.
_FEWEST_TO_STEER = 8
# A hopeless pair still meets now and then: its result is part of both ratings.
_LEAST_APPEAL = 0.15
# A round's size, as a part of the prompts covered. Smaller ones drop a beaten contender sooner.
_GROWTH, _TOP_GROWTH, _LEAST_GROWTH = 0.5, 0.3, 0.1
# So many matches keep a server of 64 slots busy while the ones before them come in.
_OVERLAP = 64
# Beyond so many earlier matches a forecast takes seconds, so none is made that can be spared: a
# round, which is long, is planned once all of the last has come in.
_LARGE_HISTORY = 100_000

_OLDER_NOT_REOPENED = Stop(
    "complete",
    "The new outputs are judged. More matches among the older ones would narrow the intervals: "
    "run all the models with another --seed to play them.",
)
_FAILING = Stop("complete", "Too many matches failed to compare all the models.")
_CAPPED = Stop(
    "budget",
    f"The default limit of {MATCHES_PER_OUTPUT} matches an output is reached. More calls would "
    "still narrow the intervals: give --budget to go on.",
)


class Adaptive(Schedule):
    """Books matches in rounds. A round is planned while the end of the last is still being judged.

    The plan rests on the matches before the horizon, however many later ones have come in. So the
    judge never waits, and timing never changes the matches. `plan` only reads results that are
    final and only appends matches, which is why it can run in a thread.

    `play_all` plays every match in one round, for a judge whose matches cost nothing.
    """

    def __init__(self, field: Field, goal: Goal, *, play_all: bool = False) -> None:
        layers = Layers(field, goal.seed)
        played = self._played = PlayedPairs(layers)
        self._field, self._goal = field, goal
        self._order, self._pairer = layers.order, Pairer(played)
        group = connected_components(played.present.T.astype(float) @ played.present > 0)[1]
        self._rivals = (group[:, None] == group) & ~np.eye(played.n_models, dtype=bool)
        self._rules = rules_of(goal, self._rivals)

        self._left, self._spent = played.allowance(goal.matches), SPENT
        if goal.matches is None and goal.precision is None and not play_all:
            # An earlier match is charged half to each of its outputs, and to no other.
            owed = np.maximum(2 * MATCHES_PER_OUTPUT - played.plays[played.fresh], 0)
            self._left, self._spent = min(self._left, int(owed.sum()) // 2), _CAPPED

        self._matches, self._horizon = field.history, 0
        self._is_large = len(field.history) > _LARGE_HISTORY
        self._shares: list[float] = field.shares.tolist()  # Of every match handed out so far.
        self._waiting: dict[ScheduledMatch, int] = {}  # Their places in that list, in order.
        self._stop: Stop | None = None
        self._covering = goal.precision is None and goal.top is None and not play_all
        short = np.clip(RING_PLAYS - played.plays, 0, played.room())[played.fresh].sum()
        self._ring = min(int(short) // 2, self._left) if self._covering else 0
        if play_all:
            every = np.concatenate([NO_MATCHES, *layers.unplayed(field.fresh, NO_MATCHES)])
            self._left = len(every)
            self._book(played.enter(every))
        else:
            self._book(self._opening())

    @property
    def stop(self) -> Stop | None:
        return self._stop

    @property
    def least(self) -> int:
        return max(self._ring, len(self._matches) - len(self._field.history))

    @property
    def most(self) -> int:
        return len(self._matches) - len(self._field.history) + (0 if self._stop else self._left)

    @property
    def due(self) -> bool:
        first_open = next(iter(self._waiting.values()), len(self._shares))
        return not self._stop and first_open >= self._horizon

    def ask(self, limit: int) -> list[ScheduledMatch]:
        start = len(self._shares)
        matches = as_matches(self._matches[start : start + limit])
        self._waiting.update((match, place) for place, match in enumerate(matches, start))
        self._shares += [math.nan] * len(matches)
        return matches

    def tell(self, match: ScheduledMatch, share: float) -> None:
        self._shares[self._waiting.pop(match)] = share

    def plan(self) -> None:
        """Book the next round. It is empty where the rest of this one must come in first."""
        final = self._horizon == len(self._matches)
        matches, wanted = NO_MATCHES, False
        if self._covering and self._is_large and len(matches := self._cover_roughly()):
            self._book(matches)
            return
        forecast = self._refit() if self._left or final else None
        if self._covering:
            matches, self._covering = self._pairer.rings(self._order, self._left), False
        if forecast and not len(matches):
            models, growth = self._choose(forecast)
            if wanted := bool(models.any()):
                matches = self._deepen(models, growth)
        if final and not len(matches):
            self._stop = self._ending(forecast, held_back=wanted)
        self._book(matches)

    def _refit(self) -> Forecast | None:
        """Rate the battles before the horizon, and steer the pairing by it."""
        shares = np.array(self._shares[: self._horizon])
        known = np.flatnonzero(np.isfinite(shares))
        if not len(known):
            return None
        widening = AFTER_TOP if self._goal.top else 1.0
        forecast = Forecast(self._played, self._matches[known], shares[known], widening)
        self._favour(forecast.slopes)
        return forecast

    def _cover_roughly(self) -> Ints:
        """The rings need only each pair's slope, and the battles as played give that at once."""
        shares = np.array(self._shares[: self._horizon])
        known = np.flatnonzero(np.isfinite(shares))
        a, b = self._field.model[self._matches[known]].T
        solution = solve(design_of(a, b, shares[known], n_models=self._field.n_models))
        self._favour(slopes_of(win_chances(solution.strengths)))
        self._covering = False
        return self._pairer.rings(self._order, self._left)

    def _favour(self, slopes: Floats) -> None:
        """Neyman's allocation: a pair meets in proportion to the scatter of its results."""
        self._pairer.favour(np.maximum(2 * np.sqrt(slopes), _LEAST_APPEAL))

    def _book(self, matches: Ints) -> None:
        """Queue a round, and put the horizon shortly before its end."""
        count = len(matches)
        self._matches = np.concatenate([self._matches, matches])
        self._left -= count
        overlap = 0 if self._is_large else min(count // 2, max(_OVERLAP, count // 16))
        self._horizon = len(self._matches) - overlap

    def _opening(self) -> Ints:
        """A ring on the first prompts, before any result is known."""
        played, order, prompts = self._played, self._order, len(self._field.cluster)
        if not self._covering:
            present = played.present[order]
            playable = present & (present.sum(axis=1) > 1)[:, None]
            # Added samples and other shards' prompts would otherwise use up the count.
            playable &= played.fresh[order].any(axis=1, keepdims=True)
            first = (playable & (playable.cumsum(axis=0) <= FIRST_PROMPTS)).any(axis=1)
            return self._pairer.rings(order[first], self._left)
        count = max(FIRST_PROMPTS, prompts // 8)
        share = self._left * count // prompts
        if 2 * count <= prompts and share >= _FEWEST_TO_STEER * played.n_models:
            return self._pairer.rings(order[:count], share)
        self._covering = False
        return self._pairer.rings(order, self._left)

    def _choose(self, forecast: Forecast) -> tuple[Mask, float]:
        """The models that play on, and by what part their prompts should grow."""
        played, judged = self._played, forecast.judged
        pending = played.holding(self._matches[self._horizon :])
        ended = played.plays - pending.plays
        # The judge has failed on all of a model's outputs so far: more would be wasted calls.
        failing = ended.any(axis=0) & ~judged.plays.any(axis=0)
        room = played.room()
        able: Mask = ((played.fresh * room).sum(axis=0) > 0) & ~failing
        if not able.any():
            return able, 0.0

        def booked(rows: Ints) -> Mask:
            return judged.met(rows) | pending.met(rows)

        used: Mask = (judged.plays + pending.plays).sum(axis=1) > 0
        widths = forecast.after(booked, used) if pending.plays.any() else forecast.now
        floor = forecast.after(lambda p: booked(p) | played.open(p), used | (room.sum(axis=1) > 0))
        wanted, shortfall = np.zeros_like(able), 1.0
        for rule in self._rules:
            wanted |= rule.wanted(forecast.ratings, widths, floor, able)
            shortfall = max(shortfall, rule.shortfall(forecast.ratings, widths))
        most = _TOP_GROWTH if self._goal.top else _GROWTH
        return wanted, float(np.clip(shortfall**2 - 1, _LEAST_GROWTH, most))

    def _deepen(self, wanted: Mask, growth: float) -> Ints:
        """More matches for those outputs of the `wanted` models that have had the fewest."""
        played, order = self._played, self._order
        able = played.fresh & wanted & (played.room() > 0)
        fewest = int(played.plays[able].min())
        needy = able & (played.plays == fewest)
        rows = order[needy[order].any(axis=1)]
        covered = np.count_nonzero(played.plays[:, wanted]) / wanted.sum()
        count = max(math.ceil(growth * covered), FIRST_PROMPTS // 2)
        rows = rows if len(rows) < 1.25 * count else rows[:count]

        # Matches among the needy serve two at once, but only if the others are linked in already.
        resting = played.present[rows] & ~able[rows]
        linked = ~(resting & (played.plays[rows] < RING_PLAYS)).any(axis=1)
        crowded = linked & (3 * resting.sum(axis=1) <= played.present[rows].sum(axis=1))
        rings = self._pairer.sweep(rows[crowded], wanted, max(fewest + 1, RING_PLAYS), self._left)
        stars = self._pairer.stars(rows[~crowded], needy, self._left - len(rings))
        return np.concatenate([rings, stars])

    def _ending(self, forecast: Forecast | None, *, held_back: bool) -> Stop:
        if forecast is None:
            return _FAILING if self._horizon else self._spent
        played, ratings, now = self._played, forecast.ratings, forecast.now
        unmet = [rule for rule in self._rules if rule.shortfall(ratings, now) > 1]
        if not unmet:
            messages = [rule.reached.message for rule in self._rules]
            if len(np.unique(forecast.group[self._rivals.any(axis=1)])) > 1:
                messages.append("That holds inside each group; no prompt links the groups.")
            return Stop(self._rules[0].reached.reason, " ".join(messages))
        if held_back:
            return self._spent
        if np.isinf(now.gaps[self._rivals]).any():
            return _FAILING
        if not self._field.fresh.all():
            everything = played.present.sum(axis=1) > 1
            floor = forecast.after(played.every_pair, everything)
            if unmet[0].wanted(ratings, now, floor, self._rivals.sum(axis=1) > 0).any():
                return _OLDER_NOT_REOPENED
        contested = np.count_nonzero(self._field.samples(), axis=1) > 1
        return unmet[0].limited(ratings, now, len(np.unique(self._field.cluster[contested])))
