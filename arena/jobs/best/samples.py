"""Candidates on disk: the files given to `arena best`, or a folder of samples for many prompts."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

from arena.core.content import Dataset, Output, Prompt, Task
from arena.core.errors import InputError, MediaError, listed
from arena.core.media_files import FileIndex
from arena.formats.cells import MEDIA_SUFFIXES
from arena.formats.ids import PromptIds
from arena.formats.layouts import folders
from arena.formats.layouts.listing import TEXT_SUFFIXES, read_part
from arena.formats.layouts.registry import load_dataset
from arena.formats.prompts import find_prompt_file, load_prompts
from arena.jobs.best.candidates import Entry
from arena.jobs.best.contest import check_choice
from arena.storage.files import file_index

logger = logging.getLogger(__name__)

LAYOUTS = ("MODEL/ID", "ID/SAMPLE")


def holds_many(path: Path) -> bool:
    """Whether this is a folder or a manifest, as `arena run` takes, and not one candidate."""
    return path.is_dir() or path.suffix.lower() not in MEDIA_SUFFIXES | TEXT_SUFFIXES


def read_prompt(
    text: str | None, inputs: Sequence[Path], prompts: Path | None, id_: str | None
) -> Prompt:
    """The prompt as typed, or one of a prompt file's, with its columns."""
    files = FileIndex()
    if (text is None) == (prompts is None) or (id_ is not None and prompts is None):
        raise InputError("Give either --prompt TEXT, or --prompts FILE and the prompt's --id.")
    if prompts is None:
        if not text or text.isspace():
            raise InputError("--prompt is empty. Give the text that the candidates were made for.")
        prompt = Prompt((text,))
    else:
        known = {p.id: p for p in load_prompts(prompts, files)}
        found = next(iter(known)) if id_ is None and len(known) == 1 else None
        if (found := found or PromptIds(known).find(id_ or "")) is None:
            raise InputError(f"Give --id, one of the ids in {prompts}: {listed(list(known), 5)}.")
        prompt = known[found]
        logger.info("Prompt %s: %s", found, shorten(prompt.text, 200))
    return replace(prompt, parts=(*prompt.parts, *map(files.media, inputs)))


def read_files(paths: Sequence[Path], prompt: Prompt) -> Entry:
    """One prompt's candidates. A folder stands for the files in it."""
    files, named = FileIndex(), []
    for path in paths:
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
    return Entry(prompt, [str(path) for path in named], outputs, named=True)


def read_folder(
    path: Path,
    prompts: Path | None,
    db: Path | None,
    layout: str | None,
    by: str | None,
    per_model: bool,
) -> tuple[list[Entry], Task | None]:
    """An entry per prompt, or per value of the column `by`."""
    if layout is not None:
        check_choice("--layout", layout := layout.upper(), LAYOUTS)
    with file_index(db) if db else nullcontext(FileIndex()) as files:
        dataset = None if layout == LAYOUTS[0] else _by_prompt(path, prompts, files, bool(layout))
        dataset = dataset or load_dataset(path, prompts, files=files)
    if dataset.problems:
        logger.warning("Left out:\n  %s", listed(dataset.problems, 50, "\n  "))
    return _entries(dataset, by, per_model), dataset.task


def _entries(dataset: Dataset, by: str | None, per_model: bool) -> list[Entry]:
    if by is not None and not any(by in prompt.columns for prompt in dataset.prompts):
        columns = listed(list(dataset.prompts[0].columns)) or "none but the id and the text"
        raise InputError(f"The prompts have no column {by!r}. They have: {columns}.")
    models = defaultdict(list)
    for id_, model, _ in dataset.outputs:
        models[id_].append(model)
    groups: dict[tuple[str, str], tuple[Prompt, list[tuple[str, str]]]] = {}
    for prompt in dataset.prompts:
        value = prompt.columns.get(by) if by else None
        name = prompt.id if value in (None, "") else str(value)
        for model in sorted(models[prompt.id]):
            first, keys = groups.setdefault((name, model if per_model else ""), (prompt, []))
            if first.digest != prompt.digest:
                raise InputError(
                    f"{first.id} and {prompt.id} both have {by} {name!r}, but they are different "
                    "prompts. --by takes a column that joins the samples of one prompt."
                )
            keys.append((prompt.id, model))
    if all(len(keys) < 2 for _, keys in groups.values()):
        raise InputError(
            "No prompt has two samples to choose from. Where several rows of the prompt file are "
            "samples of one prompt, name the column that joins them with --by."
        )
    return [
        Entry(
            replace(prompt, id=name),
            [_name(*key, dataset.outputs[*key, ""]) for key in keys],
            [_from(dataset, key, name) for key in keys],
            named=True,
        )
        for (name, _), (prompt, keys) in groups.items()
    ]


def _name(id_: str, model: str, output: Output) -> str:
    """The file's path, else MODEL/ID."""
    path = output.media[0].path if output.media and len(output.parts) == 1 else None
    # In a folder per prompt, the sample's file name takes the model's place.
    return path or (f"{id_}/{model}" if model.endswith((".txt", ".md")) else f"{model}/{id_}")


def _from(dataset: Dataset, key: tuple[str, str], name: str) -> Output:
    # Pooled rows have lost their ids, so a table of scores must find each by its file's name.
    return (
        dataset.outputs[*key, ""]
        if key[0] == name
        else replace(dataset.outputs[*key, ""], model="")
    )


def _by_prompt(root: Path, source: Path | None, files: FileIndex, sure: bool) -> Dataset | None:
    """The samples, if they lie in a folder per prompt."""
    source = source or (find_prompt_file(root) if root.is_dir() else None)
    if source is None or not root.is_dir():
        if sure:
            raise InputError(f"{LAYOUTS[1]} needs a folder, and prompts.jsonl in it or --prompts.")
        return None
    homes = folders.scan(root / "outputs" if (root / "outputs").is_dir() else root)
    if not (sure or _folders_are_prompts(root, homes, _glance(source, files, homes))):
        return None
    prompts = load_prompts(source, files, homes)
    homes = folders.without_inputs(homes, prompts)
    ids, outputs, problems = PromptIds(prompt.id for prompt in prompts), {}, []
    taken: dict[str, str] = {}
    for name, home in homes.items():
        if (id_ := ids.find(name)) is None:
            problems.append(f"{home.path}: no prompt has this id.")
            continue
        if taken.setdefault(id_, name) != name:
            raise InputError(f"The folders {taken[id_]} and {name} are both {id_}. Merge them.")
        for file in _samples(home.files):
            try:
                outputs[id_, file, ""] = Output((read_part(f"{home.path}/{file}", files),), file)
            except MediaError as error:
                problems.append(str(error))
    sampled = {id_ for id_, *_ in outputs}
    if lacking := [prompt.id for prompt in prompts if prompt.id not in sampled]:
        problems.insert(0, f"{len(lacking):,} prompts have no sample: {listed(lacking, 5)}.")
    if not outputs:
        raise InputError(f"{root} holds no usable sample. {listed(problems, 5, ' ')}")
    logger.info("Reading %s as a folder of samples per prompt.", root)
    return Dataset(tuple(p for p in prompts if p.id in sampled), (), outputs, tuple(problems))


def _glance(source: Path, files: FileIndex, names: Collection[str]) -> Sequence[Prompt]:
    """The prompts, read in silence: whichever layout is chosen reports their faults."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        return load_prompts(source, files, names)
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
        f"--layout {LAYOUTS[0]} or --layout {LAYOUTS[1]}."
    )


def _named(names: Iterable[str], prompts: Sequence[Prompt]) -> int:
    """How many prompts these names stand for."""
    return len(set(map(PromptIds(prompt.id for prompt in prompts).find, names)) - {None})


def _samples(names: Iterable[str]) -> list[str]:
    """Beside images, a text file is a caption or a log."""
    kinds = {n: os.path.splitext(n)[1].lower() for n in names if not folders.is_hidden(n)}
    media = [name for name, suffix in kinds.items() if suffix in MEDIA_SUFFIXES]
    return media or [name for name, suffix in kinds.items() if suffix in TEXT_SUFFIXES]
