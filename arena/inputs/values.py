"""What one cell holds: nothing, a name, a flag, or nested values."""

import json
import math
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

FLAGS = {"true": "1", "yes": "1", "pass": "1", "false": "0", "no": "0", "fail": "0"}


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or cell is pd.NA or cell is pd.NaT


def text_of(cell: object) -> str:
    """A cell as its owner typed it: blank is empty, 7.0 is `7`, and accents are composed."""
    if not isinstance(cell, str):
        if is_blank(cell):
            return ""
        whole = isinstance(cell, float | np.floating) and float(cell).is_integer()
        return f"{cell:.0f}" if whole else str(cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell.encode(errors="replace").decode())
    return cell.strip().strip("\0\ufeff\u200b").strip()


def unpacked(cell: Any) -> Any:
    """Lists as lists. A CSV file holds nested values as JSON text."""
    if isinstance(cell, str) and cell.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return list(cell) if isinstance(cell, tuple | np.ndarray) else cell


def value_at(cell: Any, path: str) -> Any:
    """What `key.0.key` leads to inside a cell, or None."""
    cell = unpacked(cell)
    if isinstance(cell, list):
        cell = {str(at): cell[at] for at in range(-len(cell), len(cell))}
    if not isinstance(cell, Mapping):
        return None
    if path in cell:
        return cell[path]
    for name, item in cell.items():  # A key may itself hold dots, as in `scores.sd-1.5.mean`.
        if path.startswith(f"{name}."):
            found = value_at(item, path.removeprefix(f"{name}."))
            if found is not None:
                return found
    return None


def leaves(path: str, cell: Any, depth: int = 6) -> Iterator[tuple[str, Any]]:
    """The values inside a cell, by dotted path. Of a list of records, only the first two."""
    cell = unpacked(cell)
    if isinstance(cell, list) and cell and isinstance(cell[0], dict):
        cell = dict(enumerate(cell[:2]))
    if isinstance(cell, dict) and cell and depth and "path" not in cell:
        for name, item in cell.items():
            yield from leaves(f"{path}.{name}", item, depth - 1)
    else:
        yield path, cell
