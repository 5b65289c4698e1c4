"""A user's file as bytes, text or JSON, within stated limits."""

import gzip
import json
import logging
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from arena.core.errors import InputError

log = logging.getLogger(__name__)

MAX_BYTES = 2 << 30  # Once unpacked.
MAX_DEPTH = 64
MAX_COLUMNS = 4096
MAX_CELLS = 200_000_000
# A small file can stand for a vast table. Beyond these sizes, it must have content to match.
_ANY_BYTES, _MOST_PACKED = 64 << 20, 200
_ANY_CELLS, _MOST_BLANK = 5_000_000, 20
_BLOCK = 1 << 19

# Unicode and what Windows saves. The detector's other candidates mostly win by accident.
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250", "cp1251",
    "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "gb18030", "cp932", "cp949", "cp950",
)  # fmt: skip


def suffix_of(path: str | Path) -> str:
    """The extension in lower case, looking through `.gz`."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def read_bytes(path: str | Path) -> bytes:
    return b"".join(read_blocks(path))


def read_blocks(path: str | Path) -> Iterator[bytes]:
    """The content, unpacked if it is gzip. A block ends with a line, unless that is very long."""
    try:
        check_size(path, stored := os.stat(path).st_size)
        with open(path, "rb") as file:
            is_packed = file.peek(2)[:2] == b"\x1f\x8b"
            unpacked, size = gzip.GzipFile(fileobj=file) if is_packed else file, 0
            while block := unpacked.read(_BLOCK) + unpacked.readline(_BLOCK):
                size += len(block)
                check_size(path, size, stored)
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def check_size(path: str | Path, size: int, packed: int = 0) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_BYTES:,} bytes. Save it as Parquet.")
    if packed and size > max(_ANY_BYTES, packed * _MOST_PACKED):
        raise InputError(
            f"{path} unpacks to more than {_MOST_PACKED} times its size, so it is nearly all blank "
            "or repeated. If it is the right file, save it as plain CSV or as Parquet."
        )


def check_shape(source: str | Path, rows: int, columns: int, filled: int = MAX_CELLS) -> None:
    """At most `filled` of the cells hold something."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has {rows:,} rows of {columns:,} columns. The limits are {MAX_COLUMNS:,} "
            f"columns and {MAX_CELLS:,} cells. Keep only the columns that are needed."
        )
    if rows * columns > max(_ANY_CELLS, filled * _MOST_BLANK):
        raise InputError(
            f"{source} has over {_ANY_CELLS:,} cells, nearly all blank. Delete the blank rows and "
            "columns, and save it again."
        )


def read_text(path: str | Path) -> str:
    return decode(read_bytes(path), path)


def read_head(path: str | Path) -> str:
    """The ASCII letters of its start, to recognise a file by. Empty for a pipe or on a failure."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(1 << 16).replace(b"\0", b"").decode("ascii", "ignore")
    return ""


def decode(data: bytes, path: str | Path) -> str:
    """The text, in whatever encoding it was saved, with every line ending in a line feed."""
    from chardet import detect

    found = detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise InputError(f"{path} is not text in any usual encoding. Save it as UTF-8.") from None
    if not encoding.startswith(("utf", "ascii")):
        log.warning("%s was read as %s. If letters look wrong, save it as UTF-8.", path, encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def unfenced(text: str) -> str:
    """Blank the code fence around text that was copied from a chat or a README."""
    return re.sub(r"(?m)^```\w* *$", "", text) if text[:100].lstrip().startswith("```") else text


def read_json(path: str | Path) -> Any:
    """The value of a JSON file. JSON Lines, under any name, gives the list of its values."""
    return parse_json(read_text(path), path)[0]


def parse_json(text: str, path: str | Path) -> tuple[Any, list[int] | None]:
    """The value, and for JSON Lines the line on which each item stands."""
    text = unfenced(text)
    try:
        values, lines = _values(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON "
            f"({error.msg}), near {text[max(0, error.pos - 20) : error.pos + 20]!r}. Correct it."
        ) from None
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        raise InputError(f"{path} is not usable JSON ({error}). Correct it.") from None
    if not values:
        raise InputError(f"{path} is empty. Save it again.")
    level: list[Any] = [values]
    for _ in range(MAX_DEPTH + 1):
        inside = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inside for item in items if type(item) in (dict, list)]
    if level:
        raise _too_deep(path)
    named_as_lines = suffix_of(path) in (".jsonl", ".ndjson")
    if len(values) == 1 and (isinstance(values[0], list) or not named_as_lines):
        return values[0], None
    return values, lines


def _values(text: str) -> tuple[list[Any], list[int]]:
    """JSON values one after another, and the line on which each starts."""
    next_value, next_start = json.JSONDecoder().raw_decode, re.compile(r"[^\s\ufeff]").search
    values, lines, line, counted, end = [], [], 1, 0, 0
    while start := next_start(text, end):
        value, end = next_value(text, start.start())
        line += text.count("\n", counted, start.start())
        counted = start.start()
        values.append(value)
        lines.append(line)
    return values, lines


def _too_deep(path: str | Path) -> InputError:
    return InputError(f"{path} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
