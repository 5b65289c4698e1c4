"""The schedules, by name."""

from collections.abc import Callable
from dataclasses import replace

from arena.core.errors import InputError, listed
from arena.matchmaking.adaptive import Adaptive
from arena.matchmaking.fixed import Fixed, baseline, ring, round_robin
from arena.matchmaking.interface import NOTHING_NEW, Field, Goal, Schedule
from arena.matchmaking.rounds import knockout, swiss

_SCHEDULES: dict[str, Callable[[Field, Goal], Schedule]] = {
    "adaptive": Adaptive,
    "ring": ring,
    "round-robin": round_robin,
    "swiss": swiss,
    "knockout": knockout,
    "baseline": baseline,
}
NAMES = tuple(_SCHEDULES)
_FIXED = ("ring", "round-robin", "baseline")
_MOST_FREE_MATCHES = 500_000


def check_goal(name: str, goal: Goal, n_models: int) -> None:
    """Raises InputError for a goal that the schedule would have to ignore."""
    if name not in _SCHEDULES:
        raise InputError(f"There is no schedule {name!r}. Use one of: {listed(NAMES)}.")
    for setting, value, owner in (
        ("precision", goal.precision, "adaptive"),
        ("top", goal.top, "adaptive"),
        ("baseline", goal.baseline, "baseline"),
    ):
        if value is not None and name != owner:
            raise InputError(
                f"The {name} schedule cannot use --{setting}. Drop it, or use --schedule {owner}."
            )
    if name == "baseline" and goal.baseline is None:
        raise InputError("The baseline schedule needs a reference. Name it with --baseline MODEL.")
    if goal.top is not None and not 0 < goal.top < n_models:
        raise InputError(
            f"--top is {goal.top}, but there are {n_models} models. Give 1 to {n_models - 1}."
        )


def make_schedule(name: str, field: Field, goal: Goal, *, free: bool = False) -> Schedule:
    """`free`: the judge is paid by the output, so matches between scored outputs cost nothing."""
    check_goal(name, goal, field.n_models)
    if not (field.fresh & field.assigned).any():
        return Fixed((), 0, NOTHING_NEW)
    if name not in _FIXED and not field.assigned.all():
        field, goal = _one_shard(field, goal)
    samples = field.samples()
    matches = ((samples.sum(axis=1) ** 2).sum() - (samples**2).sum()) // 2
    no_goal = goal.matches is None and goal.precision is None and goal.top is None
    if name == "adaptive" and free and no_goal and matches <= _MOST_FREE_MATCHES:
        return Adaptive(field, goal, play_all=True)
    return _SCHEDULES[name](field, goal)


def _one_shard(field: Field, goal: Goal) -> tuple[Field, Goal]:
    """The budget and the precision are the whole run's, so a shard does its part of each."""
    part = float(field.assigned.mean())
    if goal.matches is not None:
        goal = replace(goal, matches=int(goal.matches * part))
    if goal.precision is not None:
        goal = replace(goal, precision=goal.precision / part**0.5)
    return replace(field, fresh=field.fresh & field.assigned), goal
