"""A suite's command, and what its result tells the command line to print."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from arena.core.errors import InputError
from arena.core.options import OptionGroup, group
from arena.judges.options import JUDGE
from arena.judges.spec import JudgeSpec


class TextTable(NamedTuple):
    """The first column holds names, and the others numbers."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


class SuiteResult(Protocol):
    @property
    def notes(self) -> Sequence[str]: ...

    @property
    def fault(self) -> str | None:
        """Why the command exits with 3, if it does."""

    def to_dict(self) -> dict[str, Any]: ...

    def printout(self) -> list[str | TextTable]: ...


class Command(NamedTuple):
    """`job` takes the keywords that `options` declares. Its `progress` counts `unit`."""

    name: str
    options: type
    job: Callable[..., SuiteResult]
    help: str
    unit: str
    resumable: bool = False


def vlm_options(*more: str) -> Any:
    """The options of a VLM that a job asks its own questions, and `more` of a judge's."""
    unread = {"protocol", "rubric", "temperature", "frames", "panel", "criteria"} - set(more)
    return group(OptionGroup(JUDGE.title, JUDGE.options, _by_name), without=tuple(unread))


def _by_name(**given: Any) -> JudgeSpec:
    judge = JUDGE.build(**given)
    if not isinstance(judge, JudgeSpec):
        raise InputError("This takes its judges by name, as --judge does, and no loaded judge.")
    return judge
