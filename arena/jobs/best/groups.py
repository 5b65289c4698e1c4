"""Rewards for groups of converted outputs. Nothing here knows a trainer."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from statistics import fmean
from typing import NamedTuple

from arena.core.content import Output, Prompt
from arena.core.errors import InputError, VerdictError
from arena.core.tasks import map_concurrently
from arena.core.verdicts import Verdict, combine_scores
from arena.jobs.best.contest import Contest, open_batch
from arena.jobs.best.options import RewardOptions
from arena.jobs.best.tournaments import win_rates

logger = logging.getLogger(__name__)

WHOLE_GROUPS = (
    "Each process must hold whole groups: make per_device_train_batch_size x steps_per_generation "
    "(by default gradient_accumulation_steps) a multiple of num_generations."
)
_TELLING_TIES = 20  # Fewer matches may all tie by chance.
# The same words with another right answer are another question.
_TRUTH_COLUMNS = ("answer", "gt_events", "video_path")

_Shares = Mapping[tuple[int, int], float | None]


class Rollout(NamedTuple):
    """One sample of a batch, and the fixed outputs that it is set against, if any."""

    prompt: Prompt
    output: Output
    references: tuple[Output, ...] = ()


class Rewards(NamedTuple):
    """By rollout. `values` has None where nothing is known, and `filled` its group's mean."""

    values: list[float | None]
    filled: list[float]
    metrics: dict[str, float]


class _PlannedGroup(NamedTuple):
    """The contest of one prompt. Its entrants are its `rows` of the batch, then any references."""

    rows: list[int]
    keys: list[str]
    pairs: list[tuple[int, int]]


@dataclass
class JudgedPart:
    """What one process judged, by the number of the group and the entrants' indices in it."""

    groups: list[_PlannedGroup] = field(default_factory=list)
    shares: dict[tuple[int, ...], float | None] = field(default_factory=dict)
    scores: dict[tuple[int, ...], Verdict | None] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    calls: int = 0


async def reward_groups(rollouts: Sequence[Rollout], options: RewardOptions) -> Rewards:
    """Each rollout's reward. Those of one prompt are a group, or several of `num_generations`."""
    return combine_parts([await judge_part(rollouts, options)], options)


async def judge_part(
    rollouts: Sequence[Rollout], options: RewardOptions, part: int = 0, parts: int = 1
) -> JudgedPart:
    """Every process plans the same work, and does its own part of it."""
    judged = JudgedPart()
    if not (groups := _groups(rollouts, options)):
        return judged
    shown = [(each.prompt, [each.output, *each.references]) for each in rollouts]
    async with open_batch(options, shown, options.on_failure) as batch:
        judge = batch.referee.judge
        if options.score and not judge.pointwise:
            raise InputError(
                f"{judge.name} compares outputs, and has no score of its own. Give references, "
                "or load it with protocol='pointwise'."
            )
        contests = [Contest(batch, rollouts[rows[0]].prompt) for rows in groups]
        work: list[tuple[int, ...]] = []
        for number, (contest, rows) in enumerate(zip(contests, groups, strict=True)):
            contest.enter(*(rollouts[row].output for row in rows), *rollouts[rows[0]].references)
            pairs = _pairs(contest, len(rows), options)
            judged.groups.append(_PlannedGroup(rows, contest.keys, pairs))
            if not judge.pointwise:
                work += [(number, a, b) for a, b in pairs]
            elif pairs or options.score:
                work += [(number, index) for index in range(len(contest.keys))]

        async def do(item: tuple[int, ...]) -> None:
            contest = contests[item[0]]
            if judge.pointwise:
                judged.scores[item] = await contest.score(item[1])
            else:
                judged.shares[item] = (await contest.play(item[1], item[2], 1)).share

        own = work[len(work) * part // parts : len(work) * (part + 1) // parts]
        await map_concurrently(do, own, 2 * judge.concurrency)
    judged.errors = [error for contest in contests for error in contest.errors]
    judged.calls = sum(contest.calls for contest in contests)
    return judged


def combine_parts(parts: Sequence[JudgedPart], options: RewardOptions) -> Rewards:
    whole = JudgedPart(parts[0].groups)
    for part in parts:
        whole.shares |= part.shares
        whole.scores |= part.scores
        whole.errors += part.errors
        whole.calls += part.calls

    rewards: dict[int, float] = {}
    every: list[float | None] = []
    between_others: list[float | None] = []  # A tie of two copies says nothing of the judge.
    for number, (rows, keys, pairs) in enumerate(whole.groups):
        shares = {(a, b): _share(whole, number, a, b) for a, b in pairs}
        every += shares.values()
        between_others += [share for (a, b), share in shares.items() if keys[a] != keys[b]]
        if options.score:
            verdicts = {row: whole.scores[number, index] for index, row in enumerate(rows)}
            rewards |= {row: verdict.log_odds for row, verdict in verdicts.items() if verdict}
        else:
            rewards |= _win_rates(shares, keys, rows, options.soft)
    outcomes = list(whole.scores.values()) if options.score else between_others
    _check(outcomes, whole, options)

    overall = fmean(rewards.values() or [0.5])
    filled: dict[int, float] = {}
    for group in whole.groups:
        mean = fmean([rewards[row] for row in group.rows if row in rewards] or [overall])
        filled |= {row: rewards.get(row, mean) for row in group.rows}
    counts = {"calls": whole.calls, "matches": len(every), "ties": every.count(0.5)}
    counts["failed"] = outcomes.count(None)
    return Rewards(
        [rewards.get(row) for row in sorted(filled)],
        [filled[row] for row in sorted(filled)],
        {f"{options.kind}/{name}": float(count) for name, count in counts.items()},
    )


def _groups(rollouts: Sequence[Rollout], options: RewardOptions) -> list[list[int]]:
    alike = defaultdict(list)
    for row, (prompt, _, references) in enumerate(rollouts):
        truth = repr([prompt.columns.get(column) for column in _TRUTH_COLUMNS])
        alike[prompt.digest, truth, *(each.digest for each in references)].append(row)
    size = options.num_generations
    if options.kind != "pairwise" or size is None:
        return list(alike.values())
    groups = []
    for rows in alike.values():
        if len(rows) % size:
            raise InputError(
                f"The prompt of row {rows[0]} has {len(rows)} completions in this batch, but "
                f"num_generations is {size}. {WHOLE_GROUPS}"
            )
        groups += [rows[start : start + size] for start in range(0, len(rows), size)]
    return groups


def _pairs(contest: Contest, samples: int, options: RewardOptions) -> list[tuple[int, int]]:
    if options.kind != "pairwise":
        return list(product(range(samples), range(samples, len(contest.keys))))
    ring = contest.draw()
    if len(ring) - 1 <= options.opponents or contest.referee.judge.paid_by_output:
        return list(combinations(ring, 2))
    steps = range(1, options.opponents // 2 + 1)
    return [(a, ring[place - step]) for step in steps for place, a in enumerate(ring)]


def _share(judged: JudgedPart, group: int, a: int, b: int) -> float | None:
    keys = judged.groups[group].keys
    if keys[a] == keys[b]:
        return 0.5
    if not judged.scores:
        return judged.shares[group, a, b]
    of_a, of_b = judged.scores[group, a], judged.scores[group, b]
    return combine_scores([of_a], [of_b]).share if of_a and of_b else None


def _win_rates(shares: _Shares, keys: list[str], rows: list[int], soft: bool) -> dict[int, float]:
    """By row. Identical samples get one reward, though in a ring they meet different rivals."""
    if not soft:
        shares = {pair: s if s in (None, 0.5) else round(s) for pair, s in shares.items()}
    rates = defaultdict(list)
    for index, rate in win_rates(shares).items():
        if index < len(rows):
            rates[keys[index]].append(rate)
    # A tie with its own copy says nothing of a sample whose other matches all failed.
    failed, decided = set[str](), set[str]()
    for (a, b), share in shares.items():
        if keys[a] != keys[b]:
            (failed if share is None else decided).update((keys[a], keys[b]))
    known = rates.keys() - (failed - decided)
    return {row: fmean(rates[key]) for row, key in zip(rows, keys, strict=False) if key in known}


def _check(outcomes: Sequence[object], whole: JudgedPart, options: RewardOptions) -> None:
    failed, unit = outcomes.count(None), "scores" if options.score else "matches"
    if failed and failed == len(outcomes):
        raise VerdictError(f"All {failed} {unit} of this batch failed. {whole.errors[0]}")
    if failed:
        count = f"{failed} of {len(outcomes)} {unit}"
        logger.warning("%s failed and are left out. %s", count, whole.errors[0])
    if len(outcomes) >= _TELLING_TIES and all(each in (0.5, None) for each in outcomes):
        logger.warning("The judge tied every match of this batch, so it teaches nothing.")
    alone = sum(len(group.rows) == 1 for group in whole.groups)
    if alone and options.kind == "pairwise":
        advice = "A lone sample needs `references` or `score`."
        logger.warning("%d samples have no rival, and so no win rate. %s", alone, advice)
