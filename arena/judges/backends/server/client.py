"""A `Chat` over one or more replicas. It shares the calls among them."""

import asyncio
import contextlib
import json
import logging
import os
import random
import threading
import time
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

from cachetools import LRUCache

from arena.core.errors import InputError, JudgeError, VerdictError, printable
from arena.core.tasks import background_loop
from arena.core.usage import FREE
from arena.judges.backends.server.address import Address, address_of, addresses
from arena.judges.backends.server.asking import TIMEOUT, ChatCall
from arena.judges.backends.server.checks import InputCheck, is_another_model
from arena.judges.backends.server.faults import (
    RefusedError,
    SilentError,
    TransientError,
    UnreachableError,
)
from arena.judges.backends.server.prices import billed, list_price
from arena.judges.backends.server.replica import Replica, Served
from arena.judges.backends.server.retry import RetryPolicy
from arena.judges.providers import PROVIDERS
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.chat import Chat, Question, Reply

log = logging.getLogger(__name__)

T = TypeVar("T")

CALLS_PER_REPLICA = 64
_SUSPICIOUS_REFUSALS = 8
_CHECK_SECONDS = 30.0
# A call is taken to be stuck after this long, if that is far longer than any reply has taken.
STALL_SECONDS, _STALL_FACTOR = 60.0, 10


class ServerChat(Chat):
    """Its requests all run on one private loop, so callers may come from any loop or thread."""

    def __init__(self, model: str, spec: JudgeSpec) -> None:
        self.model = model
        self.settings: dict[str, Any] = {}
        if spec.extra_body:
            self.settings["extra_body"] = json.loads(spec.extra_body)
        self.price, self._spec = spec.price, spec
        self._answers_as: str | None = None
        limit = spec.concurrency or CALLS_PER_REPLICA * len(spec.judges)
        # The callers beyond the limit prepare their images while the server is kept full.
        self.concurrency = limit + limit // 2
        self._limit = limit
        self._slots = asyncio.Semaphore(limit)
        self._timeout = spec.timeout or TIMEOUT
        self._served = Served(model, model)
        self._replicas: list[Replica] = []
        self._homes: LRUCache[str, Replica] = LRUCache(4096)
        self._retries = RetryPolicy(self._replicas)
        self._input = InputCheck()
        self._slowest: float | None = None
        self._told_of_wait = False
        self._refusals = 0
        self._answerable = Question(("Hello",), max_tokens=16)
        self._check: asyncio.Task[bool] | None = None
        self._pid = os.getpid()
        self._release = weakref.finalize(self, _close_all, self._replicas, self._pid)

    @classmethod
    def connect(cls, _: str, spec: JudgeSpec) -> Self:
        """The chat of the servers at `spec.judges`. Blocks while it asks them their model."""
        found = addresses(spec)
        names = {address.model or spec.model for address in found}
        if len(names) > 1:
            raise InputError("The URLs name different models. For several judges, add --panel.")
        return cls._at(found, names.pop(), spec)

    @classmethod
    def hosted(cls, model: str, spec: JudgeSpec) -> Self:
        """The chat of `PROVIDER:MODEL`. It sends nothing before its first question."""
        provider = PROVIDERS[spec.judges[0].partition(":")[0]]
        spec = replace(spec, concurrency=spec.concurrency or provider.concurrency)
        return cls._at([address_of(provider, spec)], model, spec)

    @classmethod
    def _at(cls, found: list[Address], named: str | None, spec: JudgeSpec) -> Self:
        chat = cls(named or "", spec)
        for address in found:
            chat._add(address)
        identified = _submit(chat._identify(named))
        try:
            identified.result()
        except BaseException:
            identified.cancel()
            chat.close()
            raise
        if chat.price is None and not chat._replicas[0].asking.is_vllm:
            chat.price = list_price(found[0], chat.model)
        return chat

    async def ask(self, question: Question) -> Reply:
        if self._pid != os.getpid():
            raise JudgeError("This judge was loaded before a fork. Load it in each process.")
        return await asyncio.wrap_future(_submit(self._ask(question)))

    def build(self) -> dict[str, str]:
        revisions = sorted(filter(None, {each.revision(self._served) for each in self._replicas}))
        if len(revisions) > 1:
            raise InputError(
                f"The replicas serve different revisions of {self.model}: {', '.join(revisions)}. "
                "Serve the same one on each."
            )
        return {"revision": revisions[0]} if revisions else {}

    async def count_tokens(self, question: Question) -> int | None:
        for replica in self._replicas:
            if replica.asking.is_vllm:
                with contextlib.suppress(TransientError, VerdictError):
                    rendered = await asyncio.wrap_future(_submit(replica.asking.rendered(question)))
                    return len(rendered) or None
        return None

    def close(self) -> None:
        self._release()

    def _add(self, address: Address) -> Replica:
        self._replicas.append(Replica(address, self._spec))
        return self._replicas[-1]

    async def _ready(self) -> None:
        """Awaited before every try."""
        if not self._release.alive:
            raise JudgeError("This judge was closed. Load it again.")

    async def _identify(self, named: str | None) -> None:
        """Learn the model from whichever replicas answer. The rest are checked when they do."""
        try:
            self._served = await self._retries.run(lambda _: self._survey(named))
        except TransientError as error:
            # With the model's name known, stored verdicts can be used while the server is off.
            if not (named and isinstance(error, UnreachableError)):
                raise JudgeError(f"{error} Check that the server is running.") from None
        self.model = self._served.model
        if self._served.weights != self.model:
            self.settings["weights"] = self._served.weights

    async def _survey(self, named: str | None) -> Served:
        asked = (replica.identify(named) for replica in self._replicas)
        results = await asyncio.gather(*asked, return_exceptions=True)
        errors = [result for result in results if isinstance(result, BaseException)]
        if grave := [error for error in errors if not isinstance(error, TransientError)]:
            raise grave[0]
        served = sorted({result for result in results if isinstance(result, Served)})
        if not served:
            raise min(errors, key=lambda error: isinstance(error, UnreachableError))
        if len(served) > 1:
            raise InputError(
                f"The replicas serve different models: {', '.join(map(str, served))}. "
                "Serve the same one on each, or add --panel."
            )
        for replica, result in zip(self._replicas, results, strict=True):
            if isinstance(result, TransientError):
                replica.rest(result)
        self._retries.contacted = any(not each.address.provider for each in self._replicas)
        return served[0]

    async def _ask(self, question: Question) -> Reply:
        call, price = ChatCall(question, self._served.model), self.price or FREE
        async with self._slots:
            began = time.monotonic()
            try:
                reply = await self._retries.run(partial(self._try, call))
                await self._check_input(call, reply.usage.prompt_tokens)
            except (TransientError, VerdictError) as error:
                if await self._is_down(error, began):
                    raise JudgeError(
                        f"{error} No call is succeeding. Check the server, then run again."
                    ) from None
                said = error.reply if isinstance(error, VerdictError) else ""
                usage = billed(price, call.usage, call.cache_writes)
                raise VerdictError(str(error), said, usage) from None
        return replace(reply, usage=billed(price, call.usage, call.cache_writes))

    async def _try(self, call: ChatCall, failures: int) -> Reply:
        await self._ready()
        replica = self._choose(call.question.affinity)
        async with replica.turn():
            reply = await self._watched(replica, call, impatient=not failures)
        for name in call.names:
            self._check_model(name, replica)
        self._retries.contacted, self._retries.last_reply = True, time.monotonic()
        self._answerable, self._refusals = call.question, 0
        return reply

    async def _check_input(self, call: ChatCall, tokens: int) -> None:
        """vLLM and the providers refuse what does not fit. Another server may cut it."""
        replica = self._choose(call.question.affinity)
        if replica.asking.is_vllm or replica.address.provider:
            return

        async def count(question: Question) -> int | None:
            probe = ChatCall(replace(question, max_tokens=1), call.model, counts_only=True)
            with contextlib.suppress(VerdictError, TransientError):
                await self._retries.run(partial(self._try, probe))
            call.usage += probe.usage
            return probe.usage.prompt_tokens or None

        paid = self.price not in (None, FREE)
        if lost := await self._input.lost(call.question, tokens, count, hosted=paid):
            raise JudgeError(
                f"{replica.address} silently dropped {lost}: it counts {tokens:,} tokens with or "
                "without that part. Serve a vision model with a longer context (for Ollama, set "
                "OLLAMA_CONTEXT_LENGTH), or lower --max-side or --frames."
            )

    def _check_model(self, name: str, replica: Replica) -> None:
        """An alias may answer under another name, but always under the same one."""
        if self._answers_as is None and not is_another_model(name, self.model, replica.listed):
            self._answers_as = name
        if name != self._answers_as:
            expected = self._answers_as or self.model
            raise JudgeError(
                printable(f"{replica.address} answered as {name}, not as {expected}. ")
                + "One judge needs one model: name the one that answers, or serve the other."
            )

    async def _watched(self, replica: Replica, call: ChatCall, *, impatient: bool) -> Reply:
        """A hung replica holds a first try up for a minute or so, not for the whole timeout."""
        began = time.monotonic()
        asking = asyncio.create_task(replica.ask(call, self._served))
        try:
            while not (await asyncio.wait([asking], timeout=STALL_SECONDS))[0]:
                waited = time.monotonic() - began
                silence = f"{replica.address} gave no reply in {waited:.0f} s."
                if self._slowest is None:
                    if not self._told_of_wait:
                        self._told_of_wait = True
                        log.warning("%s Waiting up to --timeout, %g s.", silence, self._timeout)
                # On a CPU, a batch of calls takes about as long as each of them in turn.
                elif impatient and waited > (_STALL_FACTOR + replica.load) * self._slowest:
                    raise SilentError(silence)
        finally:
            if not asking.cancel() and not asking.cancelled():
                asking.exception()  # Else asyncio would log it, were we cancelled just now.
        reply = asking.result()
        self._slowest = max(self._slowest or 0.0, time.monotonic() - began)
        return reply

    def _choose(self, affinity: str) -> Replica:
        """A prompt goes to the least busy replica and stays there, where its images are cached."""
        awake = [replica for replica in self._replicas if replica.is_awake]
        awake = awake or [min(self._replicas, key=lambda each: each.resting_until)]
        idlest = min(awake, key=lambda each: (each.load, random.random()))
        home = self._homes.get(affinity)
        if home is None or home not in awake:
            if affinity:
                self._homes[affinity] = idlest
            return idlest
        # One prompt of many models has more calls than one replica has room for.
        share = self._limit / len(awake)
        crowded = home.load >= share and home.load - idlest.load > share / 2
        return idlest if crowded else home

    async def _is_down(self, error: Exception, began: float) -> bool:
        """Whether the server is at fault for a call that gave up, and not the call's content."""
        if isinstance(error, UnreachableError):
            return True
        if not isinstance(error, TransientError | RefusedError):
            return False
        if self._retries.last_reply > (began + time.monotonic()) / 2:
            return False
        if isinstance(error, RefusedError):
            self._refusals += 1
            if self._refusals < _SUSPICIOUS_REFUSALS:
                return False
        # One prompt that the server chokes on can fill every slot, and must not end every run.
        if self._check is None or self._check.done():
            self._check = asyncio.create_task(self._answers())
        return not await asyncio.shield(self._check)

    async def _answers(self) -> bool:
        call = ChatCall(self._answerable, self.model)
        try:
            await asyncio.wait_for(self._try(call, 0), _CHECK_SECONDS)
        except (TransientError, JudgeError, TimeoutError):
            return False
        return True


def _close_all(replicas: list[Replica], pid: int) -> None:
    if pid != os.getpid():
        return
    for replica in replicas:
        closed = _submit(replica.link.close())
        if threading.current_thread().name != __name__:  # The collector may run on any thread.
            with contextlib.suppress(TimeoutError):
                closed.result(1)


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Not on the loop of `wait_for`, which must be able to wait for `connect`."""
    return asyncio.run_coroutine_threadsafe(work, background_loop(__name__))
