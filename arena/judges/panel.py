"""Several judges as one."""

import asyncio
import copy
import json
import math
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

from arena.core.content import Dataset, Output, Prompt, Task
from arena.core.errors import InputError, VerdictError
from arena.core.findings import Finding
from arena.core.usage import NO_USAGE
from arena.core.verdicts import Verdict, usage_of, with_usage
from arena.judges.interface import BaseJudge, Precedent, adapt

T = TypeVar("T")

# The most that one member's verdict counts for, in log-odds: 95%. A bare win counts this much.
FULL_SAY = 3.0


class Composite(BaseJudge):
    """A judge whose `combine` makes one verdict from those of its members.

    A referee asks each member through that member's own ledger, so nothing is asked twice. If any
    member fails the verdict fails, since that of the others would be another judge's.
    """

    def __init__(self, members: Iterable[object]) -> None:
        self.members = tuple(map(adapt, members))
        self._by_fingerprint = sorted(self.members, key=lambda member: member.fingerprint)
        self.concurrency = min(member.concurrency for member in self.members)
        self.calls_per_verdict = sum(member.calls_per_verdict for member in self.members)
        self.settings = self._settings()

    def of_members(self, members: Iterable[BaseJudge]) -> Self:
        """The same judge, of the same members under other fingerprints."""
        twin = copy.copy(self)
        Composite.__init__(twin, members)
        return twin

    def _settings(self) -> dict[str, Any]:
        raise NotImplementedError

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        if self.pointwise:
            return await super().compare(prompt, first, second)
        return await combined(self, (m.compare(prompt, first, second) for m in self.members))

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        return await combined(self, (member.score(prompt, output) for member in self.members))

    def check(self, prompts: Sequence[Prompt]) -> None:
        for member in self.members:
            member.check(prompts)

    def covers(self, prompt: Prompt, output: Output) -> bool:
        return all(member.covers(prompt, output) for member in self.members)

    def annotation(self, prompt: Prompt, output: Output) -> str:
        return "\n".join(filter(None, (m.annotation(prompt, output) for m in self._by_fingerprint)))

    @property
    def plain_on_pictures(self) -> bool:
        return all(member.plain_on_pictures for member in self.members)

    def findings(self, dataset: Dataset) -> tuple[Finding, ...]:
        found = (finding for m in self._by_fingerprint for finding in m.findings(dataset))
        return tuple({finding.message: finding for finding in found}.values())

    def close(self) -> None:
        for member in self.members:
            member.close()


class Panel(Composite):
    """The mean of its members' log-odds, bounded so that one sure member cannot outvote two.

    The bound applies to the gap between two scores, because scores have no common scale. So a
    panel of pointwise judges pays for each output once, and still stores a verdict for each order.
    """

    def __init__(self, members: Iterable[object]) -> None:
        super().__init__(members)
        self.name = f"panel of {', '.join(member.name for member in self.members)}"
        self.rubric = next((member.rubric for member in self.members if member.rubric), "")

    def _settings(self) -> dict[str, Any]:
        fingerprints = [member.fingerprint for member in self._by_fingerprint]
        return {"panel": fingerprints, "full_say": FULL_SAY}

    def for_task(self, task: Task) -> BaseJudge:
        return Panel(member.for_task(task) for member in self.members)

    def by_rubric(self, task: Task, like: Precedent | None = None) -> list[BaseJudge]:
        """A panel for each rubric. A member without rubrics would say the same in every one."""
        like = like and replace(like, exact=False)  # Each member has options of its own.
        each = [member.by_rubric(task, like) for member in self.members]
        if like and like.criteria and len(set(map(len, each))) > 1:
            return self.by_rubric(task, replace(like, criteria={}))
        if len({tuple(j.rubric for j in judges[:-1]) for judges in each}) > 1:
            raise InputError(
                "A panel can judge by several rubrics or criteria only if every member is a VLM "
                "that is given the same ones."
            )
        return [Panel(members) for members in zip(*each, strict=True)]

    def combine(self, verdicts: Sequence[Verdict]) -> Verdict:
        said = [
            {"judge": member.name, "log_odds": verdict.log_odds, "reply": verdict.reply}
            for member, verdict in zip(self.members, verdicts, strict=True)
        ]
        return Verdict(pooled(verdicts), reply=json.dumps(said, ensure_ascii=False))


async def combined(judge: BaseJudge, asked: Iterable[Awaitable[Verdict]]) -> Verdict:
    """The judge's verdict from its members', with the sum of their tokens."""
    verdicts = await all_or_gravest(asked)
    return with_usage(judge.combine(verdicts), sum(map(usage_of, verdicts), NO_USAGE))


async def all_or_gravest(asked: Iterable[Awaitable[T]]) -> list[T]:
    """Let every call end, so that what was paid for is kept. Then raise the gravest error."""
    results = await asyncio.gather(*asked, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise min(errors, key=lambda error: isinstance(error, VerdictError))
    return [result for result in results if not isinstance(result, BaseException)]


def pooled(verdicts: Sequence[Verdict]) -> float:
    """The panel's log-odds, from one verdict of each member."""
    return math.fsum(map(_bounded, verdicts)) / len(verdicts)


def _bounded(verdict: Verdict) -> float:
    if verdict.soft:
        # A hard clip would make a tie of every match of a strongly biased member.
        return FULL_SAY * math.tanh(verdict.log_odds / FULL_SAY)
    return math.copysign(FULL_SAY, verdict.log_odds) if verdict.log_odds else 0.0
