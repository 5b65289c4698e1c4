"""`arena compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli.options import Board, Columns, Json
from arena.cli.output import console, print_json, warn


def command(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE SOURCE...",
            help="Databases, vote logs, per-output scores, leaderboards or mesh scores; "
            "FILE#COLUMN picks a column. Of each two, the later is the reference.",
        ),
    ],
    board: Board = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also compare within each value of this column.")
    ] = None,
    cluster: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="The pair accuracy's units, such as scene. Default: prompts."
        ),
    ] = None,
    aliases: Annotated[
        Path | None,
        Option(metavar="FILE", help="Names that mean one model: a row each, or a JSON map."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the scatter, as .png, .svg or .pdf.")
    ] = None,
    columns: Columns = None,
    json: Json = False,
) -> None:
    """Measure how far rankings agree: a judge's with people's, a metric's or another judge's."""
    from arena.jobs.compare import compare
    from arena.report.comparisons import print_comparisons

    found = compare(*sources, board=board, by=by, cluster=cluster, aliases=aliases, columns=columns)
    if plot is not None:
        from arena.report.comparisons_plot import save_scatter

        save_scatter(found.comparisons, plot, found.all_notes)
        warn(f"Wrote {plot}.", style=None)
    if json:
        print_json(found.to_dict())
        for note in found.all_notes:
            warn(note)
    else:
        print_comparisons(found, console())
