"""How many tokens a message takes, guessed from its sizes and the model's name."""

import math
import re
from collections.abc import Callable, Iterable

from arena.core.content import Part

_CHAT_MARKUP = 10
_BYTES_A_TOKEN = 4


def _patches(side: int, most: float = math.inf, factor: float = 1.0) -> Callable[[int, int], float]:
    return lambda w, h: factor * min(most, math.ceil(w / side) * math.ceil(h / side)) + 2


def _tiles(base: int, each: int) -> Callable[[int, int], float]:
    """Squares of 512 pixels, once the image fits 2048 and its shorter side 768."""

    def tokens(width: int, height: int) -> float:
        scale = min(1, 2048 / max(width, height), 768 / min(width, height))
        return base + each * math.ceil(width * scale / 512) * math.ceil(height * scale / 512)

    return tokens


def _crops(width: int, height: int) -> float:
    """Gemini 2 cuts any image over 384 pixels into squares of two thirds of its shorter side."""
    if max(width, height) <= 384:
        return 258
    side = max(1, int(min(width, height) / 1.5))
    return 258 * math.ceil(width / side) * math.ceil(height / side)


# An image's tokens, by its maker's published rule. The first that matches the model's name counts.
_IMAGE_TOKENS: dict[str, Callable[[int, int], float]] = {
    r"gpt-4o-mini": _tiles(2833, 5667),
    r"gpt-4.1-nano": _patches(32, 1536, 2.46),
    r"gpt-4.1-mini|o4-mini": _patches(32, 1536, 1.62),
    r"gpt-5-nano": _patches(32, 1536, 1.5),
    r"gpt-5-mini|gpt-5\.[2-9]|gpt-[6-9]": _patches(32, 2500, 1.2),
    r"gpt-5": _tiles(70, 140),
    r"gpt-4|\bo[13]\b": _tiles(85, 170),
    r"gemini-[12]": _crops,
    r"gemini": lambda w, h: 1120,
    r"claude": lambda w, h: min(w * h / 750, 1600),
    r"gemma": lambda w, h: 260,
    r"smolvlm": lambda w, h: 67,
    r"qwen3": _patches(32),
    r"": _patches(28),
}


def guess_tokens(model: str, parts: Iterable[Part], *, max_side: int, frames: int) -> int:
    """Reads no file, so it is quick enough for every call."""
    of_image = next(rule for name, rule in _IMAGE_TOKENS.items() if re.search(name, model.lower()))
    tokens = float(_CHAT_MARKUP)
    for part in parts:
        if isinstance(part, str):
            tokens += len(part.encode(errors="replace")) / _BYTES_A_TOKEN
        else:
            scale = min(1, max_side / max(part.width, part.height, 1))
            size = (max(1, round(side * scale)) for side in (part.width, part.height))
            tokens += of_image(*size) * (frames if part.kind == "video" else 1)
    return round(tokens)
