"""What the pixels say of a clip: whether it moves, in order, and with a steady light."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

SIDE = 32  # Of the frames that are measured.
_STILL = 6  # In levels of 255. A codec moves a cell of a still picture by less.
_MOST_COMPARED = 64


class Movement(NamedTuple):
    """still: the longest share of the clip in which nothing moves.

    disorder: how far apart neighbouring frames are, over any two. It is 1 in a random order.
    flicker: how far the mean colour jumps and comes back, in levels for each frame.
    """

    still: float
    disorder: float
    flicker: float


def measure(frames: NDArray[np.uint8]) -> Movement:
    """Of every frame. Frames that only repeat the last one, to fill a frame rate, do not count."""
    cells = frames.reshape(len(frames), -1, 3).astype(np.float32)
    steps = np.abs(np.diff(cells, axis=0)).mean(axis=(1, 2))
    if not steps.any():
        return Movement(1.0, 0.0, 0.0)
    distinct = cells[np.r_[True, steps > 0.2 * np.quantile(steps, 0.75)]]
    return Movement(_longest_still(cells) / len(steps), _disorder(distinct), _flicker(distinct))


def _longest_still(cells: NDArray[np.float32]) -> int:
    longest = start = 0
    for number, frame in enumerate(cells):
        if np.abs(frame - cells[start]).mean(axis=1).max() > _STILL:
            start = number
        longest = max(longest, number - start)
    return longest


def _disorder(cells: NDArray[np.float32]) -> float:
    shapes = cells.mean(axis=2)
    shapes -= shapes.mean(axis=1, keepdims=True)
    neighbours = np.abs(np.diff(shapes, axis=0)).mean()
    any_two = pdist(shapes[:: 1 + len(shapes) // _MOST_COMPARED], "cityblock").mean()
    return float(neighbours / (any_two / shapes.shape[1] + 0.01))


def _flicker(cells: NDArray[np.float32]) -> float:
    """The way that the colour goes, less what a fade or a cut needs over a few frames."""
    colours = cells.mean(axis=1)
    steps = np.diff(colours, axis=0)
    span = min(4, len(steps))
    needed = np.abs(colours[span:] - colours[:-span]).sum() / span
    return float(max(0, np.abs(steps).sum() - needed) / steps.size)
