"""The picks of `arena best`, for a terminal."""

import os
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from rich.console import Console

from arena.jobs.best.results import Selection, Selections
from arena.report.board import counted, dollars
from arena.report.terminal import print_notes, say, table

_SCORES = {"pointwise": "Score", "round-robin": "Win rate", "knockout": "Log-odds to the best"}


def print_selection(made: Selection[Any], console: Console) -> None:
    """One prompt's candidates, best first."""
    columns = {}
    if any(score is not None for score in made.scores):
        columns[_SCORES[made.settings["method"]]] = made.scores
    for term in _terms(made.terms):
        columns[_title(term)] = tuple(terms.get(term) for terms in made.terms)
    rows = []
    for rank, index in enumerate(made.order, 1):
        numbers = [_number(column[index]) for column in columns.values()]
        rows.append([str(rank), _short(made.names[index]), *numbers])
    console.print(table(["Rank", "Candidate", *columns], rows, names=[1]))
    console.print()
    say(console, f"Best: {made.best}", "bold")
    say(console, _basis(made.settings, made.calls, made.cost))
    print_notes(made.notes, console)


def print_selections(made: Selections, console: Console) -> None:
    """A row per prompt. Where the score has terms, also their means with and without picking."""
    rows = [
        [each.id, "(failed)" if each.failed else _short(each.best), str(len(each.order))]
        for each in made
    ]
    console.print(table(["Prompt", "Best", "Of"], rows, names=[0, 1]))
    console.print()
    say(console, _basis(made[0].settings, made.calls, made.cost))
    results = [each for each in made if not each.failed]
    every = [terms for result in results for terms in result.terms]
    for name, graded in (("Picks", [r.terms[r.index] for r in results]), ("All samples", every)):
        if means := {t: fmean(g[t] for g in graded if t in g) for t in _terms(graded)}:
            say(console, f"{name}: {', '.join(f'{_title(t)} {m:.2f}' for t, m in means.items())}.")
    print_notes(made.notes, console)


def _basis(settings: Mapping[str, Any], calls: int, cost: float | None) -> str:
    spent = counted(calls, "call")
    if cost:
        spent += f", {dollars(cost)}"
    return f"Judge {settings['judge']}: {settings['method']}, {spent}."


def _terms(graded: Sequence[Mapping[str, float]]) -> list[str]:
    return list(dict.fromkeys(term for terms in graded for term in terms))


def _title(term: str) -> str:
    return "SGR" if term == "sgr" else term


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _short(name: str) -> str:
    return name.removeprefix(os.path.join(os.getcwd(), ""))
