"""`arena leaderboard`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from arena.cli.options import (
    DEFAULT_DB,
    Anchor,
    By,
    Cluster,
    Control,
    Human,
    Json,
    Seed,
    Ties,
    WhichJudge,
)
from arena.cli.output import JUDGE_FAILED, WORSE_THAN_BASELINE, console, print_json, warn
from arena.core.errors import InputError

if TYPE_CHECKING:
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
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Rate the models of a stored run, a vote log or a table of scores. No judge is called."""
    from arena.jobs.leaderboard import leaderboard

    if candidate and baseline is None:
        raise InputError("--candidate needs --baseline, the model to check it against.")
    board = leaderboard(
        source,
        by=by,
        anchor=anchor,
        cluster=cluster,
        control=control or (),
        bootstrap=bootstrap,
        human=human,
        judge=judge,
        ties=ties,
        seed=seed,
    )
    versus = board.head_to_head(*head_to_head) if head_to_head else None
    worse = None if baseline is None else board.worse_than(baseline, candidate or ())
    if json:
        _print_json(board, matrix, versus, worse)
    else:
        _print_tables(board, matrix, versus)
    if worse is not None:
        _check_baseline(worse, str(baseline))
    # The calls that another tool failed cannot be made again, and a note counts them.
    if (board.failed and board.settings.get("schedule") != "imported") or not board.models:
        missing = f"Matches without a battle: {board.failed:,}." if board.failed else "No battles."
        warn(f"{missing} Repeat `arena run` to judge them.")
        raise Exit(JUDGE_FAILED)


def _print_json(
    board: "Leaderboard",
    matrix: bool,
    versus: "HeadToHead | None",
    worse: "tuple[HeadToHead, ...] | None",
) -> None:
    result = board.to_dict()
    if matrix:
        result["win_probabilities"] = board.win_probabilities().to_dict("index")
    if versus:
        result["head_to_head"] = asdict(versus)
    if worse is not None:
        result["worse_than_baseline"] = [asdict(each) for each in worse]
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


def _check_baseline(worse: "tuple[HeadToHead, ...]", baseline: str) -> None:
    from arena.report.terminal import gap_text

    for each in worse:
        warn(f"{each.a} is worse than the baseline {baseline}: {gap_text(each)}.", style="red")
    if worse:
        raise Exit(WORSE_THAN_BASELINE)
    warn(f"No model checked is surely worse than the baseline {baseline}.", style=None)
