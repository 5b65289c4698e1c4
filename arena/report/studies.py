"""A study's plan and results, as text."""

from typing import TYPE_CHECKING

from rich.console import Console

from arena.core.errors import listed
from arena.report.terminal import print_leaderboard, print_notes, say, table

if TYPE_CHECKING:
    from arena.jobs.study.answers import StudyImport
    from arena.jobs.study.plan import StudyPlan
    from arena.jobs.study.results import StudyResults


def print_study_plan(plan: "StudyPlan", console: Console) -> None:
    gap = "This plan is too small to show any gap. Raise --matches or --raters."
    if plan.win_rate < 0.99:
        gap = (
            f"The smallest gap that it can show is about {plan.smallest_gap:.0f} points: a model "
            f"that wins {plan.win_rate:.0%} of the time against another."
        )
    lines = [
        f"Study {plan.study}, of the board {plan.board}:{plan.edition}.",
        *(f"Question: {question}" for question in plan.questions),
        f"{plan.matches:,} matches, each seen by {plan.overlap} of {plan.raters:,} raters. A rater "
        f"has about {round(plan.tasks / plan.raters):,} tasks, {plan.checks} of them checks.",
        gap,
        f"A rater is excluded who {plan.rule}.",
        "",
        "Each rater's link is the address of `arena view`, followed by:",
        *(f"  {rater}  {link}" for rater, link in plan.links.items()),
        f"Completion code: {plan.completion_code}",
    ]
    say(console, "\n".join(lines))


def print_study_import(done: "StudyImport", console: Console) -> None:
    studies = listed(done.studies)
    say(console, f"{done.new:,} answers to {studies} are new, and {done.known:,} were known.")
    print_notes(done.notes, console)


def print_study_results(results: "StudyResults", console: Console) -> None:
    say(
        console, f"Study {results.study}: {results.answered:,} of {results.tasks:,} tasks answered."
    )
    for each in (results, *results.other_questions):
        console.print()
        say(console, each.question, "bold")
        print_leaderboard(each.board, console)
        if each.agreement is None:
            say(console, "No agreement: no two raters who count chose a side in the same match.")
        else:
            say(console, f"Agreement between raters: Krippendorff's alpha is {each.agreement:.2f}.")
        if each.with_excluded:
            console.print()
            say(console, "With the excluded raters", "bold")
            print_leaderboard(each.with_excluded, console)
    rows = [
        [
            rater.name,
            f"{rater.votes:,}",
            f"{rater.checks - rater.missed} of {rater.checks}",
            "" if rater.left_share is None else f"{rater.left_share:.0%}",
            "" if rater.seconds is None else f"{rater.seconds:.1f}",
            rater.reason,
        ]
        for rater in results.raters
    ]
    headers = ["Rater", "Votes", "Checks passed", "Left", "Seconds", "Excluded"]
    console.print()
    console.print(table(headers, rows, names=[0, 5]))
    console.print()
    say(console, "Methods", "bold")
    say(console, results.methods)
    print_notes(results.notes, console)
