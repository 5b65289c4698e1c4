"""Rewards for groups of converted outputs. Nothing here knows a trainer."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product
from statistics import fmean
from typing import Any, NamedTuple

from arena.core.checks import KINDS, find_faults
from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import InputError, MediaError, VerdictError
from arena.core.media_files import signature_of
from arena.core.tasks import map_concurrently, together
from arena.core.verdicts import combine_scores, tie_of
from arena.jobs.best.contest import Batch, Contest, open_batch
from arena.jobs.best.options import RewardOptions
from arena.jobs.best.tournaments import win_rates
from arena.jobs.best.weights import as_panel, weighed
from arena.judges.runner import Commons

JOIN = "`arena serve` joins groups that are split over calls or processes: see docs/rewards.md."
_TELLING_TIES = 20  # Fewer matches may all tie by chance.
# The same words with another right answer are another question.
_TRUTH_COLUMNS = ("answer", "ground_truth", "gt_events", "video_path")

_Shares = Mapping[tuple[int, int], float | None]


class Rollout(NamedTuple):
    """One sample of a batch, and the fixed outputs that it is set against, if any."""

    prompt: Prompt
    output: Output
    references: tuple[Output, ...] = ()

    @property
    def question(self) -> Hashable:
        """Equal for the samples that may be in one group."""
        truth = repr([self.prompt.columns.get(column) for column in _TRUTH_COLUMNS])
        return self.prompt.digest, truth, *(each.digest for each in self.references)


class Rewards(NamedTuple):
    """By rollout. One with no battle has its group's mean, which gives it no advantage.

    Where nothing is known of a whole group, `values` has None and `filled` the batch's mean.
    `parts` are filled too. Every metric is a sum over the batch.
    """

    values: list[float | None]
    filled: list[float]
    parts: dict[str, list[float]]
    metrics: dict[str, float]
    notes: list[str]


class _JudgedGroup(NamedTuple):
    """`rewards` is by row. `outcomes` has each score, or each share between unequal outputs."""

    rewards: dict[int, float]
    shares: list[float | None]
    outcomes: list[float | None]


def answer_of(places: Sequence[tuple[Rewards, int]]) -> dict[str, Any]:
    """For a caller, as JSON, from the batch that each of its samples was in and its row there."""
    batches = list({id(batch): batch for batch, _ in places}.values())
    metrics: Counter[str] = Counter()
    for batch in batches:
        metrics.update(batch.metrics)
    names = (
        [name for name in batches[0].parts if all(name in b.parts for b in batches)]
        if places
        else []
    )
    return {
        "values": [batch.values[row] for batch, row in places],
        "filled": [batch.filled[row] for batch, row in places],
        "parts": {name: [batch.parts[name][row] for batch, row in places] for name in names},
        "metrics": dict(metrics),
        "notes": [note for batch in batches for note in batch.notes],
    }


async def reward_groups(
    rollouts: Sequence[Rollout],
    options: RewardOptions,
    size: int | None,
    commons: Commons | None = None,
) -> Rewards:
    """Each rollout's reward. Those of one prompt are a group, or several groups of `size`."""
    groups = _groups(rollouts, size if options.kind == "pairwise" else None)
    if not groups:
        return Rewards([], [], {}, {}, [])
    shown = [(each.prompt, [each.output, *each.references]) for each in rollouts]
    async with open_batch(as_panel(options), shown, options.on_failure, commons=commons) as batch:
        parts = weighed(batch.referees, options.weights)
        work = (_judge(replace(batch, referee=p.referee), rollouts, groups, options) for p in parts)
        checking = asyncio.get_running_loop().run_in_executor(None, _findings, rollouts)
        judged = await together(work)

    usage = batch.runner.usage
    counts = {"samples": len(rollouts), **await checking, "cost": usage.cost or 0}
    counts["tokens"] = usage.prompt_tokens + usage.completion_tokens
    counts |= {name: sum(each.metrics[name] for each in judged) for name in judged[0].metrics}
    named = {part.name: each for part, each in zip(parts, judged, strict=True) if options.weights}
    for name, each in named.items():
        counts |= {f"{name}/{count}": each.metrics[count] for count in ("ties", "failed")}
    weights = [part.weight for part in parts]
    filled = [fmean(row, weights) for row in zip(*(each.filled for each in judged), strict=True)]
    counted = [each for each, weight in zip(judged, weights, strict=True) if weight]
    known = [any(each.values[row] is not None for each in counted) for row in range(len(filled))]
    return Rewards(
        [value if is_known else None for value, is_known in zip(filled, known, strict=True)],
        filled,
        {name: each.filled for name, each in named.items()},
        {f"{options.kind}/{name}": float(count) for name, count in counts.items()},
        list(dict.fromkeys(note for each in judged for note in each.notes)),
    )


async def _judge(
    batch: Batch, rollouts: Sequence[Rollout], groups: list[list[int]], options: RewardOptions
) -> Rewards:
    """By one judge. A group's calls queue at once, so that a service ends groups in turn."""
    judge = batch.referee.judge
    if options.score and not judge.pointwise:
        raise InputError(
            f"{judge.name} compares outputs, and has no score of its own. Give references, "
            "or load it with protocol='pointwise'."
        )
    contests = [Contest(batch, rollouts[rows[0]].prompt) for rows in groups]

    async def play(number: int) -> _JudgedGroup:
        contest, rows = contests[number], groups[number]
        outputs = *(rollouts[row].output for row in rows), *rollouts[rows[0]].references
        await asyncio.to_thread(contest.enter, *outputs)  # A clip's key may take decoding it.
        return await _play(contest, rows, options)

    judged = await map_concurrently(play, range(len(groups)), judge.concurrency + 1)

    outcomes = [outcome for group in judged for outcome in group.outcomes]
    notes = _notes(outcomes, [error for each in contests for error in each.errors], options)
    if options.kind == "pairwise" and (alone := sum(len(rows) == 1 for rows in groups)):
        advice = "A lone sample needs `references` or `score`."
        notes.append(f"{alone} samples have no rival, and so no win rate. {advice}")
    values: list[float | None] = [None] * len(rollouts)
    for rows, group in zip(groups, judged, strict=True):
        for row in rows if group.rewards else ():
            values[row] = group.rewards.get(row, fmean(group.rewards.values()))
    overall = fmean([value for value in values if value is not None] or [0.5])
    shares = [share for group in judged for share in group.shares]
    counts: dict[str, float] = {
        "calls": sum(contest.calls for contest in contests),
        "matches": len(shares),
        "ties": shares.count(0.5),
        "failed": outcomes.count(None),
    }
    return Rewards(values, [overall if v is None else v for v in values], {}, counts, notes)


async def _play(contest: Contest, rows: list[int], options: RewardOptions) -> _JudgedGroup:
    """The contest's entrants are these rows of the batch, and then any references."""
    keys, pairs = contest.keys, _pairs(contest, len(rows), options)
    unequal = [(a, b) for a, b in pairs if keys[a] != keys[b]]
    shares: dict[tuple[int, int], float | None] = dict.fromkeys(pairs, 0.5)
    if not contest.referee.judge.pointwise:
        for match in await together(contest.play(a, b, 1) for a, b in unequal):
            shares[match.a, match.b] = match.share
    elif pairs or options.score:
        scores = await together(map(contest.score, range(len(keys))))
        if options.score:
            own = {row: score.log_odds for row, score in zip(rows, scores, strict=True) if score}
            return _JudgedGroup(own, [], [own.get(row) for row in rows])
        tie = tie_of(contest.referee.judge.settings)
        for a, b in unequal:
            of_a, of_b = scores[a], scores[b]
            shares[a, b] = combine_scores([of_a], [of_b], tie).share if of_a and of_b else None
    rewards = _win_rates(shares, keys, rows, options.soft)
    return _JudgedGroup(rewards, list(shares.values()), [shares[pair] for pair in unequal])


def _groups(rollouts: Sequence[Rollout], size: int | None) -> list[list[int]]:
    alike = defaultdict(list)
    for row, rollout in enumerate(rollouts):
        alike[rollout.question].append(row)
    if size is None:
        return list(alike.values())
    groups = []
    for rows in alike.values():
        if len(rows) % size:
            raise InputError(
                f"The prompt of row {rows[0]} has {len(rows)} completions in this batch, but "
                f"num_generations is {size}. Give whole groups. {JOIN}"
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


def _notes(outcomes: list[float | None], errors: list[str], options: RewardOptions) -> list[str]:
    failed, unit = outcomes.count(None), "scores" if options.score else "matches"
    if failed and failed == len(outcomes):
        raise VerdictError(f"All {failed} {unit} of this batch failed. {errors[0]}")
    notes = []
    if failed:
        notes.append(f"{failed} of {len(outcomes)} {unit} failed and are left out. {errors[0]}")
    if len(outcomes) >= _TELLING_TIES and all(each in (0.5, None) for each in outcomes):
        notes.append("The judge tied every match of this batch, so it teaches nothing.")
    return notes


def _findings(rollouts: Sequence[Rollout]) -> dict[str, int]:
    """How many samples have each fault, so that a collapse shows in the trainer's log."""
    prompts = {each.prompt.digest: replace(each.prompt, id=each.prompt.digest) for each in rollouts}
    outputs = {(each.prompt.digest, "", str(n)): each.output for n, each in enumerate(rollouts)}
    signatures = {}
    for media in {media for each in (*prompts.values(), *outputs.values()) for media in each.media}:
        with suppress(MediaError):  # Its matches fail, and name the cause.
            signatures[media.digest] = signature_of(media)
    found = find_faults(Dataset(tuple(prompts.values()), ("",), outputs), signatures)
    counts = {kind: 0 for kind in KINDS if kind != "identical"}  # That one takes two models.
    return counts | {finding.kind: finding.count for finding in found}
