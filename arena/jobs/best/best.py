"""The best of N candidates, for one prompt or for many."""

import asyncio
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar, get_args

from arena.core.tasks import wait_for
from arena.jobs.best.candidates import read_entries
from arena.jobs.best.contest import OnFailure, Rules, check_choice, check_count, warn_of_failures
from arena.jobs.best.results import Selection
from arena.jobs.best.tournaments import Method, select_each
from arena.judges.runner import JudgeLike

T = TypeVar("T")


def best_of(
    prompt: object,
    candidates: Iterable[T],
    *,
    judge: JudgeLike = None,
    method: Method = "knockout",
    top: int = 1,
    on_failure: OnFailure = "raise",
    seed: int = 0,
    db: str | Path | None = None,
    paths: bool | None = None,
) -> Selection[T]:
    """Pick the best candidate. Every match is judged in both orders.

    prompt: text, chat messages, a list of text and input media, or a dataset's row.
    candidates: PIL images, arrays, tensors, paths, bytes, text or chat messages, or one stacked
        array.
    judge: a judge, a function `score(prompt, image)`, or a name as on the command line. A named
        model stays loaded between calls.
    method: "knockout" costs at most 2(N - 1) calls, "round-robin" N(N - 1). A pointwise judge
        scores each candidate once instead.
    top: how many places to settle by matches, and to return in `Selection.top`.
    on_failure: "raise" a VerdictError when a call gives no verdict, or "skip" it with a warning:
        a candidate that has had a verdict then goes on, else a lot decides. A judge that cannot
        go on always raises.
    seed: fixes the draw and the lots that settle ties.
    db: a database that keeps the verdicts. Without it nothing is written.
    paths: False if every str is text, True if every str names a file. By default they name files
        only if all of them read as paths of images, videos or text files.
    """
    return wait_for(
        best_of_async(
            prompt, candidates, judge=judge, method=method, top=top, on_failure=on_failure,
            seed=seed, db=db, paths=paths,
        )
    )  # fmt: skip


async def best_of_async(
    prompt: object,
    candidates: Iterable[T],
    *,
    judge: JudgeLike = None,
    method: Method = "knockout",
    top: int = 1,
    on_failure: OnFailure = "raise",
    seed: int = 0,
    db: str | Path | None = None,
    paths: bool | None = None,
) -> Selection[T]:
    """`best_of`, to await."""
    [selection] = await best_of_batch_async(
        [prompt], [candidates], judge=judge, method=method, top=top, on_failure=on_failure,
        seed=seed, db=db, paths=paths,
    )  # fmt: skip
    return selection


def best_of_batch(
    prompts: Iterable[object],
    candidates: Iterable[Iterable[T]],
    *,
    judge: JudgeLike = None,
    method: Method = "knockout",
    top: int = 1,
    on_failure: OnFailure = "raise",
    seed: int = 0,
    db: str | Path | None = None,
    paths: bool | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Selection[T]]:
    """`best_of` for each prompt and its own list of candidates, judged side by side."""
    return wait_for(
        best_of_batch_async(
            prompts, candidates, judge=judge, method=method, top=top, on_failure=on_failure,
            seed=seed, db=db, paths=paths, progress=progress,
        )
    )  # fmt: skip


async def best_of_batch_async(
    prompts: Iterable[object],
    candidates: Iterable[Iterable[T]],
    *,
    judge: JudgeLike = None,
    method: Method = "knockout",
    top: int = 1,
    on_failure: OnFailure = "raise",
    seed: int = 0,
    db: str | Path | None = None,
    paths: bool | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Selection[T]]:
    """`best_of_batch`, to await."""
    check_choice("method", method, get_args(Method))
    check_count("top", top)
    rules = Rules(judge, on_failure, seed, db)
    entries = await asyncio.to_thread(read_entries, prompts, candidates, paths)
    made = (await select_each(entries, rules, method, top, progress)).each if entries else []
    for selected in made:
        warn_of_failures(selected.errors)
    return [selected.selection for selected in made]
