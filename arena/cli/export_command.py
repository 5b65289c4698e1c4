"""`arena export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from arena.cli.options import DEFAULT_DB, Database, Seed
from arena.cli.output import warn


def command(
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .jsonl or .parquet file to write.")],
    database: Database = DEFAULT_DB,
    table: Annotated[
        str, Option(metavar="NAME", help="battles, verdicts, failures or votes.")
    ] = "battles",
    sample: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Draw N judged matches at random, for people to vote on."),
    ] = None,
    judge: Annotated[
        str | None, Option(metavar="NAME", help="Whose verdicts. Default: the latest run's judge.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Write a database's battles, verdicts, failures or human votes to a file."""
    from arena.jobs.export import export

    export(database, out, table=table, sample=sample, judge=judge, seed=seed)
    warn(f"Wrote {out}.", style=None)
