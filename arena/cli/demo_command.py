"""`arena demo`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from arena.cli.options import DEFAULT_DB, Json, judge_options_except
from arena.cli.output import JUDGE_FAILED, console, print_json, warn
from arena.cli.progress import progress_bar
from arena.judges.spec import JudgeSpec

if TYPE_CHECKING:
    from arena.ranking.results import Leaderboard


@judge_options_except("criteria")
def command(
    spec: JudgeSpec,
    out: Annotated[
        Path, Option(metavar="FOLDER", help="Where the pictures and their database go.")
    ] = Path("arena-demo"),
    json: Json = False,
) -> None:
    """Rank a small synthetic set whose true order is known.

    The embedded model judges it unless --judge names another, whatever OPENAI_BASE_URL says.
    """
    from arena.core.tasks import wait_for
    from arena.jobs.demo import synthetic
    from arena.jobs.run import execute_run
    from arena.jobs.run_request import RunRequest, RunSettings

    synthetic.write_set(out)
    warn(f"The pictures in {out} are synthetic: drawn by code, then spoilt on purpose.", None)
    spec = replace(spec, judges=spec.judges or ("local",))
    job = RunRequest(out, None, spec, RunSettings("round-robin"), out / DEFAULT_DB)
    with progress_bar("matches", resumable=True) as progress:
        board = wait_for(execute_run(job, progress))
    if json:
        print_json({**board.to_dict(), "synthetic": True, "true_order": list(synthetic.MODELS)})
    else:
        _print_beside_truth(board, synthetic.MODELS)
        warn(f"\nSee the pictures and verdicts: arena view {shlex.quote(str(job.db))}", None)
        warn("Rank your own outputs:         arena run FOLDER", None)
    if board.failed:
        raise Exit(JUDGE_FAILED)


def _print_beside_truth(board: "Leaderboard", faults: dict[str, str]) -> None:
    from arena.jobs.demo.synthetic import pairs_in_order
    from arena.report.terminal import print_leaderboard, say, table

    print_leaderboard(board, console())
    ratings = {row.model: row.rating for row in board.models}
    places = {model: 1 + sum(r > own for r in ratings.values()) for model, own in ratings.items()}
    rows = (
        [str(true), str(places.get(model, "-")), model, fault]
        for true, (model, fault) in enumerate(faults.items(), 1)
    )
    console().print()
    console().print(table(["Truth", "Judge", "Model", "Its pictures"], rows, names=[2, 3]))
    console().print()
    right, pairs = pairs_in_order(ratings)
    say(console(), f"The judge put {right} of {pairs} pairs of models in their true order.", "bold")
