"""Running coroutines: many at once, and from code that is not async."""

import asyncio
import concurrent.futures
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_CLEAN_UP_SECONDS = 30
_TIMED, _WORTH_A_THREAD = 2, 0.001  # Items, and seconds for the quicker one.


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a shared background loop. Ctrl-C cancels it and waits for its clean-up.

    It also works inside a running loop, such as Jupyter's.
    """
    loop = background_loop(__name__)
    if threading.current_thread().name == __name__:
        work.close()
        raise RuntimeError("A blocking arena call was made inside another. Await its _async form.")
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), loop)
    try:
        # Short waits, since Windows delivers no signal during a long one.
        while not concurrent.futures.wait([future], timeout=0.2).done:
            pass
    except BaseException:
        future.cancel()
        ended.wait(_CLEAN_UP_SECONDS)
        raise
    return future.result()


def background_loop(name: str) -> asyncio.AbstractEventLoop:
    """The loop of the thread called `name`, kept for good so that connections outlive a call."""
    return _loop(name, os.getpid())


@cache
def _loop(name: str, pid: int) -> asyncio.AbstractEventLoop:
    """A forked child needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    return loop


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


def map_blocking(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """In order, and in threads wherever an item takes longer than handing it to one."""
    waiting = iter(items)
    with concurrent.futures.ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
        while batch := list(islice(waiting, 256)):
            quickest = math.inf
            for item in batch[:_TIMED]:
                started, result = time.perf_counter(), work(item)
                quickest = min(quickest, time.perf_counter() - started)
                yield result
            yield from (pool.map if quickest > _WORTH_A_THREAD else map)(work, batch[_TIMED:])
