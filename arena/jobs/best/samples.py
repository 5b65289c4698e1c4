"""Candidates on disk: the files given to `arena best`, or a folder of samples for many prompts."""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import shorten

from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import InputError, listed
from arena.core.media import MEDIA_SUFFIXES
from arena.core.media_files import FileIndex
from arena.inputs.ids import PromptIds
from arena.inputs.layouts.folders import is_hidden
from arena.inputs.layouts.listing import TEXT_SUFFIXES, read_part
from arena.inputs.layouts.registry import load_dataset
from arena.inputs.prompts import load_prompts
from arena.jobs.best.candidates import Entrants
from arena.jobs.best.options import BestOptions
from arena.storage.files import file_index
from arena.suites import SUITES

logger = logging.getLogger(__name__)


def holds_many(options: BestOptions) -> bool:
    """Whether the one argument is a folder or a manifest, as `arena run` takes them."""
    path, *others = options.files
    if others or options.inputs or options.prompt is not None or options.id is not None:
        return False
    return path.is_dir() or path.suffix.lower() not in MEDIA_SUFFIXES | TEXT_SUFFIXES


def read_files(options: BestOptions) -> Entrants:
    """One prompt's candidates. A folder stands for the files in it."""
    if options.layout or options.by or options.per_model:
        raise InputError("--layout, --by and --per-model need one folder, and no --prompt.")
    files, paths = FileIndex(), []
    prompt = _read_prompt(options, files)
    prompt = replace(prompt, parts=(*prompt.parts, *map(files.media, options.inputs)))
    for path in options.files:
        paths += _samples_in(path) if path.is_dir() else [path]
    outputs = [Output((read_part(path, files),)) for path in paths]
    return Entrants(prompt, [str(path) for path in paths], outputs, named=True)


def read_folder(options: BestOptions) -> Dataset:
    [path] = options.files
    with file_index(options.db) if options.db else nullcontext(FileIndex()) as files:
        load = partial(
            load_dataset,
            path,
            options.prompts,
            reading=options.reading,
            files=files,
            ranked=False,
            suites=SUITES,
        )
        if options.layout or not path.is_dir():
            dataset = load(layout=options.layout)
        else:
            dataset = _without_layout(path, load)
    if dataset.problems:
        logger.warning("Left out:\n  %s", listed(dataset.problems, 50, "\n  "))
    return dataset


def group_samples(dataset: Dataset, options: BestOptions) -> list[Entrants]:
    """For each prompt, or each value of the column `by`."""
    by = options.by
    if by is not None and not any(by in prompt.columns for prompt in dataset.prompts):
        columns = listed(list(dataset.prompts[0].columns)) or "none but the id and the text"
        raise InputError(f"The prompts have no column {by!r}. They have: {columns}.")
    outputs = defaultdict(list)
    for key in sorted(dataset.outputs):
        outputs[key[0]].append(dataset.outputs[key])
    groups: dict[tuple[str, str], Entrants] = {}
    for prompt in dataset.prompts:
        value = prompt.columns.get(by) if by else None
        id_ = prompt.id if value in (None, "") else str(value)
        for output in outputs[prompt.id]:
            empty = Entrants(replace(prompt, id=id_), [], [], named=True)
            own = groups.setdefault((id_, output.model if options.per_model else ""), empty)
            if own.prompt.digest != prompt.digest:
                raise InputError(
                    f"{prompt.id} has the {by} {id_!r} of an earlier row, but they are different "
                    "prompts. --by takes a column that joins the samples of one prompt."
                )
            own.candidates.append(_name(prompt.id, output))
            # Pooled rows lose their ids, so a table of scores must find each by its file's name.
            own.outputs.append(output if id_ == prompt.id else replace(output, model=""))
    if all(len(own.outputs) < 2 for own in groups.values()):
        raise InputError(
            "No prompt has two samples to choose from. Where several rows of the prompt file are "
            "samples of one prompt, name the column that joins them with --by."
        )
    return list(groups.values())


def _without_layout(path: Path, load: Callable[..., Dataset]) -> Dataset:
    """A folder for each prompt, or else what `arena run` reads. Both numbered could be either."""
    geneval = any(path.glob("*/samples"))
    try:
        dataset = load(layout="geneval" if geneval else "{id}/{sample}")
        other_names = set() if geneval else {sample for _, _, sample in dataset.outputs}
    except InputError:
        dataset = load()
        other_names = set(dataset.models)
    ids = PromptIds(prompt.id for prompt in dataset.prompts)
    if any(ids.find(name) is not None for name in other_names):
        raise InputError(
            f"In {path}, both the folders and the files are named like prompts. Say which they "
            "are: --layout '{model}/{id}' or --layout '{id}/{sample}'."
        )
    return dataset


def _read_prompt(options: BestOptions, files: FileIndex) -> Prompt:
    """The prompt as typed, or one of a prompt file's, with its columns."""
    text, source, id_ = options.prompt, options.prompts, options.id
    if text is not None and source is None and id_ is None and not options.reading:
        if not text.strip():
            raise InputError("--prompt is empty. Give the text that the candidates were made for.")
        return Prompt((text,))
    if text is not None or source is None:
        raise InputError("Give either --prompt TEXT, or --prompts FILE and the prompt's --id.")
    prompts = load_prompts(source, files, reading=options.reading, suites=SUITES)
    known = {prompt.id: prompt for prompt in prompts}
    if id_ is None and len(known) == 1:
        [id_] = known
    if (found := PromptIds(known).find(id_ or "")) is None:
        raise InputError(f"Give --id, one of the ids in {source}: {listed(list(known), 5)}.")
    logger.info("Prompt %s: %s", found, shorten(known[found].text, 200))
    return known[found]


def _samples_in(folder: Path) -> list[Path]:
    if (folder / "samples").is_dir() and (folder / "metadata.jsonl").is_file():  # GenEval's.
        folder /= "samples"
    paths = sorted(path for path in folder.iterdir() if path.is_file() and not is_hidden(path.name))
    for suffixes in (MEDIA_SUFFIXES, TEXT_SUFFIXES):  # Beside images, text is a caption or a log.
        if found := [path for path in paths if path.suffix.lower() in suffixes]:
            return found
    raise InputError(
        f"{folder} holds no image, video, .txt or .md file. For a folder with the samples of many "
        "prompts, leave --prompt out."
    )


def _name(id_: str, output: Output) -> str:
    """The file's path, else MODEL/ID and any sample."""
    if len(output.parts) == 1 and output.media and output.media[0].path:
        return output.media[0].path
    return "/".join(filter(None, (output.model, id_, output.sample)))
