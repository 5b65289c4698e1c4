"""The options of `report` and `view`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena.core.options import PATH, TEXT, group, one_of, option, several, switch, whole
from arena.inputs.options import TABLES
from arena.inputs.reading import Reading
from arena.jobs.options import (
    RATING,
    ROWS,
    RatingRules,
    RowOptions,
    Source,
    aliases_option,
    database_argument,
    source_argument,
)

FIGURES = ("ratings", "matrix", "curve", "wins", "outputs")


@dataclass(frozen=True, kw_only=True)
class PageOptions:
    against: tuple[str, ...] = option(
        "SOURCE",
        "Set the judge against ratings, votes, scores or a leaderboard. Repeatable.",
        several(TEXT),
        default=(),
    )
    aliases: Any = aliases_option()
    rating: RatingRules = group(RATING)
    reading: Reading = group(TABLES)


@dataclass(frozen=True, kw_only=True)
class ReportOptions(PageOptions):
    source: Source = source_argument()
    out: tuple[Path, ...] = option(
        "FILE",
        "A page (.html), a table (.md, .tex, .csv) or a figure (.svg, .png, .pdf). Repeatable. "
        "Default: report.html.",
        several(PATH),
        default=(),
    )
    title: str | None = option("TEXT", "The page's title.")
    gallery: int | None = option(
        "N", "The most prompts shown. Default: 12 on a page, 5 in a figure.", whole(0, 10_000)
    )
    table: str = option(
        "KIND",
        "What a table shows: ratings, or wins.",
        one_of("ratings", "wins"),
        default="ratings",
    )
    figure: str | None = option(
        "KIND", f"What a figure shows: {', '.join(FIGURES)}. Default: as --table.", one_of(*FIGURES)
    )
    baseline: str | None = option("MODEL", "Yours, whose wins against each rival are shown.")
    methods: Path | None = option("FILE", "Write how the result was made, as .md or .tex.", PATH)
    rows: RowOptions = group(ROWS)


@dataclass(frozen=True, kw_only=True)
class ViewOptions(PageOptions):
    db: Path = database_argument()
    host: str = option(
        "ADDRESS",
        "Where to listen. Beyond loopback a token is needed: ARENA_VIEW_TOKEN, or a fresh one.",
        default="127.0.0.1",
    )
    port: int | None = option("N", "Default: 8321, or any free one.", whole(0, 65_535))
    allow_host: tuple[str, ...] = option(
        "NAME", "Also answer to this host name. Repeatable.", several(TEXT), default=()
    )
    open: bool = switch("Open the viewer in a browser.")
