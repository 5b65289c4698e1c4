"""Running the user's file, and calling its function with what it asks for.

With `--python` this file runs where arena is not installed, on Python 3.9 or later. So it imports
only the standard library.
"""

from __future__ import annotations

import asyncio
import inspect
import sys
import traceback
import types
from base64 import b64decode
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

OF_AN_OUTPUT = ("image", "frames", "text", "path")
NAMES = ("prompt", "inputs", *OF_AN_OUTPUT, "first", "second")
_PLURALS = {f"{name}s": name for name in NAMES}
_ADVICE = (
    "must be a function such as score(prompt, image). It can ask for prompt, inputs, and image, "
    "frames, text or path; or for first and second."
)
_FRAMES = 64


class UnusableError(Exception):
    """The user's code cannot be a judge. The message says why."""


class Wants(NamedTuple):
    """What a function asks for, and which of those it cannot do without.

    batch: the most outputs that it takes at once, in lists. 0 if it takes one, not in a list.
    frames: the most frames that it is given of a video.
    """

    names: list[str]
    required: list[str]
    batch: int
    frames: int


class Function:
    """The user's function. It is called with a row of arguments for each output or pair."""

    def __init__(self, function: Any, label: str) -> None:
        self._function = function
        batch, frames = _count(function, "batch", 0), _count(function, "frames", _FRAMES)
        if not callable(function) or isinstance(function, type):
            raise UnusableError(f"{label} {_ADVICE}")
        try:
            signature = inspect.signature(function)
        except ValueError:  # A compiled function does not tell its parameters.
            signature = inspect.signature(lambda *given: None)
        self._parameters = _asked_for(signature, plurals=batch > 0)
        names = list(self._parameters)
        required = [name for name, each in self._parameters.items() if each.default is each.empty]
        if not names:
            names = required = ["prompt", "image"]
            try:
                signature.bind(*names)
            except TypeError:
                raise UnusableError(f"{label}{signature} {_ADVICE}") from None
        self.wants = Wants(names, required, batch, frames)

    def __call__(self, rows: list[dict[str, Any]]) -> list[float | str | None]:
        """Each row's number. In its place None, or the look of what the function gave instead."""
        (given, *_), batch = rows, self.wants.batch
        if batch:
            given = {name: [row[name] for row in rows] for name in given}
        if self._parameters:
            said = self._function(**{p.name: given[name] for name, p in self._parameters.items()})
        else:
            said = self._function(given["prompt"], given["image"])
        said = _plain(asyncio.run(said) if inspect.iscoroutine(said) else said)
        if len(rows) == 1:
            return [_number(said)]
        if isinstance(said, list) and len(said) == len(rows):
            return [_number(each) for each in said]
        return [f"{said!r:.80} for a batch of {len(rows)}"] * len(rows)


def _count(function: Any, attribute: str, default: int) -> int:
    count = getattr(function, attribute, None)
    return count if type(count) is int and count > 0 else default


def _asked_for(signature: inspect.Signature, plurals: bool) -> dict[str, inspect.Parameter]:
    """The parameter that takes each name. Empty unless the names alone say how to call it."""
    asked = {}
    for parameter in signature.parameters.values():
        name = _PLURALS.get(parameter.name, parameter.name) if plurals else parameter.name
        by_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        # A default such as path="weights.pt" is the function's own setting.
        unset = parameter.default is None or parameter.default is parameter.empty
        if name in NAMES and by_keyword and (unset or name in ("prompt", "image")):
            asked[name] = parameter
    if "prompt" not in asked and "text" in asked and asked.keys() & {"image", "frames", "path"}:
        asked["prompt"] = asked.pop("text")  # As in score(text, image).
    try:
        signature.bind(**{parameter.name: None for parameter in asked.values()})
    except TypeError:
        return {}
    alone, sides = asked.keys() & set(OF_AN_OUTPUT), asked.keys() & {"first", "second"}
    return asked if len(sides) == (0 if alone else 2) else {}


def _plain(said: Any) -> Any:
    if hasattr(said, "tolist"):
        return said.tolist()
    return list(said) if isinstance(said, tuple) else said


def _number(said: Any) -> float | str | None:
    said = _plain(said)
    if isinstance(said, list) and len(said) == 1:
        return _number(said[0])
    try:
        return None if said is None else float(said)
    except (TypeError, ValueError, OverflowError):
        return f"{said!r:.80}"


def run(path: str, name: str, package: str, root: str, code: str, digest: str) -> Any:
    """What `name` stands for in the code that was hashed, which is in base 64.

    An import could give an older version from Python's caches, or the weights that it loaded then.
    """
    module = types.ModuleType(f"{package}.{Path(path).stem}_{digest}".lstrip("."))
    module.__file__, module.__package__ = path, package
    sys.modules[module.__name__] = module
    if root not in sys.path:
        _search_first(root)
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(b64decode(code), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f", line {f.lineno}" for f in frames if f.filename == path][-1:])
        advice = "Fix it and run again."
        if isinstance(error, ImportError):
            advice = "Install it, or give --python the interpreter that has it."
        raise UnusableError(f"{path}{line} raised {_described(error)} {advice}") from None
    found: Any = module
    for part in name.split("."):
        if (found := getattr(found, part, None)) is None:
            own = [each for each, value in vars(module).items() if inspect.isfunction(value)]
            hint = f"Its functions are: {', '.join(own[:10])}." if own else "Define it there."
            raise UnusableError(f"{path} has no {name}. {hint}")
    if isinstance(found, type):
        raise UnusableError(f"{name} is a class. Make an instance of it in {path}, and name that.")
    return found


def file_of_module(module: str) -> tuple[str, str]:
    """Its path and its package. As with `python -m`, the working directory is searched first."""
    _search_first(str(Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):
            spec = find_spec(module)
    except Exception as error:  # noqa: BLE001 - finding a module runs its package's code
        raise UnusableError(f"Cannot import {module}: {_described(error)}") from None
    if spec is None or not (spec.origin or "").endswith(".py"):
        raise UnusableError(f"There is no Python file or module {module}. Check its name.")
    return str(spec.origin), spec.parent or ""


def _search_first(folder: str) -> None:
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    invalidate_caches()


def _described(error: BaseException) -> str:
    start = str(error).strip().partition("\n")[0][:300].rstrip(". ")
    return f"{type(error).__name__}: {start}."


def load(label: str, **source: str) -> Callable[..., Any]:
    """A worker's entry. Asked with no rows, it says what the function wants."""
    function = Function(run(**source), label)
    return lambda rows=None: function(rows) if rows else function.wants


def load_finder() -> Callable[..., Any]:
    """A worker's entry, for a module that only the other environment has."""
    return file_of_module
