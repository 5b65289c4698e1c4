"""The interface between a VLM judge and the back end that runs its model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from arena.core.images import Picture
from arena.core.usage import FREE, NO_USAGE, Price, Usage


@dataclass(frozen=True, slots=True)
class Question:
    """One user message. Users' text in it has already been made harmless.

    prefill: the words that the reply is made to start with.
    labels: the answers whose log-probabilities are wanted at the first generated token.
    affinity: questions with the same value share images, so they belong on one replica.
    """

    content: tuple[str | Picture, ...]
    prefill: str = ""
    labels: tuple[str, ...] = ()
    max_tokens: int = 1
    temperature: float = 0.0
    affinity: str = ""


@dataclass(frozen=True, slots=True)
class Reply:
    """What the model said, without the prefill.

    logprobs: for each label that was seen, its log-probability summed over `spellings`. None if no
        labels were asked for or the back end gives no log-probabilities.
    floor: no label absent from `logprobs` is likelier than this.
    truncated: it stopped at its limit of tokens.
    thought: the model thought first, in the open or not. Such thought is left out of `text`.
    """

    text: str
    logprobs: Mapping[str, float] | None = None
    floor: float | None = None
    truncated: bool = False
    usage: Usage = NO_USAGE
    thought: bool = False


class Chat(Protocol):
    """A vision-language model. Cheap to make: weights and servers start at the first `ask`.

    `ask` raises VerdictError when this call failed and JudgeError when every call will. It may be
    awaited from several event loops in turn. `settings` goes into the judge's fingerprint.
    """

    model: str
    settings: Mapping[str, Any]
    concurrency: int
    price: Price | None = FREE

    async def ask(self, question: Question) -> Reply: ...

    def build(self) -> dict[str, str]:
        """See `BaseJudge.build`."""
        return {}

    def operations(self, pictures: float, tokens: float) -> float:
        """See `BaseJudge.operations`."""
        return 0.0

    async def count_tokens(self, question: Question) -> int | None:
        """The tokens of a question, if they can be counted without answering it."""
        return None

    def close(self) -> None: ...


def spellings(label: str) -> tuple[str, ...]:
    """The ways a model may begin this answer. Back ends sum those that are one token long."""
    # A lower-case "a" is far more often the article than the label.
    cases = [label] if len(label) == 1 else [label, label.lower(), label.capitalize()]
    return tuple(dict.fromkeys(space + case for case in cases for space in ("", " ")))
