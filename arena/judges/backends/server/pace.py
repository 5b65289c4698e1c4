"""How fast to send to a server that limits its rate."""

import asyncio
import math
import time

_FIRST_RATE, _LEAST_RATE = 2.0, 0.05  # Calls a second.
_SEARCHING, _PROBING = 0.15, 0.025  # How much each call speeds the next one up.
_CUT = 0.9
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 4.0


class Pace:
    """Spaces calls out, from the server's first 429 on.

    Each call that is sent raises the rate a little, and a refusal cuts it. That finds a limit on
    calls, on tokens or on calls in flight alike, with about one refusal in five calls. A refused
    call waits out its own Retry-After. All calls do when refusals come one after another.
    """

    def __init__(self) -> None:
        self.rate = math.inf
        self.not_before = 0.0
        self._next = 0.0
        self._refused_at = -math.inf
        self._searching = True
        self._since_refusal = self._in_a_row = 0
        self._queue = asyncio.Lock()

    async def turn(self) -> float:
        """Wait until the next call may leave, and return that time."""
        async with self._queue:
            while (wait := self.due() - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self.send(now := time.monotonic())
        return now

    def due(self) -> float:
        return max(self.not_before, self._next)

    def send(self, now: float) -> None:
        waited = now < self.due() + 1 / self.rate  # Else no call wanted to go faster.
        if waited and self._since_refusal:
            # A long time without a refusal shows that the limit has risen.
            # Slow rates rise faster, or refusals that come at any rate would bring a standstill.
            probing = _PROBING * max(1, self._since_refusal / 10, min(2.4, 2.4 / self.rate))
            self.rate *= 1 + (_SEARCHING if self._searching else min(probing, _SEARCHING))
        self._since_refusal += 1
        self._next = now + 1 / self.rate

    def refuse(self, sent: float, now: float, retry_after: float) -> None:
        """The call that left at `sent` got a 429."""
        if sent < self._refused_at:
            return  # It left before the last cut, so it says nothing new.
        self._in_a_row = self._in_a_row + 1 if self._since_refusal <= 1 else 0
        self._refused_at, self._since_refusal = now, 0
        if self.rate == math.inf:
            self.rate, self.not_before = _FIRST_RATE, now + retry_after
        elif self._in_a_row < 2:
            self._searching = self._searching and self._in_a_row > 0
            self.rate = max(self.rate * _CUT, _LEAST_RATE)
        else:  # A quota may stay spent for the rest of its minute.
            pause = min(_FIRST_PAUSE * 2 ** min(self._in_a_row - 2, 8), _LONGEST_PAUSE)
            self.not_before = now + max(pause, retry_after)
        # It was only a little early, so waiting a whole turn would waste one.
        self._next = now + 0.5 / self.rate
