"""The commands of a human study."""

from typing import Any

import typer

import arena
from arena.cli.application import Json, app, command
from arena.cli.output import show
from arena.jobs.study import options

_study = typer.Typer(help="Ask people: plan a study, collect and read it.", no_args_is_help=True)
app.add_typer(_study, name="study")


@command("plan", options.StudyPlanOptions, _study)
def plan(json: Json = False, **given: Any) -> None:
    """Choose the matches, deal them to raters, and fix the rule for excluding one."""
    from arena.report.studies import print_study_plan

    show(arena.study_plan(**given), json, print_study_plan)
