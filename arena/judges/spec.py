"""A judge as the user describes it.

Each option is declared once, here. The command line, `load_judge` and judge files derive from it.
"""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from arena.core.errors import InputError
from arena.core.options import SWITCH, TEXT, Option, Values, number, one_of, only, options_of, whole
from arena.core.usage import Price

PROTOCOLS = ("pairwise", "reasoned", "pointwise")


def _rubrics(value: Any) -> str | tuple[str, ...] | None:
    given: Any = [value] if isinstance(value, str | os.PathLike) else value
    names = tuple(dict.fromkeys(map(os.fspath, given)))
    return names[0] if len(names) == 1 else names or None


def _body(value: Any) -> str | None:
    """As text, so that a spec can be hashed."""
    body = json.loads(value) if isinstance(value, str) else value
    if not isinstance(body, Mapping) or body.keys() & {"model", "messages", "stream"}:
        raise ValueError(value)
    return json.dumps(dict(body), sort_keys=True, allow_nan=False) if body else None


def _price(value: Any) -> Price:
    return Price(*map(_DOLLARS.read, value.split(",") if isinstance(value, str) else value))


def _headers(value: Any) -> tuple[tuple[str, str], ...]:
    one_line = only(os.fspath, lambda text: text.isascii() and text.isprintable())
    return tuple((_HEADER.read(name), one_line(text)) for name, text in dict(value).items())


_FILE = Values(str, only(os.fspath, bool), "the path of a program")
_DOLLARS = number(0, 10**9)
_RUBRICS = Values(list[str], _rubrics, "a rubric's name or file, or a list of them")
_BODY = Values(str, _body, 'JSON such as {"reasoning_effort": "low"}, without model or messages')
_PRICE = Values(str, _price, "dollars for a million tokens in and out, such as 1.25,10")
_VARIABLE = Values(str, only(str, str.isidentifier), "the name of an environment variable")
_HEADER = Values(None, only(str, re.compile(r"[A-Za-z0-9_-]+").fullmatch), "a header's name")
_HEADERS = Values(None, _headers, "a table of headers, each with one line of ASCII text")


def _option(needs: str, metavar: str | None, text: str, values: Values = TEXT) -> Any:
    """A kind of judge reads the option if its line in the registry has a group that it `needs`."""
    option = Option(metavar, text, values, default=False if values is SWITCH else None)
    return field(default=option.default, metadata={"option": option, "needs": needs})


@dataclass(frozen=True)
class JudgeSpec:
    """The names after `--judge`, and their options. None leaves the choice to the judge."""

    judges: tuple[str, ...] = ()
    model: str | None = _option("vlm", "NAME", "The served model, where a server has several.")
    protocol: str | None = _option(
        "vlm", "P", "pairwise, reasoned or pointwise.", one_of(*PROTOCOLS)
    )
    rubric: str | tuple[str, ...] | None = _option(
        "vlm", "NAME|FILE", "Default: picked from the input. run and audit take several.", _RUBRICS
    )
    criteria: bool = _option("vlm", None, "Also judge each criterion on its own.", SWITCH)
    temperature: float | None = _option("vlm", "T", "A VLM's sampling temperature.", number(0, 2))
    max_side: int | None = _option(
        "vlm", "PIXELS", "Shrink images to this longer side. Default: 1024.", whole(1, 16384)
    )
    frames: int | None = _option("vlm", "N", "Frames shown of each video.", whole(1, 1024))
    max_tokens: int | None = _option(
        "vlm", "N", "The longest reply, thought included. Default: what it needs.", whole(1, 10**6)
    )
    extra_body: str | None = _option("http", "JSON", "More fields for each request.", _BODY)
    price: Price | None = _option(
        "http", "IN,OUT", "Dollars for a million tokens. Default: the list price.", _PRICE
    )
    max_cost: float | None = _option("", "DOLLARS", "Stop before spending more.", _DOLLARS)
    concurrency: int | None = _option(
        "http", "N", "The most judge calls in flight.", whole(1, 16384)
    )
    timeout: float | None = _option(
        "http python", "SECONDS", "How long to wait for one reply.", number(0.01, 86400)
    )
    panel: bool = _option("", None, "Treat each --judge as a member of a panel.", SWITCH)
    device: str | None = _option("device", "DEVICE", "cpu, cuda or mps, for in-process models.")
    ray: str | None = _option("ray", "ADDRESS", "Run in-process models on this Ray cluster.")
    python: str | None = _option(
        "python", "INTERPRETER", "Run a python: scorer in this other environment.", _FILE
    )
    vllm_executable: str | None = _option("launch", "FILE", "The program that vllm: judges start.")
    vllm_args: str | None = _option("launch", "FLAGS", "More flags for `vllm serve`, in quotes.")
    key_env: str | None = _option("url", "VARIABLE", "The variable that holds the key.", _VARIABLE)
    key_header: str | None = _option("url", None, "The header that takes the key.", _HEADER)
    headers: tuple[tuple[str, str], ...] | None = _option("url", None, "More headers.", _HEADERS)
    # The rest are not the user's to set.
    keys: tuple[str, ...] | None = field(default=None, repr=False)  # A panel member's.
    votes: int = 1  # More than one makes a VLM sample, unless `temperature` says otherwise.
    db: Path | None = None  # Where a judge may keep costly results other than verdicts.

    @classmethod
    def of(cls, judge: object = None, **options: Any) -> Self:
        """From what a caller passed: a name or several, and options, which are checked here."""
        if unknown := options.keys() - FLAGS.keys():
            raise TypeError(f"A judge has no option {min(unknown)!r}. Use: {', '.join(FLAGS)}.")
        if (names := names_in(judge)) is None:
            raise InputError(f"A {type(judge).__name__} is not a judge's name. Give a URL or text.")
        return cls(names, **read_options(options, flag_of))

    @property
    def rubrics(self) -> tuple[str, ...]:
        return (self.rubric,) if isinstance(self.rubric, str) else self.rubric or ()

    def given(self) -> dict[str, Any]:
        """The options that the user set."""
        values = {name: getattr(self, name) for name in OPTIONS}
        return {name: v for name, v in values.items() if v is not OPTIONS[name].default}


OPTIONS = options_of(JudgeSpec)
FLAGS = {name: option for name, option in OPTIONS.items() if option.values.kind}
NEEDS: dict[str, str] = {f.name: f.metadata["needs"] for f in fields(JudgeSpec) if f.metadata}


def flag_of(option: str) -> str:
    return OPTIONS[option].label(option)


def names_in(judge: object) -> tuple[str, ...] | None:
    """The names that a caller passed as `judge`, or None if it passed an object."""
    names = () if judge is None else (judge,) if isinstance(judge, str | os.PathLike) else judge
    if not (isinstance(names, Sequence) and all(isinstance(n, str | os.PathLike) for n in names)):
        return None
    lists = [re.split(r"\s*,\s*(?=https?://|$)", os.fspath(name).strip()) for name in names]
    return tuple(url for urls in lists for url in urls if url or len(urls) == 1)


def read_options(given: Mapping[str, Any], label: Callable[[str], str]) -> dict[str, Any]:
    """The checked value of each option that is not None. `label` names one in a message."""
    read: dict[str, Any] = {}
    for name, value in given.items():
        if value is None:
            continue
        values = OPTIONS[name].values
        try:
            read[name] = values.read(value)
        except (TypeError, ValueError, OverflowError, RecursionError):
            # A key may have been put where only its variable's name belongs.
            may_be_secret = values in (_BODY, _VARIABLE, _HEADER, _HEADERS)
            shown = "not valid" if may_be_secret else repr(value)
            raise InputError(f"{label(name)} is {shown}. Give {values.wanted}.") from None
    return read
