"""What every schedule is given, and what it must do. Prompts and models are plain indices."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from arena.core.verdicts import Battle


class ScheduledMatch(NamedTuple):
    """Two models on one prompt, with a < b."""

    prompt: int
    a: int
    b: int


@dataclass(frozen=True, eq=False)
class History:
    """The matches of earlier runs that still stand. `share` is NaN where one has no battle."""

    prompt: NDArray[np.int64]
    a: NDArray[np.int64]
    b: NDArray[np.int64]
    share: NDArray[np.float64]
    margin: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Field:
    """Who can play. Both masks are prompts by models.

    present: the outputs that exist.
    fresh: those that no finished run with these settings has dealt with. Every new match includes
        one, so a repeated run makes no call and a new model costs calls for itself alone.
    """

    present: NDArray[np.bool_]
    fresh: NDArray[np.bool_]
    history: History


@dataclass(frozen=True)
class Goal:
    """When to stop, and how to draw.

    matches: the most new matches that the budget pays for.
    precision: the half-width of every rating's 95% interval, in points.
    top: how many of the best models must be told apart from the rest.
    baseline: the reference model of the baseline schedule.
    """

    matches: int | None = None
    precision: float | None = None
    top: int | None = None
    baseline: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Stop:
    """Why a schedule ended: complete, budget, precision, top, settled or prompts."""

    reason: str
    message: str
    more_prompts: int | None = None


SPENT = Stop("budget", "The budget is spent.")
COMPLETE = Stop("complete", "Every match of the schedule is played.")


class Schedule(Protocol):
    """Hands out matches and hears their results.

    Which matches it plays depends on the field, the goal and the results, never on the order or
    timing of `ask` and `tell`. So a killed run replays to the same end as a clean one.
    """

    @property
    def stop(self) -> Stop | None:
        """Set once it will hand out nothing more."""

    @property
    def least(self) -> int:
        """The fewest new matches that it will play in all, whatever the results."""

    @property
    def most(self) -> int:
        """The most new matches that it may play in all, as far as it knows now."""

    def ask(self, limit: int) -> list[ScheduledMatch]:
        """Up to `limit` unplayed matches, a prompt's together. Empty if it waits or has stopped."""

    def tell(self, match: ScheduledMatch, battle: Battle | None) -> None:
        """The result of a match that was handed out; None if the judge failed."""
