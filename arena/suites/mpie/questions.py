"""Count and Instruction: short questions about one image, put to any VLM."""

import asyncio
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from arena.core import images
from arena.core.content import Prompt
from arena.core.errors import InputError, VerdictError
from arena.core.hashing import digest_json
from arena.core.media import Media
from arena.judges.runner import Asker
from arena.judges.vlm.chat import Reply
from arena.suites.mpie.cache import Cache
from arena.suites.mpie.expectations import NUMBERS
from arena.suites.mpie.formulas import ANSWERS, SUBTYPE_WEIGHTS
from arena.suites.mpie.pack import PORTRAIT

_MAX_SIDE = 1024
_MAX_TOKENS = 16
_PLAIN_SUBTYPE = "asymm"  # Questions without a subtype share one, so they count equally.

_COUNT = "How many people are in this image, children included? Answer with a number."
_CHECK = "{question}\nAnswer from what the image shows, with one word: yes, partial or no."
_WHO = "This description says who is who, and may be wrong about all else: {text}\n\n"
_WHOLE = "Does the image show this? {text}"


class Check(NamedTuple):
    """A question, and whether the answer should be yes."""

    text: str
    subtype: str
    wants_yes: bool = True


@dataclass(frozen=True)
class Ask:
    """One call. `read` turns its reply into a number, or raises VerdictError."""

    image: Media
    text: str
    read: Callable[[str, bool], float]

    @property
    def key(self) -> str:
        return digest_json([self.image.digest, self.text])


class KeptAnswers:
    """A VLM's answers, kept by model, image and wording. An unreadable reply is not kept."""

    def __init__(self, asker: Asker, cache: Cache, max_side: int | None = None) -> None:
        self._asker, self._cache, self._max_side = asker, cache, max_side or _MAX_SIDE
        settings = [asker.model, dict(asker.settings), images.ENCODING, self._max_side]
        self._maker = f"mesh-answers-{digest_json(settings)}"

    def preload(self, asks: Iterable[Ask]) -> None:
        self._cache.preload(self._maker, (ask.key for ask in asks))

    async def answer(self, ask: Ask) -> float:
        if stored := await asyncio.to_thread(self._cache.get, self._maker, ask.key):
            return ask.read(*json.loads(stored))

        def read(reply: Reply) -> tuple[float, bytes]:
            said = reply.text, reply.truncated
            return ask.read(*said), json.dumps(said).encode()

        value, kept = await self._asker.ask(
            (ask.image, ask.text), read, max_tokens=_MAX_TOKENS, max_side=self._max_side
        )
        await asyncio.to_thread(self._cache.put, self._maker, ask.key, kept)
        return value


def ask_count(image: Media) -> Ask:
    """The VLM is not told how many are expected, since it would tend to agree."""
    return Ask(image, _COUNT, read_count)


def ask_check(image: Media, check: Check, prompt: Prompt) -> Ask:
    who = _WHO.format(text=prompt.text) if PORTRAIT.search(check.text) else ""
    return Ask(image, who + _CHECK.format(question=check.text), read_answer)


def whole_prompt(prompt: Prompt) -> list[Check]:
    """What is asked where nobody has written questions."""
    return [Check(_WHOLE.format(text=prompt.text), _PLAIN_SUBTYPE)]


def read_checks(given: Any, prompt_id: str) -> list[Check]:
    """From a list of texts or of MPIE's question objects, the same as JSON, or a text a line."""
    wrong = InputError(
        f"The questions of {prompt_id} cannot be read. Give a list of texts, or of objects with "
        "`q` and, if you like, `subtype` and `gold_a` (yes or no)."
    )
    if isinstance(given, str):
        try:
            given = json.loads(given) if given.lstrip().startswith("[") else given.splitlines()
        except ValueError:
            raise wrong from None
    if not isinstance(given, list | tuple | None):
        raise wrong
    checks = []
    for item in given or ():
        fields = item if isinstance(item, dict) else {"q": item}
        text, gold = fields.get("q"), str(fields.get("gold_a") or "yes").strip().lower()
        if not isinstance(text, str) or gold not in ("yes", "no"):
            raise wrong
        subtype = str(fields.get("subtype") or _PLAIN_SUBTYPE)
        # The other subtypes, such as the scenery, are no part of the score.
        if text.strip() and subtype in SUBTYPE_WEIGHTS:
            checks.append(Check(text.strip(), subtype, gold == "yes"))
    return checks


def read_count(reply: str, truncated: bool = False) -> float:
    """The one number in the reply's first sentence."""
    words = _opening(reply, truncated)
    spelled = re.sub(r"\bno (?:one|people)\b|\bnobody\b|\bnone\b", "0", " ".join(words)).split()
    numbers = {int(word) for word in spelled if word.isdecimal()}
    numbers |= {NUMBERS.index(word) for word in spelled if word in NUMBERS}
    beyond = any(word.endswith(("ty", "teen", "hundred", "dozen")) for word in words)
    if len(numbers) != 1 or beyond:
        raise VerdictError(f"The reply {reply[:80]!r} does not give one number of people.", reply)
    return numbers.pop()


def read_answer(reply: str, truncated: bool = False) -> float:
    """1, 0.5 or 0 for a reply that opens with yes, partial or no."""
    words = [
        {"partially": "partial", "partly": "partial"}.get(w, w) for w in _opening(reply, truncated)
    ]
    if words[:1] == ["answer"]:
        del words[0]
    # "No, he is not" is an answer; "No image was given" is not.
    alone = len(words) == 1 or re.search(r"(?i)^\W*(answer\W+)?\w+\W*[,:;-]", spoken(reply))
    if not (words and words[0] in ANSWERS and alone) or set(words) >= set(ANSWERS):
        raise VerdictError(f"The reply {reply[:80]!r} is not yes, partial or no.", reply)
    return ANSWERS[words[0]]


def _opening(reply: str, truncated: bool) -> list[str]:
    """The words of the first sentence, less one that was cut off: "1" may have begun "12"."""
    first, *rest = re.split(r"[.!?](?!\d)|\n", spoken(reply).lower(), maxsplit=1)
    words = re.findall(r"[^\W_]+", first)
    return words[:-1] if truncated and not rest else words


def spoken(reply: str) -> str:
    """The reply without its thoughts."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()
