"""The one retry policy: whether a failed try is made again, and after what pause."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from arena.judges.backends.server.faults import (
    RateLimitError,
    SilentError,
    TransientError,
    UnreachableError,
)
from arena.judges.backends.server.replica import Replica

T = TypeVar("T")

PATIENCE = 30.0  # Seconds that a call spends waiting between tries before it gives up.
RATE_LIMIT_PATIENCE = 120.0  # Quotas are renewed by the minute.
FIRST_CONTACT_PATIENCE = 1.0  # A server that never answered is more likely a wrong address.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 4.0
_MOST_FAILURES = 200


class RetryPolicy:
    """One judge's. `contacted` and `last_reply` are set by whoever gets an answer."""

    def __init__(self, replicas: Sequence[Replica]) -> None:
        self.contacted = False
        self.last_reply = -math.inf
        self._replicas = replicas

    async def run(self, attempt: Callable[[int], Awaitable[T]]) -> T:
        """`attempt` is given the failures so far. A rate limit is not counted as one."""
        began, failures, paused = time.monotonic(), 0, 0.0
        while True:
            try:
                return await attempt(failures)
            except TransientError as error:
                pause = self._pause(error, failures)
                if not isinstance(error, RateLimitError):
                    failures += 1
                if self._gives_up(error, began, failures, paused):
                    raise
                if not isinstance(error, RateLimitError):
                    paused += pause
            await asyncio.sleep(pause)

    def _pause(self, error: TransientError, failures: int) -> float:
        if self.contacted and isinstance(error, RateLimitError):
            return error.retry_after  # The replica's pace does the rest.
        if self.contacted and any(replica.is_awake for replica in self._replicas):
            return 0.0
        backoff = min(_FIRST_BACKOFF * 2.0**failures, _LONGEST_BACKOFF)
        return error.retry_after + random.uniform(backoff / 2, backoff)

    def _gives_up(self, error: TransientError, began: float, failures: int, paused: float) -> bool:
        now = time.monotonic()
        if isinstance(error, RateLimitError):  # Waited out for as long as any call gets through.
            return now - max(began, self.last_reply) >= RATE_LIMIT_PATIENCE + error.retry_after
        if not self.contacted and isinstance(error, UnreachableError | SilentError):
            return now - began >= FIRST_CONTACT_PATIENCE
        if isinstance(error, SilentError):
            return now - began >= PATIENCE and failures > len(self._replicas)
        return paused >= PATIENCE or failures >= _MOST_FAILURES
