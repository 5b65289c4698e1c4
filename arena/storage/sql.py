"""Passing values to SQL and back."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import duckdb
import pandas as pd
import pyarrow as pa

Connection = duckdb.DuckDBPyConnection

_BATCH_ROWS = 50_000

# With an allocator of its own, Arrow cannot use what NumPy and DuckDB free: a third more memory.
pa.set_memory_pool(pa.system_memory_pool())


def now() -> datetime:
    """Every stored time is in UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def register_rows(
    connection: Connection, name: str, columns: str, rows: Sequence[Sequence[object]]
) -> None:
    """Let SQL see `rows`, at least one, as the table `name`. `columns` is space-separated.

    DuckDB takes a table thousands of times faster than it takes rows.
    """
    names = columns.split()
    arrays = [_array([row[index] for row in rows]) for index in range(len(names))]
    connection.register(name, pa.table(arrays, names=names))


def read_table(connection: Connection, query: str, values: object = None) -> pa.Table:
    """A large result. Through Arrow, no Python object is made for each cell."""
    table = pa.table(connection.sql(query, params=values or None))
    if len(table) > _BATCH_ROWS:
        release_memory()
    return table


def read_batches(
    connection: Connection, query: str, values: object = None
) -> Iterator[pa.RecordBatch]:
    """A result that need not be held whole. The first batch is empty."""
    reader = connection.sql(query, params=values or None).to_arrow_reader(_BATCH_ROWS)
    yield pa.RecordBatch.from_pylist([], reader.schema)
    yield from reader
    release_memory()


def release_memory() -> None:
    """Give back what is free. Left alone, each thread's allocator keeps the most that it held."""
    pa.system_memory_pool().release_unused()


def read_frame(connection: Connection, query: str) -> pd.DataFrame:
    return read_table(connection, query).to_pandas()


def _array(values: list[object]) -> pa.Array:
    try:
        return pa.array(values)
    except UnicodeEncodeError:
        # Half a surrogate pair, as a reply cut off inside an emoji holds, is not UTF-8.
        return pa.array([str(value).encode(errors="replace").decode() for value in values])
