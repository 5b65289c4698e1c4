"""Faults in a part of an edit, which a vector for the whole picture averages away.

A probe is a direction among the features of the encoder's patches. It answers where a patch has
gained a fault since the source. `benchmarks.edit_probes` fits them.
"""

from functools import cache
from math import isqrt
from pathlib import Path

import numpy as np
from scipy import ndimage

from arena.judges.backends.encoder import Vector

WEIGHTS = Path(__file__).with_name("heads") / "probes.npy"
FAULTS = ("unasked_change", "caption", "outside_damage")
_WINDOW = 3  # Patches a side. A lone patch answers by chance.


@cache
def shipped() -> Vector:
    """A column for each fault, scaled so that nearly all sound edits stay below 1."""
    return np.asarray(np.load(WEIGHTS), np.float32)


def strongest(answers: Vector) -> Vector:
    """For each fault, the highest mean answer in a window. `answers` is patches by faults."""
    side = isqrt(len(answers))
    means = ndimage.uniform_filter(answers.reshape(side, side, -1), _WINDOW, axes=(0, 1))
    return np.asarray(means.max(axis=(0, 1)))
