"""What a selection returns."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class BracketMatch:
    """Two candidates, by index, and how their match ended.

    share: a's part of the win, from 0 to 1. None if the judge failed; `error` then says why.
    margin: a's lead in log-odds, where the judge gives them.
    winner: who went on. After a tie or a failure, the judge did not choose it.
    """

    round: int
    a: int
    b: int
    winner: int
    share: float | None
    margin: float | None = None
    error: str | None = None

    @property
    def loser(self) -> int:
        return self.b if self.winner == self.a else self.a

    @property
    def decided(self) -> bool:
        """Whether the judge preferred the winner."""
        return self.share not in (None, 0.5)


@dataclass(frozen=True)
class Selection(Generic[T]):
    """The best of some candidates, and how it was found.

    top: the best candidates, as many as were asked for: the caller's own objects.
    order: every candidate's index, best first. Below `top`, a knockout only estimates it.
    bracket: the matches. Identical candidates enter once, and a pointwise judge plays none.
    scores: by index, what `order` rests on, or None where nothing is known: a pointwise score,
        a round robin's win rate, or a knockout's log-odds behind the winner.
    terms: by index, the named parts of the score, where the judge gives any.
    tied: whether the judge found a different candidate just as good as the winner.
    calls: judge calls made. Verdicts found in a database are free.
    errors: why each failed match or score did; there are any only with on_failure="skip".
    settings: judge, method, seed and, for a stream, why it stopped.
    notes: what to know before relying on the result.
    cost: in dollars, where a price is known. Of several prompts, only the sum is known.
    id, names: the prompt's id and, where the candidates are files, their names by index.
    """

    top: tuple[T, ...] = field(repr=False)
    order: tuple[int, ...]
    bracket: tuple[BracketMatch, ...] = field(repr=False)
    scores: tuple[float | None, ...] = field(repr=False)
    terms: tuple[Mapping[str, float], ...] = field(repr=False)
    tied: bool
    calls: int
    errors: tuple[str, ...] = field(repr=False)
    settings: Mapping[str, Any] = field(repr=False)
    notes: tuple[str, ...] = ()
    cost: float | None = field(default=None, repr=False, compare=False)
    id: str = field(default="", repr=False)
    names: tuple[str, ...] = field(default=(), repr=False)

    @property
    def best(self) -> T:
        """The winner, as it was given."""
        return self.top[0]

    @property
    def index(self) -> int:
        """The winner's place among the candidates, from 0."""
        return self.order[0]

    @property
    def failed(self) -> int:
        return len(self.errors)

    def to_dict(self) -> dict[str, Any]:
        """As JSON values. Candidates go by index; files go by name, and are listed best first."""
        shown = self.order if self.names else range(len(self.order))
        record: dict[str, Any] = {
            "scores": [self.scores[index] for index in shown],
            "terms": [dict(self.terms[index]) for index in shown],
            "bracket": [asdict(match) for match in self.bracket],
            "tied": self.tied,
            "calls": self.calls,
            "failed": self.failed,
            "cost": self.cost,
            "settings": dict(self.settings),
            "notes": list(self.notes),
        }
        if not self.names:
            return {"index": self.index, "order": list(self.order), **record}
        if self.errors:  # A pick that rests on chance must not be copied into a data set.
            unpicked = {"id": self.id, "best": None, "ranking": list[str]()}
            return {**unpicked, "calls": self.calls, "error": self.errors[0]}
        ranking = [self.names[index] for index in self.order]
        for match in record["bracket"]:
            match.update({side: self.names[match[side]] for side in ("a", "b", "winner")})
        return {"id": self.id, "best": ranking[0], "ranking": ranking, **record}

    def to_pandas(self) -> "pd.DataFrame":
        """A row per candidate, best first: `rank`, `candidate` (its index), `score`, any terms."""
        import pandas as pd

        rows = [
            {"rank": rank, "candidate": index, "score": self.scores[index], **self.terms[index]}
            for rank, index in enumerate(self.order, 1)
        ]
        return pd.DataFrame(rows).astype({"score": float})


class Selections(list[Selection[Any]]):
    """A list with a selection for each prompt. `cost` and `notes` are those of the whole."""

    def __init__(
        self,
        each: Iterable[Selection[Any]] = (),
        cost: float | None = None,
        notes: tuple[str, ...] = (),
    ) -> None:
        super().__init__(each)
        self.cost, self.notes = cost, notes

    @property
    def calls(self) -> int:
        return sum(each.calls for each in self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "picks": [each.to_dict() for each in self],
            "failed": sum(bool(each.errors) for each in self),
            "calls": self.calls,
            "cost": self.cost,
            "notes": list(self.notes),
        }
