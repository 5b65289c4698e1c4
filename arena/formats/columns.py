"""Finding a table's columns, and reading them as names or numbers.

A table is a DataFrame whose index holds the row numbers that its owner sees, and whose `attrs`
hold the file's name (`source`) and what the index counts (`unit`), for messages.
"""

import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from arena.core.errors import InputError, listed
from arena.formats.names import key

log = logging.getLogger(__name__)

_NO_NUMBER = frozenset({"", "-", "--", "---", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
_DASHES = str.maketrans("\u2212\u2013\u2014", "---")
_MEDALS = {"🥇": "1", "🥈": "2", "🥉": "3"}
_DECORATED = re.compile(
    r"[#=]?\s*(?P<number>[-+]?(?:\d+(?:[ ']\d{3})*[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?)"
    r"\s*(?:%|st|nd|rd|th)?[\s*†‡=]*(?:\(?\s*(?:±|\+/-|\+\s*[\d.,]+\s*/\s*-)\s*[\d.,]+\s*%?\)?)?"
)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}


def source_of(table: pd.DataFrame) -> str:
    return str(table.attrs.get("source", "The table"))


def where(table: pd.DataFrame, position: int) -> str:
    """The file and row for a message, such as `votes.csv, row 7`. `position` counts from 0."""
    return f"{source_of(table)}, {table.attrs.get('unit', 'row')} {table.index[position]}"


def find_column(table: pd.DataFrame, names: Iterable[str]) -> str | None:
    """The first of `names` that the table has, whatever its case, spaces and punctuation."""
    return next(_matches(table, names), None)


def find_columns(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """All of `names` that the table has, in the order of `names`."""
    return list(dict.fromkeys(_matches(table, names)))


def _matches(table: pd.DataFrame, names: Iterable[str]) -> Iterator[str]:
    spelled: dict[str, list[str]] = {}
    for column in table.columns:
        spelled.setdefault(key(str(column).partition(" (again, ")[0]), []).append(column)
    for name in names:
        found = spelled.get(key(name), [])
        if len(found) > 1 and (name not in found or any(" (again, " in c for c in found)):
            raise InputError(f"{source_of(table)} has {len(found)} columns {name!r}. Keep one.")
        if found:
            yield name if name in found else str(found[0])


def need_column(table: pd.DataFrame, names: Iterable[str], what: str) -> str:
    """As `find_column`, but its absence is an error that names the columns found."""
    names = list(names)
    if (column := find_column(table, names)) is None:
        raise InputError(
            f"{source_of(table)} has no column for {what}. Its columns are: "
            f"{listed(list(table.columns), 30)}. Name one {names[0]!r}."
        )
    return column


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or cell is pd.NA or cell is pd.NaT


def text_of(cell: object) -> str:
    """A cell as its owner typed it: blank is empty, 7.0 is `7`, and accents are composed."""
    if not isinstance(cell, str):
        if is_blank(cell):
            return ""
        whole = isinstance(cell, float | np.floating) and float(cell).is_integer()
        return f"{cell:.0f}" if whole else str(cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell.encode(errors="replace").decode())
    return cell.strip().strip("\0\ufeff\u200b").strip()


def coded(table: pd.DataFrame, column: str) -> tuple[NDArray[np.intp], list[str]]:
    """A column as its distinct texts and each row's place among them: fast on a million rows."""
    try:
        codes, cells = pd.factorize(table[column])
    except (TypeError, NotImplementedError, UnicodeError, OverflowError):  # Lists, broken text.
        codes, cells = np.arange(len(table)), table[column]
    if cells.dtype.kind in "iu" and not (codes < 0).any():
        return codes, list(map(str, cells.tolist()))
    cells = cells.tolist() + [""] * bool((codes < 0).any())
    places: dict[str, int] = {}
    merged = [places.setdefault(text_of(cell), len(places)) for cell in cells]
    return np.array(merged, dtype=np.intp)[codes], list(places)


def texts(table: pd.DataFrame, column: str) -> list[str]:
    """A column as ids or names. `007` and `NA` stay as they are; a blank cell is empty."""
    codes, distinct = coded(table, column)
    return [distinct[code] for code in codes.tolist()]


def numbers(table: pd.DataFrame, column: str) -> NDArray[np.float64]:
    """A column as finite numbers, NaN where blank. Anything else is an error naming the row.

    Reads decimal commas, grouped thousands, `12%`, `#4`, medals and `1234 ± 5`.
    """
    values = _plain_numbers(table[column])
    if values is None:
        codes, distinct = coded(table, column)
        bare = [_undecorated(text) for text in distinct]
        decimal = _decimal_mark(table, column, [text for text in bare if text])
        values = np.array([_number(text, decimal) for text in bare], dtype=np.float64)[codes]
    if (wrong := np.flatnonzero(np.isinf(values))).size:
        raise InputError(
            f"{where(table, wrong[0])}: {column} is {text_of(table[column].iloc[wrong[0]])!r}, "
            "which is not a finite number. Correct it, or leave the cell empty."
        )
    return values


def is_numeric(table: pd.DataFrame, column: str) -> bool:
    """Whether most of the first filled cells are numbers. One typo does not make it text."""
    cells = [_undecorated(text_of(cell)) for cell in table[column].head(1000).tolist()]
    return sum(map(bool, cells)) > cells.count(None)


def _plain_numbers(cells: pd.Series) -> NDArray[np.float64] | None:
    try:
        array: Any = pa.array(cells, from_pandas=True)
        values = np.array(array.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None
    # Beside `987`, `1.162` may mean 1162.
    suspect = cells.dtype.kind == "O" and (values >= 100).any() and (values < 10).any()
    return None if suspect else values


def _undecorated(text: str) -> str | None:
    """The digits and marks of a number; empty for a blank, None for anything else."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_DASHES).strip()
    if text in _NO_NUMBER:
        return ""
    text = _MEDALS.get(text) or text.strip("🥇🥈🥉🏆 ")
    found = _DECORATED.fullmatch(text)
    return re.sub("[ ']", "", found["number"]) if found else None


def _decimal_mark(table: pd.DataFrame, column: str, cells: list[str]) -> str:
    """One cell that can be read only one way settles it for the column."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    for cell in marked:
        last = max(".,", key=cell.rfind)
        if cell.count(last) > 1:
            return "," if last == "." else "."
        if not _GROUPED[last].fullmatch(cell):
            return last
    if not marked:
        return "."
    mark = marked[0][-4]
    large = {abs(float(cell)) >= 100 for cell in cells if "," not in cell and "." not in cell}
    european = table.attrs.get("separator") == ";"
    if mark == "." and not (european and large == {True}):
        return "."
    if mark == "," and large <= {not european}:
        reading = marked[0].replace(",", "." if european else "")
        log.warning("%s: %s in %s is read as %s.", source_of(table), marked[0], column, reading)
        return "," if european else "."
    raise InputError(
        f"{source_of(table)}: {marked[0]} in the column {column} may have a decimal mark or a "
        "thousands separator. Save the numbers with a decimal point and no separators."
    )


def _number(text: str | None, decimal: str) -> float:
    """Unreadable text becomes infinity, which `numbers` then refuses."""
    if not text:
        return math.inf if text is None else math.nan
    group = "," if decimal == "." else "."
    whole, point, fraction = text.partition(decimal)
    if _GROUPED[group].fullmatch(whole):
        whole = whole.replace(group, "")
    try:
        return math.inf if group in whole else float(whole + "." * bool(point) + fraction)
    except ValueError:
        return math.inf
