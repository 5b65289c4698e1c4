"""Multi-HMR (Baradel et al., ECCV 2024), through the functions of its checkout's demo.py."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from PIL import Image

from .skeleton import ANNY_BONES, FIELD_OF_VIEW, SMPLX_JOINTS


def load(
    checkout: str, model_name: str, threshold: float, kernel: int, device: str | None
) -> Callable[[Image.Image], dict[str, Any]]:
    # Its paths are relative, and its checkpoints hold objects besides tensors.
    os.chdir(checkout)
    sys.path.insert(0, checkout)
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    demo = import_module("demo")
    device = device or ("cuda" if import_module("torch").cuda.is_available() else "cpu")
    model = demo.load_model(model_name, device)
    side = model.img_size
    intrinsics = demo.get_camera_parameters(side, fov=FIELD_OF_VIEW, device=device)
    if hasattr(model, "body_model"):
        faces = _array(model.body_model.faces)
        named = [list(model.body_model.bone_labels).index(bone) for bone in ANNY_BONES]
    else:
        faces, named = _array(model.smpl_layer["neutral_10"].bm_x.faces), SMPLX_JOINTS

    def reconstruct(image: Image.Image) -> dict[str, Any]:
        file = io.BytesIO()
        image.save(file, "BMP")
        canvas, _ = demo.open_image(file, side, device)
        found = demo.forward_model(
            model, canvas, intrinsics, det_thresh=threshold, nms_kernel_size=kernel
        )
        people = [] if isinstance(found, tuple) else found  # The Anny model's word for nobody.
        arrays = {
            "vertices": np.array([_array(person["v3d"]) for person in people]),
            "joints": np.array([_array(person["j3d"])[named] for person in people]),
            "faces": faces,
            "camera": _canvas_to_image(side, *image.size) @ _array(intrinsics)[0],
        }
        if all("scores" in person for person in people):
            arrays["scores"] = np.array([_array(person["scores"]).item() for person in people])
        return arrays

    return reconstruct


def _canvas_to_image(side: int, width: int, height: int) -> Any:
    """Undo the fitting of the image inside a square."""
    scale = max(width, height) / side
    left, top = (width - scale * side) / 2, (height - scale * side) / 2
    return np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]])


def _array(value: Any) -> Any:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
