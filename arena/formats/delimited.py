"""CSV and its relatives, parsed by pandas. Every cell stays text, so `007` and `NA` survive."""

import csv
import io
import re

import pandas as pd

from arena.core.errors import InputError
from arena.formats.files import check_shape, unfenced
from arena.formats.grids import HEAD_ROWS, header_row, table_from_grid
from arena.formats.names import is_known

# A spreadsheet runs a cell that starts so. `writing` puts an apostrophe first; we take it off.
FORMULA = "'*[-=+@\t\r]"

_OPENED = r'"(?:[^"]++|"")*+'  # A quoted cell, up to its closing mark.
_HEAD = 1 << 18  # Characters that settle the separator.


def read_delimited(text: str, source: str) -> pd.DataFrame:
    text = unfenced(text)
    if declared := re.match(r'(?i)"?sep=([ -~\t])"?(?=[\r\n])', text):
        text = text[declared.end() :]
    separator = declared[1] if declared else separator_of(text)
    head = _head(text, separator)
    at = header_row(head)
    grid, width = delimited_grid(text, source, separator), len(head[at])
    for column in grid.columns[width:]:
        cells = grid[column].iloc[at + 1 :]
        if long := [row for row, cell in cells[cells != ""].items() if cell.strip()]:
            raise InputError(
                f"{source}, row {long[0]} has {column + 1} cells, but the header (row {at + 1}) "
                f"has {width}. Put quotation marks around any cell that holds {separator!r}."
            )
    grid.attrs["separator"] = separator
    return table_from_grid(grid.iloc[:, :width], source)


def delimited_grid(text: str, source: str, separator: str) -> pd.DataFrame:
    """Every row, the header among them. Short rows are filled with empty cells."""
    head = _head(text, separator)
    at = header_row(head)
    spaced = len(head[at]) > 1 and all(cell.startswith(" ") for cell in head[at][1:] if cell)
    quoted = _is_quoted(text, separator, at, source)
    width, grid = max(map(len, head)), None
    marks = [text.count(mark) for mark in ("\n", "\r", separator)]
    while grid is None:
        check_shape(source, max(marks[:2]), width, len(text) - sum(marks))
        try:
            grid = pd.read_csv(
                io.BytesIO(
                    f"{separator * width}\n{text}".encode()
                ),  # The first row sets the width.
                sep=separator,
                header=None,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=spaced,
                quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                low_memory=False,  # Or a long row at the start of a chunk is cut without a word.
            ).iloc[1:]
        except pd.errors.ParserError as error:
            if "out of memory" in str(error):
                raise MemoryError from None
            if not (longer := re.search(r"saw (\d+)", str(error))):
                raise InputError(
                    f"{source} cannot be read as CSV ({error}). Save it again."
                ) from None
            width = int(longer[1])
    if re.search(f"'{FORMULA}", text):
        grid = grid.replace(f"^'({FORMULA})", r"\1", regex=True)
    return grid


def separator_of(text: str) -> str:
    """The one that reveals the most column names, or else splits the rows most evenly."""

    def merit(separator: str) -> tuple[int, int, int]:
        rows = _head(text, separator)
        header = rows[header_row(rows)]
        even = sum(len(row) == len(header) > 1 for row in rows)
        return sum(map(is_known, header)), even, len(header)

    return max(",\t;|", key=merit)


def _head(text: str, separator: str) -> list[list[str]]:
    """The first rows, roughly: enough to count their cells and to spot column names."""
    marks = rf"{re.escape(separator)}\r\n"
    cell = rf'(?<![^{marks}]) *{_OPENED}(?:\Z|"(?![^{marks}]))'
    bare = re.sub(
        cell, lambda found: re.sub(f"[{marks}]", " ", found[0]).replace('"', ""), text[:_HEAD]
    )
    return [line.split(separator) for line in re.split(r"\r\n?|\n", bare)[:HEAD_ROWS]]


def _is_quoted(text: str, separator: str, at: int, source: str) -> bool:
    """Whether quotation marks enclose cells. pandas would let a stray one swallow rows."""
    if '"' not in text:
        return True
    inside = rf"[^{re.escape(separator)}\r\n]"
    sound = re.match(rf'(?:[^"]++|(?<!{inside}){_OPENED}"(?!{inside})|(?<={inside})")*+', text)
    fault = sound.end() if sound else 0
    if fault == len(text):
        # Two stray marks make one cell of many lines. Then every line is a whole row by itself.
        ending = next((end for end in ("\r\n", "\n") if end in text), "\r")
        lines = list(filter(None, text.split(ending)[at:]))
        count = lines[0].count(separator) if lines else 0
        if count < (1 if separator == "\t" else 2) or any(
            x.count(separator) != count for x in lines
        ):
            return True
        opens = re.compile(rf"(?<!{inside}){_OPENED}$").search
        if not (opened := next((x for x in lines if x.count('"') % 2 and opens(x)), None)):
            return True
        fault = text.index(opened)
    if separator == "\t":  # Plain TSV has no quoting.
        return False
    line = len(re.findall(r"\r\n?|\n", text[:fault])) + 1
    raise InputError(
        f"{source}, row {line}: a quotation mark is not closed, or text follows it. Quote the "
        'whole cell, and write each " inside it as "".'
    )
