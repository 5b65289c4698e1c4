"""The adaptive schedule's stopping rules: which models must play on, and why the run ended."""

from typing import Protocol

import numpy as np

from arena.matchmaking.forecast import Widths
from arena.matchmaking.interface import Goal, Mask, Stop
from arena.ranking.design import Floats
from arena.ranking.results import rounded_up

# Once every remaining match together would narrow an interval by less than this part of its width,
# the prompts are the limit.
LEAST_GAIN = 0.1
# Giving up any earlier would leave even the likelier winner unknown.
_FAIRLY_MEASURED = 1.4
_MOST_GROWTH = 100


class StoppingRule(Protocol):
    """`rivals` marks the pairs of models that the prompts can compare at all."""

    @property
    def reached(self) -> Stop: ...

    def shortfall(self, ratings: Floats, widths: Widths) -> float:
        """How many times too wide the intervals are; the rule is met at 1 or less."""

    def wanted(self, ratings: Floats, widths: Widths, floor: Widths, able: Mask) -> Mask:
        """Of the `able` models, those whose matches would help. `floor` is the best to be had."""

    def limited(self, ratings: Floats, widths: Widths, prompts: int) -> Stop:
        """The ending where only more prompts can help."""


class Precision:
    """Every rating's interval within so many points."""

    def __init__(self, points: float, rivals: Mask) -> None:
        self._points, self._rated = points, rivals.any(axis=1)
        self.reached = Stop("precision", f"Every rating is known to within {points:g} points.")

    def shortfall(self, ratings: Floats, widths: Widths) -> float:
        return float(widths.own[self._rated].max(initial=0.0) / self._points)

    def wanted(self, ratings: Floats, widths: Widths, floor: Widths, able: Mask) -> Mask:
        helps = (floor.own < self._points) | _narrows(widths.own, floor.own)
        wanted = able & (widths.own > self._points) & helps
        # A rating is measured from the mean, and a ring does that for all at the price of half.
        return able if 2 * wanted.sum() > able.sum() else wanted

    def limited(self, ratings: Floats, widths: Widths, prompts: int) -> Stop:
        shortfall = self.shortfall(ratings, widths)
        state = f"The widest interval is ±{shortfall * self._points:.1f} points"
        return _limited(state, f"bring it to ±{self._points:g}", shortfall, prompts)


class SettledOrder:
    """Rank ranges that set the `top` models apart from the rest, or else all from each other."""

    def __init__(self, top: int | None, rivals: Mask) -> None:
        self._top, self._rivals = top, rivals
        self._subject = "The best model" if top == 1 else f"The top {top}"
        self.reached = (
            Stop("top", f"{self._subject} is settled.")
            if top
            else Stop("settled", "The whole order is settled.")
        )

    def shortfall(self, ratings: Floats, widths: Widths) -> float:
        return float(self._overlaps(ratings, widths).max())

    def wanted(self, ratings: Floats, widths: Widths, floor: Widths, able: Mask) -> Mask:
        undecided = (self._overlaps(ratings, widths) > 1) & _narrows(widths.gaps, floor.gaps)
        if self._top:
            undecided &= ~_futile(ratings, widths.gaps, floor.gaps)
        # Of two models, one that has far less to gain waits for the other.
        gain = np.nan_to_num(widths.own**2 - np.nan_to_num(floor.own**2, posinf=0.0)) * able
        return able & (undecided & (gain[:, None] >= gain / 2)).any(axis=1)

    def limited(self, ratings: Floats, widths: Widths, prompts: int) -> Stop:
        overlaps = self._overlaps(ratings, widths)
        if self._top:
            state, cure = f"{self._subject} is not settled", "settle it, if the gaps hold"
            return _limited(state, cure, float(overlaps.max()), prompts)
        order = np.argsort(-ratings)
        next_below = np.triu(self._rivals[np.ix_(order, order)]).argmax(axis=1)
        neighbours = overlaps[order, order[next_below]][next_below > 0]
        close = np.sort(neighbours[neighbours > 1] if neighbours.max() > 1 else [overlaps.max()])
        state = f"Neighbours too close to call: {len(close)} of {len(neighbours)} pairs"
        cure = f"separate {'half of them' if len(close) > 1 else 'that pair'}, if the gaps hold"
        return _limited(state, cure, float(close[(len(close) - 1) // 2]), prompts)

    def _overlaps(self, ratings: Floats, widths: Widths) -> Floats:
        """Each gap's half-width over its size; 0 for the pairs that do not matter."""
        matters = self._rivals
        if self._top:
            ahead = (self._rivals & (ratings > ratings[:, None])).sum(axis=1)
            ahead += np.tril(self._rivals & (ratings == ratings[:, None])).sum(axis=1)
            matters = matters & ((ahead < self._top)[:, None] != (ahead < self._top))
        gaps = np.maximum(np.abs(ratings[:, None] - ratings), 1e-9)
        return np.where(matters, widths.gaps / gaps, 0.0)


def rules_of(goal: Goal, rivals: Mask) -> list[StoppingRule]:
    """The run goes on until it has met them all."""
    rules: list[StoppingRule] = []
    if goal.precision is not None:
        rules.append(Precision(goal.precision, rivals))
    if goal.top or not rules:
        rules.append(SettledOrder(goal.top, rivals))
    return rules


def _narrows(widths: Floats, floor: Floats) -> Mask:
    return np.asarray(np.isinf(widths) | (floor < (1 - LEAST_GAIN) * widths))


def _futile(ratings: Floats, widths: Floats, floor: Floats) -> Mask:
    """The gaps that are measured fairly well, and that no remaining match is likely to settle.

    Those matches move a gap by chance too. Its variance is that which they would remove, and half
    of a simultaneous half-width is about the one-sided 95% bound.
    """
    fair = widths < _FAIRLY_MEASURED * floor
    drift = np.sqrt(np.maximum(np.where(fair, widths, 0) ** 2 - np.where(fair, floor, 0) ** 2, 0))
    return np.asarray(fair & (np.abs(ratings[:, None] - ratings) + drift / 2 < floor))


def _limited(state: str, cure: str, shortfall: float, prompts: int) -> Stop:
    lead = f"The prompts are the limit: more calls on them would hardly help. {state}."
    if shortfall**2 > _MOST_GROWTH:
        return Stop("prompts", f"{lead} It would take over {_MOST_GROWTH} times as many to {cure}.")
    more = rounded_up(prompts * (shortfall**2 - 1))
    count = f"{more:,} more {'prompt' if more == 1 else 'prompts'}"
    return Stop("prompts", f"{lead} About {count} would {cure}.", more)
