"""Reading a verdict from a reply. What is not plainly a verdict is a failure, never a guess."""

import json
import math
import re
from collections.abc import Mapping

from arena.core.errors import VerdictError
from arena.judges.vlm.chat import Reply

# Below this the model was about to say something else, such as a refusal.
MIN_LABEL_PROBABILITY = 0.01
_UNSEEN = math.log(1e-9)  # The least that a label which the server left out is given.
_LEAST = -60.0  # Servers write -9999 or -inf for a token that they ruled out.

_TIE = r"tie|tied|draw|equal|same|both|neither"
_NOUN = r"image|picture|video|model|response|output|option|assistant|answer|edit|result"
_JSON_KEYS = ("better_response", "winner", "verdict", "judgement", "judgment", "choice", "answer")
# A rationale may name a winner on each point, so the second kind counts only without the first.
_HEADINGS = (r"verdict|final answer|better[ _]response", r"winner|^answer")
_SENTENCE_END = re.compile(r"[.!](?: |$)|,? because |, (?:as|since) (?!well)")
_SECOND_THOUGHTS = re.compile(r"\b(wait|actually|correction|second thought)", re.IGNORECASE)
_DECORATION = re.compile(r"""[*`"'#()\[\]\u201c\u201d]|(?<!\w)_+|_+(?!\w)""")


def holds_label(logprobs: Mapping[str, float]) -> bool:
    """Whether the labels are likely enough at this token for their odds to mean something."""
    return _mass(logprobs) >= MIN_LABEL_PROBABILITY  # False for NaN too.


def is_lead_in(text: str) -> bool:
    """Whether this is only what some models put before a label, such as "**" or "Image"."""
    return re.fullmatch(rf"[\W_]*(?:(?:{_NOUN}|verdict)[\W_]*)?", text, re.IGNORECASE) is not None


def read_logprobs(reply: Reply, labels: tuple[str, str]) -> float:
    """The log-odds of the first label against the second, bounded where one was not seen."""
    seen = {label: max(value, _LEAST) for label, value in (reply.logprobs or {}).items()}
    if not holds_label(seen):
        raise VerdictError(
            f"The reply begins with neither {labels[0]} nor {labels[1]}. If most do so, give the "
            "rubric a `prefill` or use --protocol reasoned.",
            reply.text,
        )
    mass = _mass(seen)
    bound = math.log(1 - mass) if mass < 1 else _UNSEEN
    bound = max(_UNSEEN, min(bound, *seen.values(), 0.0 if reply.floor is None else reply.floor))
    return seen.get(labels[0], bound) - seen.get(labels[1], bound)


def read_text(text: str, labels: tuple[str, str] = ("A", "B"), *, truncated: bool = False) -> int:
    """1 if `text` chooses the first label, -1 the second, 0 a tie. Else raises VerdictError."""
    answer = text.rpartition("</think>")[2].strip()
    if not answer and not truncated:
        raise VerdictError("The reply is empty.", text)
    found = set() if "<think>" in answer else _verdicts(answer, labels, truncated)
    if len(found) > 1:
        raise VerdictError("The reply gives verdicts that contradict each other.", text)
    if not found and truncated:
        raise VerdictError(
            "The reply was cut off before its verdict. If most are, use --protocol reasoned.", text
        )
    if not found:
        raise VerdictError("The reply holds no verdict.", text)
    return found.pop()


def _mass(logprobs: Mapping[str, float]) -> float:
    return sum(math.exp(min(value, 0.0)) for value in logprobs.values())


def _verdicts(answer: str, labels: tuple[str, str], truncated: bool) -> set[int]:
    if re.match(r"<(!doctype|html|\?xml)", answer, re.IGNORECASE):
        return set()
    if opening := re.search(r'^[ \t]*(?:```(?:json)?[ \t]*)?(\{)\s*"', answer, re.MULTILINE):
        stated = _from_json(answer[opening.start(1) :], labels)
        if stated or opening.start() == 0:
            return stated
    lines = map(_plain, answer.splitlines())
    sentences = [sentence for line in lines for sentence in _SENTENCE_END.split(line) if sentence]
    if truncated and len(sentences) > 1:
        sentences[-1] = "(cut off)"  # "A" may begin "A cat".
    bracketed = _read_all(re.findall(r"\[\[([^][\n]{1,20})\]\]", answer), labels)
    for heading in _HEADINGS:
        values = re.findall(rf"(?im)\b(?:{heading})(?: is)? ?:\s*(.+)", "\n".join(sentences))
        if values and not bracketed and _read_one(values[-1], labels) is None:
            break  # The last verdict is unreadable, so an earlier one must not count.
        if announced := bracketed | _read_all(values, labels):
            return announced
    return _unannounced(sentences, labels)


def _from_json(text: str, labels: tuple[str, str]) -> set[int]:
    try:
        record, _ = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        return set()
    values = [str(value) for key, value in record.items() if key.lower() in _JSON_KEYS and value]
    return _read_all([_plain(value) for value in values], labels)


def _unannounced(sentences: list[str], labels: tuple[str, str]) -> set[int]:
    """A label that opens or closes the reply. One that heads each of two lists is no verdict."""
    closes = _read_all(sentences[-1:], labels)
    opens = _read_all(sentences[:1], labels) and not any(map(_SECOND_THOUGHTS.search, sentences))
    return _read_all(sentences, labels) if opens or closes else set()


def _read_all(values: list[str], labels: tuple[str, str]) -> set[int]:
    return {sign for value in values if (sign := _read_one(value, labels)) is not None}


def _read_one(value: str, labels: tuple[str, str]) -> int | None:
    """The verdict of a phrase that says nothing else."""
    value = value.strip(" .!")
    if re.fullmatch(rf"(?:a )?(?:{_TIE})", value, re.IGNORECASE):
        return 0
    first, second = map(re.escape, labels)
    if re.fullmatch(rf"{first} ?= ?{second}(?:=\w+)?", value, re.IGNORECASE):
        return 0
    for sign, one, other in ((1, first, second), (-1, second, first)):
        named, loser = (
            rf"(?:the )?(?:(?:{_NOUN}) )?{label}(?: (?:{_NOUN}|one))?" for label in (one, other)
        )
        forms = (
            rf"{named}(?: is (?:the )?(?:better|winner)| is better than {loser}| wins)?",
            rf"the (?:better (?:{_NOUN}|one)|answer|winner) is {named}",
            rf"{one} ?>+ ?{other}|{other} ?<+ ?{one}",
        )
        if re.fullmatch("|".join(forms), value, re.IGNORECASE):
            return sign
    return None


def _plain(line: str) -> str:
    """Without Markdown, quotes and brackets."""
    return " ".join(_DECORATION.sub("", line).split())
