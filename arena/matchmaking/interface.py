"""What every schedule is given, and what it must do. Everything is named by its index."""

from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arena.ranking.design import Floats, Ints

Mask: TypeAlias = NDArray[np.bool_]
# Two models' outputs on one prompt, the lower index first.
ScheduledMatch: TypeAlias = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Field:
    """The outputs, sorted by prompt and then by model, and what they have played.

    prompt, model: of each output. Outputs that share both are samples.
    fresh: the outputs that no finished run with these settings has dealt with. Every new match
        includes one, so a repeated run makes no call and a new model costs calls for itself alone.
    playable: those that can still be shown to the judge. The others are only rated.
    assigned: those that are this run's to play. The others are left to other shards.
    content, cluster: of each prompt, a number for its text and inputs, and its independent unit.
    history: a row of two outputs for each earlier match that still stands.
    shares: the first one's part of the win in each of those, or NaN where there is no battle.
    seed: of each output, a number for its seed, if only equal seeds are to meet.
    """

    prompt: Ints
    model: Ints
    fresh: Mask
    playable: Mask
    assigned: Mask
    content: Ints
    cluster: Ints
    n_models: int
    history: Ints
    shares: Floats
    seed: Ints | None = None

    def samples(self) -> Ints:
        """The number of outputs, prompts by models."""
        shape = len(self.cluster), self.n_models
        cell = self.prompt * self.n_models + self.model
        return np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)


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
    """Why a run ended: complete, budget, precision, top, settled, prompts or blind."""

    reason: str
    message: str
    more_prompts: int | None = None


SPENT = Stop("budget", "The budget is spent.")
COMPLETE = Stop("complete", "Every match of the schedule is played.")
NOTHING_NEW = Stop("complete", "No output is new, so there is nothing more to judge.")


class Schedule(Protocol):
    """Hands out matches and hears their results.

    Which matches it plays depends on the field, the goal and the results, never on the order or
    timing of the calls below. So a killed run replays to the same end as a clean one.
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

    @property
    def due(self) -> bool:
        """Whether `plan` has work to do."""
        return False

    def plan(self) -> None:
        """Decide on more matches, or stop. It is slow, so `ask` and `tell` may go on beside it."""
        return

    def ask(self, limit: int) -> list[ScheduledMatch]:
        """Up to `limit` unplayed matches, a prompt's together. Empty if it waits or has stopped."""

    def tell(self, match: ScheduledMatch, share: float) -> None:
        """The first output's part of the win in a match that was handed out; NaN if it failed."""


def as_matches(pairs: Ints) -> list[ScheduledMatch]:
    return list(zip(pairs[:, 0].tolist(), pairs[:, 1].tolist(), strict=True))
