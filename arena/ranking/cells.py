"""The columns of an Evidence's tables, as indices and numbers."""

import ast
from contextlib import suppress

import numpy as np
import pandas as pd

from arena.core.errors import InputError
from arena.core.numerals import AmbiguousNumber, numbers_of
from arena.ranking.design import Floats, Ints
from arena.ranking.naming import column_key


def column_named(frame: pd.DataFrame, name: str) -> str | None:
    """The column of that name, or else the one that differs only in case and punctuation."""
    if name in frame.columns:
        return name
    return next((c for c in frame.columns if column_key(c) == column_key(name)), None)


def encode(columns: list[pd.Series], *, blank: bool = False) -> tuple[pd.Index, list[Ints]]:
    """The sorted values of all the columns, and each column as indices into them.

    An empty text gets the index -1, unless `blank` makes it a value.
    """
    coded = [_factorize(column) for column in columns]
    values = {value for _, found in coded for value in found} - {""}
    if blank:
        values.add("")
    known = pd.Index(sorted(values), dtype=object)
    return known, [np.append(known.get_indexer(found), -1)[codes] for codes, found in coded]


def positions(column: pd.Series, known: pd.Index) -> Ints:
    codes, found = _factorize(column)
    return np.asarray(np.append(known.get_indexer(found), -1)[codes])


def text_codes(column: pd.Series) -> tuple[Ints, list[str]]:
    """`encode`, for a column of any type."""
    if column.dtype == object:  # It may hold lists, which have no hash.
        column = column.map(_as_text, na_action="ignore")
    codes, found = pd.factorize(column)
    texts = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in found]
    known, (places,) = encode([pd.Series([text.strip() for text in texts], dtype=object)])
    return np.append(places, -1)[codes], list(known)


def _as_text(cell: object) -> str:
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def items_of(value: str) -> list[str]:
    """The names in one of `text_codes`' values that is a list of them, or else the value alone."""
    if value.startswith("[") and len(value) < 10_000:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = ast.literal_eval(value)
            if isinstance(items, list) and all(isinstance(item, str) for item in items):
                return sorted({item.strip() for item in items} - {""})
    return [value]


def numbers(column: pd.Series) -> Floats:
    """Not finite where a cell is no number."""
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    codes, texts = text_codes(column)
    try:
        return np.append(numbers_of(texts), np.nan)[codes]
    except AmbiguousNumber as number:
        raise InputError(
            f"In the column {column.name}, the mark in {number} may stand before decimals or "
            "between thousands. Save the numbers with a decimal point and no other mark."
        ) from None


def clusters_by(column: str, codes: Ints, values: list[str], otherwise: Ints) -> Ints:
    """A number for each of a column's `text_codes`. Blanks are clustered as `otherwise` says."""
    if not values:
        raise InputError(f"The column {column!r} is blank. Fill it in, or name another.")
    return np.select([codes >= 0, otherwise >= 0], [codes, len(values) + otherwise], -1)


def _factorize(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Like pandas' own, but the codes of a vote log's categories are used as they are."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, found = column.cat.codes.to_numpy(np.int64), column.cat.categories.astype(object)
        used = np.zeros(len(found) + 1, dtype=bool)
        used[codes] = True
        return codes, found.where(used[:-1], "")
    codes, found = pd.factorize(column)
    return codes, found.astype(object)
