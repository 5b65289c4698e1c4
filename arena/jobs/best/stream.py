"""Best-of-N while the candidates are still being made: a champion against each newcomer."""

import asyncio
import inspect
import math
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from arena.core.content import Output
from arena.core.convert import to_dataset
from arena.core.errors import InputError
from arena.core.options import public
from arena.core.tasks import wait_for
from arena.jobs.best.candidates import are_paths, read_candidate, read_prompt
from arena.jobs.best.contest import Batch, Contest, open_batch, warn_of_failures
from arena.jobs.best.options import StreamOptions
from arena.jobs.best.results import BracketMatch, Selection
from arena.jobs.best.tournaments import behind_champion

_END = object()


@public(StreamOptions, "prompt", "generate")
def best_of_stream(options: StreamOptions) -> Selection[Any]:
    """Judge each new candidate against the best so far, while the next one is being made.

    `generate` runs in the caller's thread, so `torch.no_grad()` and the like still hold. No
    candidate is made that will not be judged.
    """
    stream, candidates = _Stream(options), _candidates(options)
    if inspect.iscoroutinefunction(options.generate) or not isinstance(candidates, Iterator):
        raise InputError("generate is async. Await best_of_stream_async instead.")
    try:
        for candidate in candidates:
            if not wait_for(stream.offer(candidate)):
                break
        return wait_for(stream.finish())
    finally:
        wait_for(stream.close())


@public(StreamOptions, "prompt", "generate")
async def best_of_stream_async(options: StreamOptions) -> Selection[Any]:
    """`best_of_stream`, to await. `generate` may be async; if it is not, it runs in a thread."""
    stream, candidates = _Stream(options), _candidates(options)

    async def following() -> Any:
        if isinstance(candidates, AsyncIterator):
            return await anext(candidates, _END)
        made = await asyncio.to_thread(next, candidates, _END)
        return await made if inspect.isawaitable(made) else made

    try:
        while (candidate := await following()) is not _END and await stream.offer(candidate):
            pass
        return await stream.finish()
    finally:
        await stream.close()


def _candidates(options: StreamOptions) -> Iterator[Any] | AsyncIterator[Any]:
    generate = options.generate
    if inspect.isgeneratorfunction(generate) or inspect.isasyncgenfunction(generate):
        generate = generate()
    if isinstance(generate, AsyncIterable):
        return aiter(generate)
    if isinstance(generate, Iterable) and not isinstance(generate, str | bytes):
        return iter(generate)
    if not callable(generate):
        raise InputError(f"generate is of type {type(generate).__name__}. Give a function.")
    if options.limit is options.patience is options.budget is None:
        raise InputError("generate could be called for ever. Give limit, patience or budget.")
    return _results(generate)


def _results(generate: Callable[[], Any]) -> Iterator[Any]:
    made = generate()
    if inspect.isgenerator(made):  # A lambda or a decorator around a generator function.
        yield from made
        return
    while True:
        yield made
        made = generate()


class _Stream:
    """Holds two candidates at most. One match runs in the background between two offers."""

    _batch: Batch
    _contest: Contest

    def __init__(self, options: StreamOptions) -> None:
        self._options = options
        self._texts_are_paths = options.paths
        self._opened = AsyncExitStack()
        self._held: dict[int, Any] = {}
        self._playing: asyncio.Task[BracketMatch] | None = None
        self._champion = self._misses = self._calls = 0

    async def offer(self, candidate: Any) -> bool:
        """Start this candidate's match, and say whether another is wanted."""
        index = len(self._contest.keys) if self._held else 0
        output = await asyncio.to_thread(self._read, candidate, f"Candidate {index}")
        if not self._held:
            await self._open(output)
        await self._settle()
        self._held[index] = candidate
        self._contest.enter(output)
        if index:
            match = self._contest.play(self._champion, index, index, on_tie=self._champion)
            self._playing = asyncio.create_task(match)
        if self._reason_to_stop():
            await self._settle()
        return not self._reason_to_stop()

    async def finish(self) -> Selection[Any]:
        if not self._held:
            raise InputError("generate gave no candidate. Give at least one.")
        await self._settle()
        order, scores = behind_champion(self._champion, self._contest.matches.values())
        by_index = [scores.get(index) for index in range(len(order))]
        stopped = self._reason_to_stop() or "exhausted"
        best = [self._held[self._champion]]
        warn_of_failures(self._contest.errors)
        shown = to_dataset([(self._contest.prompt, self._contest.outputs.values())])
        findings = await asyncio.to_thread(self._contest.referee.judge.findings, shown)
        notes = [finding.message for finding in findings]
        made = self._contest.selection(
            best, order, by_index, notes, method="stream", stopped=stopped
        )
        return replace(made, cost=self._batch.runner.usage.cost)

    async def close(self) -> None:
        if self._playing:
            self._playing.cancel()
            await asyncio.gather(self._playing, return_exceptions=True)
        await self._opened.aclose()

    async def _open(self, first: Output) -> None:
        options = self._options
        prompt = await asyncio.to_thread(
            read_prompt, options.prompt, "The prompt", options.value_range
        )
        opening = open_batch(options, [(prompt, [first])], options.on_failure)
        self._batch = await self._opened.enter_async_context(opening)
        self._contest = Contest(self._batch, prompt)

    def _read(self, candidate: Any, name: str) -> Output:
        paths = self._options.paths is not False
        if isinstance(candidate, str):
            if self._texts_are_paths is None:  # The first str settles it for all.
                self._texts_are_paths = are_paths([candidate])
            paths = self._texts_are_paths
        return read_candidate(candidate, name, paths, self._options.value_range)

    async def _settle(self) -> None:
        if self._playing:
            match = await self._playing
            self._playing, self._calls = None, self._contest.calls
            dethroned = match.decided and match.winner != self._champion
            self._champion, self._misses = match.winner, 0 if dethroned else self._misses + 1
            del self._held[match.loser], self._contest.outputs[match.loser]

    def _reason_to_stop(self) -> str | None:
        """A match still being played counts as a loss for the newcomer, at full cost."""
        made, playing = len(self._contest.keys), int(self._playing is not None)
        judge = self._contest.referee.judge
        verdicts = 1 if judge.paid_by_output and self._contest.matches else 2
        calls = self._calls + (playing + 1) * verdicts * judge.calls_per_verdict
        if made >= (self._options.limit or math.inf):
            return "limit"
        if self._misses + playing >= (self._options.patience or math.inf):
            return "patience"
        # Repeats cost no call, so a generator that repeats itself would never spend the budget.
        return "budget" if max(calls, made + 1) > (self._options.budget or math.inf) else None
