"""Several judges, criteria or rubrics as the weighted parts of one reward."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from arena.core.errors import InputError
from arena.jobs.best.options import WeightedOptions, Weights
from arena.judges.panel import Panel
from arena.judges.referee import Referee
from arena.judges.runner import describe
from arena.judges.spec import JudgeSpec

_Options = TypeVar("_Options", bound=WeightedOptions)


class RewardPart(NamedTuple):
    name: str
    referee: Referee
    weight: float


def as_panel(options: _Options) -> _Options:
    """With weights, several judges are several parts, and not replicas of one."""
    judge = describe(options.judge) if options.weights else None
    if isinstance(judge, JudgeSpec) and len(judge.judges) > 1:
        by_rubric = judge.criteria or len(judge.rubrics) > 1
        return replace(options, judge=replace(judge, panel=judge.panel or not by_rubric))
    return options


def weighed(referees: Sequence[Referee], weights: Weights | None) -> list[RewardPart]:
    """The parts are the rubrics and criteria if there are several, and else a panel's members."""
    if weights is None and len(referees) == 1:
        return [RewardPart("", referees[-1], 1.0)]
    names = [each.judge.rubric for each in referees]
    if len(referees) == 1:
        referees = referees[0].members if isinstance(referees[0].judge, Panel) else referees
        names = [each.judge.name for each in referees]
        if len(set(names)) < len(names):
            names = [f"{number} {name}" for number, name in enumerate(names, 1)]
    if weights and not isinstance(weights, Mapping):
        weights = dict(zip(names, weights, strict=True)) if len(weights) == len(names) else {}
    if not isinstance(weights, Mapping) or not weights or weights.keys() - names:
        raise InputError(
            f"This judge's parts are: {', '.join(names)}. Give weights that fit: a number for "
            "each, in that order, or NAME=NUMBER for those that count."
        )
    return [RewardPart(name, referees[names.index(name)], weights[name]) for name in weights]
