"""`arena train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import (
    DEFAULT_DB,
    Board,
    Columns,
    Db,
    Json,
    Layout,
    Prompts,
    Seed,
    judge_options_except,
)
from arena.cli.output import JUDGE_FAILED, console, print_json
from arena.cli.progress import progress_bar
from arena.judges.spec import JudgeSpec


@judge_options_except("panel", "criteria")
def command(
    spec: JudgeSpec,
    outputs: Annotated[Path, Argument(help="A folder or manifest of outputs, or a pair table.")],
    human: Annotated[
        str | None,
        Option(
            metavar="FILE#COLUMN",
            help="Ratings, a vote log, or a database with the viewer's votes. Default: human.*",
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the judge, for --judge trained:FILE.")
    ] = None,
    dataset: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Write the pairs as a TRL data set, to fine-tune a VLM."),
    ] = None,
    prompts: Prompts = None,
    layout: Layout = None,
    columns: Columns = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    board: Board = None,
    json: Json = False,
) -> None:
    """Fit a judge to people's ratings or votes. Each --judge adds its margins as a feature."""
    from arena.core.tasks import wait_for
    from arena.jobs.train.job import TrainRequest, execute
    from arena.report.training import print_training

    request = TrainRequest(
        outputs, human, out, dataset, spec, prompts, layout, columns, seed, db, board
    )
    with progress_bar("steps", resumable=True) as progress:
        result = wait_for(execute(request, progress))
    if json:
        print_json(result.to_dict())
    else:
        print_training(result, console())
    if result.failed:
        raise Exit(JUDGE_FAILED)
