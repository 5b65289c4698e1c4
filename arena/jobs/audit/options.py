"""The options of `audit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from arena.core.errors import InputError
from arena.core.options import PATH, TEXT, argument, group, option, several, switch, whole
from arena.jobs.options import MOST_ROWS, PairOptions, votes_option
from arena.judges.options import JUDGE
from arena.judges.spec import JudgeSpec

if TYPE_CHECKING:
    from arena.judges.interface import Judge

PLANTED_PROMPTS = 40


@dataclass(frozen=True, kw_only=True)
class AuditOptions(PairOptions):
    benchmark: Path = argument(
        "BENCHMARK", "MMRB2's folder or a file of it, a pair table, or a folder of outputs.", PATH
    )
    verdicts: tuple[str, ...] = option(
        "FILE", "Stored verdicts, in place of a judge. Repeatable.", several(TEXT), default=()
    )
    votes: int = votes_option()
    pointwise: bool = switch("Also score each output alone, and compare the two.")
    planted: bool = switch("Need no labels: pit outputs against damaged copies of them.")
    limit: int | None = option(
        "N",
        f"Use N random pairs of each task. With --planted, N prompts (default {PLANTED_PROMPTS}).",
        whole(1, MOST_ROWS),
    )
    out: Path | None = option(
        "FILE", "Write the verdicts for MMRB2's scorer, or with --planted an .html page.", PATH
    )
    dry_run: bool = switch("With --planted, count the calls and estimate their cost; make none.")
    hard: Path | None = option(
        "FILE", "Write the pairs on which no output gets 90% of the votes.", PATH
    )
    judge: "Judge | JudgeSpec" = group(JUDGE)

    def __post_init__(self) -> None:
        if self.verdicts and (self.judge != JudgeSpec() or self.votes > 1 or self.pointwise):
            raise InputError(
                "Stored verdicts take no judge or judge's options. Give one or the other."
            )
        if self.planted and (self.verdicts or self.human is not None):
            raise InputError("--planted asks a judge, and reads no --human or --verdicts.")
        if self.planted and (self.pointwise or self.hard):
            raise InputError("--pointwise and --hard need people's choices. Leave --planted out.")
        if self.dry_run and not self.planted:
            raise InputError("--dry-run needs --planted. Bound other audits with --max-cost.")
