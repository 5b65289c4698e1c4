"""An average adult Anny body, cut down to the bones that 17 keypoints can steer.

Anny takes minutes and 800 MB to give these 300 kB, so they are shipped as rig.npz. To make that
again, install ANNY and run `python -m arena.suites.mpie.worker.rig`.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from .skeleton import ANNY_BONES

ANNY = "anny==0.6.2"
_FILE = Path(__file__).with_suffix(".npz")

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
# Anny stands along z and faces -y. A camera has y down and looks along z.
_TO_CAMERA = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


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
        with np.load(_FILE) as arrays:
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


def rig_from_anny() -> Rig:
    import anny

    model = anny.Anny(skinning_method="lbs", phenotype_blendshapes="original")
    rest = model(phenotype_kwargs={"age": 0.75, "height": 0.4})
    vertices = rest["rest_vertices"][0].numpy() @ _TO_CAMERA.T
    heads = rest["rest_bone_heads"][0].numpy() @ _TO_CAMERA.T
    labels, parents = list(model.bone_labels), list(model.bone_parents)

    def steered_by(bone: int) -> int:
        return BONES.index(labels[bone]) if labels[bone] in BONES else steered_by(parents[bone])

    merged = np.eye(len(BONES))[[steered_by(bone) for bone in range(len(labels))]]
    weights = model.dense_vertex_bone_weights.numpy().reshape(len(vertices), -1) @ merged
    regressor = anny.KeypointsRegressor.coco(model).regression_weights[:17].numpy()
    kept = [labels.index(bone) for bone in BONES]
    named = [labels.index(bone) for bone in ANNY_BONES]
    return Rig(
        pivots=heads[kept],
        parents=np.array([-1] + [steered_by(parents[bone]) for bone in kept[1:]]),
        faces=model.get_triangular_faces().numpy().astype(np.uint16),
        vertices=vertices.astype(np.float32),
        vertex_weights=weights.astype(np.float32),
        joints=heads[named],
        joint_weights=merged[named],
        keypoints=regressor @ vertices,
        keypoint_weights=regressor @ weights,
    )


if __name__ == "__main__":
    np.savez_compressed(_FILE, **asdict(rig_from_anny()))
