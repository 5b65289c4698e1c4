"""Rating against training step. The step is read from each model's name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arena.core.errors import listed
from arena.ranking.results import Leaderboard, Standing

# A whole number, or thousands as in "1.5k". Not a part of "3.5", "7b", "512px" or "1e-4".
_NUMBER = r"(?<![\d])(?<!\d\.)(?<!\de-)(\d+(?:\.\d+)?k|\d+)(?!\.?\d)"
_BARE = re.compile(rf"{_NUMBER}(?![a-z])", re.I)
# The finer count comes first: of "epoch=2-step=500", the step is taken.
_NAMED = [
    re.compile(form, re.I)
    for words in ("(?:global_?)?steps?|iter(?:ation)?s?", "checkpoint|ckpt", "epochs?|ep")
    for form in (
        rf"(?<![a-z])(?:{words})[-_=:. ]?{_NUMBER}",
        rf"{_NUMBER}[-_ ]?(?:{words})(?![a-z])",
    )
]
_MOST_BASELINES = 3
_EVIDENT_STEP = 100  # Smaller bare numbers are as likely to be versions, as in "dalle-3".


class TrainingRun(NamedTuple):
    """Checkpoints with their steps, in order. `named` says that a word marks the step."""

    name: str
    points: list[tuple[int, Standing]]
    named: bool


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
    def steps(self) -> list[int]:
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
    named: dict[str, list[tuple[int, Standing]]] = defaultdict(list)
    rest = []
    for standing in standings:
        if found := next(filter(None, (each.search(standing.model) for each in _NAMED)), None):
            name = standing.model
            for pattern in _NAMED:
                name = pattern.sub("", name)
            named[_tidy(name)].append((_step(found[1]), standing))
        else:
            rest.append(standing)
    runs = [
        TrainingRun(name or "checkpoints", sorted(points, key=lambda point: point[0]), is_named)
        for found_runs, is_named in ((named, True), (_by_bare_numbers(rest), False))
        for name, points in found_runs.items()
    ]
    return sorted(runs, key=lambda run: run.name)


def _by_bare_numbers(standings: Sequence[Standing]) -> dict[str, list[tuple[int, Standing]]]:
    """With no word to mark it, the step is the last number in which two names differ alone."""
    readings = [
        [
            (_tidy(row.model[: found.start()] + row.model[found.end() :]), _step(found[1]))
            for found in _BARE.finditer(row.model)
        ]
        for row in standings
    ]
    steps = defaultdict(set)
    for each in readings:
        for name, step in each:
            steps[name].add(step)
    runs = defaultdict(list)
    for standing, each in zip(standings, readings, strict=True):
        if shared := [(name, step) for name, step in each if len(steps[name]) > 1]:
            name, step = shared[-1]
            runs[name].append((step, standing))
    return runs


def _step(text: str) -> int:
    return round(1000 * float(text[:-1])) if text[-1] in "kK" else int(text)


def _tidy(name: str) -> str:
    """Without the separators that taking a step out leaves behind."""
    return re.sub(r"([-_/ .@:])[-_/ .@:]+", r"\1", name).strip("-_/ .@:")
