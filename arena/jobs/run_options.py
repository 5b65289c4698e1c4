"""The options of a run."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arena.core.board_names import TABLE
from arena.core.errors import InputError
from arena.core.options import (
    PATH,
    TEXT,
    Progress,
    Values,
    argument,
    db_option,
    group,
    only,
    option,
    or_frame,
    progress_option,
    seed_option,
    several,
    switch,
    value_range_option,
    whole,
)
from arena.inputs.options import TABLES, layout_option, prompts_option
from arena.inputs.reading import Reading
from arena.jobs.options import cluster_option, votes_option
from arena.judges.options import JUDGE
from arena.judges.spec import JudgeSpec

if TYPE_CHECKING:
    import pandas as pd

    from arena.judges.interface import Judge


def _outputs(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: PATH.read(folder) for name, folder in given.items()}
    if isinstance(given, list | tuple):
        from arena.inputs.layouts.registry import parse_outputs

        return parse_outputs(several(TEXT).read(given)) if given else None
    return or_frame(PATH).read(given)


def _shard(given: Any) -> tuple[int, int] | None:
    number, count = map(int, str(given).split("/"))
    if not 1 <= number <= count <= 1_000_000:
        raise ValueError(given)
    return (number, count) if count > 1 else None


OUTPUTS = Values(list[str], _outputs, "a folder, a table, or a dict of folders")
_SHARD = Values(str, _shard, "I/N with I from 1 to N and N at most 1,000,000, as in 2/8")
_POINTS = Values(
    float,
    only(float, lambda points: 0 < points <= 1_000_000),
    "a number of points above 0, and at most 1,000,000",
)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    outputs: "Path | pd.DataFrame | Mapping[str, Path] | None" = argument(
        "OUTPUTS",
        "A folder with one folder per model, a manifest table, or NAME=FOLDER for each. Without "
        "them, the stored --board is judged.",
        OUTPUTS,
        default=None,
    )
    board: str | None = option("NAME", "The board to make or change. Default: named after OUTPUTS.")
    add: bool = switch("Add these models to the board, and keep its own.")
    drop: tuple[str, ...] = option(
        "MODEL", "Take a model off the board. Repeatable.", several(TEXT), default=()
    )
    prompts: "Path | pd.DataFrame | None" = prompts_option()
    layout: str | None = layout_option()
    value_range: tuple[float, float] | None = value_range_option()
    schedule: str = option(
        "S", "adaptive, ring, round-robin, swiss, knockout or baseline.", default="adaptive"
    )
    budget: int | None = option("CALLS", "Make at most this many judge calls.", whole(0, 10**12))
    precision: float | None = option("POINTS", "Stop when every rating is known to this.", _POINTS)
    top: int | None = option("K", "Stop when the best K models are settled.", whole(1, 1_000_000))
    baseline: str | None = option("MODEL", "The reference of the baseline schedule.")
    same_seed: bool = switch("Play only samples with the same seed against each other.")
    cluster: str | None = cluster_option()
    shard: tuple[int, int] | None = option(
        "I/N", "Judge the I-th of N parts of the prompts.", _SHARD
    )
    votes: int = votes_option()
    seed: int = seed_option()
    db: Path | None = db_option()
    progress: Progress | None = progress_option()
    reading: Reading = group(TABLES)
    judge: "Judge | JudgeSpec" = group(JUDGE)

    def __post_init__(self) -> None:
        if self.board is not None and (not self.board.strip() or re.search(r":\d+$", self.board)):
            raise InputError(
                f"--board is {self.board!r}. Give a name alone: a run makes the next edition."
            )
        if self.outputs is None and (self.add or not (self.board or self.drop)):
            raise InputError("Name the OUTPUTS to judge, or a stored board with --board NAME.")
        if self.outputs is None and (self.prompts is not None or self.layout or self.reading):
            raise InputError(
                "--prompts, --layout and the table options describe OUTPUTS. Name those too."
            )

    @property
    def part(self) -> tuple[int, int]:
        """Which shard this is, counted from 1, and of how many."""
        return self.shard or (1, 1)

    @property
    def shard_name(self) -> str | None:
        return "{}/{}".format(*self.shard) if self.shard else None

    @property
    def continues(self) -> bool:
        """Whether the board's stored outputs stay on it."""
        return self.add or self.outputs is None

    @property
    def names_a_judge(self) -> bool:
        return not isinstance(self.judge, JudgeSpec) or bool(self.judge.judges)

    @property
    def only_drops(self) -> bool:
        return self.outputs is None and bool(self.drop) and not self.names_a_judge

    @property
    def source(self) -> str:
        """The outputs as the user named them."""
        return self._described(lambda path: path)

    @property
    def origin(self) -> str:
        """The same from any working folder."""
        return self._described(Path.resolve)

    def _described(self, spelt: Callable[[Path], Path]) -> str:
        if self.outputs is None:
            return "the stored outputs"
        if isinstance(self.outputs, Mapping):
            return " ".join(f"{name}={spelt(folder)}" for name, folder in self.outputs.items())
        return str(spelt(self.outputs)) if isinstance(self.outputs, Path) else TABLE
