"""From rows of cells, as a sheet or a page shows them, to a table with named columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from arena.inputs.files import check_shape
from arena.inputs.names import is_known
from arena.inputs.table import Table
from arena.inputs.values import is_blank, text_of

HEAD_ROWS = 50  # How far down the header is looked for.


def table_from_rows(rows: Sequence[Sequence[Any]], source: str) -> Table:
    width = max(map(len, rows), default=0)
    numbers = [number for number, row in enumerate(rows, 1) if row or number <= HEAD_ROWS]
    check_shape(source, len(numbers), width, sum(map(len, rows)))
    cells = [[*rows[n - 1], *[""] * (width - len(rows[n - 1]))] for n in numbers]
    grid = pd.DataFrame(cells, numbers, dtype=object)
    return table_from_grid(grid, header_row(cells[:HEAD_ROWS]), source)


def table_from_grid(grid: pd.DataFrame, at: int, source: str) -> Table:
    """The rows under the header `at`, without blank rows and columns, or repeats of the header."""
    head = grid.head(at + 1).to_numpy().tolist() or [[]]
    rows = grid.iloc[at + 1 :].set_axis(_column_names(head), axis=1)
    unnamed = [name for name in rows.columns if name.startswith("(column ")]
    rows = rows.drop(columns=[name for name in unnamed if _blank(rows[name]).all()])
    blank = repeated = rows.index
    for name in rows.columns:  # Each column is asked only about the rows still in doubt.
        if blank.empty and repeated.empty:
            break
        blank = blank[_blank(rows[name].reindex(blank))]
        header = [""] if name in unnamed else [name, f"\ufeff{name}"]
        repeated = repeated[rows[name].reindex(repeated).isin(header).to_numpy()]
    if len(unwanted := blank.union(repeated) if rows.shape[1] > 1 else blank):
        rows = rows.drop(index=unwanted)
    caption = " ".join(text_of(cell) for row in head[:-1] for cell in row)
    return Table(rows, source, caption=caption.strip()[:1000])


def header_row(rows: Sequence[Sequence[Any]]) -> int:
    """The first row that is as full as the table, or one near it with names that we know."""
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    if not any(filled):
        return 0
    usual = median_high(filter(None, filled))
    # pandas leaves the cell above its index empty.
    full = [at for at, n in enumerate(filled) if n and n + is_blank(rows[at][0]) >= usual]
    for at, row in enumerate(rows):
        above = [earlier for earlier in full if earlier < at]
        # Known words among the data, such as the answers `a` and `left`, make no header.
        if len(above) > 2 or (at - 1 in above and filled[at - 1] >= max(3, filled[at])):
            continue
        has_number = any(re.fullmatch(r"-?\d[\d.,e+-]*%?", text_of(cell)) for cell in row)
        if sum(map(is_known, row)) >= min(2, usual) and not (above and has_number):
            return at
    return full[0]


def _column_names(head: Sequence[Sequence[Any]]) -> list[str]:
    """The last row. The one above is joined in only where the header is unclear without it."""
    names = [" ".join(text_of(cell).split()) for cell in head[-1]]
    above = [" ".join(text_of(cell).split()) for cell in head[-2]] if len(head) > 1 else []
    repeated = {name for name, count in Counter(names).items() if name and count > 1}
    if sum(map(bool, above)) > 1:
        group = ""
        for index, name in enumerate(names):
            group = above[index] or group
            if name in repeated or (above[index] and not name):
                names[index] = f"{group} {name}".strip()
    return distinct_names(names)


def distinct_names(names: Iterable[object]) -> list[str]:
    taken: dict[str, None] = {}
    for number, name in enumerate(map(text_of, names), 1):
        name = name or f"(column {number})"
        if name in taken:
            name += f" (again, column {number})"
        taken[name] = None
    return list(taken)


def numbered(rows: pd.DataFrame, source: str, unit: str = "row") -> Table:
    """Rows that already have their columns."""
    rows = rows.set_axis(distinct_names(rows.columns), axis=1)
    return Table(rows.set_axis(pd.RangeIndex(1, len(rows) + 1)), source, unit)


def _blank(cells: pd.Series) -> Any:
    if cells.dtype != object:
        return (cells.str.strip() == "").to_numpy(dtype=bool)
    return np.fromiter(map(is_blank, cells.tolist()), bool, len(cells))
