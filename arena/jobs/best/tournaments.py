"""Putting each prompt's candidates in order: by knockout, by round robin or by their scores."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean
from typing import Any

from arena.core.convert import to_dataset
from arena.core.tasks import map_concurrently, together
from arena.jobs.best.candidates import Entrants
from arena.jobs.best.contest import Batch, Contest
from arena.jobs.best.options import OrderOptions
from arena.jobs.best.results import BracketMatch, Selection, Selections

# The candidates' indices, best first, and the scores behind that order.
_Order = tuple[list[int], Mapping[int, float | None]]


async def select_each(batch: Batch, every: Sequence[Entrants], options: OrderOptions) -> Selections:
    """The judge's notes are on the whole batch. Each selection has them too."""
    judge = batch.referee.judge
    shown = to_dataset((each.prompt, each.outputs) for each in every)
    notes = tuple(found.message for found in await asyncio.to_thread(judge.findings, shown))
    made = await map_concurrently(
        lambda each: _select(batch, each, options, notes),
        every,
        judge.concurrency,
        options.progress,
    )
    cost = batch.runner.usage.cost
    return Selections([replace(made[0], cost=cost)] if len(made) == 1 else made, cost, notes)


async def _select(
    batch: Batch, entrants: Entrants, options: OrderOptions, notes: Sequence[str]
) -> Selection[Any]:
    """Identical candidates enter once, and share their place."""
    contest = Contest(batch, entrants.prompt, entrants.candidates if entrants.named else ())
    contest.enter(*entrants.outputs)
    copies: dict[str, list[int]] = {}
    for index, key in enumerate(contest.keys):
        copies.setdefault(key, []).append(index)
    indices = [index for index in contest.draw() if index == copies[contest.keys[index]][0]]
    method = "pointwise" if contest.referee.judge.pointwise else options.method
    scores: Mapping[int, float | None]
    if len(indices) == 1:
        places, scores = indices, {}
    elif method == "pointwise":
        places, scores = await _pointwise(contest, indices)
    elif method == "knockout":
        places, scores = await _knockout(contest, indices, options.top)
    else:
        places, scores = await _round_robin(contest, indices)
    order = [index for place in places for index in copies[contest.keys[place]]]
    by_index = [scores.get(copies[key][0]) for key in contest.keys]
    best = [entrants.candidates[index] for index in order[: options.top]]
    return contest.selection(best, order, by_index, notes, method=method)


async def _knockout(contest: Contest, indices: Sequence[int], top: int) -> _Order:
    """N - 1 matches find the winner. Each further place replays only the last winner's path."""
    rounds = _rounds(indices)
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
        if (winner := await winner_of(indices)) is not None:
            placed.append(winner)

    await place_next()
    order, scores = behind_champion(placed[0], contest.matches.values())
    for _ in range(1, min(top, len(indices))):
        await place_next()
    return placed + [index for index in order if index not in placed], scores


async def _round_robin(contest: Contest, indices: Sequence[int]) -> _Order:
    """Every pair meets, and the highest win rate wins."""
    matches = await together(contest.play(a, b, 1) for a, b in combinations(indices, 2))
    return _by_score(indices, win_rates({(m.a, m.b): m.share for m in matches}))


async def _pointwise(contest: Contest, indices: Sequence[int]) -> _Order:
    scores = [v.log_odds if v else None for v in await together(map(contest.score, indices))]
    return _by_score(indices, dict(zip(indices, scores, strict=True)))


def behind_champion(champion: int, matches: Iterable[BracketMatch]) -> _Order:
    """Order the losers by the sum of the margins on their path to the champion.

    The second best may meet the best in round 1, so the rounds survived only break ties.
    """
    latest_first = sorted(matches, key=lambda match: (-match.round, not match.decided))
    scores = {champion: 0.0}
    for match in latest_first:
        scores[match.loser] = scores[match.winner] - abs(match.margin or 0)
    measured = all(match.margin is not None for match in latest_first)
    return _by_score(list(scores), scores)[0], scores if measured else {}


def win_rates(shares: Mapping[tuple[int, int], float | None]) -> dict[int, float]:
    """From the first one's share of each match, the mean share of everyone who had a battle."""
    own = defaultdict(list)
    for (a, b), share in shares.items():
        if share is not None:
            own[a].append(share)
            own[b].append(1 - share)
    return {index: fmean(values) for index, values in own.items()}


def _by_score(indices: Sequence[int], scores: Mapping[int, float | None]) -> _Order:
    known = {index: score for index, score in scores.items() if score is not None}
    return sorted(indices, key=lambda index: -known.get(index, -math.inf)), scores


def _rounds(indices: Sequence[int]) -> int:
    return (len(indices) - 1).bit_length()
