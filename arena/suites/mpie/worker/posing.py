"""Keypoints for each boxed person, from MediaPipe Pose."""

from __future__ import annotations

import itertools
from typing import Any

import mediapipe
import numpy as np
from PIL import Image, ImageDraw

from .fitting import HEAD, Keypoints

_COCO = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
_GREY = (128, 128, 128)
# The model was made for whole bodies, so a close-up is only found with room left around it.
_MARGINS = (1.3, 2.2)
_CANVAS = 512
_CONFIDENCE = 0.5


class Poser:
    def __init__(self) -> None:
        # Complexity 1 is the model in the wheel; the others would be downloaded.
        self._pose = mediapipe.solutions.pose.Pose(
            static_image_mode=True, model_complexity=1, min_detection_confidence=_CONFIDENCE
        )
        self._faces = mediapipe.solutions.face_detection.FaceDetection(_CONFIDENCE)

    def people(self, image: Image.Image, boxes: Any) -> list[tuple[int, Keypoints]]:
        """Each person's box number and keypoints.

        The model follows the most prominent face, which in an embrace is the same in both boxes.
        So the smallest box, with the least room for others, goes first, and each head that is
        found is painted out for the rest. A second round finds couples that share one box.
        """
        found: list[tuple[int, Keypoints]] = []
        painted = image.copy()
        order = np.argsort(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)).tolist()
        for needs_face, number in itertools.product((False, True), order):
            for margin in _MARGINS:
                seen = self._keypoints(painted, boxes[number], margin)
                if seen is None or not _is_new(seen, boxes[number], [k for _, k in found]):
                    continue
                centre, radius = _head(seen)
                if needs_face and not self._shows_face(painted, centre, radius):
                    continue
                found.append((number, seen))
                ImageDraw.Draw(painted).ellipse([*centre - radius, *centre + radius], _GREY)
                break
        return found

    def _shows_face(self, image: Image.Image, centre: Any, radius: float) -> bool:
        """A second opinion, since the pose model will find a body in almost any crop."""
        reach = max(2.5 * radius, 1)
        crop = image.crop((*centre - reach, *centre + reach)).resize((128, 128))
        faces = self._faces.process(np.asarray(crop)).detections or ()
        noses = (face.location_data.relative_keypoints[2] for face in faces)
        return any(np.hypot(nose.x - 0.5, nose.y - 0.5) < 0.2 for nose in noses)

    def _keypoints(self, image: Image.Image, box: Any, margin: float) -> Keypoints | None:
        crop = image.crop(tuple(np.rint(box + np.array([-1, -1, 1, 1])).astype(int)))
        scale = _CANVAS / (margin * max(crop.size))
        size = np.maximum(1, np.rint(np.array(crop.size) * scale)).astype(int)
        corner = (_CANVAS - size) // 2
        canvas = Image.new("RGB", (_CANVAS, _CANVAS), _GREY)
        canvas.paste(crop.resize(tuple(size), Image.Resampling.BICUBIC), tuple(corner))
        result = self._pose.process(np.asarray(canvas))
        if not result.pose_landmarks:
            return None
        flat = np.array([(p.x, p.y, p.visibility) for p in result.pose_landmarks.landmark])[_COCO]
        solid = np.array([(p.x, p.y, p.z) for p in result.pose_world_landmarks.landmark])[_COCO]
        pixels = (flat[:, :2] * _CANVAS - corner) / scale + box[:2] - 1
        return Keypoints(pixels, solid, flat[:, 2])


def _head(person: Keypoints) -> tuple[Any, float]:
    """The centre and radius, in pixels, of a disc over the face."""
    face = person.pixels[HEAD]
    return face.mean(0), 0.65 * float(np.linalg.norm(face[:, None] - face, axis=-1).max())


def _is_new(person: Keypoints, box: Any, others: list[Keypoints]) -> bool:
    centre, radius = _head(person)
    in_box = bool(np.all(centre > box[:2] - radius) and np.all(centre < box[2:] + radius))
    heads = map(_head, others)
    return in_box and all(np.linalg.norm(centre - other) > size for other, size in heads)
