"""What the pixels say of a clip: whether it moves, in order, and with a steady light."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

SIDE = 56  # Of the frames that are measured.
_STILL = 6  # In levels of 255. A codec moves a cell of a still picture by less.
_MOST_COMPARED = 64


class Movement(NamedTuple):
    """still: the longest share of the clip in which nothing moves.

    disorder: how far apart neighbouring frames are, over any two. It is 1 in a random order.
    flicker: how far the mean colour jumps and comes back, in levels for each frame.
    jitter: the share of each frame's change that the next frame takes back. Motion goes on.
    reach: how much the picture changes in a quarter of the clip, in levels.
    """

    still: float
    disorder: float
    flicker: float
    jitter: float
    reach: float


def measure(frames: NDArray[np.uint8]) -> Movement:
    """Of every frame. Frames that only repeat the last one, to fill a frame rate, do not count."""
    fine = frames.astype(np.float32)
    steps = np.abs(np.diff(fine, axis=0)).mean(axis=(1, 2, 3))
    if not steps.any():
        return Movement(1.0, 0.0, 0.0, 0.0, 0.0)
    distinct = np.r_[True, steps > 0.2 * np.quantile(steps, 0.75)]
    halved = fine.reshape(-1, SIDE // 2, 2, SIDE // 2, 2, 3).mean(axis=(2, 4))
    cells = halved.reshape(len(frames), -1, 3)
    return Movement(
        still=_longest_still(cells) / len(steps),
        disorder=_disorder(cells[distinct]),
        flicker=_flicker(cells[distinct]),
        jitter=_jitter(fine[distinct]),
        reach=_reach(fine[distinct]),
    )


def _longest_still(cells: NDArray[np.float32]) -> int:
    longest = start = 0
    for number, frame in enumerate(cells):
        if np.abs(frame - cells[start]).mean(axis=1).max() > _STILL:
            start = number
        longest = max(longest, number - start)
    return longest


def _disorder(cells: NDArray[np.float32]) -> float:
    shapes = _shapes(cells)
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


def _jitter(frames: NDArray[np.float32]) -> float:
    steps = np.diff(frames, axis=0)
    if len(steps) < 2:
        return 0.0
    one, following = steps[:-1], steps[1:]
    taken_back = np.minimum(np.abs(one), np.abs(following)) * (one * following < 0)
    return float(taken_back.mean() / (np.abs(steps).mean() + 1))  # A codec's noise is no jitter.


def _reach(frames: NDArray[np.float32]) -> float:
    shapes, span = _shapes(frames), max(1, len(frames) // 4)
    return float(np.abs(shapes[span:] - shapes[:-span]).mean())


def _shapes(frames: NDArray[np.float32]) -> NDArray[np.float32]:
    """A row of brightness for each frame, less its mean, so that a change of light is no motion."""
    rows = frames.mean(axis=-1).reshape(len(frames), -1)
    return np.asarray(rows - rows.mean(axis=1, keepdims=True))
