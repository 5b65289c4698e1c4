"""Finding and identifying the user's code. An edit to it must change its identity."""

import ast
import os
import types
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from dis import get_instructions
from functools import partial
from pathlib import Path, PurePath
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from arena.core.errors import InputError, JudgeError
from arena.core.hashing import digest_bytes, digest_json
from arena.judges.backends.process.worker import TIMEOUT_SECONDS, Program, Worker
from arena.judges.scorers import calling

_CONSTANTS = (bool, int, float, complex, str, bytes, PurePath, type(None))
_DEPTH = 6


@dataclass(frozen=True)
class Source:
    """A name in a Python file, whose code travels with it to workers and Ray's nodes.

    root: the folder in which the file's imports are looked up first.
    digest: the hash of the file and of the files under `root` that it imports.
    """

    path: Path
    name: str
    package: str
    root: Path
    code: bytes
    digest: str

    @classmethod
    def find(cls, reference: str, python: str | None = None) -> Self:
        """A module is looked up by the interpreter `python`, or else by this one."""
        place, _, name = reference.rpartition(":")
        if not (place and all(part.isidentifier() for part in name.split("."))):
            raise InputError(
                f"python:{reference} names no function. Write python:FILE.py:NAME or "
                "python:MODULE:NAME."
            )
        path, package = Path(place).expanduser().absolute(), ""
        if path.suffix != ".py" and not path.is_file():
            file, package = _file_of_module(place, python)
            path = Path(file)
        root = path.parents[len(package.split(".")) if package else 0]
        try:
            files = _with_imports(path, root, {})
        except OSError as error:
            raise InputError(f"{place} cannot be read: {error.strerror}. Check the path.") from None
        # Line endings differ between two checkouts of the same code.
        digests = [digest_bytes(code.replace(b"\r\n", b"\n")) for code in files.values()]
        return cls(path, name, package, root, files[path], digest_json(digests))

    @property
    def label(self) -> str:
        return f"{self.package if self.path.stem == '__init__' else self.path.name}:{self.name}"

    @property
    def identity(self) -> dict[str, str]:
        return {"name": self.name, "source": self.digest}

    @property
    def recipe(self) -> dict[str, str]:
        """The arguments of `calling.run`."""
        texts = {name: str(value) for name, value in vars(self).items() if name != "code"}
        return {**texts, "code": b64encode(self.code).decode()}

    def load(self) -> Any:
        """What the name stands for. The file runs anew, since its weights may have changed."""
        with usable():
            return calling.run(**self.recipe)


@contextmanager
def usable() -> Iterator[None]:
    """Code that cannot be loaded, here or in a worker, is the user's to mend."""
    try:
        yield
    except (calling.UnusableError, JudgeError) as error:
        raise InputError(str(error)) from None


def worker_for(
    name: str, python: str, entry: str, options: dict[str, str], timeout: float = TIMEOUT_SECONDS
) -> Worker:
    """`entry` of `calling`, under the user's interpreter."""
    command, file = [os.path.expanduser(python)], Path(calling.__file__)
    return Worker(Program(name, lambda _: command, file, options, entry, echo=True), timeout)


def _file_of_module(module: str, python: str | None) -> tuple[str, str]:
    with usable():
        if python is None:
            return calling.file_of_module(module)
        with closing(worker_for(module, python, "load_finder", {})) as finder:
            file, package = finder.ask(module=module)
            return file, package


def _with_imports(path: Path, root: Path, files: dict[Path, bytes]) -> dict[Path, bytes]:
    files[path] = path.read_bytes()
    with suppress(SyntaxError, ValueError):  # Running the file reports these.
        for stem in _imported(ast.parse(files[path]), path, root):
            for file in (Path(f"{stem}.py"), stem / "__init__.py"):
                if file not in files and file.is_file():
                    _with_imports(file, root, files)
    return files


def _imported(tree: ast.AST, path: Path, root: Path) -> Iterator[Path]:
    """Where each imported name would lie if it were the user's own, without a suffix."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (root.joinpath(*alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
            start = path.parents[node.level - 1] if node.level else root
            module = start.joinpath(*(node.module or "").split("."))
            yield from (module, *(module / alias.name for alias in node.names))


_first_seen: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def describe_function(function: Any) -> str:
    """The hash of a function that has no file, such as a notebook's: its code and what it reads.

    Lists, dicts and attributes count as they were when the function was first given, because a
    function may keep a log or a cache in them. Other objects, such as models, count by their type.
    """
    state = digest_json(_described(function, _DEPTH, mutable=True))
    with suppress(TypeError):  # Not every callable can be referred to weakly.
        state = _first_seen.setdefault(getattr(function, "__self__", function), state)
    own = str(getattr(function, "fingerprint", ""))
    return digest_json([_described(function, _DEPTH, mutable=False), state, own])


def _described(value: Any, depth: int, *, mutable: bool) -> Any:
    inner = partial(_described, depth=depth - 1, mutable=mutable)
    if isinstance(value, (*_CONSTANTS, np.generic)):
        return repr(value)
    if isinstance(value, types.CodeType):
        constants = [_described(each, _DEPTH, mutable=True) for each in value.co_consts]
        return [value.co_code.hex(), value.co_names, constants]
    if depth <= 0:
        return None
    if isinstance(value, types.FunctionType):
        read = {name: inner(each) for name, each in _read_by(value).items()}
        return [inner(value.__code__), inner(value.__defaults__), inner(value.__kwdefaults__), read]
    if isinstance(value, partial):
        return inner((value.func, value.args, tuple(value.keywords.items())))
    if isinstance(value, types.MethodType):
        return inner((value.__func__, getattr(value.__self__, "__dict__", None)))
    if isinstance(value, tuple) or (mutable and isinstance(value, list)):
        return [inner(each) for each in value]
    if isinstance(value, frozenset) or (mutable and isinstance(value, set)):
        return sorted(digest_json(inner(each)) for each in value)
    if mutable and isinstance(value, Mapping):
        return [inner(item) for item in value.items()]
    if mutable and isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return digest_bytes(value.tobytes())
    if callable(value) and depth == _DEPTH:
        return [type(value).__qualname__, inner(getattr(value, "forward", value.__call__))]
    return type(value).__qualname__


def _read_by(function: types.FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that a function reads and does not assign."""
    codes, read, assigned = [function.__code__], set[str](), set[str]()
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
        for step in get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                read.add(step.argval)
            elif step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                assigned.add(step.argval)
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            scope[name] = cell.cell_contents
    return {name: scope[name] for name in read - assigned if name in scope}
