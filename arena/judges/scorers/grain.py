"""Statistics of a picture's pixels, for faults that are too fine for the encoder's 224 pixels."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Plane = NDArray[np.float32]

COUNT = 97
_SIDE = 448  # Larger pictures are shrunk to it, so that a fault counts by its share of the picture.
_TILES = 14
_OCTAVES = 4
_QUANTILES = (0.05, 0.25, 0.5, 0.9, 1.0)
_FLOOR = 0.5  # Grey levels. Finer detail is rounding, and differs between file formats.


def statistics(image: Image.Image) -> Plane:
    """Detail, blocks and colour, in that order."""
    step = _TILES * 2**_OCTAVES // 2
    size = [min(_SIDE, max(step, side // step * step)) for side in image.size]
    small = image.resize((size[0], size[1]), Image.Resampling.BICUBIC)
    grey, blue, red = small.convert("YCbCr").split()
    detail = [_detail(grey, _OCTAVES), _detail(blue.reduce(2), 2) + _detail(red.reduce(2), 2)]
    blocks = [_blocks(_middle(image).convert("L")), _blocks(grey)]
    return np.concatenate([*detail, *blocks, _colour(small.reduce(4))], dtype=np.float32)


def _detail(band: Image.Image, octaves: int) -> Plane:
    """For each octave, the logarithm of its contrast in calm tiles and in busy ones."""
    plane, found = np.asarray(band, np.float32), []
    for _ in range(octaves):
        a, b, c, d = plane[::2, ::2], plane[::2, 1::2], plane[1::2, ::2], plane[1::2, 1::2]
        for power in ((a - d) ** 2 + (b - c) ** 2, (a + d - b - c) ** 2):
            tiles = Image.fromarray(power).resize((_TILES, _TILES), Image.Resampling.BOX)
            found.append(np.quantile(np.sqrt(np.asarray(tiles)), _QUANTILES))
        plane = np.asarray((a + b + c + d) / 4, np.float32)
    return np.asarray(np.log(np.concatenate(found) + _FLOOR), np.float32)


def _blocks(grey: Image.Image) -> Plane:
    """How much is flat, and how strongly the edges lie on a grid of any pitch."""
    plane, found = np.asarray(grey, np.float32), []
    for turned in (plane, plane.T):
        steps = np.abs(np.diff(turned, axis=1))
        profile = np.log(np.minimum(steps, 12).mean(axis=0) + _FLOOR / 2)
        ridges = np.diff(profile)
        waves = np.abs(np.fft.rfft(ridges)) / len(ridges)
        grid = np.array([waves.max(), np.sort(waves)[-8:].mean(), np.abs(ridges).mean()])
        shares = [(steps < level).mean() for level in (1, 2, 4, 16, 64)]
        found.append(np.r_[np.log(grid + 0.01), np.sqrt(grid), shares])
    return np.asarray(np.mean(found, axis=0), np.float32)


def _colour(image: Image.Image) -> Plane:
    """How strong the colours are, and how many have run into the end of their range."""
    red, green, blue = (np.asarray(band, np.float32) / 255 for band in image.split())
    high, low = np.maximum.reduce([red, green, blue]), np.minimum.reduce([red, green, blue])
    chroma = high - low
    purity = chroma / (high + 0.1)
    clipped = [(chroma > 0.15) & (low < level) for level in (0.01, 0.04, 0.12)]
    clipped += [(chroma > 0.15) & (high > level) for level in (0.99, 0.95)]
    shares = np.sqrt([each.mean() for each in clipped])
    spreads = np.quantile([chroma.ravel(), purity.ravel()], _QUANTILES, axis=1).ravel()
    return np.concatenate([np.sqrt(spreads), shares], dtype=np.float32)


def _middle(image: Image.Image) -> Image.Image:
    """At full size, where a file's own blocks are sharpest."""
    if min(image.size) < _TILES:
        return image.resize((_TILES, _TILES))
    left, top = (max(0, side - _SIDE) // 2 for side in image.size)
    return image.crop((left, top, min(image.width, left + _SIDE), min(image.height, top + _SIDE)))
