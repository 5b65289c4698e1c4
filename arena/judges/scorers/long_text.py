"""A prompt that is longer than the encoder reads, in pieces."""

import re
from collections.abc import Iterable

import numpy as np
from scipy.special import softmax

from arena.core.content import Prompt
from arena.core.findings import Finding
from arena.judges.backends.encoder import Vector
from arena.judges.panel import all_or_gravest
from arena.judges.scorers.features import Features

_PIECE_BYTES = 120  # About 25 tokens, so that a subject is not drowned by the words around it.
_UNLIKE = 0.05  # A cosine with the other pieces that is lower by so much weighs e times more.
_BREAKS = (r"[.!?;:]\s|[\n。]", r",\s|[、\uff0c]", r"\s", r".")  # The best first.


class WholePromptFeatures(Features):
    """The first set, but no prompt is cut."""

    async def text(self, prompt: Prompt, embedding: Vector) -> Vector:
        """Of a long text, half is the piece that fits the picture best, and half a mean of all.

        In that mean a piece weighs more if it is unlike the rest, since a subject would be lost
        among many words on style.
        """
        encoded = await self.encoder.text(prompt.text)
        if not encoded.cut:
            return encoded.embedding
        parts = await all_or_gravest([self.encoder.text(piece) for piece in pieces(prompt.text)])
        table = np.array([part.embedding for part in parts])
        weights = softmax(-table @ table.mean(axis=0) / _UNLIKE)
        blend: Vector = (weights @ table + table[np.argmax(table @ embedding)]) / 2
        return blend

    def findings(self, prompts: Iterable[Prompt]) -> tuple[Finding, ...]:
        return ()


def pieces(text: str) -> list[str]:
    """Halved at the best break near its middle, until each piece is short."""
    text = text.strip()
    if len(text.encode(errors="replace")) <= _PIECE_BYTES:
        return [text]
    middle = len(text) / 2
    for pattern in _BREAKS:
        ends = (found.end() for found in re.finditer(pattern, text))
        if near := [end for end in ends if abs(end - middle) < 0.8 * middle]:
            break
    cut = min(near, key=lambda end: abs(end - middle))
    return pieces(text[:cut]) + pieces(text[cut:])
