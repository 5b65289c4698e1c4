"""The options of every job but `run` and `best`. `core.options` says how they are declared."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from arena.core.errors import InputError
from arena.core.options import (
    DEFAULT_DB,
    PATH,
    SOURCE,
    TEXT,
    Progress,
    Values,
    argument,
    db_option,
    group,
    group_of,
    number,
    one_of,
    option,
    progress_option,
    seed_option,
    several,
    switch,
    whole,
)
from arena.inputs.options import TABLES, layout_option, prompts_option
from arena.inputs.reading import Reading
from arena.judges.options import JUDGE
from arena.judges.spec import JudgeSpec

if TYPE_CHECKING:
    import pandas as pd

    from arena.judges.interface import Judge

Source: TypeAlias = "str | pd.DataFrame"

MOST_ROWS = 10**9


def _pairs(given: Any) -> tuple[tuple[str, str], ...]:
    """From a list of pairs, or of their names in turn."""
    if isinstance(given, str):
        raise TypeError(given)
    names = [name for each in given for name in several(TEXT).read(each)]
    return tuple(zip(names[::2], names[1::2], strict=True))


def _renames(given: Any) -> Any:
    is_map = isinstance(given, dict)
    return several(TEXT).read([f"{old}={new}" for old, new in given.items()] if is_map else given)


_PAIRS = Values(list[str], _pairs, "two models' names, or a list of such pairs")
_RENAMES = Values(list[str], _renames, "OLD=NEW, or a map of old names to new")
# Whoever reads these says what is wrong with one.
_SOURCES = Values(list[str], tuple, "sources")
_ALIASES = Values(Path, lambda aliases: aliases, "a file or a map")


def source_argument() -> Any:
    text = "A database, vote log, table of scores or leaderboard. FILE#COLUMN picks a column."
    return argument("SOURCE", text, SOURCE, default=str(DEFAULT_DB))


def database_argument() -> Any:
    return argument("DATABASE", "A database made by `arena run`.", PATH, default=DEFAULT_DB)


def board_option() -> Any:
    return option("NAME[:EDITION]", "Which of a database's boards. Default: the one run last.")


def cluster_option() -> Any:
    return option("COLUMN", "The independent units, such as scene. Default: prompts.")


def votes_option() -> Any:
    return option("K", "Sample K verdicts per order.", whole(1, 1_000), default=1)


def aliases_option() -> Any:
    return option("FILE", "Names that mean one model: a row each, or a JSON map.", _ALIASES)


@dataclass(frozen=True, kw_only=True)
class RatingRules:
    """Which evidence is rated, and how."""

    board: str | None = board_option()
    judge: str | None = option("NAME", "Which of a database's judges. Default: the board's.")
    ties: str = option(
        "RULE",
        "margin, or both-orders: a win needs both orders, else a tie.",
        one_of("margin", "both-orders"),
        default="margin",
    )
    missing: str = option(
        "RULE",
        "ignore, or lose: missing outputs and failed calls are losses.",
        one_of("ignore", "lose"),
        default="ignore",
    )
    by: str | None = option("COLUMN", "Also rank within each value of this column.")
    anchor: str | None = option("MODEL[=RATING]", "Pin this model's rating, by default at 1000.")
    cluster: str | None = cluster_option()
    weight: str | None = option("COLUMN", "Count each vote as often as this column says.")
    control: tuple[str, ...] = option(
        "NAME", "Hold length, resolution or the like equal. Repeatable.", several(TEXT), default=()
    )
    human: "Source | None" = option(
        "VOTES", "Correct the judge with a vote log, or a database's votes.", SOURCE
    )
    bootstrap: int | None = option(
        "ROUNDS", "Take the intervals from a bootstrap of 50 to 100,000 rounds.", whole(50, 100_000)
    )
    seed: int = seed_option()

    def weighted(self, reading: Reading) -> Reading:
        """`--weight COLUMN` is short for `--columns weight=COLUMN`."""
        if self.weight is None:
            return reading
        return replace(reading, columns={**reading.columns, "weight": self.weight})


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    models: tuple[str, ...] = option(
        "A,B,...", "Show only these models. All are still rated.", several(TEXT), default=()
    )
    rename: tuple[str, ...] = option(
        "OLD=NEW", "Show a model under another name. Repeatable.", _RENAMES, default=()
    )


RATING = group_of("Rating options", RatingRules)
ROWS = group_of("Row options", RowOptions)


@dataclass(frozen=True, kw_only=True)
class LeaderboardOptions:
    source: Source = source_argument()
    matrix: bool = switch("Add every pair's win probability.")
    head_to_head: tuple[tuple[str, str], ...] = option(
        "A B", "Add A against B, with its interval. Repeatable.", _PAIRS, default=()
    )
    baseline: str | None = option("MODEL", "Exit with 4 if a model is surely worse than this.")
    candidate: tuple[str, ...] = option(
        "MODEL", "Check only this model against --baseline. Repeatable.", several(TEXT), default=()
    )
    tolerance: float | None = option(
        "POINTS", "Pass only a model shown to be within this of --baseline.", number(0, 1_000_000)
    )
    checks: int = option(
        "N", "Hold false alarms to 5% over N checks, such as 20.", whole(1, 1_000_000), default=20
    )
    rows: RowOptions = group(ROWS)
    rating: RatingRules = group(RATING)
    reading: Reading = group(TABLES)

    def __post_init__(self) -> None:
        if self.baseline is None and (self.candidate or self.tolerance is not None):
            flag = "--candidate" if self.candidate else "--tolerance"
            raise InputError(f"{flag} needs --baseline, the model to check against.")


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    sources: tuple[Any, ...] = argument(
        "SOURCES",
        "Databases, vote logs, scores or leaderboards. Of each two, the later is the reference.",
        _SOURCES,
        default=(),
    )
    board: str | None = board_option()
    by: str | None = option("COLUMN", "Also compare within each value of this column.")
    cluster: str | None = cluster_option()
    aliases: Any = aliases_option()
    plot: Path | None = option("FILE", "Draw the scatter, as .png, .svg or .pdf.", PATH)
    reading: Reading = group(TABLES)

    def __post_init__(self) -> None:
        if len(self.sources) < 2:
            raise InputError("A comparison needs two sources or more. Name another.")


@dataclass(frozen=True, kw_only=True)
class PairOptions:
    """How `audit` and `train` find the pairs on which people chose."""

    human: "Source | None" = option(
        "FILE#COLUMN", "Ratings, votes, or a database with votes. Default: human.*", SOURCE
    )
    prompts: "Path | pd.DataFrame | None" = prompts_option()
    layout: str | None = layout_option()
    board: str | None = board_option()
    seed: int = seed_option()
    db: Path | None = db_option()
    progress: Progress | None = progress_option()
    reading: Reading = group(TABLES)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(PairOptions):
    outputs: Path = argument("OUTPUTS", "A folder or manifest of outputs, or a pair table.", PATH)
    out: Path | None = option("FILE", "Write the judge, for --judge trained:FILE.", PATH)
    dataset: Path | None = option("FOLDER", "Write the pairs as a TRL data set for a VLM.", PATH)
    db: Path = option("FILE", "The database that keeps every verdict.", PATH, default=DEFAULT_DB)
    judge: "Judge | JudgeSpec" = group(JUDGE, without=("panel", "criteria"))

    @property
    def spec(self) -> JudgeSpec:
        if not isinstance(self.judge, JudgeSpec):
            raise InputError(
                "A trained judge records its judges by name, so give names, not objects. A "
                "function is python:FILE:NAME."
            )
        return self.judge


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
    out: Path = option(
        "FOLDER", "Where the pictures and their database go.", PATH, default=Path("arena-demo")
    )
    progress: Progress | None = progress_option()
    judge: "Judge | JudgeSpec" = group(JUDGE, without=("criteria",))


@dataclass(frozen=True, kw_only=True)
class StatusOptions:
    db: Path = database_argument()


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    source: tuple[Path, ...] = argument(
        "SOURCES", "Other databases, .zip bundles, or GenArena's folder.", several(PATH)
    )
    prompts: Path | None = option(
        "PATH", "GenArena's data folder. Default: found from its settings.", PATH
    )
    board: str | None = option(
        "NAME", "The board that receives. Default: the one with the same past, or a new one."
    )
    db: Path = option("FILE", "The database that receives.", PATH, default=DEFAULT_DB)

    def __post_init__(self) -> None:
        if self.board is not None and (not self.board.strip() or ":" in self.board):
            raise InputError(f"--board is {self.board!r}. Give a name, with no colon or edition.")


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    db: Path = database_argument()
    out: Path = option(
        "FILE",
        "A .csv, .jsonl or .parquet table, or a .zip of the whole arena.",
        PATH,
        default=Path("arena.zip"),
    )
    table: str = option(
        "NAME",
        "battles, verdicts, failures or votes.",
        one_of("battles", "verdicts", "failures", "votes"),
        default="battles",
    )
    board: str | None = board_option()
    judge: str | None = option("NAME", "Whose verdicts. Default: the board's; for a .zip, all.")

    def __post_init__(self) -> None:
        if self.is_bundle and self.table != "battles":
            raise InputError(f"{self.out} gets the whole arena. Leave --table out.")

    @property
    def is_bundle(self) -> bool:
        return self.out.suffix.lower() == ".zip"
