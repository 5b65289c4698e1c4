"""`arena audit`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import DEFAULT_DB, Db, Json, Prompts, Seed, Votes, with_judge_options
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
    json: Json = False,
) -> None:
    """Measure a judge against people's choices: accuracy, bias and calibration."""
    from arena.core.tasks import wait_for
    from arena.jobs.audit.job import AuditRequest, audit
    from arena.report.audits import print_audit

    request = AuditRequest(
        benchmark,
        spec,
        db,
        verdicts or (),
        human,
        prompts,
        votes,
        pointwise,
        limit,
        seed,
        out,
        hard,
    )
    with progress_bar("pairs", resumable=not verdicts) as progress:
        result = wait_for(audit(request, progress))
    if json:
        print_json(asdict(result))
    else:
        print_audit(result, console())
    if result.failed:
        raise Exit(JUDGE_FAILED)
