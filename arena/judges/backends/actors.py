"""A pool of Ray actors, one to a GPU or a node, that survives the death of any of them."""

import asyncio
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from cachetools import LRUCache

from arena.core.errors import ArenaError, InputError, JudgeError, VerdictError
from arena.core.extras import require
from arena.judges.foreign import first_line

log = logging.getLogger(__name__)

_DEATHS_OF_A_CALL = 3  # Then the call is taken to be the cause, and fails.
_DEATHS_OF_A_PLACE = 5  # With no answer in between. Then the place is given up.
_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 60
_CONNECT_SECONDS = 5


@dataclass(eq=False)
class _Call:
    method: str
    args: tuple[Any, ...]
    affinity: str
    result: Future[Any] = field(default_factory=Future)
    deaths: int = 0

    def finish(self, value: Any = None, error: BaseException | None = None) -> None:
        if self.result.set_running_or_notify_cancel():
            self.result.set_exception(error) if error else self.result.set_result(value)


@dataclass(frozen=True, eq=False)
class _Place:
    """Where one actor runs, and what it takes of that node."""

    node: str
    host: str
    cpus: int
    gpus: int


_Divide = Callable[[Sequence[dict[str, Any]]], list[_Place]]


class ActorPool:
    """Calls methods of `factory(*args)`, a copy of which lives in each actor.

    The cluster is joined at the first call. There is one actor for each GPU or, where the cluster
    has none or `gpus` is false, for each node, or for each `cpus` cores of one. Arguments and
    results travel by value, so the nodes need this package but no shared disk.
    """

    def __init__(
        self,
        address: str,
        factory: Callable[..., Any],
        args: Sequence[Any],
        *,
        gpus: bool = True,
        cpus: int | None = None,
    ) -> None:
        self._recipe = address, factory, tuple(args), partial(_places, use_gpus=gpus, cores=cpus)
        self._lock = threading.Lock()
        self._crew: _Crew | None = None

    async def call(self, method: str, *args: Any, affinity: str = "") -> Any:
        """Calls with the same `affinity` go to one actor for as long as it lives.

        A call whose actor dies is made again on another, so it must be safe to repeat. An
        ArenaError raised in the actor is raised here as it is.
        """
        call = _Call(method, args, affinity)
        with self._lock:
            if self._crew is None:
                self._crew = _Crew(*self._recipe)
            self._crew.queue.put(call)
        return await asyncio.wrap_future(call.result)

    def close(self) -> None:
        """End the actors. Safe to call twice."""
        with self._lock:
            crew, self._crew = self._crew, None
        if crew is not None:
            crew.stop()


class _Queue:
    """Calls wait here, not in the actors: a free actor takes the next prompt, a slow one fewer."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[_Call] = []
        self._owners: LRUCache[str, _Place] = LRUCache(100_000)
        self.error: ArenaError | None = None

    def put(self, call: _Call) -> None:
        with self._changed:
            if self.error:
                call.finish(error=self.error)
                return
            self._waiting.insert(0 if call.deaths else len(self._waiting), call)
            self._changed.notify_all()

    def take(self, place: _Place) -> _Call | None:
        """The oldest call that belongs to `place` or to nobody. None once the queue has ended."""
        with self._changed:
            while not self.error:
                self._waiting = [call for call in self._waiting if not call.result.cancelled()]
                for call in self._waiting:
                    if not call.affinity or self._owners.setdefault(call.affinity, place) is place:
                        self._waiting.remove(call)
                        return call
                self._changed.wait()
        return None

    def release(self, place: _Place) -> None:
        with self._changed:
            for affinity in [key for key, owner in self._owners.items() if owner is place]:
                del self._owners[affinity]
            self._changed.notify_all()

    def end(self, error: ArenaError) -> None:
        """Fail every call that waits, and every later one."""
        with self._changed:
            self.error = self.error or error
            while self._waiting:
                self._waiting.pop().finish(error=self.error)
            self._changed.notify_all()


class _Host:
    """The actor. It builds its object at the first call, where an error reaches the caller."""

    def __init__(self, factory: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._build = partial(factory, *args)
        self._held: Any = None

    def ready(self) -> None:
        """Returns once the actor has been given its place."""

    def call(self, method: str, args: tuple[Any, ...]) -> Any:
        if self._held is None:
            self._held = self._build()
        return getattr(self._held, method)(*args)


class _Crew:
    """One thread for each place, which keeps an actor there and feeds it from the queue."""

    def __init__(
        self, address: str, factory: Callable[..., Any], args: tuple[Any, ...], divide: _Divide
    ) -> None:
        self.queue = _Queue()
        self._held = factory, args
        self._last_death = ""
        self._thread = threading.Thread(target=self._run, args=(address, divide), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self.queue.end(JudgeError("The Ray actors were closed before they answered."))
        self._thread.join(_CONNECT_SECONDS)

    def _run(self, address: str, divide: _Divide) -> None:
        try:
            self._ray = _connect(address)
            places = divide(self._ray.nodes())
        except ArenaError as error:
            self.queue.end(error)
            return
        except Exception as error:  # noqa: BLE001 - Ray raises half a dozen kinds
            advice = "Start one with `ray start --head`, and give the address that it prints."
            cause = f"Cannot join the Ray cluster at {address}: {first_line(error)} {advice}"
            self.queue.end(JudgeError(cause))
            return
        nodes = len({place.node for place in places})
        log.info("Ray: %d actor(s) on %d node(s).", len(places), nodes)
        threads = [threading.Thread(target=self._staff, args=(p,), daemon=True) for p in places]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.queue.end(
            JudgeError(
                f"No Ray actor is left. The last one ended with: {self._last_death} Check "
                "`ray status`, and that every node has arena and the same extras installed."
            )
        )

    def _staff(self, place: _Place) -> None:
        deaths = 0
        while deaths < _DEATHS_OF_A_PLACE and not self.queue.error:
            actor = None
            try:
                actor = self._start(place)
                self._get(actor.ready.remote(), slow=place)
                while call := self.queue.take(place):
                    self._make(call, actor)
                    deaths = 0
            except (self._ray.exceptions.RayError, ConnectionError) as error:
                deaths += 1
                self._last_death = first_line(error)
                log.warning("Lost a Ray actor on %s: %s", place.host, self._last_death)
                if isinstance(error, self._ray.exceptions.ActorUnschedulableError):
                    return  # The node itself is gone.
            except Exception as error:  # noqa: BLE001 - raised again where calls are awaited
                self.queue.end(JudgeError(f"Cannot start a Ray actor: {first_line(error)}"))
            finally:
                self.queue.release(place)
                if actor is not None:
                    with suppress(self._ray.exceptions.RayError, ConnectionError):
                        self._ray.kill(actor)

    def _start(self, place: _Place) -> Any:
        strategies = self._ray.util.scheduling_strategies
        actor_class = self._ray.remote(_Host).options(
            num_cpus=place.cpus,
            num_gpus=place.gpus,
            scheduling_strategy=strategies.NodeAffinitySchedulingStrategy(place.node, soft=False),
        )
        return actor_class.remote(*self._held)

    def _make(self, call: _Call, actor: Any) -> None:
        try:
            call.finish(self._get(actor.call.remote(call.method, call.args)))
        except self._ray.exceptions.RayTaskError as error:
            known = isinstance(error.cause, ArenaError)
            failure = JudgeError(f"A Ray actor failed: {first_line(error.cause)}")
            call.finish(error=error.cause if known else failure)
        except (self._ray.exceptions.RayError, ConnectionError) as error:
            call.deaths += 1
            if call.deaths < _DEATHS_OF_A_CALL:
                self.queue.put(call)
            else:
                cause = f"{call.deaths} Ray actors died on this call: {first_line(error)}"
                call.finish(error=VerdictError(cause))
            raise
        except Exception as error:  # noqa: BLE001 - raised again where the call is awaited
            call.finish(error=error)

    def _get(self, reference: Any, slow: _Place | None = None) -> Any:
        """`ray.get`, but given up when the queue ends."""
        polls = 0
        while not self._ray.wait([reference], timeout=_POLL_SECONDS)[0]:
            if self.queue.error:
                raise self.queue.error
            polls += 1
            if slow and polls == round(_PATIENCE_SECONDS / _POLL_SECONDS):
                log.warning("Waiting for Ray to free a place on %s. See `ray status`.", slow.host)
        return self._ray.get(reference)


_connecting = threading.Lock()


def _connect(address: str) -> Any:
    """Join the cluster for the rest of this process, unless the program has joined one itself."""
    if "ray" not in sys.modules:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        # Ray reports a dead worker on stdout, where our results go, whatever `log_to_driver` says.
        os.environ.setdefault("RAY_DEDUP_LOGS_SKIP_REGEX", "^")
    ray = require("ray", "ray")
    with _connecting:
        if not ray.is_initialized():
            if address != "auto":
                # Ray itself tries a dead address for minutes.
                socket.create_connection(_host_and_port(address), _CONNECT_SECONDS).close()
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    return ray


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.scheme in ("", "ray") and parts.hostname and parts.port:
            return parts.hostname, parts.port
    raise InputError(f"--ray is {address!r}. Use HOST:PORT, ray://HOST:PORT or auto.")


def _places(nodes: Sequence[dict[str, Any]], use_gpus: bool, cores: int | None) -> list[_Place]:
    sizes = [
        (node, int(node["Resources"].get("CPU", 0)), int(node["Resources"].get("GPU", 0)))
        for node in nodes
        if node["Alive"]
    ]
    if use_gpus and any(gpus for _, _, gpus in sizes):
        shares = [(node, cpus // gpus, 1) for node, cpus, gpus in sizes for _ in range(gpus)]
    else:
        each = [(node, cpus, min(cpus, cores or cpus)) for node, cpus, _ in sizes if cpus]
        shares = [(node, share, 0) for node, cpus, share in each for _ in range(cpus // share)]
    if not shares:
        raise JudgeError("No node of the Ray cluster offers a CPU or a GPU. Add a worker node.")
    return [_Place(node["NodeID"], node["NodeManagerAddress"], *size) for node, *size in shares]
