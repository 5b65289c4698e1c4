"""What one cell holds: nothing, a name, a number as people type it, or nested values."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

FLAGS = {"true": "1", "yes": "1", "pass": "1", "false": "0", "no": "0", "fail": "0"}
NO_NUMBER = frozenset({"", "-", "--", "---", "?", "na", "n/a", "#n/a", "nan", "null", "none"})

_DASHES = str.maketrans("\u2212\u2013\u2014", "---")
_MEDALS = {"🥇": "1", "🥈": "2", "🥉": "3"}
_DECORATED = re.compile(
    r"[#=]?\s*(?P<number>[-+]?(?:\d+(?:[ ']\d{3})*[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?)"
    r"\s*(?:%|st|nd|rd|th)?[\s*†‡=]*(?:\(?\s*(?:±|\+/-|\+\s*[\d.,]+\s*/\s*-)\s*[\d.,]+\s*%?\)?)?"
)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}


class AmbiguousNumber(ValueError):
    """A number such as `1,234`, in a column that does not show what its mark is for."""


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


def digits_of(text: str) -> str | None:
    """The digits and marks of `12%`, `#4` or `1234 ± 5`. Empty for a blank, None for other text."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_DASHES).strip()
    if text in NO_NUMBER:
        return ""
    text = _MEDALS.get(text) or text.strip("🥇🥈🥉🏆 ")
    found = _DECORATED.fullmatch(text)
    return re.sub("[ ']", "", found["number"]) if found else None


def numbers_of(texts: Sequence[str]) -> list[float]:
    """One column's texts as numbers: NaN for a blank, and infinity for what is no number."""
    cells = [digits_of(text) for text in texts]
    decimal = _decimal_mark(list(filter(None, cells)))
    return [_number(cell, decimal) for cell in cells]


def _decimal_mark(cells: list[str]) -> str:
    """One cell that can be read only one way settles it for the column."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    for cell in marked:
        last = max(".,", key=cell.rfind)
        if cell.count(last) > 1:
            return "," if last == "." else "."
        if not _GROUPED[last].fullmatch(cell):
            return last
    whole = [abs(float(cell)) for cell in cells if "," not in cell and "." not in cell]
    beside_hundreds = bool(whole) and min(whole) >= 100
    if marked and ("," in marked[0] or beside_hundreds):
        raise AmbiguousNumber(marked[0])
    return "."


def _number(text: str | None, decimal: str) -> float:
    if not text:
        return math.inf if text is None else math.nan
    group = "," if decimal == "." else "."
    whole, _, fraction = text.partition(decimal)
    if _GROUPED[group].fullmatch(whole):
        whole = whole.replace(group, "")
    try:
        return math.inf if group in whole else float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        return math.inf


def unpacked(cell: Any) -> Any:
    """Lists as lists. A CSV file holds nested values as JSON text."""
    if isinstance(cell, str) and cell.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return list(cell) if isinstance(cell, tuple | np.ndarray) else cell


def value_at(cell: Any, path: str) -> Any:
    """What `key.0.key` leads to inside a cell, or None."""
    cell = unpacked(cell)
    if isinstance(cell, list):
        cell = {str(at): cell[at] for at in range(-len(cell), len(cell))}
    if not isinstance(cell, Mapping):
        return None
    if path in cell:
        return cell[path]
    for name, item in cell.items():  # A key may itself hold dots, as in `scores.sd-1.5.mean`.
        if path.startswith(f"{name}."):
            found = value_at(item, path.removeprefix(f"{name}."))
            if found is not None:
                return found
    return None


def leaves(path: str, cell: Any, depth: int = 6) -> Iterator[tuple[str, Any]]:
    """The values inside a cell, by dotted path. Of a list of records, only the first two."""
    cell = unpacked(cell)
    if isinstance(cell, list) and cell and isinstance(cell[0], dict):
        cell = dict(enumerate(cell[:2]))
    if isinstance(cell, dict) and cell and depth and "path" not in cell:
        for name, item in cell.items():
            yield from leaves(f"{path}.{name}", item, depth - 1)
    else:
        yield path, cell
