"""The default schedule: cover the prompts, then play on where the intervals can still narrow."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components

from arena.core.verdicts import Battle
from arena.matchmaking.forecast import Forecast
from arena.matchmaking.interface import SPENT, Field, Goal, ScheduledMatch, Stop
from arena.matchmaking.pairing import RING_PLAYS, Pairer
from arena.matchmaking.played import NO_MATCHES, Mask, PlayedPairs
from arena.matchmaking.stopping import rules_of
from arena.ranking.design import Ints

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

_NOTHING_NEW = Stop("complete", "No output is new, so there is nothing more to judge.")
_OLDER_NOT_REOPENED = Stop(
    "complete",
    "The new outputs are judged. More matches among the older ones would narrow the intervals: "
    "run with another --seed to play them.",
)
_FAILING = Stop("complete", "Too many matches failed to compare all the models.")
_CAPPED = Stop(
    "budget",
    f"The default limit of {MATCHES_PER_OUTPUT} matches an output is reached. More calls would "
    "still narrow the intervals: give --budget to go on.",
)


class Adaptive:
    """Books matches in rounds. A round is planned while the end of the last is still being judged.

    The plan rests on a fixed prefix of the booked matches, however many later ones have come in.
    So the judge never waits, and timing never changes the matches.

    `play_all` plays every match in one round, for a judge whose matches cost nothing.
    """

    def __init__(self, field: Field, goal: Goal, *, play_all: bool = False) -> None:
        rng, past = np.random.default_rng(goal.seed), field.history
        self._goal, self._played = goal, PlayedPairs(field)
        played = self._played
        self._order, self._pairer = rng.permutation(played.n_prompts), Pairer(played, rng)
        group = connected_components(played.present.T.astype(float) @ played.present > 0)[1]
        self._rivals = (group[:, None] == group) & ~np.eye(played.n_models, dtype=bool)
        self._rules = rules_of(goal, self._rivals)

        self._left, self._spent = played.allowance(goal.matches), SPENT
        if goal.matches is None and goal.precision is None and not play_all:
            # An earlier match is charged half to each of its outputs, and to no other.
            cap = int(np.maximum(2 * MATCHES_PER_OUTPUT - played.plays[played.fresh], 0).sum()) // 2
            self._left, self._spent = min(self._left, cap), _CAPPED

        self._matches = np.column_stack([past.prompt, past.a, past.b])
        self._share, self._ended = past.share.copy(), np.ones(len(past.share), dtype=bool)
        self._first = self._next = self._horizon = len(past.share)
        self._rows: dict[ScheduledMatch, int] = {}
        self._awaited = 0  # The matches before the horizon that have not ended.
        self._stop: Stop | None = None if played.fresh.any() else _NOTHING_NEW
        self._covering = goal.precision is None and goal.top is None and not play_all
        short = np.clip(RING_PLAYS - played.plays, 0, played.room())[played.fresh].sum()
        self._ring = min(int(short) // 2, self._left) if self._covering else 0
        self._book(played.book(*played.remaining(self._order).T) if play_all else self._opening())

    @property
    def stop(self) -> Stop | None:
        self._plan()
        return self._stop

    @property
    def least(self) -> int:
        return max(self._ring, len(self._matches) - self._first)

    @property
    def most(self) -> int:
        return len(self._matches) - self._first + (0 if self._stop else self._left)

    def ask(self, limit: int) -> list[ScheduledMatch]:
        if self._next + limit > len(self._matches):
            self._plan()
        rows = range(self._next, min(self._next + limit, len(self._matches)))
        matches = [ScheduledMatch(*row) for row in self._matches[rows.start : rows.stop].tolist()]
        self._rows.update(zip(matches, rows, strict=True))
        self._next = rows.stop
        return matches

    def tell(self, match: ScheduledMatch, battle: Battle | None) -> None:
        row = self._rows.pop(match)
        self._share[row], self._ended[row] = battle.share if battle else np.nan, True
        self._awaited -= row < self._horizon

    def _plan(self) -> None:
        """Book the next round, or stop, as soon as the matches before the horizon have ended."""
        while not self._stop and not self._awaited:
            final = self._horizon == len(self._matches)
            if not self._left and not final:
                self._book(NO_MATCHES)
                continue
            forecast, matches, wanted = self._refit(), NO_MATCHES, False
            if self._covering:
                matches, self._covering = self._cover(self._order, self._left), False
            if forecast and not len(matches):
                models, growth = self._choose(forecast)
                if wanted := bool(models.any()):
                    matches = self._deepen(models, growth)
            if final and not len(matches):
                self._stop = self._ending(forecast, held_back=wanted)
            self._book(matches)

    def _refit(self) -> Forecast | None:
        """Rate the battles before the horizon, and steer the pairing by it."""
        known = np.flatnonzero(np.isfinite(self._share[: self._horizon]))
        if not len(known):
            return None
        forecast = Forecast(self._played, self._order, self._matches[known], self._share[known])
        # Neyman's allocation: a pair meets in proportion to the scatter of its results.
        self._pairer.favour(np.maximum(2 * np.sqrt(forecast.slopes), _LEAST_APPEAL))
        return forecast

    def _book(self, matches: Ints) -> None:
        """Queue a round, and put the horizon shortly before its end."""
        count = len(matches)
        self._matches = np.concatenate([self._matches, matches])
        self._share = np.concatenate([self._share, np.full(count, np.nan)])
        self._ended = np.concatenate([self._ended, np.zeros(count, dtype=bool)])
        self._left -= count
        self._horizon = len(self._matches) - min(count // 2, max(_OVERLAP, count // 16))
        self._awaited = int(np.count_nonzero(~self._ended[: self._horizon]))

    def _opening(self) -> Ints:
        """A ring on the first prompts, played blind."""
        played, order = self._played, self._order
        if not self._covering:
            playable = played.present[order] & (played.present[order].sum(axis=1) > 1)[:, None]
            first = (playable & (playable.cumsum(axis=0) <= FIRST_PROMPTS)).any(axis=1)
            return self._cover(order[first], self._left)
        count = max(FIRST_PROMPTS, len(order) // 8)
        share = self._left * count // len(order)
        if 2 * count <= len(order) and share >= _FEWEST_TO_STEER * played.n_models:
            return self._cover(order[:count], share)
        self._covering = False
        return self._cover(order, self._left)

    def _cover(self, prompts: Ints, limit: int) -> Ints:
        return self._pairer.sweep(
            prompts, np.ones(self._played.n_models, dtype=bool), RING_PLAYS, limit
        )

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

        def booked(prompts: Ints) -> Mask:
            return judged.met(prompts) | pending.met(prompts)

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
        prompts = order[needy[order].any(axis=1)]
        covered = np.count_nonzero(played.plays[:, wanted]) / wanted.sum()
        count = max(math.ceil(growth * covered), FIRST_PROMPTS // 2)
        prompts = prompts if len(prompts) < 1.25 * count else prompts[:count]

        # Matches among the needy serve two at once, but only if the others are linked in already.
        resting = played.present[prompts] & ~able[prompts]
        linked = ~(resting & (played.plays[prompts] < RING_PLAYS)).any(axis=1)
        crowded = linked & (3 * resting.sum(axis=1) <= played.present[prompts].sum(axis=1))
        rings = self._pairer.sweep(
            prompts[crowded], wanted, max(fewest + 1, RING_PLAYS), self._left
        )
        stars = self._pairer.stars(prompts[~crowded], needy, self._left - len(rings))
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
        if (played.present & ~played.fresh).any():
            everything = played.present.sum(axis=1) > 1
            floor = forecast.after(played.pairs, everything)
            if unmet[0].wanted(ratings, now, floor, self._rivals.sum(axis=1) > 0).any():
                return _OLDER_NOT_REOPENED
        return unmet[0].limited(ratings, now, int(np.sum(played.present.sum(axis=1) > 1)))
