"""`arena import`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli.options import DEFAULT_DB, Db, Json
from arena.cli.output import print_json, warn
from arena.core.errors import printable


def command(
    source: Annotated[Path, Argument(help="GenArena's arena folder, or one subset in it.")],
    prompts: Annotated[
        Path | None,
        Option(metavar="PATH", help="GenArena's data folder. Default: found from its settings."),
    ] = None,
    db: Db = DEFAULT_DB,
    json: Json = False,
) -> None:
    """Bring a GenArena arena's battles into a database, with its failures kept apart."""
    from arena.jobs.importing import import_

    results = import_(source, db=db, prompts=prompts)
    if json:
        print_json({"imported": [asdict(result) for result in results]})
        return
    for result in results:
        print(
            f"{printable(result.judge)}: {result.battles:,} battles of {result.models:,} models, "
            f"{result.failed:,} failed, {result.new:,} matches new to the database."
        )
        for note in result.notes:
            warn(note)
    choice = " --judge NAME" if len(results) > 1 else ""
    warn(f"Next: arena leaderboard {db}{choice}", style=None)
