"""A trainer's batch as rollouts."""

from collections.abc import Mapping
from typing import Any

from arena.core.content import Output, Prompt
from arena.core.convert import batch_rows, is_picture
from arena.core.errors import InputError
from arena.jobs.best.candidates import is_input_column, read_candidate, read_prompt, unstacked
from arena.jobs.best.client import FORMS, TrainerBatch
from arena.jobs.best.groups import Rollout
from arena.jobs.best.options import GROUP_SIZE, RewardOptions


def read_batch(batch: TrainerBatch, options: RewardOptions) -> list[Rollout]:
    GROUP_SIZE.read("group_size", batch.group_size)
    prompts, columns = batch.prompts, batch.columns
    if batch.sources is not None:
        columns = {
            name: cells
            for name, cells in columns.items()
            if name == options.references or not is_input_column(name)
        }
        columns["input_images"] = batch.sources
    samples = unstacked(batch.samples, "The samples")
    # A policy's words are never a path, whatever they look like.
    rows = _read(prompts, samples, columns, options, paths=batch.form == "images")
    # Pictures can be prompts too, as in captioning, but then each comes with a whole group.
    lone = batch.form == "trl" and 2 * len({row.prompt.digest for row in rows}) > len(rows)
    if lone and all(map(is_picture, prompts)) and all(isinstance(each, str) for each in samples):
        raise InputError(f"The first argument holds images and the second text. {FORMS}")
    return rows


def _read(
    prompts: Any,
    outputs: list[Any],
    columns: Mapping[str, Any],
    options: RewardOptions,
    paths: bool,
) -> list[Rollout]:
    if isinstance(prompts, str) or len(prompts) != len(outputs):
        raise InputError(
            f"There are {len(outputs)} samples. Give a list of as many prompts, repeating each for "
            f"every sample of its group. {FORMS}"
        )
    rows = []
    for number, cells in enumerate(batch_rows(columns, len(outputs))):
        for name in columns.keys() - cells.keys():
            if is_input_column(name) and columns[name] is not None:
                raise InputError(f"{name} must be a list of {len(outputs)}, one for each sample.")
        # A column of references may have a name that source images go by.
        shown = {
            c: cell
            for c, cell in cells.items()
            if not (c == options.references and is_input_column(c))
        }
        prompt = read_prompt(
            {**shown, "prompt": prompts[number]}, f"Prompt {number}", options.value_range
        )
        output = read_candidate(outputs[number], f"Sample {number}", paths, options.value_range)
        rows.append(Rollout(prompt, output, _references(prompt, cells, output, options)))
    return rows


def _references(
    prompt: Prompt, cells: Mapping[str, Any], output: Output, options: RewardOptions
) -> tuple[Output, ...]:
    references = options.references
    if references is None:
        return ()
    if isinstance(references, str):
        found, place = cells.get(references), f"the column {references!r}"
    else:
        found, place = references.get(prompt.text), "`references`"
    given = found if isinstance(found, list) else [found]
    if found is None or not given:
        raise InputError(
            f"There is no reference for the prompt {prompt.text!r}. Add it to {place}."
        )
    # A str is a path where the samples are pictures, and text where they are text.
    name, paths = f"A reference of {prompt.text!r}", bool(output.media)
    return tuple(read_candidate(each, name, paths, options.value_range) for each in given)
