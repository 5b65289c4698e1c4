"""GRASP's recipe with TRL: a supervised warm-up on traces, then GRPO with GraspReward.

arena mine grasp tracks.csv --gestures gestures.csv --out mined
python examples/grasp_recipe.py HuggingFaceTB/SmolVLM-256M-Instruct mined --steps 2
"""

import argparse

import av
import numpy as np
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

import arena

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("policy", help="A vision-language model's name or folder.")
parser.add_argument("folder", help="What `arena mine grasp` wrote.")
parser.add_argument("--frames", type=int, default=24)
parser.add_argument("--generations", type=int, default=8)
parser.add_argument("--max-tokens", type=int, default=1024)
parser.add_argument("--steps", type=int, default=500)
parser.add_argument("--out", default="grasp-output")
args = parser.parse_args()


def frames(path):
    with av.open(path) as video:
        every = [frame.to_image() for frame in video.decode(video=0)]
    return [every[round(n)] for n in np.linspace(0, len(every) - 1, args.frames)]


def questions(name):
    """TRL takes images and no video, so each clip is shown as frames, read when it is needed."""
    rows = Dataset.from_list(arena.GraspReward.rows(f"{args.folder}/{name}"))
    return rows.with_transform(
        lambda batch: batch | {"images": [*map(frames, batch["video_path"])]}
    )


gpu = torch.cuda.is_available()
shared = {"output_dir": args.out, "max_steps": args.steps, "logging_steps": 1, "report_to": "none"}
shared |= {"use_cpu": not gpu, "bf16": gpu, "remove_unused_columns": False}

warm_up = SFTTrainer(
    args.policy,
    SFTConfig(per_device_train_batch_size=2, max_length=None, **shared),
    train_dataset=questions("data_sft.jsonl"),
)
warm_up.train()
warm_up.save_model(f"{args.out}/warm")

trainer = GRPOTrainer(
    f"{args.out}/warm",
    arena.GraspReward(),
    GRPOConfig(
        num_generations=args.generations,
        per_device_train_batch_size=args.generations,
        max_completion_length=args.max_tokens,
        beta=0.05,
        scale_rewards="none",  # GRASP centres each group, and does not divide.
        **shared,
    ),
    train_dataset=questions("data_rl.jsonl"),
)
trainer.train()
trainer.save_model(f"{args.out}/final")
