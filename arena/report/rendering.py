"""The Jinja environment of the report and the viewer. Whatever a template prints is text."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

import arena
from arena.core.errors import printable
from arena.core.hashing import digest_json
from arena.report import board, charts

STATIC = Path(__file__).with_name("static")


@cache
def environment(*folders: Path) -> Environment:
    """For the report's templates, and those in `folders` that build on them."""
    made = Environment(
        loader=FileSystemLoader([*folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        finalize=_harmless,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.globals.update(anchor=_anchor, charts=charts, board_text=board, version=arena.__version__)
    made.filters.update(
        count=board.counted,
        note=_note,
        percent=_percent,
        fixed=_fixed,
        facts=_facts,
        told_apart=board.told_apart,
    )
    return made


def _harmless(value: object) -> object:
    """Show control characters, which could reverse the text around them or fail to encode."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value.replace("\r\n", "\n"))
    return value


def _anchor(*names: str | None) -> str:
    """An element's id, from names that may hold anything."""
    return f"at-{digest_json(names)[:10]}"


def _note(text: str) -> Markup:
    """A note marks a command with backticks, as Markdown does."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(_harmless(text)))))


def _percent(share: float | None) -> str:
    """A narrow win never reads as 50%."""
    if share is None or math.isnan(share):
        return "n/a"
    return f"{share:.1%}" if 0 < abs(share - 0.5) <= 0.005 else f"{share:.0%}"


def _fixed(value: float | None, form: str = ".2f") -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, form)


def _facts(settings: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings as rows of name and text, without those that are not set."""
    for key, value in settings.items():
        name = f"{within} {key}".strip().replace("_", " ")
        if isinstance(value, Mapping):
            yield from _facts(value, name)
        elif value not in (None, "", [], ()):
            is_text = isinstance(value, str)
            yield name, value if is_text else json.dumps(value, ensure_ascii=False, default=str)
