"""An average adult Anny body, cut down to the bones that 17 keypoints can steer.

Anny takes minutes and 800 MB to give these 300 kB, so they are shipped as rig.npz.
benchmarks/mesh_rig.py makes that again.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

ANNY = "anny==0.6.2"
FILE = Path(__file__).with_suffix(".npz")

_LIMBS = ("upperarm01", "lowerarm01", "upperleg01", "lowerleg01")
# Parents come before their children.
BONES = (
    "root",
    "spine03",
    "spine01",
    "neck01",
    "head",
    *(f"{b}.{s}" for s in "LR" for b in _LIMBS),
)


@dataclass(frozen=True)
class Rig:
    """The body at rest, upright and facing the camera, in metres.

    Vertices, joints and COCO keypoints each have a row of weights over BONES.
    """

    pivots: Any
    parents: Any
    faces: Any
    vertices: Any
    vertex_weights: Any
    joints: Any
    joint_weights: Any
    keypoints: Any
    keypoint_weights: Any

    @classmethod
    def load(cls) -> Rig:
        with np.load(FILE) as arrays:
            return cls(**arrays)

    def body(self, turns: Any, place: Any) -> tuple[Any, Any]:
        """Vertices and joints, given a rotation vector per bone and a translation."""
        vertices = self.skin(self.vertices, self.vertex_weights, turns[None])[0]
        return vertices + place, self.skin(self.joints, self.joint_weights, turns[None])[0] + place

    def skin(self, points: Any, weights: Any, turns: Any) -> Any:
        """Linear blend skinning of `points` for a batch of poses."""
        local = Rotation.from_rotvec(turns.reshape(-1, 3)).as_matrix().reshape(*turns.shape, 3)
        moves = np.tile(np.eye(4), (*turns.shape[:2], 1, 1))
        moves[..., :3, :3] = local
        moves[..., :3, 3] = self.pivots - np.einsum("nbij,bj->nbi", local, self.pivots)
        for bone in range(1, len(BONES)):
            moves[:, bone] = moves[:, self.parents[bone]] @ moves[:, bone]
        blended = (weights @ moves.reshape(len(turns), -1, 16)).reshape(len(turns), -1, 4, 4)
        return np.einsum("npij,pj->npi", blended[..., :3, :3], points) + blended[..., :3, 3]
