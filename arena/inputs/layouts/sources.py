"""The images that were edited, where they lie among the models' folders."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, listed
from arena.inputs.cells import names_media
from arena.inputs.columns import source_of
from arena.inputs.ids import PromptIds, stem_of
from arena.inputs.layouts.folders import scan_one, subfolders
from arena.inputs.prompts import Request

log = logging.getLogger(__name__)

_INPUT_FOLDERS = ("input", "inputs", "input_images", "source_images")
_SIDE_FOLDERS = ("prompts", "captions", "logs")
_SOURCE_LIKE = ("source", "sources", "src", "originals", "original_images", "before")


def no_models(homes: Mapping[str, str], prompts: Sequence[Prompt]) -> set[str]:
    """Of these folders, by name, those that hold the prompts' inputs, captions or logs."""
    sources = {os.path.dirname(media.path) for p in prompts for media in p.media if media.path}
    found = set()
    for name, home in homes.items():
        inside = os.path.join(os.path.abspath(home), "")
        if any(os.path.join(source, "").startswith(inside) for source in sources):
            log.info("%s holds the prompts' inputs, and is not a model.", home)
            found.add(name)
        elif name.lower() in _INPUT_FOLDERS + _SIDE_FOLDERS:
            found.add(name)
    return found


def with_sources(dataset: Dataset, places: Collection[Path], request: Request) -> Dataset:
    """Give prompts that list no input their image from `inputs/ID.png` in one of `places`."""
    if request.without_sources or any(prompt.media for prompt in dataset.prompts):
        return dataset
    pictorial = any(output.media for output in dataset.outputs.values())
    for model, home in dataset.folders.items():
        if pictorial and model.lower() in _SOURCE_LIKE:
            raise InputError(
                f"{home} may hold the images that were edited. If so, name it inputs. If it is a "
                "model, give --columns inputs=none"
            )
    for home in (h for p in places for h in subfolders(p) if h.name.lower() in _INPUT_FOLDERS):
        if images := list(filter(names_media, scan_one(home).files)):
            ids = PromptIds(prompt.id for prompt in dataset.prompts)
            found: dict[str | None, list[str]] = {}
            for file in images:
                id_ = ids.find(stem_of(file)) or ids.find(file.partition("/")[0])
                found.setdefault(id_, []).append(f"{home}/{file}")
            log.info("Each prompt's image to edit is taken from %s.", home)
            return replace(dataset, prompts=attach(dataset.prompts, found, request, str(home)))
    return dataset


def check_sources(dataset: Dataset, request: Request) -> None:
    """Stop if images were made from edit instructions, and no layout has found their sources."""
    pictorial = any(output.media for output in dataset.outputs.values())
    if request.sourceless and pictorial and not any(prompt.media for prompt in dataset.prompts):
        table = request.sourceless[0]
        raise InputError(
            f"{source_of(table)} holds edit instructions, but no image to edit. List those in a "
            "column input_images, or judge without them: --columns inputs=none"
        )


def attach(
    prompts: Sequence[Prompt], found: Mapping[str | None, list[str]], request: Request, place: str
) -> tuple[Prompt, ...]:
    """The prompts, each with the files that `found` has for its id if it has no input yet."""
    if lacking := [prompt.id for prompt in prompts if not prompt.media and prompt.id not in found]:
        raise InputError(
            f"{place} has no image to edit for the prompts {listed(lacking, 5)}. List each "
            "prompt's in a column input_images. If these are no edits, give --columns inputs=none"
        )
    return tuple(
        p if p.media else replace(p, parts=(*p.parts, *map(request.files.media, found[p.id])))
        for p in prompts
    )
