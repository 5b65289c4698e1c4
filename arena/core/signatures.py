"""A few numbers that stand for a picture or a clip, and that saving it again hardly moves."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from arena.core.images import Miniature, miniature_scale

# Signatures are cached under this name: change it when the same pixels give other numbers.
SIGNATURES = "signatures-3"

_SIDE = 32
_REGIONS = 4
# A view of one picture: 32 x 32 cells of brightness, 16 x 16 of each of two colour differences,
# and the amount of fine detail in 4 x 4 regions.
_LIGHT = slice(0, _SIDE**2)
_COLOUR = slice(_LIGHT.stop, _LIGHT.stop + _SIDE**2 // 2)
_DETAIL = slice(_COLOUR.stop, _COLOUR.stop + _REGIONS**2)
_HEADER = struct.Struct("<II?IB")

# All limits are in levels of 255. docs/measurements.md says how they were chosen.
_FLAT = 4
_FLAT_DETAIL = 40
_STILL = 8
_CELL_NOISE = 3
_PIXEL_NOISE = 40  # What compression adds to a cell, times the cell's width in pixels.
_RESAMPLED = 1.75  # Resizing and video codecs move a cell this many times as far.
_MEAN_SHARE = 0.25  # Of what one cell may differ by, for the mean of all.
# What compression adds to a region's detail or takes from it: an amount, and a share of the detail.
# Both fall as more pixels are averaged into one of the miniature's.
_DETAIL_NOISE = 8
_DETAIL_DRIFT = 0.2
_OUTLINE_NOISE = 3
_FLASH = (6, 40)
_FLASH_SHARE = 0.25  # Of the brighter frame's level, within those bounds.
_FLASH_FRAMES = 4

Levels = NDArray[np.uint8]


class Signature(NamedTuple):
    """An image has one view. A clip has the mean of all its frames' views, and three of those.

    brightness: a byte for each frame of a clip.
    motion: the most that one cell changes over a clip.
    """

    width: int
    height: int
    lossless: bool
    views: bytes
    brightness: bytes = b""
    motion: int = 0

    def to_bytes(self) -> bytes:
        header = _HEADER.pack(self.width, self.height, self.lossless, len(self.views), self.motion)
        return header + self.views + self.brightness

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        width, height, lossless, length, motion = _HEADER.unpack_from(data)
        end = _HEADER.size + length
        return cls(width, height, lossless, data[_HEADER.size : end], data[end:], motion)

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def blank(self) -> bool:
        """One colour all over. Fine noise has even cells too, but it has detail."""
        light = self.views[_LIGHT]
        if abs(light[0] - light[len(light) // 2 + _SIDE // 2]) > _FLAT:  # Spares most the rest.
            return False
        views = _levels([self])[0]
        colours = views[:, _COLOUR].reshape(len(views), 2, -1)
        spread = max(np.ptp(views[:, _LIGHT], axis=1).max(), np.ptp(colours, axis=2).max())
        return bool(spread <= _FLAT and views[:, _DETAIL].max() <= _FLAT_DETAIL)

    @property
    def frozen(self) -> bool:
        return bool(self.brightness) and self.motion <= _STILL

    @property
    def flickers(self) -> bool:
        """The brightness jumps and soon jumps back, again and again. A cut jumps only once."""
        if not self.brightness:
            return False
        levels = np.frombuffer(self.brightness, np.uint8).astype(int)
        steps = np.diff(levels)
        least = np.clip(_FLASH_SHARE * np.maximum(levels[1:], levels[:-1]), *_FLASH)
        jumps = np.flatnonzero(np.abs(steps) > least)
        back = (steps[jumps[1:]] * steps[jumps[:-1]] < 0) & (np.diff(jumps) <= _FLASH_FRAMES)
        return int(back.sum()) >= max(2, len(levels) // 16)


def of_image(miniature: Miniature) -> Signature:
    image, (width, height), scale, lossless = miniature
    # The last row and column of a miniature may stand for fewer pixels than the others.
    box = (0, 0, min(image.width, width / scale), min(image.height, height / scale))
    cells = image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, box).convert("YCbCr")
    light, blue, red = cells.split()
    view = light.tobytes() + blue.reduce(2).tobytes() + red.reduce(2).tobytes() + _detail(image)
    return Signature(width, height, lossless, view)


def of_video(frames: Sequence[Signature]) -> Signature:
    """From the signature of every frame."""
    views = _levels(frames)[:, 0]
    moments = [len(views) * sixth // 6 for sixth in (1, 3, 5)]
    kept = np.vstack([views.mean(axis=0).round(), views[moments]]).astype(np.uint8)
    brightness = views[:, _LIGHT].mean(axis=1).round().astype(np.uint8)
    motion = int(np.ptp(views[:, : _COLOUR.stop], axis=0).max())
    return Signature(*frames[0].size, False, kept.tobytes(), brightness.tobytes(), motion)


def group_equal(signatures: Sequence[Signature]) -> NDArray[np.intp]:
    """For each, the place of the first that shows the same, which may be its own.

    Only those whose outlines are near are compared, and each group is looked up once.
    """
    from scipy.spatial import KDTree

    groups = np.arange(len(signatures))
    if len(signatures) < 2:
        return groups
    batches = (signatures[start : start + 4096] for start in range(0, len(signatures), 4096))
    outlines = np.vstack([_outlines(batch) for batch in batches])
    # A tree cannot split equal points, and would compare each of them with all the others.
    points, point_of, sharing = np.unique(outlines, axis=0, return_inverse=True, return_counts=True)
    point_of = point_of.ravel()
    reach = _OUTLINE_NOISE + 0.5
    gaps, _ = KDTree(points).query(points, k=[2], p=np.inf, distance_upper_bound=reach)
    crowded = np.flatnonzero((np.isfinite(gaps[:, 0]) | (sharing > 1))[point_of])
    tree = KDTree(outlines[crowded])
    waiting = np.ones(len(signatures), dtype=bool)
    for first in crowded:
        if not waiting[first]:
            continue
        waiting[first] = False
        near = crowded[tree.query_ball_point(outlines[first], reach, p=np.inf)]
        near = near[waiting[near]]
        if len(near):
            same = near[_shows_the_same(signatures[first], [signatures[place] for place in near])]
            groups[same], waiting[same] = first, False
    return groups


def _shows_the_same(one: Signature, others: Sequence[Signature]) -> NDArray[np.bool_]:
    """No cell may differ by more than saving again explains, so a small edit tells."""
    ours, theirs = _levels([one]), _levels(others)
    resized = np.array([other.size != one.size for other in others])
    noise = np.array([_noise(one, other) for other in others])
    cells = np.abs(theirs.astype(np.int16) - ours)[:, :, : _COLOUR.stop]
    same = (cells.max(axis=(1, 2)) <= noise) & (cells.mean(axis=(1, 2)) <= _MEAN_SHARE * noise)
    # Blur and grain leave the cells as they are. Detail can be compared only at one size.
    detail, other = (8 * (2 ** (views[:, :, _DETAIL] / 32) - 1) for views in (ours, theirs))
    scale = miniature_scale(one.size)
    change = np.abs(detail - other) - _DETAIL_DRIFT / scale * np.maximum(detail, other)
    as_sharp = change.clip(0).mean(axis=(1, 2)) <= _DETAIL_NOISE / scale**1.5
    return np.asarray(same & (resized | as_sharp))


def _noise(one: Signature, other: Signature) -> float:
    """How far a cell may move. The fewer pixels it holds, the less their errors cancel."""
    resized = one.size != other.size
    if one.lossless and other.lossless and not resized:
        return _CELL_NOISE
    cell = max(2, min(*one.size, *other.size) / _SIDE)
    return (_CELL_NOISE + _PIXEL_NOISE / cell) * (_RESAMPLED if resized or one.brightness else 1)


def _outlines(signatures: Sequence[Signature]) -> NDArray[np.int16]:
    """The brightness of 4 x 4 regions, and a number that keeps unlike kinds far apart."""
    light = np.frombuffer(b"".join(each.views[_LIGHT] for each in signatures), np.uint8)
    step = _SIDE // _REGIONS
    regions = light.reshape(-1, _REGIONS, step, _REGIONS, step).mean(axis=(2, 4))
    kinds = [100 * (bool(each.brightness) + each.frozen + 2 * each.flickers) for each in signatures]
    return np.column_stack([regions.reshape(len(kinds), -1).round(), kinds]).astype(np.int16)


def _detail(image: Image.Image) -> bytes:
    """How far pixels stand out from their neighbours, on a log scale: 32 steps to a doubling."""
    light = np.asarray(image.convert("L"), np.int16)
    if min(light.shape) < _REGIONS + 2:
        return bytes(_REGIONS**2)
    around = light[:-2, 1:-1] + light[2:, 1:-1] + light[1:-1, :-2] + light[1:-1, 2:]
    rows, columns = around.shape[0] // _REGIONS, around.shape[1] // _REGIONS
    edges = (4 * light[1:-1, 1:-1] - around)[: _REGIONS * rows, : _REGIONS * columns]
    regions = edges.astype(np.float32).reshape(_REGIONS, rows, _REGIONS, columns)
    strength = np.sqrt(np.einsum("aibj,aibj->ab", regions, regions) / (rows * columns))
    return bytes(np.rint(32 * np.log2(1 + strength / 8)).astype(np.uint8))


def _levels(signatures: Sequence[Signature]) -> Levels:
    """By signature, view and number. They must be all images or all clips."""
    joined = b"".join(each.views for each in signatures)
    return np.frombuffer(joined, np.uint8).reshape(len(signatures), -1, _DETAIL.stop)
