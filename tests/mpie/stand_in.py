"""A checkout with the interface that Multi-HMR's demo.py documents, for faults and plumbing.

It finds two of Anny's bodies in every image, unless the top left pixel gives an order.
"""

import sys
from pathlib import Path

NOBODY, CRASH, RAISE = ((255, 0, number) for number in range(3))

_DEMO = f"""
import os, sys, types
sys.path.append({str(Path(__file__).parents[2])!r})
import numpy as np
from PIL import Image
from arena.suites.mpie.worker.rig import BONES, Rig
from arena.suites.mpie.worker.skeleton import SMPLX_JOINTS, default_camera

RIG = Rig.load()

def load_model(name, device):
    print("noise on stdout")
    layer = types.SimpleNamespace(bm_x=types.SimpleNamespace(faces=RIG.faces))
    return types.SimpleNamespace(img_size=896, smpl_layer={{"neutral_10": layer}})

def get_camera_parameters(side, fov, device):
    return default_camera(side, side)[None]

def open_image(file, side, device):
    return Image.open(file).convert("RGB"), None

def forward_model(model, image, K, det_thresh, nms_kernel_size):
    with open("calls", "a") as calls:
        calls.write("x")
    order = image.getpixel((0, 0))
    if order == {CRASH} and not os.path.exists("mended"):
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(9)
    if order == {RAISE}:
        raise ValueError("a bug")
    places = [] if order == {NOBODY} else [-0.55, 0.55] + [-0.54] * (nms_kernel_size == 1)
    found = []
    for number, x in enumerate(places):
        vertices, named = RIG.body(np.zeros((len(BONES), 3)), [x, 0, 3])
        joints = np.zeros((127, 3))
        joints[SMPLX_JOINTS] = named
        score = np.array([0.9, 0.5, 0.8][number])
        found.append({{"v3d": vertices, "j3d": joints, "scores": score}})
    return found
"""


def write_checkout(folder):
    """Returns the options that select it."""
    for name in ("multiHMR/multiHMR_896_L.pt", "smplx/SMPLX_NEUTRAL.npz", "smpl_mean_params.npz"):
        (folder / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "models" / name).write_text("weights")
    (folder / "demo.py").write_text(_DEMO)
    (folder / "calls").touch()
    return "--multi-hmr", folder, "--multi-hmr-python", sys.executable, "--device", "cpu"


def calls(folder):
    return len((folder / "calls").read_text())
