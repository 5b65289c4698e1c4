"""The other processes of a distributed training run. Never imports torch: the trainer has."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from arena.core.errors import InputError, JudgeError

T = TypeVar("T")

_queue: list[threading.Event] = []
_queue_lock = threading.Lock()


def joined() -> bool:
    """Whether there are others, and this process can talk to them."""
    return _distributed() is not None and count() > 1


def count() -> int:
    if distributed := _distributed():
        return int(distributed.get_world_size())
    return int(os.environ.get("WORLD_SIZE") or 1)


def rank() -> int:
    return int(_distributed().get_rank())


@contextmanager
def side_channel() -> Iterator[Any]:
    """A process group for `from_each` that any thread may use, in the order of their arrival.

    Image trainers call rewards from a pool of threads while they sample. On the trainer's own
    group those calls would mix with its collectives, and under NCCL they would use the wrong GPU.
    """
    done = threading.Event()
    with _queue_lock:
        earlier = list(_queue)
        _queue.append(done)
    try:
        for each in earlier:
            each.wait()
        yield _gloo_beside(_distributed().group.WORLD)
    finally:
        _queue.remove(done)
        done.set()


def from_each(work: Callable[[], T], group: Any = None) -> list[T]:
    """Every process's result, by rank. If one raises, all do, so that none is left waiting.

    Without `group`, call it in the trainer's own thread: NCCL takes its device from the thread.
    """
    results: list[Any] = [None] * count()
    try:
        own = work()
    except Exception as error:
        kind = InputError if isinstance(error, InputError) else JudgeError
        _distributed().all_gather_object(results, kind(f"In process {rank()}: {error}"), group)
        raise
    _distributed().all_gather_object(results, own, group)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


@cache
def _gloo_beside(world: object) -> Any:
    return _distributed().new_group(backend="gloo")


def _distributed() -> Any:
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None
