"""A leaderboard, and what can be read from it. Ratings and gaps are in points."""

import html
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError, listed
from arena.core.evidence import Health
from arena.core.findings import Finding
from arena.core.plain import Result, plain
from arena.ranking.design import Floats, gap_variances, sigmoid, win_chances
from arena.ranking.fit import POINTS, Fit
from arena.ranking.intervals import t_quantile

CHECKS = 20  # The checkpoints over which a gate's false alarms are held to 5%.
_METRICS = ("rating", "low", "high", "rank_low", "rank_high", "coverage")
_FAULTS = ("missing", "failed", "damaged", "unasked")


@dataclass(frozen=True)
class Standing:
    """One model's row.

    low, high: the rating's 95% interval; None on a published board that gives none.
    rank_low, rank_high: the best and worst rank in its group, all ranges at 95% together.
    group: numbers the connected groups from 1. Ratings of different groups do not compare.
    coverage: the part of its expected outputs that is sound, where that is known.
    missing: its expected outputs that are not there or cannot be used. `damaged` are the latter.
    unasked: the prompts that were added after it ran. Nothing is expected for those.
    failed: the matches without a battle whose failure its output may have caused.
    """

    model: str
    rating: float
    low: float | None
    high: float | None
    rank_low: int
    rank_high: int
    battles: int
    group: int
    coverage: float | None = None
    missing: int = 0
    failed: int = 0
    damaged: int = 0
    unasked: int = 0


@dataclass(frozen=True)
class HeadToHead:
    """`a` against `b`, with 95% intervals.

    `gap` and `win_probability` come from the whole fit. `battles` counts the two's own battles
    and `share` is a's mean part of those, None if they never met.
    """

    a: str
    b: str
    gap: float
    low: float
    high: float
    win_probability: float
    win_low: float
    win_high: float
    battles: int
    share: float | None


@dataclass(frozen=True)
class Undecided(HeadToHead):
    """A candidate that the prompts are too few to pass or fail, and about how many would do."""

    prompts_needed: int | None


@dataclass(frozen=True)
class BaselineCheck:
    """How candidates fared against a baseline.

    worse: those that are surely below it, by more than the tolerance if any.
    undecided: the others that are not shown to be within the tolerance.
    doubts: why the evidence cannot support a pass, as sentences.
    detectable: the loss, in points beyond any tolerance, that is called worse 8 times in 10.
    """

    baseline: str
    tolerance: float | None
    worse: tuple[HeadToHead, ...] = ()
    undecided: tuple[Undecided, ...] = ()
    doubts: tuple[str, ...] = ()
    detectable: float = 0.0

    @property
    def passed(self) -> bool:
        return not (self.worse or self.undecided or self.doubts)


@dataclass(frozen=True)
class Effect:
    """What an output gains, in points, by having twice the other's amount of a control."""

    control: str
    points: float
    low: float
    high: float


@dataclass(frozen=True)
class Correction:
    """How human votes corrected a judge.

    votes, matches: the votes used, and the judged matches that they fall on.
    slope: people's log-odds for each unit of the judge's margin.
    weight: the weight of the judge's predictions, from 0 to 1.
    worth: the voted matches that would give such narrow intervals with no judge.
    """

    votes: int
    matches: int
    slope: float
    weight: float
    worth: int


@dataclass(frozen=True, eq=False)
class FittedBattles:
    """The fit behind a leaderboard, and the judged wins; all indexed like `names`.

    bound: the fit in which missing outputs and failed calls lose, if there are any.
    turned: whether that undoes the lead of the row's model over the column's.
    """

    names: tuple[str, ...]
    fit: Fit
    wins: Floats
    bound: Fit | None
    turned: NDArray[np.bool_] | None


@dataclass(frozen=True)
class Leaderboard(Result):
    """Models best first, group by group.

    battles: those behind the ratings. failed: matches left without one by a failed call.
    calls: the judge calls made for this result.
    unrated: models that have no battle, and so no rating. `empty` are those of them that have no
        sound output either: their coverage is 0.
    settings: how the evidence was made. method: how it was turned into ratings.
    categories: a leaderboard for each value of the column that `by` named.
    criteria: a leaderboard for each criterion or rubric that was judged with this one.
    doubts: why no order should be claimed: "unfinished" (the run is), "missing" (the order turns
        on missing outputs or failed calls), "empty" (a model has nothing left) or "blind" (the
        judge tells nothing apart).
    board, edition: the stored board and which state of it this is; None for any other source.
    findings: what is known to be wrong with a model's outputs or with the judge.
    matrix, versus, gate: what the options `matrix`, `head_to_head` and `baseline` asked for.
    """

    models: tuple[Standing, ...]
    battles: int
    failed: int = 0
    calls: int = 0
    health: Health | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    unrated: tuple[str, ...] = ()
    method: Mapping[str, Any] = field(default_factory=dict)
    effects: tuple[Effect, ...] = ()
    correction: Correction | None = None
    categories: Mapping[str, "Leaderboard"] = field(default_factory=dict)
    _basis: FittedBattles | None = field(default=None, repr=False, compare=False)
    criteria: Mapping[str, "Leaderboard"] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()
    board: str | None = None
    edition: int | None = None
    findings: tuple[Finding, ...] = ()
    empty: tuple[str, ...] = ()
    matrix: pd.DataFrame | None = field(default=None, repr=False, compare=False)
    versus: tuple[HeadToHead, ...] = ()
    gate: BaselineCheck | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        result = super().to_dict()
        del result["matrix"], result["versus"], result["gate"]
        if self.matrix is not None:
            result["win_probabilities"] = plain(self.matrix.to_dict("index"))
        if self.versus:
            result["head_to_head"] = plain(self.versus if self.versus[1:] else self.versus[0])
        if self.gate:
            result["worse_than_baseline"] = plain(self.gate.worse)
            result["too_close_to_tell"] = plain(self.gate.undecided)
            result["gate"] = {
                "passed": self.gate.passed,
                "doubts": list(self.gate.doubts),
                "detectable": self.gate.detectable,
            }
        return result

    def metrics(self) -> dict[str, float]:
        """Flat numbers for `wandb.log`, TensorBoard or MLflow, such as `rating/MODEL`.

        Characters that MLflow refuses in a name become underscores.
        """
        counts = {"battles": self.battles, "failed": self.failed, "doubts": len(self.doubts)}
        found = {name: float(count) for name, count in counts.items()}
        for prefix, board in self._boards():
            names = _metric_names([*(row.model for row in board.models), *board.empty])
            found |= {f"{prefix}coverage/{name}": 0.0 for name in names[len(board.models) :]}
            for row, name in zip(board.models, names, strict=False):
                for column in _METRICS:
                    if (value := getattr(row, column)) is not None:
                        found[f"{prefix}{column}/{name}"] = float(value)
        return found

    def _boards(self) -> Iterator[tuple[str, "Leaderboard"]]:
        yield "", self
        for kind, parts in (("criterion", self.criteria), ("category", self.categories)):
            for name, part in zip(_metric_names(list(parts)), parts.values(), strict=True):
                yield f"{kind}/{name}/", part

    def to_pandas(self) -> pd.DataFrame:
        """A row per model."""
        return pd.DataFrame(map(asdict, self.models), columns=[f.name for f in fields(Standing)])

    def _repr_html_(self) -> str:
        table = self.to_pandas().round(2)
        idle = [name for name in _FAULTS if not table[name].any()]
        said = [*(finding.message for finding in self.findings), *self.notes]
        page = notebook_html(table.drop(columns=idle), said)
        for name, part in (*self.criteria.items(), *self.categories.items()):
            own = replace(part, notes=tuple(note for note in part.notes if note not in self.notes))
            page += f"<h4>{html.escape(name)}</h4>{own._repr_html_()}"
        return page

    def win_probabilities(self) -> pd.DataFrame:
        """The fitted chance that the row's model beats the column's; NaN across groups."""
        names = [standing.model for standing in self.models]
        if not names:
            return pd.DataFrame()
        basis = self._fitted()
        order = [basis.names.index(name) for name in names]
        group = basis.fit.group[order]
        chances = win_chances(basis.fit.strengths[order])
        return pd.DataFrame(np.where(group[:, None] == group, chances, np.nan), names, names)

    def head_to_head(self, a: str, b: str) -> HeadToHead:
        """How `a` fares against `b`. The interval is for this one pair, chosen beforehand."""
        return self._versus(a, b, 1)

    def worse_than(self, baseline: str, candidates: Sequence[str] = ()) -> tuple[HeadToHead, ...]:
        """Those of `candidates` (default: all other models) that are surely below `baseline`.

        The intervals are the gate's, so that false alarms do not add up over a training run.
        """
        self._index(baseline)
        everyone = [*(standing.model for standing in self.models), *self.unrated]
        named = [candidates] if isinstance(candidates, str) else list(dict.fromkeys(candidates))
        named = named or [name for name in everyone if name != baseline]
        results = (self._versus(name, baseline, max(CHECKS, len(named))) for name in named)
        return tuple(result for result in results if result.high < 0)

    def _turns(self, model: str) -> bool:
        """Whether any lead of this model is undone if what is missing loses."""
        turned = self._fitted().turned
        return turned is not None and bool(turned[self._index(model)].any())

    def _bounded(self, a: str, b: str, tests: int) -> tuple[HeadToHead, bool]:
        """`a` against `b` if what is missing loses, and whether that undoes a lead of `a`."""
        fitted = self._fitted()
        turned = fitted.turned is not None and fitted.turned[self._index(a), self._index(b)]
        return self._versus(a, b, tests, fitted.bound), bool(turned)

    def _versus(self, a: str, b: str, tests: int, fit: Fit | None = None) -> HeadToHead:
        i, j = self._index(a), self._index(b)
        fit, wins = fit or self._fitted().fit, self._fitted().wins
        if i == j:
            raise InputError(f"{a!r} is named on both sides. Name two different models.")
        if fit.group[i] != fit.group[j]:
            raise InputError(
                f"No chain of battles links {a!r} with {b!r}, so they cannot be compared. "
                "Name models of one group."
            )
        error = np.sqrt(gap_variances(fit.covariance[np.ix_([i, j], [i, j])])[0, 1])
        half = error * t_quantile(min(fit.dof[i], fit.dof[j]), tests)
        gaps = fit.strengths[i] - fit.strengths[j] + np.array([0.0, -half, half])
        gap, low, high = (rounded(POINTS * value) for value in gaps)
        chance, least, most = map(rounded, sigmoid(gaps))
        met = round(wins[i, j] + wins[j, i])
        share = rounded(wins[i, j] / met) if met else None
        return HeadToHead(a, b, gap, low, high, chance, least, most, met, share)

    def _fitted(self) -> FittedBattles:
        if self._basis is None:
            raise InputError(
                "This leaderboard has no battles behind it. Give a database, votes or scores."
            )
        return self._basis

    def _index(self, model: str) -> int:
        if model in self.empty:
            raise InputError(f"{model!r} has no usable output, so it has no rating.")
        if model in self.unrated:
            raise InputError(f"{model!r} has no battles, so it has no rating. Judge it first.")
        names = self._fitted().names
        if model not in names:
            raise unknown_model(model, names)
        return names.index(model)


def _metric_names(names: Sequence[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        plain = re.sub(r"[^\w.-]|^\.", "_", name)
        while plain in found:
            plain += "_"
        found[plain] = None
    return list(found)


def unknown_model(model: str, names: Sequence[str]) -> InputError:
    close = get_close_matches(model, names, 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"No model is called {model!r}.{hint} The models are: {listed(names)}.")


def notebook_html(table: pd.DataFrame, notes: Sequence[str]) -> str:
    """What Jupyter shows: a table alone would hide the notes."""
    shown: str = table.dropna(axis="columns", how="all").to_html(index=False, na_rep="")
    return shown + "".join(f"<p>Note: {html.escape(note)}</p>" for note in notes)


def rounded(value: float) -> float:
    """Drops the digits that depend on the order in which rows were added up."""
    return round(float(value), 6) + 0.0


def rounded_up(estimate: float) -> int:
    """A count that is only an estimate, to two digits."""
    count = math.ceil(estimate)
    step: int = 10 ** max(0, len(str(count)) - 2)
    return math.ceil(count / step) * step
