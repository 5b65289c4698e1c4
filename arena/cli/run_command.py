"""`arena run`."""

from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import (
    DEFAULT_DB,
    Cluster,
    Columns,
    Db,
    Json,
    Layout,
    Prompts,
    Seed,
    Votes,
    with_judge_options,
)
from arena.cli.output import JUDGE_FAILED, console, print_json, warn
from arena.cli.progress import progress_bar
from arena.judges.spec import JudgeSpec


@with_judge_options
def command(
    spec: JudgeSpec,
    outputs: Annotated[
        list[str] | None,
        Argument(
            metavar="[OUTPUTS]...",
            help="A folder with one folder per model, a manifest table, or NAME=FOLDER for each. "
            "Without them, the stored --board is judged.",
        ),
    ] = None,
    board: Annotated[
        str | None,
        Option(metavar="NAME", help="The board to make or change. Default: named after OUTPUTS."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="MODEL", help="Take a model off the board. Repeatable.")
    ] = None,
    prompts: Prompts = None,
    layout: Layout = None,
    columns: Columns = None,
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
    cluster: Cluster = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Judge only the I-th of N parts of the prompts.")
    ] = None,
    add: Annotated[
        bool, Option("--add", help="Add these models to the board, and keep its own.")
    ] = False,
    votes: Votes = 1,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the input and estimate calls and cost; make none.")
    ] = False,
    json: Json = False,
) -> None:
    """Judge models' outputs against each other and rank the models."""
    from arena.core.tasks import wait_for
    from arena.inputs.layouts.registry import parse_outputs
    from arena.jobs.run import execute_run, plan_run
    from arena.jobs.run_request import RunRequest, RunSettings
    from arena.ranking.caveats import why_unusable
    from arena.report.status import plan_text
    from arena.report.terminal import print_leaderboard

    rules = RunSettings(schedule, budget, precision, top, baseline, votes, seed, cluster, shard)
    given = parse_outputs(outputs) if outputs else None
    request = RunRequest(
        given, prompts, spec, rules, db, layout, columns, add, board, tuple(drop or ())
    )
    if dry_run:
        plan = wait_for(plan_run(request))
        if json:
            print_json(plan.to_dict())
        else:
            console().print(plan_text(plan), soft_wrap=True)
        return
    with progress_bar("matches", resumable=True) as progress:
        ranked = wait_for(execute_run(request, progress))
    if json:
        print_json(ranked.to_dict())
    else:
        print_leaderboard(ranked, console())
    # A shard may have no prompt.
    if (ranked.models or ranked.empty) and (fault := why_unusable(ranked)):
        warn(fault)
        raise Exit(JUDGE_FAILED)
