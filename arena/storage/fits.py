"""The fits of a board's last run, which spare a repeat and every reader the making of them."""

import io
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import arena.ranking
from arena.core.hashing import digest_bytes
from arena.storage.artifacts import LOCAL, store_artifacts
from arena.storage.database import writing
from arena.storage.sql import Connection

Fits = dict[str, dict[str, Any]]


def stored_fits(connection: Connection, board: str, judge: str) -> Fits:
    """Those that were made by the very code that would make them now."""
    rows = connection.execute(
        "SELECT key, value FROM artifacts WHERE maker = ?", [_start(board, judge) + _code()]
    ).fetchall()
    return {key: dict(np.load(io.BytesIO(value))) for key, value in rows}


def save_fits(path: Path, board: str, judge: str, fits: Fits) -> None:
    """In place of all earlier ones, since only the latest edition is shown often."""
    if fits:
        start, values = _start(board, judge), {key: _packed(fit) for key, fit in fits.items()}
        with writing(path) as connection:
            connection.execute("DELETE FROM artifacts WHERE starts_with(maker, ?)", [start])
            store_artifacts(connection, start + _code(), values)


def _packed(fit: Mapping[str, Any]) -> bytes:
    np.savez(buffer := io.BytesIO(), **fit)
    return buffer.getvalue()


def _start(board: str, judge: str) -> str:
    return f"{LOCAL}fits {digest_bytes(f'{judge} {board}'.encode())} "


@cache
def _code() -> str:
    files = sorted(Path(arena.ranking.__file__).parent.glob("*.py"))
    return digest_bytes(b"".join(map(Path.read_bytes, files)))
