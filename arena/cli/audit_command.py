"""`arena audit`."""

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
    Votes,
    with_judge_options,
)
from arena.cli.output import JUDGE_FAILED, console, print_json
from arena.cli.progress import progress_bar
from arena.judges.spec import JudgeSpec


@with_judge_options
def command(
    spec: JudgeSpec,
    benchmark: Annotated[
        Path, Argument(help="MMRB2's folder or a file of it, a pair table, or a folder of outputs.")
    ],
    verdicts: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Stored verdicts, in place of a judge. Repeat for more."),
    ] = None,
    human: Annotated[
        str | None,
        Option(metavar="FILE#COLUMN", help="Ratings of or votes on the outputs. Default: human.*"),
    ] = None,
    prompts: Prompts = None,
    layout: Layout = None,
    columns: Columns = None,
    votes: Votes = 1,
    pointwise: Annotated[
        bool, Option("--pointwise", help="Also score each output alone, and compare the two.")
    ] = False,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Use N random pairs of each task.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the verdicts for MMRB2's scorer.")
    ] = None,
    hard: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the pairs on which no output gets 90% of the votes."),
    ] = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    board: Board = None,
    json: Json = False,
) -> None:
    """Measure a judge against people's choices: accuracy, bias and calibration."""
    from arena.jobs.audit.job import audit
    from arena.report.audits import print_audit

    with progress_bar("pairs", resumable=not verdicts) as progress:
        result = audit(
            benchmark, judge=spec, verdicts=verdicts or (), human=human, prompts=prompts,
            layout=layout, columns=columns, votes=votes, pointwise=pointwise, limit=limit, out=out,
            hard=hard, seed=seed, db=db, board=board, progress=progress,
        )  # fmt: skip
    if json:
        print_json(result.to_dict())
    else:
        print_audit(result, console())
    if result.failed:
        raise Exit(JUDGE_FAILED)
