"""A pool of Ray actors, one to a GPU or a node, that survives the death of any of them."""

import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from arena.core.errors import ArenaError, InputError, JudgeError, VerdictError, first_line, require
from arena.judges.backends.actors.calls import ActorCall, Actors, CallQueue, perform

log = logging.getLogger(__name__)

_MOST_DEATHS_A_CALL = 3  # Then the call is taken to be the cause, and fails.
_MOST_DEATHS_A_SLOT = 5  # With no answer in between. Then the slot is given up.
_POLL_SECONDS = 0.2
_WARN_AFTER_SECONDS = 60
_CONNECT_SECONDS = 5


@dataclass(frozen=True, eq=False)
class _Slot:
    """Where one actor runs, and what it takes of that node."""

    node: str
    host: str
    cpus: int
    gpus: int


_Divide = Callable[[Sequence[dict[str, Any]]], list[_Slot]]


class ActorPool(Actors):
    """Calls methods of `factory(*args)`, a copy of which lives in each actor.

    The cluster is joined at the first call. There is one actor for each GPU or, where the cluster
    has none or `gpus` is false, for each node, or for each `cpus` cores of one. Arguments and
    results travel by value, so the nodes need this package but no shared disk.

    A call whose actor dies is made again on another, so it must be safe to repeat. An ArenaError
    raised in the actor is raised here as it is.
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
        divide = partial(_slots, use_gpus=gpus, cores=cpus)
        recipe = factory, tuple(args)
        super().__init__(lambda queue: _Supervisor(queue, *recipe).run(address, divide))


class _RayActor:
    """The actor. It builds its object at the first call, where an error reaches the caller."""

    def __init__(self, factory: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._build = partial(factory, *args)
        self._instance: Any = None

    def ready(self) -> None:
        """Returns once the actor has been given its slot."""

    def call(self, method: str, calls: list[tuple[Any, ...]]) -> tuple[list[Any], int]:
        if self._instance is None:
            self._instance = self._build()
        return perform(self._instance, method, calls)


class _Supervisor:
    """One thread for each slot, which keeps an actor there and feeds it from the queue."""

    def __init__(
        self, queue: CallQueue, factory: Callable[..., Any], args: tuple[Any, ...]
    ) -> None:
        self.queue = queue
        self._recipe = factory, args
        self._last_death = ""

    def run(self, address: str, divide: _Divide) -> None:
        try:
            self._ray = _connect(address)
            slots = divide(self._ray.nodes())
        except ArenaError as error:
            self.queue.end(error)
            return
        except Exception as error:  # noqa: BLE001 - Ray raises half a dozen kinds
            advice = "Start one with `ray start --head`, and give the address that it prints."
            cause = f"Cannot join the Ray cluster at {address}: {first_line(error)} {advice}"
            self.queue.end(JudgeError(cause))
            return
        nodes = len({slot.node for slot in slots})
        log.info("Ray: %d actor(s) on %d node(s).", len(slots), nodes)
        threads = [threading.Thread(target=self._keep_actor, args=(s,), daemon=True) for s in slots]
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

    def _keep_actor(self, slot: _Slot) -> None:
        deaths = 0
        while deaths < _MOST_DEATHS_A_SLOT and not self.queue.error:
            actor = None
            try:
                actor = self._start(slot)
                self._get(actor.ready.remote(), slow=slot)
                batch = 1
                while calls := self.queue.take(slot, batch):
                    batch = self._send(calls, actor)
                    deaths = 0
            except (self._ray.exceptions.RayError, ConnectionError) as error:
                deaths += 1
                self._last_death = first_line(error)
                log.warning("Lost a Ray actor on %s: %s", slot.host, self._last_death)
                if isinstance(error, self._ray.exceptions.ActorUnschedulableError):
                    return  # The node itself is gone.
            except Exception as error:  # noqa: BLE001 - raised again where calls are awaited
                self.queue.end(JudgeError(f"Cannot start a Ray actor: {first_line(error)}"))
            finally:
                self.queue.release(slot)
                if actor is not None:
                    with suppress(self._ray.exceptions.RayError, ConnectionError):
                        self._ray.kill(actor)

    def _start(self, slot: _Slot) -> Any:
        strategies = self._ray.util.scheduling_strategies
        actor_class = self._ray.remote(_RayActor).options(
            num_cpus=slot.cpus,
            num_gpus=slot.gpus,
            scheduling_strategy=strategies.NodeAffinitySchedulingStrategy(slot.node, soft=False),
        )
        return actor_class.remote(*self._recipe)

    def _send(self, calls: list[ActorCall], actor: Any) -> int:
        """Returns how many calls the actor takes next."""
        arguments, batch = (calls[0].method, [call.args for call in calls]), 1
        try:
            outcomes, batch = self._get(actor.call.remote(*arguments))
        except self._ray.exceptions.RayTaskError as error:
            failure = error.cause
            if not isinstance(failure, ArenaError):
                failure = JudgeError(f"A Ray actor failed: {first_line(failure)}")
            outcomes = [failure] * len(calls)
        except (self._ray.exceptions.RayError, ConnectionError) as error:
            for call in calls:
                call.deaths += 1
                if call.deaths < _MOST_DEATHS_A_CALL:
                    self.queue.put(call)
                else:
                    cause = f"{call.deaths} Ray actors died on this call: {first_line(error)}"
                    call.finish(VerdictError(cause))
            raise
        except Exception as error:  # noqa: BLE001 - raised again where the call is awaited
            outcomes = [error] * len(calls)
        for call, outcome in zip(calls, outcomes, strict=True):
            call.finish(outcome)
        return batch

    def _get(self, reference: Any, slow: _Slot | None = None) -> Any:
        """`ray.get`, but given up when the queue ends."""
        polls = 0
        while not self._ray.wait([reference], timeout=_POLL_SECONDS)[0]:
            if self.queue.error:
                raise self.queue.error
            polls += 1
            if slow and polls == round(_WARN_AFTER_SECONDS / _POLL_SECONDS):
                log.warning("Waiting for Ray to free resources on %s. See `ray status`.", slow.host)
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


def _slots(nodes: Sequence[dict[str, Any]], use_gpus: bool, cores: int | None) -> list[_Slot]:
    alive = [node for node in nodes if node["Alive"]]
    on_gpus = use_gpus and any(int(node["Resources"].get("GPU", 0)) for node in alive)
    slots = []
    for node in alive:
        cpus, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        slot = partial(_Slot, node["NodeID"], node["NodeManagerAddress"])
        if on_gpus:
            slots += [slot(cpus=cpus // gpus, gpus=1) for _ in range(gpus)]
        elif cpus:
            share = min(cpus, cores or cpus)
            slots += [slot(cpus=share, gpus=0) for _ in range(cpus // share)]
    if not slots:
        raise JudgeError("No node of the Ray cluster offers a CPU or a GPU. Add a worker node.")
    return slots
