"""Real body meshes in chosen poses, pictures of them, and small packs."""

import json
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from arena.suites.mpie.bodies import from_arrays
from arena.suites.mpie.worker.rig import BONES, Rig
from arena.suites.mpie.worker.skeleton import default_camera, project

SIZE = (384, 384)
DEPTH = 3.0
DARK, LIGHT = (60, 60, 70), (235, 235, 235)

rig = cache(Rig.load)


def person(x=0.0, depth=DEPTH, scale=1.0, turns=None):
    """Vertices and joints of an adult who faces the camera, arms slanting out."""
    rotations = np.zeros((len(BONES), 3))
    for bone, turn in (turns or {}).items():
        rotations[BONES.index(bone)] = turn
    return tuple(scale * points + [x, 0, depth] for points in rig().body(rotations, np.zeros(3)))


APART = (-0.9, 0.9)
TOUCHING = (-0.55, 0.55)  # Their fingertips meet.
FUSED = (-0.01, 0.01)


def arrays(*people):
    people = [person(one) if isinstance(one, float) else one for one in people]
    return {
        "vertices": np.array([vertices for vertices, _ in people]),
        "joints": np.array([joints for _, joints in people]),
        "faces": rig().faces,
    }


def bodies(*people, size=SIZE):
    return from_arrays(arrays(*people), size, "test")


def picture(found, size=SIZE, colour=DARK):
    """The bodies' silhouettes on a plain background."""
    image = Image.new("RGB", size, LIGHT)
    pen = ImageDraw.Draw(image)
    for pixels in project(found.vertices, default_camera(*size)):
        for triangle in pixels[found.faces].reshape(-1, 6).tolist():
            pen.polygon(triangle, colour)
    return image


@cache
def scene(places):
    return picture(bodies(*places))


def write_scenes(folder, prompts=None):
    """`sound` draws two people who touch, and `fused` two in one place. Bodies lie beside them."""
    prompts = prompts or [{"id": f"p{n}", "prompt": "two people shaking hands"} for n in range(2)]
    folder.mkdir(parents=True, exist_ok=True)
    write_lines(folder / "prompts.jsonl", prompts)
    for model, places in (("sound", TOUCHING), ("fused", FUSED)):
        home = folder / "outputs" / model
        home.mkdir(parents=True)
        image = scene(places).copy()
        for number, row in enumerate(prompts):
            image.putpixel((0, 0), (number, 0, 0))
            image.save(home / f"{row['id']}.png")
            np.savez(home / f"{row['id']}.npz", **arrays(*places))
    return folder


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def record(sample_id="hug__s1__T1", model_id="m", **changes):
    """A stored mesh record that scores 1 on both axes."""
    return {
        "sample_id": sample_id,
        "model_id": model_id,
        "ok": True,
        "n_expected": 2,
        "n_detected_raw": 2,
        "contact_intent": "required",
        "anat_leftover_frac": 0.1,
        "anat_n_leftover_blobs": 0,
        "pen_inside_ratio": 0.0,
        "pen_volume_m3": 0.0,
        "min_surf_dist": 0.01,
        **changes,
    }


def write_pack(folder, models=("m", "n"), samples=("hug__s1__T1", "hug__s1__T2", "lift__s2__T1")):
    """A scene has three portraits, and each prompt names the first and the last."""
    rows = []
    for number, sample in enumerate(samples):
        cat, anchor, _ = sample.split("__")
        portraits = [f"images/{cat}/{anchor}/R{k}_x.png" for k in (1, 2, 3)]
        for shade, name in enumerate(portraits):
            _save(folder / name, (shade, 0, 0))
        for shade, model in enumerate(models):
            _save(folder / "outputs" / model / f"{sample}.png", (200 - 100 * shade, 99, number))
        text = f"R1 hugs R3, take {number}."
        rows.append(
            {
                "sample_id": sample,
                "cat": cat,
                "anchor": anchor,
                "prompt": text,
                "ref_relpaths": portraits,
            }
        )
    write_lines(folder / "manifest.jsonl", rows)
    return folder


def store(pack, kind, fields, model=None, sample=None):
    home = pack / "judgments" / kind / (model or fields["model_id"])
    home.mkdir(parents=True, exist_ok=True)
    (home / f"{sample or fields['sample_id']}.json").write_text(json.dumps(fields))


def _save(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (32, 32), colour).save(path)
