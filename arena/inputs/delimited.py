"""CSV and its relatives, parsed by Arrow. Every cell stays text, so `007` and `NA` survive."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from arena.core.errors import InputError
from arena.inputs.files import check_shape, unfenced
from arena.inputs.grids import HEAD_ROWS, header_row, table_from_grid
from arena.inputs.names import is_known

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
    quoted, marks = _is_quoted(text, separator, at, source), re.escape(separator)
    if len(head[at]) > 1 and all(cell.startswith(" ") for cell in head[at][1:] if cell):
        text = re.sub(rf'(?<![^{marks}\r\n]) *({_OPENED}")?', r"\1", text)  # As in `a, "b, c"`.
    grid, uneven = _rows_of_width(len(head[at]), text, separator, quoted, source)
    if uneven:
        rows, filled = len(grid) + sum(map(len, uneven.values())), len(text) - text.count(separator)
        check_shape(source, rows, max(len(head[at]), *uneven), filled)
        parts = [grid]
        for width, lines in uneven.items():
            part = _rows_of_width(width, "\n".join(lines.values()), separator, quoted, source)[0]
            parts.append(part.set_axis(list(lines)))
        grid = pd.concat(parts).sort_index().fillna("")
    if "'" in text and re.search(f"'{FORMULA}", text):
        grid = grid.replace(f"^'({FORMULA})", r"\1", regex=True)
    return grid


def _rows_of_width(
    width: int, text: str, separator: str, quoted: bool, source: str
) -> tuple[pd.DataFrame, dict[int, dict[int, str]]]:
    """Arrow reads one width at a time. The other rows come back unread, by width and number."""
    uneven: dict[int, dict[int, str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.setdefault(row.actual_columns, {})[row.number] = row.text
        return "skip"

    check_shape(source, text.count("\n" if "\n" in text else "\r"), width, len(text))
    names = list(map(str, range(width)))
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode() or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 25),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{source} cannot be read as CSV ({error}). Save it again.") from None
    skipped = [number for lines in uneven.values() for number in lines]
    numbers = pd.RangeIndex(1, len(cells) + len(skipped) + 1).difference(skipped)
    return cells.to_pandas().set_axis(numbers).set_axis(range(width), axis=1), uneven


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
    """Whether quotation marks enclose cells. Arrow would let a stray one swallow rows."""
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
