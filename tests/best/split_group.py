"""One of two training processes, each of which holds half of every group."""

import json
import sys
from pathlib import Path

import torch.distributed
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import arena


class Alphabetical:
    fingerprint = "alphabetical"
    calls = 0

    async def compare(self, prompt, first, second):
        self.calls += 1
        return arena.Verdict(1.0 if first.text > second.text else -1.0, soft=False)


def main(policy, folder, rank):
    torch.distributed.init_process_group(
        "gloo", init_method=f"file://{folder}/meeting", rank=rank, world_size=2
    )
    judge, seen = Alphabetical(), []
    reward = arena.PairwiseReward(judge)

    def recorded(**given):
        rewards = reward(**given)
        seen.append(list(zip(given["completions"], rewards, strict=True)))
        return rewards

    config = GRPOConfig(
        output_dir=folder, num_generations=4, per_device_train_batch_size=2, max_steps=2,
        max_completion_length=12, use_cpu=True, bf16=False, report_to="none", save_strategy="no",
    )  # fmt: skip
    prompts = Dataset.from_dict({"prompt": ["one ", "two "]})
    GRPOTrainer(policy, recorded, args=config, train_dataset=prompts).train()
    try:
        reward(["p"], [None if rank else "words"], trainer_state=None)
    except arena.InputError as error:
        result = {"seen": seen, "calls": judge.calls, "error": str(error)}
        Path(folder, f"{rank}.json").write_text(json.dumps(result))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
