"""`arena report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import (
    DEFAULT_DB,
    Against,
    Aliases,
    Anchor,
    Board,
    By,
    Cluster,
    Columns,
    Control,
    Human,
    Missing,
    Ties,
    Weight,
    WhichJudge,
)
from arena.cli.output import JUDGE_FAILED, warn


def command(
    out: Annotated[
        list[Path],
        Option(
            metavar="FILE",
            help="A page (.html), a table (.md, .tex) or a figure (.svg, .png, .pdf). Repeatable.",
        ),
    ],
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="A database, vote log, table of per-output scores or leaderboard.",
        ),
    ] = str(DEFAULT_DB),
    board: Board = None,
    against: Against = None,
    aliases: Aliases = None,
    by: By = None,
    judge: WhichJudge = None,
    ties: Ties = "margin",
    cluster: Cluster = None,
    anchor: Anchor = None,
    control: Control = None,
    human: Human = None,
    weight: Weight = None,
    missing: Missing = "ignore",
    columns: Columns = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's title.")] = None,
    gallery: Annotated[
        int, Option(min=0, metavar="N", help="The most prompts in the page's gallery.")
    ] = 12,
    figure: Annotated[
        str, Option(metavar="KIND", help="What a figure shows: ratings, matrix or curve.")
    ] = "ratings",
    seed: Annotated[int, Option(min=0, metavar="N", help="Seed of the gallery's sample.")] = 0,
) -> None:
    """Write a self-contained page to share, or a table or figure for a paper."""
    from arena.ranking.caveats import why_unusable
    from arena.report.document import write_report

    ranked = write_report(
        source,
        out=out,
        board=board,
        against=against or (),
        aliases=aliases,
        by=by,
        judge=judge,
        ties=ties,
        cluster=cluster,
        anchor=anchor,
        control=control or (),
        human=human,
        weight=weight,
        missing=missing,
        columns=columns,
        title=title,
        gallery=gallery,
        figure=figure,
        seed=seed,
    )
    for path in out:
        warn(f"Wrote {path}.", style=None)
    if problem := why_unusable(ranked):
        warn(problem)
        raise Exit(JUDGE_FAILED)
