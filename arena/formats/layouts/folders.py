"""Outputs in a folder per model, with files named by prompt id."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, listed
from arena.core.media_files import FileIndex
from arena.formats.cells import MEDIA_SUFFIXES
from arena.formats.columns import text_of
from arena.formats.files import suffix_of
from arena.formats.ids import PromptIds
from arena.formats.layouts.listing import TEXT_SUFFIXES, assemble
from arena.formats.layouts.manifest import join_tables, load_manifest, read_manifest
from arena.formats.prompts import FaultsError, find_prompt_file, read_prompts

log = logging.getLogger(__name__)

MAX_PARTS = 32
MAX_FOLDER_DEPTH = 4

_TABLES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
_INPUT_FOLDERS = ("input", "inputs", "input_images", "source_images")
_SIDE_FOLDERS = ("prompts", "captions", "logs")
_UNSUPPORTED = (".heic", ".heif", ".jxl", ".svg", ".exr", ".psd", ".avi", ".wmv", ".flv", ".mpg")
_LITTER = ("thumbs.db", "desktop.ini", "readme.md", "readme.txt", "license.md", "license.txt")


class Folder(NamedTuple):
    """A model's folder, and the files in it, by their paths from there."""

    path: str
    files: list[str]


def read_folder(root: Path, prompts: Path | pd.DataFrame | None, files: FileIndex) -> Dataset:
    """A folder of models' folders, of a table per model, or with a manifest in it."""
    prompts = find_prompt_file(root) if prompts is None else prompts
    home = next((path for path in subfolders(root) if path.name.lower() == "outputs"), root)
    models = scan(home)
    names = names_in(models)
    if prompts is None and (found := [t for t in _tables_in(root) if t.stem == "manifest"]):
        return read_manifest(found[0], None, files)
    if not names and (tables := _tables_in(home, prompts)):
        return load_manifest(join_tables(tables), prompts, files, home, root)
    if not models:
        raise InputError(
            f"{home} holds no folder of outputs. Name the folder above the models' folders, as in "
            "OUTPUTS/MODEL/ID.png."
        )
    if prompts is None:
        tables = _tables_in(root) or sorted(root.resolve().parent.glob("prompts.*"))
        nearby = f" Perhaps: {listed(tables)}." if tables else ""
        raise InputError(
            f"{root} has no prompts.jsonl (or .json, .csv, .tsv, .xlsx, .parquet, .txt). Add one "
            f"with the columns id and prompt, or give --prompts FILE.{nearby}"
        )
    known, faults = read_prompts(prompts, files, names, root, root.resolve().parent)
    if home != root:
        warn_of_unused_inputs(root, known)
    return read_outputs(without_inputs(models, known), known, files, faults)


def is_hidden(name: str) -> bool:
    """Whether this is a file that systems, editors or scripts leave beside the outputs."""
    return name.startswith((".", "_", "~$", "@eaDir")) or name.lower() in _LITTER


def subfolders(folder: Path) -> list[Path]:
    return [Path(e.path) for e in _entries(folder) if e.is_dir() and not is_hidden(e.name)]


def scan(folder: Path) -> dict[str, Folder]:
    """Every model's folder, by the model's name."""
    return {
        text_of(home.name): Folder(str(home.absolute()), list(_walk(home, "", MAX_FOLDER_DEPTH)))
        for home in subfolders(folder)
    }


def names_in(folders: Mapping[str, Folder]) -> set[str]:
    """The names that may be prompt ids: file stems, and folders that hold an output's parts."""
    files = {file for folder in folders.values() for file in _outputs_among(folder.files)}
    stems = [_stem(file) for file in files if not is_hidden(file)]
    return {name for stem in stems for name in (stem.partition("/")[0], stem.rpartition("/")[2])}


def without_inputs(folders: Mapping[str, Folder], prompts: Sequence[Prompt]) -> dict[str, Folder]:
    """Leave out folders of source images, which often lie beside the models' folders."""
    sources = {os.path.dirname(media.path) for p in prompts for media in p.media if media.path}
    models = {}
    for name, folder in folders.items():
        inside = os.path.join(os.path.abspath(folder.path), "")
        if any(os.path.join(source, "").startswith(inside) for source in sources):
            log.info("%s holds the prompts' inputs, and is not a model.", folder.path)
        elif name.lower() in _INPUT_FOLDERS:
            warn_of_unused_inputs(Path(folder.path).parent, prompts)
        elif name.lower() not in _SIDE_FOLDERS:
            models[name] = folder
    return models


def warn_of_unused_inputs(folder: Path, prompts: Sequence[Prompt]) -> None:
    """Warn of a folder of source images that no prompt lists."""
    for home in subfolders(folder) if not any(prompt.media for prompt in prompts) else ():
        if home.name.lower() in _INPUT_FOLDERS:
            log.warning("The judge does not see %s: no prompt lists it under input_images.", home)


def read_outputs(
    folders: Mapping[str, Folder],
    prompts: Sequence[Prompt],
    files: FileIndex,
    faults: Sequence[str] = (),
) -> Dataset:
    """Match files to prompts and check them. `faults`, found earlier, are raised with ours."""
    ids, faults = PromptIds(prompt.id for prompt in prompts), list(faults)
    listing: dict[tuple[str, str], Sequence[Any]] = {}
    problems = []
    for model, folder in _unnested(folders, ids).items():
        found, strays = _assign(folder, ids, faults)
        listing.update(((id_, model), paths) for id_, paths in found.items())
        if foreign := [f for f in folder.files if f.lower().endswith(_UNSUPPORTED)]:
            problems.append(f"{model}: convert {listed(foreign, 3)} to PNG, JPEG or MP4.")
        if strays and _off_by_one(found, strays, ids):
            faults.append(
                f"{folder.path} is numbered one off from the prompts: none has the id of "
                f"{strays[0]}. Rename the files, or change the ids."
            )
        elif strays:
            problems.append(f"{model}: no prompt has the id of {listed(strays, 5)}.")
        elif not found and not foreign:
            problems.append(f"{model}: the folder holds no image, video, .txt or .md file.")
    if not listing:
        faults.append(
            "No file is named after a prompt. Lay the outputs out as MODEL/ID.png, or list them in "
            f"a manifest. The prompts' ids are {listed([p.id for p in prompts], 5)}."
        )
        raise FaultsError(faults + problems)
    return assemble(prompts, listing, files, faults, problems)


def _tables_in(folder: Path, prompts: Path | pd.DataFrame | None = None) -> list[Path]:
    tables = (p for p in folder.iterdir() if suffix_of(p) in _TABLES and p.is_file())
    return sorted(
        path
        for path in tables
        if not is_hidden(path.name) and not (isinstance(prompts, Path) and path.samefile(prompts))
    )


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
                "Keep one, or list the files in a manifest."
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


def _off_by_one(found: Collection[str], strays: list[str], ids: PromptIds) -> bool:
    """Whether files count from 0 and ids from 1, or the reverse, which pairs every file wrongly."""
    names = [*found, *map(_stem, strays)]
    if not found or not all(name.isdecimal() and len(name) < 10 for name in names):
        return False
    return any(all(ids.find(str(int(name) + step)) for name in names) for step in (1, -1))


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


def _walk(folder: str | Path, prefix: str, depth: int) -> Iterator[str]:
    for entry in _entries(folder):
        if entry.is_dir():
            if depth and not is_hidden(entry.name):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", depth - 1)
        elif not is_hidden(entry.name) or (entry.name[0] == "_" and not prefix):
            yield prefix + entry.name  # An id may start with an underscore, as YouTube's do.


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check the path.") from None


def _naturally(name: str) -> list[str]:
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]
