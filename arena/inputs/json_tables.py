"""The tables inside a JSON value, wherever they are nested and whether by row or by column."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from arena.inputs.files import check_shape
from arena.inputs.grids import table_from_rows
from arena.inputs.names import ITEM, KEY, VALUE, is_known


def tables_in(value: Any, place: str = "") -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table, with the keys that lead to it."""
    table = None
    if value and isinstance(value, list):
        table = _from_list(value)
    elif value and isinstance(value, dict):
        table = _from_map(value)
    if table is not None:
        yield place, table
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from tables_in(item, f"{place}.{name}" if place else str(name))


def _from_list(items: list[Any]) -> pd.DataFrame | None:
    if all(isinstance(item, dict) for item in items):
        return None if _only_wrap(items) else numbered(items)
    if all(isinstance(item, str) for item in items):
        return numbered({ITEM: items})
    if not all(isinstance(item, list) and not any(map(_is_nested, item)) for item in items):
        return None
    if all(len(item) == 2 for item in items) and not any(map(is_known, items[0])):
        return numbered([{KEY: name, VALUE: value} for name, value in items])
    return table_from_rows(items, "The table")


def _from_map(fields: dict[str, Any]) -> pd.DataFrame | None:
    values = list(fields.values())
    header: Any = fields.get("columns", fields.get("headers"))
    rows = fields.get("data")
    if _is_flat(header, list) and isinstance(rows, list) and all(type(r) is list for r in rows):
        index: Any = fields.get("index")
        if _is_flat(index, list) and len(index) == len(rows) and isinstance(index[0], str):
            header, rows = (
                ["", *header],
                [[name, *row] for name, row in zip(index, rows, strict=True)],
            )
        return table_from_rows([header, *rows], "The table")
    if not any(map(_is_nested, values)):
        # A map of names to scores, or of ids to prompts, holds one kind of value; settings do not.
        kinds = {isinstance(value, str) for value in values if value is not None}
        if sum(map(is_known, fields)) > 1 and True in kinds:
            return numbered([fields])
        return numbered({KEY: list(fields), VALUE: values}) if len(kinds) == 1 else None
    if (table := _from_columns(fields)) is not None:
        return table
    if all(isinstance(value, dict) for value in values) and not _only_wrap(values):
        shared = set.intersection(*map(set, values))
        is_matrix = set().union(*values) == set(fields)
        if any(map(is_known, shared)) or ((shared or is_matrix) and len(values) > 1):
            return numbered([{KEY: name} | row for name, row in fields.items()])
    return None


def _from_columns(fields: dict[str, Any]) -> pd.DataFrame | None:
    """`{"model": [...], "score": [...]}`, or the same with each column a map from row to cell."""
    known = [value for name, value in fields.items() if is_known(name) and _is_nested(value)]
    if not known or not _is_flat(first := known[0], type(first)):
        return None
    ranking: Any = fields.get("ranking")
    if _is_flat(ranking, list) and isinstance(ranking[0], str) and not ranking[0].isdecimal():
        return None  # Names in order, beside other lists that happen to be as long.
    alike = {name: value for name, value in fields.items() if type(value) is type(first)}
    if isinstance(first, list):
        columns = {name: cells for name, cells in alike.items() if len(cells) == len(first)}
        return numbered(columns) if len(columns) > 1 else None
    if all(map(is_known, first)):  # The outer keys name models such as `a` and `b`.
        return None
    alike = {name: cells for name, cells in alike.items() if cells.keys() <= first.keys()}
    columns = {name: [cells.get(row) for row in first] for name, cells in alike.items()}
    return numbered({KEY: list(first)} | columns)


def _only_wrap(records: list[dict[str, Any]]) -> bool:
    """Whether these records only contain tables, and are not rows themselves."""
    first = records[0]
    if any(is_known(name) and name.lower() not in ("name", "id", "category", "key", "models")
           and not _is_nested(cell) for name, cell in first.items()):  # fmt: skip
        return False
    nested = [cell for cell in first.values() if _is_nested(cell) and cell]
    inner = [next(iter(cell.values())) if isinstance(cell, dict) else cell[0] for cell in nested]
    if len(first) > 1 and all(map(_is_row, first.values())) and not any(map(is_known, first)):
        # A map from each model to its row, unless these are the different parts of one row.
        return len(records) == 1 or bool(set.intersection(*map(set, first.values())))
    return any(map(_is_row, inner))


def _is_row(value: object) -> bool:
    return isinstance(value, dict) and any(map(is_known, value))


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)


def _is_flat(value: Any, kind: type) -> bool:
    if not value or not isinstance(value, kind):
        return False
    cells: Any = value.values() if isinstance(value, dict) else value
    return not any(map(_is_nested, cells))


def numbered(cells: Any) -> pd.DataFrame:
    if isinstance(cells, list):
        check_shape("A JSON table", len(cells), len(set().union(*cells)), sum(map(len, cells)))
    table = pd.DataFrame(cells, dtype=object)  # Or one gap turns a column of ids into floats.
    table.index = pd.RangeIndex(1, len(table) + 1)
    table.attrs["unit"] = "record"
    return table
