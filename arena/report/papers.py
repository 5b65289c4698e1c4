"""Tables and paragraphs for a paper, as Markdown and as LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from arena.core.errors import printable
from arena.ranking.results import Leaderboard
from arena.report.board import (
    MODEL,
    WORDS,
    BoardTable,
    categories_table,
    criteria_table,
    for_print,
    table_of,
)

Sections = Sequence[Sequence[Sequence[str]]]

# In characters of a small font: one of two columns, and the text of a plain article.
_COLUMN_WIDTH, _PAGE_WIDTH = 56, 84
_LONGEST_WORD = 30
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#!]")
_GREEK = {
    letter: rf"\ensuremath{{\{unicodedata.name(letter).split()[-1].lower()}}}"
    for letter in "αβγδεζηθικμνξπρστυφχψω"
}
_LATEX_SPECIAL = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | _GREEK
    | {
        "λ": r"\ensuremath{\lambda}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        # At the start of a row, these would be read as a part of the line break before.
        "[": "{[}",
        "*": "{*}",
        "\N{EN DASH}": "--",
        "\N{DAGGER}": r"$^\dagger$",
    }
)
# The table is measured, and shrunk only if it would stick out. Without graphicx it is left as is.
_FLOAT = r"""\begin{%(float)s}[tp]
  \centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}
  \caption{%(caption)s}
  \label{tab:%(label)s}
  \sbox0{\begin{tabular}{%(columns)s}
    \toprule
%(body)s
    \bottomrule
  \end{tabular}}
  \providecommand{\resizebox}[3]{#3}
  \ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi
  \ifdim\ht0>.35\textheight\sbox0{\resizebox{!}{.35\textheight}{\usebox0}}\fi
  \usebox0
\end{%(float)s}"""


@dataclass(frozen=True)
class PaperTable:
    """Plain text. Rules part the `sections` of rows, and a cell may have several lines.

    is_grid: every column but the first is of one kind, so those that do not fit can go on below.
    """

    headings: Sequence[str]
    sections: Sections
    caption: Sequence[str]
    is_grid: bool = False


def rating_tables(board: Leaderboard) -> list[PaperTable]:
    """The ratings, by category if the board has those; then by criterion."""
    board = for_print(board)
    tables = [categories_table(board) or table_of(board), criteria_table(board)]
    # Each has the findings of the whole board, since a paper may take only that one.
    return [
        _laid_out(table, [each.message for each in board.findings]) for table in tables if table
    ]


def markdown(tables: Sequence[PaperTable]) -> str:
    blocks = []
    for table in tables:
        header, *rows = (
            [_markdown_text(cell) for cell in row]
            for section in ([table.headings], *table.sections)
            for row in section
        )
        rule = [":--" if is_word else "--:" for is_word in _words(table)]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
        blocks.append(_markdown_text(" ".join(table.caption)))
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[PaperTable], name: str = "arena") -> str:
    """A float for each, to `\\input`. The labels are tab:NAME, tab:NAME-2 and so on."""
    label = re.sub(r"[^A-Za-z0-9_.]+", "-", name)
    blocks = ["% Needs \\usepackage{booktabs,graphicx}."]
    for number, table in enumerate(tables, 1):
        sections = list(_folded(table))
        words = _words(table)[: len(sections[0][0])]
        is_wide = sum(_widths(sections)) > _COLUMN_WIDTH
        parts = {
            "float": "table*" if is_wide else "table",
            "caption": _latex_prose(" ".join(table.caption)),
            "label": label if number == 1 else f"{label}-{number}",
            "columns": "".join("l" if is_word else "r" for is_word in words),
            "body": "\n    \\midrule\n".join("\n".join(map(_latex_row, rows)) for rows in sections),
        }
        blocks.append(_FLOAT % parts)
    return "\n\n".join(blocks) + "\n"


def prose(paragraphs: Sequence[str], suffix: str) -> str:
    """For a file that ends with .md or .tex."""
    escape: Callable[[str], str] = _markdown_text if suffix == ".md" else _latex_paragraph
    return "\n\n".join(map(escape, paragraphs)) + "\n"


def _laid_out(table: BoardTable, findings: Sequence[str]) -> PaperTable:
    """The rows of each group, then the models with no rating."""
    headings = list(table.headings)
    if len(table.groups) > 1:
        headings.insert(0, "Group")
    sections = [
        [{"Group": str(row.standing.group), **row.cells} for row in rows]
        for _, rows in table.groups
    ]
    sections.append([dict(row) for row in table.unrated])
    cells = [
        [[row.get(name, "") for name in headings] for row in rows] for rows in sections if rows
    ]
    title = [f"{table.title}."] if table.title else []
    caption = dict.fromkeys([*title, *table.caption, *findings, *table.caveats])
    return PaperTable(headings, cells, list(caption), is_grid=headings[0] == MODEL)


def _words(table: PaperTable) -> list[bool]:
    """Which columns keep to the left."""
    if table.is_grid:
        return [place == 0 for place in range(len(table.headings))]
    return [heading in WORDS for heading in table.headings]


def _widths(sections: Sections) -> list[int]:
    columns = zip(*(row for rows in sections for row in rows), strict=True)
    return [2 + max(len(line) for cell in each for line in cell.split("\n")) for each in columns]


def _folded(table: PaperTable) -> Iterator[Sequence[Sequence[str]]]:
    """The heading and the sections, again for each block of a grid's columns."""
    sections = [[table.headings], *table.sections]
    first, *others = _widths(sections)
    if not table.is_grid or first + sum(others) <= _PAGE_WIDTH:
        yield from sections
        return
    fitting = max(2, (_PAGE_WIDTH - first) // max(others))
    blocks = -(-len(others) // fitting)
    across = -(-len(others) // blocks)
    for start in range(1, len(others) + 1, across):
        for rows in sections:
            yield [[row[0], *[*row[start:], *[""] * across][:across]] for row in rows]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))


def _latex_row(cells: Sequence[str]) -> str:
    """A cell's further lines go on rows of their own, so that first lines stay level."""
    split = [cell.split("\n") for cell in cells]
    height = max(map(len, split))
    rows = zip(*(lines + [""] * (height - len(lines)) for lines in split), strict=True)
    text = "\n".join(f"    {' & '.join(map(_latex_text, row))} \\\\" for row in rows)
    return text + "[2pt]" if height > 1 else text


def _latex_paragraph(text: str) -> str:
    return rf"{{\sloppy {_latex_prose(text)}\par}}"


def _latex_prose(text: str) -> str:
    """A very long name may break anywhere, since TeX cannot hyphenate it."""
    words = (
        r"\allowbreak{}".join(map(_latex_text, word))
        if len(word) > _LONGEST_WORD
        else _latex_text(word)
        for word in _one_line(text).split()
    )
    return " ".join(words)


def _latex_text(text: str) -> str:
    # Left alone, two hyphens would fuse into a dash.
    pieces = re.split("(?<=-)(?=-)", _one_line(text))
    return "{}".join(piece.translate(_LATEX_SPECIAL) for piece in pieces)
