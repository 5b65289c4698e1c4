"""A prompt that is longer than the encoder reads, in pieces."""

import re

import numpy as np

from arena.judges.backends.encoder import Encoder, Vector
from arena.judges.panel import all_or_gravest

_PIECE_BYTES = 120  # About 25 tokens, so that a subject is not drowned by the words around it.
_BREAKS = (r"[.!?;:]\s|[\n。]", r",\s|[、\uff0c]", r"\s", r".")  # The best first.


async def whole_text(encoder: Encoder, text: str, embedding: Vector) -> Vector:
    """The text's embedding, to set beside a picture's `embedding`.

    Of a long text, half is the mean of its pieces, so that each counts. The other half is the piece
    that fits the picture best, since a subject would be lost among many words on style.
    """
    encoded = await encoder.text(text)
    if not encoded.cut:
        return encoded.embedding
    parts = await all_or_gravest([encoder.text(piece) for piece in pieces(text)])
    table = np.array([part.embedding for part in parts])
    blend: Vector = (table.mean(axis=0) + table[np.argmax(table @ embedding)]) / 2
    return blend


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
