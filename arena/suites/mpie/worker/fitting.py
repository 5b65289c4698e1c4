"""Posing the rig so that its keypoints meet those seen in an image."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from .rig import BONES, Rig
from .skeleton import project

HEAD = slice(0, 5)
_TRUNK = [5, 6, 11, 12]
_HIPS = [11, 12]

# What a radian about each axis costs, in metres of keypoint error. Knees are hinges.
_STIFFNESS = {
    "root": (0, 0, 0),
    "spine03": (0.08, 0.08, 0.08),
    "spine01": (0.08, 0.08, 0.08),
    "neck01": (0.03, 0.03, 0.03),
    "head": (0.03, 0.03, 0.03),
    "upperarm01": (0.01, 0.01, 0.01),
    "lowerarm01": (0.01, 0.01, 0.01),
    "upperleg01": (0.02, 0.05, 0.03),
    "lowerleg01": (0.02, 0.3, 0.3),
}
_PRIOR = np.array([_STIFFNESS[bone.split(".")[0]] for bone in BONES]).ravel()
# The pose model's 3D guess is far rougher than its pixels, but it is all there is for hidden limbs.
_WEIGHT_3D = 0.2
_WEIGHT_HIDDEN = 0.05
# A face is small and precisely located, and in a close-up little else gives the distance.
_EMPHASIS = np.array([2.0] * 5 + [1.0] * 12)
_OUTLIER_METRES = 0.05
_STEP = 1e-5


class Keypoints(NamedTuple):
    """One person's 17 COCO keypoints: in the image, around the hips in 3D, and how well seen."""

    pixels: Any
    metres: Any
    visible: Any


def fit(rig: Rig, seen: Keypoints, camera: Any) -> tuple[Any, Any]:
    """Vertices and joints in camera space."""
    start = _first_guess(rig, seen, camera)
    metres_a_pixel = start[-1] / camera[0, 0]
    weight_2d = (_EMPHASIS * seen.visible + _WEIGHT_HIDDEN)[:, None] * metres_a_pixel

    def errors(batch: Any) -> Any:
        turns, place = batch[:, :-3], batch[:, None, -3:]
        points = rig.skin(rig.keypoints, rig.keypoint_weights, turns.reshape(len(batch), -1, 3))
        in_image = weight_2d * (project(points + place, camera) - seen.pixels)
        in_space = _WEIGHT_3D * (points - points[:, _HIPS].mean(1, keepdims=True) - seen.metres)
        parts = (in_image, in_space, turns * _PRIOR)
        return np.hstack([part.reshape(len(batch), -1) for part in parts])

    def slopes(values: Any) -> Any:
        nudged = errors(np.vstack([values, values + _STEP * np.eye(len(values))]))
        return (nudged[1:] - nudged[0]).T / _STEP

    best = least_squares(
        lambda values: errors(values[None])[0],
        start,
        slopes,
        loss="soft_l1",
        f_scale=_OUTLIER_METRES,
        ftol=1e-4,
        max_nfev=60,
    ).x
    return rig.body(best[:-3].reshape(-1, 3), best[-3:])


def _first_guess(rig: Rig, seen: Keypoints, camera: Any) -> Any:
    """The trunk turned as in the 3D guess, at the distance where its size matches the pixels."""
    trunk = rig.keypoints[_TRUNK]
    turns = np.zeros((len(BONES), 3))
    turn = Rotation.align_vectors(_centred(seen.metres[_TRUNK]), _centred(trunk))[0]
    turns[0] = turn.as_rotvec()
    trunk = rig.skin(trunk, rig.keypoint_weights[_TRUNK], turns[None])[0]
    rays = (seen.pixels[_TRUNK] - camera[:2, 2]) / camera[0, 0]
    spread = max(float(np.linalg.norm(_centred(rays))), 1e-3)
    depth = np.linalg.norm(_centred(trunk[:, :2])) / spread
    return np.r_[turns.ravel(), np.r_[rays.mean(0), 1] * depth - trunk.mean(0)]


def _centred(points: Any) -> Any:
    return points - points.mean(0)
