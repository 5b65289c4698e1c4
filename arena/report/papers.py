"""Leaderboards as Markdown and LaTeX tables."""

import re
from collections.abc import Callable, Sequence

from arena.core.errors import printable
from arena.report.board import WORDS, BoardTable

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#!]")
_LATEX_SPECIAL = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # At the start of a row it would be read as an argument of the line break.
        "\N{EN DASH}": "--",
    }
)


def markdown(tables: Sequence[BoardTable]) -> str:
    """Each table with its caption and caveats."""
    blocks = []
    for table in tables:
        header, *groups = _cells(table, _markdown_text)
        rule = [":--" if name in WORDS else "--:" for name in header[0]]
        rows = [*header, rule, *(row for group in groups for row in group)]
        if table.title:
            blocks.append(f"### {_markdown_text(table.title)}")
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        blocks.append(_markdown_text(" ".join(_remarks(table, tables[0]))))
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[BoardTable]) -> str:
    """A `table` for each, to `\\input` in a document that loads booktabs."""
    blocks = ["% Needs \\usepackage{booktabs}."]
    for table in tables:
        sections = _cells(table, _latex_cell)
        body = "\n    \\midrule\n".join(
            "\n".join(f"    {' & '.join(row)} \\\\" for row in rows) for rows in sections
        )
        columns = "".join("l" if name in WORDS else "r" for name in sections[0][0])
        title = [f"{table.title}."] if table.title else []
        caption = _latex_text(" ".join([*title, *_remarks(table, tables[0])]))
        lines = [
            r"\begin{table}[t]",
            r"  \centering",
            rf"  \caption{{{caption}}}",
            rf"  \begin{{tabular}}{{{columns}}}",
            r"    \toprule",
            body,
            r"    \bottomrule",
            r"  \end{tabular}",
            r"\end{table}",
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def _remarks(table: BoardTable, whole: BoardTable) -> list[str]:
    """Each table has the findings of the whole board, since a paper may take only that one."""
    findings = [finding.message for finding in whole.findings]
    return list(dict.fromkeys([*table.caption, *findings, *table.caveats]))


def _cells(table: BoardTable, escape: Callable[[str], str]) -> list[list[list[str]]]:
    """The header row, then the rows of each group, then the models with no rating."""
    headings = list(table.headings)
    if len(table.groups) > 1:
        headings.insert(0, "Group")
    sections = [[headings]]
    for _, rows in table.groups:
        cells = ({"Group": str(row.standing.group), **row.cells} for row in rows)
        sections.append([[row[heading] for heading in headings] for row in cells])
    if table.unrated:
        sections.append([[row.get(heading, "") for heading in headings] for row in table.unrated])
    return [[list(map(escape, row)) for row in rows] for rows in sections]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))


def _latex_cell(text: str) -> str:
    first, *rest = map(_latex_text, text.split("\n"))
    return "\\shortstack[r]{" + "\\\\".join([first, *rest]) + "}" if rest else first


def _latex_text(text: str) -> str:
    # Left alone, two hyphens would fuse into a dash.
    pieces = re.split("(?<=-)(?=-)", _one_line(text))
    return "{}".join(piece.translate(_LATEX_SPECIAL) for piece in pieces)
