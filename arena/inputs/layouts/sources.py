"""The images that were edited, where they lie among the models' folders."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, listed
from arena.inputs.cells import names_media
from arena.inputs.ids import PromptIds, stem_of
from arena.inputs.layouts.folders import Home, home_at, subfolders
from arena.inputs.prompts import Request

log = logging.getLogger(__name__)

INPUT_FOLDERS = ("input", "inputs", "input_images", "source_images")
_SOURCE_LIKE = ("source", "sources", "src", "originals", "original_images", "before")


def without_inputs(homes: Sequence[Home], prompts: Sequence[Prompt]) -> list[Home]:
    """The homes but those, among several, that hold the prompts' inputs."""
    sources = {os.path.dirname(m.path) + os.sep for p in prompts for m in p.media if m.path}
    models = []
    for home in homes:
        holds_inputs = any(source.startswith(f"{home.path}{os.sep}") for source in sources)
        if holds_inputs and len(homes) > 1 and not home.told:
            log.info("%s holds the prompts' inputs, and is not a model.", home.path)
        else:
            models.append(home)
    return models


def with_sources(
    dataset: Dataset, untold: Collection[str], places: Collection[Path], request: Request
) -> Dataset:
    """Give prompts that list no input their image from `inputs/ID.png` in one of `places`.

    `untold` are the models that the user did not name.
    """
    if request.without_sources or any(prompt.media for prompt in dataset.prompts):
        return dataset
    for model in untold:
        if model.rpartition("/")[2].lower() in _SOURCE_LIKE + INPUT_FOLDERS and _pictorial(dataset):
            raise InputError(
                f"{dataset.folders.get(model, model)} may hold the images that were edited. If so, "
                "name it inputs, or list them in a column input_images. If it is a model, give "
                "--columns inputs=none"
            )
    ids = PromptIds(prompt.id for prompt in dataset.prompts)
    folders = [folder for place in places for folder in subfolders(place)]
    for folder in (folder for folder in folders if folder.name.lower() in INPUT_FOLDERS):
        found: dict[str | None, list[str]] = {}
        for file in filter(names_media, home_at(folder).files):
            id_ = ids.find(stem_of(file)) or ids.find(file.partition("/")[0])
            found.setdefault(id_, []).append(f"{folder}/{file}")
        if found:
            log.info("Each prompt's image to edit is taken from %s.", folder)
            return attach(dataset, found, request, str(folder))
    return dataset


def check_sources(dataset: Dataset, request: Request) -> None:
    """Stop if images were made from edit instructions, and no layout has found their sources."""
    if request.sourceless and _pictorial(dataset) and not any(p.media for p in dataset.prompts):
        raise InputError(
            f"{request.sourceless[0]} holds edit instructions, but no image to edit. List those in "
            "a column input_images, or judge without them: --columns inputs=none"
        )


def attach(
    dataset: Dataset, found: Mapping[str | None, list[str]], request: Request, place: str
) -> Dataset:
    """Give each prompt that has no input yet the files that `found` has for its id."""
    if lacking := [p.id for p in dataset.prompts if not p.media and p.id not in found]:
        raise InputError(
            f"{place} has no image to edit for the prompts {listed(lacking, 5)}. List each "
            "prompt's in a column input_images. If these are no edits, give --columns inputs=none"
        )
    prompts = tuple(
        p if p.media else replace(p, parts=(*p.parts, *map(request.files.media, found[p.id])))
        for p in dataset.prompts
    )
    return replace(dataset, prompts=prompts)


def _pictorial(dataset: Dataset) -> bool:
    return any(output.media for output in dataset.outputs.values())
