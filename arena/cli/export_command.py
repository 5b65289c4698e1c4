"""`arena export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from arena.cli.options import DEFAULT_DB, Board, Database, Seed
from arena.cli.output import warn


def command(
    out: Annotated[
        Path,
        Option(
            metavar="FILE", help="A .csv, .jsonl or .parquet table, or a .zip of the whole arena."
        ),
    ],
    database: Database = DEFAULT_DB,
    table: Annotated[
        str, Option(metavar="NAME", help="battles, verdicts, failures or votes.")
    ] = "battles",
    sample: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Draw N judged matches at random, for people to vote on."),
    ] = None,
    board: Board = None,
    judge: Annotated[
        str | None,
        Option(metavar="NAME", help="Whose verdicts. Default: the board's judge; for a .zip, all."),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Write a database's battles, verdicts, failures or votes, or a bundle for others."""
    from arena.jobs.export import export

    made = export(database, out, table=table, sample=sample, board=board, judge=judge, seed=seed)
    for note in made.notes:
        warn(note)
    warn(f"Wrote {out}.", style=None)
