"""Cells that hold more than a name or a number: prose, and images or videos."""

import ast
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from arena.core.errors import MediaError
from arena.core.media import MEDIA_SUFFIXES, Media
from arena.inputs.values import is_blank, text_of

if TYPE_CHECKING:  # A table of votes or scores needs no decoder of pictures.
    from arena.core.media_files import FileIndex
    from arena.core.pixels import ValueRange


def prose_of(cell: Any) -> str:
    """Text, or chat messages as text. Empty for anything else. Line ends never change a hash."""
    if isinstance(cell, Mapping):
        return prose_of(cell.get("content") or cell.get("text") or cell.get("answer"))
    if isinstance(cell, list | tuple | np.ndarray):
        turns = len(cell) > 1 and all(isinstance(turn, Mapping) and "role" in turn for turn in cell)
        pieces = (f"{item['role']}: {prose_of(item)}" if turns else prose_of(item) for item in cell)
        return "\n".join(filter(None, pieces))
    if isinstance(cell, bytes):
        return ""
    return text_of(cell).replace("\r\n", "\n").replace("\r", "\n")


def turns_of(cell: Any) -> str:
    """One side of a conversation. Turns are numbered, so that a judge can pair them."""
    if not isinstance(cell, list | tuple | np.ndarray) or len(cell) < 2:
        return prose_of(cell)
    return "\n\n".join(f"Turn {number}:\n{prose_of(turn)}" for number, turn in enumerate(cell, 1))


def json_of(cell: Any) -> Any:
    """A cell as a JSON value. Bytes and pictures, which JSON cannot hold, become None."""
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, Mapping):
        return {str(name): json_of(item) for name, item in cell.items()}
    if isinstance(cell, list | tuple):
        return [json_of(item) for item in cell]
    if is_blank(cell) or isinstance(cell, bytes) or hasattr(cell, "getbands"):
        return None
    return cell if isinstance(cell, int | float) else text_of(cell)


def names_media(cell: Any) -> bool:
    """Whether the cell holds an image or a video, or the path of one."""
    if isinstance(cell, str | os.PathLike):
        text = str(cell).strip().rstrip("]\"'")
        suffix = os.path.splitext(text)[1].lower()
        return "\n" not in text and (suffix in MEDIA_SUFFIXES or text.startswith("data:image/"))
    if isinstance(cell, Mapping):
        return bool(cell.get("bytes") or cell.get("path"))
    if isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim == 1):
        return len(cell) > 0 and names_media(cell[0])
    return isinstance(cell, bytes | np.ndarray | Media) or hasattr(cell, "getbands")


def holds_text(cells: list[Any]) -> bool:
    """Whether a column of outputs holds text. One answer may well end in `.png`."""
    filled = [cell for cell in cells if not is_blank(cell)]
    return 2 * sum(map(names_media, filled)) <= len(filled)


class Places:
    """Where a table's relative paths start: the first of `folders`, or else the working folder,
    that holds any of the first files. One folder serves all, so a missing file has no stand-in.
    """

    def __init__(self, folders: Sequence[Path], cells: Iterable[Any]) -> None:
        sample = list(islice((cell for cell in cells if not is_blank(cell)), 100))
        starts = [os.path.abspath(folder) for folder in (*folders, Path())]
        for start in starts:
            self._start = start
            paths = (item for item in self.items(sample) if isinstance(item, str))
            if any(path.startswith(start) and os.path.isfile(path) for path in paths):
                return
        self._start = starts[0]

    def items(self, cell: Any) -> list[Any]:
        """What the cell lists: each file as its full path, anything in memory as it is."""
        if isinstance(cell, Mapping) and ("bytes" in cell or "path" in cell):
            return self.items(cell.get("bytes") or cell.get("path"))
        if isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim == 1):
            return [item for inner in cell for item in self.items(inner)]
        if is_blank(cell):
            return []
        if not isinstance(cell, str | os.PathLike):
            return [cell]
        text = str(cell).strip()
        if text.startswith("data:") or "://" in text:
            return [text]
        if found := self._existing(text):
            return [found]
        if (inner := _listed_in(text)) is not None:
            return self.items(inner)
        return [os.path.join(self._start, text)]

    def _existing(self, text: str) -> str | None:
        spellings = dict.fromkeys((os.path.expanduser(text), text.replace("\\", "/")))
        return next(filter(os.path.isfile, (os.path.join(self._start, s) for s in spellings)), None)


def media_of(item: Any, files: "FileIndex", name: str, value_range: "ValueRange") -> Media:
    """One of `Places.items`, checked. `name` says where it stands, for errors."""
    if isinstance(item, str) and not item.startswith("data:"):
        if "://" in item:
            raise MediaError(f"{item} is an address. Download it, and give the file's path.")
        return files.media(item)
    from arena.core.convert import to_media

    return to_media(item, name, value_range)


def _listed_in(text: str) -> list[Any] | None:
    """Several paths in one cell: a JSON or Python list, or with a mark between them."""
    if text.startswith("[") and len(text) < 100_000:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
                # NumPy prints a list without commas.
                if isinstance(value := parse(re.sub(r"'\s+'", "','", text)), list):
                    return value
    pieces = re.split(r"\s*[;|,\n]\s*", text.strip(";|, "))
    return pieces if len(pieces) > 1 and all(map(names_media, pieces)) else None
