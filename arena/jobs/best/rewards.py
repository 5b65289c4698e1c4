"""A judge as a reward function for GRPO."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, get_args

from arena.core.content import Output, Prompt
from arena.core.convert import batch_row, to_output, to_prompt
from arena.core.errors import InputError, VerdictError
from arena.core.tasks import map_concurrently, together, wait_for
from arena.jobs.best import processes
from arena.jobs.best.candidates import unstacked
from arena.jobs.best.contest import Contest, OnFailure, Rules, check_choice, check_count, open_batch
from arena.jobs.best.results import BracketMatch
from arena.jobs.best.tournaments import win_rates
from arena.judges.runner import JudgeLike
from arena.judges.vlm.rubric import task_of

logger = logging.getLogger(__name__)

# The same words with another right answer are another question.
_TRUTH_COLUMNS = ("answer", "gt_events", "video_path")
_WHOLE_GROUPS = (
    "Each process must hold whole groups: make per_device_train_batch_size x steps_per_generation "
    "(by default gradient_accumulation_steps) a multiple of num_generations."
)


class _Row(NamedTuple):
    """One completion. `prompt` is None if another process holds it."""

    question: str
    output: Output
    prompt: Prompt | None = None


class _Tally(NamedTuple):
    """What one process judged. `rewards` is by row of the whole batch."""

    rewards: dict[int, float]
    errors: list[str]
    judged: int
    metrics: dict[str, int]


@dataclass(frozen=True)
class PairwiseReward:
    """Rewards each completion with its win rate among those of its prompt, from 0 to 1.

    Called by TRL in several processes, it puts together the groups that are split between them.

    judge: a judge, or its name as on the command line.
    num_generations: the size of a group. Without it, a group is all completions of one prompt in
        the batch. Where processes cannot share a group, it is needed to prove that none is split.
    opponents: the most that one completion meets. A larger group is seated in a ring, where each
        meets half as many on either side.
    soft: count the judge's probability of each win. False counts whole wins, as Pref-GRPO does.
    on_failure: "skip" a match without a verdict, so that a completion with no battle gets None, or
        "raise". A batch in which every match fails always raises.
    """

    judge: JudgeLike = None
    _: KW_ONLY
    num_generations: int | None = None
    opponents: int = 8
    soft: bool = True
    on_failure: OnFailure = "skip"
    seed: int = 0
    db: str | Path | None = None

    __name__ = "pairwise"  # What TRL logs it under.

    def __post_init__(self) -> None:
        check_count("num_generations", self.num_generations, least=2, optional=True)
        check_count("opponents", self.opponents, least=2)
        check_choice("on_failure", self.on_failure, get_args(OnFailure))

    def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float | None]:
        # Only a trainer is sure to call in every process. Anyone else would wait for ever.
        if "trainer_state" not in columns or not processes.joined():
            return wait_for(self.call_async(prompts, completions, **columns))
        own: list[_Row] = []

        def read() -> list[_Row]:
            own.extend(_read(prompts, completions, columns))
            return [_Row(row.question, row.output) for row in own]

        shares = processes.from_each(read)
        shares[processes.rank()] = own
        rows = [row for share in shares for row in share]
        tallies = processes.from_each(lambda: wait_for(self._judge(rows)))
        start = sum(map(len, shares[: processes.rank()]))
        return _rewards(tallies, range(start, start + len(own)), columns)

    async def call_async(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float | None]:
        """The same rewards, to await. Each process must hold whole groups."""
        if self.num_generations is None and (count := processes.count()) > 1:
            raise InputError(
                f"Training runs in {count} processes, and a group split between them would be "
                "ranked in pieces. Give TRL the PairwiseReward itself, which gathers each group, "
                f"or give it num_generations. {_WHOLE_GROUPS}"
            )
        rows = await asyncio.to_thread(_read, prompts, completions, columns)
        return _rewards([await self._judge(rows)], range(len(rows)), columns)

    async def _judge(self, rows: Sequence[_Row]) -> _Tally:
        """Each group is judged by the process that holds its first completion."""
        groups = [(p, group) for group in self._groups(rows) if (p := rows[group[0]].prompt)]
        contests: list[Contest] = []
        played: list[list[BracketMatch]] = []
        if groups:
            asked = [prompt for prompt, _ in groups]
            task = task_of(asked, (row.output for row in rows))
            rules = Rules(self.judge, self.on_failure, self.seed, self.db)
            async with open_batch(rules, task, asked) as batch:
                for prompt, group in groups:
                    contests.append(Contest(batch, prompt))
                    contests[-1].enter(*(rows[number].output for number in group))
                played = await map_concurrently(self._play, contests, batch.referee.concurrency)
        rewards = {
            group[member]: rate
            for (_, group), contest in zip(groups, contests, strict=True)
            for member, rate in self._win_rates(contest).items()
        }
        errors = [error for contest in contests for error in contest.errors]
        # Identical completions tie without a call, which says nothing of the judge's health.
        judged = sum(c.keys[m.a] != c.keys[m.b] for c in contests for m in c.matches.values())
        metrics = {
            "calls": sum(contest.calls for contest in contests),
            "matches": sum(map(len, played)),
            "ties": sum(match.share == 0.5 for matches in played for match in matches),
            "failed": len(errors),
        }
        return _Tally(rewards, errors, judged, metrics)

    def _groups(self, rows: Sequence[_Row]) -> list[list[int]]:
        alike: dict[str, list[int]] = {}
        for number, row in enumerate(rows):
            alike.setdefault(row.question, []).append(number)
        groups = []
        for numbers in alike.values():
            size = self.num_generations or len(numbers)
            if len(numbers) % size:
                raise InputError(
                    f"The prompt of row {numbers[0]} has {len(numbers)} completions in this batch, "
                    f"but num_generations is {size}. {_WHOLE_GROUPS}"
                )
            groups += [numbers[start : start + size] for start in range(0, len(numbers), size)]
        if alone := sum(len(group) == 1 for group in groups):
            logger.warning(
                "%d completions have no rival on their prompt, and get no reward.", alone
            )
        return groups

    def _win_rates(self, contest: Contest) -> dict[int, float]:
        """Identical completions get one reward, though in a ring they meet different rivals."""
        keys, matches = contest.keys, contest.matches.values()
        shared = defaultdict(list)
        for member, rate in win_rates(matches, self.soft).items():
            shared[keys[member]].append(rate)
        # A tie with its own copy says nothing of a completion whose real matches all failed.
        real = [match for match in matches if keys[match.a] != keys[match.b]]
        judged = {keys[i] for m in real if not m.error for i in (m.a, m.b)}
        unknown = {keys[i] for m in real for i in (m.a, m.b)} - judged
        return {
            n: fmean(shared[key])
            for n, key in enumerate(keys)
            if key not in unknown and shared[key]
        }

    async def _play(self, contest: Contest) -> list[BracketMatch]:
        seats = contest.draw()
        if len(seats) - 1 <= self.opponents or contest.referee.judge.paid_by_output:
            pairs = list(combinations(seats, 2))
        else:
            steps = range(1, self.opponents // 2 + 1)
            pairs = [(a, seats[seat - step]) for step in steps for seat, a in enumerate(seats)]
        return await together(contest.play(a, b, 1) for a, b in pairs)


def _read(
    prompts: Sequence[Any], completions: Sequence[Any], columns: Mapping[str, Any]
) -> list[_Row]:
    if isinstance(prompts, str) or len(prompts) != len(completions):
        raise InputError(
            f"There are {len(completions)} completions. Give a list of as many prompts, repeating "
            "each for every completion of its group."
        )
    rows = []
    for number, completion in enumerate(unstacked(completions, "The completions")):
        given = {**batch_row(columns, number, len(prompts)), "prompt": prompts[number]}
        prompt = to_prompt(given, f"Prompt {number}")
        question = repr([prompt.digest, *map(prompt.columns.get, _TRUTH_COLUMNS)])
        # A policy's words are never a path, whatever they look like.
        output = to_output(completion, f"Completion {number}", paths=False)
        rows.append(_Row(question, output, prompt))
    return rows


def _rewards(
    tallies: Sequence[_Tally], own: range, columns: Mapping[str, Any]
) -> list[float | None]:
    errors = [error for tally in tallies for error in tally.errors]
    judged = sum(tally.judged for tally in tallies)
    if errors and len(errors) == judged:
        raise VerdictError(f"All {judged} matches of this batch failed. {errors[0]}")
    if errors:
        logger.warning(
            "%d of %d matches failed and are left out. %s", len(errors), judged, errors[0]
        )
    totals = {name: sum(tally.metrics[name] for tally in tallies) for name in tallies[0].metrics}
    _log(columns, {f"pairwise/{name}": total for name, total in totals.items()})
    rewards = {number: reward for tally in tallies for number, reward in tally.rewards.items()}
    return [rewards.get(number) for number in own]


def _log(columns: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
    if log_metric := columns.get("log_metric"):
        for name, value in metrics.items():
            log_metric(name, float(value))
