"""Best-of-N and the ID-corruption probe, for a terminal."""

import os
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from rich.console import Console

from arena.jobs.best.picks import Pick
from arena.report.terminal import print_notes, say, table

if TYPE_CHECKING:
    from arena.suites.grasp.probe import Probe

_SCORES = {"pointwise": "Score", "round-robin": "Win rate", "knockout": "Log-odds to the best"}
_LEFT_OUT = {
    "not_multiple_choice": "not multiple choice",
    "no_person_id": "without a person ID",
    "no_video": "without a video",
}


def print_pick(pick: Pick, top: int, console: Console) -> None:
    """One prompt's candidates, best first."""
    result = pick.selection
    method, terms = result.settings["method"], _terms(result.terms)
    scored = any(score is not None for score in result.scores)
    rows = [
        [
            str(rank),
            _short(pick.name(index)),
            *[_number(result.scores[index])] * scored,
            *(_number(result.terms[index].get(term)) for term in terms),
        ]
        for rank, index in enumerate(result.order, 1)
    ]
    headers = ["Rank", "Candidate", *[_SCORES[method]] * scored, *map(_title, terms)]
    console.print(table(headers, rows, names=[1]))
    console.print()
    say(console, f"Best: {pick.name(result.index)}", "bold")
    say(console, _basis([pick]))
    notes = []
    if result.tied:
        notes.append("The judge found another candidate as good; a lot chose between them.")
    if method == "knockout" and top < len(rows) - 1:
        notes.append(f"A knockout only estimates the order below place {top}; --top settles more.")
    print_notes(notes, console)


def print_picks(picks: Sequence[Pick], console: Console) -> None:
    """A row per prompt, and for the grasp judge what the picks gained in each term."""
    rows = [
        [
            pick.entry.prompt.id,
            "(failed)" if pick.error else _short(pick.name(pick.selection.index)),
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


def print_probe(probe: "Probe", console: Console) -> None:
    rows = [
        [side.capitalize(), f"{accuracy:.1%}" if probe.pairs else "", f"{probe.unreadable[side]:,}"]
        for side, accuracy in (("original", probe.original), ("relabelled", probe.relabelled))
    ]
    console.print(table(["Questions", "Accuracy", "Unreadable"], rows, names=[0]))
    console.print()
    if probe.pairs:
        drop, low, high = (100 * value for value in (probe.drop, probe.low, probe.high))
        say(console, f"Drop: {drop:.1f} points (95% interval {low:.1f} to {high:.1f}).", "bold")
    else:
        say(console, "No question has two readable answers. --json shows the replies.", "bold")
    say(
        console,
        f"{probe.model}: {probe.pairs:,} of {len(probe.trials):,} questions count, "
        f"{probe.calls:,} calls, {probe.failed:,} failed.",
    )
    notes = []
    if left := [f"{count:,} {_LEFT_OUT[why]}" for why, count in probe.left_out.items() if count]:
        notes.append(f"Questions left out: {', '.join(left)}.")
    errors = (a.error for trial in probe.trials for a in (trial.original, trial.relabelled))
    if error := next(filter(None, errors), None):
        notes.append(f"The first failure: {error}")
    if probe.pairs and probe.low <= 0:
        notes.append("This is no evidence that the model ties IDs to the people on screen.")
    print_notes(notes, console)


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
