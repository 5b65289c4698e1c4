"""The features of a picture that was made from a prompt."""

import asyncio

import numpy as np

from arena.core.content import Output, Prompt
from arena.core.images import load_image
from arena.core.media import Media
from arena.judges.backends.encoder import Vector
from arena.judges.scorers import grain, lettering, reader
from arena.judges.scorers.features import USUAL_COSINE
from arena.judges.scorers.long_text import WholePromptFeatures

_ADDED = grain.COUNT + 3


class ImageFeatures(WholePromptFeatures):
    """The encoder's features, and then these.

    - The statistics of the pixels.
    - The sign of a caption, and the share of the words asked for that are there.
    - For a long prompt, the cosine again. Its pieces dilute it, so it needs a greater weight.
    """

    async def of(self, judge: str, prompt: Prompt, output: Output) -> Vector:
        encoded = await super().of(judge, prompt, output)
        statistics, rows = await asyncio.to_thread(self.look, output.media[0])
        words = lettering.caption(prompt.text, rows), lettering.asked_words(prompt.text, rows)
        is_long = (await self.encoder.text(prompt.text)).cut
        again = encoded[0] - USUAL_COSINE if is_long else 0
        return np.concatenate([encoded, statistics, words, [again]], dtype=np.float32)

    def look(self, media: Media) -> tuple[Vector, list[str]]:
        image = load_image(media)
        return grain.statistics(image), reader.read(image)

    async def basis(self, table: Vector) -> tuple[Vector, Vector]:
        """Ratings are not fitted on the pixels, which give a generator away."""
        directions, units = await super().basis(table[:, :-_ADDED])
        return np.pad(directions, ((0, 0), (0, _ADDED))), np.pad(units, (0, _ADDED))
