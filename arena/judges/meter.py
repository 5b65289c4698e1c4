"""What a job's judge calls have used, and the reasons to stop making them."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from arena.core.errors import JudgeError, MediaError, VerdictError
from arena.core.usage import NO_USAGE, Usage

T = TypeVar("T")

# A judge that fails on this many prompts in a row is broken. One that fails on a few is not.
HOPELESS_PROMPTS = 20


class BudgetSpentError(JudgeError):
    """The next call would exceed the budget of calls or of dollars."""


@dataclass
class _Bills:
    """One judge's paid calls so far: the dearest, and the most that one cost for its guess."""

    paid: int = 0
    in_flight: int = 0
    dearest: float = 0.0
    ratio: float = 0.25  # A first guess is rough, and must not refuse a call that would fit.


class Meter:
    """Counts the calls, tokens and cost of every judge in one job, failed calls included.

    Under `max_cost`, each call in flight holds back the most that such a call has cost so far. A
    judge gets one more call in flight for each that it has answered, so that this is soon known.
    Of `max_cost` it spends only `share`, since other shards spend the rest. Every call is
    also paid through `whole`, the meter of a service that this job is one request to.
    """

    def __init__(
        self, budget: int | None = None, share: float = 1.0, whole: "Meter | None" = None
    ) -> None:
        self.whole = whole
        self.calls = 0
        self.usage = NO_USAGE
        self.max_cost: float | None = None
        self.spent = 0.0
        self._share = share
        self._budget = math.inf if budget is None else budget
        self._bills: dict[str, _Bills] = defaultdict(_Bills)
        self._held: list[float] = []
        self._queue, self._settled = asyncio.Lock(), asyncio.Event()
        self._exhausted = False

    async def pay(
        self,
        judge: str,
        calls: int,
        guess: Callable[[], Usage],
        work: Callable[[], Awaitable[T]],
        usage_of: Callable[[T], Usage],
    ) -> T:
        """Do `work`, which makes `calls` calls, if the budgets allow."""
        bills = self._bills[judge]
        guessed = 0.0 if self.max_cost is None else guess().cost or 0.0
        held = await self._hold(bills, guessed) if guessed else 0.0
        usage = NO_USAGE
        try:
            if self.calls + calls > self._budget:
                raise BudgetSpentError(f"The budget of {self._budget:,} calls is spent.")
            self.calls += calls
            result = await (
                self.whole.pay(judge, calls, guess, work, usage_of) if self.whole else work()
            )
            usage = usage_of(result)
            if guessed and not usage.cost:  # The server reports no tokens.
                usage += Usage(cost=guessed)
            return result
        except VerdictError as error:
            usage = error.usage
            raise
        finally:
            self.usage += usage
            self.spent += usage.cost or 0.0
            if guessed:
                self._settle(bills, held, usage.cost or 0.0, guessed)

    async def _hold(self, bills: _Bills, guessed: float) -> float:
        assert self.max_cost is not None
        limit = self.max_cost * self._share
        async with self._queue:  # In order, so that a match's calls are paid for together.
            while not self._exhausted:
                needed = max(bills.dearest, guessed * bills.ratio)
                fits = self.spent + sum(self._held) + needed <= limit * (1 + 1e-9)
                if fits and bills.in_flight <= bills.paid:
                    bills.in_flight += 1
                    self._held.append(needed)
                    return needed
                self._exhausted = not self._held
                if self._held:
                    self._settled.clear()
                    await self._settled.wait()
        whole = f"limit of ${self.max_cost:g}"
        part = whole if self._share == 1 else f"${limit:g} that this shard has of the {whole}"
        raise BudgetSpentError(f"The {part} is spent.")

    def _settle(self, bills: _Bills, held: float, cost: float, guessed: float) -> None:
        self._held.remove(held)
        bills.in_flight -= 1
        if cost:
            bills.ratio = max(bills.ratio if bills.paid else 0.0, cost / guessed)
            bills.dearest = max(bills.dearest, cost)
            bills.paid += 1
        self._settled.set()


class Failures:
    """Gives up on work that fails for one prompt after another, with no success in between."""

    def __init__(self, advice: str = "") -> None:
        self.last: str | None = None
        self._advice = advice
        self._prompts: set[Hashable] = set()

    @contextmanager
    def watching(self, prompt: Hashable, *, retry: bool = False) -> Iterator[None]:
        """Around one piece of work. A `retry` of an earlier run's failure may fail at no cost."""
        try:
            yield
        except (VerdictError, MediaError) as error:
            self.last = str(error)
            if not retry:
                self._prompts.add(prompt)
            if len(self._prompts) >= HOPELESS_PROMPTS:
                raise JudgeError(
                    f"Every match on the last {HOPELESS_PROMPTS} prompts failed, so the run "
                    f"stopped. The last cause: {self.last}\n{self._advice}".strip()
                ) from None
            raise
        self._prompts.clear()
