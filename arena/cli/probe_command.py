"""`arena probe`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import Json, Seed, judge_options_except
from arena.cli.output import JUDGE_FAILED, console, print_json
from arena.cli.progress import progress_bar
from arena.judges.spec import JudgeSpec


@judge_options_except("criteria")
def command(
    spec: JudgeSpec,
    questions: Annotated[
        Path, Argument(help="GRASP's benchmark folder, with json/ and video/, or a training file.")
    ],
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Ask a random N of the questions.")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Relabel the people in GRASP questions, and measure the drop in a VLM's accuracy.

    The VLM under test is the one that --judge names.
    """
    from arena.core.tasks import wait_for
    from arena.report.terminal import print_notes, say, table
    from arena.suites.grasp.probe import probe

    with progress_bar("questions") as progress:
        result = wait_for(probe(questions, spec, limit=limit, seed=seed, progress=progress))
    if json:
        print_json(result.to_dict())
    else:
        console().print(table(*result.table(), names=[0]))
        say(console(), f"\n{result}")
        print_notes(result.notes, console())
    if result.failed or not result.pairs:
        raise Exit(JUDGE_FAILED)
