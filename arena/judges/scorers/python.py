"""`python:FILE_OR_MODULE:NAME`, and plain functions given in Python: the user's own scorer."""

import asyncio
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any

from arena.core.content import Output, Prompt, Task
from arena.core.errors import ArenaError, InputError, JudgeError, VerdictError, first_line
from arena.core.hashing import digest_json
from arena.core.tasks import wait_for
from arena.core.verdicts import Verdict
from arena.judges.backends.actors import ActorPool, Actors, ThreadActor, portable
from arena.judges.backends.process.worker import TIMEOUT_SECONDS
from arena.judges.interface import BaseJudge, UsersJudge
from arena.judges.scorers import arguments
from arena.judges.scorers.calling import Function, Wants
from arena.judges.scorers.source import Source, describe_function, usable, worker_for
from arena.judges.spec import JudgeSpec

_RAY_CONCURRENCY = 256


def python_judge(reference: str, spec: JudgeSpec) -> BaseJudge:
    """With `--python` or `--ray` the code does not run in this process, so it loads no model."""
    if spec.timeout and not spec.python:
        raise InputError("A function in arena's own process cannot be stopped. Add --python.")
    source = Source.find(reference, spec.python)
    name, settings = f"python:{source.label}", {"judge": "python", **source.identity}
    recipe = name, source, spec.python, spec.timeout or TIMEOUT_SECONDS
    if spec.ray is not None:
        return FunctionJudge(name, settings, ActorPool(spec.ray, _of_source, recipe))
    if spec.python is not None:
        return FunctionJudge(name, settings, _of_source(*recipe))
    found = source.load()
    if hasattr(found, "compare") or hasattr(found, "pointwise"):
        return _NamedJudge(found, settings)
    return FunctionJudge(name, settings, _in_process(name, found, quiet=True))


def function_judge(function: Callable[..., Any]) -> BaseJudge:
    name = f"python:{getattr(function, '__name__', type(function).__name__)}"
    scorer = _in_process(name, function, quiet=False)
    settings: dict[str, Any] = {"judge": "python", "code": describe_function(function)}
    if {"frames", "first"} & set(scorer.wants.names):
        settings["frames"] = scorer.wants.frames
    return FunctionJudge(name, settings, scorer)


class _Scorer:
    """The actor. It makes one call at a time, since few models can be shared between threads."""

    def __init__(
        self,
        name: str,
        wants: Wants,
        call: Callable[..., list[float | str | None]],
        close: Callable[[], None] = lambda: None,
    ) -> None:
        self._name, self._call = name, call
        self.wants, self.close, self.batch = wants, close, max(1, wants.batch)

    def describe(self) -> list[Wants]:
        return [self.wants]

    def judge(
        self, prompts: Sequence[Prompt], shown: Sequence[Sequence[Output]]
    ) -> list[float | ArenaError]:
        given = partial(arguments.arguments, self._name, self.wants)
        calls = list(zip(prompts, shown, strict=True))
        try:
            with ExitStack() as files:
                said = self._call(rows=[given(*call, files) for call in calls])
        except ArenaError as error:
            if len(calls) == 1:
                return [error]
            # Only the output that caused it may fail.
            return [self.judge([prompt], [outputs])[0] for prompt, outputs in calls]
        return [self._outcome(each) for each in said]

    def _outcome(self, said: float | str | None) -> float | ArenaError:
        if said is None:
            return VerdictError(f"{self._name} returned None for this output.")
        if isinstance(said, str):
            return JudgeError(
                f"{self._name} returned {said}. It must return one number for each output or "
                "pair: higher for better, or positive if `first` is better."
            )
        return said


class FunctionJudge(BaseJudge):
    """The higher score wins outright, since nothing says that its scale is log-odds.

    A pair's number is taken as log-odds, so that the two orders cancel whatever it adds to both.
    """

    opaque = True  # Its code may load any weights.

    def __init__(self, name: str, settings: dict[str, Any], scorer: _Scorer | ActorPool) -> None:
        self.name, self.settings, self._scorer = name, settings, scorer
        self._actors: Actors
        if isinstance(scorer, ActorPool):
            self._actors, self.concurrency = scorer, _RAY_CONCURRENCY
            self._wants: Wants = wait_for(scorer.call("describe"))
        else:
            self._actors, self.concurrency = ThreadActor(lambda: scorer, ()), 2 * scorer.batch
            self._wants = scorer.wants
        self.pointwise = "first" not in self._wants.names

    def for_task(self, task: Task) -> BaseJudge:
        arguments.check_task(self.name, self._wants, task)
        return self

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        return await self._ask(prompt, output)

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        if self.pointwise:
            return await super().compare(prompt, first, second)
        return await self._ask(prompt, first, second)

    async def _ask(self, *content: Prompt | Output) -> Verdict:
        if isinstance(self._scorer, ActorPool):
            content = await asyncio.to_thread(lambda: tuple(map(_with_bytes, content)))
        said: float = await self._actors.call("judge", content[0], content[1:])
        return Verdict(said, soft=not self.pointwise, reply=f"{said:g}")

    def close(self) -> None:
        self._scorer.close()  # First, since this ends a call that hangs.
        self._actors.close()


class _NamedJudge(UsersJudge):
    """A Judge from a file. Editing the file makes a new judge, whatever its own fingerprint."""

    def __init__(self, judge: object, source: dict[str, Any]) -> None:
        super().__init__(judge)
        self._source = source

    @property
    def fingerprint(self) -> str:
        return digest_json([super().fingerprint, self._source])


def _with_bytes(content: Prompt | Output) -> Prompt | Output:
    parts = (part if isinstance(part, str) else portable(part) for part in content.parts)
    return replace(content, parts=tuple(parts))


def _of_source(name: str, source: Source, python: str | None, timeout: float) -> _Scorer:
    if python is None:
        return _in_process(name, source.load(), quiet=True)
    worker = worker_for(name, python, "load", {"label": name, **source.recipe}, timeout)
    with usable():
        return _Scorer(name, Wants(*worker.ask()), worker.ask, worker.close)


def _in_process(name: str, found: Any, *, quiet: bool) -> _Scorer:
    """With `quiet`, what it prints goes to stderr, and not into a command's JSON."""
    with usable():
        function = Function(found, name)

    def call(rows: list[dict[str, Any]]) -> list[float | str | None]:
        try:
            with redirect_stdout(sys.stderr) if quiet else nullcontext():
                return function(rows)
        except ArenaError:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the user's code
            raise VerdictError(
                f"{name} raised {type(error).__name__}: {first_line(error)}",
                "".join(traceback.format_exception(error, limit=-3, chain=False)),
            ) from None

    return _Scorer(name, function.wants, call)
