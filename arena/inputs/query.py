"""`--query` and a preset's query: one DuckDB SELECT, which sees the table and nothing else."""

import json
import re
import threading
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from arena.core import numerals
from arena.core.errors import InputError, listed
from arena.inputs import values
from arena.inputs.files import MAX_BYTES, check_shape
from arena.inputs.grids import numbered
from arena.inputs.names import role_called
from arena.inputs.reading import Misfit
from arena.inputs.table import Table

MAX_SECONDS = 60
MAX_MEMORY = "2GB"

# One thread, so that the rows come out in the same order each time.
_SEAL = """
    SET threads = 1;
    SET temp_directory = '';
    SET python_enable_replacements = false;
    SET autoinstall_known_extensions = false;
    SET autoload_known_extensions = false;
    SET enable_external_access = false;
    SET lock_configuration = true;
"""
# Columns of these roles hold names, even where they look like numbers or JSON.
_NAMING = ("id", "prompt", "output", "model", "sample", "file", "rater", "loser")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(0|[1-9]\d{0,14})?([.,]\d+)?((?<=\d)[eE][-+]?\d\d?)?", re.ASCII)
_NO_SUCH_COLUMN = re.compile(
    r"not found|No matching columns|Could not find key|does not have a col"
)


def run_query(table: Table, sql: str, called: str, roles: Mapping[str, str]) -> Table:
    """`called` names the query in errors. `roles` say which other columns hold names."""
    source = _typed(table, roles)
    with duckdb.connect(config={"memory_limit": MAX_MEMORY}) as connection:
        connection.execute(_SEAL)
        timer = threading.Timer(MAX_SECONDS, connection.interrupt)
        timer.daemon = True
        timer.start()
        try:
            if [part.type.name for part in connection.extract_statements(sql)] != ["SELECT"]:
                raise InputError(
                    f'{called} must be one SELECT, such as "SELECT * FROM source WHERE score > 3". '
                    "A PIVOT must list its values, with IN."
                )
            connection.register("source", source)
            result = _fetched(connection.sql(sql), f"The result of {called}")
        except (duckdb.Error, OSError) as error:  # Arrow passes on DuckDB's as OSError.
            raise _explained(error, called, table, source) from None
        finally:
            timer.cancel()
    if not len(result):
        raise table.refuse(f"has no row that {called} keeps", settle="Check its conditions.")
    rows = numbered(pd.concat(map(_series, result.columns), axis=1, keys=result.column_names), "")
    return replace(table, rows=rows.rows, unit="row", queried=True)


def _fetched(relation: Any, name: str) -> pa.Table:
    batches, rows, size = [], 0, 0
    reader = pa.RecordBatchReader.from_stream(relation)
    for batch in reader:
        batches.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        check_shape(name, rows, batch.num_columns)
        if size > MAX_BYTES:
            raise InputError(f"{name} holds more than {MAX_BYTES:,} bytes. Select less.")
    return pa.Table.from_batches(batches, reader.schema)


def _explained(error: Exception, called: str, table: Table, source: pa.Table) -> InputError:
    kind, _, said = str(error).partition("Error: ")
    said = (said or kind).strip().partition("\n")[0][:300].rstrip(".!")
    if "interrupt" in kind.lower():
        return InputError(f"{called} ran for more than {MAX_SECONDS} seconds. Simplify it.")
    if "Memory" in kind:
        return InputError(f"{called} needs more than {MAX_MEMORY} of memory. Simplify it.")
    if "Permission" in kind or "Catalog Error: Table" in str(error):
        return InputError(f"{called} can read only the table `source`, which is {table.name}.")
    if "Parser" in kind:
        return InputError(f"{called} is not valid SQL: {said}. Write 'text' and \"a column\".")
    if "Invalid Input" in kind:  # Among them a query's own `error('...')`.
        return InputError(f"{table.name}: {said}.")
    columns = listed([f'"{f.name}" ({_type_name(f.type)})' for f in source.schema], 40)
    message = f"{called} fails on {table.name}: {said}.\nThe columns of `source` are: {columns}."
    is_misfit = "Binder" in kind and _NO_SUCH_COLUMN.search(said)
    return Misfit(message) if is_misfit else InputError(message)


def _type_name(kind: pa.DataType) -> str:
    if pa.types.is_struct(kind):
        return f"with {listed([field.name for field in kind], 8)}"
    if pa.types.is_nested(kind):
        return "list"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "number"
    return "text" if "string" in str(kind) else str(kind)


def _typed(table: Table, roles: Mapping[str, str]) -> pa.Table:
    """The table with the types that SQL needs, so that `score > 3` takes no cast."""
    declared = {table.named(column): role for role, column in roles.items()}
    arrays = {}
    for name in table.columns:
        cells = table.rows[name]
        role = declared.get(name) or role_called(name) or ""
        try:
            array = _array(cells.tolist()) if cells.dtype == object else pa.array(cells)
        except TypeError:
            raise InputError(
                f"{table.name} holds Python objects in the column {name}, which a query cannot "
                "read. Reshape it with pandas."
            ) from None
        if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
            array = _from_text(array, is_name=role.removesuffix("_a").removesuffix("_b") in _NAMING)
        arrays[name] = array
    return pa.table(arrays)


def _from_text(array: Any, is_name: bool) -> pa.Array:
    """Numbers or nested values, if that loses nothing: `007` stays text. Blanks are NULL."""
    codes, cells = pd.factorize(array.fill_null("").to_pandas().str.strip())
    texts: list[str] = cells.tolist()
    blanks = {""} if is_name else numerals.NO_NUMBER
    filled = [text for text in texts if text.lower() not in blanks]
    found: Mapping[str, Any] = {}
    if all(map(_WHOLE.fullmatch, filled)):
        found = {text: int(text) for text in filled}
    elif not is_name:
        found = _decimals(filled) or _nested(filled)
    typed = [found.get(text) if found else text or None for text in texts]
    return _array(typed).take(codes)


def _decimals(texts: list[str]) -> dict[str, float]:
    if not all(map(_DECIMAL.fullmatch, texts)):
        return {}
    try:
        numbers = numerals.numbers_of(texts)
    except numerals.AmbiguousNumber:
        return {}
    # `1.1` beside `1.10` are versions.
    if len(set(numbers)) < len(texts) or not np.isfinite(numbers).all():
        return {}
    return dict(zip(texts, numbers, strict=True))


def _nested(texts: list[str]) -> dict[str, Any]:
    found = {text: values.unpacked(text) for text in texts}
    return {} if any(isinstance(value, str) for value in found.values()) else found


def _array(cells: list[Any]) -> pa.Array:
    """Records and lists keep their shape. Values of different types become text."""
    cells = [None if type(cell) is not str and values.is_blank(cell) else cell for cell in cells]
    filled = [cell for cell in cells if cell is not None]
    missing = pa.array([cell is None for cell in cells], pa.bool_())
    if all(isinstance(cell, dict) for cell in filled) and any(filled):
        names = list(dict.fromkeys(chain.from_iterable(filled)))
        check_shape("A column of records", len(cells), len(names), sum(map(len, filled)))
        fields = [_array([(cell or {}).get(name) for cell in cells]) for name in names]
        return pa.StructArray.from_arrays(fields, list(map(str, names)), mask=missing)
    if filled and all(isinstance(cell, list | tuple | np.ndarray) for cell in filled):
        offsets = [0, *accumulate(0 if cell is None else len(cell) for cell in cells)]
        items = _array(list(chain.from_iterable(filled)))
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=missing)
    types = set(map(type, filled))
    if (len(types) == 1 and types != {dict}) or types == {int, float}:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    return pa.array([None if cell is None else _as_text(cell) for cell in cells], pa.string())


def _as_text(cell: Any) -> str:
    if isinstance(cell, dict | list):
        return json.dumps(cell)
    if hasattr(cell, "getbands") or isinstance(cell, bytes) or getattr(cell, "shape", None):
        raise TypeError("A picture has no text.")
    return values.text_of(cell)


def _series(cells: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_nested(cells.type):
        return pd.Series(cells.to_pylist(), dtype=object)
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string()).cast(pa.float64())  # Straight there, 0.3 is not 0.3.
    return cells.to_pandas(integer_object_nulls=True)
