"""`arena leaderboard`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from arena.cli.options import (
    DEFAULT_DB,
    Anchor,
    Board,
    By,
    Cluster,
    Columns,
    Control,
    Human,
    Json,
    Missing,
    Seed,
    Ties,
    Weight,
    WhichJudge,
)
from arena.cli.output import JUDGE_FAILED, WORSE_THAN_BASELINE, console, print_json, warn
from arena.core.errors import InputError

if TYPE_CHECKING:
    from arena.ranking.baseline import BaselineCheck
    from arena.ranking.results import HeadToHead, Leaderboard


def command(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="A database, vote log, table of per-output scores or leaderboard; FILE#COLUMN "
            "picks a column.",
        ),
    ] = str(DEFAULT_DB),
    board: Board = None,
    by: By = None,
    anchor: Anchor = None,
    cluster: Cluster = None,
    control: Control = None,
    bootstrap: Annotated[
        int | None, Option(metavar="ROUNDS", help="Take the intervals from a bootstrap.")
    ] = None,
    human: Human = None,
    judge: WhichJudge = None,
    ties: Ties = "margin",
    matrix: Annotated[bool, Option("--matrix", help="Add every pair's win probability.")] = False,
    head_to_head: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Add A against B, with its interval.")
    ] = None,
    baseline: Annotated[
        str | None,
        Option(metavar="MODEL", help="Exit with 4 if a model is surely worse than this."),
    ] = None,
    candidate: Annotated[
        list[str] | None,
        Option(metavar="MODEL", help="Check only this model against --baseline. Repeatable."),
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(
            metavar="POINTS",
            help="With --baseline: pass only a model that is shown to be within this of it.",
        ),
    ] = None,
    missing: Missing = "ignore",
    weight: Weight = None,
    columns: Columns = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Rate the models of a stored run, a vote log or a table of scores. No judge is called."""
    from arena.jobs.leaderboard import leaderboard
    from arena.ranking.baseline import check_baseline, check_tolerance
    from arena.ranking.caveats import why_unusable

    if baseline is None and (candidate or tolerance is not None):
        option = "--candidate" if candidate else "--tolerance"
        raise InputError(f"{option} needs --baseline, the model to check against.")
    check_tolerance(tolerance)
    ranked = leaderboard(
        source,
        board=board,
        by=by,
        anchor=anchor,
        cluster=cluster,
        control=control or (),
        bootstrap=bootstrap,
        human=human,
        judge=judge,
        ties=ties,
        seed=seed,
        weight=weight,
        missing=missing,
        columns=columns,
    )
    versus = ranked.head_to_head(*head_to_head) if head_to_head else None
    check = (
        None if baseline is None else check_baseline(ranked, baseline, candidate or (), tolerance)
    )
    if json:
        _print_json(ranked, matrix, versus, check)
    else:
        _print_tables(ranked, matrix, versus)
    if check is not None:
        _conclude(check, str(baseline), tolerance)
    elif fault := why_unusable(ranked):
        warn(fault)
        raise Exit(JUDGE_FAILED)


def _print_json(
    board: "Leaderboard",
    matrix: bool,
    versus: "HeadToHead | None",
    check: "BaselineCheck | None",
) -> None:
    result = board.to_dict()
    if matrix:
        result["win_probabilities"] = board.win_probabilities().to_dict("index")
    if versus:
        result["head_to_head"] = asdict(versus)
    if check is not None:
        result["worse_than_baseline"] = [asdict(each) for each in check.worse]
        result["too_close_to_tell"] = [asdict(each) for each in check.unproven]
    print_json(result)
    for note in board.notes:
        warn(note)


def _print_tables(board: "Leaderboard", matrix: bool, versus: "HeadToHead | None") -> None:
    from arena.report.terminal import print_head_to_head, print_leaderboard, print_matrix

    if matrix:
        board.win_probabilities()  # A source that has none is refused before anything is printed.
    print_leaderboard(board, console())
    if matrix:
        print_matrix(board, console())
    if versus:
        print_head_to_head(versus, console())


def _conclude(check: "BaselineCheck", baseline: str, tolerance: float | None) -> None:
    """A sure loss fails whatever the doubts. Otherwise they come first: more evidence may pass."""
    from arena.report.terminal import gap_text

    for each in check.worse:
        warn(f"{each.a} is worse than the baseline {baseline}: {gap_text(each)}.", style="red")
    for each in check.unproven:
        warn(
            f"{each.a} is not shown to be within {tolerance:g} points of the baseline {baseline}: "
            f"{gap_text(each)}. More prompts or battles would narrow the interval.",
            style="red",
        )
    for doubt in check.doubts:
        warn(doubt)
    if check.worse or check.unproven or check.doubts:
        raise Exit(JUDGE_FAILED if check.doubts and not check.worse else WORSE_THAN_BASELINE)
    passed = f"No model checked is surely worse than the baseline {baseline}."
    if tolerance is not None:
        passed = f"Every model checked is at most {tolerance:g} points below {baseline}."
    warn(passed, style=None)
