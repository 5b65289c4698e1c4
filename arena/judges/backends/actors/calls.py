"""Calls to actors, and the queue in which they wait."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from arena.core.errors import ArenaError, JudgeError

_STOP_SECONDS = 2


@dataclass(eq=False)
class ActorCall:
    """`deaths` counts the actors that died on it. It is `abandoned` once nobody awaits it."""

    method: str
    args: tuple[Any, ...]
    affinity: str
    result: Future[Any] = field(default_factory=Future)
    deaths: int = 0
    abandoned: bool = False

    def finish(self, outcome: Any) -> None:
        """Hand the caller its value, or an exception to raise."""
        if not self.result.set_running_or_notify_cancel():
            return
        if isinstance(outcome, BaseException):
            self.result.set_exception(outcome)
        else:
            self.result.set_result(outcome)


def perform(actor: object, method: str, calls: Sequence[tuple[Any, ...]]) -> tuple[list[Any], int]:
    """Each call's outcome, given its arguments, and how many calls the actor takes at once.

    If an actor has the attribute `batch`, its methods are given up to that many waiting calls: a
    list of each argument. They return a list of values and exceptions.
    """
    work = getattr(actor, method)
    if batch := getattr(actor, "batch", None):
        return list(work(*map(list, zip(*calls, strict=True)))), batch
    return [work(*calls[0])], 1


class CallQueue:
    """Calls wait here and not in the actors, so that a slow actor takes fewer of them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[ActorCall] = []
        self._owners: LRUCache[str, Hashable] = LRUCache(100_000)
        self.error: ArenaError | None = None

    def put(self, call: ActorCall) -> None:
        with self._changed:
            if self.error:
                call.finish(self.error)
                return
            self._waiting.insert(0 if call.deaths else len(self._waiting), call)
            self._changed.notify_all()

    def take(self, actor: Hashable, most: int) -> list[ActorCall]:
        """The oldest calls of one method that belong to `actor` or to nobody.

        Waits for the first, and is empty once the queue has ended. A call on which an actor died
        goes alone, so that it cannot take others down with it again.
        """
        with self._changed:
            while not self.error:
                self._waiting = [call for call in self._waiting if not call.abandoned]
                taken: list[ActorCall] = []
                for call in self._waiting:
                    if taken and (len(taken) == most or taken[0].deaths):
                        break
                    if taken and (call.deaths or call.method != taken[0].method):
                        continue
                    if not call.affinity or self._owners.setdefault(call.affinity, actor) is actor:
                        taken.append(call)
                if taken:
                    self._waiting = [call for call in self._waiting if call not in taken]
                    return taken
                self._changed.wait()
        return []

    def release(self, actor: Hashable) -> None:
        """Let other actors take the calls that belonged to this one."""
        with self._changed:
            for affinity in [key for key, owner in self._owners.items() if owner is actor]:
                del self._owners[affinity]
            self._changed.notify_all()

    def end(self, error: ArenaError) -> None:
        """Fail every call that waits, and every later one."""
        with self._changed:
            self.error = self.error or error
            while self._waiting:
                self._waiting.pop().finish(self.error)
            self._changed.notify_all()


class Actors:
    """Queues calls for `serve`, which runs in a thread from the first call until the queue ends.

    It is a daemon thread, so that Ctrl-C can end the program during a download.
    """

    def __init__(self, serve: Callable[[CallQueue], None]) -> None:
        self._serve = serve
        self._lock = threading.Lock()
        self._running: tuple[CallQueue, threading.Thread] | None = None

    async def call(self, method: str, *args: Any, affinity: str = "") -> Any:
        """Calls with the same `affinity` go to one actor for as long as it lives."""
        call = ActorCall(method, args, affinity)
        with self._lock:
            self._running = self._running or self._start()
            self._running[0].put(call)
        try:
            return await asyncio.wrap_future(call.result)
        finally:
            call.abandoned = True

    def close(self) -> None:
        """End the actors. Safe to call twice; a later call starts new ones."""
        with self._lock:
            running, self._running = self._running, None
        if running is not None:
            _stop(*running)

    def _start(self) -> tuple[CallQueue, threading.Thread]:
        queue = CallQueue()
        thread = threading.Thread(target=self._serve, args=(queue,), daemon=True)
        thread.start()
        # A judge that is dropped unclosed must not keep its weights for good.
        weakref.finalize(self, _stop, queue, thread)
        return queue, thread


def _stop(queue: CallQueue, thread: threading.Thread) -> None:
    queue.end(JudgeError("The judge was closed before it answered."))
    if threading.current_thread() is not thread:
        thread.join(_STOP_SECONDS)
