"""What a large board's last run derived, which spares a repeat and every reader the deriving.

A memo is found only under a hash of all that it was made from, arena's own source included. So it
is what deriving again would give, and any of them may be deleted.
"""

import io
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from arena.core.hashing import digest_bytes, digest_json
from arena.storage.artifacts import LOCAL, store_artifacts
from arena.storage.database import writing
from arena.storage.sql import Connection

# With fewer, deriving takes less time than storing.
FEWEST_BATTLES = 20_000

_PACKING = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)

Fits = dict[str, dict[str, Any]]


class Memos(NamedTuple):
    """Those of one board and judge. Each kind's take the place of all earlier ones."""

    board: str
    judge: str

    def fits(self, connection: Connection) -> Fits:
        found = self._load(connection, "fits", None)
        return {key: dict(np.load(io.BytesIO(value))) for key, value in found.items()}

    def save_fits(self, path: Path, fits: Fits) -> None:
        packed = {key: io.BytesIO() for key in fits}
        for key, fit in fits.items():
            np.savez(packed[key], **fit)
        self._save(path, "fits", None, packed)

    def tables(self, connection: Connection, made_from: object) -> dict[str, pd.DataFrame]:
        found = self._load(connection, "tables", made_from)
        return {
            name: pa.ipc.open_stream(value).read_pandas(split_blocks=True)
            for name, value in found.items()
        }

    def save_tables(
        self, path: Path, made_from: object, tables: Mapping[str, pd.DataFrame]
    ) -> None:
        packed = {name: io.BytesIO() for name in tables}
        for name, table in tables.items():
            rows = pa.Table.from_pandas(table, preserve_index=False)
            with pa.ipc.new_stream(packed[name], rows.schema, options=_PACKING) as stream:
                stream.write_table(rows)
        self._save(path, "tables", made_from, packed)

    def _load(self, connection: Connection, kind: str, made_from: object) -> dict[str, bytes]:
        maker = self._start(kind) + digest_json([_source(), made_from])
        query = "SELECT key, value FROM artifacts WHERE maker = ?"
        return dict(connection.execute(query, [maker]).fetchall())

    def _save(
        self, path: Path, kind: str, made_from: object, values: Mapping[str, io.BytesIO]
    ) -> None:
        if values:
            maker = self._start(kind) + digest_json([_source(), made_from])
            with writing(path) as connection:
                connection.execute(
                    "DELETE FROM artifacts WHERE starts_with(maker, ?)", [self._start(kind)]
                )
                store_artifacts(
                    connection, maker, {key: each.getvalue() for key, each in values.items()}
                )

    def _start(self, kind: str) -> str:
        return f"{LOCAL}{kind} {digest_json(self)} "


@cache
def _source() -> str:
    rooms = (Path(__file__).parent.with_name(room) for room in ("ranking", "storage"))
    files = sorted(file for room in rooms for file in room.glob("*.py"))
    return digest_bytes(b"".join(map(Path.read_bytes, files)))
