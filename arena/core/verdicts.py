"""Verdicts, and the rule that combines the two orders of a match into a battle."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from arena.core.usage import Usage


@dataclass(frozen=True, slots=True)
class Verdict:
    """One judge call in one order.

    `log_odds` is positive when `first` is better. With `soft=False` the judge only named a winner
    and only the sign counts: 1, -1, or 0 for a tie. A pointwise judge puts its score here.
    `cost` is in dollars.
    """

    log_odds: float
    soft: bool = True
    reply: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    cost: float | None = None


def usage_of(verdict: Verdict) -> Usage:
    return Usage(verdict.prompt_tokens, verdict.completion_tokens, verdict.cost)


def with_usage(verdict: Verdict, usage: Usage) -> Verdict:
    return replace(
        verdict,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        cost=usage.cost,
    )


class VerdictKey(NamedTuple):
    """What one judge's verdict is stored under: content hashes in screen order.

    `second` is empty for a pointwise score. `vote` numbers repeated samples from 0.
    """

    prompt: str
    first: str
    second: str
    vote: int


@dataclass(frozen=True, slots=True)
class Battle:
    """A match with its verdicts combined, seen from `a`.

    `share` is a's part of the win, from 0 to 1. `margin` is in log-odds, and NaN where the judge
    only named winners.
    """

    share: float
    margin: float


TIE = Battle(0.5, 0.0)


def combine(forward: Sequence[Verdict], reverse: Sequence[Verdict]) -> Battle:
    """Combine the votes cast with `a` shown first and with `b` shown first.

    Half the difference of the log-odds cancels the judge's position bias. Without log-odds, a
    win needs both orders. `storage.standing` does the same in bulk, and a test holds them equal.
    """
    if all(verdict.soft for verdict in (*forward, *reverse)):
        return _from_margin((_mean(forward) - _mean(reverse)) / 2)
    ahead, behind = _majority(forward), _majority(reverse)
    return Battle(0.5 + ahead / 2 if ahead == -behind else 0.5, math.nan)


def tie_of(settings: Mapping[str, Any]) -> float:
    """The gap between two of a judge's scores that means nothing. Only what exceeds it counts."""
    return float(settings.get("tie_within", 0))


def combine_scores(a: Sequence[Verdict], b: Sequence[Verdict], tie: float = 0) -> Battle:
    """Combine pointwise scores. Where they are not log-odds, the higher one simply wins."""
    gap = _beyond(_mean(a) - _mean(b), tie)
    if all(verdict.soft for verdict in (*a, *b)):
        return _from_margin(gap)
    return Battle(0.5 + sign(gap) / 2, math.nan)


def verdict_of_scores(first: Verdict, second: Verdict, tie: float = 0) -> Verdict:
    """The pairwise verdict that two pointwise scores imply."""
    gap, soft = _beyond(first.log_odds - second.log_odds, tie), first.soft and second.soft
    verdict = Verdict(gap if soft else float(sign(gap)), soft)
    return with_usage(verdict, usage_of(first) + usage_of(second))


def _beyond(gap: float, tie: float) -> float:
    return gap - min(max(gap, -tie), tie)


def _from_margin(margin: float) -> Battle:
    return Battle(0.5 + math.tanh(margin / 2) / 2, margin)  # The sigmoid, free of overflow.


def _mean(votes: Sequence[Verdict]) -> float:
    return math.fsum(verdict.log_odds for verdict in votes) / len(votes)


def _majority(votes: Sequence[Verdict]) -> int:
    return sign(sum(sign(verdict.log_odds) for verdict in votes))


def sign(value: float) -> int:
    return (value > 0) - (value < 0)
