"""The tokens, cost and time of calls that have not been made."""

import random
import timeit
from collections.abc import Iterator
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import numpy as np

from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import MediaError
from arena.core.usage import FREE, NO_USAGE, Usage
from arena.judges.interface import BaseJudge

_GUESSED, _COUNTED = 2000, 12  # Calls in each sample.
_EFFICIENCY = 0.7  # Of a whole model, beside one product of matrices.

_Call = tuple[Prompt, tuple[Output, ...]]


class UsageEstimate(NamedTuple):
    """`note` says how rough it is. It is empty for a judge that uses no tokens."""

    usage: Usage
    note: str


def leaves(judge: BaseJudge) -> list[BaseJudge]:
    """The judges that make the calls: itself, or else its members."""
    return [leaf for member in judge.members for leaf in leaves(member)] or [judge]


async def estimate(judge: BaseJudge, dataset: Dataset, calls: int, votes: int) -> UsageEstimate:
    """For `calls` calls on random matches of the dataset."""
    parts = [
        await _estimate(leaf, dataset, verdicts)
        for leaf, verdicts in _verdicts(leaves(judge), calls, len(dataset.outputs) * votes)
    ]
    notes = dict.fromkeys(part.note for part in parts if part.note)
    return UsageEstimate(sum((part.usage for part in parts), NO_USAGE), " ".join(notes))


def cpu_seconds(judge: BaseJudge, dataset: Dataset, calls: int, votes: int) -> float:
    """How long this machine's CPU takes for `calls` calls of a judge in process. Blocking."""
    operations = 0.0
    for leaf, verdicts in _verdicts(leaves(judge), calls, len(dataset.outputs) * votes):
        sample = list(islice(_sample(dataset, 1 if leaf.pointwise else 2), _COUNTED))
        operations += sum(verdicts * leaf.operations(*call) / len(sample) for call in sample)
    if not operations:
        return 0.0
    square = np.ones((1024, 1024), np.float32)
    seconds = min(timeit.repeat(lambda: square @ square, number=1, repeat=5))
    return operations / (2 * len(square) ** 3) * seconds / _EFFICIENCY


def _verdicts(judges: list[BaseJudge], calls: int, scores: int) -> list[tuple[BaseJudge, float]]:
    """Divide calls among a panel's members. A pointwise one stops when every output is scored."""
    each = calls / sum(judge.calls_per_verdict for judge in judges)
    scoring = min(each, scores)
    left = calls - scoring * sum(judge.calls_per_verdict for judge in judges if judge.pointwise)
    comparing = left / (sum(j.calls_per_verdict for j in judges if not j.pointwise) or 1)
    return [(judge, scoring if judge.pointwise else comparing) for judge in judges]


async def _estimate(judge: BaseJudge, dataset: Dataset, verdicts: float) -> UsageEstimate:
    """Guess a large sample from its sizes, and correct that by the server's count of a few."""
    sample = list(_sample(dataset, 1 if judge.pointwise else 2))
    guesses = [judge.guess(*call) for call in sample]
    if not any(guess.prompt_tokens for guess in guesses):
        return UsageEstimate(NO_USAGE, "")
    counted = guessed = 0
    for call, guess in zip(sample[:_COUNTED], guesses, strict=False):
        try:
            count = await judge.count_tokens(*call)
        except MediaError:
            continue
        if count is None:
            break
        counted, guessed = counted + count, guessed + guess.prompt_tokens
    correction = counted / guessed if counted else 1.0
    usage = Usage(
        round(verdicts * correction * fmean(guess.prompt_tokens for guess in guesses)),
        round(verdicts * fmean(guess.completion_tokens for guess in guesses)),
    )
    return UsageEstimate((judge.price or FREE).charged(usage), _note(judge, bool(counted)))


def _sample(dataset: Dataset, shown: int) -> Iterator[_Call]:
    prompts = {prompt.id: prompt for prompt in dataset.prompts}
    by_prompt: dict[str, list[Output]] = {}
    for key, output in dataset.outputs.items():
        by_prompt.setdefault(key[0], []).append(output)
    playable = [name for name, outputs in by_prompt.items() if len(outputs) >= 2]
    rng = random.Random(0)
    for name in rng.choices(playable, k=_GUESSED) if playable else ():
        yield prompts[name], tuple(rng.sample(by_prompt[name], shown))


def _note(judge: BaseJudge, counted: bool) -> str:
    if counted:
        note = "The server counted the tokens of a few calls, so the input is good to about 15%."
    else:
        note = "Tokens are guessed from text lengths and image sizes, and may be off by half."
    note += " A rationale's length is a guess, and a thinking model's thought comes on top."
    if judge.price is None:
        return f"{note} No price is known for {judge.name}: give --price IN,OUT."
    if judge.price == FREE:
        return note
    return f"{note} The price is ${judge.price[0]:g} in and ${judge.price[1]:g} out, a million."
