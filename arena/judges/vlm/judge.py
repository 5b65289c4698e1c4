"""A vision-language model as a judge: a rubric, a protocol, and any `Chat`."""

import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import get_args

from arena.core import images
from arena.core.content import Output, Part, Prompt, Task
from arena.core.errors import InputError, VerdictError
from arena.core.images import Picture
from arena.core.verdicts import Verdict, with_usage
from arena.judges.interface import BaseJudge
from arena.judges.spec import JudgeSpec
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Chat, Question, Reply
from arena.judges.vlm.replies import read_logprobs, read_text
from arena.judges.vlm.rubric import Rubric, load_rubric, task_of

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
    """The parts as a model gets them. Blocking. Blank text is dropped: some servers refuse it."""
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
    """One rubric, asked by one protocol."""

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
        self.pointwise, self._reasons = protocol == "pointwise", protocol == "reasoned"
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
        if self.pointwise:
            return await super().compare(prompt, first, second)
        return await self._ask(prompt, {"first": first, "second": second})

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        return await self._ask(prompt, {"output": output})

    def close(self) -> None:
        self._chat.close()

    async def _ask(self, prompt: Prompt, outputs: Mapping[str, Output]) -> Verdict:
        form = self._form
        content = await asyncio.to_thread(show, form.fill(prompt, outputs), **self._sizes)
        question = Question(
            content, form.prefill, form.labels, form.max_tokens, self._temperature, prompt.digest
        )
        if self._reasons:
            return await self._reason(question)
        return self._read(await self._chat.ask(question))

    async def _reason(self, question: Question) -> Verdict:
        """Ask for a rationale, and then for what follows the rubric's `conclusion`, if any."""
        rationale = await self._chat.ask(replace(question, labels=()))
        said = question.prefill + rationale.text
        if self._form.conclusion:
            said = f"{said.rstrip()}\n{self._form.conclusion}"
            last = await self._chat.ask(replace(question, prefill=harmless(said), max_tokens=1))
            return self._read(replace(last, usage=rationale.usage + last.usage), before=said)
        if rationale.truncated:
            raise VerdictError(
                f"The rationale was cut off at {question.max_tokens} tokens. If most are, raise "
                "`max_tokens` in the rubric.",
                said,
                rationale.usage,
            )
        return self._read(replace(rationale, text=said))

    def _read(self, reply: Reply, before: str = "") -> Verdict:
        """The verdict of the reply's first token or, without log-probabilities, of its text."""
        labels, soft = self._form.labels, reply.logprobs is not None
        if soft and self._votes_repeat:
            self._votes_repeat = False
            log.warning(
                "This judge gives log-probabilities, which are the same at every vote. "
                "--votes adds something only with --protocol reasoned."
            )
        try:
            if soft:
                log_odds = read_logprobs(reply, labels)
            else:
                log_odds = float(read_text(reply.text, labels, truncated=reply.truncated))
        except VerdictError as error:
            raise VerdictError(str(error), before + reply.text, reply.usage) from None
        return with_usage(Verdict(log_odds, soft, before + reply.text), reply.usage)


class AnyTaskJudge(BaseJudge):
    """A VLM that picks the rubric of each call from its content."""

    def __init__(self, chat: Chat, spec: JudgeSpec) -> None:
        self._chat = chat
        self._judges = {task: _judge_for(task, chat, spec) for task in get_args(Task)}
        self.name = chat.model
        self.concurrency = chat.concurrency
        fingerprints = {task: judge.fingerprint for task, judge in self._judges.items()}
        self.settings = {"model": chat.model, "tasks": fingerprints}

    def for_task(self, task: Task) -> BaseJudge:
        return self._judges[task]

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        judge = self.for_task(task_of([prompt], [first, second]))
        return await judge.compare(prompt, first, second)

    def close(self) -> None:
        self._chat.close()


def vlm_judge(chat: Chat, rubric: Rubric, protocol: str | None, spec: JudgeSpec) -> VlmJudge:
    """The judge for one rubric. Without a protocol, the first that the rubric has is used."""
    protocol = protocol or next(iter(rubric.forms))
    if protocol not in rubric.forms:
        raise InputError(
            f"Rubric {rubric.name} has no [{protocol}] table. Add one, or use --protocol "
            f"{' or '.join(rubric.forms)}."
        )
    return VlmJudge(chat, rubric, protocol, spec)


def _judge_for(task: Task, chat: Chat, spec: JudgeSpec) -> VlmJudge:
    """A small model gets the rubric that measured best for it, and any other the task's own."""
    if measured := embedded.defaults(chat.model, task):
        rubric, protocol = load_rubric(measured[0]), spec.protocol or measured[1]
        if protocol in rubric.forms:
            return vlm_judge(chat, rubric, protocol, spec)
    return vlm_judge(chat, load_rubric(task), spec.protocol, spec)
