"""An audit with planted faults, for the terminal and as a page with the missed pairs."""

import base64
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from arena.core.content import Output, Part, Prompt
from arena.jobs.audit.planted import JudgeTally, PlantedAudit
from arena.planted.faults import STRENGTHS
from arena.planted.tallies import FaultTally
from arena.report import previews
from arena.report.audits import with_interval
from arena.report.board import counted, dollars
from arena.report.exhibits import ShownMedia
from arena.report.page import standalone
from arena.report.terminal import print_notes, say, table

_SIDE, _FRAMES, _MOST_CHARACTERS = 448, 72, 4000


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
    for finding in audit.findings:
        say(console, f"Finding: {finding.message}", "red" if finding.undermines else "yellow")
    print_notes(audit.notes, console)


def planted_page(audit: PlantedAudit) -> str:
    missed = defaultdict(list)
    for pair, lead in audit._missed:
        sides = {"Original": _embedded(pair.original), "Damaged copy": _embedded(pair.copy)}
        missed[pair.fault.name].append((pair.prompt, _embedded(pair.prompt)[:2], sides, lead))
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


def _embedded(content: Prompt | Output) -> list[str | ShownMedia]:
    """Of a prompt only the media, since its text is the heading."""
    parts: tuple[Part, ...] = content.media if isinstance(content, Prompt) else content.parts
    shown: list[str | ShownMedia] = []
    for part in parts:
        if isinstance(part, str):
            shown.append(part[-_MOST_CHARACTERS:])  # Faults of text are at its end.
            continue
        is_video = part.kind == "video"
        data, mime = previews.clip(part, 320, _FRAMES) if is_video else previews.still(part, _SIDE)
        shown.append(ShownMedia(part.kind, f"data:{mime};base64,{base64.b64encode(data).decode()}"))
    return shown
