"""Models joining and leaving a board's dataset."""

import logging
from collections.abc import Collection
from dataclasses import replace

from arena.core.content import Dataset
from arena.core.errors import InputError, listed
from arena.core.output_table import OutputTable

log = logging.getLogger(__name__)


def added_to(stored: Dataset, given: Dataset) -> Dataset:
    """A model that is given again takes the place of all its earlier outputs."""
    prompts = {prompt.id: prompt for prompt in stored.prompts}
    for prompt in given.prompts:
        old = prompts.get(prompt.id, prompt)
        if old.digest != prompt.digest:
            raise InputError(
                f"The prompt {prompt.id} is {prompt.text[:80]!r} here, but the board's has other "
                f"text or inputs: {old.text[:80]!r}. Use the board's prompts, or another id."
            )
        prompts[prompt.id] = replace(prompt, columns={**prompt.columns, **old.columns})
    if again := [model for model in given.models if model in stored.models]:
        log.info("These outputs take the place of the board's earlier ones: %s.", listed(again))
    others = without_models(stored, given.models)
    return Dataset(
        tuple(prompts.values()),
        tuple(sorted({*others.models, *given.models})),
        OutputTable.joined([OutputTable.of(each.outputs) for each in (others, given)]),
        task=given.task,
        damaged={**others.damaged, **given.damaged},
    )


def without_models(dataset: Dataset, models: Collection[str]) -> Dataset:
    if not set(models).intersection(dataset.models):
        return dataset
    outputs = OutputTable.of(dataset.outputs)
    return replace(
        dataset,
        models=tuple(model for model in dataset.models if model not in models),
        outputs=outputs.take(outputs.places("model", models) < 0),
        damaged={name: cause for name, cause in dataset.damaged.items() if name[1] not in models},
    )
