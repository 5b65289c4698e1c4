"""CPU time of every measurement of a two-person image, reconstruction aside.

    python -m benchmarks.mesh_measure [IMAGE]

The bodies have 13,718 vertices each (SMPL-X has 10,475) and lie inside each other, which is the
slowest case. The image is a 1024-pixel PNG, and decoding it counts. The peer is the same work with
trimesh's ray test in place of ours.
"""

import io
import sys
import time
from statistics import median
from unittest import mock

import numpy as np
import trimesh
from PIL import Image

from arena.core.images import load_image
from arena.core.media_files import media_from_bytes
from arena.suites.mpie import formulas
from arena.suites.mpie.measure import measure
from tests.mpie.posed import FUSED, bodies

SIZE = (1024, 1024)


def trimesh_contains(vertices, faces, points):
    return trimesh.Trimesh(vertices, faces, process=False).contains(points)


def timed(media, found, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        scores = formulas.scored(measure(load_image(media), found, 2), "required")
        seconds.append(time.process_time() - start)
    return median(seconds), scores["measurements"]["pen_inside_ratio"]


def main() -> None:
    noise = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    image = Image.open(sys.argv[1]) if sys.argv[1:] else Image.fromarray(noise)
    file = io.BytesIO()
    image.resize(SIZE, Image.Resampling.BICUBIC).save(file, "PNG")
    media, found = media_from_bytes(file.getvalue()), bodies(*FUSED, size=SIZE)
    ours, inside = timed(media, found, 9)
    with mock.patch("arena.suites.mpie.contact.contains", trimesh_contains):
        theirs, their_inside = timed(media, found, 3)
    print(f"arena: {ours:.3f} CPU s an image (share inside {inside:.4f})")
    print(f"with trimesh's ray test: {theirs:.3f} CPU s ({their_inside:.4f})")
    print(f"ratio: {theirs / ours:.1f}")


if __name__ == "__main__":
    main()
