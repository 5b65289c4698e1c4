"""A judge as a reward function for GRPO, in the trainer's own process."""

from dataclasses import dataclass
from typing import Any

from arena.core.errors import InputError
from arena.core.options import options_of
from arena.core.tasks import wait_for
from arena.jobs.best.batches import read_batch
from arena.jobs.best.client import CallingForms, TrainerBatch, place
from arena.jobs.best.groups import JOIN, Rollout, answer_of, reward_groups
from arena.jobs.best.options import RewardOptions
from arena.judges.runner import JudgeLike


@dataclass(frozen=True)
class PairwiseReward(RewardOptions, CallingForms):
    """Rewards each sample with its win rate among those of its prompt, from 0 to 1.

    Call it as TRL does, `reward(prompts, completions, **columns)`, or as verl does, for a list of
    rewards. Or call it as flow_grpo does, `reward(images, prompts, metadata[, source_images])`, for
    the rewards and a dict of metrics. Each call must hold whole groups: `arena serve` joins others.

    A sample with no battle gets its group's mean. A batch in which every match fails raises.
    docs/rewards.md has the options.
    """

    judge: JudgeLike = None
    _error = InputError

    def __post_init__(self) -> None:
        for name, option in options_of(PairwiseReward).items():
            object.__setattr__(self, name, option.read(name, getattr(self, name)))
        super().__post_init__()

    def __hash__(self) -> int:
        return hash((self.kind, self.seed))  # `references` may be a dict.

    def _size(self) -> int | None:
        return self.num_generations

    def _answer(self, batch: TrainerBatch) -> dict[str, Any]:
        processes = 1 if batch.form == "verl" else place()[1]
        if self.kind == "pairwise" and not batch.group_size and processes > 1:
            raise InputError(
                f"Training runs in {processes} processes, and a group split between them would be "
                f"ranked in pieces. If each holds whole groups, give num_generations. {JOIN}"
            )
        rollouts = read_batch(batch, self)
        if self.kind == "pairwise" and batch.is_untold and rollouts:
            self._refuse_the_rest_of_a_group(rollouts)
        rewards = wait_for(reward_groups(rollouts, self, batch.group_size))
        return answer_of([(rewards, row) for row in range(len(rewards.values))])

    def _refuse_the_rest_of_a_group(self, rollouts: list[Rollout]) -> None:
        """New samples of the prompt that the last call ended on may be its group's, or a step's."""
        question, seen = vars(self).get("_last", (None, set()))
        first, last = rollouts[0], rollouts[-1]
        if first.question == question and seen.isdisjoint(r.output.digest for r in rollouts):
            raise InputError(
                f"Two calls in a row hold new samples of {first.prompt.text!r}, and the pieces "
                "of a group cannot be ranked apart. Give the size of a group as num_generations, "
                f"or pass step=N with each call. {JOIN}"
            )
        vars(self)["_last"] = last.question, {each.output.digest for each in rollouts}
