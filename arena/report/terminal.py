"""Leaderboards as tables for a terminal of 80 columns or more."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from arena.core.errors import printable
from arena.core.findings import Finding
from arena.ranking.results import BaselineCheck, HeadToHead, Leaderboard
from arena.report.board import (
    MODEL,
    RANK,
    WORDS,
    BoardTable,
    counted,
    dollars,
    stop_line,
    tables_of,
)

_SHORT_NAME = 20  # Such a column stays whole while a longer one can fold.


def print_leaderboard(board: Leaderboard, console: Console) -> None:
    """The table, how it was made, the judge's health, why the run stopped, and the caveats."""
    whole, *parts = tables_of(board)
    _print_table(whole, console, _health(board), stop_line(board))
    for part in parts:
        console.print()
        say(console, part.title, "bold")
        _print_table(part, console)
    if board.matrix is not None:
        _print_matrix(board.matrix, console)
    if board.versus:
        console.print()
    for result in board.versus:
        say(console, _head_to_head(result))
    for name, category in board.categories.items():
        for result in category.versus:
            say(console, f"{board.method['by']}: {name}: {_head_to_head(result)}")


def print_gate(gate: BaselineCheck, console: Console) -> None:
    line = partial(say, console)
    baseline, tolerance = gate.baseline, gate.tolerance
    for each in gate.worse:
        line(f"{each.a} is worse than the baseline {baseline}: {gap_text(each)}.", "red")
    for each in gate.undecided:
        cure = "The gap is so near the tolerance that no number of prompts is likely to do."
        if each.prompts_needed:
            cure = f"About {each.prompts_needed:,} prompts would do."
        line(
            f"Too few prompts to tell whether {each.a} is within {tolerance:g} points of the "
            f"baseline {baseline}: {gap_text(each)}. {cure}",
            "yellow",
        )
    for doubt in gate.doubts:
        line(doubt, "yellow")
    if gate.passed and tolerance is None:
        line(f"No model checked is surely worse than the baseline {baseline}.")
        line(f"These prompts show a loss of about {gate.detectable:.0f} points or more.")
    elif gate.passed:
        line(f"Every model checked is at most {tolerance:g} points below {baseline}.")


def _print_matrix(chances: pd.DataFrame, console: Console) -> None:
    """Win probabilities, in as many blocks of columns as the terminal's width takes."""
    names = list(chances.index)
    longest = min(max(map(len, names), default=0), 30)
    fitting = max(1, (console.width - longest - 8) // 5)
    console.print()
    say(console, "Chance in % that the row's model beats the column's", "bold")
    for start in range(0, len(names), fitting):
        columns = range(start, min(start + fitting, len(names)))
        rows = (
            [
                str(row + 1),
                name,
                *("" if row == c else _percent(chances.iat[row, c]) for c in columns),
            ]
            for row, name in enumerate(names)
        )
        console.print(table(["#", "Model", *(str(c + 1) for c in columns)], rows, names=[1]))


def _head_to_head(result: HeadToHead) -> str:
    own = "They never met."
    if result.share is not None:
        own = f"In their own {counted(result.battles, 'battle')} it took {result.share:.0%}."
    return (
        f"{result.a} against {result.b}: {gap_text(result)}; wins {result.win_probability:.0%} "
        f"({result.win_low:.0%} to {result.win_high:.0%}). {own}"
    )


def gap_text(result: HeadToHead) -> str:
    return f"{result.gap:+.0f} points ({result.low:+.0f} to {result.high:+.0f})"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], names: Sequence[int]) -> Table:
    """Numbers keep to the right and stay whole; the columns at `names` fold when short of room."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    cells = [[printable(cell) for cell in row] for row in (headers, *rows)]
    widths = {index: max(len(row[index]) for row in cells) for index in names}
    for index, header in enumerate(cells[0]):
        if index in names:
            short = widths[index] <= _SHORT_NAME and widths[index] < max(widths.values())
            made.add_column(Text(header), overflow="fold", no_wrap=short)
        else:
            made.add_column(Text(header), justify="right", no_wrap=True)
    for row in cells[1:]:
        made.add_row(*map(Text, row))
    return made


def say(console: Console, line: str, style: str = "") -> None:
    console.print(Text(printable(line), style=style), soft_wrap=not console.is_terminal)


def print_notes(notes: Iterable[str], console: Console, findings: Iterable[Finding] = ()) -> None:
    for finding in findings:
        say(console, f"Finding: {finding.message}", "red" if finding.undermines else "yellow")
    for note in notes:
        say(console, f"Note: {note}", "yellow")


def _print_table(shown: BoardTable, console: Console, *lines: str) -> None:
    sections = [(title, [row.cells for row in rows]) for title, rows in shown.groups]
    if len(sections) == 1:
        sections[0][1].extend(shown.unrated)
    elif shown.unrated:
        sections.append(("No rating", list(shown.unrated)))
    for title, rows in sections:
        if title:
            say(console, title, "bold")
        plain = [{**row, RANK: row.get(RANK, "").replace("\N{EN DASH}", "-")} for row in rows]
        for headings in _blocks(shown.headings, console.width):
            cells = ([row[heading] for heading in headings] for row in plain)
            words = [place for place, heading in enumerate(headings) if heading in WORDS]
            console.print(table(headings, cells, names=words))
            console.print()
    for line in filter(None, dict.fromkeys([*shown.caption, *lines])):
        say(console, line)
    print_notes(shown.notes, console, shown.findings)


def _blocks(headings: Sequence[str], width: int) -> Iterator[Sequence[str]]:
    """Criteria that do not fit beside each other go on in another table."""
    if headings[0] != MODEL:
        yield headings
        return
    fitting = max(1, (width - _SHORT_NAME + 4) // (max(14, *map(len, headings)) + 2))
    for start in range(1, len(headings), fitting):
        yield [MODEL, *headings[start : start + fitting]]


def _health(board: Leaderboard) -> str:
    health = board.health
    if health is None:
        return ""
    parts = []
    if health.position_bias is not None:
        parts.append(f"position bias {health.position_bias:+.2f} log-odds")
    if health.first_rate is not None:
        parts.append(f"first chosen {health.first_rate:.0%}")
    if health.consistency is not None:
        parts.append(f"orders agree {health.consistency:.0%}")
    parts.append(f"{board.failed:,} failed")
    parts.append(counted(health.verdicts, "verdict"))
    if health.prompt_tokens or health.completion_tokens:
        parts.append(f"{health.prompt_tokens:,} tokens in, {health.completion_tokens:,} out")
    if health.cost is not None:
        parts.append(f"cost {dollars(health.cost)}")
    name = board.settings.get("judge")
    return f"Judge{f' {name}' if name else ''}: {', '.join(parts)}."


def _percent(chance: float) -> str:
    return "" if math.isnan(chance) else f"{100 * chance:.0f}"
