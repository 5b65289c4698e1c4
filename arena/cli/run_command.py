"""`arena run`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import DEFAULT_DB, Db, Json, Prompts, Seed, Votes, with_judge_options
from arena.cli.output import JUDGE_FAILED, console, print_json
from arena.cli.progress import progress_bar
from arena.core.errors import printable
from arena.judges.spec import JudgeSpec


@with_judge_options
def command(
    spec: JudgeSpec,
    outputs: Annotated[
        Path, Argument(help="A folder with one folder per model, or a manifest table.")
    ],
    prompts: Prompts = None,
    schedule: Annotated[
        str, Option(metavar="S", help="adaptive, ring, round-robin, swiss, knockout or baseline.")
    ] = "adaptive",
    budget: Annotated[
        int | None, Option(metavar="CALLS", help="Make at most this many judge calls.")
    ] = None,
    precision: Annotated[
        float | None, Option(metavar="POINTS", help="Stop when every rating is known to this.")
    ] = None,
    top: Annotated[
        int | None, Option(metavar="K", help="Stop when the best K models are settled.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="MODEL", help="The reference of the baseline schedule.")
    ] = None,
    votes: Votes = 1,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the input and count the calls; make none.")
    ] = False,
    json: Json = False,
) -> None:
    """Judge models' outputs against each other and rank the models."""
    from arena.core.tasks import wait_for
    from arena.jobs.run import RunRequest, execute_run, plan_run
    from arena.jobs.tournament import Rules
    from arena.report.terminal import print_leaderboard

    rules = Rules(schedule, budget, precision, top, baseline, votes, seed)
    request = RunRequest(outputs, prompts, spec, rules, db)
    if dry_run:
        plan = wait_for(plan_run(request))
        if json:
            print_json({**asdict(plan), "calls": 0})
        else:
            console().print(printable(plan.summary), soft_wrap=True)
        return
    with progress_bar("matches", resumable=True) as progress:
        board = wait_for(execute_run(request, progress))
    if json:
        print_json(board.to_dict())
    else:
        print_leaderboard(board, console())
    if board.failed:
        raise Exit(JUDGE_FAILED)
