"""What a job's judge calls have used, and the two reasons to stop making them."""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from arena.core.errors import JudgeError, MediaError, VerdictError
from arena.core.usage import NO_USAGE

# A judge that fails on this many prompts in a row is broken. One that fails on a few is not.
HOPELESS_PROMPTS = 20


class BudgetSpentError(JudgeError):
    """The next call would exceed the budget."""


class Meter:
    """Counts the calls and tokens of every judge in one job, those of failed calls included."""

    def __init__(self, budget: int | None = None) -> None:
        self.calls = 0
        self.usage = NO_USAGE
        self._budget = math.inf if budget is None else budget

    def start(self, calls: int) -> None:
        """Count calls that are about to be made."""
        if self.calls + calls > self._budget:
            raise BudgetSpentError(f"The budget of {self._budget:,} calls is spent.")
        self.calls += calls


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
