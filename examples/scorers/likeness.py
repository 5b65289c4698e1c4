"""How much of its source an edit keeps, by DINOv2. It runs on a CPU, with transformers 4 or 5.

An edit that changes nothing scores highest, so weigh this with a judge of the instruction.

arena run OUTPUTS --judge python:likeness.py:score --python ENVIRONMENT/bin/python
"""

import torch
from transformers import AutoImageProcessor, AutoModel

NAME = "facebook/dinov2-small"

processor, model = AutoImageProcessor.from_pretrained(NAME), AutoModel.from_pretrained(NAME)


def embed(images):
    return model(**processor(images=images, return_tensors="pt")).pooler_output


@torch.no_grad()
def score(images, inputs):
    return torch.cosine_similarity(embed(images), embed([sources[0] for sources in inputs]))


score.batch = 8
