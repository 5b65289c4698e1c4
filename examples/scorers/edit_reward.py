"""EditReward, for edits. Put this file in a checkout of TIGER-AI-Lab/EditReward. It needs a GPU.

arena run OUTPUTS --judge python:CHECKOUT/edit_reward.py:score --python ENVIRONMENT/bin/python
"""

from pathlib import Path
from tempfile import NamedTemporaryFile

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
def score(prompt, path, inputs):
    (source,) = inputs  # An edit with several sources fails.
    with NamedTemporaryFile(suffix=".png") as file:
        source.save(file.name)
        rewards = model.reward(prompts=[prompt], image_src=[file.name], image_paths=[path])
    return rewards[0][0].item()
