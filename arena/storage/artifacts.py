"""Costly results other than verdicts, keyed by who made them and from what."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from arena.storage.database import exists, reading, writing
from arena.storage.sql import Connection, now, read_table, register_rows

# It starts the name of a maker whose values only save work in this database. No import takes them.
LOCAL = "local:"
_OF_MAKER = "SELECT key, value FROM artifacts WHERE maker = ?"


def artifact_keys(path: Path, maker: str) -> set[str]:
    """The keys that `maker` has a value for."""
    if not exists(path):
        return set()
    with reading(path) as connection:
        rows = connection.execute("SELECT key FROM artifacts WHERE maker = ?", [maker]).fetchall()
    return {key for (key,) in rows}


def load_artifacts(path: Path, maker: str, keys: Iterable[str]) -> dict[str, bytes]:
    """Those of `keys` that `maker`, a fingerprint, has a value for."""
    wanted = [(key,) for key in keys]
    if not (wanted and exists(path)):
        return {}
    with reading(path) as connection:
        register_rows(connection, "wanted", "key", wanted)
        return dict(connection.execute(f"{_OF_MAKER} AND key IN (FROM wanted)", [maker]).fetchall())


def load_all_artifacts(path: Path, maker: str) -> pa.Table:
    """The columns `key` and `value`, for a maker of very many small values."""
    if not exists(path):
        return pa.schema({"key": "string", "value": "binary"}).empty_table()
    with reading(path) as connection:
        return read_table(connection, _OF_MAKER, [maker])


def save_artifacts(path: Path, maker: str, values: Mapping[str, bytes]) -> None:
    """Store `values` in one transaction, in place of any under the same keys."""
    if values:
        with writing(path) as connection:
            store_artifacts(connection, maker, values)


def store_artifacts(connection: Connection, maker: str, values: Mapping[str, bytes]) -> None:
    register_rows(connection, "batch", "key value", list(values.items()))
    connection.execute(
        "DELETE FROM artifacts WHERE maker = ? AND key IN (SELECT key FROM batch)", [maker]
    )
    connection.execute(
        "INSERT INTO artifacts BY NAME SELECT ? AS maker, key, value, ? AS created FROM batch",
        [maker, now()],
    )
