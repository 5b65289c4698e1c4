"""Pairs that people have chosen between, and what a judge said of the same pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from arena.core.content import Part, Task
from arena.core.verdicts import Verdict, verdict_of_scores

# A Path is a file that is checked only if a live judge needs it: stored verdicts need no images.
Piece = Part | Path
Choice = Literal["a", "b", "tie"]


@dataclass(frozen=True, slots=True)
class Side:
    """One output of a pair. `model` is empty where the file does not say.

    `rating` is people's own score of it, where their choices come from scores.
    """

    model: str
    pieces: tuple[Piece, ...]
    sample: str = ""
    rating: float | None = None

    @property
    def length(self) -> int:
        return sum(len(piece) for piece in self.pieces if isinstance(piece, str))

    @property
    def images(self) -> int:
        return sum(not isinstance(piece, str) for piece in self.pieces)


@dataclass(frozen=True, slots=True)
class Pair:
    """A match and people's choice, which is None if they have made none yet.

    Pairs with the same `prompt_id` share a prompt. `task` is set where the file names it, and
    `columns` is the rest of the prompt's row.
    """

    id: str
    prompt_id: str
    prompt: tuple[Piece, ...]
    a: Side
    b: Side
    chosen: Choice | None
    task: Task | None = None
    columns: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, slots=True)
class Judgement:
    """A judge's votes on one pair, with `a` shown first and with `b` shown first.

    A failed vote is None, and a pointwise judge's votes are its scores of `a` and of `b`.
    `stated` keeps a file's first word in each order, since MMRB2 scores the very string.
    """

    forward: tuple[Verdict | None, ...] = ()
    reverse: tuple[Verdict | None, ...] = ()
    stated: tuple[str, str] | None = None


@dataclass(frozen=True)
class Opinion:
    """One judge's judgements, by the pair's id. `tie` is what `verdicts.tie_of` gives."""

    judge: str
    judgements: Mapping[str, Judgement] = field(default_factory=dict)
    pointwise: bool = False
    tie: float = 0

    def as_verdicts(self, pair: str) -> Judgement:
        """A pair's votes as verdicts for the first position, also where they are scores."""
        judgement = self.judgements.get(pair, Judgement())
        if not self.pointwise:
            return judgement
        sides = list(zip(judgement.forward, judgement.reverse, strict=False))
        forward = tuple(_gap(a, b, self.tie) for a, b in sides)
        return Judgement(forward, tuple(_gap(b, a, self.tie) for a, b in sides))


def word(verdict: Verdict | None) -> str:
    """The position that a verdict names, as MMRB2 writes it. A failure is empty."""
    if verdict is None:
        return ""
    return "A" if verdict.log_odds > 0 else "B" if verdict.log_odds < 0 else "tie"


def _gap(first: Verdict | None, second: Verdict | None, tie: float) -> Verdict | None:
    return None if first is None or second is None else verdict_of_scores(first, second, tie)
