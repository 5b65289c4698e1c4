"""A vision-language model as a judge: a rubric, a protocol, and any `Chat`."""

import asyncio
import json
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from arena.core import images, video
from arena.core.content import Dataset, Output, Part, Prompt, Task
from arena.core.errors import InputError, VerdictError
from arena.core.findings import Finding
from arena.core.images import Picture
from arena.core.usage import FREE, Usage
from arena.core.verdicts import Verdict, with_usage
from arena.judges.interface import BaseJudge, Precedent
from arena.judges.spec import JudgeSpec, read_options
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Chat, Question, Reply
from arena.judges.vlm.replies import BLIND, THOUGHT_END, is_blind, read_verdict, split_thought
from arena.judges.vlm.rubric import Rubric, column_text, missing_column, stored_rubric
from arena.judges.vlm.tokens import guess_tokens

log = logging.getLogger(__name__)

VOTING_TEMPERATURE = 1.0  # Votes are samples of the model's own distribution.
_RATIONALE_TOKENS = 200  # What a few sentences on each criterion come to.

# The first character of whatever a tokenizer might take for a special token: <image>, <|im_end|>,
# </s>, [INST], [gMASK]. No list is complete for every model, so the shape is matched.
_TOKEN_START = re.compile(
    r"<(?!\u200b)(?=[|\uff5c]|[^\s<>]{1,64}>)|\[(?=/?[a-z]?[A-Z][A-Z_]{2,30}\])|\u25c1(?=/?\w)"
)
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def harmless(text: str) -> str:
    """Break special tokens with a zero-width space, which leaves the text readable."""
    return _TOKEN_START.sub("\\g<0>\u200b", _SURROGATE.sub("\ufffd", text))


def show(
    parts: Sequence[Part], outputs: Sequence[Output] = (), *, max_side: int, frames: int
) -> tuple[str | Picture, ...]:
    """The parts as a model gets them. Blocking. Blank text is dropped: some servers refuse it.

    Clips of `outputs` show their flicker, if they have any. Input clips are not searched for it.
    """
    shown: list[str | Picture] = []
    for part in parts:
        if isinstance(part, str):
            if part.strip():
                shown.append(harmless(part))
        elif part.kind == "video":
            judged = any(part in output.media for output in outputs)
            shown.extend(
                video.frames(part, frames, max_side, video.flicker(part) if judged else b"")
            )
        else:
            shown.append(images.picture(part, max_side))
    return tuple(shown)


def _without_trace(output: Output) -> Output:
    """Its text from the end of its `<think>` block on, and all of its media."""
    parts = output.parts
    for place, part in enumerate(parts):
        if isinstance(part, str) and THOUGHT_END.search(part):
            answer = split_thought(part)[1]
            if answer != part:  # Else the tag is only quoted.
                media = [earlier for earlier in parts[:place] if not isinstance(earlier, str)]
                return replace(output, parts=(*media, answer.lstrip(), *parts[place + 1 :]))
    return output


class VlmJudge(BaseJudge):
    """One rubric, asked by one protocol."""

    def __init__(self, chat: Chat, rubric: Rubric, protocol: str, spec: JudgeSpec) -> None:
        self._chat, self._spec = chat, spec
        self._form = rubric.form(protocol)
        self._columns = self._form.columns
        self._sizes = {
            "max_side": spec.max_side or rubric.max_side,
            "frames": spec.frames or rubric.frames,
        }
        sampling = VOTING_TEMPERATURE if spec.votes > 1 else 0.0
        self._temperature = sampling if spec.temperature is None else float(spec.temperature)
        self.pointwise, self._reasons = protocol == "pointwise", protocol == "reasoned"
        self._max_tokens = (self._reasons and spec.max_tokens) or self._form.max_tokens
        self._votes_repeat = spec.votes > 1 and not self._reasons
        self.name, self.rubric = f"{chat.model} ({rubric.name}, {protocol})", rubric.name
        self.concurrency, self.price = chat.concurrency, chat.price
        self.calls_per_verdict = 2 if self._form.conclusion else 1
        self.settings = {
            "model": chat.model,
            **chat.settings,
            "protocol": protocol,
            "rubric": asdict(self._form),
            "temperature": self._temperature,
            "encoding": images.ENCODING,
            **self._sizes,
            **({"max_tokens": spec.max_tokens} if spec.max_tokens else {}),
        }

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        if self.pointwise:
            return await super().compare(prompt, first, second)
        question = await self._question(prompt, (first, second))
        if self._reasons:
            return await self._reason(question)
        return self._read(await self._chat.ask(question))

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        return self._read(await self._chat.ask(await self._question(prompt, (output,))))

    def by_rubric(self, task: Task, like: Precedent | None = None) -> list[BaseJudge]:
        """Naming the board's own rubric, to build on its verdicts, keeps its criteria."""
        if not (like and like.exact and like.criteria):
            return [self]
        *criteria, whole = judges_as_stored(self._chat, like, self._spec)
        return [*criteria, self] if whole.fingerprint == self.fingerprint else [self]

    def check(self, prompts: Sequence[Prompt]) -> None:
        for name in self._columns:
            if prompts and not any(column_text(prompt, name) for prompt in prompts):
                raise missing_column(name, prompts[0])
        if self._edits and prompts and not any(prompt.media for prompt in prompts):
            raise InputError(
                f"The rubric {self.rubric} compares edits with their source, and no prompt has "
                "one. Name the column of source images with --columns inputs=COLUMN."
            )

    def covers(self, prompt: Prompt, output: Output) -> bool:
        return all(column_text(prompt, name) for name in self._columns)

    def annotation(self, prompt: Prompt, output: Output) -> str:
        """The columns that the rubric shows, since a prompt's hash leaves its columns out.

        A clip that flickers is shown by other frames, and a text without its reasoning trace, so
        their verdicts are stored apart from any on the output as it is.
        """
        read = json.dumps([column_text(prompt, c) for c in self._columns]) if self._columns else ""
        if _without_trace(output) is not output:
            read += "answer"
        return f"{read}flicker" if any(map(video.flicker, output.media)) else read

    @property
    def plain_on_pictures(self) -> bool:
        return not self._columns

    def build(self) -> dict[str, str]:
        return self._chat.build()

    def findings(self, dataset: Dataset) -> tuple[Finding, ...]:
        findings = []
        outputs = dataset.outputs.values()
        if embedded.is_small(self._chat.settings.get("weights", self._chat.model)):
            message = (
                f"The judge, {self._chat.model}, is a very small model that agrees poorly with "
                "people. Do not decide anything by its verdicts."
            )
            findings.append(Finding("weak_judge", None, len(outputs), message, undermines=True))
        if self._edits and (bare := sum(not prompt.media for prompt in dataset.prompts)):
            message = (
                f"{bare:,} of {len(dataset.prompts):,} prompts have no source image, but the "
                f"rubric {self.rubric} judged them as edits. Tip: Judge them apart, or choose "
                "--rubric."
            )
            findings.append(Finding("no_source", None, bare, message))
        return tuple(findings)

    def guess(self, prompt: Prompt, shown: Sequence[Output]) -> Usage:
        read = guess_tokens(self._chat.model, self._message(prompt, shown), **self._sizes)
        written = min(self._max_tokens, _RATIONALE_TOKENS)
        return (self.price or FREE).charged(Usage(self._read_in_all(read), written))

    def operations(self, prompt: Prompt, shown: Sequence[Output]) -> float:
        media = [*prompt.media, *(each for output in shown for each in output.media)]
        pictures = sum(self._sizes["frames"] if each.kind == "video" else 1 for each in media)
        return self._chat.operations(pictures, self.guess(prompt, shown).prompt_tokens)

    async def count_tokens(self, prompt: Prompt, shown: Sequence[Output]) -> int | None:
        count = await self._chat.count_tokens(await self._question(prompt, shown))
        return count and self._read_in_all(count)

    def close(self) -> None:
        self._chat.close()

    @property
    def _edits(self) -> bool:
        return self.rubric in ("edit", "small-edit") and "{inputs}" in self._form.template

    def _read_in_all(self, tokens: int) -> int:
        """A conclusion's call reads the question again, and the rationale."""
        again = tokens + min(self._max_tokens, _RATIONALE_TOKENS)
        return tokens + again if self._form.conclusion else tokens

    def _message(self, prompt: Prompt, shown: Sequence[Output]) -> list[Part]:
        places = ("output",) if self.pointwise else ("first", "second")
        return self._form.fill(prompt, dict(zip(places, map(_without_trace, shown), strict=True)))

    async def _question(self, prompt: Prompt, shown: Sequence[Output]) -> Question:
        form = self._form
        content = await asyncio.to_thread(show, self._message(prompt, shown), shown, **self._sizes)
        return Question(
            content, form.prefill, form.labels, self._max_tokens, self._temperature, prompt.digest
        )

    async def _reason(self, question: Question) -> Verdict:
        """Ask for a rationale, and then for what follows the rubric's `conclusion`, if any."""
        rationale = await self._chat.ask(replace(question, labels=()))
        said = question.prefill + rationale.text
        if not self._form.conclusion:
            if rationale.truncated:
                cause = "The rationale was cut off. Raise --max-tokens, or the rubric's max_tokens."
                raise VerdictError(cause, said, rationale.usage)
            return self._read(replace(rationale, text=said))
        if is_blind(said):
            raise VerdictError(BLIND, said, rationale.usage)
        said = f"{said.rstrip()}\n{self._form.conclusion}"
        try:
            last = await self._chat.ask(replace(question, prefill=harmless(said), max_tokens=1))
        except VerdictError as error:
            raise VerdictError(str(error), said, rationale.usage + error.usage) from None
        return self._read(replace(last, usage=rationale.usage + last.usage), before=said)

    def _read(self, reply: Reply, before: str = "") -> Verdict:
        try:
            log_odds, soft = read_verdict(reply, self._form.labels)
        except VerdictError as error:
            raise VerdictError(str(error), before + reply.text, reply.usage) from None
        if soft and self._votes_repeat:
            self._votes_repeat = False
            log.warning(
                "This judge gives log-probabilities, which are the same at every vote. "
                "--votes adds something only with --protocol reasoned."
            )
        return with_usage(Verdict(log_odds, soft, before + reply.text), reply.usage)


def judges_as_stored(chat: Chat, like: Precedent, spec: JudgeSpec) -> list[BaseJudge]:
    """Each with its stored words and options, but for the options that `spec` sets."""

    def judge(name: str, settings: Mapping[str, Any]) -> BaseJudge:
        stored = {option: settings.get(option) for option in ("temperature", "max_tokens")}
        options = read_options(stored, "The stored judge's {}".format) | spec.given()
        return vlm_judge(chat, stored_rubric(name, settings), None, replace(spec, **options))

    return [judge(*each) for each in (*like.criteria.items(), (like.rubric, like.settings))]


def vlm_judge(chat: Chat, rubric: Rubric, protocol: str | None, spec: JudgeSpec) -> VlmJudge:
    """The judge for one rubric. Without a protocol, the first that the rubric has is used."""
    protocol = protocol or next(iter(rubric.forms))
    if protocol not in rubric.forms:
        raise InputError(
            f"Rubric {rubric.name} has no [{protocol}] table. Give --rubric a file with one, or "
            f"use --protocol {' or '.join(rubric.forms)}."
        )
    return VlmJudge(chat, rubric, protocol, spec)
