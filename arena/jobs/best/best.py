"""The best of N candidates, for one prompt or for many."""

import asyncio
from typing import Any

from arena.core.options import public
from arena.core.tasks import wait_for
from arena.jobs.best.candidates import Entrants, read_entrants
from arena.jobs.best.contest import open_batch, warn_of_failures
from arena.jobs.best.options import BestOfBatchOptions, BestOfOptions
from arena.jobs.best.results import Selection, Selections
from arena.jobs.best.tournaments import select_each
from arena.judges.runner import Commons


@public(BestOfOptions, "prompt", "candidates")
def best_of(options: BestOfOptions) -> Selection[Any]:
    """Pick the best candidate. Every match is judged in both orders.

    A pointwise judge, such as a function `score(prompt, image)`, scores each candidate once
    instead. A judge that is given by name stays loaded between calls.
    """
    return wait_for(_select([options.prompt], [options.candidates], options))[0]


@public(BestOfOptions, "prompt", "candidates")
async def best_of_async(options: BestOfOptions) -> Selection[Any]:
    """`best_of`, to await."""
    return (await _select([options.prompt], [options.candidates], options))[0]


@public(BestOfBatchOptions, "prompts", "candidates")
def best_of_batch(options: BestOfBatchOptions) -> Selections:
    """`best_of` for each prompt and its own list of candidates, judged side by side."""
    return wait_for(_select(options.prompts, options.candidates, options))


@public(BestOfBatchOptions, "prompts", "candidates")
async def best_of_batch_async(options: BestOfBatchOptions) -> Selections:
    """`best_of_batch`, to await."""
    return await _select(options.prompts, options.candidates, options)


async def _select(
    prompts: Any, candidates: Any, options: BestOfOptions | BestOfBatchOptions
) -> Selections:
    every = await asyncio.to_thread(read_entrants, prompts, candidates, options)
    return await select(every, options) if every else Selections()


async def select(
    every: list[Entrants],
    options: BestOfOptions | BestOfBatchOptions,
    commons: Commons | None = None,
) -> Selections:
    shown = [(entrants.prompt, entrants.outputs) for entrants in every]
    async with open_batch(options, shown, options.on_failure, commons=commons) as batch:
        selections = await select_each(batch, every, options)
    for selection in selections:
        warn_of_failures(selection.errors)
    return selections
