"""A judge made ready for one call from someone else's loop, and left ready for the next."""

import asyncio
import atexit
import os
import threading
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from arena.core import images, video
from arena.core.content import Output, Prompt, Task
from arena.core.errors import JudgeError, VerdictError
from arena.core.verdicts import VerdictKey
from arena.judges.loading import load_judge, using_judge
from arena.judges.protocol import Judge, PointwiseJudge
from arena.judges.referee import Ledger, MemoryLedger, Referee
from arena.judges.spec import JudgeSpec

JudgeLike = Judge | JudgeSpec | str | Sequence[str] | None

_kept: dict[object, Any] = {}
_kept_lock = threading.Lock()


class Judging:
    """A referee shared by the contests of one call, each of which wants its own count of calls."""

    def __init__(self, judge: Judge, ledger: Ledger) -> None:
        self.referee = Referee(judge, ledger)
        self.pointwise = isinstance(judge, PointwiseJudge)
        self._ledger = ledger
        self._claimed: set[VerdictKey] = set()
        self._in_memory: set[str] = set()

    def showing(self, *contents: Prompt | Output) -> None:
        self._in_memory.update(m.digest for each in contents for m in each.media if m.data)

    def forget_pictures(self) -> None:
        """A loop's samples never come again, so they would only fill the caches meant for files."""
        for prepare in (images.picture, video.frames) if self._in_memory else ():
            shared: Any = prepare
            with shared.cache_lock:
                for key in [key for key in shared.cache if key[0] in self._in_memory]:
                    del shared.cache[key]

    def claim(self, keys: Iterable[VerdictKey]) -> int:
        """The calls that these verdicts will cost, charged to whoever asks first."""
        new = {key for key in keys if key not in self._claimed and not self._ledger.get(key)}
        self._claimed |= new
        return len(new) * self.referee.calls_per_verdict


@asynccontextmanager
async def judging_with(
    judge: JudgeLike, task: Task, prompts: Iterable[Prompt], db: str | Path | None
) -> AsyncIterator[Judging]:
    """Without `db`, every verdict is forgotten at the end, so a long loop's memory stays flat."""
    name = _name_to_keep(judge)
    async with AsyncExitStack() as stack:
        ready = await asyncio.to_thread(
            lambda: stack.enter_context(using_judge(_keep(name, judge) if name else judge, task))
        )
        ledger: Ledger = MemoryLedger()
        if db is not None:
            from arena.storage.ledger import StoredLedger

            stored = StoredLedger(Path(db), ready, prompts={prompt.digest for prompt in prompts})
            ledger = await stack.enter_async_context(stored)
        judging = Judging(ready, ledger)
        stack.callback(judging.forget_pictures)
        try:
            yield judging
        except JudgeError as error:
            # The server may come back with another model, so the next call starts afresh.
            if not isinstance(error, VerdictError) and (broken := _kept.pop(name, None)):
                atexit.unregister(broken.close)
                await asyncio.to_thread(broken.close)
            raise


def _name_to_keep(judge: object) -> tuple[object, ...] | None:
    """What a judge given by name is kept under. A table of scores may change, so it is reread."""
    if judge is None:
        return os.getpid(), *map(os.environ.get, ("OPENAI_BASE_URLS", "OPENAI_BASE_URL"))
    names = judge if isinstance(judge, list | tuple) else [judge]
    if all(isinstance(name, str) and not name.startswith("scores:") for name in names):
        return os.getpid(), *names
    return None


def _keep(name: object, judge: Any) -> Any:
    with _kept_lock:
        if name not in _kept:
            _kept[name] = load_judge(judge)
            atexit.register(_kept[name].close)
        return _kept[name]
