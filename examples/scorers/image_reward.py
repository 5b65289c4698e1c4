"""ImageReward, for text-to-image. It reads the first 35 tokens of a prompt.

Its environment needs `pip install image-reward`, OpenAI's `clip` and transformers 4.

arena run OUTPUTS --judge python:image_reward.py:score --python ENVIRONMENT/bin/python
"""

import ImageReward
import torch

model = ImageReward.load("ImageReward-v1.0")


@torch.no_grad()
def score(prompt, path):
    return model.score(prompt, path)
