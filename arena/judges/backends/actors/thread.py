"""One actor in a thread of this process."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from arena.core.errors import ArenaError, JudgeError
from arena.judges.backends.actors.calls import ActorCall, Actors, CallQueue, perform

_current: ContextVar[tuple[CallQueue, list[ActorCall]] | None] = ContextVar("calls", default=None)


class ThreadActor(Actors):
    """Calls methods of `factory(*args)`, one at a time, and closes it at the end."""

    def __init__(self, factory: Callable[..., Any], args: Sequence[Any]) -> None:
        super().__init__(partial(_serve, partial(factory, *args)))


def stop_if_cancelled() -> None:
    """For an actor to call during long work: raises if nobody waits for the result any more."""
    if current := _current.get():
        queue, calls = current
        if queue.error or all(call.abandoned for call in calls):
            raise JudgeError("The call was cancelled.")


def _serve(build: Callable[[], Any], queue: CallQueue) -> None:
    actor, batch = None, 1
    while calls := queue.take(build, batch):
        _current.set((queue, calls))
        try:
            actor = actor or build()
            outcomes, batch = perform(actor, calls[0].method, [call.args for call in calls])
        except Exception as error:  # noqa: BLE001 - raised again where the call is awaited
            outcomes = [error] * len(calls)
            if actor is None and isinstance(error, ArenaError):
                queue.end(error)  # The calls that wait need not try to load the model again.
        for call, outcome in zip(calls, outcomes, strict=True):
            call.finish(outcome)
    if close := getattr(actor, "close", None):
        close()
