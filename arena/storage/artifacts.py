"""Costly results other than verdicts, keyed by who made them and from what."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from arena.storage.boards import Ranking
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
        return read_table(connection, _OF_MAKER, maker)


def save_artifacts(path: Path, maker: str, values: Mapping[str, bytes]) -> None:
    """Store `values` in one transaction, in place of any under the same keys."""
    if values:
        with writing(path) as connection:
            _store(connection, maker, values)


def stored_fits(connection: Connection, ranking: Ranking) -> dict[str, bytes]:
    """What `save_fits` last kept for this board and judge."""
    return dict(
        connection.execute(
            _OF_MAKER, [_fitter(ranking.edition.board, ranking.fingerprint)]
        ).fetchall()
    )


def save_fits(path: Path, board: str, judge: str, fits: Mapping[str, bytes]) -> None:
    """In place of all earlier ones, since only the latest edition is shown often."""
    if fits:
        with writing(path) as connection:
            connection.execute("DELETE FROM artifacts WHERE maker = ?", [_fitter(board, judge)])
            _store(connection, _fitter(board, judge), fits)


def _fitter(board: str, judge: str) -> str:
    return f"{LOCAL}fits of {board} by {judge}"


def _store(connection: Connection, maker: str, values: Mapping[str, bytes]) -> None:
    register_rows(connection, "batch", "key value", list(values.items()))
    connection.execute(
        "DELETE FROM artifacts WHERE maker = ? AND key IN (SELECT key FROM batch)", [maker]
    )
    connection.execute(
        "INSERT INTO artifacts BY NAME SELECT ? AS maker, key, value, ? AS created FROM batch",
        [maker, now()],
    )
