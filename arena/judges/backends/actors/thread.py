"""One actor in a thread of this process."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from arena.core.errors import JudgeError
from arena.judges.backends.actors.calls import Actors, Call, CallQueue

_current: ContextVar[tuple[CallQueue, Call] | None] = ContextVar("call", default=None)


class ThreadActor(Actors):
    """Calls methods of `factory(*args)`, one at a time, and closes it at the end."""

    def __init__(self, factory: Callable[..., Any], args: Sequence[Any]) -> None:
        super().__init__(partial(_serve, partial(factory, *args)))


def stop_if_cancelled() -> None:
    """For an actor to call during long work: raises if nobody waits for the result any more."""
    if (current := _current.get()) and (current[0].error or current[1].abandoned):
        raise JudgeError("The call was cancelled.")


def _serve(build: Callable[[], Any], queue: CallQueue) -> None:
    actor = None
    while call := queue.take(build):
        _current.set((queue, call))
        try:
            actor = actor or build()
            call.finish(getattr(actor, call.method)(*call.args))
        except Exception as error:  # noqa: BLE001 - raised again where the call is awaited
            call.finish(error)
    if actor is not None:
        actor.close()
