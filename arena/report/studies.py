"""A study's plan and results, as text."""

from typing import TYPE_CHECKING

from rich.console import Console

from arena.core.errors import printable

if TYPE_CHECKING:
    from arena.jobs.study.plan import StudyPlan


def print_study_plan(plan: "StudyPlan", console: Console) -> None:
    gap = "This plan cannot compare all the models. Raise --matches."
    if plan.win_rate < 1:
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
    console.print(printable("\n".join(lines)), soft_wrap=True)
