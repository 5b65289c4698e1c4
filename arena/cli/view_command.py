"""`arena view`."""

import os
from typing import Annotated

from typer import Option

from arena.cli.options import (
    DEFAULT_DB,
    Against,
    Aliases,
    Anchor,
    Board,
    By,
    Cluster,
    Columns,
    Database,
    Ties,
    WhichJudge,
)
from arena.cli.output import warn
from arena.core.errors import require


def command(
    database: Database = DEFAULT_DB,
    board: Board = None,
    against: Against = None,
    aliases: Aliases = None,
    by: By = None,
    judge: WhichJudge = None,
    ties: Ties = "margin",
    cluster: Cluster = None,
    anchor: Anchor = None,
    columns: Columns = None,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS",
            help="Where to listen. Beyond loopback a token is needed: ARENA_VIEW_TOKEN, or a "
            "fresh one.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="Default: 8321, or any free one.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Also answer to this host name, as behind a proxy. Repeatable."
        ),
    ] = None,
    browser: Annotated[bool, Option("--open", help="Open the viewer in a browser.")] = False,
) -> None:
    """Browse the leaderboard, battles and outputs in a local web app, and vote blind."""
    for module in ("starlette", "uvicorn"):
        require(module, "view")
    import webbrowser
    from threading import Thread

    from arena.inputs.aliases import read_aliases
    from arena.inputs.choices import shared
    from arena.report.analysis import ReportOptions
    from arena.report.references import read_references
    from arena.viewer.server import Viewer

    with shared(columns) as chosen:
        references = read_references(against or (), chosen)
    names = read_aliases(aliases or {})
    options = ReportOptions(references, names, by, judge, ties, cluster, anchor, board=board)
    token = os.environ.get("ARENA_VIEW_TOKEN")
    viewer = Viewer(database, options, host=host, port=port, names=allow_host or (), token=token)
    warn(f"Showing {database}. Ctrl-C stops the viewer; votes are saved as they are cast.", None)
    print(viewer.url, flush=True)
    if browser:  # A text browser would not return until it is closed.
        Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()
    viewer.serve()
