"""HPSv3, for text-to-image. Its environment needs `pip install hpsv3` and a GPU.

arena run OUTPUTS --judge python:hps_v3.py:score --python ENVIRONMENT/bin/python
"""

from hpsv3 import HPSv3RewardInferencer

model = HPSv3RewardInferencer(device="cuda")


def score(prompts, paths):
    # By keyword, since its versions take these in different orders.
    rewards = model.reward(prompts=prompts, image_paths=paths)
    return [mean.item() for mean, _spread in rewards]


score.batch = 8
