"""A judge as a reward function for GRPO, in TRL and in image trainers such as flow_grpo."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from arena.core.content import Output, Prompt
from arena.core.errors import InputError
from arena.core.options import options_of
from arena.core.tasks import wait_for
from arena.jobs.best import batches, groups, processes
from arena.jobs.best.candidates import is_input_column
from arena.jobs.best.groups import Rewards, Rollout
from arena.jobs.best.options import RewardOptions
from arena.judges.runner import JudgeLike

_Parted = TypeVar("_Parted", Prompt, Output)


@dataclass(frozen=True)
class PairwiseReward(RewardOptions):
    """Rewards each sample with its win rate among those of its prompt, from 0 to 1.

    Call it as TRL does, `reward(prompts, completions, **columns)`, for a list of rewards. Or call
    it as flow_grpo does, `reward(images, prompts, metadata[, source_images])`, for the rewards and
    a dict of metrics. In several processes, it puts together the groups split between them.

    A sample with no battle gets None, or in flow_grpo's form its group's mean. A batch in which
    every match fails raises. docs/rewards.md has the options.
    """

    judge: JudgeLike = None

    def __post_init__(self) -> None:
        for name, option in options_of(PairwiseReward).items():
            object.__setattr__(self, name, option.read(name, getattr(self, name)))
        super().__post_init__()

    def __hash__(self) -> int:
        return hash((self.kind, self.seed))  # `references` may be a dict.

    @property
    def __name__(self) -> str:
        """What a trainer logs it under."""
        return self.kind

    def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], *more: Any, **columns: Any
    ) -> Any:
        if more or ("metadata" in columns and batches.images_come_first(prompts, completions)):
            return self._for_images(prompts, completions, *more, **columns)
        # Only a trainer is sure to call in every process. Anyone else would wait for ever.
        if "trainer_state" not in columns or not self._gathers():
            return wait_for(self.call_async(prompts, completions, **columns))
        read = partial(batches.read_completions, prompts, completions, columns, self)
        return _logged(self._gathered(read), columns)

    async def call_async(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float | None]:
        """The rewards of TRL's form, to await. Each process must hold whole groups."""
        read = partial(batches.read_completions, prompts, completions, columns, self)
        return _logged(await self._alone(read), columns)

    def _for_images(
        self, images: Any, prompts: Any, metadata: Any, ref_images: Any = None, **options: Any
    ) -> tuple[Any, dict[str, float]]:
        if ref_images is None:
            ref_images = next((v for k, v in options.items() if is_input_column(k)), None)
        read = partial(batches.read_images, images, prompts, metadata, ref_images, self)
        if self._gathers():
            with processes.side_channel() as group:
                made = self._gathered(read, group)
        else:
            made = wait_for(self._alone(read))
        # With `only_strict`, the caller is flow_grpo's training script and not its `multi_score`.
        return {"avg": made.filled} if "only_strict" in options else made.filled, made.metrics

    def _gathers(self) -> bool:
        return self.kind == "pairwise" and processes.joined()

    async def _alone(self, read: Callable[[], list[Rollout]]) -> Rewards:
        if self.kind == "pairwise" and not self.num_generations and processes.count() > 1:
            raise InputError(
                f"Training runs in {processes.count()} processes, and a group split between them "
                "would be ranked in pieces. Give the trainer the PairwiseReward itself, which "
                "gathers each group over torch.distributed, or give it num_generations. "
                + groups.WHOLE_GROUPS
            )
        return await groups.reward_groups(await asyncio.to_thread(read), self)

    def _gathered(self, read: Callable[[], list[Rollout]], group: Any = None) -> Rewards:
        parts = processes.from_each(lambda: [_portable(each) for each in read()], group)
        rollouts, rank = [each for part in parts for each in part], processes.rank()
        judge = partial(groups.judge_part, rollouts, self, rank, len(parts))
        whole = groups.combine_parts(processes.from_each(lambda: wait_for(judge()), group), self)
        start = sum(map(len, parts[:rank]))
        own = slice(start, start + len(parts[rank]))
        return Rewards(whole.values[own], whole.filled[own], whole.metrics)


def _logged(rewards: Rewards, columns: Mapping[str, Any]) -> list[float | None]:
    if log_metric := columns.get("log_metric"):
        for name, value in rewards.metrics.items():
            log_metric(name, value)
    return rewards.values


def _portable(rollout: Rollout) -> Rollout:
    """For another process, which may see neither this one's files nor a trainer's objects."""
    plain = (str, int, float, list, dict)
    columns = {c: cell for c, cell in rollout.prompt.columns.items() if isinstance(cell, plain)}
    return Rollout(_in_memory(replace(rollout.prompt, columns=columns)), _in_memory(rollout.output))


def _in_memory(content: _Parted) -> _Parted:
    parts = (p if isinstance(p, str) else replace(p, data=p.read()) for p in content.parts)
    return replace(content, parts=tuple(parts))
