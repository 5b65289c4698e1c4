"""Checks that a server answers with the right model, and that the model gets the whole question."""

import asyncio
import io
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import cache

from PIL import Image

from arena.core.hashing import digest_bytes
from arena.core.images import Picture
from arena.judges.backends.server.wire import pictures
from arena.judges.vlm.chat import Question

_DATE = r"[-_@](?:\d{4}-\d\d-\d\d|\d{8}|\d\d-\d\d|\d\d-\d{4}|\d{3,4})$"
_PADDING = "This line only checks that the start of the message arrives."
_SMALLEST_CONTEXT = 256

_Count = Callable[[Question], Awaitable[int | None]]


def is_another_model(named: str, asked: str, listed: Mapping[str, str] | None) -> bool:
    """Whether the first reply's name shows that `asked` did not answer.

    `listed` maps the server's names to their weights. A name that it does not list is a deployment
    or an alias, and can stand for anything. With None, every name is a model's own.
    """
    if _stem(named) == _stem(asked) or "latest" in asked:
        return False
    if listed is None:
        return True
    own = listed.get(asked) or listed.get(f"models/{asked}")  # As Gemini lists them.
    if own is None:
        return False
    if re.search(_DATE, named):
        return _stem(named) in {_stem(name) for name, weights in listed.items() if weights != own}
    return listed.get(named) != own and _stem(named) != _stem(own)


def _stem(model: str) -> tuple[str, ...]:
    """Its words, less its maker, its date and the endings that services add.

    Their order is not kept, but for the numbers': claude-sonnet-4.5 answers as claude-4.5-sonnet.
    """
    name = re.sub(r":[a-z]+$", "", model.lower().rstrip("/").rpartition("/")[2])
    words = re.split(r"[-.]", re.sub(_DATE, "", name))
    numbers = [word for word in words if word.isdigit() and word != "0"]
    others = {word for word in words if not word.isdigit()} - {"latest", "preview", "exp", "gguf"}
    return (*sorted(others), *numbers)


@cache
def placement_probe() -> Question:
    """Two words with a picture between them."""
    file = io.BytesIO()
    Image.new("RGB", (64, 64)).save(file, "JPEG")
    return Question(("left", Picture(digest_bytes(file.getvalue()), file.getvalue()), "right"))


def moves_pictures(rendered: str) -> bool:
    """Whether the probe's words ended up side by side, in its tokens' text."""
    return re.search(r"left(?:\s|\u010a|\u2581|<0x0A>)*right", rendered) is not None


def labels_pictures(question: Question) -> bool:
    """Whether there is text between two of its pictures, whose place therefore matters."""
    kinds = "".join("t" if isinstance(part, str) else "p" for part in question.content)
    return re.search("pt+p", kinds) is not None


class InputCheck:
    """Finds out from token counts whether a server cuts questions short to fit its context.

    If a count is low enough to allow that, the question is sent again with a line added at its
    start, and again without its first picture. A count that stays the same shows a part that never
    reached the model. Only a question larger than any found whole is checked.
    """

    def __init__(self) -> None:
        self._whole = 0.0
        self._lost: str | None = None
        self._lock = asyncio.Lock()

    async def lost(
        self, question: Question, tokens: int, count: _Count, *, hosted: bool
    ) -> str | None:
        """What was dropped from a question that was counted at `tokens`, if anything."""
        least, most = _plausible_tokens(question)
        # A hosted service refuses what does not fit, and would bill every check.
        low = tokens < least or (not hosted and _SMALLEST_CONTEXT < tokens < most)
        if not (tokens and low):
            return None
        async with self._lock:
            if most > self._whole and not self._lost:
                self._lost = await _missing_part(question, tokens, count)
                if not self._lost:
                    self._whole = most
                elif await count(Question(("Hello",))) == tokens:
                    self._lost, self._whole = None, float("inf")  # Its counts mean nothing.
        return self._lost if most > self._whole else None


async def _missing_part(question: Question, tokens: int, count: _Count) -> str | None:
    content = question.content
    if await count(replace(question, content=(_PADDING, *content))) == tokens:
        return "the start of the message"
    if shown := pictures(question):
        place = content.index(shown[0])
        if await count(replace(question, content=content[:place] + content[place + 1 :])) == tokens:
            return "some of the images"
    return None


def _plausible_tokens(question: Question) -> tuple[float, float]:
    """The fewest tokens that any model makes of this question, and what nearly all stay under."""
    letters = sum(len(part.encode()) for part in question.content if isinstance(part, str))
    least, most = letters / 10, letters / 3
    for picture in pictures(question):
        width, height = Image.open(io.BytesIO(picture.jpeg)).size
        least += 64 if min(width, height) >= 224 else 0
        most += max(800, width * height / 700)
    return least, most
