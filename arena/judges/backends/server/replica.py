"""One server: what it serves, what it supports, and one try at a question."""

import asyncio
import contextlib
import json
import logging
import math
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, NamedTuple

import aiohttp
from cachetools import LRUCache

from arena.core.errors import InputError, JudgeError, VerdictError, listed, printable
from arena.judges.backends.server import wire
from arena.judges.backends.server.address import Address
from arena.judges.backends.server.faults import (
    RefusedError,
    Response,
    SilentError,
    TransientError,
    UnreachableError,
    fault,
)
from arena.judges.vlm.chat import Question, Reply, spellings
from arena.judges.vlm.replies import holds_label, is_lead_in

log = logging.getLogger(__name__)

TEXT_TOKENS = 256  # Room for a verdict in words, where there are no log-probabilities.
LEAD_IN_TOKENS = 6  # Room for "**Image B", where there are.
_CONNECT_SECONDS = 5.0
_LOOKUP_SECONDS = 10.0
_FIRST_CALL_SECONDS = 5.0
_SECONDS_BETWEEN_WARNINGS = 60.0
_REMEMBERED_PICTURES = 4096
_LOSSES = {
    "prefill": "cannot continue a reply, so the rubric's prefill goes into the question",
    "temperature": "accepts no temperature, so it samples at its own",
    "logprobs": "gives no log-probabilities, so verdicts are read from its text and a win needs "
    "both orders",
}


class Served(NamedTuple):
    """The name to ask for, and the weights behind it where the server tells of another name."""

    model: str
    weights: str

    def __str__(self) -> str:
        return self.model if self.model == self.weights else f"{self.model} ({self.weights})"


class Replica:
    """Used on one event loop only. `load` and `resting_until` are for whoever picks replicas."""

    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.load = 0
        self.resting_until = 0.0
        self._not_before = 0.0
        self._rest = 0.0
        self._warned_at = -math.inf
        self._missed = False
        self._timeout = timeout
        self._session: aiohttp.ClientSession | None = None
        self._lookup = asyncio.Lock()
        self._asked = False
        self._first_call_over = asyncio.Event()
        self._base = address.bases[0]
        self._served: Served | None = None
        self._supported = set(wire.FEATURES)
        self._proven: set[str] = set()
        self._label_tokens = 1
        self._token_ids: dict[tuple[str, ...], list[int]] = {}
        self._held: LRUCache[str, bool] = LRUCache(_REMEMBERED_PICTURES)
        self._told: set[str] = set()

    async def identify(self, model: str | None) -> Served:
        """Find the API and its model. With a model named, a server need not list any."""
        cards: list[dict[str, Any]] = []
        for base in self.address.bases:
            response = await self._send(f"{base}/models", None, _LOOKUP_SECONDS)
            if cards := _model_cards(response):
                self._base = base
                break
            error = fault(response, self.address)
            if isinstance(error, TransientError) or (response.status == 401 and not model):
                raise error
        if not cards and not model:
            raise JudgeError(f"No list of models was found. {error}")
        if any(card.get("owned_by") == "vllm" for card in cards):
            await self._check_name(model, [card["id"] for card in cards])
        elif not await self._ids("A"):
            self._supported -= wire.VLLM_ONLY
        self._served = _pick(cards, model, self.address)
        return self._served

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Around each try: waits until the server may be asked, and notes how the try went."""
        first, self._asked = not self._asked, True
        self.load += 1
        try:
            if not (first or self._first_call_over.is_set()):
                # The first call finds out what the server supports, so that the rest need not.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._first_call_over.wait(), _FIRST_CALL_SECONDS)
            if (wait := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            yield
        except TransientError as error:
            self.rest(error)
            raise
        finally:
            self.load -= 1
            self._first_call_over.set()
        if self._rest and self.resting_until <= time.monotonic():
            if self._missed:
                log.info("%s answers again.", self.address)
            self._rest, self._missed = 0.0, False

    async def ask(self, question: Question, served: Served) -> Reply:
        """One try. Raises TransientError where another might do."""
        if self._served != served:
            await self._confirm(served)
        return await self._answer(question, served.model)

    def rest(self, error: TransientError) -> None:
        """Take no calls for a while, which grows with each failure in a row."""
        now = time.monotonic()
        if not self._rest and now - self._warned_at > _SECONDS_BETWEEN_WARNINGS:
            self._warned_at, self._missed = now, True
            log.warning("%s Trying again.", error)
        if self.resting_until <= now:
            self._rest = min(max(1.0, 2 * self._rest), 15.0)
        self._not_before = max(self._not_before, now + error.retry_after)
        self.resting_until = max(now + self._rest, self._not_before)

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def _check_name(self, model: str | None, names: list[str]) -> None:
        """Find a mistyped model name now, before a run is stored under it."""
        if model is not None and model not in names:
            body = wire.request_body(Question(("Hello",)), model, {"max_tokens"})
            response = await self._send(f"{self._base}/chat/completions", body, _LOOKUP_SECONDS)
            if response.status == 404:
                refusal = fault(response, self.address)
                raise JudgeError(f"{refusal} It serves {printable(listed(names))}.")

    async def _confirm(self, served: Served) -> None:
        """Check the model, also after an outage: the server may have come back with another."""
        async with self._lookup:
            if self._served is None:
                await self.identify(served.model)
        if self._served not in (None, served):
            raise JudgeError(
                printable(f"{self.address} serves {self._served}, not {served}. ")
                + "One judge needs one model: serve the same one everywhere, or add --panel."
            )

    async def _answer(self, question: Question, model: str) -> Reply:
        if not question.labels:
            return await self._negotiate(question, model)
        asked = replace(question, max_tokens=max(question.max_tokens, self._label_tokens))
        reply = await self._negotiate(asked, model)
        if reply.truncated and (needed := _tokens_needed(reply)) > asked.max_tokens:
            reply = await self._negotiate(replace(asked, max_tokens=needed), model)
            self._label_tokens = needed  # So that later calls take one request.
        elif reply.logprobs is not None:
            self._label_tokens = min(self._label_tokens, LEAD_IN_TOKENS)
        if reply.logprobs is None and reply.text:
            self._tell("logprobs")
        return reply

    async def _negotiate(self, question: Question, model: str) -> Reply:
        """Drop one optional feature after another until the server takes the request."""
        wanted = wire.features_for(question, self._supported)
        features = set(wanted)
        while (response := await self._post(question, model, features)).status != 200:
            error = fault(response, self.address, len(wire.pictures(question)))
            culprit = wire.blame(wire.error_message(response.body), features - self._proven)
            if not isinstance(error, RefusedError) or culprit is None:
                raise error
            features.remove(culprit)
        self._supported -= wanted - features
        self._proven |= features
        for feature in wire.features_for(question, ("prefill", "temperature")) - features:
            self._tell(feature)
        reply = wire.read_reply(response.body, question.labels)
        if reply is None:
            body = self.address.redact(response.body)[:2000]
            raise VerdictError(f"{self.address} sent something other than a chat completion.", body)
        return replace(reply, text=self.address.redact(reply.text, reply=True))

    async def _post(self, question: Question, model: str, features: set[str]) -> Response:
        """Leave out the bytes of pictures that the server has had; send them if it forgot."""
        if question.labels and "logprobs" not in features:
            question = replace(question, max_tokens=max(question.max_tokens, TEXT_TOKENS))
        ids = await self._label_ids(question.labels) if "logprob_token_ids" in features else []
        digests = [p.digest for p in wire.pictures(question)] if "uuid" in features else []
        held = {digest for digest in digests if self._held.get(digest)}

        async def post(held: set[str]) -> Response:
            body = wire.request_body(question, model, features, token_ids=ids, held=held)
            return await self._send(f"{self._base}/chat/completions", body, self._timeout)

        response = await post(held)
        if held and response.status not in (200, 429):
            for digest in held:
                self._held.pop(digest, None)
            if response.status < 500:  # Else the next try sends them, after its pause.
                response = await post(set())
        if response.status == 200:
            self._held.update(dict.fromkeys(digests, True))
        return response

    async def _label_ids(self, labels: tuple[str, ...]) -> list[int]:
        """The token of each spelling that has one. None at all, unless every label has one."""
        async with self._lookup:
            if labels not in self._token_ids:
                spelt = [[await self._ids(text) for text in spellings(label)] for label in labels]
                single = [{ids[0] for ids in each if len(ids) == 1} for each in spelt]
                self._token_ids[labels] = sorted(set().union(*single)) if all(single) else []
        return self._token_ids[labels]

    async def _ids(self, text: str) -> list[int]:
        """Empty where the server has no `/tokenize` of vLLM's kind."""
        body = [json.dumps({"prompt": text, "add_special_tokens": False}).encode()]
        url = f"{self._base.removesuffix('/v1')}/tokenize"
        response = await self._send(url, body, _LOOKUP_SECONDS)
        tokens = _field(response, "tokens")
        return tokens if all(isinstance(token, int) for token in tokens) else []

    async def _send(self, url: str, body: list[bytes] | None, seconds: float) -> Response:
        address = self.address
        length = {"Content-Length": str(sum(map(len, body)))} if body else {}
        if self._session is None:
            # Below uvicorn's 5 s, so that we never send on a connection that it is closing.
            connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
            self._session = aiohttp.ClientSession(connector=connector)
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                url + address.query,
                data=body and _stream(body),
                headers=address.headers() | length,
                proxy=address.proxy,
                allow_redirects=False,  # Images and keys go only where the user said.
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=_CONNECT_SECONDS),
            ) as answer:
                text = (await answer.read()).decode(errors="replace")
                passed_on = answer.status == 200 and '"error"' in text and wire.error_status(text)
                return Response(passed_on or answer.status, text, answer.headers)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = printable(address.redact(str(error) or type(error).__name__))
            self._served = None
            self._held.clear()
            if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                raise UnreachableError(f"{address} cannot be reached: {cause}.") from None
            if isinstance(error, TimeoutError):
                raise SilentError(f"{address} gave no reply in {seconds:g} s.") from None
            raise TransientError(f"{address} dropped the connection: {cause}.") from None

    def _tell(self, feature: str) -> None:
        if feature not in self._told:
            self._told.add(feature)
            log.warning("%s %s.", self.address, _LOSSES[feature])


async def _stream(pieces: list[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece


def _tokens_needed(reply: Reply) -> int:
    """How many tokens would have let this reply reach its label."""
    if reply.logprobs is None:
        return TEXT_TOKENS
    return LEAD_IN_TOKENS if not holds_label(reply.logprobs) and is_lead_in(reply.text) else 1


def _field(response: Response, name: str) -> list[Any]:
    """A list in a successful JSON response, or else an empty one."""
    try:
        value = json.loads(response.body)[name]
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    return value if response.status == 200 and isinstance(value, list) else []


def _model_cards(response: Response) -> list[dict[str, Any]]:
    cards = _field(response, "data")
    return [card for card in cards if isinstance(card, dict) and isinstance(card.get("id"), str)]


def _weights(card: dict[str, Any]) -> str:
    """Offline, vLLM reports a hub model's folder in the cache, which differs between machines."""
    name, root = str(card["id"]), str(card.get("root") or card["id"])
    return name if f"/models--{name.replace('/', '--')}/snapshots/" in root else root


def _pick(cards: list[dict[str, Any]], model: str | None, address: Address) -> Served:
    weights = {card["id"]: _weights(card) for card in cards}
    if model is None:
        if len(weights) > 1:
            names = printable(listed(list(weights)))
            raise InputError(f"{address} serves {names}. Name one with --model.")
        (model,) = weights
    # A server with one model may answer to any name.
    default = next(iter(weights.values())) if len(weights) == 1 else model
    return Served(model, weights.get(model, default))
