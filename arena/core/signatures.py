"""A few numbers that stand for a picture or a clip, and that saving it again hardly moves."""

import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from arena.core.images import Miniature, miniature_scale

# Signatures are cached under this name: change it when the same pixels give other numbers.
SIGNATURES = "signatures-5"

_SIDE = 32
_REGIONS = 4
_PATCHES = 16
# A view of one picture: 32 x 32 cells of brightness, 16 x 16 of each of two colour differences,
# the amount of fine detail in 4 x 4 regions, and the grain of 16 x 16 patches.
_LIGHT = slice(0, _SIDE**2)
_COLOUR = slice(_LIGHT.stop, _LIGHT.stop + _SIDE**2 // 2)
_DETAIL = slice(_COLOUR.stop, _COLOUR.stop + _REGIONS**2)
_GRAIN = slice(_DETAIL.stop, _DETAIL.stop + _PATCHES**2)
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
# How far compression moves the grain of the smoothest patches, by the miniature's scale.
_GRAIN_NOISE = {1: 8.0, 2: 2.7, 4: 1.35, 8: 1.35}
_SMOOTHEST = _PATCHES**2 // 8
_OUTLINE_NOISE = 3
_REACH = _OUTLINE_NOISE + 0.5
_FLASH = (6, 40)
_FLASH_SHARE = 0.25  # Of the brighter frame's level, within those bounds.
_FLASH_FRAMES = 4

# Cells of brightness and of both colours that lie far apart.
_PROBES = [4 * _SIDE + 5, 11 * _SIDE + 27, 20 * _SIDE + 12, 27 * _SIDE + 20, 1075, 1228, 1341, 1474]
# So little of a signature that those of a whole board can be held, but enough to tell most apart.
# `outline` is the brightness of 4 x 4 regions. A `notable` one has a fault or a near neighbour.
SKETCH = np.dtype(
    [
        ("outline", "u1", _REGIONS**2),
        ("probes", "u1", len(_PROBES)),
        ("kind", "u1"),
        ("size", "<u4", 2),
        ("lossless", "?"),
        ("notable", "?"),
    ]
)
_BATCH = 4096

Levels = NDArray[np.uint8]
Sketches = NDArray[np.void]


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
        return header + zlib.compress(self.views + self.brightness, 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        width, height, lossless, length, motion = _HEADER.unpack_from(data)
        body = zlib.decompress(data[_HEADER.size :])
        return cls(width, height, lossless, body[:length], body[length:], motion)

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
    edges = _edges(image)
    colour = blue.reduce(2).tobytes() + red.reduce(2).tobytes()
    view = light.tobytes() + colour + _detail(edges) + _grain(edges)
    return Signature(width, height, lossless, view)


def of_video(frames: Sequence[Signature]) -> Signature:
    """From the signature of every frame."""
    views = _levels(frames)[:, 0]
    moments = [len(views) * sixth // 6 for sixth in (1, 3, 5)]
    kept = np.vstack([views.mean(axis=0).round(), views[moments]]).astype(np.uint8)
    brightness = views[:, _LIGHT].mean(axis=1).round().astype(np.uint8)
    motion = int(np.ptp(views[:, : _COLOUR.stop], axis=0).max())
    kept[:, _GRAIN] = 0  # Video codecs keep no grain.
    width, height = frames[0].size
    return Signature(width, height, False, kept.tobytes(), brightness.tobytes(), motion)


def sketches_of(signatures: Sequence[Signature]) -> Sketches:
    """Those with a fault of their own are notable."""
    sketches, step = np.zeros(len(signatures), SKETCH), _SIDE // _REGIONS
    for start in range(0, len(signatures), _BATCH):
        batch, own = signatures[start : start + _BATCH], sketches[start : start + _BATCH]
        joined = b"".join(each.views[: _COLOUR.stop] for each in batch)
        cells = np.frombuffer(joined, np.uint8).reshape(len(batch), -1)
        regions = cells[:, _LIGHT].reshape(-1, _REGIONS, step, _REGIONS, step)
        own["outline"] = regions.mean(axis=(2, 4)).round().reshape(len(batch), -1)
        own["probes"], own["kind"] = cells[:, _PROBES], list(map(_kind, batch))
        own["size"] = [each.size for each in batch]
        own["lossless"] = [each.lossless for each in batch]
        own["notable"] = [each.blank or each.frozen or each.flickers for each in batch]
    return sketches


def have_neighbours(sketches: Sketches, new: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which of them may show the same as another, where at least one of the two is `new`."""
    found, noise = np.zeros(len(sketches), bool), _most_noise(sketches)
    found[~new] = _are_near(sketches[~new], sketches[new], noise, 1)
    found[new] = _are_near(sketches[new], sketches[new | found], noise, 2)
    return found


def group_equal(signatures: Sequence[Signature]) -> NDArray[np.intp]:
    """For each, the place of the first that shows the same, which may be its own.

    Only those whose sketches are near are compared, and each group is looked up once.
    """
    groups = np.arange(len(signatures))
    if len(signatures) < 2:
        return groups
    from scipy.spatial import KDTree

    sketches = sketches_of(signatures)
    crowded = np.flatnonzero(have_neighbours(sketches, np.ones(len(sketches), bool)))
    points = _points(sketches[crowded], _most_noise(sketches))
    tree, waiting = KDTree(points), np.ones(len(signatures), dtype=bool)
    for first, point in zip(crowded.tolist(), points, strict=True):
        if not waiting[first]:
            continue
        waiting[first] = False
        near = crowded[tree.query_ball_point(point, _REACH, p=np.inf)]
        near = near[waiting[near]]
        if len(near):
            others = [signatures[n] for n in near.tolist()]
            same = near[_shows_the_same(signatures[first], others)]
            groups[same], waiting[same] = first, False
    return groups


def _are_near(sketches: Sketches, others: Sketches, noise: float, count: int) -> NDArray[np.bool_]:
    """Whether each has `count` of the others within reach."""
    found = np.zeros(len(sketches), bool)
    if len(sketches) and len(others) >= count:
        from scipy.spatial import KDTree

        # A tree cannot split equal points, and would compare each query with all of them.
        alike = np.unique(others.view(f"V{SKETCH.itemsize}"), return_index=True, return_counts=True)
        _, first, copies = alike
        tree = KDTree(_points(others[first].repeat(copies.clip(max=count)), noise))
        for start in range(0, len(sketches), _BATCH):
            points = _points(sketches[start : start + _BATCH], noise)
            gaps, _ = tree.query(points, k=[count], p=np.inf, distance_upper_bound=_REACH)
            found[start : start + _BATCH] = np.isfinite(gaps[:, 0])
    return found


def _points(sketches: Sketches, noise: float) -> NDArray[np.float64]:
    """Two that show the same lie within reach, if no cell of them may move by more than `noise`."""
    probes = sketches["probes"] * (_OUTLINE_NOISE / noise)
    return np.column_stack([sketches["outline"], probes, 100.0 * sketches["kind"]])


def _shows_the_same(one: Signature, others: Sequence[Signature]) -> NDArray[np.bool_]:
    """No cell may differ by more than saving again explains, so a small edit tells."""
    ours, theirs = _levels([one]), _levels(others)
    resized = np.array([other.size != one.size for other in others])
    noise = np.array([_noise_between(one, other) for other in others])
    cells = np.abs(theirs.astype(np.int16) - ours)[:, :, : _COLOUR.stop]
    same = (cells.max(axis=(1, 2)) <= noise) & (cells.mean(axis=(1, 2)) <= _MEAN_SHARE * noise)
    # Blur and grain leave the cells as they are, and can be compared only at one size.
    scale = miniature_scale(one.size)
    as_fine = _as_sharp(ours, theirs, scale) & _as_grainy(ours, theirs, scale)
    return np.asarray(same & (resized | as_fine))


def _as_sharp(ours: Levels, theirs: Levels, scale: int) -> NDArray[np.bool_]:
    detail, other = (8 * (2 ** (views[:, :, _DETAIL] / 32) - 1) for views in (ours, theirs))
    change = np.abs(detail - other) - _DETAIL_DRIFT / scale * np.maximum(detail, other)
    return np.asarray(change.clip(0).mean(axis=(1, 2)) <= _DETAIL_NOISE / scale**1.5)


def _as_grainy(ours: Levels, theirs: Levels, scale: int) -> NDArray[np.bool_]:
    """Texture hides grain, so only the patches that are smoothest in both pictures count."""
    grain, other = (2 ** (views[:, 0, _GRAIN] / 24) - 1 for views in (ours, theirs))
    smoothest = np.argsort(grain + other, axis=1, kind="stable")[:, :_SMOOTHEST]
    change = np.median(np.take_along_axis(other - grain, smoothest, axis=1), axis=1)
    return np.asarray(np.abs(change) <= _GRAIN_NOISE[scale])


def _noise(side: int, *, lossless: bool, resized: bool, clip: bool) -> float:
    """How far a cell may move. The fewer pixels it holds, the less their errors cancel."""
    if lossless and not resized:
        return _CELL_NOISE
    cell = max(2, side / _SIDE)
    return (_CELL_NOISE + _PIXEL_NOISE / cell) * (_RESAMPLED if resized or clip else 1)


def _noise_between(one: Signature, other: Signature) -> float:
    lossless, resized = one.lossless and other.lossless, one.size != other.size
    side = min(*one.size, *other.size)
    return _noise(side, lossless=lossless, resized=resized, clip=bool(one.brightness))


def _most_noise(sketches: Sketches) -> float:
    """The most that `_noise_between` gives for any two of them."""
    sizes = sketches["size"]
    lossless, resized = bool(sketches["lossless"].all()), bool((sizes != sizes[0]).any())
    clip = bool(sketches["kind"].any())
    return _noise(int(sizes.min()), lossless=lossless, resized=resized, clip=clip)


def _kind(signature: Signature) -> int:
    if not signature.brightness:
        return 0
    if signature.frozen:
        return 1
    return 2 if signature.flickers else 3


def _edges(image: Image.Image) -> NDArray[np.float32]:
    """How far each pixel stands out from its neighbours."""
    light = np.asarray(image.convert("L"), np.int16)
    around = light[:-2, 1:-1] + light[2:, 1:-1] + light[1:-1, :-2] + light[1:-1, 2:]
    return np.asarray(np.abs(4 * light[1:-1, 1:-1] - around), np.float32)


def _detail(edges: NDArray[np.float32]) -> bytes:
    """The root mean square, which sharp outlines decide. 32 steps are a doubling."""
    strength = np.sqrt(_means(edges**2, _REGIONS))
    return bytes(np.rint(32 * np.log2(1 + strength / 8)).astype(np.uint8))


def _grain(edges: NDArray[np.float32]) -> bytes:
    """The geometric mean, which a few outlines hardly move. 24 steps are a doubling."""
    return bytes(np.rint(24 * _means(np.log2(1 + edges), _PATCHES)).astype(np.uint8))


def _means(values: NDArray[np.floating], count: int) -> NDArray[np.floating]:
    """Of `count` x `count` equal parts, or zeros if there are too few values."""
    rows, columns = values.shape[0] // count, values.shape[1] // count
    parts = values[: count * rows, : count * columns].reshape(count, rows, count, columns)
    return np.asarray(np.einsum("aibj->ab", parts) / max(1, rows * columns))


def _levels(signatures: Sequence[Signature]) -> Levels:
    """By signature, view and number. They must be all images or all clips."""
    joined = b"".join(each.views for each in signatures)
    return np.frombuffer(joined, np.uint8).reshape(len(signatures), -1, _GRAIN.stop)
