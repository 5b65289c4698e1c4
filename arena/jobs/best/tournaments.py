"""Ways to put a contest's entrants in order. Each gives the order and the scores behind it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean

from arena.core.tasks import together
from arena.jobs.best.contest import Contest
from arena.jobs.best.results import Match

Standings = tuple[list[int], Mapping[int, float | None]]


async def knockout(contest: Contest, entrants: Sequence[int], top: int) -> Standings:
    """N - 1 matches find the winner. Each further place replays only the last winner's path."""
    rounds = _rounds(entrants)
    placed: list[int] = []

    async def winner_of(part: Sequence[int]) -> int | None:
        if len(part) == 1:
            return None if part[0] in placed else part[0]
        half = len(part) // 2
        a, b = await together([winner_of(part[:half]), winner_of(part[half:])])
        if a is None or b is None:
            return b if a is None else a
        return (await contest.play(a, b, len(placed) * rounds + _rounds(part))).winner

    async def place_next() -> None:
        winner = await winner_of(entrants)
        placed.extend([] if winner is None else [winner])

    await place_next()
    order, scores = behind_champion(placed[0], contest.matches.values())
    for _ in range(1, min(top, len(entrants))):
        await place_next()
    return placed + [index for index in order if index not in placed], scores


async def round_robin(contest: Contest, entrants: Sequence[int]) -> Standings:
    """Every pair meets, and the highest win rate wins."""
    matches = await together(contest.play(a, b, 1) for a, b in combinations(entrants, 2))
    return _by_score(entrants, win_rates(matches))


async def pointwise(contest: Contest, entrants: Sequence[int]) -> Standings:
    """A score each orders them all."""
    scores = await together(map(contest.score, entrants))
    return _by_score(entrants, dict(zip(entrants, scores, strict=True)))


def behind_champion(champion: int, matches: Iterable[Match]) -> Standings:
    """Order those who each lost once by the margins between them and the champion.

    The second best may meet the best in round 1, so margins say more than rounds survived, which
    only break ties.
    """
    latest_first = sorted(matches, key=lambda match: (-match.round, not match.decided))
    scores = {champion: 0.0}
    for match in latest_first:
        scores[match.loser] = scores[match.winner] - abs(match.margin or 0)
    measured = all(match.margin is not None for match in latest_first)
    return _by_score(list(scores), scores)[0], scores if measured else {}


def win_rates(matches: Iterable[Match], soft: bool = True) -> dict[int, float]:
    """The mean share of each candidate with a battle. Unless `soft`, a win counts whole."""
    shares = defaultdict(list)
    for match in matches:
        if match.share is not None:
            share = match.share if soft or not match.decided else round(match.share)
            shares[match.a].append(share)
            shares[match.b].append(1 - share)
    return {index: fmean(own) for index, own in shares.items()}


def _by_score(entrants: Sequence[int], scores: Mapping[int, float | None]) -> Standings:
    known = {index: score for index, score in scores.items() if score is not None}
    return sorted(entrants, key=lambda index: -known.get(index, -math.inf)), scores


def _rounds(entrants: Sequence[int]) -> int:
    return (len(entrants) - 1).bit_length()
