"""`arena best`."""

from typing import Any

from typer import Exit

import arena
from arena.cli.application import Json, command
from arena.cli.output import JUDGE_FAILED, show, warn
from arena.cli.progress import progress_bar
from arena.jobs.best.options import BestOptions


@command("best", BestOptions)
def best(json: Json = False, **given: Any) -> None:
    """Pick the best of several candidates, or the best sample of each prompt in a folder."""
    from arena.report.selections import print_selection, print_selections

    with progress_bar("prompts", resumable=given["db"] is not None) as progress:
        made = arena.best(*given.pop("files"), progress=progress, **given)
    if not isinstance(made, list):
        show(made, json, print_selection)
        return
    show(made, json, print_selections)
    if errors := [each.errors[0] for each in made if each.errors]:
        again = "Run again" if given["db"] else "With --db, a second run would pay only"
        warn(f"{len(errors):,} prompts have no pick. {errors[0]} {again} for what is missing.")
        raise Exit(JUDGE_FAILED)
