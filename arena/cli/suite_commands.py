"""The suites' commands. Each suite says what they take, call and print."""

import sys
from typing import TYPE_CHECKING, Any

from arena.cli.application import app, command, json_flag
from arena.cli.output import JUDGE_FAILED, show, warn
from arena.cli.progress import progress_bar
from arena.suites import SUITES
from arena.suites.command import Command, SuiteResult

if TYPE_CHECKING:
    from rich.console import Console


@app.group("mine")
def _mine() -> None:
    """Make a benchmark from video."""


_PARENTS = {"": app, "mine": _mine}


def _add(declared: Command) -> None:
    @json_flag
    def run(json: bool, **given: Any) -> None:
        with progress_bar(declared.unit, resumable=declared.resumable) as progress:
            result = declared.job(**given, progress=progress)
        show(result, json, _print)
        if result.fault:
            warn(result.fault)
            sys.exit(JUDGE_FAILED)

    run.__doc__ = declared.help
    parent, _, name = declared.name.rpartition(" ")
    command(name, declared.options, _PARENTS[parent])(run)


def _print(result: SuiteResult, console: "Console") -> None:
    from arena.report.terminal import print_notes, say, table

    for block in result.printout():
        if isinstance(block, str):
            say(console, block)
        else:
            console.print(table(block.headers, block.rows, names=[0]))
            console.print()
    print_notes(result.notes, console)


for _suite in SUITES:
    for _declared in _suite.commands():
        _add(_declared)
