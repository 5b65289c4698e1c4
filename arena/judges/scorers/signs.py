"""Features with few, named numbers, for tasks on which there are few ratings to learn from."""

import numpy as np

from arena.judges.backends.encoder import Vector
from arena.judges.scorers.long_text import WholePromptFeatures


class SignFeatures(WholePromptFeatures):
    """The `measures`, the `signs`, and an embedding.

    A sign of a fault is 0 for a sound output and 1 where the fault is plain. Only detectors read
    the signs, since people's ratings seldom meet the faults.
    """

    layers = ()
    measures: tuple[str, ...]
    signs: tuple[str, ...]

    async def basis(self, table: Vector) -> tuple[Vector, Vector]:
        named = len(self.measures) + len(self.signs)
        units = np.zeros(table.shape[1], np.float32)
        units[named:] = 1
        return np.eye(len(self.measures), table.shape[1], dtype=np.float32), units


def ramp(value: float, sound: float, plain: float) -> float:
    """From 0 at `sound` to 1 at `plain`, and level beyond, so that no quirk counts there."""
    return float(np.clip((value - sound) / (plain - sound), 0, 1))
