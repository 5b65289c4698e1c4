"""`python:FILE_OR_MODULE:NAME`, and plain functions given in Python: the user's own scorer."""

import asyncio
import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from functools import partial
from typing import Any

from arena.core.content import Output, Prompt, Task
from arena.core.errors import ArenaError, InputError, JudgeError, VerdictError, first_line
from arena.core.hashing import digest_json
from arena.core.images import load_image
from arena.core.media import Media
from arena.core.verdicts import Verdict
from arena.judges.backends.actors import actors_for, portable
from arena.judges.interface import BaseJudge, PointwiseJudge, UsersJudge
from arena.judges.scorers import content
from arena.judges.scorers.source import Source, describe_function
from arena.judges.spec import JudgeSpec

_SHAPE = "score(prompt: str, image: PIL.Image) -> float"


def python_judge(reference: str, spec: JudgeSpec) -> BaseJudge:
    """On Ray the code runs only in the actors, so that no model is loaded in this process."""
    source = Source.find(reference)
    name, settings = f"python:{source.label}", {"judge": "python", **source.identity}
    if spec.ray is not None:
        return FunctionJudge(name, settings, source, spec.ray)
    if isinstance(found := source.load(), type):
        raise InputError(f"{name} is a class. Make an instance of it in that file, and name that.")
    if hasattr(found, "compare") or hasattr(found, "pointwise"):
        return _NamedJudge(found, settings)
    _check_function(name, found)
    return FunctionJudge(name, settings, source)


def function_judge(function: Callable[..., Any]) -> BaseJudge:
    name = f"python:{getattr(function, '__name__', type(function).__name__)}"
    _check_function(name, function)
    return FunctionJudge(name, {"judge": "python", "code": describe_function(function)}, function)


class FunctionJudge(PointwiseJudge):
    """The higher score wins outright, since nothing says that its scale is log-odds."""

    opaque = True  # Its code may load any weights.

    def __init__(
        self,
        name: str,
        settings: dict[str, Any],
        scorer: Source | Callable[..., Any],
        ray: str | None = None,
    ) -> None:
        self.name, self.settings = name, settings
        self.concurrency = 2 if ray is None else 256
        self._remote = ray is not None
        self._actors = actors_for(_Scorer, (name, scorer), ray)

    def for_task(self, task: Task) -> BaseJudge:
        content.check_task(self.name, task)
        return self

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        image = content.image_of(self.name, prompt, output)
        if self._remote:
            image = await asyncio.to_thread(portable, image)
        score: float = await self._actors.call("score", prompt.text, image)
        return Verdict(score, soft=False, reply=f"{score:g}")

    def close(self) -> None:
        self._actors.close()


class _NamedJudge(UsersJudge):
    """A Judge from a file. Editing the file makes a new judge, whatever its own fingerprint."""

    def __init__(self, judge: object, source: dict[str, Any]) -> None:
        super().__init__(judge)
        self._source = source

    @property
    def fingerprint(self) -> str:
        return digest_json([super().fingerprint, self._source])


class _Scorer:
    """The actor. It makes one call at a time, since few models can be shared between threads."""

    def __init__(self, name: str, scorer: Source | Callable[..., Any]) -> None:
        self._name = name
        self._function = scorer.load() if isinstance(scorer, Source) else scorer
        _check_function(name, self._function)
        # On the command line, what a scorer prints must not end up in the JSON on stdout.
        self._printing: Callable[[], AbstractContextManager[object]] = (
            partial(redirect_stdout, sys.stderr) if isinstance(scorer, Source) else nullcontext
        )

    def score(self, prompt: str, media: Media) -> float:
        image = load_image(media)
        try:
            with self._printing():
                said = self._function(prompt, image)
                said = asyncio.run(said) if inspect.iscoroutine(said) else said
        except ArenaError:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the user's code
            raise VerdictError(
                f"{self._name} raised {type(error).__name__}: {first_line(error)}",
                "".join(traceback.format_exception(error, limit=-3, chain=False)),
            ) from None
        if said is None:
            raise VerdictError(f"{self._name} returned None for this image.")
        try:
            return float(said.item() if hasattr(said, "item") else said)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            raise JudgeError(
                f"{self._name} returned {said!r:.80}. It must return one number, higher for better."
            ) from None


def _check_function(name: str, function: Any) -> None:
    try:
        inspect.signature(function).bind("prompt", "image")
    except TypeError:
        raise InputError(
            f"{name} must be a function {_SHAPE} or, except on Ray, a Judge."
        ) from None
    except ValueError:
        pass  # A compiled function does not tell its parameters.
