"""From rows of cells, as a sheet or a page shows them, to a table with named columns."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from arena.inputs.columns import is_blank, text_of
from arena.inputs.files import check_shape
from arena.inputs.names import is_known, is_side

Row = Sequence[Any]

HEAD_ROWS = 50  # How far down the header is looked for.


def table_from_rows(rows: Sequence[Row], source: str) -> pd.DataFrame:
    width = max(map(len, rows), default=0)
    numbers = [number for number, row in enumerate(rows, 1) if row or number <= HEAD_ROWS]
    check_shape(source, len(numbers), width, sum(map(len, rows)))
    cells = [[*rows[n - 1], *[""] * (width - len(rows[n - 1]))] for n in numbers]
    return table_from_grid(pd.DataFrame(cells, numbers, dtype=object), source)


def table_from_grid(grid: pd.DataFrame, source: str) -> pd.DataFrame:
    """The rows under the header, without blank rows and columns, or repeats of the header."""
    head = grid.head(HEAD_ROWS).to_numpy().tolist() or [[]]
    at = header_row(head)
    table = grid.iloc[at + 1 :].set_axis(_column_names(head, at), axis=1)
    caption = " ".join(text_of(cell) for row in head[:at] for cell in row).strip()
    table.attrs |= {"source": source, "caption": caption[:1000]}
    unnamed = [name for name in table.columns if name.startswith("(column ")]
    table = table.drop(columns=[name for name in unnamed if _blank(table[name]).all()])
    blank = repeated = table.index
    for name in table.columns:  # Each column is asked only about the rows still in doubt.
        blank = blank[_blank(table[name].reindex(blank))]
        header = [""] if name in unnamed else [name, f"\ufeff{name}"]
        repeated = repeated[table[name].reindex(repeated).isin(header).to_numpy()]
    return table.drop(index=blank.union(repeated) if table.shape[1] > 1 else blank)


def header_row(rows: Sequence[Row]) -> int:
    """Where the column names stand: by their words if we know them, else by the table's shape."""
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    known = [sum(map(is_known, row)) for row in rows]
    for at in range(1, len(rows)):
        # pandas leaves the cell above its index empty.
        if (
            filled[at - 1]
            and filled[at]
            and is_blank(rows[at - 1][0])
            and not is_blank(rows[at][0])
        ):
            filled[at - 1] += any(map(_is_number, rows[at]))
        # Under a row as full, `A` and `B` are answers, and a row with numbers is data.
        answers = all(map(is_side, filter(is_known, rows[at])))
        if max(filled[:at]) >= filled[at] and (answers or any(map(_is_number, rows[at]))):
            known[at] = 0
    for at in range(len(rows)):
        # Under a row as full as the table, known words are data: models called `a` and `b`, say.
        if at and filled[at - 1] >= max(2, *filled[at:]) and known[at - 1]:
            break
        if known[at] >= 2:
            return at
    occupied = [at for at in range(len(rows)) if filled[at]]
    for at in occupied:
        if known[at] and (filled[at] >= max(filled) - 1 or at == occupied[0]):
            if filled[at] > 1 or not any(known[at + 1 : at + 3]):
                return at
        elif filled[at] == max(filled) and any(filled[at + 1 : at + 2]):
            return at
    return occupied[0] if occupied else 0


def _column_names(rows: Sequence[Row], at: int) -> list[str]:
    """The row above is joined in only where the header is unclear without it."""
    names = [" ".join(text_of(cell).split()) for cell in rows[at]]
    above = [" ".join(text_of(cell).split()) for cell in rows[at - 1]] if at else []
    repeated = {name for name, count in Counter(names).items() if name and count > 1}
    if sum(map(bool, above)) > 1:
        group = ""
        for index, name in enumerate(names):
            group = above[index] or group
            if name in repeated or (above[index] and not name):
                names[index] = f"{group} {name}".strip()
    return distinct_names(names)


def distinct_names(names: Sequence[str]) -> list[str]:
    taken: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or f"(column {number})"
        if name in taken:
            name += f" (again, column {number})"
        taken[name] = None
    return list(taken)


def _is_number(cell: Any) -> bool:
    return bool(re.fullmatch(r"-?\d[\d.,e+-]*%?", text_of(cell)))


def _blank(cells: pd.Series) -> Any:
    if cells.dtype != object:
        return (cells.str.strip() == "").to_numpy(dtype=bool)
    return np.fromiter(map(is_blank, cells.tolist()), bool, len(cells))
