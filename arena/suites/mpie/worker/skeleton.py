"""The joints that the measurements read, and the camera that they are seen through."""

from __future__ import annotations

from typing import Any

import numpy as np

# Each joint's index in SMPL-X, and the bone of Anny that starts at it.
_CENTRE = {
    "pelvis": (0, "root"),
    "spine": (3, "spine04"),
    "neck": (12, "neck01"),
    "head": (15, "head"),
}
_PAIRED = {
    "shoulder": (16, 17, "upperarm01"),
    "elbow": (18, 19, "lowerarm01"),
    "wrist": (20, 21, "wrist"),
    "index": (27, 42, "finger2-3"),
    "hip": (1, 2, "upperleg01"),
    "knee": (4, 5, "lowerleg01"),
    "ankle": (7, 8, "foot"),
}
_JOINTS = {
    **_CENTRE,
    **{f"left_{name}": (left, f"{bone}.L") for name, (left, _, bone) in _PAIRED.items()},
    **{f"right_{name}": (right, f"{bone}.R") for name, (_, right, bone) in _PAIRED.items()},
}

JOINTS = tuple(_JOINTS)
SMPLX_JOINTS = [index for index, _ in _JOINTS.values()]
ANNY_BONES = [bone for _, bone in _JOINTS.values()]
FIELD_OF_VIEW = 60


def joints(*names: str) -> list[int]:
    """Positions in JOINTS. A name without a side, such as "knee", gives the left and the right."""
    sided = [(f"left_{name}", f"right_{name}") if name in _PAIRED else (name,) for name in names]
    return [JOINTS.index(name) for group in sided for name in group]


def default_camera(width: int, height: int) -> Any:
    """The intrinsics of a centred pinhole whose field of view spans the longer side."""
    focal = max(width, height) / (2 * np.tan(np.radians(FIELD_OF_VIEW) / 2))
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def project(points: Any, camera: Any) -> Any:
    """Camera space to pixels. A point behind the lens is moved to just in front of it."""
    depth = np.maximum(points[..., 2:], 0.01)
    return points[..., :2] / depth * np.diag(camera)[:2] + camera[:2, 2]
