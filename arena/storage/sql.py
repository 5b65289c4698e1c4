"""Passing values to SQL and back."""

from collections.abc import Sequence
from datetime import UTC, datetime

import duckdb
import pandas as pd
import pyarrow as pa

Connection = duckdb.DuckDBPyConnection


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


def read_frame(connection: Connection, query: str, *values: object) -> pd.DataFrame:
    """A large result. Through Arrow, no Python string is made for each cell."""
    return pa.table(connection.sql(query, params=values or None)).to_pandas()


def _array(values: list[object]) -> pa.Array:
    try:
        return pa.array(values)
    except UnicodeEncodeError:
        # Half a surrogate pair, as a reply cut off inside an emoji holds, is not UTF-8.
        return pa.array([str(value).encode(errors="replace").decode() for value in values])
