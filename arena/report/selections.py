"""The picks of `arena best`, for a terminal."""

import os
from collections.abc import Mapping, Sequence
from statistics import fmean

from rich.console import Console

from arena.jobs.best.picks import Picks
from arena.report.board import dollars
from arena.report.terminal import print_notes, say, table

_SCORES = {"pointwise": "Score", "round-robin": "Win rate", "knockout": "Log-odds to the best"}


def print_pick(made: Picks, console: Console) -> None:
    """One prompt's candidates, best first."""
    [pick] = made.picks
    result = pick.selection
    method, terms = result.settings["method"], _terms(result.terms)
    scored = any(score is not None for score in result.scores)
    rows = [
        [
            str(rank),
            _short(pick.entry.name(index)),
            *[_number(result.scores[index])] * scored,
            *(_number(result.terms[index].get(term)) for term in terms),
        ]
        for rank, index in enumerate(result.order, 1)
    ]
    headers = ["Rank", "Candidate", *[_SCORES[method]] * scored, *map(_title, terms)]
    console.print(table(headers, rows, names=[1]))
    console.print()
    say(console, f"Best: {pick.entry.name(result.index)}", "bold")
    say(console, _basis(made))
    print_notes(made.notes, console)


def print_picks(made: Picks, console: Console) -> None:
    """A row per prompt. Where the score has terms, also their means with and without picking."""
    rows = [
        [
            pick.entry.prompt.id,
            "(failed)" if pick.error else _short(pick.entry.name(pick.selection.index)),
            str(len(pick.entry.outputs)),
        ]
        for pick in made.picks
    ]
    console.print(table(["Prompt", "Best", "Of"], rows, names=[0, 1]))
    console.print()
    say(console, _basis(made))
    results = [pick.selection for pick in made.picks if not pick.error]
    every = [terms for result in results for terms in result.terms]
    for name, graded in (("Picks", [r.terms[r.index] for r in results]), ("All samples", every)):
        if means := {t: fmean(g[t] for g in graded if t in g) for t in _terms(graded)}:
            say(console, f"{name}: {', '.join(f'{_title(t)} {m:.2f}' for t, m in means.items())}.")
    print_notes(made.notes, console)


def _basis(made: Picks) -> str:
    settings = made.picks[0].selection.settings
    cost = f", {dollars(made.usage.cost)}" if made.usage.cost else ""
    calls = f"{made.calls:,} call{'s' * (made.calls != 1)}"
    return f"Judge {settings['judge']}: {settings['method']}, {calls}{cost}."


def _terms(graded: Sequence[Mapping[str, float]]) -> list[str]:
    return list(dict.fromkeys(term for terms in graded for term in terms))


def _title(term: str) -> str:
    return "SGR" if term == "sgr" else term


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _short(name: str) -> str:
    return name.removeprefix(os.path.join(os.getcwd(), ""))
