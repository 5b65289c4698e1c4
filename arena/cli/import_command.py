"""`arena import`."""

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
    db: Db = DEFAULT_DB,
    json: Json = False,
) -> None:
    """Add another database, a bundle or a GenArena arena to a database."""
    from arena.jobs.importing import import_

    done = import_(source, db=db, prompts=prompts)
    if json:
        print_json(done.to_dict())
        return
    results = done.imported
    for result in results:
        print(
            f"{printable(result.judge)}: {result.battles:,} battles of {result.models:,} models, "
            f"{result.failed:,} failed, {result.new:,} matches and "
            f"{result.new_verdicts:,} verdicts new to the database."
        )
        for note in result.notes:
            warn(note)
    choice = " --judge NAME" if len(results) > 1 else ""
    warn(f"Next: arena leaderboard {db}{choice}", style=None)
