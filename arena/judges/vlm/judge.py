"""A vision-language model as a judge: a rubric, a protocol, and any `Chat`."""

import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from arena.core import images
from arena.core.content import Output, Part, Prompt
from arena.core.errors import InputError, VerdictError
from arena.core.images import Picture
from arena.core.verdicts import Verdict
from arena.judges.protocol import BaseJudge, PointwiseJudge
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.chat import Chat, Question, Reply
from arena.judges.vlm.replies import read_logprobs, read_text
from arena.judges.vlm.rubric import Rubric

log = logging.getLogger(__name__)

VOTING_TEMPERATURE = 1.0  # Votes are samples of the model's own distribution.

# The first character of whatever a tokenizer might take for a special token: <image>, <|im_end|>,
# </s>, [INST], [gMASK]. No list is complete for every model, so the shape is matched.
_TOKEN_START = re.compile(
    r"<(?!\u200b)(?=[|\uff5c]|[^\s<>]{1,64}>)|\[(?=/?[a-z]?[A-Z][A-Z_]{2,30}\])|\u25c1(?=/?\w)"
)
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def harmless(text: str) -> str:
    """Break special tokens with a zero-width space, which leaves the text readable."""
    return _TOKEN_START.sub("\\g<0>\u200b", _SURROGATE.sub("\ufffd", text))


def show(parts: Sequence[Part], *, max_side: int, frames: int) -> tuple[str | Picture, ...]:
    """What a model is given of these parts. Blocking. Blank text goes: some servers refuse it."""
    shown: list[str | Picture] = []
    for part in parts:
        if isinstance(part, str):
            if part.strip():
                shown.append(harmless(part))
        elif part.kind == "video":
            from arena.core import video

            shown.extend(video.frames(part, frames, max_side))
        else:
            shown.append(images.picture(part, max_side))
    return tuple(shown)


class VlmJudge(BaseJudge):
    """The pairwise protocol, which the other two vary."""

    def __init__(self, chat: Chat, rubric: Rubric, protocol: str, spec: JudgeSpec) -> None:
        self._chat = chat
        self._form = rubric.forms[protocol]
        self._sizes = {
            "max_side": spec.max_side or rubric.max_side,
            "frames": spec.frames or rubric.frames,
        }
        sampling = VOTING_TEMPERATURE if spec.votes > 1 else 0.0
        self._temperature = sampling if spec.temperature is None else float(spec.temperature)
        self._votes_repeat = spec.votes > 1 and protocol != "reasoned"
        self.name = f"{chat.model} ({rubric.name}, {protocol})"
        self.concurrency = chat.concurrency
        self.calls_per_verdict = 2 if self._form.conclusion else 1
        self.settings = {
            "model": chat.model,
            **chat.settings,
            "protocol": protocol,
            "rubric": asdict(self._form),
            "temperature": self._temperature,
            "encoding": images.ENCODING,
            **self._sizes,
        }

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        return await self._choose(await self._question(prompt, {"first": first, "second": second}))

    def close(self) -> None:
        self._chat.close()

    async def _question(self, prompt: Prompt, outputs: Mapping[str, Output]) -> Question:
        form = self._form
        content = await asyncio.to_thread(show, form.fill(prompt, outputs), **self._sizes)
        return Question(
            content, form.prefill, form.labels, form.max_tokens, self._temperature, prompt.digest
        )

    async def _choose(self, question: Question) -> Verdict:
        """The verdict of the reply's first token or, without log-probabilities, of its text."""
        reply = await self._chat.ask(question)
        if reply.logprobs is not None:
            if self._votes_repeat:
                self._votes_repeat = False
                log.warning(
                    "This judge gives log-probabilities, which are the same at every vote. "
                    "--votes adds something only with --protocol reasoned."
                )
            return _verdict(read_logprobs(reply, self._form.labels), True, reply)
        sign = read_text(reply.text, self._form.labels, truncated=reply.truncated)
        return _verdict(sign, False, reply)


class _Pointwise(PointwiseJudge, VlmJudge):
    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        return await self._choose(await self._question(prompt, {"output": output}))


class _Reasoned(VlmJudge):
    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        question = await self._question(prompt, {"first": first, "second": second})
        reply = await self._chat.ask(replace(question, labels=()))
        reply = replace(reply, text=question.prefill + reply.text)
        if self._form.conclusion:
            return await self._conclude(question, reply)
        if reply.truncated:
            raise VerdictError(
                f"The rationale was cut off at {question.max_tokens} tokens. If most are, raise "
                "`max_tokens` in the rubric.",
                reply.text,
            )
        return _verdict(read_text(reply.text, self._form.labels), False, reply)

    async def _conclude(self, question: Question, rationale: Reply) -> Verdict:
        """Put the closing words in the mouth of a model that cannot keep to a format."""
        said = f"{rationale.text.rstrip()}\n{self._form.conclusion}"
        verdict = await self._choose(replace(question, prefill=harmless(said), max_tokens=1))
        return replace(
            verdict,
            reply=said + verdict.reply,
            prompt_tokens=verdict.prompt_tokens + rationale.prompt_tokens,
            completion_tokens=verdict.completion_tokens + rationale.completion_tokens,
        )


def vlm_judge(chat: Chat, rubric: Rubric, protocol: str | None, spec: JudgeSpec) -> VlmJudge:
    """The judge for one rubric. Without a protocol: pairwise, or else the one that it has."""
    protocol = protocol or next(iter(rubric.forms))
    if protocol not in rubric.forms:
        raise InputError(
            f"Rubric {rubric.name} has no [{protocol}] table. Add one, or use --protocol "
            f"{' or '.join(rubric.forms)}."
        )
    kind = {"pairwise": VlmJudge, "reasoned": _Reasoned, "pointwise": _Pointwise}[protocol]
    return kind(chat, rubric, protocol, spec)


def _verdict(log_odds: float, soft: bool, reply: Reply) -> Verdict:
    return Verdict(float(log_odds), soft, reply.text, reply.prompt_tokens, reply.completion_tokens)
