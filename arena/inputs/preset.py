"""Another tool's file, described as data: `presets/NAME.toml`, or a user's own."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from arena.core.errors import InputError, listed
from arena.inputs.files import read_text
from arena.inputs.reading import Reading

KINDS = ("source", "pairs", "verdicts", "prompts", "manifest", "tracks")

_BUILT_IN = Path(__file__).with_name("presets")
_KEYS = {
    "description": str,
    "kinds": list,
    "identified_by": list,
    "table": str,
    "left_out": str,
    "query": str,
    "columns": dict,
    "meaning": dict,
}


@dataclass(frozen=True)
class Preset:
    name: str
    description: str = ""
    kinds: tuple[str, ...] = KINDS  # The kinds of table that it is for.
    identified_by: tuple[str, ...] = ()  # Columns or dotted paths. `*` stands for any text.
    table: str | None = None  # Which of a file's tables.
    left_out: str | None = None  # An SQL condition for the rows that never count.
    query: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # Roles, in the query's result.
    meaning: Mapping[str, Any] = field(default_factory=dict)  # What its numbers mean.


@cache
def built_in_presets() -> dict[str, Preset]:
    paths = sorted(_BUILT_IN.glob("*.toml"))
    return {path.stem: _parsed(path.read_text("utf-8"), path.stem) for path in paths}


def load_preset(name: str) -> Preset:
    """A built-in preset by its name, or a user's by its file."""
    if name.lower().endswith(".toml"):
        return _parsed(read_text(name), name)
    presets = built_in_presets()
    if name.lower() not in presets:
        raise InputError(
            f"There is no preset {name!r}. Name a .toml file, or: {listed(list(presets), 50)}."
        )
    return presets[name.lower()]


def _parsed(text: str, name: str) -> Preset:
    try:
        fields = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}. Correct it.") from None
    for key, value in fields.items():
        if key not in _KEYS:
            raise InputError(f"{name} has the key {key!r}. A preset has: {', '.join(_KEYS)}.")
        if not isinstance(value, _KEYS[key]):
            shape = {str: "text in quotation marks", list: "a list", dict: f"a [{key}] section"}
            raise InputError(f"{name}: {key} must be {shape[_KEYS[key]]}.")
        if isinstance(value, list):
            fields[key] = tuple(map(str, value))
    if not fields:
        raise InputError(f"{name} is empty. Give it a query, or a [columns] section.")
    if not set(fields.get("kinds", ())) <= set(KINDS):
        raise InputError(f"{name}: kinds may hold only {', '.join(KINDS)}.")
    try:
        fields["columns"] = Reading.of(fields.get("columns")).columns
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return Preset(name, **fields)
