"""The open front end on a frame of video: boxes, keypoints and motion, and no bodies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image

from .detection import Detector
from .posing import Poser

_REACH = 0.25  # Of a box's height. People further apart than this need no keypoints.


def load() -> Callable[..., dict[str, Any]]:
    detector, poser = Detector(), Poser()
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)

    def look(image: Image.Image, before: Any, now: Any) -> dict[str, Any]:
        """`before` and `now` are small grey copies of the previous frame and of this one."""
        boxes, _ = detector.people(image)
        grown = boxes + _REACH * (boxes[:, 3:] - boxes[:, 1:2]) * [-1, -1, 1, 1]
        meets = (grown[:, None, :2] < boxes[:, 2:]) & (grown[:, None, 2:] > boxes[:, :2])
        # At the top edge, keypoints tell whether the head is in the frame.
        near = np.flatnonzero((meets.all(-1).sum(1) > 1) | (boxes[:, 1] < 0.05 * image.height))
        keypoints = np.zeros((len(boxes), 17, 3))
        # A couple may share a box; the first one found is the box's own.
        for number, seen in reversed(poser.people(image, boxes[near])):
            keypoints[near[number]] = np.column_stack([seen.pixels, seen.visible])
        moved = np.linalg.norm(flow.calc(before, now, None), axis=-1).mean()
        return {"boxes": boxes, "keypoints": keypoints, "flow": moved}

    return look
