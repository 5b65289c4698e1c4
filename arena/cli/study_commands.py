"""The commands of a human study."""

from typing import Any

import arena
from arena.cli.application import app, command, json_flag
from arena.cli.output import show, warn
from arena.jobs.study import options


@app.group("study")
def _study() -> None:
    """Ask people: plan a study, collect and read it."""


@command("plan", options.StudyPlanOptions, _study)
@json_flag
def plan(json: bool, **given: Any) -> None:
    """Choose the matches, deal them to raters, and fix the rule for excluding one."""
    from arena.report.studies import print_study_plan

    show(arena.study_plan(**given), json, print_study_plan)


@command("export", options.StudyExportOptions, _study)
def export(**given: Any) -> None:
    """Write the tasks as a blind pack, for a spreadsheet, MTurk or Label Studio."""
    pack = arena.study_export(**given)
    warn(f"Wrote the {pack.tasks:,} tasks of {pack.study} to {pack.path}.", style=None)


@command("import", options.StudyImportOptions, _study)
@json_flag
def import_(json: bool, **given: Any) -> None:
    """Store the answers to a pack's tasks."""
    from arena.report.studies import print_study_import

    show(arena.study_import(**given), json, print_study_import)


@command("results", options.StudyResultsOptions, _study)
@json_flag
def results(json: bool, **given: Any) -> None:
    """Show people's board, their agreement, each rater's record and a paragraph of methods."""
    from arena.report.studies import print_study_results

    show(arena.study_results(**given), json, print_study_results)
