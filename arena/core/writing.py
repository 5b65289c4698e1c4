"""Files out: whole or not at all, and never over a user's work. Tables are spreadsheet-safe."""

import codecs
import hashlib
import json
import math
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from platformdirs import user_state_path

from arena.core.errors import InputError
from arena.core.hashing import digest_json

Batch: TypeAlias = pd.DataFrame | pa.RecordBatch | pa.Table

# A spreadsheet runs a cell that starts so. We put an apostrophe first, and take it off on reading.
FORMULA = "'*[-=+@\t\r]"
_FORMULA = re.compile(FORMULA)


def write_table(rows: Batch | Iterable[Batch], path: str | Path) -> int:
    """Write a table, or its batches in turn, in the format that `path` names. Counts the rows."""
    path = Path(path)
    writers = {".csv": _csv, ".tsv": _csv, ".jsonl": _jsonl, ".parquet": _parquet}
    if path.suffix.lower() not in writers:
        raise InputError(f"{path} names no format. End it with one of: {', '.join(writers)}.")
    batches = [rows] if isinstance(rows, pd.DataFrame | pa.RecordBatch | pa.Table) else rows
    with replacing(path) as draft:
        return sum(writers[path.suffix.lower()](batches, draft))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """`drafting`, for a file that the user named. It destroys no work: see `check_replaceable`."""
    with drafting(path) as draft:
        yield draft
        # Checked as late as can be, since somebody may have saved the file meanwhile.
        new, old = _receipt(path, draft), _receipt(path, path)
        if new != old:
            check_replaceable(path)
        with suppress(OSError):  # Without its receipt the file is only refused next time.
            new.parent.mkdir(parents=True, exist_ok=True)
            new.touch()
    if new != old:
        with suppress(OSError):
            old.unlink()


def check_replaceable(*paths: Path | None) -> None:
    """Stop unless each path is free, empty, or just as `replacing` left it.

    A job calls this before its costly work.
    """
    for path in filter(None, paths):
        with _explained(path):
            if path.is_dir():
                raise InputError(f"{path} is a folder. Name a file.")
            if path.exists() and path.stat().st_size and not _receipt(path, path).exists():
                raise InputError(
                    f"{path} would be lost: arena did not write it, or it has changed since. "
                    "Write to another name, or move or delete it first."
                )


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yields a draft beside `path`, which takes its place only if all went well.

    It replaces whatever is there, so it is for arena's own folders, such as its caches.
    """
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        with _explained(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _receipt(path: Path, content: Path) -> Path:
    """An empty file, whose presence says that arena wrote the bytes of `content` to `path`."""
    digest = None
    if content.is_file():
        with content.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    return user_state_path("arena") / "written" / digest_json([str(path.resolve()), digest])


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror or error}. Check the folder's "
            "permissions and the disk's free space."
        ) from None


def _csv(batches: Iterable[Batch], path: Path) -> Iterator[int]:
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    is_ascii = True
    with TemporaryFile(dir=path.parent) as rows:
        for number, table in enumerate(map(_frame, batches)):
            table = table.rename(columns=_guarded)
            for name in table.columns:
                if table[name].dtype.kind == "O":
                    table[name] = table[name].astype(object).map(_guarded)
            # With this line end, a cell that holds either character is quoted.
            text = table.to_csv(
                sep=separator, header=not number, index=False, lineterminator="\r\n"
            )
            rows.write(text.encode(errors="replace"))
            is_ascii &= text.isascii()
            yield len(table)
        rows.seek(0)
        with path.open("wb") as file:
            # Without the byte-order mark, Excel reads UTF-8 as a Windows code page. With it, many
            # scripts misread the first column's name. So it is written only where it is needed.
            file.write(b"" if is_ascii else codecs.BOM_UTF8)
            shutil.copyfileobj(rows, file)


def _guarded(cell: Any) -> Any:
    if pd.api.types.is_list_like(cell):
        return json.dumps(cell, ensure_ascii=False, default=_plain)
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _jsonl(batches: Iterable[Batch], path: Path) -> Iterator[int]:
    encode = json.JSONEncoder(ensure_ascii=False, default=_plain).encode
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        for table in map(_frame, batches):
            for row in table.to_dict("records"):
                file.write(encode({name: _finite(cell) for name, cell in row.items()}) + "\n")
            yield len(table)


def _finite(cell: Any) -> Any:
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


def _plain(value: Any) -> Any:
    if value is pd.NaT or value is pd.NA:
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _parquet(batches: Iterable[Batch], path: Path) -> Iterator[int]:
    import pyarrow.parquet as pq

    tables = (
        pa.Table.from_pandas(b, preserve_index=False)
        if isinstance(b, pd.DataFrame)
        else pa.table(b)
        for b in batches
    )
    first = next(tables, pa.table({}))
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        yield len(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))
            yield len(table)


def _frame(batch: Batch) -> pd.DataFrame:
    return batch if isinstance(batch, pd.DataFrame) else batch.to_pandas(integer_object_nulls=True)
