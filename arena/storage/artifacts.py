"""Costly results other than verdicts, keyed by who made them and from what."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from arena.storage.database import exists, reading, writing
from arena.storage.sql import now, register_rows


def artifact_keys(path: Path, maker: str) -> set[str]:
    """The keys that `maker` has a value for."""
    if not exists(path):
        return set()
    with reading(path) as connection:
        rows = connection.execute("SELECT key FROM artifacts WHERE maker = ?", [maker]).fetchall()
    return {key for (key,) in rows}


def load_artifacts(path: Path, maker: str, keys: Iterable[str]) -> dict[str, bytes]:
    """Those of `keys` that `maker`, a fingerprint, has a value for."""
    if not exists(path):
        return {}
    with reading(path) as connection:
        rows = connection.execute(
            """SELECT key, value FROM artifacts
            WHERE maker = ? AND key IN (SELECT unnest(?::TEXT[]))""",
            [maker, list(keys)],
        ).fetchall()
    return dict(rows)


def save_artifacts(path: Path, maker: str, values: Mapping[str, bytes]) -> None:
    """Store `values` in one transaction, in place of any under the same keys."""
    if not values:
        return
    with writing(path) as connection:
        register_rows(connection, "batch", "key value", list(values.items()))
        connection.execute(
            "DELETE FROM artifacts WHERE maker = ? AND key IN (SELECT key FROM batch)", [maker]
        )
        connection.execute(
            "INSERT INTO artifacts BY NAME SELECT ? AS maker, key, value, ? AS created FROM batch",
            [maker, now()],
        )
