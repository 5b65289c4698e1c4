"""The other processes of a distributed training run. Never imports torch: the trainer has."""

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from arena.core.errors import InputError, JudgeError

T = TypeVar("T")


def joined() -> bool:
    """Whether there are others, and this process can talk to them."""
    return _distributed() is not None and count() > 1


def count() -> int:
    if distributed := _distributed():
        return int(distributed.get_world_size())
    return int(os.environ.get("WORLD_SIZE") or 1)


def rank() -> int:
    return int(_distributed().get_rank())


def from_each(work: Callable[[], T]) -> list[T]:
    """Every process's result, by rank. If one raises, all do, so that none is left waiting.

    Call it in the trainer's own thread: NCCL takes its device from the thread.
    """
    results: list[Any] = [None] * count()
    try:
        own = work()
    except Exception as error:
        kind = InputError if isinstance(error, InputError) else JudgeError
        _distributed().all_gather_object(results, kind(f"In process {rank()}: {error}"))
        raise
    _distributed().all_gather_object(results, own)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def _distributed() -> Any:
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None
