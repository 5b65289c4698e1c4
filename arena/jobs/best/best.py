"""The best of N candidates, for one prompt or for many."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from arena.core.blocking import wait_for
from arena.core.tasks import map_concurrently
from arena.jobs.best import tournaments
from arena.jobs.best.candidates import Entry, read_entries, task_of_entries
from arena.jobs.best.contest import Contest, OnFailure, check_choice, check_count
from arena.jobs.best.judging import JudgeLike, judging_with
from arena.jobs.best.results import Selection

T = TypeVar("T")
Method = Literal["knockout", "round-robin"]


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
) -> Selection[T]:
    """Pick the best candidate. Every match is judged in both orders.

    prompt: text, chat messages, a list of text and input media, or a dataset's row.
    candidates: PIL images, arrays, tensors, paths, bytes, text or chat messages, or one stacked
        array. A str is text, unless it is the path of an image, a video or a text file.
    judge: a judge, or its name as on the command line. A named model stays loaded between calls.
    method: "knockout" costs at most 2(N - 1) calls, "round-robin" N(N - 1). A pointwise judge
        scores each candidate once instead.
    top: how many places to settle by matches, and to return in `Selection.top`.
    on_failure: "raise" a VerdictError when a call gives no verdict, or "skip" it with a warning:
        a candidate that has had a verdict then goes on, else a lot decides. A judge that cannot
        go on always raises.
    seed: fixes the draw and the lots that settle ties.
    db: a database that keeps the verdicts. Without it nothing is written.
    """
    return wait_for(
        best_of_async(
            prompt, candidates, judge=judge, method=method, top=top, on_failure=on_failure,
            seed=seed, db=db,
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
) -> Selection[T]:
    """`best_of`, to await."""
    [selection] = await best_of_batch_async(
        [prompt], [candidates], judge=judge, method=method, top=top, on_failure=on_failure,
        seed=seed, db=db,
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
    progress: Callable[[int, int], None] | None = None,
) -> list[Selection[T]]:
    """`best_of` for each prompt and its own list of candidates, judged side by side."""
    return wait_for(
        best_of_batch_async(
            prompts, candidates, judge=judge, method=method, top=top, on_failure=on_failure,
            seed=seed, db=db, progress=progress,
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
    progress: Callable[[int, int], None] | None = None,
) -> list[Selection[T]]:
    """`best_of_batch`, to await."""
    check_choice("method", method, get_args(Method))
    check_choice("on_failure", on_failure, get_args(OnFailure))
    check_count("top", top)
    entries = await asyncio.to_thread(read_entries, prompts, candidates)
    if not entries:
        return []
    asked = [entry.prompt for entry in entries]
    async with judging_with(judge, task_of_entries(entries), asked, db) as judging:

        async def settle(entry: Entry) -> Selection[T]:
            contest = Contest(judging, entry.prompt, on_failure, seed)
            selection = await select(contest, entry, method, top)
            contest.warn_of_failures()
            return selection

        return await map_concurrently(settle, entries, judging.referee.concurrency, progress)


async def select(contest: Contest, entry: Entry, method: str, top: int) -> Selection[Any]:
    """Identical candidates enter once, and share their place."""
    contest.enter(*entry.outputs)
    copies: dict[str, list[int]] = {}
    for index, key in enumerate(contest.keys):
        copies.setdefault(key, []).append(index)
    entrants = [index for index in contest.draw() if index == copies[contest.keys[index]][0]]
    method = "pointwise" if contest.judging.pointwise else method
    scores: Mapping[int, float | None]
    if len(entrants) == 1:
        places, scores = entrants, {}
    elif method == "pointwise":
        places, scores = await tournaments.pointwise(contest, entrants)
    elif method == "knockout":
        places, scores = await tournaments.knockout(contest, entrants, top)
    else:
        places, scores = await tournaments.round_robin(contest, entrants)
    order = [index for place in places for index in copies[contest.keys[place]]]
    by_index = [scores.get(copies[key][0]) for key in contest.keys]
    best = [entry.candidates[index] for index in order[:top]]
    return contest.selection(best, order, by_index, method=method)
