"""The picks of `arena best`, for a terminal."""

import os
from collections.abc import Mapping, Sequence
from statistics import fmean

from rich.console import Console

from arena.jobs.best.picks import Pick
from arena.report.terminal import print_notes, say, table

_SCORES = {"pointwise": "Score", "round-robin": "Win rate", "knockout": "Log-odds to the best"}


def print_pick(pick: Pick, top: int, console: Console) -> None:
    """One prompt's candidates, best first."""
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
    say(console, _basis([pick]))
    notes = []
    if result.tied:
        notes.append("The judge found another candidate as good; a lot chose between them.")
    if method == "knockout" and top < len(rows) - 1:
        notes.append(f"A knockout only estimates the order below place {top}; --top settles more.")
    print_notes(notes, console)


def print_picks(picks: Sequence[Pick], console: Console) -> None:
    """A row per prompt. Where the score has terms, also their means with and without picking."""
    rows = [
        [
            pick.entry.prompt.id,
            "(failed)" if pick.error else _short(pick.entry.name(pick.selection.index)),
            str(len(pick.entry.outputs)),
        ]
        for pick in picks
    ]
    console.print(table(["Prompt", "Best", "Of"], rows, names=[0, 1]))
    console.print()
    say(console, _basis(picks))
    made = [pick.selection for pick in picks if not pick.error]
    every = [terms for result in made for terms in result.terms]
    for name, graded in (("Picks", [r.terms[r.index] for r in made]), ("All samples", every)):
        if means := {t: fmean(g[t] for g in graded if t in g) for t in _terms(graded)}:
            say(console, f"{name}: {', '.join(f'{_title(t)} {m:.2f}' for t, m in means.items())}.")
    if tied := sum(result.tied for result in made):
        print_notes([f"On {tied:,} of {len(made):,} prompts a lot chose between equals."], console)


def _basis(picks: Sequence[Pick]) -> str:
    settings, calls = picks[0].selection.settings, sum(pick.selection.calls for pick in picks)
    return f"Judge {settings['judge']}: {settings['method']}, {calls:,} call{'s' * (calls != 1)}."


def _terms(graded: Sequence[Mapping[str, float]]) -> list[str]:
    return list(dict.fromkeys(term for terms in graded for term in terms))


def _title(term: str) -> str:
    return "SGR" if term == "sgr" else term


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _short(name: str) -> str:
    return name.removeprefix(os.path.join(os.getcwd(), ""))
