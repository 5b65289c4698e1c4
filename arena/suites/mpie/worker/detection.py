"""Boxes around people, from DETR."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

_MODEL = "facebook/detr-resnet-50"
_REVISION = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
_PERSON = 1
_THRESHOLD = 0.8
_LONG_SIDE = 640
_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# The checkpoint's backbone has timm's names, and timm would bring torchvision. These rules, applied
# in order, give the names of the same network in transformers.
_RENAMES: tuple[tuple[str, Any], ...] = (
    (r"model\.(conv|bn)1\.", r"model.embedder.embedder.\1."),
    (r"\.layer(\d)\.", lambda found: f".encoder.stages.{int(found[1]) - 1}.layers."),
    (r"\.(conv|bn)(\d)\.", lambda found: f".layer.{int(found[2]) - 1}.{found[1]}."),
    (r"\.downsample\.0\.", ".shortcut.conv."),
    (r"\.downsample\.1\.", ".shortcut.bn."),
    (r"\.conv\.", ".convolution."),
    (r"\.bn\.", ".normalization."),
)


class Detector:
    def __init__(self) -> None:
        weights = load_file(hf_hub_download(_MODEL, "model.safetensors", revision=_REVISION))
        model, loaded = DetrForObjectDetection.from_pretrained(
            None,
            config=DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=91),
            state_dict={_renamed(name): value for name, value in weights.items()},
            output_loading_info=True,
        )
        if loaded["missing_keys"]:
            raise RuntimeError(f"{_MODEL} lacks weights: {sorted(loaded['missing_keys'])[:3]}")
        self._model = model.eval()

    def people(self, image: Image.Image) -> tuple[Any, Any]:
        """Each person's box (left, top, right, bottom) and its probability."""
        size = np.array(image.size)
        width, height = np.maximum(32, np.rint(size * _LONG_SIDE / size.max())).astype(int)
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)) / 255
        batch = ((pixels - _IMAGENET_MEAN) / _IMAGENET_SD).transpose(2, 0, 1)[None]
        with torch.inference_mode():
            found = self._model(pixel_values=torch.from_numpy(batch).float())
        scores = found.logits[0].softmax(-1)[:, _PERSON].numpy()
        centres, sides = np.split(found.pred_boxes[0].numpy() * np.tile(size, 2), 2, axis=1)
        boxes = np.hstack([centres - sides / 2, centres + sides / 2])
        return boxes[scores >= _THRESHOLD], scores[scores >= _THRESHOLD]


def _renamed(name: str) -> str:
    if "conv_encoder" in name:
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
    return name
