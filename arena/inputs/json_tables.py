"""The tables inside a JSON value, wherever they are nested and whether by row or by column."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from arena.inputs.files import check_shape, read_blocks
from arena.inputs.grids import numbered, table_from_rows
from arena.inputs.names import ITEM, KEY, VALUE, is_known
from arena.inputs.table import Table

_ARROW_TYPES = {str: pa.large_string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
_MOST_FIELDS = 64


def flat_lines(path: Path) -> Table | None:
    """JSON Lines of plain values, one type a field, which Arrow reads many times faster."""
    from pyarrow.json import ParseOptions, ReadOptions, read_json

    parts: list[pa.Table] = []
    lines = 0
    try:
        for block in read_blocks(path):
            # The types are stated, or Arrow would take text for dates.
            schema = parts[0].schema if parts else _flat_schema(block.split(b"\n"))
            stated = ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
            parts.append(read_json(pa.BufferReader(block), ReadOptions(use_threads=False), stated))
            parts[-1].validate(full=True)
            lines += block.count(b"\n")
        cells = pa.concat_tables(parts)
    except (ValueError, RecursionError, pa.ArrowException):
        return None
    lines -= block[len(block.rstrip()) :].count(b"\n")
    if len(cells) != lines + 1:  # Rows would be misnumbered.
        return None
    return numbered(cells.to_pandas(integer_object_nulls=True), str(path), "line")


def _flat_schema(lines: list[bytes]) -> pa.Schema:
    seen: dict[str, set[type]] = {}
    for record in map(json.loads, filter(bytes.strip, lines)):
        if not isinstance(record, dict):
            raise ValueError("A line is no record.")
        for name, cell in record.items():
            seen.setdefault(name, set()).add(type(cell))
    if not 0 < len(seen) <= _MOST_FIELDS:
        raise ValueError("The records' keys are data, not columns.")
    fields = {}
    for name, types in seen.items():
        if types & {dict, list}:
            raise ValueError("A field is nested.")
        fields[name] = next((_ARROW_TYPES[t] for t in _ARROW_TYPES if t in types), pa.string())
    return pa.schema(fields)


def tables_in(value: Any, source: str, place: str = "") -> Iterator[tuple[str, Table]]:
    """Each table, with the keys that lead to it."""
    if not value or not _is_nested(value):
        return
    table = (
        _from_list(value, source) if isinstance(value, list) else _from_map(value, source, place)
    )
    if table is not None:
        yield place, table
        return
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from tables_in(item, source, f"{place}.{name}" if place else str(name))


def _from_list(items: list[Any], source: str) -> Table | None:
    if all(isinstance(item, dict) for item in items):
        return _records(items, source)
    if all(isinstance(item, str) for item in items):
        return _records([{ITEM: item} for item in items], source)
    if not all(isinstance(item, list) and _is_flat(item) for item in items):
        return None
    if all(len(item) == 2 for item in items) and not any(map(is_known, items[0])):
        return _records([{KEY: name, VALUE: value} for name, value in items], source)
    return table_from_rows(items, source)


def _from_map(fields: dict[str, Any], source: str, place: str) -> Table | None:
    if _is_flat(fields):
        is_text = {isinstance(value, str) for value in fields.values() if value is not None}
        if not place and True in is_text and sum(map(is_known, fields)) > 1:
            return _records([fields], source)
        # A map of names to scores, or of ids to prompts, holds one kind of value; settings do not.
        pairs = [{KEY: name, VALUE: value} for name, value in fields.items()]
        return _records(pairs, source) if len(is_text) == 1 else None
    records = _split_records(fields) or _column_records(fields) or _keyed_records(fields)
    return _records(records, source) if records else None


def _split_records(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """`{"columns": [...], "data": [[...], ...]}`, as pandas and Gradio write it."""
    header, rows = fields.get("columns", fields.get("headers")), fields.get("data")
    if not (isinstance(header, list) and _is_flat(header) and isinstance(rows, list)):
        return []
    if not all(isinstance(row, list) and len(row) == len(set(header)) for row in rows):
        return []
    records = [dict(zip(map(str, header), row, strict=False)) for row in rows]
    index = fields.get("index")
    if isinstance(index, list) and len(index) == len(rows) and all(type(n) is str for n in index):
        return [{"": name} | record for name, record in zip(index, records, strict=True)]
    return records


def _column_records(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """`{"model": [...], "score": [...]}`, or the same with each column a map from row to cell."""
    known = [cells for name, cells in fields.items() if is_known(name) and _is_nested(cells)]
    if not known or not _is_flat(first := known[0]):
        return []
    columns = {name: cells for name, cells in fields.items() if type(cells) is type(first)}
    if isinstance(first, dict):
        if all(map(is_known, first)):  # The outer keys name models such as `a` and `b`.
            return []
        columns = {name: cells for name, cells in columns.items() if cells.keys() <= first.keys()}
        return [{KEY: row} | {name: columns[name].get(row) for name in columns} for row in first]
    columns = {name: cells for name, cells in columns.items() if len(cells) == len(first)}
    ranking = columns.get("ranking")
    if len(columns) < 2 or (ranking and isinstance(ranking[0], str)):
        return []  # Names in order, beside other lists that happen to be as long.
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _keyed_records(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """`{"flux": {"elo": 1100}, ...}`. Maps that only hold other tables are no rows."""
    rows = list(fields.values())
    if not all(isinstance(row, dict) for row in rows):
        return []
    plain = [{name for name, cell in row.items() if not _is_table(cell)} for row in rows]
    shared = set.intersection(*plain)
    is_matrix = set.union(*plain) == set(fields)
    if len(rows) == 1 and (len(shared) < len(rows[0]) or not any(map(is_known, shared))):
        return []
    return [{KEY: name} | row for name, row in fields.items()] if shared or is_matrix else []


def _is_table(cell: Any) -> bool:
    """Whether it is a record with a name that we know, or a list or a map of such records."""
    if not _is_nested(cell) or not cell:
        return False
    first = next(iter(cell.values())) if isinstance(cell, dict) else cell[0]
    return any(isinstance(item, dict) and any(map(is_known, item)) for item in (cell, first))


def _records(records: list[dict[str, Any]], source: str) -> Table:
    check_shape(source, len(records), len(set().union(*records)), sum(map(len, records)))
    # As objects, or one gap would turn a column of ids into floats.
    return numbered(pd.DataFrame(records, dtype=object), source, "record")


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)


def _is_flat(value: dict[str, Any] | list[Any]) -> bool:
    return not any(map(_is_nested, value.values() if isinstance(value, dict) else value))
