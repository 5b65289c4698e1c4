"""Aliases: rows of names, each row about one model. Neither a header nor a direction matters."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from arena.core.errors import InputError
from arena.inputs import documents
from arena.inputs.delimited import delimited_grid
from arena.inputs.files import read_bytes, read_json, read_text, suffix_of
from arena.inputs.values import text_of


def read_aliases(source: str | Path | Mapping[str, str | Sequence[str]]) -> list[list[str]]:
    """From a map, JSON, a workbook, or lines of names split by tabs, semicolons or commas."""
    if not isinstance(source, str | Path):
        return _rows(source, "`aliases`")
    path = Path(source).expanduser()
    suffix = suffix_of(path)
    if suffix in (".json", ".jsonl"):
        return _rows(read_json(path), str(path))
    if suffix in (".xlsx", ".xlsm"):
        grids = documents.workbook_grids(read_bytes(path), str(path))
        return _rows([list(row) for rows in grids.values() for row in rows], str(path))
    text = re.sub(r" (=>?|->|\u2192) ", "\t", read_text(path))
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in text.split("\n")))
    return _rows(delimited_grid(text, str(path), separator).to_numpy().tolist(), str(path))


def _rows(value: object, source: str) -> list[list[str]]:
    """From a map of each name to one or more others, or a list of rows."""
    if isinstance(value, Mapping) and len(value) == 1:
        (inner,) = value.values()
        value = inner if isinstance(inner, Mapping) else value
    items = list(value.items()) if isinstance(value, Mapping) else value
    rows = [_names(item) for item in items] if isinstance(items, list | tuple) else []
    # A remark such as `checked` after the names would make one model of all the rows that have it.
    later = Counter(name for row in rows for name in set(row[2:]))
    rows = [row[:2] + [name for name in row[2:] if later[name] == 1] for row in rows if row[1:]]
    if not rows and value != {}:
        raise InputError(
            f"{source} holds no aliases. Give the names of one model on each row, as in "
            '`Nano Banana,gemini-2.5-flash-image`, or JSON such as {"ours": "theirs"}.'
        )
    return rows


def _names(item: object) -> list[str]:
    if isinstance(item, Mapping):
        item = list(item.values())
    if isinstance(item, list | tuple | set):
        return [name for part in item for name in _names(part)]
    return [name] if (name := text_of(item)) else []
