"""What a judge is: the little that users must write, and the full interface that jobs rely on."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Protocol, Self, runtime_checkable

from arena.core.content import Dataset, Output, Prompt, Task
from arena.core.errors import InputError, JudgeError
from arena.core.findings import Finding
from arena.core.hashing import digest_json
from arena.core.usage import FREE, NO_USAGE, Price, Usage
from arena.core.verdicts import Verdict, tie_of, verdict_of_scores


@runtime_checkable
class Judge(Protocol):
    """Says which of two outputs is better. Swapping, caching and counting are done around it.

    `compare` raises VerdictError when this call gave no verdict, and JudgeError when no call will.
    `fingerprint` names everything that can change a verdict (model, rubric, decoding, image
    settings) and nothing else: verdicts are stored under it.
    """

    @property
    def fingerprint(self) -> str: ...

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict: ...


@dataclass(frozen=True)
class Precedent:
    """What a board was judged by: a stored judge's rubric, by name, and its settings.

    criteria: by name, the settings of the criteria and other rubrics that judged beside it.
    exact: the run builds on the stored verdicts, so the same model also keeps its options.
    """

    rubric: str
    settings: Mapping[str, Any]
    criteria: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    exact: bool = True


class BaseJudge:
    """The full interface, with its defaults.

    settings: hashed, and stored and shown without their secrets.
    concurrency: the calls worth having in flight.
    pointwise: it has `score`, and what is stored is one score for each output.
    members: the judges that it is made of, if any.
    rubric: the name of what it asks, for a VLM.
    price: None if its calls may cost money and nobody knows how much.
    max_cost: the dollars that one job may spend on it.
    opaque: a scorer that can change unseen, so that only its scores tell whether it has.
    trained_on: the planted faults that it has learned from.
    stored_as: its fingerprint in one database, where `identity` has found that to be another.
    """

    name: str
    settings: Mapping[str, Any]
    concurrency: int = 16
    calls_per_verdict: int = 1
    pointwise: bool = False
    members: tuple["BaseJudge", ...] = ()
    rubric: str = ""
    price: Price | None = FREE
    max_cost: float | None = None
    opaque: bool = False
    trained_on: tuple[str, ...] = ()
    stored_as: str | None = None

    @property
    def fingerprint(self) -> str:
        return self.stored_as or digest_json(dict(self.settings))

    def build(self) -> dict[str, str]:
        """What its name now stands for, such as a revision, as far as that is known. Blocking."""
        return {}

    @property
    def paid_by_output(self) -> bool:
        """Whether N outputs cost N verdicts, however many matches they play."""
        return all(m.paid_by_output for m in self.members) if self.members else self.pointwise

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        """By default, the difference of the two scores."""
        one, other = await self.score(prompt, first), await self.score(prompt, second)
        return verdict_of_scores(one, other, tie_of(self.settings))

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        raise NotImplementedError

    def combine(self, verdicts: Sequence[Verdict]) -> Verdict:
        """One verdict from each member's. They are scores if this judge is pointwise."""
        raise NotImplementedError

    def for_task(self, task: Task) -> "BaseJudge":
        """The judge with its rubric and fingerprint fixed. It shares this one's server or model."""
        return self

    def by_rubric(self, task: Task, like: Precedent | None = None) -> list["BaseJudge"]:
        """A judge for each rubric and criterion that was asked for. The last is `for_task`'s.

        A VLM that was given none takes those of `like`.
        """
        return [self.for_task(task)]

    def check(self, prompts: Sequence[Prompt]) -> None:
        """Raise InputError if these prompts lack something that this judge needs."""

    def covers(self, prompt: Prompt, output: Output) -> bool:
        """False for an output that this judge cannot score, such as one missing from its table."""
        return True

    def annotation(self, prompt: Prompt, output: Output) -> str:
        """Whatever this judge reads besides content, such as a stored score or a right answer."""
        return ""

    @property
    def plain_on_pictures(self) -> bool:
        """Whether it covers every lone picture and annotates none, so that it need not be asked."""
        kind = type(self)
        return (kind.covers, kind.annotation) == (BaseJudge.covers, BaseJudge.annotation)

    def key(self, prompt: Prompt, output: Output) -> str:
        """The hash of all that this judge reads of an output."""
        annotation = self.annotation(prompt, output)
        return digest_json([output.digest, annotation]) if annotation else output.digest

    def terms(self, prompt: Prompt, output: Output) -> dict[str, float]:
        """The named parts of an output's score."""
        return {}

    def findings(self, dataset: Dataset) -> tuple[Finding, ...]:
        """What a reader of this judge's verdicts on these outputs must know. Blocking."""
        return ()

    def guess(self, prompt: Prompt, shown: Sequence[Output]) -> Usage:
        """The tokens and cost of one verdict on these outputs, from their sizes alone."""
        return NO_USAGE

    def operations(self, prompt: Prompt, shown: Sequence[Output]) -> float:
        """The arithmetic of one verdict on these outputs, if arena runs the model. Blocking."""
        return 0.0

    async def count_tokens(self, prompt: Prompt, shown: Sequence[Output]) -> int | None:
        """The true number of its prompt tokens, if that can be had without a judge call."""
        return None

    def close(self) -> None:
        """Release servers, processes and connections. Safe to call twice, and from any thread."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class PointwiseJudge(BaseJudge):
    """Scores each output alone."""

    pointwise = True


def adapt(judge: object) -> BaseJudge:
    """A user's object or function with the full interface. Ours are returned as they are."""
    if isinstance(judge, BaseJudge):
        return judge
    if callable(judge) and not any(hasattr(judge, name) for name in ("compare", "pointwise")):
        return adapt(resolve_name("arena.judges.scorers.python:function_judge")(judge))
    return UsersJudge(judge)


class UsersJudge(BaseJudge):
    """A user's object behind the full interface. Closing it leaves the object open."""

    def __init__(self, judge: Any) -> None:
        self._judge = judge
        self.pointwise = bool(getattr(judge, "pointwise", False)) and _scores_outputs(judge)
        if not (hasattr(judge, "fingerprint") and (self.pointwise or hasattr(judge, "compare"))):
            raise InputError(
                f"A {type(judge).__name__} is not a judge. Give a URL, a name such as 'local', or "
                "an object with `fingerprint` and an async `compare(prompt, first, second)`. With "
                "`pointwise = True`, an async `score(prompt, output)` can replace `compare`."
            )
        self.name = str(getattr(judge, "name", type(judge).__name__))
        settings = getattr(judge, "settings", {})
        self.settings = settings if isinstance(settings, Mapping) else {}
        self.concurrency = getattr(judge, "concurrency", self.concurrency)
        self.calls_per_verdict = getattr(judge, "calls_per_verdict", 1)

    @property
    def fingerprint(self) -> str:
        return str(self._judge.fingerprint)

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        if self.pointwise:
            return await super().compare(prompt, first, second)
        return await self._checked(self._judge.compare(prompt, first, second))

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        return await self._checked(self._judge.score(prompt, output))

    async def _checked(self, result: Any) -> Verdict:
        """With each field in the type that the database takes."""
        said = await result if inspect.isawaitable(result) else result
        if not isinstance(said, Verdict):
            raise JudgeError(f"{self.name} returned {said!r}. It must return an arena.Verdict.")
        try:
            return Verdict(
                float(said.log_odds),
                bool(said.soft),
                "" if said.reply is None else str(said.reply),
                int(said.prompt_tokens or 0),
                int(said.completion_tokens or 0),
                float(said.seconds or 0),
                None if said.cost is None else float(said.cost),
            )
        except (TypeError, ValueError, OverflowError):
            raise JudgeError(
                f"{self.name} returned {said!r}. Its log-odds, tokens and seconds must be numbers."
            ) from None


def _scores_outputs(judge: Any) -> bool:
    """A `score` of another shape is only a helper of the user's `compare`."""
    try:
        inspect.signature(judge.score).bind("prompt", "output")
    except (AttributeError, TypeError):
        return False
    return inspect.iscoroutinefunction(judge.score) or not hasattr(judge, "compare")
