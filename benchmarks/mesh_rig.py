"""Rebuild the body that the open mesh front end fits, from Anny.

pip install anny==0.6.2
python -m benchmarks.mesh_rig
"""

from dataclasses import asdict

import numpy as np

from arena.suites.mpie.worker.rig import BONES, FILE, Rig
from arena.suites.mpie.worker.skeleton import ANNY_BONES

# Anny stands along z and faces -y. A camera has y down and looks along z.
_TO_CAMERA = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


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
    np.savez_compressed(FILE, **asdict(rig_from_anny()))
