"""Our errors, and helpers for messages. A message names the thing at fault and the next step."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from arena.core.usage import NO_USAGE, Usage

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class ArenaError(Exception):
    """Base of every error that arena raises on purpose."""


class InputError(ArenaError, ValueError):
    """A file, row or setting is wrong. The command line exits with 2."""


class MediaError(InputError):
    """An image or video cannot be shown. During a run that fails its calls, not the run."""


class ArrayError(InputError):
    """An array's range or order of axes must be told. That stops a run: the output is sound."""


class JudgeError(ArenaError):
    """The judge cannot go on, so further calls are pointless. The command line exits with 3."""


class VerdictError(JudgeError):
    """One call gave no verdict. A run stores the failure and carries on."""

    def __init__(self, cause: str, reply: str = "", usage: Usage = NO_USAGE) -> None:
        super().__init__(cause)
        self.reply = "" if reply is None else str(reply)
        self.usage = usage


def listed(items: Sequence[object], most: int = 10, separator: str = ", ") -> str:
    """Join items for a message, counting those beyond `most`."""
    shown = [str(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"and {len(items) - most:,} more")
    return separator.join(shown)


def printable(text: object) -> str:
    """Show control characters as escapes, so that a name cannot drive the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def first_line(error: BaseException) -> str:
    """The start of another library's message, which may run to pages, as one sentence."""
    lines = str(error).strip().splitlines()
    return (lines[0][:300] if lines else type(error).__name__).rstrip(". ") + "."


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the '{extra}' extra ({error}). In arena's folder, run: "
            f'pip install ".[{extra}]" (the distribution is pairwise-arena[{extra}]).'
        ) from None
