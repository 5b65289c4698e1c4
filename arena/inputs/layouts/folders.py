"""Outputs in a folder per model, with files named by prompt id."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, NamedTuple

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, listed
from arena.core.media_files import FileIndex
from arena.inputs.cells import MEDIA_SUFFIXES
from arena.inputs.columns import text_of
from arena.inputs.ids import PromptIds, is_one_off
from arena.inputs.layouts.listing import TEXT_SUFFIXES, Key, assemble
from arena.inputs.prompts import FaultsError

MAX_PARTS = 32
MAX_FOLDER_DEPTH = 4

_UNSUPPORTED = (".heic", ".heif", ".jxl", ".svg", ".exr", ".psd", ".avi", ".wmv", ".flv", ".mpg")
_LOGS = (".log", ".out", ".err")
_LITTER = ("thumbs.db", "desktop.ini", "readme.md", "readme.txt", "license.md", "license.txt")


class Folder(NamedTuple):
    """A model's folder, and the files in it, by their paths from there."""

    path: str
    files: list[str]


def is_hidden(name: str) -> bool:
    """Whether this is a file that systems, editors or scripts leave beside the outputs."""
    return name.startswith((".", "_", "~$", "@eaDir")) or name.lower() in _LITTER


def subfolders(folder: Path) -> list[Path]:
    return [Path(e.path) for e in _entries(folder) if e.is_dir() and not is_hidden(e.name)]


def scan(folder: Path) -> dict[str, Folder]:
    """Every model's folder, by the model's name."""
    return {text_of(home.name): scan_one(home) for home in subfolders(folder)}


def scan_one(home: Path) -> Folder:
    return Folder(str(home.absolute()), [f for f in walk(home, MAX_FOLDER_DEPTH) if "/_" not in f])


def walk(folder: str | Path, depth: int, shown: Collection[str] = ()) -> Iterator[str]:
    """The files, down to `depth` folders. Of hidden folders, only those in `shown` are entered."""
    for entry in _entries(folder):
        if entry.is_dir():
            if depth and (entry.name in shown or not is_hidden(entry.name)):
                yield from (f"{entry.name}/{file}" for file in walk(entry.path, depth - 1, shown))
        elif not is_hidden(entry.name) or entry.name[0] == "_":
            yield entry.name  # An id may start with an underscore, as YouTube's do.


def is_bare(files: Iterable[str]) -> bool:
    """Whether these are what a job leaves that made nothing: at most its logs."""
    return all(file.lower().endswith(_LOGS) for file in files)


def is_most(files: Sized, prompts: Sized) -> bool:
    """Whether unread files are enough to be a model's outputs, and not a few figures."""
    return 2 * len(files) >= len(prompts)


def names_in(folders: Mapping[str, Folder]) -> set[str]:
    """The names that may be prompt ids: file stems, and folders that hold an output's parts."""
    files = {file for folder in folders.values() for file in _outputs_among(folder.files)}
    stems = [_stem(file) for file in files if not is_hidden(file)]
    return {name for stem in stems for name in (stem.partition("/")[0], stem.rpartition("/")[2])}


def read_outputs(
    folders: Mapping[str, Folder],
    prompts: Sequence[Prompt],
    files: FileIndex,
    faults: Sequence[str] = (),
    advice: Callable[[int], str] = lambda paired: "",
    *,
    adding: bool = False,
) -> Dataset:
    """Match files to prompts and check them. `faults`, found earlier, are raised with ours.

    `advice` names a layout that pairs more files with prompts than the given number, if any does.
    """
    ids = PromptIds(prompt.id for prompt in prompts)
    listing: dict[Key, Sequence[Any]] = {}
    unpaired: list[str] = []
    problems, models, unused = [], [], 0
    for model, folder in _unnested(folders, ids).items():
        found, strays = _assign(folder, ids, unpaired)
        listing.update(((id_, model, ""), paths) for id_, paths in found.items())
        unused += len(strays)
        if foreign := [f for f in folder.files if f.lower().endswith(_UNSUPPORTED)]:
            problems.append(f"{model}: convert {listed(foreign, 3)} to PNG, JPEG or MP4.")
        if is_bare(folder.files) or is_most([*strays, *foreign], prompts):
            models.append(model)
        if strays and is_one_off([*found, *map(_stem, strays)], ids):
            unpaired.append(
                f"{folder.path} is numbered one off from the prompts: none has the id of "
                f"{strays[0]}. Rename the files, or change the ids."
            )
        elif strays:
            problems.append(f"{model}: no prompt has the id of {listed(strays, 5)}.")
        elif not found and not foreign:
            problems.append(f"{model}: the folder holds no image, video, .txt or .md file.")
    if not listing:
        unpaired += [
            "No file is named after a prompt, as in MODEL/ID.png. The prompts' ids are "
            f"{listed([prompt.id for prompt in prompts], 5)}.",
            *problems,
        ]
    if (unpaired or unused) and (better := advice(len(listing))):
        if unpaired:
            raise InputError(f"{unpaired[0]}\n{better}")
        problems.append(better)
    if not listing:
        raise FaultsError([*faults, *unpaired])
    faults = [*faults, *unpaired]
    return assemble(prompts, listing, files, faults, problems, models=models, adding=adding)


def _unnested(folders: Mapping[str, Folder], ids: PromptIds) -> dict[str, Folder]:
    """Split a folder into models if its subfolders answer the same prompts: `org/model/7.png`."""
    models = {}
    for name, folder in folders.items():
        inner: defaultdict[str, list[str]] = defaultdict(list)
        answers: set[tuple[str, str]] = set()
        for file in _outputs_among(folder.files):
            head, nested, rest = file.partition("/")
            if ids.find(head if nested else _stem(file)):
                inner.clear()
                break
            if nested:
                inner[head].append(rest)
                if id_ := ids.find(_stem(rest)):
                    answers.add((id_, head))
        if not inner or len(dict(answers)) == len(answers):
            models[name] = folder
            continue
        prefix = f"{name}/" if len(folders) > 1 else ""
        models |= {prefix + text_of(h): Folder(f"{folder.path}/{h}", f) for h, f in inner.items()}
    return models


def _assign(
    folder: Folder, ids: PromptIds, faults: list[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """Each prompt's files, and the names that are no prompt's."""
    rivals: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    usable = _outputs_among(folder.files)
    top = [file for file in usable if "/" not in file]
    is_flat = any(ids.find(_stem(file)) for file in top)
    strays = []
    for file in usable:
        head, nested, _ = file.partition("/")
        stem = _stem(file)
        if nested and (id_ := ids.find(head)):
            rivals[id_][head].append(file)
        elif id_ := ids.find(stem) or (None if is_flat else ids.find(stem.rpartition("/")[2])):
            rivals[id_][file].append(file)
        elif not is_hidden(file) and not (nested and is_flat):  # Thumbnails, logs and the like.
            strays.append(file)
    found = {}
    # Without any text between them, the images in a prompt's folder are samples, not parts.
    interleaved = any(file.lower().endswith(tuple(TEXT_SUFFIXES)) for file in usable)
    for id_, claims in rivals.items():
        parts = next(iter(claims.values()))
        if len(claims) > 1 or (len(parts) > 1 and not interleaved):
            several = [file for files in claims.values() for file in files]
            faults.append(
                f"{folder.path} has several outputs for the prompt {id_}: {listed(several, 5)}. "
                "Keep one, or describe the samples with a pattern."
            )
        elif len(parts) > MAX_PARTS:
            faults.append(
                f"{folder.path}/{next(iter(claims))} would be one output of {len(parts):,} parts; "
                f"the limit is {MAX_PARTS}. Save frames as one video."
            )
        elif len(parts) > 1:
            parts.sort(key=_naturally)
        found[id_] = [f"{folder.path}/{file}" for file in parts[:MAX_PARTS]]
    return found, strays


def _outputs_among(files: list[str]) -> list[str]:
    """The files that can be outputs. A text file beside images is a caption or a log."""
    kinds = {file: file[file.rfind(".") :].lower() for file in files}
    media = {_stem(file) for file, kind in kinds.items() if kind in MEDIA_SUFFIXES}
    pictorial = any("/" not in stem for stem in media)
    return [
        file
        for file, kind in kinds.items()
        if kind in MEDIA_SUFFIXES
        or (kind in TEXT_SUFFIXES and ("/" in file or not pictorial) and _stem(file) not in media)
    ]


def _stem(file: str) -> str:
    return file.rpartition(".")[0]


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check the path.") from None


def _naturally(name: str) -> list[str]:
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]
