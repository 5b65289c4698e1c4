"""Which library reads which file, and the tables that it finds there."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas as pd

from arena.core.errors import InputError
from arena.inputs import documents
from arena.inputs.delimited import read_delimited, separator_of
from arena.inputs.files import check_shape, decode, parse_json, read_bytes, suffix_of
from arena.inputs.grids import numbered, table_from_rows
from arena.inputs.json_tables import flat_lines, tables_in
from arena.inputs.names import ITEM, ROLES, is_known, key
from arena.inputs.table import Table
from arena.inputs.values import text_of, value_at

# What becomes of bytes in Parquet. `spill` leaves `{"path": ...}` in their place.
Embedded = Literal["keep", "spill", "skip"]

_JSON_LINES = (".jsonl", ".ndjson")
_JSON = (*_JSON_LINES, ".json")
_HTML = (".html", ".htm")
_MARKDOWN = (".md", ".markdown")
_PARQUET = (".parquet", ".pq")
DATA_SUFFIXES = (*_JSON, ".csv", ".tsv", ".xlsx", ".xlsm", *_PARQUET)
SUFFIXES = (*DATA_SUFFIXES, ".txt", *_MARKDOWN, *_HTML)


def tables_of(path: Path, embedded: Embedded, wanted: str = "") -> dict[str, Table]:
    """Every table, by its sheet's name or its place in the file. `wanted` may be any JSON path."""
    suffix, source = suffix_of(path), str(path)
    if suffix in _PARQUET and path.is_file():
        from arena.inputs.parquet import read_parquet

        return {"": numbered(read_parquet(path, embedded), source)}
    # Not where cells are kept with a prompt: Arrow would turn a 7 beside a 7.5 into 7.0.
    may_be_flat = embedded == "skip" and suffix in _JSON_LINES and path.is_file()
    if may_be_flat and (table := flat_lines(path)):
        return {"": table}
    data = read_bytes(path)
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is only a Git LFS pointer. Fetch it with `git lfs pull`.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or a locked workbook. Save it as xlsx or CSV.")
    if suffix == ".zip":
        raise InputError(f"{path} is an archive. Unpack it, and name what was inside.")
    if data.startswith(b"PK\x03\x04") or suffix in (".xlsx", ".xlsm"):
        return _from_grids(documents.workbook_grids(data, source), source)

    text = decode(data, path)
    del data
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Save it again.")
    lines = text.count("\n")
    check_shape(path, lines, 1, len(text) - lines)
    start = "" if suffix in SUFFIXES else text[:1000].lstrip()[:1]
    if suffix in _JSON or start in ("{", "["):
        return _from_json(text, source, wanted)
    if suffix in _HTML or start == "<":
        return _from_grids(documents.html_grids(text, source), source)
    if suffix in _MARKDOWN and (grids := documents.markdown_grids(text, source)):
        return _from_grids(grids, source)
    if suffix in _MARKDOWN or (suffix == ".txt" and not _has_header(text)):
        return {"": _from_lines(text, source)}
    return {"": read_delimited(text, source)}


def from_frame(frame: pd.DataFrame) -> Table:
    """A caller's DataFrame. Theirs is left as it is."""
    named = any(name and name not in frame.columns for name in frame.index.names)
    rows = frame.reset_index(drop=not named, allow_duplicates=True)
    if not named and frame.index.inferred_type == "string" and not any(frame.index.names):
        rows.insert(0, "", frame.index, allow_duplicates=True)  # As `to_csv` would write it.
    levels = [name if isinstance(name, tuple) else (name,) for name in rows.columns]
    rows.columns = [" ".join(map(text_of, name)) for name in levels]
    return numbered(rows, "The DataFrame")


def _from_grids(grids: documents.Grids, source: str) -> dict[str, Table]:
    return {name: table_from_rows(rows, source) for name, rows in grids.items()}


def _from_json(text: str, source: str, wanted: str) -> dict[str, Table]:
    value, lines = parse_json(text, source)
    if isinstance(value, list):
        for position, item in enumerate(value):
            if type(item) is not type(value[0]):
                place = f"line {lines[position]}" if lines else f"record {position + 1}"
                raise InputError(f"{source}, {place} is unlike the first record. Correct it.")
    tables = dict(tables_in(value, source))
    if lines and "" in tables and len(tables[""]) == len(lines):
        tables[""] = replace(tables[""], rows=tables[""].rows.set_axis(lines), unit="line")
    if wanted and wanted not in tables and not lines:
        return dict(tables_in(value_at(value, wanted), source, wanted)) or tables
    return tables


def _has_header(text: str) -> bool:
    first = text[:1000].strip().partition("\n")[0]
    known = sum(map(is_known, first.split(separator_of(text))))
    return known > 1 or (known == 1 and "\t" in first)


def _from_lines(text: str, source: str) -> Table:
    every = enumerate(text.split("\n"), 1)
    lines = {number: line for number, line in every if line.strip() and line[:3] != "```"}
    for number, line in list(lines.items())[:-1]:  # Titles, comments and a header.
        if not (re.match(r"#+ ", line) or key(line) in (*ROLES["prompt"], *ROLES["model"])):
            break
        del lines[number]
    return Table(pd.DataFrame({ITEM: pd.Series(lines, dtype=object)}), source, "line")
