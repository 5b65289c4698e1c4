"""Rating against training step. The step is read from each model's name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arena.core.errors import listed
from arena.ranking.results import Leaderboard, Standing

# "500", "1,000", "1.5k", "2M", "0.5" and "1e-4", with the word before or after that marks a step.
# The finer count comes first: of "epoch=2-step=500", the step is taken.
_MARKS = ("(?:global_?)?steps?|iter(?:ation)?s?", "checkpoint|ckpt", "epochs?|ep")
_NUMBER = re.compile(
    r"(?P<digits>\d{1,3}(?:,\d{3})+(?!\d)|\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
    r"(?P<unit>[km](?=steps?|iter|[^a-z]|$))?",
    re.I,
)
_BEFORE = [re.compile(rf"(?<![a-z])(?:{words})[-_=:. ]?$", re.I) for words in _MARKS]
_AFTER = [re.compile(rf"[-_ ]?(?:{words})(?![a-z])", re.I) for words in _MARKS]
_UNITS = {"": 1, "k": 1_000, "m": 1_000_000}
_MOST_BASELINES = 3
_EVIDENT_STEP = 100  # Smaller bare numbers are as likely to be versions, as in "dalle-3".


class TrainingRun(NamedTuple):
    """Checkpoints with their steps, in order. `named` says that a word marks the step."""

    name: str
    points: list[tuple[float, Standing]]
    named: bool


class _Count(NamedTuple):
    """A number in a name, which spans `start` to `end` together with the word that marks it.

    mark: 2 if such a word comes before it, 1 if after it, and 0 if it has none.
    fineness: higher for steps than for epochs.
    could_be_step: not so for the bare numbers in "sd-3.5", "7b" or "1e-4".
    """

    value: float
    start: int
    end: int
    mark: int
    fineness: int
    could_be_step: bool


@dataclass(frozen=True)
class Curve:
    """`baselines` have no step, and are drawn as level lines. `notes` says what is not drawn."""

    runs: Sequence[TrainingRun]
    baselines: Sequence[Standing]
    label: str
    notes: Sequence[str]

    @property
    def standings(self) -> list[Standing]:
        return [*(standing for run in self.runs for _, standing in run.points), *self.baselines]

    @property
    def steps(self) -> list[float]:
        return [step for run in self.runs for step, _ in run.points]


def curve_of(board: Leaderboard) -> Curve | None:
    """Of the anchor's group of models, or else the first group. None if no name has a step."""
    anchor = next((row for row in board.models if row.model == board.method.get("anchor")), None)
    linked = [row for row in board.models if row.group == (anchor.group if anchor else 1)]
    runs = _runs(linked)
    if not runs:
        return None
    drawn = {standing.model for run in runs for _, standing in run.points}
    others = [row for row in linked if row.model not in drawn and row is not anchor]
    baselines = [*([anchor] if anchor else []), *others[:_MOST_BASELINES]]
    drawn |= {row.model for row in baselines}
    left_out = [row.model for row in board.models if row.model not in drawn]
    left_out += board.unrated
    label = f"Rating, with {anchor.model} fixed at {anchor.rating:g}" if anchor else "Rating"
    notes = [f"Not drawn: {listed(left_out)}."] if left_out else []
    return Curve(runs, baselines, label, notes)


def evident_curve(board: Leaderboard) -> Curve | None:
    """For pages, which show a curve unasked: only if the names are plainly of checkpoints."""
    curve = curve_of(board)
    is_evident = curve and any(
        len(run.points) > 1
        and (run.named or run.points[-1][0] >= _EVIDENT_STEP or board.method.get("anchor"))
        for run in curve.runs
    )
    return curve if is_evident else None


def _runs(standings: Sequence[Standing]) -> list[TrainingRun]:
    """Names that differ only in their step are one run."""
    alike: dict[str, list[Standing]] = defaultdict(list)
    for standing in standings:
        alike[_NUMBER.sub("#", standing.model)].append(standing)
    runs: dict[tuple[str, bool], list[tuple[float, Standing]]] = defaultdict(list)
    for rows in alike.values():
        counts = [_counts(row.model) for row in rows]
        columns = list(zip(*counts, strict=True))
        if (place := _place_of_step(columns)) is None:
            continue
        # An epoch that the step decides is no part of the run's name.
        left_out = [at for at, column in enumerate(columns) if _follows(column, columns[place])]
        for row, own in zip(rows, counts, strict=True):
            name = row.model
            for at in sorted({place, *left_out}, reverse=True):
                name = name[: own[at].start] + name[own[at].end :]
            runs[_tidy(name) or "checkpoints", own[place].mark > 0].append((own[place].value, row))
    return [
        TrainingRun(name, sorted(points, key=lambda point: point[0]), named)
        for (name, named), points in sorted(runs.items(), key=lambda run: run[0])
        if named or len(points) > 1
    ]


def _counts(name: str) -> list[_Count]:
    counts: list[_Count] = []
    for found in _NUMBER.finditer(name):
        value = float(found["digits"].replace(",", "")) * _UNITS[(found["unit"] or "").lower()]
        is_plain = found["digits"].replace(",", "").isdigit() or bool(found["unit"])
        is_bare = is_plain and not name[found.end() :][:1].isalpha()
        count = _Count(round(value, 6), found.start(), found.end(), 0, 0, is_bare)
        for rank, (before, after) in reversed(list(enumerate(zip(_BEFORE, _AFTER, strict=True)))):
            if word := before.search(name, counts[-1].end if counts else 0, found.start()):
                count = _Count(count.value, word.start(), found.end(), 2, -rank, True)
            # In "sd3-step-500" the word is the next number's, but not in "4step-500".
            elif count.mark < 2 and (word := after.match(name, found.end())):
                is_glued = word[0][0].isalpha()
                if is_glued or not re.match(r"[-_=:. ]?\d", name[word.end() :]):
                    count = _Count(count.value, found.start(), word.end(), 1, -rank, True)
        counts.append(count)
    return counts


def _place_of_step(columns: Sequence[Sequence[_Count]]) -> int | None:
    """Among the numbers of names that are alike: a marked one that varies, if there is one.

    Otherwise one that a word comes before, then the last that varies, then any that is marked.
    """
    merits = []
    for place, column in enumerate(columns):
        first, varies = column[0], len({count.value for count in column}) > 1
        if all(count.could_be_step for count in column) and (varies or first.mark):
            merit = varies * first.mark, first.mark == 2, varies, first.fineness, place
            merits.append(merit)
    return max(merits)[-1] if merits else None


def _follows(column: Sequence[_Count], steps: Sequence[_Count]) -> bool:
    pairs = {(step.value, count.value) for step, count in zip(steps, column, strict=True)}
    return column[0].mark == 2 and len(pairs) == len({step.value for step in steps})


def _tidy(name: str) -> str:
    """Without the separators that taking a step out leaves behind."""
    return re.sub(r"([-_/ .@:])[-_/ .@:]+", r"\1", name).strip("-_/ .@:")
