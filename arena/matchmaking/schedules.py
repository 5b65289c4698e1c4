"""The schedules, by name."""

from collections.abc import Callable

from arena.core.errors import InputError, listed
from arena.matchmaking.adaptive import Adaptive
from arena.matchmaking.fixed import baseline, ring, round_robin
from arena.matchmaking.interface import Field, Goal, Schedule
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
_MOST_FREE_MATCHES = 500_000


def make_schedule(name: str, field: Field, goal: Goal, *, free: bool = False) -> Schedule:
    """Raises InputError for a goal that the schedule would have to ignore.

    `free`: the judge is paid by the output, so matches between scored outputs cost nothing.
    """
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
    n_models = field.present.shape[1]
    if goal.top is not None and not 0 < goal.top < n_models:
        raise InputError(
            f"--top is {goal.top}, but there are {n_models} models. Give 1 to {n_models - 1}."
        )
    sizes = field.present.sum(axis=1)
    no_goal = name == "adaptive" and goal.matches is goal.precision is goal.top is None
    if free and no_goal and sizes @ (sizes - 1) // 2 <= _MOST_FREE_MATCHES:
        return Adaptive(field, goal, play_all=True)
    return _SCHEDULES[name](field, goal)
