"""A database's status, a dry run's plan and an import's counts, as text."""

from collections.abc import Iterator
from datetime import timedelta
from math import ceil
from textwrap import shorten
from typing import TYPE_CHECKING

from rich.console import Console

from arena.core.errors import listed, printable
from arena.report.board import dollars
from arena.storage.status import JudgeStatus, Status

if TYPE_CHECKING:
    from arena.jobs.importing import Import
    from arena.jobs.run import Plan


def print_status(status: Status, console: Console) -> None:
    state = "a run is in progress" if status.running else "idle"
    lines = [f"{status.database}: format {status.format}, {state}."]
    if status.human_votes:
        lines.append(f"{status.human_votes:,} human votes.")
    for board in status.boards:
        lines += ["", f"Board {board.name}, edition {board.editions}"]
        lines.append(f"  Models:    {listed(board.models, 30)}")
        lines.append(f"  Prompts:   {board.prompts:,}")
        lines.append(f"  Judge:     {board.judge or 'none yet'}")
    for place, judge in enumerate(status.judges):
        lines += ["", f"Judge {judge.judge} ({judge.fingerprint[:8]})"]
        lines += [f"  {line}" for line in _lines(judge, status.running and place == 0)]
    console.print(printable("\n".join(lines)), soft_wrap=True)


def print_plan(plan: "Plan", console: Console) -> None:
    calls, most = f"{plan.most_calls:,} judge calls", plan.least_calls != plan.most_calls
    if most:
        calls = f"from {plan.least_calls:,} to {calls}, depending on the verdicts"
    lines = [*plan.preview, "", f"For {plan.outputs:,} outputs, this run would make {calls}."]
    if plan.tokens:
        cost = "" if plan.cost is None else f" and {dollars(plan.cost)}"
        bound = " at most" if most else ""
        lines.append(f"That is about {plan.tokens:,} tokens{cost}{bound}. {plan.note}".strip())
    if plan.seconds:
        time = timedelta(seconds=ceil(float(f"{plan.seconds:.2g}")))
        lines.append(
            f"On this machine's CPU that takes about {time} once the model has loaded, to within "
            "a factor of two or three. A GPU is much faster."
        )
    console.print(printable("\n".join(lines)), soft_wrap=True)


def print_import(done: "Import", console: Console) -> None:
    for each in done.imported:
        place = f"{each.board}:{each.edition}, " if each.board else ""
        line = (
            f"{place}{each.judge}: {each.battles:,} battles of {each.models:,} models, "
            f"{each.failed:,} failed, {each.new:,} matches and {each.new_verdicts:,} verdicts new."
        )
        console.print(printable(line), soft_wrap=True)
    if done.new_votes or done.withdrawn_votes:
        console.print(f"{done.new_votes:,} votes new, and {done.withdrawn_votes:,} withdrawn.")


def _lines(judge: JudgeStatus, running: bool) -> Iterator[str]:
    if judge.source is not None:
        yield f"Outputs:   {judge.source} ({judge.models} models, {judge.prompts:,} prompts)"
        unfinished = "In progress." if running else "Cut short; the same command resumes it."
        # Its advice may have been overtaken by findings, which only the leaderboard weighs.
        ending = judge.stop["message"].partition(". ")[0].rstrip(".") + "." if judge.stop else None
        yield f"Last run:  {ending or unfinished}"
    tokens = f"{judge.prompt_tokens:,} tokens in, {judge.completion_tokens:,} out"
    yield f"Verdicts:  {judge.verdicts:,} ({tokens})"
    if judge.cost is not None:
        yield f"Cost:      {dollars(judge.cost)}"
    yield f"Failures:  {judge.failed_calls:,}"
    for failure in judge.failures:
        yield f"  {failure.calls:,} x {shorten(failure.cause, 300)}"
        if failure.reply:
            yield f"      a reply: {failure.reply[:200]!r}"
