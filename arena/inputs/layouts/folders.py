"""Walking folders, and which of them are models."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from arena.core.errors import InputError
from arena.inputs.values import text_of

MAX_DEPTH = 4  # The folders inside a model's that are searched.

# These say what a folder holds, and not whose it is.
GENERIC = ("images", "imgs", "videos", "samples", "outputs", "output", "results")

_LOGS = (".log", ".out", ".err")
_LITTER = ("thumbs.db", "desktop.ini", "readme.md", "readme.txt", "license.md", "license.txt")
_SEED = re.compile(r"(?i)(?<![a-z])(?:seed|sample)[ _=-]?\d+(?!\.?\d)")
_NUMBER = re.compile(r"(?<![^/_ -])\d+(?![^/])")

# A folder above the models' folders, or each model's own by its name.
Outputs = Path | Mapping[str, Path]


class Given(dict[str, Path]):
    """Each model's folder or table. `implicit` are the names that were taken from their paths."""

    implicit: Collection[str] = ()


class Home(NamedTuple):
    """A folder that may be a model's, and the paths of its files. `told`: the user named it."""

    name: str
    path: Path
    files: list[str]
    told: bool = False


def home_at(path: Path, name: str = "", *, told: bool = False, shown: Collection[str] = ()) -> Home:
    path = Path(os.path.abspath(path))
    files = list(walk(path, max(MAX_DEPTH, len(shown) + 2), shown))
    return Home(name or text_of(path.name), path, files, told)


def told_names(outputs: Outputs) -> set[str]:
    if isinstance(outputs, Path):
        return set()
    return set(outputs).difference(outputs.implicit if isinstance(outputs, Given) else ())


def name_of(path: Path) -> str:
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem


def is_hidden(name: str) -> bool:
    """Whether this is a file that systems, editors or scripts leave beside the outputs."""
    return name.startswith((".", "_", "~$", "@eaDir")) or name.lower() in _LITTER


def is_bare(files: Iterable[str]) -> bool:
    """Whether these are what a job leaves that made nothing: at most its logs."""
    return all(file.lower().endswith(_LOGS) for file in files)


def subfolders(folder: Path) -> list[Path]:
    return [Path(e.path) for e in _entries(folder) if e.is_dir() and not is_hidden(e.name)]


def walk(folder: str | Path, depth: int, shown: Collection[str] = ()) -> Iterator[str]:
    """The files, down to `depth` folders. Of hidden folders, only those in `shown` are entered."""
    for entry in _entries(folder):
        if entry.is_dir():
            if depth and (entry.name in shown or not is_hidden(entry.name)):
                yield from (f"{entry.name}/{file}" for file in walk(entry.path, depth - 1, shown))
        elif not is_hidden(entry.name) or entry.name[0] == "_":
            # An id may start with an underscore, as YouTube's do. Models' folders share names.
            yield sys.intern(entry.name)


def look_like_seeds(models: Collection[str]) -> bool:
    """Whether some of these names differ only in a seed: `flux/seed1`, or `flux_0` and `sdxl_0`."""
    seeded = [_SEED.sub("", model) for model in models if _SEED.search(model)]
    if len(set(seeded)) < len(seeded):
        return True
    numbers = defaultdict(set)
    for model in models:
        if found := _NUMBER.search(model):
            numbers[model[: found.start()], model[found.end() :]].add(int(found[0][:18]))
    # Checkpoints are far apart, and `model_1` and `model_2` alone are just two models.
    runs = {rest: own for rest, own in numbers.items() if any(n + 1 in own for n in own)}
    in_folders = any(before[-1:] in ("", "/") for before, _ in runs)
    return in_folders or (len(runs) > 1 and all(own & {0, 42} for own in runs.values()))


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=attrgetter("name"))
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check the path.") from None
