"""The options of `arena study`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arena.core.errors import InputError
from arena.core.options import (
    DEFAULT_DB,
    PATH,
    REQUIRED,
    SOURCE,
    TEXT,
    argument,
    group,
    only,
    option,
    seed_option,
    several,
    whole,
)
from arena.inputs.options import TABLES, layout_option, prompts_option
from arena.inputs.reading import Reading
from arena.jobs.run_options import OUTPUTS

if TYPE_CHECKING:
    import pandas as pd

MOST_TASKS = 200_000
_WORDS = TEXT._replace(read=only(str.strip, bool), wanted="some words")


def _db_option() -> Any:
    return option("FILE", "The database that keeps the study.", PATH, default=DEFAULT_DB)


def _study_option() -> Any:
    return option("NAME", "Which of a database's studies. Default: the one planned last.")


@dataclass(frozen=True, kw_only=True)
class StudyPlanOptions:
    outputs: "Path | pd.DataFrame | Mapping[str, Path] | None" = argument(
        "OUTPUTS", "As for `arena run`. Without them, a stored board.", OUTPUTS, default=None
    )
    matches: int = option("N", "How many matches to ask.", whole(1, MOST_TASKS), default=REQUIRED)
    raters: int = option("N", "How many people will rate.", whole(1, 10_000), default=REQUIRED)
    overlap: int = option("N", "How many raters see each match.", whole(1, 10_000), default=3)
    question: tuple[str, ...] = option(
        "TEXT", "What to ask. Repeatable; the first gives the board.", several(_WORDS), default=()
    )
    instructions: str | None = option("TEXT", "What raters read before they start.", _WORDS)
    checks: int | None = option(
        "N", "Attention checks for each rater. Default: 10, or 18 in a long list.", whole(0, 100)
    )
    board: str | None = option(
        "NAME[:EDITION]", "The stored board, or a name for OUTPUTS. Default: the one run last."
    )
    prompts: "Path | pd.DataFrame | None" = prompts_option()
    layout: str | None = layout_option()
    seed: int = seed_option()
    db: Path = _db_option()
    reading: Reading = group(TABLES)

    def __post_init__(self) -> None:
        if self.overlap > self.raters:
            raise InputError(
                f"--overlap {self.overlap} needs as many raters, and --raters is {self.raters}. "
                "Lower the one or raise the other."
            )
        if self.raters > self.matches * self.overlap:
            raise InputError(
                f"{self.matches:,} matches seen {self.overlap} times each leave some of "
                f"{self.raters:,} raters with nothing to do. Raise --matches or --overlap."
            )
        if self.matches * self.overlap * max(1, len(self.question)) > MOST_TASKS:
            raise InputError(f"A study has at most {MOST_TASKS:,} tasks. Lower --matches.")
        if len(set(self.question)) < len(self.question):
            raise InputError("A --question is given twice. Drop one.")


@dataclass(frozen=True, kw_only=True)
class StudyExportOptions:
    out: Path = option("FOLDER", "A new or empty folder for the pack.", PATH, default=REQUIRED)
    url: str | None = option("ADDRESS", "Where you will host that folder, for crowd platforms.")
    study: str | None = _study_option()
    db: Path = _db_option()


@dataclass(frozen=True, kw_only=True)
class StudyImportOptions:
    answers: "str | pd.DataFrame" = argument(
        "ANSWERS", "A table of task, rater and choice, or MTurk's or Label Studio's export.", SOURCE
    )
    db: Path = _db_option()
    reading: Reading = group(TABLES)


@dataclass(frozen=True, kw_only=True)
class StudyResultsOptions:
    study: str | None = _study_option()
    db: Path = _db_option()
