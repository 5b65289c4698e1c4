"""Playing matches with one judge: both orders, and no verdict asked for twice."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable, MutableMapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import MediaError, VerdictError, listed
from arena.core.verdicts import (
    TIE,
    Battle,
    Verdict,
    VerdictKey,
    combine,
    combine_scores,
    tie_of,
    usage_of,
    verdict_of_scores,
)
from arena.judges.estimates import UsageEstimate, estimate
from arena.judges.interface import BaseJudge
from arena.judges.meter import Failures, Meter
from arena.judges.panel import all_or_gravest, combined

if TYPE_CHECKING:
    from arena.storage.ledger import PlayedMatch

log = logging.getLogger(__name__)

K = TypeVar("K")
# A verdict that has to be paid for: the fingerprint of the judge that gives it, and its key.
Unpaid = dict[tuple[str, VerdictKey], int]


class Ledger(Protocol):
    """Where one judge's verdicts are kept. `get` may leave out the reply and the usage."""

    @property
    def size(self) -> int: ...

    def get(self, key: VerdictKey) -> Verdict | None: ...

    def put(self, key: VerdictKey, verdict: Verdict) -> None: ...

    def fail(self, key: VerdictKey, error: VerdictError) -> None: ...

    def failed_before(self, key: VerdictKey) -> bool: ...

    def played(self, match: "PlayedMatch") -> None: ...


class MemoryLedger:
    """A ledger that lasts as long as its referee. With no later run, it keeps only verdicts."""

    def __init__(self, recent: MutableMapping[VerdictKey, Verdict] | None = None) -> None:
        """`recent` is shared with other ledgers, and may forget."""
        self._verdicts: dict[VerdictKey, Verdict] = {}
        self._recent = recent

    @property
    def size(self) -> int:
        return len(self._verdicts)

    def get(self, key: VerdictKey) -> Verdict | None:
        if self._recent and key not in self._verdicts and key in self._recent:
            self._verdicts[key] = self._recent[key]
        return self._verdicts.get(key)

    def put(self, key: VerdictKey, verdict: Verdict) -> None:
        self._verdicts[key] = verdict
        if self._recent is not None:
            self._recent[key] = Verdict(verdict.log_odds, verdict.soft)

    def fail(self, key: VerdictKey, error: VerdictError) -> None:
        pass

    def failed_before(self, key: VerdictKey) -> bool:
        return False

    def played(self, match: "PlayedMatch") -> None:
        pass


class _WantedVerdict(NamedTuple):
    """One verdict to ask for. `shown` is the two outputs in screen order, or the one to score."""

    prompt: Prompt
    shown: tuple[Output, ...]
    vote: int


class Referee:
    """One judge and its ledger, on one event loop. `Runner.referee` makes it.

    The methods that ask raise VerdictError if a verdict is missing, BudgetSpentError if the budget
    is spent, and JudgeError once the judge has failed on too many prompts in a row.
    """

    def __init__(
        self,
        judge: BaseJudge,
        ledger: Ledger,
        meter: Meter,
        failures: Failures,
        members: Sequence["Referee"],
        votes: int,
    ) -> None:
        self.judge, self.ledger, self.members, self.votes = judge, ledger, tuple(members), votes
        self.concurrency = judge.concurrency
        self._meter, self._failures = meter, failures
        self._fingerprint = self.judge.fingerprint
        self.slots = asyncio.Semaphore(self.concurrency)
        self._asking: dict[VerdictKey, asyncio.Task[Verdict]] = {}
        self._failed: dict[VerdictKey, VerdictError] = {}

    def left_out(
        self, outputs: Iterable[tuple[K, Prompt, Output]], name: Callable[[K], str] = str
    ) -> set[K]:
        """The keys of the outputs that the judge cannot score. A warning names them."""
        keys, prompts = [], {}
        for key, prompt, output in outputs:
            prompts[id(prompt)] = prompt
            if not self.judge.covers(prompt, output):
                keys.append(key)
        self.judge.check(list(prompts.values()))
        if keys:
            names = listed(sorted(map(name, keys)))
            log.warning("Left out, since %s has nothing on them: %s.", self.judge.name, names)
        return set(keys)

    def keys(self, prompt: Prompt, a: Output, b: Output | None = None) -> list[VerdictKey]:
        """A match's verdicts: a's half, then b's, and none if the two are the same.

        Without `b`, the votes of a pointwise judge on `a`.
        """
        one = self.judge.key(prompt, a)
        if b is None:
            orders = [(one, "")]
        elif one == (other := self.judge.key(prompt, b)):
            return []
        else:
            pointwise = self.judge.pointwise
            orders = [(one, ""), (other, "")] if pointwise else [(one, other), (other, one)]
        return [VerdictKey(prompt.digest, *o, vote) for o in orders for vote in range(self.votes)]

    def recall(self, prompt: Prompt, a: Output, b: Output) -> Battle | None:
        """The battle, if its verdicts are stored."""
        verdicts = self.stored(prompt, a, b)
        kept = [verdict for verdict in verdicts if verdict is not None]
        return self._battle_of(kept) if len(kept) == len(verdicts) else None

    def stored(self, prompt: Prompt, a: Output, b: Output) -> list[Verdict | None]:
        """The verdicts that `keys` names, with None for each that is missing."""
        return [self.ledger.get(key) for key in self.keys(prompt, a, b)]

    def unpaid(self, prompt: Prompt, a: Output, b: Output | None = None) -> Unpaid:
        """The calls that a match, or a score of `a`, still needs. Matches may share entries."""
        unpaid: Unpaid = {}
        for key, request in self._requests(prompt, a, b):
            unpaid |= self._unpaid(key, request)
        return unpaid

    async def estimate(self, dataset: Dataset, calls: int) -> UsageEstimate:
        """The tokens and cost of so many calls on this dataset. It makes none."""
        return await estimate(self.judge, dataset, calls, self.votes)

    async def battle(self, prompt: Prompt, a: Output, b: Output) -> Battle:
        """Judge both orders. If one fails, the other is still stored."""
        return self._battle_of(await self.verdicts(prompt, a, b))

    async def verdicts(self, prompt: Prompt, a: Output, b: Output | None = None) -> list[Verdict]:
        """The verdicts that `keys` names, in its order."""
        requests = self._requests(prompt, a, b)
        if not requests:
            return []
        retry = any(self.ledger.failed_before(key) for key, _ in requests)
        with self._failures.watching(prompt.id or id(prompt), retry=retry):
            return await all_or_gravest(self._obtain(*each) for each in requests)

    def _battle_of(self, verdicts: list[Verdict]) -> Battle:
        if not verdicts:
            return TIE
        of_a, of_b = verdicts[: self.votes], verdicts[self.votes :]
        if self.judge.pointwise:
            return combine_scores(of_a, of_b, tie_of(self.judge.settings))
        return combine(of_a, of_b)

    def _requests(
        self, prompt: Prompt, a: Output, b: Output | None
    ) -> list[tuple[VerdictKey, _WantedVerdict]]:
        orders: list[tuple[Output, ...]] = [(a,)]
        if b is not None:
            orders = [(a,), (b,)] if self.judge.pointwise else [(a, b), (b, a)]
        requests = (
            _WantedVerdict(prompt, shown, vote) for shown in orders for vote in range(self.votes)
        )
        return list(zip(self.keys(prompt, a, b), requests, strict=False))

    def _parts(self, request: _WantedVerdict) -> list[tuple[VerdictKey, _WantedVerdict]]:
        """What this judge, as a member, must be asked for its share in a composite's verdict."""
        prompt, shown, vote = request
        parts = []
        for order in [(output,) for output in shown] if self.judge.pointwise else [shown]:
            first = self.judge.key(prompt, order[0])
            second = self.judge.key(prompt, order[1]) if len(order) > 1 else ""
            key = VerdictKey(prompt.digest, first, second, vote)
            parts.append((key, _WantedVerdict(prompt, order, vote)))
        return parts

    async def _share(self, request: _WantedVerdict) -> Verdict:
        verdicts = await all_or_gravest(self._obtain(*part) for part in self._parts(request))
        if len(verdicts) == 1:
            return verdicts[0]
        return verdict_of_scores(verdicts[0], verdicts[1], tie_of(self.judge.settings))

    def _unpaid(self, key: VerdictKey, request: _WantedVerdict) -> Unpaid:
        if self.ledger.get(key):
            return {}
        if not self.members:
            return {(self._fingerprint, key): self.judge.calls_per_verdict}
        parts = (m._unpaid(*part) for m in self.members for part in m._parts(request))
        return {call: count for unpaid in parts for call, count in unpaid.items()}

    def _obtain(self, key: VerdictKey, request: _WantedVerdict) -> Awaitable[Verdict]:
        """Only the first to ask gets a verdict with its tokens, so that none is counted twice."""
        if key in self._asking or key in self._failed or self.ledger.get(key):
            return self._shared(key, self._asking.get(key))
        self._asking[key] = asyncio.create_task(self._ask(key, request))
        return self._asking[key]

    async def _shared(self, key: VerdictKey, asking: Awaitable[Verdict] | None) -> Verdict:
        if verdict := await asking if asking else self.ledger.get(key):
            return Verdict(verdict.log_odds, verdict.soft, verdict.reply)
        raise self._failed[key].with_traceback(None)

    async def _ask(self, key: VerdictKey, request: _WantedVerdict) -> Verdict:
        try:
            if self.members:
                verdict = await combined(self.judge, (m._share(request) for m in self.members))
            else:
                async with self.slots:
                    verdict = await self._call(request)
        except VerdictError as error:
            self._failed[key] = error
            self.ledger.fail(key, error)
            raise
        finally:
            del self._asking[key]
        self.ledger.put(key, verdict)
        return verdict

    async def _call(self, request: _WantedVerdict) -> Verdict:
        judge, (prompt, shown, _), started = self.judge, request, time.perf_counter()
        ask: Callable[..., Awaitable[Verdict]] = judge.score if judge.pointwise else judge.compare
        guess, work = partial(judge.guess, prompt, shown), partial(ask, prompt, *shown)
        try:
            verdict = await self._meter.pay(
                self._fingerprint, judge.calls_per_verdict, guess, work, usage_of
            )
        except MediaError as error:
            raise VerdictError(str(error)) from None
        if not math.isfinite(verdict.log_odds):
            cause = f"The judge gave log-odds of {verdict.log_odds}."
            raise VerdictError(cause, verdict.reply, usage_of(verdict))
        seconds = verdict.seconds or time.perf_counter() - started
        return replace(verdict, log_odds=float(verdict.log_odds), seconds=seconds)
