"""One server: which model it serves, and when it may be asked."""

import asyncio
import contextlib
import logging
import math
import os
import re
import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from arena.core.errors import InputError, JudgeError, listed, printable
from arena.judges.backends.local.weights import Checkpoint
from arena.judges.backends.server import wire
from arena.judges.backends.server.address import Address
from arena.judges.backends.server.asking import LOOKUP_SECONDS, Asking, ChatCall
from arena.judges.backends.server.faults import RateLimitError, TransientError, fault
from arena.judges.backends.server.link import Link, list_in
from arena.judges.backends.server.pace import Pace
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.chat import Question, Reply

log = logging.getLogger(__name__)

_FIRST_CALL_SECONDS = 20.0
_SECONDS_BETWEEN_WARNINGS = 60.0


class Served(NamedTuple):
    """The name to ask for, and the weights behind it where the server tells of another name."""

    model: str
    weights: str

    def __str__(self) -> str:
        return self.model if self.model == self.weights else f"{self.model} ({self.weights})"


class Replica:
    """Used on one event loop only. `load` and `resting_until` are for whoever picks replicas.

    listed: the weights behind each name that the server lists. See `is_another_model`.
    """

    def __init__(self, address: Address, spec: JudgeSpec) -> None:
        self.address = address
        self.link = Link(address)
        self._pace = Pace()
        self.asking = Asking(address, self.link, self._pace, spec)
        own_names = address.provider and not address.provider.deployments
        self.listed: dict[str, str] | None = None if own_names else {}
        self._roots: dict[str, str] = {}
        self.load = 0
        self.resting_until = 0.0
        self._rest = 0.0
        self._warned_at = -math.inf
        self._lookup, self._first_call = asyncio.Lock(), asyncio.Lock()
        self._tried = False
        self._served: Served | None = None

    @property
    def is_awake(self) -> bool:
        return self.resting_until <= time.monotonic()

    async def identify(self, model: str | None) -> Served:
        """Find the API and its model. With a model named, a server need not list any."""
        if provider := self.address.provider:
            if not model:
                raise InputError(
                    f"Name the model, as in --judge {provider.name}:{provider.example}."
                )
            self._served = Served(model, model)
            return self._served
        cards: list[dict[str, Any]] = []
        for base in self.address.bases:
            response = await self.link.send(f"{base}/models", None, LOOKUP_SECONDS)
            data = list_in(response, "data")
            if cards := [c for c in data if isinstance(c, dict) and isinstance(c.get("id"), str)]:
                self.asking.base = base
                break
            error = fault(response, self.address)
            if isinstance(error, TransientError):
                raise error
        if not cards and not model:
            raise JudgeError(f"{error} If it lists no models, name the model with --model.")
        self.listed = weights = {card["id"]: _weights(card) for card in cards}
        self._roots = {_weights(card): str(card.get("root")) for card in cards}
        self.asking.is_vllm = any(card.get("owned_by") == "vllm" for card in cards)
        if self.asking.is_vllm:
            await self._check_name(model, list(weights))
        else:
            tokenizes = await self.asking.tokens("A")
            self.asking.dialect.supported -= wire.VLLM_ONLY | (set() if tokenizes else wire.AS_VLLM)
        self._served = _pick(weights, model, self.address)
        return self._served

    def revision(self, served: Served) -> str | None:
        """Known where the server names a snapshot of the hub, or a folder here. Blocking."""
        root = self._roots.get(served.weights, "")
        if snapshot := re.search(r"/snapshots/([0-9a-f]{40})", root):
            return snapshot[1]
        with contextlib.suppress(OSError):
            if self.address.is_local and os.path.isabs(root) and os.path.isdir(root):
                return Checkpoint(root).facts()["revision"]
        return None

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Around each try: waits until the server may be asked, and notes how the try went."""
        self.load += 1
        try:
            async with self._alone_at_first():
                sent = await self._pace.turn()
                yield
        except RateLimitError as error:
            if self._pace.rate == math.inf:
                log.warning("%s Calls are slowed to the rate that it takes.", error)
            self._pace.refuse(sent, time.monotonic(), error.retry_after)
            self.resting_until = self._pace.not_before
            raise
        except TransientError as error:
            self.rest(error)
            raise
        finally:
            self.load -= 1
        if self.is_awake:
            self._rest = 0.0

    async def ask(self, call: ChatCall, served: Served) -> Reply:
        """One try. Raises TransientError where another might do."""
        if self._served != served:
            await self._confirm(served)
        call.has_turn = True
        return await self.asking.answer(call)

    def rest(self, error: TransientError) -> None:
        """Take no calls for a while, which grows with each failure in a row."""
        now = time.monotonic()
        if not self._rest and now - self._warned_at > _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = now
            log.warning("%s Trying again.", error)
        if self.resting_until <= now:
            self._rest = min(max(1.0, 2 * self._rest), 15.0)
        self._pace.not_before = max(self._pace.not_before, now + error.retry_after)
        self.resting_until = max(now + self._rest, self._pace.not_before)
        # It may come back as another process, with another model and none of our pictures.
        self._served = None
        self.asking.held.clear()

    @contextlib.asynccontextmanager
    async def _alone_at_first(self) -> AsyncIterator[None]:
        """The first call finds out what the server and its model need, so the rest need not."""
        alone = False
        while self._is_learning() and not alone:
            try:
                async with asyncio.timeout(_FIRST_CALL_SECONDS):
                    alone = await self._first_call.acquire()
            except TimeoutError:
                self._tried = True
        if alone and not self._is_learning():
            self._first_call.release()
            alone = False
        try:
            yield
        finally:
            self._tried = True
            if alone:
                self._first_call.release()

    def _is_learning(self) -> bool:
        """Thought is paid for, so a model that thinks is asked alone until it has answered."""
        return not self.asking.answered and (self.asking.dialect.thinks or not self._tried)

    async def _check_name(self, model: str | None, names: list[str]) -> None:
        """Find a mistyped model name now, before a run is stored under it."""
        if model is not None and model not in names:
            body = wire.request_body(Question(("Hello",)), model, {"max_tokens"}, 1)
            url = f"{self.asking.base}/chat/completions"
            response = await self.link.send(url, body, LOOKUP_SECONDS)
            if response.status == 404:
                refusal = fault(response, self.address)
                raise JudgeError(f"{refusal} It serves {printable(listed(names))}.")

    async def _confirm(self, served: Served) -> None:
        async with self._lookup:
            if self._served is None:
                await self.identify(served.model)
        if self._served not in (None, served):
            raise JudgeError(
                printable(f"{self.address} serves {self._served}, not {served}. ")
                + "One judge needs one model: serve the same one everywhere, or add --panel."
            )


def _weights(card: dict[str, Any]) -> str:
    """Offline, vLLM reports a hub model's folder in the cache, which differs between machines."""
    name, root = str(card["id"]), str(card.get("root") or card["id"])
    return name if f"/models--{name.replace('/', '--')}/snapshots/" in root else root


def _pick(weights: dict[str, str], model: str | None, address: Address) -> Served:
    if model is None:
        if len(weights) > 1:
            names = printable(listed(list(weights)))
            raise InputError(f"{address} serves {names}. Name one with --model.")
        (model,) = weights
    # A server with one model may answer to any name.
    default = next(iter(weights.values())) if len(weights) == 1 else model
    return Served(model, weights.get(model, default))
