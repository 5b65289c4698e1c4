"""Any file that holds a table, read the way its owner sees it.

Cells of text formats stay text, and a blank one is empty. The index holds row numbers for messages.
`columns` has the functions that read on from there.
"""

import logging
import re
from pathlib import Path
from typing import Any

import pandas as pd

from arena.core.errors import InputError, listed
from arena.inputs import documents
from arena.inputs.choices import Columns, choose, shared
from arena.inputs.columns import text_of
from arena.inputs.delimited import read_delimited, separator_of
from arena.inputs.files import check_shape, decode, parse_json, read_bytes, suffix_of
from arena.inputs.grids import distinct_names, table_from_rows
from arena.inputs.json_tables import numbered, tables_in
from arena.inputs.names import ITEM, MODEL, PROMPT_TEXT, is_known, key
from arena.inputs.parquet import Embedded, read_parquet
from arena.inputs.reading import Reading
from arena.inputs.table import Table

log = logging.getLogger(__name__)

_JSON = (".jsonl", ".ndjson", ".json")
_HTML = (".html", ".htm")
_MARKDOWN = (".md", ".markdown")
_LFS_POINTER = b"version https://git-lfs"
_LISTS = ("prompts", "data")
_PARQUET = (".parquet", ".pq")
SUFFIXES = (*_JSON, ".csv", ".tsv", ".xlsx", ".xlsm", *_PARQUET, ".txt", *_MARKDOWN, *_HTML)


def read_table(
    source: Any,
    reading: Reading | None = None,
    kind: str = "source",
    *,
    table: str | None = None,
    embedded: Embedded = "keep",
    columns: Columns = None,
) -> Any:
    if reading is None:
        return _read_frame(source, embedded=embedded, columns=columns)
    if isinstance(source, pd.DataFrame):
        frame = as_table(source, columns=reading.columns)
    elif table:
        frame = read_tables(source, embedded=embedded)[table]
    else:
        frame = _read_frame(source, embedded=embedded)
    frame = choose(frame, reading.columns) if reading.fits is None else frame
    said, frame.attrs = frame.attrs, {}
    for option in reading.options:
        reading.note(option)
    return Table(
        frame,
        said["source"],
        said.get("unit", "row"),
        said.get("caption", ""),
        said.get("roles", {}),
    )


def _read_frame(
    path: str | Path, *, embedded: Embedded = "keep", columns: Columns = None
) -> pd.DataFrame:
    """The file's table; of several, the first with the most columns that we know.

    `embedded` says what becomes of bytes in Parquet: `spill` leaves `{"path": ...}` in their place.
    """
    tables = read_tables(path, embedded=embedded, columns=columns)
    name = max(tables, key=lambda name: (sum(map(is_known, tables[name])), name in _LISTS))
    if others := [other for other in tables if other != name and any(map(is_known, tables[other]))]:
        log.warning("%s holds several tables. Reading %s, not %s.", path, name, listed(others))
    return tables[name]


def read_tables(
    path: str | Path, *, embedded: Embedded = "keep", columns: Columns = None
) -> dict[str, pd.DataFrame]:
    """Every table that has rows, by its sheet's name or its place in the file. At least one."""
    try:
        found = _parse(Path(path), embedded, bool(columns))
    except MemoryError:
        raise InputError(
            f"{path} does not fit in memory. Save the columns that are needed as Parquet."
        ) from None
    tables = {name: table for name, table in found.items() if not table.empty}
    if not tables:
        header = next((list(table.columns) for table in found.values()), [])
        fault = f"has a header ({listed(header)}) but no rows" if header else "holds no table"
        raise InputError(f"{path} {fault}. Check that it was saved whole.")
    for name, table in tables.items():
        table.columns = distinct_names([text_of(column) for column in table.columns])
        table.attrs["source"] = f"{path} ({name})" if len(tables) > 1 else str(path)
    with shared(columns) as columns:
        tables = {name: choose(table, columns) for name, table in tables.items()}
    return {name: table for name, table in tables.items() if table.attrs.get("roles")} or tables


def as_table(frame: pd.DataFrame, *, columns: Columns = None) -> pd.DataFrame:
    """A caller's DataFrame in the form that `read_table` gives. Theirs is left as it is."""
    if frame.empty:
        raise InputError("The DataFrame is empty. Pass one with rows.")
    named = any(name and name not in frame.columns for name in frame.index.names)
    table = frame.reset_index(drop=not named, allow_duplicates=True)
    if not named and frame.index.inferred_type == "string" and not any(frame.index.names):
        table.insert(0, "", frame.index, allow_duplicates=True)  # As `to_csv` would write it.
    levels = (name if isinstance(name, tuple) else (name,) for name in table.columns)
    table.columns = distinct_names([" ".join(map(text_of, name)).strip() for name in levels])
    table.index = pd.RangeIndex(1, len(table) + 1)
    table.attrs = {"source": "The DataFrame"}
    return choose(table, columns)


def _parse(path: Path, embedded: Embedded, as_rows: bool) -> dict[str, pd.DataFrame]:
    suffix, source = suffix_of(path), str(path)
    if suffix in _PARQUET and path.is_file():
        table = read_parquet(path, embedded)
        table.index = pd.RangeIndex(1, len(table) + 1)
        return {"": table}
    data = read_bytes(path)
    if data.startswith(_LFS_POINTER):
        raise InputError(f"{path} is only a Git LFS pointer. Fetch it with `git lfs pull`.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or a locked workbook. Save it as xlsx or CSV.")
    if suffix == ".zip":
        raise InputError(f"{path} is an archive. Unpack it, and name what was inside.")
    if data.startswith(b"PK\x03\x04") or suffix in (".xlsx", ".xlsm"):
        return _from_grids(documents.workbook_grids(data, source), source)
    text = decode(data, path)
    del data
    start = text[:1000].lstrip()[:1] if suffix not in SUFFIXES else ""
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Save it again.")
    ends = text.count("\n"), text.count("\r") if "\r" in text else 0
    check_shape(path, max(ends), 1, len(text) - sum(ends))
    if suffix in _JSON or start in ("{", "["):
        return _from_json(text, path, as_rows)
    if suffix in _HTML or start == "<":
        return _from_grids(documents.html_grids(text, source), source)
    if suffix in _MARKDOWN:
        return _from_grids(documents.markdown_grids(text, source), source) or _from_lines(text)
    if suffix == ".txt" and not _has_header(text):
        return _from_lines(text)
    return {"": read_delimited(text, source)}


def _from_grids(grids: documents.Grids, source: str) -> dict[str, pd.DataFrame]:
    return {name: table_from_rows(rows, source) for name, rows in grids.items()}


def _from_json(text: str, path: Path, as_rows: bool) -> dict[str, pd.DataFrame]:
    """With `as_rows`, a list of records is the table, whatever is nested in them."""
    value, lines = parse_json(text, path)
    if isinstance(value, list):
        for position, item in enumerate(value):
            if type(item) is not type(value[0]):
                place = f"line {lines[position]}" if lines else f"record {position + 1}"
                raise InputError(f"{path}, {place} is unlike the first record. Correct it.")
    records = isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict)
    tables = {"": numbered(value)} if as_rows and records else dict(tables_in(value))
    if lines and "" in tables and len(tables[""]) == len(lines):
        tables[""].index = pd.Index(lines)
        tables[""].attrs["unit"] = "line"
    return tables


def _has_header(text: str) -> bool:
    first = text[:1000].strip().partition("\n")[0]
    cells = first.split(separator_of(text))
    return sum(map(is_known, cells)) > 1 or ("\t" in first and any(map(is_known, cells)))


def _from_lines(text: str) -> dict[str, pd.DataFrame]:
    every = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines = {n: line for n, line in enumerate(every, 1) if line.strip() and line[:3] != "```"}
    for number, line in list(lines.items())[:-1]:  # Titles, comments and a header.
        if not (re.match(r"#+ ", line) or key(line) in (*PROMPT_TEXT, *MODEL)):
            break
        del lines[number]
    table = pd.DataFrame({ITEM: pd.Series(lines, dtype=object)})
    table.attrs["unit"] = "line"
    return {"": table}
