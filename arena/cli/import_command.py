"""`arena import`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli.options import DEFAULT_DB, Db, Json
from arena.cli.output import print_json, warn
from arena.core.errors import printable


def command(
    source: Annotated[
        list[Path], Argument(help="Other databases, .zip bundles, or GenArena's folder.")
    ],
    prompts: Annotated[
        Path | None,
        Option(metavar="PATH", help="GenArena's data folder. Default: found from its settings."),
    ] = None,
    board: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The board that receives. Default: the one with the same past, or a new one.",
        ),
    ] = None,
    db: Db = DEFAULT_DB,
    json: Json = False,
) -> None:
    """Add another database, a bundle or a GenArena arena to a database."""
    from arena.jobs.importing import import_

    done = import_(source, db=db, prompts=prompts, board=board)
    if json:
        print_json(done.to_dict())
        return
    for result in done.imported:
        place = f"{result.board}:{result.edition}, " if result.board else ""
        print(
            f"{printable(place + result.judge)}: {result.battles:,} battles of {result.models:,} "
            f"models, {result.failed:,} failed, {result.new:,} matches and "
            f"{result.new_verdicts:,} verdicts new."
        )
        for note in result.notes:
            warn(note)
    if done.new_votes or done.withdrawn_votes:
        print(f"{done.new_votes:,} votes new, and {done.withdrawn_votes:,} withdrawn.")
    for name in dict.fromkeys(result.board for result in done.imported if result.board):
        warn(f"Next: {shlex.join(['arena', 'leaderboard', str(db), '--board', name])}", style=None)
