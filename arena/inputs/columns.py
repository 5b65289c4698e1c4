"""Finding a table's columns, and reading them as names or numbers.

A table is a DataFrame whose index holds the row numbers that its owner sees, and whose `attrs`
hold the file's name (`source`) and what the index counts (`unit`), for messages.
"""

import logging
import math
import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from arena.core.errors import InputError, listed
from arena.inputs.names import INPUTS, PROMPT_TEXT, ROLES, is_known, key

log = logging.getLogger(__name__)

# Parts of a column's name that hint at its role.
_HINTS = {
    "id": "id prompt question scene item sample task",
    "prompt": "text desc",
    "model": "checkpoint ckpt condition algo engine name",
    "winner": "select chos pick prefer better best won win decision answer human",
}
_FLAGS = {"true": "1", "yes": "1", "pass": "1", "false": "0", "no": "0", "fail": "0"}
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
    """The first of `names` that the table has, whatever its case, spaces and punctuation.

    If `names` ask for a role that `--columns` gave to a column, it is that column.
    """
    return next(_matches(table, names), None)


def find_columns(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """All of `names` that the table has, in the order of `names`."""
    return list(dict.fromkeys(_matches(table, names)))


def need_column(table: pd.DataFrame, names: Iterable[str], what: str) -> str:
    """As `find_column`, but its absence is an error that suggests a column."""
    names = list(names)
    if (column := find_column(table, names)) is None:
        role = next((role for name in names for role in ROLES if key(name) in ROLES[role]), None)
        step = f"Add {suggestion(table, role)}." if role else f"Name one {names[0]!r}."
        raise InputError(
            f"{source_of(table)} has no column for {what}. Its columns are: "
            f"{listed(list(table.columns), 30)}. {step}"
        )
    return column


def chosen(table: pd.DataFrame, role: str) -> str | None:
    """The column that `--columns` gave this role."""
    column: str | None = table.attrs.get("roles", {}).get(role)
    return column


def column_named(table: pd.DataFrame, name: str) -> str | None:
    """The column that the user means by `name`, whatever role it has."""
    return name if name in table.columns else next(_spelled(table, [name]), None)


def _matches(table: pd.DataFrame, names: Iterable[str]) -> Iterator[str]:
    names, roles = list(names), table.attrs.get("roles", {})
    keys, hidden = list(map(key, names)), set[str]()
    for role in sorted(roles, key=lambda role: (*keys, ROLES[role][0]).index(ROLES[role][0])):
        asked = key(role) in keys or ROLES[role][0] in keys
        if asked and roles[role] in table.columns:
            yield roles[role]
        if asked or set(keys) <= set(ROLES[role]):
            hidden.update(ROLES[role])
    usual = _spelled(table, (name for name in names if key(name) not in hidden))
    # A column that has been given a role has no other, except that a prompt may be its own id.
    taken = {column for role, column in roles.items() if role != "id" or "prompt" not in keys}
    yield from (column for column in usual if column not in taken)


def _spelled(table: pd.DataFrame, names: Iterable[str]) -> Iterator[str]:
    spelled: dict[str, list[str]] = {}
    for column in table.columns:
        spelled.setdefault(key(str(column).partition(" (again, ")[0]), []).append(column)
    for name in names:
        found = spelled.get(key(name), [])
        if len(found) > 1 and (name not in found or any(" (again, " in c for c in found)):
            raise InputError(f"{source_of(table)} has {len(found)} columns {name!r}. Keep one.")
        if found:
            yield name if name in found else str(found[0])


def fields_of(table: pd.DataFrame) -> dict[str, Any]:
    """The first row's cells by their column, or by their dotted path where they are nested."""

    def fields(path: str, cell: Any, depth: int) -> Iterator[tuple[str, Any]]:
        if isinstance(cell, list) and cell and isinstance(cell[0], dict):
            cell = dict(enumerate(cell[:2]))
        if not isinstance(cell, dict) or "path" in cell or not depth:
            yield path, cell
            return
        for name, item in cell.items():
            yield from fields(f"{path}.{name}", item, depth - 1)

    return {p: cell for c in table.columns for p, cell in fields(c, table[c].iloc[0], 5)}


def suggestion(table: pd.DataFrame, role: str) -> str:
    """The option that gives this role to its likeliest column: by its name, or else its cells."""
    taken = table.attrs.get("roles", {}).values()
    free = {p: text_of(c) for p, c in fields_of(table).items() if not (is_known(p) or p in taken)}
    words = [*(name for name in ROLES[role] if len(name) > 3), *_HINTS.get(role, "").split()]
    named = [path for path in free if any(word in key(path) for word in words)]
    named = named or [path for path in free if get_close_matches(key(path), ROLES[role], 1, 0.8)]
    worded = [path for path, cell in free.items() if _undecorated(cell) is None]
    worded = [path for path in worded if role == "id" or not key(path).endswith(("id", "key"))]
    if role in ("prompt", "output"):
        named = [path for path in named if path in worded]
        named = named or sorted(worded, key=lambda path: -len(free[path]))
    elif role in ("model", "winner") or (role == "id" and not named):
        named = named or worded
    option = f"--columns {shlex.quote(f'{role}={named[0]}') if named else f'{role}=COLUMN'}"
    # Following the advice would lose the first row of a file that has no header.
    doubtful = table.shape[1] == 1 or any(map(_undecorated, table.columns))
    return f"{option}, or a header if the first row is data" if doubtful else option


def contents_of(table: pd.DataFrame, ids: str) -> "pd.Series[str] | None":
    """The text and inputs behind each of the ids in a column, if the table has them."""
    text = find_column(table, PROMPT_TEXT)
    if text in (None, ids):
        return None
    first = table.iloc[np.unique(coded(table, ids)[0], return_index=True)[1]]
    parts = [texts(first, column) for column in (ids, text, *find_columns(table, INPUTS))]
    found = {id_: repr(rest) for id_, *rest in zip(*parts, strict=True) if id_ and rest[0]}
    return pd.Series(found, dtype=object)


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
    is_text = isinstance(cells.dtype, pd.StringDtype) and not (codes < 0).any()
    if is_text and cells.str.fullmatch(r"[!-~]([ -~]*[!-~])?").all():  # Nothing to tidy.
        return codes, cells.tolist()
    cells = cells.tolist() + [""] * bool((codes < 0).any())
    places: dict[str, int] = {}
    merged = [places.setdefault(text_of(cell), len(places)) for cell in cells]
    return np.array(merged, dtype=np.intp)[codes], list(places)


def texts(table: pd.DataFrame, column: str) -> list[str]:
    """A column as ids or names. `007` and `NA` stay as they are; a blank cell is empty."""
    codes, distinct = coded(table, column)
    return [distinct[code] for code in codes.tolist()]


def numbers(table: pd.DataFrame, column: str, *, flags: bool = False) -> NDArray[np.float64]:
    """A column as finite numbers, NaN where blank. Anything else is an error naming the row.

    Reads decimal commas, grouped thousands, `12%`, `#4`, medals and `1234 ± 5`, and with
    `flags` true and false.
    """
    values = _plain_numbers(table[column])
    if values is None:
        codes, distinct = coded(table, column)
        distinct = [_FLAGS.get(text.lower(), text) for text in distinct] if flags else distinct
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


def is_flag(table: pd.DataFrame, column: str, *, digits: bool = False) -> bool:
    """Whether the first filled cells are all true or false, or with `digits` 1 or 0."""
    words = {text_of(cell).lower() for cell in table[column].head(1000).tolist()} - _NO_NUMBER
    return bool(words) and words <= {*_FLAGS, *(("1", "0", "1.0", "0.0") if digits else ())}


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
    if mark == "." and large != {True}:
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
