"""Limits on the memory that all threads together spend on media, and the garbage collector."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from PIL import Image


class _Allowance:
    """A semaphore whose holders take unequal amounts. One that wants more than all runs alone."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._returned = threading.Condition()

    @contextmanager
    def taken(self, amount: int) -> Iterator[None]:
        amount = min(amount, self._total)
        with self._returned:
            self._returned.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._returned:
                self._free += amount
                self._returned.notify_all()


_BLOCK_BYTES = 64 << 20
_FILE_BYTES = _Allowance(512 << 20)
_PIXELS = _Allowance(80_000_000)  # Up to 12 bytes each, with the copies that converting makes.


def room_for_file(path: str | None) -> AbstractContextManager[None]:
    """Wait until the file's bytes fit. Take this before `room_for_pixels`, and nest neither."""
    size = 0
    with suppress(OSError, ValueError):  # Reading the file will name the fault.
        size = os.path.getsize(path) if path else 0
    return _FILE_BYTES.taken(size)


def room_for_pixels(count: int) -> AbstractContextManager[None]:
    """Wait until this many decoded pixels fit."""
    allocator = Image.core  # type: ignore[attr-defined]
    if count > _BLOCK_BYTES // 4 and allocator.get_block_size() < _BLOCK_BYTES:
        # malloc keeps Pillow's usual 16 MB blocks for the thread that freed them, so every thread
        # would come to hold one image's worth. Blocks this large go back to the system.
        allocator.set_block_size(_BLOCK_BYTES)
    return _PIXELS.taken(count)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes millions of objects and no cycles. Collecting would double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # This makes the new objects old without a look at them.
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()
