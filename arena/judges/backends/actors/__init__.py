"""Running a blocking model away from the event loop: in a thread, or on a Ray cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from arena.core.media import Media
from arena.judges.backends.actors.calls import Actors
from arena.judges.backends.actors.cluster import ActorPool
from arena.judges.backends.actors.thread import ThreadActor

__all__ = ["ActorPool", "Actors", "ThreadActor", "actors_for", "portable"]


def actors_for(
    factory: Callable[..., Any], args: Sequence[Any], ray: str | None, *, gpus: bool = True
) -> Actors:
    """`factory(*args)` on the cluster at the address `ray` or, without one, in this process."""
    return ThreadActor(factory, args) if ray is None else ActorPool(ray, factory, args, gpus=gpus)


def portable(media: Media) -> Media:
    """With its bytes, for an actor on a machine that may not have the file. Blocking."""
    return replace(media, data=media.read())
