"""Faults of pictures of people. They give None where nobody is found."""

import math
import re

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from arena.planted.setting import Setting

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # Left, top, right and bottom.

_PEOPLE = re.compile(
    r"\b(person|people|(wo)?m[ae]n|boys?|girls?|child|children|kids?|lady|couple|athletes?"
    r"|dancers?|players?|friends|mother|father|family|humans?)\b",
    re.IGNORECASE,
)


def added_limb(image: Image.Image, strength: float, setting: Setting) -> Image.Image | None:
    """A copy of an arm or a leg, turned about its root. The strongest adds two."""
    if not (ends := _bare_limb(image, setting)):
        return None
    root, tip = ends
    radius = math.dist(root, tip) / 7
    mask = Image.new("L", image.size)
    draw = ImageDraw.Draw(mask)
    for along in np.linspace(0, 1, 24):
        draw.circle(tuple(np.add(root, along * np.subtract(tip, root))), radius, 255)
    limb = image.copy()
    limb.putalpha(mask.filter(ImageFilter.GaussianBlur(radius / 6)))
    angle = setting.rng.choice([-1, 1]) * setting.rng.uniform(35, 60) * (0.5 + strength / 2)
    copy = image.copy()
    for turn in (angle, -angle) if strength > 0.75 else (angle,):
        turned = limb.rotate(turn, Image.Resampling.BICUBIC, center=root)
        copy.paste(turned, mask=turned)
    return copy


def fused_bodies(image: Image.Image, strength: float, setting: Setting) -> Image.Image | None:
    """A second copy of a person, which leans out of the first and melts into it."""
    if not (box := _body(image, setting)):
        return None
    left, top, right, bottom = box
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).ellipse(box, 255)
    body = image.copy()
    body.putalpha(mask.filter(ImageFilter.GaussianBlur(float(right - left) / 16)))
    side = setting.rng.choice([-1, 1]) * (0.4 + 0.6 * strength)
    leaning = body.rotate(
        -18 * side,
        Image.Resampling.BICUBIC,
        center=((left + right) / 2, bottom),
        translate=(round(0.25 * side * (right - left)), round(0.08 * (bottom - top))),
    )
    copy = image.copy()
    copy.paste(leaning, mask=leaning)
    return copy


def _skin(image: Image.Image, setting: Setting) -> list[NDArray[np.float64]]:
    """The x and y of each patch of skin, largest first, if the prompt asks for people."""
    if not _PEOPLE.search(setting.prompt):
        return []
    scale = max(1, min(image.size) // 128)
    _, blue, red = np.asarray(image.reduce(scale).convert("YCbCr")).transpose(2, 0, 1)
    # The bounds of Chai and Ngan (1999), a little narrower. They leave brightness free.
    skin = ndimage.binary_opening((blue > 85) & (blue < 125) & (red > 138) & (red < 173))
    labels, _ = ndimage.label(skin)
    shares = np.bincount(labels.ravel()) / labels.size
    # A larger patch is sand, wood or a wall.
    kept = [label for label in np.argsort(-shares) if label and 0.004 < shares[label] < 0.15]
    return [(np.argwhere(labels == label)[:, ::-1] + 0.5) * scale for label in kept[:4]]


def _bare_limb(image: Image.Image, setting: Setting) -> tuple[Point, Point] | None:
    """The ends of the largest patch of skin that is long and thin, the upper one first."""
    for patch in _skin(image, setting):
        middle = patch.mean(axis=0)
        _, (length, width), (axis, _) = np.linalg.svd(patch - middle, full_matrices=False)
        along = (patch - middle) @ axis
        if length > 2.5 * width and np.ptp(along) > 0.15 * min(image.size):
            ends = patch[along.argmin()], patch[along.argmax()]
            root, tip = sorted(ends, key=lambda end: end[1])
            return (root[0], root[1]), (tip[0], tip[1])
    return None


def _body(image: Image.Image, setting: Setting) -> Box | None:
    if not (patches := _skin(image, setting)):
        return None
    points, margin = np.concatenate(patches), 0.12 * min(image.size)
    (left, top), (right, bottom) = points.min(axis=0) - margin, points.max(axis=0) + margin
    return left, top, right, bottom
