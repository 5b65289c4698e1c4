"""What a fault may know besides the output that it damages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

_COMMON_WORDS = frozenset(
    ["the", "and", "with", "for", "are", "this", "that", "from", "there", "what", "you", "make"]
)


@dataclass(frozen=True)
class Setting:
    """other: an output of the same kind for a prompt that is `unrelated` to this one.

    source: the picture that an edit began with.
    """

    rng: np.random.Generator
    prompt: str = ""
    other: Any = None
    source: Image.Image | None = None


def unrelated(prompt: str, others: Sequence[str]) -> list[int]:
    """The places of the `others` that ask for something else, those least like `prompt` first.

    Words that most of the prompts have, such as a style's or a template's, are not content.
    """
    own, theirs = _words(prompt), [_words(other) for other in others]
    usual = {word for word in own if 2 * sum(word in words for words in theirs) > len(theirs)}
    likeness = {}
    for place, words in enumerate(theirs):
        if own - words and words - own:
            shared = (own & words) - usual
            likeness[place] = len(shared) / max(1, min(len(own - usual), len(words - usual)))
    return sorted((place for place in likeness if likeness[place] < 0.5), key=likeness.__getitem__)


def _words(text: str) -> set[str]:
    """Scripts that put no space between words count by character."""
    found = re.findall(r"[\u2e80-\u9fff]|\d+|[^\W\d\u2e80-\u9fff]{3,}", text.casefold())
    return {word.removesuffix("s") for word in found if word not in _COMMON_WORDS}
