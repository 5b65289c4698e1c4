"""Where commands print: results to stdout, everything else to stderr."""

import json
import logging
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from arena.core.errors import printable
from arena.core.plain import plain

if TYPE_CHECKING:
    from rich.console import Console

BAD_INPUT = 2
JUDGE_FAILED = 3
WORSE_THAN_BASELINE = 4
INTERRUPTED = 130


@cache
def console(stderr: bool = False) -> "Console":
    """A console that reads no markup, so that users' text stays text."""
    from rich.console import Console

    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=False)
    if not made.is_terminal:
        made.width = 200  # A pipe has no edge to fold names at.
    return made


def warn(message: str, style: str | None = "yellow") -> None:
    console(stderr=True).print(printable(message), style=style, soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(plain(value), indent=2, allow_nan=False))


def show(result: Any, json: bool, printer: "Callable[[Any, Console], None]") -> None:
    """A command's result: its `to_dict()` under `--json`, and else what `printer` makes of it."""
    if json:
        print_json(result.to_dict())
    else:
        printer(result, console())


class Warnings(logging.Handler):
    """Shows what the library logs."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)
