"""One of two training processes, each of which holds half of every group."""

import json
import sys
from pathlib import Path

import torch.distributed
from arena_client import Reward, RewardError
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer


def main(policy, url, folder, rank):
    torch.distributed.init_process_group(
        "gloo", init_method=f"file://{folder}/meeting", rank=rank, world_size=2
    )
    reward, seen = Reward(url), []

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
    except RewardError as error:
        result = {"seen": seen, "error": str(error)}
        Path(folder, f"{rank}.json").write_text(json.dumps(result))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:4], int(sys.argv[4]))
