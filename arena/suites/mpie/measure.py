"""From an image and its bodies to every raw measurement."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps

from arena.suites.mpie.bodies import Bodies
from arena.suites.mpie.contact import find_contact
from arena.suites.mpie.formulas import Measurements
from arena.suites.mpie.masks import find_leftovers, residual_score
from arena.suites.mpie.structure import ownership_score, part_score, scale_score

# Measurements are cached under this: raise it when `measure` gives other numbers.
METHOD = 1
_TRACK_B_SIDE = 1024


def measure(image: Image.Image, found: Bodies, people: int | None) -> Measurements:
    """Measure the `people` most confident bodies. With None, everybody found was expected."""
    expected = people or max(1, len(found))
    kept = found.best(expected)
    counts = Measurements(expected, len(found), under_detect=len(kept) < expected)
    if not kept.usable:
        return replace(counts, recon_fail=True)
    leftovers = find_leftovers(image, kept.joint_pixels)
    return replace(
        counts,
        anat_leftover_frac=leftovers.share(leftovers.leftover),
        anat_n_leftover_blobs=leftovers.blobs,
        anat_orphan_frac=leftovers.share(leftovers.orphans),
        S_anat_residual=residual_score(image, kept.joint_pixels),
        S_anat_scale=scale_score(kept),
        S_anat_ownership=ownership_score(kept),
        S_anat_part_mesh=part_score(kept),
        **find_contact(kept)._asdict(),
    )


def on_track(image: Image.Image, track: str) -> Image.Image:
    """Track A is the image as it is. Track B fits it, unstretched, on a black 1024-pixel square."""
    if track == "A":
        return image
    return ImageOps.pad(image, (_TRACK_B_SIDE, _TRACK_B_SIDE), Image.Resampling.LANCZOS)


def bodies_on_track(bodies: Bodies, size: tuple[int, int], track: str) -> Bodies:
    """Bodies that were found in an image of this size, as seen in `on_track` of it."""
    if track == "A":
        return bodies
    scale = _TRACK_B_SIDE / max(size)
    left, top = (_TRACK_B_SIDE - scale * np.array(size)) / 2
    move = np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]])
    return replace(bodies, camera=move @ bodies.camera)
