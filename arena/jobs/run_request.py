"""A run as it was asked for, with its settings checked."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arena.core.board_names import TABLE
from arena.core.errors import InputError, listed
from arena.inputs.choices import Columns
from arena.judges.runner import JudgeLike
from arena.judges.spec import JudgeSpec
from arena.matchmaking.interface import Goal


@dataclass(frozen=True)
class RunSettings:
    """Everything that decides which matches a run plays."""

    schedule: str = "adaptive"
    budget: int | None = None
    precision: float | None = None
    top: int | None = None
    baseline: str | None = None
    votes: int = 1
    seed: int = 0
    cluster: str | None = None
    shard: str | None = None

    def __post_init__(self) -> None:
        for name, least in (("budget", 0), ("top", 1), ("votes", 1), ("seed", 0)):
            value = getattr(self, name)
            if isinstance(value, Integral) and int(value) >= least:
                object.__setattr__(self, name, int(value))  # JSON does not take NumPy's numbers.
            elif value is not None or name in ("votes", "seed"):
                raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
        points: object = self.precision
        if isinstance(points, Real) and 0 < float(points) < math.inf:
            object.__setattr__(self, "precision", np.asarray(points).item())
        elif points is not None:
            raise InputError(f"precision is {points!r}. Give a number of points above 0.")
        if self.shard is not None:
            number, count = self.part
            object.__setattr__(self, "shard", f"{number}/{count}" if count > 1 else None)

    @property
    def part(self) -> tuple[int, int]:
        """Which shard this is, counted from 1, and of how many."""
        text = "1/1" if self.shard is None else str(self.shard)
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not (found and 0 < int(found[1]) <= int(found[2])):
            raise InputError(f"--shard is {self.shard!r}. Give I/N with I from 1 to N, as in 2/8.")
        return int(found[1]), int(found[2])

    def stored(self, max_cost: float | None) -> dict[str, Any]:
        """What is stored with a run. Those that format 1 lacked are left out unless they are set,
        so that its runs are still recognised."""
        later = ("cluster", "shard", "max_cost")
        settings = asdict(self) | {"max_cost": max_cost}
        return {k: value for k, value in settings.items() if value is not None or k not in later}

    def goal(self, models: tuple[str, ...], matches: int | None = None) -> Goal:
        if self.baseline is not None and self.baseline not in models:
            raise InputError(f"The baseline {self.baseline!r} is none of: {listed(models, 30)}.")
        baseline = None if self.baseline is None else models.index(self.baseline)
        return Goal(matches, self.precision, self.top, baseline, self.seed)


@dataclass(frozen=True)
class RunRequest:
    """The arguments of `arena.run`, which describes them."""

    outputs: Path | pd.DataFrame | Mapping[str, Path] | None
    prompts: Path | pd.DataFrame | None
    judge: JudgeLike
    rules: RunSettings
    db: Path
    layout: str | None = None
    columns: Columns = None
    add: bool = False
    board: str | None = None
    drop: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.board is not None and (not self.board.strip() or re.search(r":\d+$", self.board)):
            raise InputError(
                f"--board is {self.board!r}. Give a name alone: a run makes the next edition."
            )
        if self.outputs is None and (self.add or not (self.board or self.drop)):
            raise InputError("Name the OUTPUTS to judge, or a stored board with --board NAME.")
        if self.outputs is None and (self.prompts is not None or self.layout or self.columns):
            raise InputError("--prompts, --layout and --columns describe OUTPUTS. Name those too.")

    @property
    def continues(self) -> bool:
        """Whether the board's stored outputs stay on it."""
        return self.add or self.outputs is None

    @property
    def names_a_judge(self) -> bool:
        return not isinstance(self.judge, JudgeSpec) or bool(self.judge.judges)

    @property
    def source(self) -> str:
        """The outputs as the user named them."""
        return self._described(lambda path: path)

    @property
    def origin(self) -> str:
        """The same from any working folder."""
        return self._described(Path.resolve)

    def _described(self, spelt: Callable[[Path], Path]) -> str:
        if isinstance(self.outputs, Mapping):
            return " ".join(f"{name}={spelt(folder)}" for name, folder in self.outputs.items())
        if isinstance(self.outputs, pd.DataFrame):
            return TABLE
        return "the stored outputs" if self.outputs is None else str(spelt(self.outputs))
