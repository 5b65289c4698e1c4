"""A judge as a reward function for GRPO, in TRL and in image trainers such as flow_grpo."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from itertools import combinations, product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, get_args

from arena.core.errors import InputError, VerdictError
from arena.core.tasks import map_concurrently, wait_for
from arena.core.verdicts import Verdict, combine_scores
from arena.jobs.best import batches, processes
from arena.jobs.best.batches import References, Row
from arena.jobs.best.candidates import is_input_column
from arena.jobs.best.contest import Contest, OnFailure, Rules, check_choice, check_count, open_batch
from arena.jobs.best.tournaments import win_rates
from arena.judges.runner import JudgeLike
from arena.judges.vlm.rubric import task_of

logger = logging.getLogger(__name__)

_TELLING_TIES = 20  # Fewer matches may all tie by chance.
_WHOLE_GROUPS = (
    "Each process must hold whole groups: make per_device_train_batch_size x steps_per_generation "
    "(by default gradient_accumulation_steps) a multiple of num_generations."
)


class _Group(NamedTuple):
    """The contest of one prompt. Its entrants are its `rows` of the batch, then any references."""

    rows: list[int]
    keys: list[str]
    pairs: list[tuple[int, int]]


class _Findings(NamedTuple):
    """What one process judged, by the number of the group and the entrants' indices in it."""

    groups: list[_Group]
    shares: dict[tuple[int, ...], float | None]
    scores: dict[tuple[int, ...], Verdict | None]
    errors: list[str]
    calls: int


class _Rewards(NamedTuple):
    """`neutral` is what gives each row no advantage within its group."""

    values: list[float | None]
    neutral: list[float]
    metrics: dict[str, float]


@dataclass(frozen=True)
class PairwiseReward:
    """Rewards each sample with its win rate among those of its prompt, from 0 to 1.

    Call it as TRL does, `reward(prompts, completions, **columns)`, for a list of rewards. Or call
    it as flow_grpo does, `reward(images, prompts, metadata[, source_images])`, for the rewards and
    a dict of metrics. In several processes, it puts together the groups split between them.

    judge: a judge, a function `score(prompt, image)`, or a name as on the command line.
    num_generations: the size of a group. Without it, a group is all samples of one prompt in the
        batch. Where processes cannot share a group, it is needed to prove that none is split.
    opponents: the most that one sample meets. A larger group is put in a ring, where each meets
        half as many on either side.
    soft: count the judge's probability of each win. False counts whole wins, as Pref-GRPO does.
    on_failure: "skip" a match without a verdict, or "raise". A sample with no battle gets None, or
        in flow_grpo's form its group's mean. A batch in which every match fails always raises.
    references: give the win rate against these fixed outputs instead. A dict from a prompt's text
        to an output or a list of them, or the name of the column that holds them.
    score: give a pointwise judge's own score instead.
    """

    judge: JudgeLike = None
    _: KW_ONLY
    num_generations: int | None = None
    opponents: int = 8
    soft: bool = True
    on_failure: OnFailure = "skip"
    seed: int = 0
    db: str | Path | None = None
    references: References = field(default=None, repr=False, hash=False)
    score: bool = False

    def __post_init__(self) -> None:
        check_count("num_generations", self.num_generations, least=2, optional=True)
        check_count("opponents", self.opponents, least=2)
        check_choice("on_failure", self.on_failure, get_args(OnFailure))
        if not isinstance(self.references, Mapping | str | None):
            raise InputError("references must be a dict by the prompts' text, or a column's name.")
        if self.score and self.references is not None:
            raise InputError("Give score or references. For both, make two rewards.")

    @property
    def __name__(self) -> str:
        """What a trainer logs it under."""
        return "score" if self.score else "pairwise" if self.references is None else "reference"

    def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], *more: Any, **columns: Any
    ) -> Any:
        if more or ("metadata" in columns and batches.images_come_first(prompts, completions)):
            return self._for_images(prompts, completions, *more, **columns)
        # Only a trainer is sure to call in every process. Anyone else would wait for ever.
        if "trainer_state" not in columns or not self._gathers():
            return wait_for(self.call_async(prompts, completions, **columns))
        read = partial(batches.read_completions, prompts, completions, columns, self.references)
        return _logged(self._gathered(read), columns)

    async def call_async(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float | None]:
        """The rewards of TRL's form, to await. Each process must hold whole groups."""
        read = partial(batches.read_completions, prompts, completions, columns, self.references)
        return _logged(await self._alone(read), columns)

    def _for_images(
        self, images: Any, prompts: Any, metadata: Any, ref_images: Any = None, **options: Any
    ) -> tuple[Any, dict[str, float]]:
        if ref_images is None:
            ref_images = next((v for k, v in options.items() if is_input_column(k)), None)
        read = partial(batches.read_images, images, prompts, metadata, ref_images, self.references)
        with processes.side_channel() if self._gathers() else nullcontext() as group:
            made = self._gathered(read, group) if self._gathers() else wait_for(self._alone(read))
        # These trainers make a tensor of the rewards, so none may be missing.
        values = [n if v is None else v for v, n in zip(made.values, made.neutral, strict=True)]
        # With `only_strict`, the caller is flow_grpo's training script and not its `multi_score`.
        return {"avg": values} if "only_strict" in options else values, made.metrics

    @property
    def _within_groups(self) -> bool:
        return not self.score and self.references is None

    def _gathers(self) -> bool:
        return self._within_groups and processes.joined()

    async def _alone(self, read: Callable[[], list[Row]]) -> _Rewards:
        if self._within_groups and not self.num_generations and (count := processes.count()) > 1:
            raise InputError(
                f"Training runs in {count} processes, and a group split between them would be "
                "ranked in pieces. Give the trainer the PairwiseReward itself, which gathers each "
                f"group over torch.distributed, or give it num_generations. {_WHOLE_GROUPS}"
            )
        rows = await asyncio.to_thread(read)
        return self._combine([await self._judge(rows)], range(len(rows)))

    def _gathered(self, read: Callable[[], list[Row]], group: Any = None) -> _Rewards:
        parts = processes.from_each(lambda: [row.portable() for row in read()], group)
        rows, rank = [row for part in parts for row in part], processes.rank()
        found = processes.from_each(lambda: wait_for(self._judge(rows, rank, len(parts))), group)
        start = sum(map(len, parts[:rank]))
        return self._combine(found, range(start, start + len(parts[rank])))

    async def _judge(self, rows: Sequence[Row], part: int = 0, parts: int = 1) -> _Findings:
        """Every process plans the same work, and does its own part of it."""
        found = _Findings([], {}, {}, [], 0)
        if not (numbers := self._groups(rows)):
            return found
        prompts = [rows[own[0]].prompt for own in numbers]
        rules = Rules(self.judge, self.on_failure, self.seed, self.db)
        task = task_of(prompts, (row.output for row in rows))
        shown = [(row.prompt, [row.output, *row.references]) for row in rows]
        async with open_batch(rules, task, shown) as batch:
            judge, contests = batch.referee.judge, [Contest(batch, prompt) for prompt in prompts]
            if self.score and not judge.pointwise:
                raise InputError(
                    f"{judge.name} compares outputs, and has no score of its own. Give references, "
                    "or load it with protocol='pointwise'."
                )
            work: list[tuple[int, ...]] = []
            for n, (contest, own) in enumerate(zip(contests, numbers, strict=True)):
                contest.enter(*(rows[row].output for row in own), *rows[own[0]].references)
                found.groups.append(_Group(own, contest.keys, pairs := self._pairs(contest, own)))
                if not judge.pointwise:
                    work += [(n, *pair) for pair in pairs]
                elif pairs or self.score:
                    work += [(n, index) for index in range(len(contest.keys))]

            async def do(item: tuple[int, ...]) -> None:
                if judge.pointwise:
                    found.scores[item] = await contests[item[0]].score(item[1])
                else:
                    found.shares[item] = (await contests[item[0]].play(item[1], item[2], 1)).share

            mine = work[len(work) * part // parts : len(work) * (part + 1) // parts]
            await map_concurrently(do, mine, 2 * judge.concurrency)
        errors = [error for contest in contests for error in contest.errors]
        return found._replace(errors=errors, calls=sum(contest.calls for contest in contests))

    def _groups(self, rows: Sequence[Row]) -> list[list[int]]:
        alike: dict[str, list[int]] = {}
        for number, row in enumerate(rows):
            alike.setdefault(row.question, []).append(number)
        groups = []
        for numbers in alike.values():
            size = (self._within_groups and self.num_generations) or len(numbers)
            if len(numbers) % size:
                raise InputError(
                    f"The prompt of row {numbers[0]} has {len(numbers)} completions in this batch, "
                    f"but num_generations is {size}. {_WHOLE_GROUPS}"
                )
            groups += [numbers[start : start + size] for start in range(0, len(numbers), size)]
        return groups

    def _pairs(self, contest: Contest, own: Sequence[int]) -> list[tuple[int, int]]:
        if not self._within_groups:
            return list(product(range(len(own)), range(len(own), len(contest.keys))))
        ring = contest.draw()
        if len(ring) - 1 <= self.opponents or contest.referee.judge.paid_by_output:
            return list(combinations(ring, 2))
        steps = range(1, self.opponents // 2 + 1)
        return [(a, ring[place - step]) for step in steps for place, a in enumerate(ring)]

    def _combine(self, found: Sequence[_Findings], own: range) -> _Rewards:
        """The rewards of the rows `own`, and the metrics of the whole batch."""
        played = {item: share for part in found for item, share in part.shares.items()}
        scores = {item: score for part in found for item, score in part.scores.items()}
        groups, rewards = found[0].groups, dict[int, float]()
        every, real = list[float | None](), list[float | None]()
        for n, (rows, keys, pairs) in enumerate(groups):
            shares = {
                (a, b): _share(scores[n, a], scores[n, b]) if scores else played[n, a, b]
                for a, b in pairs
            }
            shares |= {(a, b): 0.5 for a, b in pairs if keys[a] == keys[b]}
            every += shares.values()
            # Identical samples tie without a call, which says nothing of the judge's health.
            real += [share for (a, b), share in shares.items() if keys[a] != keys[b]]
            if self.score:
                rewards |= {row: v.log_odds for i, row in enumerate(rows) if (v := scores[n, i])}
            else:
                rates = self._win_rates(shares, keys, len(rows))
                rewards |= {rows[index]: rate for index, rate in rates.items()}
        outcomes = list(scores.values()) if self.score else real
        self._check(outcomes, [error for part in found for error in part.errors], groups)
        metrics: dict[str, float] = {
            "calls": sum(part.calls for part in found),
            "matches": len(every),
            "ties": every.count(0.5),
            "failed": outcomes.count(None),
        }
        overall, neutral = fmean(rewards.values() or [0.5]), dict[int, float]()
        for rows, *_ in groups:
            mean = fmean([rewards[row] for row in rows if row in rewards] or [overall])
            neutral |= dict.fromkeys(rows, mean)
        return _Rewards(
            [rewards.get(row) for row in own],
            [neutral[row] for row in own],
            {f"{self.__name__}/{name}": float(value) for name, value in metrics.items()},
        )

    def _win_rates(
        self, shares: Mapping[tuple[int, int], float | None], keys: list[str], samples: int
    ) -> dict[int, float]:
        """Identical samples get one reward, though in a ring they meet different rivals."""
        if not self.soft:
            shares = {pair: s if s in (None, 0.5) else round(s) for pair, s in shares.items()}
        rates = defaultdict[str, list[float]](list)
        for index, rate in win_rates(shares).items():
            rates[keys[index]] += [rate] * (index < samples)
        # A tie with its own copy says nothing of a sample whose real matches all failed.
        real = {(keys[a], keys[b]): share for (a, b), share in shares.items() if keys[a] != keys[b]}
        judged = {key for pair, share in real.items() if share is not None for key in pair}
        unknown = {key for pair in real for key in pair} - judged
        return {
            index: fmean(rates[key])
            for index, key in enumerate(keys[:samples])
            if key not in unknown and rates[key]
        }

    def _check(self, outcomes: Sequence[object], errors: list[str], groups: list[_Group]) -> None:
        failed, unit = outcomes.count(None), "scores" if self.score else "matches"
        if failed and failed == len(outcomes):
            raise VerdictError(f"All {failed} {unit} of this batch failed. {errors[0]}")
        if failed:
            logger.warning(
                "%d of %d %s failed and are left out. %s", failed, len(outcomes), unit, errors[0]
            )
        if len(outcomes) >= _TELLING_TIES and all(each in (0.5, None) for each in outcomes):
            logger.warning("The judge tied every match of this batch, so it teaches nothing.")
        if alone := self._within_groups and sum(len(group.rows) == 1 for group in groups):
            logger.warning(
                "%d samples have no rival on their prompt, and so no win rate. A lone sample needs "
                "`references` or `score`.", alone,
            )  # fmt: skip


def _share(a: Verdict | None, b: Verdict | None) -> float | None:
    return combine_scores([a], [b]).share if a and b else None


def _logged(rewards: _Rewards, columns: Mapping[str, Any]) -> list[float | None]:
    if log_metric := columns.get("log_metric"):
        for name, value in rewards.metrics.items():
            log_metric(name, value)
    return rewards.values
