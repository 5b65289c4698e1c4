"""Many coroutines at once, of which none outlives an error."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first error also ends the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


async def map_concurrently(
    work: Callable[[T], Awaitable[R]],
    items: Sequence[T],
    at_once: int,
    progress: Callable[[int, int], None] | None = None,
) -> list[R]:
    """Work on a few items at a time, so that their images are still in every cache when reused."""
    waiting = enumerate(items)
    done: dict[int, R] = {}

    async def worker() -> None:
        for number, item in waiting:
            done[number] = await work(item)
            if progress:
                progress(len(done), len(items))

    await together(worker() for _ in range(min(at_once, len(items))))
    return [done[number] for number in range(len(items))]
