"""The open front end: DETR finds people, MediaPipe their keypoints, and Anny is fitted to those."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from .detection import Detector
from .fitting import fit
from .posing import Poser
from .rig import Rig
from .skeleton import JOINTS, default_camera


def load() -> Callable[[Image.Image], dict[str, Any]]:
    rig, detector, poser = Rig.load(), Detector(), Poser()

    def reconstruct(image: Image.Image) -> dict[str, Any]:
        camera = default_camera(*image.size)
        boxes, scores = detector.people(image)
        people = poser.people(image, boxes)
        bodies = [fit(rig, seen, camera) for _, seen in people]
        # DETR is as sure of a distant passer-by as of the subject, so size counts too.
        prominence = scores * np.sqrt(np.prod((boxes[:, 2:] - boxes[:, :2]) / image.size, axis=1))
        return {
            "vertices": np.reshape([body[0] for body in bodies], (-1, *rig.vertices.shape)),
            "joints": np.reshape([body[1] for body in bodies], (-1, len(JOINTS), 3)),
            "faces": rig.faces,
            "scores": prominence[[number for number, _ in people]],
            "camera": camera,
        }

    return reconstruct
