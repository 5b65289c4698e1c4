"""What the bodies leave unexplained in the image.

The foreground is plain contrast with the border, as in MPIE-Eval. It is not a mask of people.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from arena.suites.mpie.bodies import Floats
from arena.suites.mpie.formulas import ramp
from arena.suites.mpie.worker.skeleton import joints

Mask = NDArray[np.bool_]

_MAX_SIDE = 768
_LEAST_ORPHAN = 0.025
_CHAINS = [
    joints("pelvis", "spine", "neck", "head"),
    joints("shoulder"),
    *(
        joints(root, *(f"{side}_{name}" for name in limb))
        for side in ("left", "right")
        for root, *limb in (
            ("neck", "shoulder", "elbow", "wrist", "index"),
            ("pelvis", "hip", "knee", "ankle"),
        )
    ),
]
BONES = [bone for chain in _CHAINS for bone in pairwise(chain)]
_TORSO = joints("left_shoulder", "right_shoulder", "right_hip", "left_hip")


@dataclass(frozen=True, eq=False)
class Leftovers:
    """Masks of the image shrunk to 768 pixels.

    foreground: what stands out from the background, near the people.
    explained: a thick stick figure for each person.
    orphans: the `blobs` large pieces of the leftover that touch nobody.
    """

    foreground: Mask
    explained: Mask
    orphans: Mask
    blobs: int

    @property
    def leftover(self) -> Mask:
        return self.foreground & ~self.explained

    def share(self, mask: Mask) -> float:
        """The area of `mask` over that of the foreground."""
        return float(mask.sum() / (self.foreground.sum() + 1e-6))


class _Tones:
    """Brightness and saturation, with the brightness typical of the border and of the centre."""

    def __init__(self, image: Image.Image) -> None:
        red, green, blue = (np.asarray(band, np.float32) / 255 for band in image.split())
        self.gray = gray = 0.299 * red + 0.587 * green + 0.114 * blue
        brightest = np.maximum(np.maximum(red, green), blue)
        self._saturation = brightest - np.minimum(np.minimum(red, green), blue)
        self.border = np.median(np.concatenate([gray[0], gray[-1], gray[:, 0], gray[:, -1]]))
        self.centre = gray[tuple(slice(side // 5, max(1, 4 * side // 5)) for side in gray.shape)]
        self.middle = np.median(self.centre)
        self.contrasting: Mask = np.abs(gray - self.border) > 0.10

    def vivid(self, least: float, percentile: int) -> Mask:
        return self._saturation > max(least, float(np.percentile(self._saturation, percentile)))


def find_leftovers(image: Image.Image, joint_pixels: Floats) -> Leftovers:
    """`joint_pixels` is (people, 18, 2), with at least one person."""
    scale = min(1.0, _MAX_SIDE / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    side = max(size)
    explained = _stick_figures(joint_pixels * scale, size)
    near = _grown_box(explained, max(24, int(0.22 * side)))
    foreground = _foreground(_Tones(image.resize(size, Image.Resampling.BILINEAR))) & near
    pieces, _ = ndimage.label(foreground & ~explained)
    is_orphan = np.bincount(pieces.ravel()) >= _LEAST_ORPHAN * (foreground.sum() + 1e-6)
    is_orphan[pieces[_dilated(explained, min(16, max(4, int(0.022 * side))))]] = False
    is_orphan[0] = False
    return Leftovers(foreground, explained, is_orphan[pieces], int(is_orphan.sum()))


def residual_score(image: Image.Image, joint_pixels: Floats) -> float:
    """How well the box around all the joints matches any rough mask of the subject."""
    low, high = joint_pixels.min((0, 1)), joint_pixels.max((0, 1))
    if (high - low).min() < 4 or (high - low).prod() < 0.002 * image.width * image.height:
        return 0.0
    margin = 0.08 * max(image.size)
    corners = np.clip([low - margin, high + margin], 0, image.size)
    (left, top), (right, bottom) = corners.astype(int)
    box = np.zeros((image.height, image.width), bool)
    box[top:bottom, left:right] = True
    tones = _Tones(image)
    dark_subject = (tones.centre < tones.middle).mean() > 0.45
    masks = (
        tones.contrasting,
        tones.gray < tones.middle if dark_subject else tones.gray > tones.middle,
        tones.vivid(0.08, 60),
    )
    overlap = max(int((box & m).sum()) / max(1, int((box | m).sum())) for m in masks)
    return ramp(float(overlap), 0.06, 0.34) * (0.7 if box.mean() > 0.85 else 1.0)


def _foreground(tones: _Tones) -> Mask:
    halfway = (tones.border + tones.middle) / 2
    like_centre = tones.gray < halfway if tones.middle < tones.border else tones.gray > halfway
    return tones.contrasting | (tones.vivid(0.10, 70) & like_centre)


def _stick_figures(joint_pixels: Floats, size: tuple[int, int]) -> Mask:
    radius = max(8, int(0.045 * max(size))) // 2
    people = np.clip(np.rint(joint_pixels), 0, np.subtract(size, 1))
    torsos = Image.new("1", size)
    for person in people:
        ImageDraw.Draw(torsos).polygon(person[_TORSO].ravel().tolist(), fill=1)
    figures = np.array(torsos)
    for person in people:
        for start, end in BONES:
            _sweep(figures, person[start], person[end], radius)
        for joint in person:
            _sweep(figures, joint, joint, radius + 1)
    return _dilated(figures, radius)


def _sweep(mask: Mask, start: Floats, end: Floats, radius: int) -> None:
    """Set every pixel within `radius` of the segment."""
    left, top = np.maximum(np.minimum(start, end) - radius, 0).astype(int)
    right, bottom = (np.maximum(start, end) + radius + 1).astype(int)
    window = mask[top:bottom, left:right]
    x = np.arange(window.shape[1]) + left - start[0]
    y = np.arange(window.shape[0])[:, None] + top - start[1]
    dx, dy = end - start
    along = np.clip((x * dx + y * dy) / max(dx * dx + dy * dy, 1), 0, 1)
    window |= (x - along * dx) ** 2 + (y - along * dy) ** 2 <= radius**2


def _dilated(mask: Mask, radius: int) -> Mask:
    grown: Mask = ndimage.distance_transform_edt(~mask) <= radius
    return grown


def _grown_box(mask: Mask, margin: int) -> Mask:
    spans = ndimage.find_objects(mask.astype(np.uint8))[0]
    box = np.zeros_like(mask)
    box[tuple(slice(max(0, span.start - margin), span.stop + margin) for span in spans)] = True
    return box
