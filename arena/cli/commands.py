"""The commands. Each calls its public function and prints; what prints is imported when needed."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

import arena
from arena.cli.application import command, json_flag
from arena.cli.output import JUDGE_FAILED, WORSE_THAN_BASELINE, console, show, warn
from arena.cli.progress import progress_bar
from arena.jobs import options
from arena.jobs.audit.options import AuditOptions
from arena.jobs.best.options import BestOptions, ServeOptions
from arena.jobs.run_options import RunOptions
from arena.report.options import ReportOptions, ViewOptions


@command("demo", options.DemoOptions)
@json_flag
def demo(json: bool, **given: Any) -> None:
    """Rank a small synthetic set whose true order is known.

    The default judge ranks it unless --judge names another, whatever OPENAI_BASE_URL says.
    """
    from arena.report.demo import print_demo

    with progress_bar("matches", resumable=True) as progress:
        done = arena.demo(**given, progress=progress)
    show(done, json, print_demo)
    warn(f"\nSee the pictures and verdicts: arena view {shlex.quote(str(done.db))}", style=None)
    warn("Rank your own outputs:         arena run FOLDER", style=None)
    if done.board.failed:
        sys.exit(JUDGE_FAILED)


@command("run", RunOptions)
@click.option(
    "--dry-run", is_flag=True, help="Check the input and estimate calls and cost; make none."
)
@json_flag
def run(dry_run: bool, json: bool, **given: Any) -> None:
    """Judge models' outputs against each other and rank the models."""
    from arena.report.status import print_plan
    from arena.report.terminal import print_leaderboard

    if dry_run:
        show(arena.dry_run(**given), json, print_plan)
        return
    with progress_bar("matches", resumable=True) as progress:
        board = arena.run(**given, progress=progress)
    show(board, json, print_leaderboard)
    if board.models or board.empty:  # A shard may have no prompt.
        _exit_if_unusable(board)


@command("leaderboard", options.LeaderboardOptions)
@json_flag
def leaderboard(json: bool, **given: Any) -> None:
    """Rate the models of a stored run, a vote log or a table of scores. No judge is called."""
    # Set before the libraries load. A fit's matrices are too small to share among threads, and
    # NumPy can reuse what Arrow frees only if both take their memory from one place.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from arena.report.terminal import print_gate, print_leaderboard

    board = arena.leaderboard(**given)
    show(board, json, print_leaderboard)
    if json:
        for note in board.notes:
            warn(note)
    if board.gate is None:
        _exit_if_unusable(board)
        return
    print_gate(board.gate, console(stderr=True))
    # A sure loss fails whatever the doubts.
    if not board.gate.passed:
        sys.exit(WORSE_THAN_BASELINE if board.gate.worse else JUDGE_FAILED)


@command("compare", options.CompareOptions)
@json_flag
def compare(json: bool, **given: Any) -> None:
    """Measure how far rankings agree: a judge's with people's, a metric's or another judge's."""
    from arena.report.comparisons import print_comparisons

    sources = given.pop("sources") or ()
    found = arena.compare(*sources, **given)
    show(found, json, print_comparisons)
    if json:
        for note in found.all_notes:
            warn(note)


@command("best", BestOptions)
@json_flag
def best(json: bool, **given: Any) -> None:
    """Pick the best of several candidates, or the best sample of each prompt in a folder."""
    from arena.report.selections import print_selection, print_selections

    with progress_bar("prompts", resumable=given["db"] is not None) as progress:
        made = arena.best(*given.pop("files"), progress=progress, **given)
    if not isinstance(made, list):
        show(made, json, print_selection)
        return
    show(made, json, print_selections)
    if errors := [each.errors[0] for each in made if each.errors]:
        again = "Run again" if given["db"] else "With --db, a second run would pay only"
        warn(f"{len(errors):,} prompts have no pick. {errors[0]} {again} for what is missing.")
        sys.exit(JUDGE_FAILED)


@command("serve", ServeOptions)
@click.option("--write-client", type=Path, metavar="FILE.py", help="Only write the client's file.")
def serve(write_client: Path | None, **given: Any) -> None:
    """Give rewards and best-of-N over HTTP, to trainers in other environments."""
    if write_client:
        from arena.viewer import job

        job.write_client(write_client)
        warn(f"Wrote {write_client}.", style=None)
        return
    service = arena.serve(**given)
    warn("Serving rewards. Ctrl-C stops the service.", style=None)
    print(service.url, flush=True)
    service.serve()


@command("audit", AuditOptions)
@json_flag
def audit(json: bool, **given: Any) -> None:
    """Measure a judge against people's choices or, with no labels, on planted faults."""
    from arena.report.audits import print_audit
    from arena.report.planted import print_planted
    from arena.report.status import print_plan

    if given["dry_run"]:
        show(arena.audit(**given), json, print_plan)
        return
    planted = given["planted"]
    with progress_bar("prompts" if planted else "pairs", resumable=not given["verdicts"]) as bar:
        result: Any = arena.audit(**given, progress=bar)
    show(result, json, print_planted if planted else print_audit)
    if result.failed or (planted and result.prefers_damage):
        sys.exit(JUDGE_FAILED)


@command("train", options.TrainOptions)
@json_flag
def train(json: bool, **given: Any) -> None:
    """Fit a judge to people's ratings or votes. Each --judge adds its margins as a feature."""
    from arena.report.training import print_training

    with progress_bar("steps", resumable=True) as progress:
        result = arena.train(**given, progress=progress)
    show(result, json, print_training)
    if result.failed:
        sys.exit(JUDGE_FAILED)


@command("report", ReportOptions)
def report(**given: Any) -> None:
    """Write a self-contained page to share, or a table or figure for a paper."""
    _exit_if_unusable(arena.write_report(**given))


@command("view", ViewOptions)
def view(**given: Any) -> None:
    """Browse the leaderboard, battles and outputs in a local web app, and vote blind."""
    viewer = arena.view(**given)
    warn(f"Showing {given['db']}. Ctrl-C stops the viewer; votes are saved as they are cast.", None)
    print(viewer.url, flush=True)
    viewer.serve()


@command("status", options.StatusOptions)
@json_flag
def status(json: bool, **given: Any) -> None:
    """Show what a database holds: boards, judges, verdicts, failures and their causes."""
    from arena.report.status import print_status

    show(arena.status(**given), json, print_status)


@command("import", options.ImportOptions)
@json_flag
def import_(json: bool, **given: Any) -> None:
    """Add another database, a bundle or a GenArena arena to a database."""
    from arena.report.status import print_import

    done = arena.import_(**given)
    show(done, json, print_import)
    for each in done.imported:
        for note in each.notes:
            warn(note)
    for board in dict.fromkeys(each.board for each in done.imported if each.board):
        step = ["arena", "leaderboard", str(given["db"]), "--board", board]
        warn(f"Next: {shlex.join(step)}", style=None)


@command("export", options.ExportOptions)
def export(**given: Any) -> None:
    """Write a database's battles, verdicts, failures or votes, or a bundle for others."""
    made = arena.export(**given)
    for note in made.notes:
        warn(note)
    warn(f"Wrote {made.path}.", style=None)


def _exit_if_unusable(board: "arena.Leaderboard") -> None:
    from arena.ranking.caveats import why_unusable

    if fault := why_unusable(board):
        warn(fault)
        sys.exit(JUDGE_FAILED)
