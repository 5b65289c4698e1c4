"""VideoAlign's VideoReward, for MP4 files. It needs a GPU.

Put this file in a checkout of KwaiVGI/VideoAlign, with the weights in its folder `checkpoints`.

arena run OUTPUTS --judge python:CHECKOUT/video_align.py:score --python ENVIRONMENT/bin/python
"""

from pathlib import Path

import torch
from inference import VideoVLMRewardInference

model = VideoVLMRewardInference(str(Path(__file__).parent / "checkpoints"), device="cuda")


@torch.no_grad()
def score(prompts, paths):
    # "Overall" is the sum of visual quality (VQ), motion quality (MQ) and text alignment (TA).
    rewards = model.reward(video_paths=paths, prompts=prompts, use_norm=True)
    return [reward["Overall"] for reward in rewards]


score.batch = 2
