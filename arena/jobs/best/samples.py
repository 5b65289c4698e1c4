"""Candidates on disk: the files given to `arena best`, or a folder of samples for many prompts."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

from arena.core.content import Dataset, Output, Prompt, Task
from arena.core.errors import InputError, listed
from arena.core.media_files import FileIndex
from arena.inputs.cells import MEDIA_SUFFIXES, names_media
from arena.inputs.choices import Columns
from arena.inputs.ids import PromptIds
from arena.inputs.layouts import folders, pairing
from arena.inputs.layouts.listing import TEXT_SUFFIXES, read_part
from arena.inputs.layouts.named import Layout
from arena.inputs.layouts.registry import load_dataset
from arena.inputs.prompts import find_prompt_file, load_prompts
from arena.jobs.best.candidates import Entry
from arena.storage.files import file_index
from arena.suites import SUITES

logger = logging.getLogger(__name__)

_BY_MODEL, _BY_PROMPT = "MODEL/ID", "ID/SAMPLE"
_FOLDER_PER_PROMPT = Layout("{id}/**/{sample}", pooled=True)


class Samples(NamedTuple):
    """`task` is set where the layout tells it. `problems` names what was left out."""

    entries: Sequence[Entry]
    task: Task | None = None
    problems: Sequence[str] = ()


def holds_many(path: Path) -> bool:
    """Whether this is a folder or a manifest, as `arena run` takes, and not one candidate."""
    return path.is_dir() or path.suffix.lower() not in MEDIA_SUFFIXES | TEXT_SUFFIXES


def read_prompt(
    text: str | None,
    inputs: Sequence[Path],
    prompts: Path | None,
    id_: str | None,
    columns: Columns,
) -> Prompt:
    """The prompt as typed, or one of a prompt file's, with its columns."""
    files = FileIndex()
    if (text is None) == (prompts is None) or ((id_ is not None or columns) and prompts is None):
        raise InputError("Give either --prompt TEXT, or --prompts FILE and the prompt's --id.")
    if prompts is None:
        if not text or text.isspace():
            raise InputError("--prompt is empty. Give the text that the candidates were made for.")
        prompt = Prompt((text,))
    else:
        known = {p.id: p for p in load_prompts(prompts, files, columns=columns, suites=SUITES)}
        found = next(iter(known)) if id_ is None and len(known) == 1 else None
        if (found := found or PromptIds(known).find(id_ or "")) is None:
            raise InputError(f"Give --id, one of the ids in {prompts}: {listed(list(known), 5)}.")
        prompt = known[found]
        logger.info("Prompt %s: %s", found, shorten(prompt.text, 200))
    return replace(prompt, parts=(*prompt.parts, *map(files.media, inputs)))


def read_files(paths: Sequence[Path], prompt: Prompt) -> Samples:
    """One prompt's candidates. A folder stands for the files in it."""
    files, named = FileIndex(), []
    for path in paths:
        if (path / "samples").is_dir() and _as_geneval(folders.scan_one(path)):
            path /= "samples"
        if not path.is_dir():
            named.append(path)
        elif inside := _samples(sorted(file.name for file in path.iterdir() if file.is_file())):
            named += [path / name for name in inside]
        else:
            raise InputError(
                f"{path} holds no image, video, .txt or .md file. For a folder with the samples of "
                "many prompts, leave --prompt out."
            )
    outputs = [Output((read_part(path, files),)) for path in named]
    return Samples([Entry(prompt, [str(path) for path in named], outputs, named=True)])


def read_folder(
    path: Path,
    prompts: Path | None = None,
    db: Path | None = None,
    *,
    layout: str | None = None,
    columns: Columns = None,
    by: str | None = None,
    per_model: bool = False,
) -> Samples:
    """An entry per prompt, or per value of the column `by`."""
    home, named = path / "outputs" if (path / "outputs").is_dir() else path, (layout or "").upper()
    with file_index(db) if db else nullcontext(FileIndex()) as files:
        load = partial(
            load_dataset, path, prompts, columns=columns, files=files, ranked=False, suites=SUITES
        )
        source = prompts or (find_prompt_file(path) if path.is_dir() else None)
        homes = folders.scan(home) if home.is_dir() and named in ("", _BY_PROMPT) else {}
        geneval = _as_geneval(*homes.values())
        if homes and layout is None:
            known = _glance(source, files, homes, columns) if source else ()
            # Without a prompt file, GenEval's folders state their own prompts.
            by_prompt = _folders_are_prompts(path, homes, known) if source else geneval
            named = _BY_PROMPT if by_prompt else ""
        if named != _BY_PROMPT:
            dataset = load(layout=None if named == _BY_MODEL else layout)
        elif geneval:
            dataset = load(layout="geneval")
        else:
            dataset = _named_by_file(load(layout=_FOLDER_PER_PROMPT), home)
    if dataset.problems:
        logger.warning("Left out:\n  %s", listed(dataset.problems, 50, "\n  "))
    return Samples(_entries(dataset, by, per_model), dataset.task, dataset.problems)


def _entries(dataset: Dataset, by: str | None, per_model: bool) -> list[Entry]:
    if by is not None and not any(by in prompt.columns for prompt in dataset.prompts):
        columns = listed(list(dataset.prompts[0].columns)) or "none but the id and the text"
        raise InputError(f"The prompts have no column {by!r}. They have: {columns}.")
    outputs = defaultdict(list)
    for key in sorted(dataset.outputs):
        outputs[key[0]].append(dataset.outputs[key])
    groups: dict[tuple[str, str], tuple[Prompt, list[str], list[Output]]] = {}
    for prompt in dataset.prompts:
        value = prompt.columns.get(by) if by else None
        id_ = prompt.id if value in (None, "") else str(value)
        for output in outputs[prompt.id]:
            group = id_, output.model if per_model else ""
            first, names, own = groups.setdefault(group, (prompt, [], []))
            if first.digest != prompt.digest:
                raise InputError(
                    f"{first.id} and {prompt.id} both have {by} {id_!r}, but they are different "
                    "prompts. --by takes a column that joins the samples of one prompt."
                )
            names.append(_name(prompt.id, output))
            # Pooled rows lose their ids, so a table of scores must find each by its file's name.
            own.append(output if id_ == prompt.id else replace(output, model=""))
    if all(len(names) < 2 for _, names, _ in groups.values()):
        raise InputError(
            "No prompt has two samples to choose from. Where several rows of the prompt file are "
            "samples of one prompt, name the column that joins them with --by."
        )
    return [
        Entry(replace(prompt, id=id_), names, own, named=True)
        for (id_, _), (prompt, names, own) in groups.items()
    ]


def _name(id_: str, output: Output) -> str:
    """The file's path, else MODEL/ID and any sample."""
    if len(output.parts) == 1 and output.media and output.media[0].path:
        return output.media[0].path
    if output.model.endswith(tuple(TEXT_SUFFIXES)):
        return f"{id_}/{output.model}"
    return "/".join(filter(None, (output.model, id_, output.sample)))


def _named_by_file(dataset: Dataset, home: Path) -> Dataset:
    """A folder per prompt has no models. A table of scores names each sample's file instead."""
    ids = PromptIds(prompt.id for prompt in dataset.prompts)
    texts: dict[tuple[str | None, str], str] = {}
    for _, file, (reading, *_) in pairing.find(home, _FOLDER_PER_PROMPT.pattern):
        # The second sample of one name goes by its whole path.
        for sample in (reading["sample"], os.path.splitext(file)[0]):
            if file.lower().endswith(tuple(TEXT_SUFFIXES)):
                texts.setdefault((ids.find(reading["id"]), sample), file.partition("/")[2])
    outputs = {}
    for (id_, model, sample), output in dataset.outputs.items():
        path = output.media[0].path if output.media else None
        file = os.path.basename(path) if path else texts.get((id_, sample), sample)
        outputs[id_, model, sample] = replace(output, model=file, sample="")
    return replace(dataset, outputs=outputs)


def _glance(
    source: Path, files: FileIndex, names: Collection[str], columns: Columns
) -> Sequence[Prompt]:
    """The prompts, read in silence: whichever layout is chosen reports their faults."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        return load_prompts(source, files, names, columns=columns, suites=SUITES)
    except InputError:
        return ()
    finally:
        logging.disable(before)


def _folders_are_prompts(
    root: Path, homes: Mapping[str, folders.Folder], prompts: Sequence[Prompt]
) -> bool:
    """Seeds and prompts are often both numbered, and a wrong guess shows the wrong prompt."""
    stems = {Path(file).stem for home in homes.values() for file in _samples(home.files)}
    by_folder, by_file = _named(homes, prompts), _named(stems, prompts)
    if not (by_folder and by_file):
        return bool(by_folder)
    whole = [count == len(prompts) for count in (by_folder, by_file)]
    only = [by_folder == len(homes), by_file == len(stems)]
    for evidence in (only, whole):
        if evidence[0] != evidence[1]:
            return evidence[0]
    raise InputError(
        f"In {root}, both the folders and the files are named like prompts. Say which they are: "
        f"--layout {_BY_MODEL} or --layout {_BY_PROMPT}."
    )


def _as_geneval(*homes: folders.Folder) -> bool:
    """Whether their images are all in samples/, but for GenEval's grid of the same images."""
    files = (file for home in homes for file in home.files if file != "grid.png")
    return {os.path.dirname(file) for file in files if names_media(file)} == {"samples"}


def _named(names: Iterable[str], prompts: Sequence[Prompt]) -> int:
    """How many prompts these names stand for."""
    return len(set(map(PromptIds(prompt.id for prompt in prompts).find, names)) - {None})


def _samples(names: Iterable[str]) -> list[str]:
    """Beside images, a text file is a caption or a log."""
    kinds = {n: os.path.splitext(n)[1].lower() for n in names if not folders.is_hidden(n)}
    media = [name for name, suffix in kinds.items() if suffix in MEDIA_SUFFIXES]
    return media or [name for name, suffix in kinds.items() if suffix in TEXT_SUFFIXES]
