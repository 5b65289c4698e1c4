"""What a comparison of two rankings finds."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from arena.core.plain import Result
from arena.ranking.results import notebook_html

Interval = tuple[float, float]

SURE = 0.9  # The share of a win from which a judge counts as sure.


@dataclass(frozen=True)
class Placing:
    """A model that both sides rate. Ranks are among the shared models; tied ones share the mean."""

    model: str
    name_in_b: str
    rating_a: float
    rating_b: float
    interval_a: Interval | None
    interval_b: Interval | None
    rank_a: float
    rank_b: float


@dataclass(frozen=True)
class Dispute:
    """A match in which `a` put `preferred` ahead of `other`, and `b` did the opposite.

    A side of battles gives the share of the win of the output that it chose. A side of scores gives
    those of `preferred` and `other`, in that order.
    """

    prompt: str
    preferred: str
    other: str
    share_a: float | None
    scores_a: tuple[float, float] | None
    share_b: float | None
    scores_b: tuple[float, float] | None
    preferred_sample: str = ""
    other_sample: str = ""


@dataclass(frozen=True)
class Comparison(Result):
    """Source `a` against the reference `b`. Intervals are at 95%; what is undefined is None.

    n: the models behind `spearman` and `kendall`; `models` has them, furthest apart first.
    unmatched: the names with no partner, which are `only_a` and `only_b`.
    suggestions: for an unmatched name of `a`, unmatched names of `b` that look like it.
    pair_accuracy: of the `pairs` matches that `a` judged and `b` does not tie, the share ordered
        the same way, each of `a`'s `ties` counting half. `reference_ties` counts the others.
    sure, sure_disputed: the `pairs` where `a` gave one output 90% of the win or more, and those of
        them that `b` orders the other way. None where `a` holds scores.
    disputes: up to 100 matches ordered differently, those where both sides are surest first.
    group: numbers the sets of models where battles do not link them all.
    categories: a comparison for each value of the column that `by` named.
    """

    a: str
    b: str
    n: int
    spearman: float | None = None
    spearman_interval: Interval | None = None
    kendall: float | None = None
    kendall_interval: Interval | None = None
    pair_accuracy: float | None = None
    pair_accuracy_interval: Interval | None = None
    pairs: int = 0
    reference_ties: int = 0
    sure: int | None = None
    sure_disputed: int | None = None
    group: int | None = None
    unmatched: tuple[str, ...] = ()
    only_a: tuple[str, ...] = ()
    only_b: tuple[str, ...] = ()
    suggestions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    models: tuple[Placing, ...] = field(default=(), repr=False)
    disputes: tuple[Dispute, ...] = field(default=(), repr=False)
    categories: Mapping[str, "Comparison"] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()
    ties: int = 0

    def to_dict(self) -> dict[str, Any]:
        """The keys about single matches are there only where both sides have some in common."""
        result = super().to_dict()
        absent = () if self.pair_accuracy is not None else _PER_MATCH
        return {key: value for key, value in result.items() if key not in absent}

    def to_pandas(self) -> pd.DataFrame:
        """A row per shared model."""
        return pd.DataFrame(map(asdict, self.models), columns=[f.name for f in fields(Placing)])


_PER_MATCH = (
    "pair_accuracy", "pair_accuracy_interval", "pairs", "reference_ties", "sure", "sure_disputed",
    "disputes", "ties",
)  # fmt: skip
_ESTIMATES = ("spearman", "kendall", "pair_accuracy")


@dataclass(frozen=True)
class Comparisons:
    """Each source against each later one. `notes` say how the sources were read."""

    comparisons: tuple[Comparison, ...]
    by: str | None = None
    notes: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Comparison]:
        return iter(self.comparisons)

    def __len__(self) -> int:
        return len(self.comparisons)

    def __getitem__(self, index: int) -> Comparison:
        return self.comparisons[index]

    @property
    def all_notes(self) -> list[str]:
        """Those of every comparison as well, each once."""
        return list(dict.fromkeys([*(note for each in self for note in each.notes), *self.notes]))

    def _repr_html_(self) -> str:
        return notebook_html(self.to_pandas().round(3), self.all_notes)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        found = [comparison.to_dict() for comparison in self]
        return {"comparisons": found, "by": self.by, "notes": list(self.notes)}

    def to_pandas(self) -> pd.DataFrame:
        """A row per comparison, and with `by` one more for each of its categories."""
        rows = []
        for whole in self:
            for category, part in [(None, whole), *whole.categories.items()]:
                row: dict[str, Any] = {"a": part.a, "b": part.b, "group": whole.group}
                row |= {"category": category, "n": part.n, "pairs": part.pairs}
                for name in _ESTIMATES:
                    low, high = getattr(part, f"{name}_interval") or (None, None)
                    row |= {name: getattr(part, name), f"{name}_low": low, f"{name}_high": high}
                rows.append(row)
        table = pd.DataFrame(rows)
        return table.astype({name: float for name in table if name.startswith(_ESTIMATES)})
