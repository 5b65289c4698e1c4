"""Putting each prompt's candidates in order: by knockout, by round robin or by their scores."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any, Literal, NamedTuple

from arena.core.content import Task
from arena.core.convert import to_dataset
from arena.core.errors import InputError, listed
from arena.core.tasks import map_concurrently, together
from arena.core.usage import Usage
from arena.jobs.best.candidates import Entry
from arena.jobs.best.contest import Contest, Rules, open_batch
from arena.jobs.best.results import BracketMatch, Selection
from arena.judges.referee import Referee
from arena.judges.vlm.rubric import task_of

Method = Literal["knockout", "round-robin"]
# The candidates' indices, best first, and the scores behind that order.
_Order = tuple[list[int], Mapping[int, float | None]]


class Selected(NamedTuple):
    """One prompt's selection, and a message for each verdict that it had to do without."""

    entry: Entry
    selection: Selection[Any]
    errors: Sequence[str]


class Selections(NamedTuple):
    """`notes` are the judge's, on the whole batch. Each selection has them too."""

    each: list[Selected]
    usage: Usage
    notes: tuple[str, ...]


async def select_each(
    entries: Sequence[Entry],
    rules: Rules,
    method: str,
    top: int,
    progress: Callable[[int, int], None] | None,
    *,
    task: Task | None = None,
    leave_out: bool = False,
) -> Selections:
    """With `leave_out`, a candidate that the judge cannot score is dropped, not failed."""
    prompts = [entry.prompt for entry in entries]
    task = task or task_of(prompts, (output for entry in entries for output in entry.outputs))
    async with open_batch(rules, task, [(e.prompt, e.outputs) for e in entries]) as batch:
        entries = _covered(entries, batch.referee) if leave_out else entries
        shown = to_dataset((entry.prompt, entry.outputs) for entry in entries)
        findings = await asyncio.to_thread(batch.referee.judge.findings, shown)
        notes = tuple(finding.message for finding in findings)

        async def settle(entry: Entry) -> Selected:
            contest = Contest(batch, entry.prompt, entry.name)
            selection = await _select(contest, entry, method, top, notes)
            return Selected(entry, selection, contest.errors)

        each = await map_concurrently(settle, entries, batch.referee.judge.concurrency, progress)
    return Selections(each, batch.runner.usage, notes)


def _covered(entries: Sequence[Entry], referee: Referee) -> list[Entry]:
    every = [(e.name(n), e.prompt, output) for e in entries for n, output in enumerate(e.outputs)]
    left_out, kept = referee.left_out(every), []
    for entry in entries:
        if known := [n for n in range(len(entry.outputs)) if entry.name(n) not in left_out]:
            candidates, outputs = zip(
                *((entry.candidates[n], entry.outputs[n]) for n in known), strict=True
            )
            kept.append(entry._replace(candidates=candidates, outputs=outputs))
    if not kept:
        names = listed(sorted(left_out), 5)
        raise InputError(f"{referee.judge.name} has nothing on any sample: {names}.")
    return kept


async def _select(
    contest: Contest, entry: Entry, method: str, top: int, notes: Sequence[str]
) -> Selection[Any]:
    """Identical candidates enter once, and share their place."""
    contest.enter(*entry.outputs)
    copies: dict[str, list[int]] = {}
    for index, key in enumerate(contest.keys):
        copies.setdefault(key, []).append(index)
    entrants = [index for index in contest.draw() if index == copies[contest.keys[index]][0]]
    method = "pointwise" if contest.referee.judge.pointwise else method
    scores: Mapping[int, float | None]
    if len(entrants) == 1:
        places, scores = entrants, {}
    elif method == "pointwise":
        places, scores = await _pointwise(contest, entrants)
    elif method == "knockout":
        places, scores = await _knockout(contest, entrants, top)
    else:
        places, scores = await _round_robin(contest, entrants)
    order = [index for place in places for index in copies[contest.keys[place]]]
    by_index = [scores.get(copies[key][0]) for key in contest.keys]
    best = [entry.candidates[index] for index in order[:top]]
    return contest.selection(best, order, by_index, notes, method=method)


async def _knockout(contest: Contest, entrants: Sequence[int], top: int) -> _Order:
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


async def _round_robin(contest: Contest, entrants: Sequence[int]) -> _Order:
    """Every pair meets, and the highest win rate wins."""
    matches = await together(contest.play(a, b, 1) for a, b in combinations(entrants, 2))
    return _by_score(entrants, win_rates({(m.a, m.b): m.share for m in matches}))


async def _pointwise(contest: Contest, entrants: Sequence[int]) -> _Order:
    scores = [v.log_odds if v else None for v in await together(map(contest.score, entrants))]
    return _by_score(entrants, dict(zip(entrants, scores, strict=True)))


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


def _by_score(entrants: Sequence[int], scores: Mapping[int, float | None]) -> _Order:
    known = {index: score for index, score in scores.items() if score is not None}
    return sorted(entrants, key=lambda index: -known.get(index, -math.inf)), scores


def _rounds(entrants: Sequence[int]) -> int:
    return (len(entrants) - 1).bit_length()
