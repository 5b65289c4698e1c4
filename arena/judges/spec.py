"""A judge as the user describes it. The command line and `load_judge` derive from these fields."""

import math
import operator
import os
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

from arena.core.errors import InputError

PROTOCOLS = ("pairwise", "reasoned", "pointwise")
_MAX_FILE_BYTES = 1 << 20


class Option(NamedTuple):
    """One option of a judge.

    group: a kind of judge reads the option if its line in the registry names this group.
    kind: its type on the command line.
    read: turns what the user gave into the field's value, or raises TypeError or ValueError.
    wanted: what a message asks for in place of a bad value.
    """

    group: str
    metavar: str | None
    help: str
    kind: Any = str
    read: Callable[[Any], Any] = os.fspath
    wanted: str = "text"
    default: Any = None


def _option(*args: Any, **kwargs: Any) -> Any:
    option = Option(*args, **kwargs)
    return field(default=option.default, metadata={"option": option})


def _only(convert: Callable[[Any], Any], allows: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not allows(converted := convert(value)):
            raise ValueError(value)
        return converted

    return read


_COUNT = int, _only(operator.index, lambda n: n > 0), "a whole number above 0"
_SECONDS = float, _only(float, lambda s: 0 < s < math.inf), "a number of seconds above 0"
_TEMPERATURE = float, _only(float, lambda t: 0 <= t <= 2), "a number from 0 to 2"
_PROTOCOL = str, _only(str, PROTOCOLS.__contains__), f"one of: {', '.join(PROTOCOLS)}"


@dataclass(frozen=True)
class JudgeSpec:
    """The names after `--judge`, and their options. None leaves the choice to the judge."""

    judges: tuple[str, ...] = ()
    model: str | None = _option("vlm", "NAME", "The served model, where a server has several.")
    protocol: str | None = _option("vlm", "P", "pairwise, reasoned or pointwise.", *_PROTOCOL)
    rubric: str | None = _option("vlm", "NAME|FILE", "Default: picked from the input.")
    temperature: float | None = _option(
        "vlm", "T", "Sampling temperature of a VLM judge.", *_TEMPERATURE
    )
    max_side: int | None = _option(
        "vlm", "PIXELS", "Shrink images to this longer side. Default: 1024.", *_COUNT
    )
    frames: int | None = _option("vlm", "N", "Frames shown of each video.", *_COUNT)
    concurrency: int | None = _option("http", "N", "Judge calls in flight.", *_COUNT)
    timeout: float | None = _option("http", "SECONDS", "How long to wait for one reply.", *_SECONDS)
    panel: bool = _option(
        "", None, "Treat each --judge as a member of a panel.", bool, bool, default=False
    )
    device: str | None = _option("device", "DEVICE", "cpu, cuda or mps, for in-process models.")
    ray: str | None = _option("ray", "ADDRESS", "Run in-process models on this Ray cluster.")
    vllm_executable: str | None = _option("launch", "FILE", "The program that vllm: judges start.")
    vllm_args: str | None = _option("launch", "FLAGS", "More flags for `vllm serve`, in quotes.")
    # The runner fills these in.
    votes: int = 1  # More than one makes a VLM sample, unless `temperature` says otherwise.
    db: Path | None = None  # Where a judge may keep costly results other than verdicts.

    @classmethod
    def of(cls, judge: object = None, **options: Any) -> Self:
        """From what a caller passed: a name or several, and options, which are checked here."""
        if unknown := options.keys() - OPTIONS.keys():
            raise TypeError(f"A judge has no option {min(unknown)!r}. Use: {', '.join(OPTIONS)}.")
        given = {name: _read(name, value) for name, value in options.items() if value is not None}
        if (names := names_in(judge)) is None:
            raise InputError(f"A {type(judge).__name__} is not a judge's name. Give a URL or text.")
        return cls(names, **given)

    def given(self) -> list[str]:
        """The options that the user set."""
        return [name for name, option in OPTIONS.items() if getattr(self, name) != option.default]


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(JudgeSpec) if f.metadata}


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def names_in(judge: object) -> tuple[str, ...] | None:
    """The names that a caller passed as `judge`, or None if it passed an object."""
    names = () if judge is None else (judge,) if isinstance(judge, str | os.PathLike) else judge
    if not (isinstance(names, Sequence) and all(isinstance(n, str | os.PathLike) for n in names)):
        return None
    lists = [re.split(r"\s*,\s*(?=https?://|$)", os.fspath(name).strip()) for name in names]
    return tuple(url for urls in lists for url in urls if url or len(urls) == 1)


def read_toml(path: Path, example: str) -> dict[str, Any]:
    """A rubric or a judge's file."""
    from arena.formats.files import read_text

    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path} is over {_MAX_FILE_BYTES:,} bytes. Is it the right file?")
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. {example}") from None


def _read(name: str, value: Any) -> Any:
    option = OPTIONS[name]
    try:
        return option.read(value)
    except (TypeError, ValueError):
        raise InputError(f"{flag_of(name)} is {value!r}. Give {option.wanted}.") from None
