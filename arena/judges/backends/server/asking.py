"""Getting one question answered by one server, in whatever form it accepts."""

import asyncio
import json
import logging
from dataclasses import dataclass, field, replace
from functools import partial

from cachetools import LRUCache

from arena.core.errors import JudgeError, VerdictError, printable
from arena.core.usage import NO_USAGE, Usage
from arena.judges.backends.server import checks, wire
from arena.judges.backends.server.address import Address
from arena.judges.backends.server.dialect import TEXT_TOKENS, Dialect
from arena.judges.backends.server.faults import (
    RateLimitError,
    RefusedError,
    Response,
    TooLongError,
    TransientError,
    fault,
)
from arena.judges.backends.server.link import Link, list_in
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.chat import Question, Reply, spellings

log = logging.getLogger(__name__)

TIMEOUT = 600.0
LOOKUP_SECONDS = 10.0
_REMEMBERED_PICTURES = 4096
_SPARE_MISSES = (
    16  # A restart loses every picture once. More than that is a server without a cache.
)
_HOPELESS_THOUGHTS = 3
_MOST_WAITS = 20
_LOSSES = {
    "prefill": "cannot continue a reply, so the rubric's prefill goes into the question",
    "temperature": "accepts no temperature, so it samples at its own",
    "logprobs": "gives no log-probabilities, so verdicts are read from its text and a win needs "
    "both orders",
    "thought": "thinks before it answers, so verdicts are read from its text and a win needs both "
    "orders",
}


@dataclass
class Call:
    """One question to one model, with all that its requests were billed and named as."""

    question: Question
    model: str
    usage: Usage = NO_USAGE
    names: set[str] = field(default_factory=set)
    under_way: bool = False  # This try has had a request that was not rate-limited.


class Asking:
    """`base` and `is_vllm` are set once the server has been identified."""

    def __init__(self, address: Address, link: Link, spec: JudgeSpec) -> None:
        self.base, self.is_vllm, self.hosted = address.bases[0], False, False
        self.dialect = Dialect(spec.max_tokens)
        self.answered = False
        self.held: LRUCache[str, bool] = LRUCache(_REMEMBERED_PICTURES)
        self._address, self._link = address, link
        self._timeout = spec.timeout or TIMEOUT
        self._extra = json.loads(spec.extra_body or "{}")
        self._input = checks.InputCheck()
        self._lookup = asyncio.Lock()
        self._token_ids: dict[tuple[str, ...], list[int]] = {}
        self._moves_pictures: bool | None = None
        self._spare_misses, self._lost_in_thought = _SPARE_MISSES, 0
        self._told: set[str] = set()

    async def answer(self, call: Call) -> Reply:
        """Ask until the reply reaches its answer, or more room would not help."""
        question, dialect, call.under_way = call.question, self.dialect, False
        if self._lost_in_thought >= _HOPELESS_THOUGHTS:
            raise self._thought_error(JudgeError)
        if self.is_vllm:
            await self._check_template(question)
        reply, limit, features = await self._negotiate(call, question)
        while least := dialect.retry(question, reply, limit, features):
            asked = replace(question, max_tokens=max(question.max_tokens, least))
            reply, limit, features = await self._negotiate(call, asked)
        if reply.truncated and reply.thought and not reply.text.strip():
            self._lost_in_thought += not self.answered
            raise self._thought_error(VerdictError)
        self.answered = True
        if not self.is_vllm:  # It refuses what does not fit.
            await self._check_input(call, reply)
        for feature in wire.features_for(question, ("prefill", "temperature")) - features:
            self._tell(feature)
        if question.labels:
            dialect.remember(reply, limit)
            if reply.logprobs is None and reply.text:
                self._tell("thought" if reply.thought else "logprobs")
        return reply

    async def tokens(self, text: str) -> list[int]:
        """Empty where the server has no `/tokenize` of vLLM's kind."""
        body = json.dumps({"prompt": text, "add_special_tokens": False}).encode()
        tokens = list_in(await self._tokenize([body]), "tokens")
        return tokens if all(isinstance(token, int) for token in tokens) else []

    async def rendered(self, question: Question) -> list[str]:
        """The tokens that vLLM makes of a question, its pictures included. Empty if it fails."""
        features = wire.features_for(question, {"prefill", "chat_template_kwargs"})
        extra = {"return_token_strs": True} | self._extra
        body = wire.request_body(question, None, features, None, extra=extra)
        return [str(token) for token in list_in(await self._tokenize(body), "token_strs")]

    async def _negotiate(self, call: Call, question: Question) -> tuple[Reply, int, set[str]]:
        """Drop one optional feature after another until the server takes the request."""
        dialect, dropped, unlimited, waits = self.dialect, set[str](), False, 0
        while True:
            features = dialect.features(question) - dropped
            limit = dialect.limit(question, features)
            response = await self._post(
                question, call.model, features, None if unlimited else limit
            )
            call.under_way |= response.status != 429
            if response.status == 200:
                break
            message = wire.error_message(response.body)
            error = fault(response, self._address, len(wire.pictures(question)), self.answered)
            if isinstance(error, RateLimitError) and call.under_way and waits < _MOST_WAITS:
                waits += 1  # Another try would start over, and meet the limit at the same step.
                await asyncio.sleep(max(error.retry_after, waits / 4))
                continue
            if response.status == 400 and dialect.wants_more_tokens(message, limit):
                continue
            raised = not dialect.max_tokens and limit > max(question.max_tokens, TEXT_TOKENS)
            if isinstance(error, TooLongError) and raised and not unlimited:
                unlimited = True  # The server then allows whatever its context has left.
                continue
            culprit = wire.blame(message, features - dialect.proven)
            if not isinstance(error, RefusedError) or culprit is None:
                raise error
            dropped.add(culprit)
        dialect.supported -= dropped
        dialect.proven |= wire.sent(features)
        return self._read(call, question, response), wire.NO_LIMIT if unlimited else limit, features

    def _read(self, call: Call, question: Question, response: Response) -> Reply:
        in_thought = self.dialect.opens_thought and not question.prefill
        completion = wire.read_completion(response.body, question.labels, in_thought=in_thought)
        if completion is None:
            body = self._address.redact(response.body)[:2000]
            raise VerdictError(
                f"{self._address} sent something other than a chat completion.", body
            )
        reply, name, refused = completion
        call.usage += reply.usage
        call.names.update(filter(None, [name]))
        text = self._address.redact(reply.text, reply=True)
        if refused:
            raise VerdictError(f"{self._address} refused to answer, or filtered its reply.", text)
        return replace(reply, text=text)

    async def _post(
        self, question: Question, model: str, features: set[str], limit: int | None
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

    async def _tokenize(self, body: list[bytes]) -> Response:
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

    async def _check_input(self, call: Call, reply: Reply) -> None:
        async def count(question: Question) -> int | None:
            try:
                reply, *_ = await self._negotiate(call, replace(question, max_tokens=1))
            except RateLimitError:
                raise
            except (VerdictError, TransientError):
                return None
            return reply.usage.prompt_tokens

        tokens = reply.usage.prompt_tokens
        if lost := await self._input.lost(call.question, tokens, count, hosted=self.hosted):
            raise JudgeError(
                f"{self._address} silently dropped {lost}: it counts {tokens:,} tokens with or "
                "without that part. Serve a vision model with a longer context (for Ollama, set "
                "OLLAMA_CONTEXT_LENGTH), or lower --max-side or --frames."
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
