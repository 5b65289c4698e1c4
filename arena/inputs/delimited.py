"""CSV and its relatives. Every cell stays text, so `007` and `NA` survive."""

import csv
import io
import re
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from arena.core.errors import InputError, first_line
from arena.core.writing import FORMULA
from arena.inputs.files import check_shape, unfenced
from arena.inputs.grids import HEAD_ROWS, header_row, table_from_grid
from arena.inputs.names import is_known
from arena.inputs.table import Table

_HEAD = 100_000  # Characters that settle the separator and the width.


def read_delimited(text: str, source: str) -> Table:
    text = unfenced(text)
    if declared := re.match(r'(?i)"?sep=([ -~\t])"?(?=\n)', text):
        text = text[declared.end() :]
    separator = declared[1] if declared else separator_of(text)
    grid = delimited_grid(text, source, separator)
    head = _head(text, separator)
    at = header_row(head)
    width = len(head[at])
    for column in grid.columns[width:]:
        cells = grid[column].iloc[at + 1 :].str.strip()
        if len(long := cells.index[cells != ""]):
            raise _too_long(source, long[0], column + 1, separator)
    return table_from_grid(grid.iloc[:, :width], at, source)


def delimited_grid(text: str, source: str, separator: str) -> pd.DataFrame:
    """Every row, numbered from 1, the header among them. Short rows are filled with empty cells."""
    if "\0" in text:  # pandas would cut the cell there.
        raise InputError(f"{source} is not plain text. Save it as CSV, in UTF-8.")
    width = max(1, *map(len, _head(text, separator, None)))
    lines = text.count("\n")
    check_shape(source, lines, width, len(text) - lines)
    stray = _stray_quote(text, separator)
    if stray is not None and separator != "\t":  # Plain TSV has no quoting.
        row = text.count("\n", 0, stray) + 1
        raise InputError(
            f"{source}, row {row}: a quotation mark is not closed, or text follows it. Quote the "
            'whole cell, and write each " inside it as "".'
        )
    data, quoted = text.encode(), stray is None
    # As in `a, "b, c"`.
    is_padded = '"' in text and any(f'{mark} "' in text for mark in (separator, "\n", " "))
    grid = None if is_padded else _even_rows(data, separator, width, quoted)
    if grid is None:
        grid = _any_rows(data, separator, width, quoted, source)
    if "'" in text and re.search(f"'{FORMULA}", text):
        grid = grid.replace(f"^'({FORMULA})", r"\1", regex=True)
    return grid.set_axis(pd.RangeIndex(1, len(grid) + 1))


def _even_rows(data: bytes, separator: str, width: int, quoted: bool) -> pd.DataFrame | None:
    """Arrow is several times faster, but takes only rows of one width."""
    names = list(map(str, range(width)))
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    return cells.to_pandas().set_axis(range(width), axis=1)


def _any_rows(data: bytes, separator: str, width: int, quoted: bool, source: str) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(data),
            sep=separator,
            names=range(width),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        )
    except pd.errors.ParserError as error:
        if long := re.search(r"line (\d+), saw (\d+)", str(error)):
            raise _too_long(source, int(long[1]), int(long[2]), separator) from None
        raise InputError(f"{source} cannot be read as CSV: {first_line(error)}") from None


def separator_of(text: str) -> str:
    """The one that reveals the most column names, or else splits the rows most evenly."""

    def merit(separator: str) -> tuple[int, int, int]:
        rows = _head(text, separator)
        header = rows[header_row(rows)]
        even = sum(len(row) == len(header) > 1 for row in rows)
        return sum(map(is_known, header)), even, len(header)

    return max(",\t;|", key=merit)


def _head(text: str, separator: str, most: int | None = HEAD_ROWS) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text[:_HEAD]), delimiter=separator, skipinitialspace=True)
    return list(islice(rows, most)) or [[]]


def _stray_quote(text: str, separator: str) -> int | None:
    """Where a quotation mark starts a cell but does not enclose it. It would swallow rows."""
    if '"' not in text:
        return None
    inside, opened = rf"[^{re.escape(separator)}\n]", r'"(?:[^"]++|"")*+'
    quoted_cell = rf' *{opened}" *(?!{inside})'
    plain_cell = rf'(?! *"){inside}*+'
    sound = re.match(rf"(?:(?:{quoted_cell}|{plain_cell})(?:.|\n|\Z))*+", text)
    if sound and sound.end() < len(text):
        return sound.end()
    # Two stray marks make one cell of many lines. Then every line is a whole row by itself.
    lines = list(filter(None, text.split("\n")))
    for number, line in enumerate(lines[1:]):
        if line.count('"') % 2 and re.search(rf"(?<!{inside}){opened}$", line):
            counts = {other.count(separator) for other in lines[number:]}
            is_telling = min(counts) >= (1 if separator == "\t" else 2)
            return text.index(line) if len(counts) == 1 and is_telling else None
    return None


def _too_long(source: str, row: int, cells: int, separator: str) -> InputError:
    return InputError(
        f"{source}, row {row} has {cells} cells, more than the header. Put quotation marks "
        f"around any cell that holds {separator!r}."
    )
