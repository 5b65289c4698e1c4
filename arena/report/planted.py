"""An audit with planted faults, for the terminal and as a page with the missed pairs."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from arena.core.content import Part
from arena.jobs.audit.planted import JudgeTally, PlantedAudit
from arena.planted.faults import STRENGTHS
from arena.planted.tallies import FaultTally
from arena.report.audits import with_interval
from arena.report.board import counted, dollars
from arena.report.exhibits import ShownMedia
from arena.report.standalone import embedded, standalone
from arena.report.terminal import print_notes, say, table

_SIDE, _MOST_CHARACTERS = 448, 4000


class _FaultTable(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]


def print_planted(audit: PlantedAudit, console: Console) -> None:
    say(console, _headline(audit))
    for sheet in _sheets(audit):
        say(console, f"\n{sheet.title}", "bold")
        console.print(table(sheet.headers, sheet.rows, names=[0]))
    console.print()
    for line in _summary(audit):
        say(console, line)
    print_notes(audit.notes, console, audit.findings)


def planted_page(audit: PlantedAudit) -> str:
    missed = defaultdict(list)
    for pair, lead in audit._missed:
        original, copy = _embedded(pair.original.parts), _embedded(pair.copy.parts)
        sides = {"Original": original, "Damaged copy": copy}
        missed[pair.fault.name].append((pair.prompt, _embedded(pair.prompt.media[:2]), sides, lead))
    return standalone(
        "planted.html",
        audit=audit,
        headline=_headline(audit),
        sheets=_sheets(audit),
        summary=_summary(audit),
        missed=missed,
    )


def _headline(audit: PlantedAudit) -> str:
    return (
        f"{audit.judge} on {counted(audit.prompts, 'prompt')} of {Path(audit.outputs).name}. "
        "A fault is caught where the original wins, and a tie counts half. "
        "In brackets: 95% intervals, clustered by prompt."
    )


def _sheets(audit: PlantedAudit) -> list[_FaultTable]:
    strengths = list(reversed(STRENGTHS))
    rows = [
        [
            each.fault + (" (trained on)" if each.trained_on else ""),
            f"{each.pairs:,}",
            *(with_interval(each.strengths.get(strength), 0) for strength in strengths),
            f"sees {each.slightest}" if each.sight == "sees" else each.sight,
        ]
        for each in audit.planted
    ]
    headers = ["Fault", "Pairs", *map(str.capitalize, strengths), "The judge"]
    sheets = [_FaultTable("Faults caught", headers, rows)]
    if audit.judges[1:]:
        labels = [each.fault for each in audit.planted]
        columns = [_column(judge, labels) for judge in audit.judges]
        rows = list(map(list, zip([*labels, "Judge's time", "Cost"], *columns, strict=True)))
        names = [judge.judge for judge in audit.judges]
        sheets.append(_FaultTable("Plain faults caught, by each judge", ["Fault", *names], rows))
    return sheets


def _column(judge: JudgeTally, faults: list[str]) -> list[str]:
    cells = {each.fault: _cell(each) for each in judge.planted}
    cost = dollars(judge.cost) if judge.cost else "-"
    return [*(cells.get(fault, "-") for fault in faults), f"{judge.seconds:,.1f} s", cost]


def _cell(tally: FaultTally) -> str:
    mark = ", trained on" if tally.trained_on else ""
    return f"{with_interval(tally.strengths['plain'], 0)} of {tally.pairs:,}{mark}"


def _summary(audit: PlantedAudit) -> list[str]:
    lines = []
    moved = [f"{each.change} {each.moved:.0%}" for each in audit.harmless if each.moved is not None]
    if moved:
        lines.append(f"Harmless changes move it, as a share of a plain fault: {', '.join(moved)}.")
    cost = f", {dollars(audit.cost)}" if audit.cost else ""
    lines.append(f"{audit.calls:,} judge calls in {audit.seconds:,.1f} seconds{cost}.")
    if audit.failed:
        lines.append(f"Pairs without a verdict, which the shares leave out: {audit.failed:,}.")
    return lines


def _embedded(parts: Iterable[Part]) -> list[str | ShownMedia]:
    """A long text keeps its end, where its faults are."""
    return [p[-_MOST_CHARACTERS:] if isinstance(p, str) else embedded(p, _SIDE) for p in parts]
