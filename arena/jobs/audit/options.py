"""The options of `audit`."""

from dataclasses import dataclass
from pathlib import Path

from arena.core.errors import InputError
from arena.core.options import PATH, option, switch, whole
from arena.jobs.options import MOST_ROWS, AuditOptions

PLANTED_PROMPTS = 40


@dataclass(frozen=True, kw_only=True)
class PlantedOptions(AuditOptions):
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.planted and (self.verdicts or self.human is not None):
            raise InputError("--planted asks a judge, and reads no --human or --verdicts.")
        if self.planted and (self.pointwise or self.hard):
            raise InputError("--pointwise and --hard need people's choices. Leave --planted out.")
        if self.dry_run and not self.planted:
            raise InputError("--dry-run needs --planted. Bound other audits with --max-cost.")
