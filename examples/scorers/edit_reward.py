"""EditReward, for edits. Put this file in a checkout of TIGER-AI-Lab/EditReward. It needs a GPU.

arena run OUTPUTS --judge python:CHECKOUT/edit_reward.py:score --python ENVIRONMENT/bin/python
"""

from pathlib import Path

import torch
from EditReward import EditRewardInferencer
from huggingface_hub import snapshot_download

NAME = "EditReward-MiMo-VL-7B-SFT-2508"

model = EditRewardInferencer(
    config_path=str(Path(__file__).parent / "EditReward" / "config" / f"{NAME}.yaml"),
    checkpoint_path=snapshot_download(f"TIGER-Lab/{NAME}"),
    device="cuda",
    reward_dim="overall_detail",
    rm_head_type="ranknet_multi_head",
)


@torch.no_grad()
def score(prompts, images, inputs):
    sources = [source for (source,) in inputs]  # An edit with several sources fails.
    rewards = model.reward(prompts=prompts, image_src=sources, image_paths=images)
    return [reward[0].item() for reward in rewards]


score.batch = 4
