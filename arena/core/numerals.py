"""Numbers as people type them."""

import math
import re
import unicodedata
from collections.abc import Sequence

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
