"""Getting one question answered by one server, in whatever form it accepts."""

import asyncio
import json
import logging
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cachetools import LRUCache

from arena.core.errors import JudgeError, VerdictError, printable
from arena.core.usage import NO_USAGE, Usage
from arena.judges.backends.server import checks, wire
from arena.judges.backends.server.address import Address
from arena.judges.backends.server.dialect import TEXT_TOKENS, Dialect
from arena.judges.backends.server.faults import RefusedError, Response, TooLongError, fault
from arena.judges.backends.server.link import Link, list_in
from arena.judges.backends.server.pace import Pace
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.chat import Question, Reply, spellings

log = logging.getLogger(__name__)

TIMEOUT = 600.0
LOOKUP_SECONDS = 10.0
_REMEMBERED_PICTURES = 4096
_SPARE_MISSES = 16  # A restart loses each picture once. More shows a server without a cache.
_HOPELESS_THOUGHTS = 3
_LOSSES = {
    "prefill": "cannot continue a reply, so the rubric's prefill goes into the question",
    "temperature": "accepts no temperature, so it samples at its own",
    "logprobs": "gives no log-probabilities, so verdicts are read from its text and a win needs "
    "both orders",
    "thought": "thinks before it answers, so verdicts are read from its text and a win needs both "
    "orders",
}


@dataclass
class _Attempt:
    """How a question is being put to one server."""

    question: Question
    dropped: set[str] = field(default_factory=set)
    unlimited: bool = False


@dataclass
class ChatCall:
    """One question, with all that its requests were billed and named as.

    counts_only: its prompt tokens are wanted, and not its answer.
    forms: by server, so that another try goes on where a rate limit stopped the last.
    has_turn: its next request has already waited for the server's pace.
    """

    question: Question
    model: str
    counts_only: bool = False
    usage: Usage = NO_USAGE
    cache_writes: int = 0
    names: set[str] = field(default_factory=set)
    forms: dict["Asking", _Attempt] = field(default_factory=dict)
    has_turn: bool = False


class Asking:
    """`base` and `is_vllm` are set once the server has been identified."""

    def __init__(self, address: Address, link: Link, pace: Pace, spec: JudgeSpec) -> None:
        self.base, self.is_vllm = address.bases[0], False
        self.dialect = Dialect(spec.max_tokens, address.provider)
        self.answered = False
        self.held: LRUCache[str, bool] = LRUCache(_REMEMBERED_PICTURES)
        self._address, self._link, self._pace = address, link, pace
        self._timeout = spec.timeout or TIMEOUT
        self._extra = json.loads(spec.extra_body or "{}")
        self._lookup = asyncio.Lock()
        self._token_ids: dict[tuple[str, ...], list[int]] = {}
        self._moves_pictures: bool | None = None
        self._spare_misses, self._lost_in_thought = _SPARE_MISSES, 0
        self._told: set[str] = set()

    async def answer(self, call: ChatCall) -> Reply:
        """Ask until the reply reaches its answer, or more room would not help."""
        question, dialect = call.question, self.dialect
        if self._lost_in_thought >= _HOPELESS_THOUGHTS:
            raise self._thought_error(JudgeError)
        if self.is_vllm:
            await self._check_template(question)
        reply, limit, features = await self._negotiate(call)
        if call.counts_only:
            return reply
        while least := dialect.retry(question, reply, limit, features):
            call.forms[self] = _Attempt(
                replace(question, max_tokens=max(question.max_tokens, least))
            )
            reply, limit, features = await self._negotiate(call)
        if reply.truncated and reply.thought and not reply.text.strip():
            self._lost_in_thought += not self.answered
            raise self._thought_error(VerdictError)
        self.answered = True
        for feature in wire.features_for(question, ("prefill", "temperature")) - features:
            self._tell(feature)
        if question.labels:
            dialect.remember(reply, limit)
            if reply.logprobs is None and reply.text:
                self._tell("thought" if reply.thought else "logprobs")
        return reply

    async def tokens(self, text: str) -> list[int]:
        """Empty where the server has no `/tokenize` of vLLM's kind."""
        body = {"prompt": text, "add_special_tokens": False}
        tokens = list_in(await self._tokenize(body), "tokens")
        return tokens if all(isinstance(token, int) for token in tokens) else []

    async def rendered(self, question: Question) -> list[str]:
        """The tokens that vLLM makes of a question, its pictures included. Empty if it fails."""
        features = wire.features_for(question, {"prefill", "chat_template_kwargs"})
        extra = {"return_token_strs": True} | self._extra
        body = wire.request_body(question, None, features, extra=extra)
        return [str(token) for token in list_in(await self._tokenize(body), "token_strs")]

    async def _negotiate(self, call: ChatCall) -> tuple[Reply, int, set[str]]:
        """Change the request's form until the server takes it."""
        dialect, form = self.dialect, call.forms.setdefault(self, _Attempt(call.question))
        while True:
            features = dialect.features(form.question) - form.dropped
            limit = wire.NO_LIMIT if form.unlimited else dialect.limit(form.question, features)
            if not call.has_turn:  # A rate limit counts every request, and not every try.
                await self._pace.turn()
            call.has_turn = False
            response = await self._post(form.question, call.model, features, limit)
            if response.status == 200:
                dialect.supported -= form.dropped
                dialect.proven |= wire.sent(features)
                return self._read(call, response), limit, features
            self._reform(form, response, features, limit)

    def _reform(self, form: _Attempt, refusal: Response, features: set[str], limit: int) -> None:
        """Change what the server refused, or raise its error if no change would help."""
        dialect, message = self.dialect, wire.error_message(refusal.body)
        if refusal.status == 400 and dialect.wants_more_tokens(message, limit):
            return
        error = fault(refusal, self._address, len(wire.pictures(form.question)), self.answered)
        raised = not dialect.max_tokens and limit > max(form.question.max_tokens, TEXT_TOKENS)
        if isinstance(error, TooLongError) and raised and not form.unlimited:
            form.unlimited = True  # The server then allows whatever its context has left.
            return
        culprit = wire.blame(message, features - dialect.proven, guess=not self._address.provider)
        if not isinstance(error, RefusedError) or culprit is None:
            raise error
        form.dropped.add(culprit)

    def _read(self, call: ChatCall, response: Response) -> Reply:
        question = call.question
        in_thought = self.dialect.opens_thought and not question.prefill
        completion = wire.read_completion(response.body, question.labels, in_thought=in_thought)
        if completion is None:
            body = self._address.redact(response.body)[:2000]
            raise VerdictError(
                f"{self._address} sent something other than a chat completion.", body
            )
        reply, name, refused, cache_writes = completion
        call.usage += reply.usage
        call.cache_writes += cache_writes
        call.names.update(filter(None, [name]))
        text = self._address.redact(reply.text, reply=True)
        if refused:
            raise VerdictError(f"{self._address} refused to answer, or filtered its reply.", text)
        # Behind a gateway, Claude's thought shows only as more tokens than its text can hold.
        unseen = reply.usage.completion_tokens > TEXT_TOKENS + len(text.encode()) / 3
        thought = reply.thought or (reply.truncated and unseen and not self.is_vllm)
        return replace(reply, text=text, thought=thought)

    async def _post(
        self, question: Question, model: str, features: set[str], limit: int
    ) -> Response:
        """Leave out the bytes of pictures that the server has had. Send them if it forgot."""
        ids = await self._label_ids(question.labels) if "logprob_token_ids" in features else []
        digests = [p.digest for p in wire.pictures(question)] if "uuid" in features else []
        held = {digest for digest in digests if self.held.get(digest)}
        body = partial(wire.request_body, question, model, features, limit, ids, extra=self._extra)
        post = partial(self._link.send, f"{self.base}/chat/completions", seconds=self._timeout)
        response = await post(body(held=held))
        if held and response.status == 200:
            self._spare_misses = _SPARE_MISSES
        elif held and response.status != 429:
            for digest in held:
                self.held.pop(digest, None)
            if response.status < 500:  # Else the next try sends them, after its pause.
                response = await post(body())
                self._spare_misses -= response.status == 200
                if self._spare_misses < 0:
                    self.dialect.supported.discard("uuid")
        if response.status == 200:
            self.held.update(dict.fromkeys(digests, True))
        return response

    async def _label_ids(self, labels: tuple[str, ...]) -> list[int]:
        """The token of each spelling that has one. None at all, unless every label has one."""
        async with self._lookup:
            if labels not in self._token_ids:
                spelt = [[await self.tokens(text) for text in spellings(label)] for label in labels]
                single = [{ids[0] for ids in each if len(ids) == 1} for each in spelt]
                self._token_ids[labels] = sorted(set().union(*single)) if all(single) else []
        return self._token_ids[labels]

    async def _tokenize(self, body: dict[str, Any]) -> Response:
        return await self._link.send(
            f"{self.base.removesuffix('/v1')}/tokenize", body, self._timeout
        )

    async def _check_template(self, question: Question) -> None:
        """See once what vLLM's chat template makes of a message."""
        async with self._lookup:
            if self._moves_pictures is None:
                rendered = "".join(await self.rendered(checks.placement_probe()))
                self._moves_pictures = checks.moves_pictures(rendered)
                self.dialect.opens_thought = rendered.rfind("<think>") > rendered.rfind("</think>")
        if self._moves_pictures and checks.labels_pictures(question):
            raise JudgeError(
                f"{self._address} moves every image to the front of the message, away from its "
                "label. Start vLLM with --interleave-mm-strings."
            )

    def _thought_error(self, kind: type[JudgeError]) -> JudgeError:
        advice = "Raise --max-tokens, or ask" if self.dialect.max_tokens else "Ask"
        return kind(
            printable(f"The model at {self._address} spent its whole reply on thought. ")
            + f"{advice} for less reasoning with --extra-body, or use a model that does not think."
        )

    def _tell(self, feature: str) -> None:
        if feature not in self._told:
            self._told.add(feature)
            log.warning("%s %s.", self._address, _LOSSES[feature])
