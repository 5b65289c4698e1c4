"""Reads the Latin letters on a picture, with a small convolutional network.

It is only good enough to find a text that is known. `benchmarks.image_reader` fits it.
"""

from functools import cache
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from scipy.special import softmax

Maps = NDArray[np.float32]

WEIGHTS = Path(__file__).with_name("heads") / "reader.npz"
SYMBOLS = " " + ascii_lowercase  # The first stands for no letter.
STRIDES = (2, 1, 2, 1, 1, 1, 1)
_LONGEST, _SHORTEST = 768, 40  # Sides, in pixels.
_SURE = 0.4


def read(image: Image.Image) -> list[str]:
    """The letters along each row of the picture, without case or spaces.

    The network knows letters of 9 to 26 pixels, so the picture is halved again and again.
    A line of text therefore comes several times, with different mistakes.
    """
    image = image.copy()
    image.thumbnail((_LONGEST, _LONGEST))
    rows = []
    while min(image.size) >= _SHORTEST:
        chances = softmax(_logits(image), axis=-1)[..., 1:]
        for best, chance in zip(chances.argmax(axis=-1), chances.max(axis=-1), strict=True):
            rows.append("".join(ascii_lowercase[each] for each in best[chance > _SURE]))
        image = image.reduce(2)
    return [row for row in rows if row]


def _logits(image: Image.Image) -> Maps:
    """Of each symbol, for each cell of 4 pixels down and 2 across."""
    maps: Maps = np.asarray(image, np.float32) / np.float32(64) - np.float32(2)
    *hidden, last = _layers()
    for layer in hidden:
        maps = np.maximum(_convolved(maps, *layer), 0)
    return _convolved(maps, *last).reshape(len(maps), -1, len(SYMBOLS))


def _convolved(maps: Maps, kernel: Maps, bias: Maps, stride: int) -> Maps:
    pad = (len(kernel) - 1) // 2
    padded = np.pad(maps, ((pad, pad), (pad, pad), (0, 0)))
    windows = sliding_window_view(padded, kernel.shape[:3])[::stride, ::stride]
    flat = kernel.reshape(-1, len(bias))
    # Row by row, since a copy of all the windows would not fit the processor's cache.
    return np.array([row.reshape(len(row), -1) @ flat + bias for row in windows])


@cache
def _layers() -> list[tuple[Maps, Maps, int]]:
    with np.load(WEIGHTS) as stored:
        arrays = [stored[name].astype(np.float32) for name in stored.files]
    return list(zip(arrays[::2], arrays[1::2], STRIDES, strict=True))
