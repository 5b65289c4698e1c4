"""Parquet files, and the cache that their embedded images are spilled to."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from arena.core.errors import InputError
from arena.core.hashing import digest_bytes, digest_json
from arena.core.writing import drafting
from arena.inputs.files import check_shape

_BATCH_ROWS = 16


def read_parquet(path: Path, embedded: str) -> pd.DataFrame:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            fields = file.schema_arrow
            heavy = [f.name for f in fields if embedded != "keep" and _holds_bytes(f.type)]
            light = [name for name in fields.names if name not in heavy]
            check_shape(path, file.metadata.num_rows, len(light))
            cells = file.read(light, use_threads=False)
            table = cells.to_pandas(ignore_metadata=True, integer_object_nulls=True)
            if heavy and embedded == "spill":
                for name, paths in _spilled_columns(file, path, heavy).items():
                    table[name] = pd.Series(paths, dtype=object)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is not readable as Parquet ({error}). Copy it again.") from None
    index = table.pop("__index_level_0__") if "__index_level_0__" in table else None
    if index is not None and index.dtype.kind == "O":  # Names stay, as `to_csv` would write them.
        table.insert(0, "", index, allow_duplicates=True)
    return table


def _spill(data: bytes) -> str:
    """Put embedded bytes in a file named by their hash, so that nothing need hold them."""
    path = _cache() / digest_bytes(data)
    if not path.is_file() or path.stat().st_size != len(data):
        with drafting(path) as draft:
            draft.write_bytes(data)
    return str(path)


def _cache() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("pairwise-arena") / "embedded"


def _spilled_columns(file: pq.ParquetFile, path: Path, names: list[str]) -> dict[str, list[Any]]:
    """The columns with paths in place of bytes. Remembered, so that a rerun reads no image."""
    status = path.stat()
    stamp = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    memo = _cache() / f"{digest_json(stamp)}.json"
    columns: dict[str, list[Any]]
    with suppress(OSError, ValueError):
        columns, made = json.loads(memo.read_bytes())
        if all(map(os.path.isfile, made)):
            return dict(columns)
    columns, made = {name: [] for name in names}, []
    for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
        for name, cells in batch.to_pydict().items():
            columns[name] += [_spilled(cell, made) for cell in cells]
    with drafting(memo) as draft:
        draft.write_text(json.dumps([columns, made], default=str), encoding="utf-8")
    return columns


def _spilled(cell: Any, made: list[str]) -> Any:
    if isinstance(cell, bytes):
        made.append(_spill(cell))
        return {"path": made[-1]}
    if isinstance(cell, dict) and "bytes" in cell:  # A Hugging Face image.
        return _spilled(cell["bytes"], made) if cell["bytes"] else {"path": cell.get("path")}
    if isinstance(cell, dict):
        return {name: _spilled(item, made) for name, item in cell.items()}
    return [_spilled(item, made) for item in cell] if isinstance(cell, list | tuple) else cell


def _holds_bytes(kind: pa.DataType) -> bool:
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return "binary" in str(kind) if not kind.num_fields else any(map(_holds_bytes, inner))
