"""The features of a picture that was made from a prompt."""

import asyncio
from collections.abc import Iterable

import numpy as np

from arena.core.content import Output, Prompt
from arena.core.findings import Finding
from arena.core.images import load_image
from arena.judges.backends.encoder import Vector
from arena.judges.scorers import grain
from arena.judges.scorers.features import Features
from arena.judges.scorers.long_text import whole_text


class WholePromptFeatures(Features):
    """The first set, but no prompt is cut."""

    async def text(self, prompt: Prompt, embedding: Vector) -> Vector:
        return await whole_text(self.encoder, prompt.text, embedding)

    def findings(self, prompts: Iterable[Prompt]) -> tuple[Finding, ...]:
        return ()


class GrainFeatures(WholePromptFeatures):
    """With the statistics of the pixels, for detectors alone: they give a generator away."""

    async def of(self, judge: str, prompt: Prompt, output: Output) -> Vector:
        encoded = await super().of(judge, prompt, output)
        pixels = await asyncio.to_thread(lambda: grain.statistics(load_image(output.media[0])))
        return np.concatenate([encoded, pixels])
