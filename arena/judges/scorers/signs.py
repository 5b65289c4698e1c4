"""Features with few, named numbers, for tasks on which there are few ratings to learn from."""

import numpy as np
from PIL import Image

from arena.core.hashing import digest_bytes
from arena.judges.backends.encoder import Vector
from arena.judges.panel import all_or_gravest
from arena.judges.scorers.long_text import WholePromptFeatures

SIDE = 224  # Of the squares that the encoder reads.
# A picture that is near to all of these is near to any prompt.
_ANY_TEXTS = (
    "a photo", "a video frame", "a picture of something", "a blurry picture", "an abstract picture",
    "a person", "an animal", "a landscape", "food", "a room", "a vehicle", "a street",
)  # fmt: skip


class SignFeatures(WholePromptFeatures):
    """The `measures`, the `signs`, and what the encoder gave.

    A sign of a fault is 0 for a sound output and 1 where the fault is plain. Only detectors read
    the signs, since people's ratings seldom meet the faults.
    """

    layers: tuple[int, ...] = ()
    measures: tuple[str, ...]
    signs: tuple[str, ...]

    async def any_text(self) -> Vector:
        """A picture's fit is its cosine with the prompt, less that with this."""
        encoded = await all_or_gravest(map(self.encoder.text, _ANY_TEXTS))
        return np.asarray(np.mean([each.embedding for each in encoded], axis=0))

    async def encoded(self, picture: Image.Image) -> Vector:
        """Of a frame or a crop, which is known by its pixels."""
        return await self.encoder.picture(digest_bytes(picture.tobytes()), picture.copy)

    async def basis(self, table: Vector) -> tuple[Vector, Vector]:
        named = len(self.measures) + len(self.signs)
        spread = table.std(axis=0) * np.sqrt(table.shape[1])
        units = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6)
        units[:named] = 0
        return np.eye(len(self.measures), table.shape[1], dtype=np.float32), units


def ramp(value: float, sound: float, plain: float) -> float:
    """From 0 at `sound` to 1 at `plain`, and level beyond, so that no quirk counts there."""
    return float(np.clip((value - sound) / (plain - sound), 0, 1))
