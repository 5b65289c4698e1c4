"""Outputs in a folder per model, with files named by prompt id."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.errors import InputError, MediaError, listed
from arena.core.media import FileIndex
from arena.formats.cells import MEDIA_SUFFIXES, media_of, prose_of
from arena.formats.columns import text_of
from arena.formats.files import read_text
from arena.formats.ids import PromptIds
from arena.formats.prompts import FaultsError

log = logging.getLogger(__name__)

TEXT_SUFFIXES = frozenset({".txt", ".md"})
MAX_TEXT_BYTES = 4 << 20
MAX_PARTS = 32
MAX_FOLDER_DEPTH = 4

_INPUT_FOLDERS = ("input", "inputs", "input_images", "source_images")
_SIDE_FOLDERS = ("prompts", "captions", "logs")
_UNSUPPORTED = (".heic", ".heif", ".jxl", ".svg", ".exr", ".psd", ".avi", ".wmv", ".flv", ".mpg")
_LITTER = ("thumbs.db", "desktop.ini", "readme.md", "readme.txt", "license.md", "license.txt")


class Folder(NamedTuple):
    """A model's folder, and the files in it, by their paths from there."""

    path: str
    files: list[str]


class Text(NamedTuple):
    """A part that is given as text, where a bare string would be a file."""

    text: str


# Each (prompt id, model) with its parts, unread: paths, Text, or media in memory.
Listing = Mapping[tuple[str, str], Sequence[Any]]


def is_hidden(name: str) -> bool:
    """What systems, editors and scripts leave beside the outputs."""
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
    """What may be prompt ids: the files' stems, and the names of folders of parts."""
    files = {file for folder in folders.values() for file in _outputs_among(folder.files)}
    stems = [_stem(file) for file in files if not is_hidden(file)]
    return {name for stem in stems for name in (stem.partition("/")[0], stem.rpartition("/")[2])}


def without_inputs(folders: Mapping[str, Folder], prompts: Sequence[Prompt]) -> dict[str, Folder]:
    """The source images often lie beside the models' folders, under the same names."""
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
    """An edit that is judged without its source image is judged as something else."""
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


def assemble(
    prompts: Sequence[Prompt],
    listing: Listing,
    files: FileIndex,
    faults: Sequence[str] = (),
    problems: Sequence[str] = (),
) -> Dataset:
    """Check every listed output. What cannot be shown is left out, and named in `problems`."""
    outputs: dict[tuple[str, str], Output] = {}
    damaged = []
    for key, result in _checked(listing, files):
        if isinstance(result, Output):
            outputs[key] = result
        else:
            damaged.append(result)
    answered = {id_ for id_, _ in outputs}
    kept = tuple(prompt for prompt in prompts if prompt.id in answered)
    # Coverage first: it sums up the rest, of which only the start may be shown.
    notes = []
    if unanswered := [prompt.id for prompt in prompts if prompt.id not in answered]:
        notes.append(
            f"No model has an output for {len(unanswered):,} of {len(prompts):,} prompts: "
            f"{listed(unanswered, 5)}."
        )
    models = []
    for model in sorted({model for _, model in listing}):
        lacking = [prompt.id for prompt in kept if (prompt.id, model) not in outputs]
        if len(lacking) < len(kept):
            models.append(model)
        if lacking:
            notes.append(
                f"{model} covers {len(kept) - len(lacking):,} of {len(kept):,} prompts. It lacks "
                f"{listed(lacking, 5)}."
            )
    if faults or not outputs:
        raise FaultsError([*faults, *problems, *damaged])
    return Dataset(kept, tuple(models), outputs, (*notes, *problems, *damaged))


def read_part(path: str | Path, files: FileIndex) -> Part:
    """A text file's text, or a checked image or video. Raises MediaError if it is unusable."""
    if os.path.splitext(path)[1].lower() not in TEXT_SUFFIXES:
        return files.media(path)
    if os.path.isfile(path) and os.path.getsize(path) > MAX_TEXT_BYTES:
        raise MediaError(f"{path} has more than {MAX_TEXT_BYTES:,} bytes of text. Shorten it.")
    try:
        text = prose_of(read_text(path))
    except InputError as error:
        raise MediaError(str(error)) from None
    if not text:
        raise MediaError(f"{path} is empty. Generate it again, or remove it.")
    return text


def _checked(listing: Listing, files: FileIndex) -> Iterator[tuple[tuple[str, str], Output | str]]:
    """Each output, or why it is unusable. Hashing and decoding run on several cores."""

    def part(item: Any, name: str) -> Part:
        if isinstance(item, Text):
            return item.text
        is_file = isinstance(item, str) and not item.startswith("data:") and "://" not in item
        return read_part(item, files) if is_file else media_of(item, files, name)

    def check(key: tuple[str, str]) -> tuple[tuple[str, str], Output | str]:
        try:
            name = f"The output of {key[1]} for {key[0]}"
            return key, Output(tuple(part(item, name) for item in listing[key]), key[1])
        except InputError as error:
            return key, str(error)

    keys, workers = iter(listing), min(8, os.cpu_count() or 1)
    with ThreadPoolExecutor(workers) as pool:
        read = 0
        while batch := list(islice(keys, 256)):
            # Files that the index knows cost a `stat`, which threads only slow down.
            busy, read = len(files.fresh) - read > len(batch) // 2, len(files.fresh)
            yield from pool.map(check, batch) if busy else map(check, batch)


def _unnested(folders: Mapping[str, Folder], ids: PromptIds) -> dict[str, Folder]:
    """A folder whose subfolders answer the same prompts holds models, as in `org/model/7.png`."""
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
    """Files counted from 0 match nearly all of the prompts counted from 1, and all wrongly."""
    names = [*found, *map(_stem, strays)]
    if not found or not all(name.isdecimal() and len(name) < 10 for name in names):
        return False
    return any(all(ids.find(str(int(name) + step)) for name in names) for step in (1, -1))


def _outputs_among(files: list[str]) -> list[str]:
    """Beside images, a text file is a caption or a log. Only a folder of parts mixes the two."""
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
