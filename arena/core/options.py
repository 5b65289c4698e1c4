"""A job's options, each declared once. Its keywords and its command's flags both derive from that.

    @dataclass(frozen=True, kw_only=True)
    class ExportOptions:
        db: Path = argument("DATABASE", "A database.", PATH, default=DEFAULT_DB)
        limit: int | None = option("N", "Write N rows.", whole(1, 10**9))

    @public(ExportOptions, "db")
    def export(options: ExportOptions) -> Export: ...

Rules that join several options go in `__post_init__`. `--help` imports every module that declares
options, so those import nothing heavy.
"""

import functools
import inspect
import math
import operator
import os
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from difflib import get_close_matches
from inspect import Parameter
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from arena.core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
Progress: TypeAlias = Callable[[int, int], None]

REQUIRED: Any = Parameter.empty
DEFAULT_DB = Path("arena.duckdb")


class Values(NamedTuple):
    """What an option's values look like.

    kind: their type on the command line, or None for an option that has no flag.
    read: turns what the user gave into the field's value, or raises TypeError or ValueError.
    wanted: what a message asks for in place of a bad value.
    """

    kind: Any
    read: Callable[[Any], Any]
    wanted: str


def only(convert: Callable[[Any], Any], allows: Callable[[Any], object]) -> Callable[[Any], Any]:
    """A `Values.read` that converts a value, and refuses a result that is not allowed."""

    def read(value: Any) -> Any:
        converted = convert(value)
        if not allows(converted):
            raise ValueError(value)
        return converted

    return read


def whole(least: int, most: int) -> Values:
    read = only(operator.index, lambda count: least <= count <= most)
    return Values(int, read, f"a whole number from {least:,} to {most:,}")


def number(least: float, most: float) -> Values:
    read = only(float, lambda amount: least <= amount <= most)
    return Values(float, read, f"a number from {least:,} to {most:,}")


def one_of(*names: str) -> Values:
    return Values(str, only(str, names.__contains__), f"one of: {', '.join(names)}")


def several(one: Values) -> Values:
    """A flag that may be repeated, and a keyword that takes one value or a list."""

    def read(given: Any) -> tuple[Any, ...]:
        values = given if isinstance(given, list | tuple | set) else [given]
        return tuple(one.read(value) for value in values)

    return Values(list[one.kind], read, f"{one.wanted}, or a list of them")  # type: ignore[name-defined]


def or_none(one: Values) -> Values:
    """For an option to which None means something else than its default."""
    return one._replace(read=lambda value: None if value is None else one.read(value))


def or_frame(one: Values) -> Values:
    def read(value: Any) -> Any:
        import pandas as pd

        return value if isinstance(value, pd.DataFrame) else one.read(value)

    return Values(one.kind, read, f"{one.wanted} or a DataFrame")


def _switch(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(value)
    return bool(value)


TEXT = Values(str, os.fspath, "text")
PATH = Values(Path, lambda value: Path(os.path.expanduser(value)), "a path")
SOURCE = or_frame(Values(str, os.fspath, "a path"))  # As text, since it may end in #COLUMN.
SWITCH = Values(bool, _switch, "true or false")
FUNCTION = Values(None, only(lambda value: value, callable), "a function")


@dataclass(frozen=True)
class Option:
    """flag: its name on the command line, where that is not the keyword's.
    is_argument: it stands on the command line without a flag.
    group: the title of the shared group that it came with.
    """

    metavar: str | None
    help: str
    values: Values = TEXT
    default: Any = None
    flag: str | None = None
    is_argument: bool = False
    group: str | None = None

    def label(self, name: str) -> str:
        """What the command line and the messages call it."""
        if self.is_argument or self.values.kind is None:
            return name
        return self.flag or "--" + name.replace("_", "-")

    def read(self, name: str, value: Any) -> Any:
        if value is None and self.default in (None, ()):
            return self.default
        try:
            return self.values.read(value)
        except (TypeError, ValueError, OverflowError):
            is_plain = isinstance(value, str | int | float | None)
            shown = repr(value) if is_plain else f"a {type(value).__name__}"
            raise InputError(f"{self.label(name)} is {shown}. Give {self.values.wanted}.") from None


class OptionGroup(NamedTuple):
    """Options that several jobs share. `build` makes one value of those that were given."""

    title: str
    options: Mapping[str, Option]
    build: Callable[..., Any]


def option(
    metavar: str | None,
    text: str,
    values: Values = TEXT,
    *,
    default: Any = None,
    flag: str | None = None,
) -> Any:
    """A field that is a keyword and a flag."""
    return _field(Option(metavar, text, values, default, flag))


def switch(text: str) -> Any:
    return option(None, text, SWITCH, default=False)


def argument(metavar: str, text: str, values: Values = TEXT, *, default: Any = REQUIRED) -> Any:
    """A field that is a keyword, and an argument of the command."""
    return _field(Option(metavar, text, values, default, is_argument=True))


def group(shared: OptionGroup, *, without: tuple[str, ...] = ()) -> Any:
    """A field that holds what `shared` builds. Each of its options is a keyword and a flag."""
    kept = {
        name: replace(each, group=shared.title)
        for name, each in shared.options.items()
        if name not in without
    }
    return field(default_factory=shared.build, metadata={"group": shared._replace(options=kept)})


def group_of(title: str, declared: type) -> OptionGroup:
    """The options of a dataclass, as a group that builds it."""
    return OptionGroup(title, options_of(declared), lambda **given: parse(declared, given))


def seed_option() -> Any:
    return option("N", "Seed of every random choice.", whole(0, 2**64 - 1), default=0)


def db_option() -> Any:
    """In Python, None keeps nothing."""
    text = "The database that keeps every verdict."
    return option("FILE", text, or_none(PATH), default=DEFAULT_DB)


def progress_option() -> Any:
    return option(None, "A function that is called with the steps done and their total.", FUNCTION)


def value_range_option() -> Any:
    def read(given: Any) -> tuple[float, float]:
        black, white = given
        if not 0 < white - black < math.inf:
            raise ValueError(given)
        return float(black), float(white)

    values = Values(None, read, "black and white, such as (-1, 1)")
    return option(None, "The values of black and white in arrays. Floats: (0, 1).", values)


def _field(declared: Option) -> Any:
    default = MISSING if declared.default is REQUIRED else declared.default
    return field(default=default, metadata={"option": declared})


def _fields(declared: type) -> Iterator[Field[Any]]:
    return (each for each in fields(declared) if each.metadata)


def options_of(declared: type) -> dict[str, Option]:
    """By keyword, with the groups' options in their place."""
    found: dict[str, Option] = {}
    for each in _fields(declared):
        if "group" in each.metadata:
            found |= each.metadata["group"].options
        else:
            found[each.name] = each.metadata["option"]
    return found


def parse(declared: type[T], given: Mapping[str, Any]) -> T:
    """The checked options, from keywords that are known to be theirs."""
    values = {}
    for each in _fields(declared):
        if shared := each.metadata.get("group"):
            own = {name: value for name, value in given.items() if name in shared.options}
            values[each.name] = shared.build(**own)
        elif each.name in given:
            values[each.name] = each.metadata["option"].read(each.name, given[each.name])
    return declared(**values)


def public(declared: type[T], *positional: str) -> Callable[[Callable[[T], R]], Callable[..., R]]:
    """Make a function of its options into one that takes them as keywords.

    `positional` names those that may also be given by position; "*sources" takes any number.
    """
    options = options_of(declared)
    signature = _signature(options, positional)

    def decorate(job: Callable[[T], R]) -> Callable[..., R]:
        def call(*args: Any, **keywords: Any) -> R:
            return job(parse(declared, _bind(job.__name__, signature, args, keywords)))

        async def call_async(*args: Any, **keywords: Any) -> Any:
            return await cast(Any, call(*args, **keywords))

        made: Any = functools.wraps(job)(call_async if inspect.iscoroutinefunction(job) else call)
        result = inspect.signature(job).return_annotation
        made.__signature__ = signature.replace(return_annotation=result)
        made.__doc__ = f"{inspect.getdoc(job)}\n\n{_described(options)}"
        return cast(Callable[..., R], made)

    return decorate


def _signature(options: Mapping[str, Option], positional: tuple[str, ...]) -> inspect.Signature:
    parameters = {}
    for name in positional:
        if name.startswith("*"):
            parameters[name[1:]] = Parameter(name[1:], Parameter.VAR_POSITIONAL)
        else:
            default = options[name].default
            parameters[name] = Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default)
    for name, each in options.items():
        parameters.setdefault(name, Parameter(name, Parameter.KEYWORD_ONLY, default=each.default))
    return inspect.Signature(list(parameters.values()))


def _bind(
    function: str, signature: inspect.Signature, args: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    for name in keywords:
        if name not in signature.parameters:
            close = get_close_matches(name, signature.parameters, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"See help(arena.{function})."
            raise TypeError(f"arena.{function}() has no keyword {name!r}. {hint}")
    try:
        return signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise TypeError(f"arena.{function}(): {error}. See help(arena.{function}).") from None


def _described(options: Mapping[str, Option]) -> str:
    lines = [f"{name}: {each.help}" for name, each in options.items()]
    return "\n".join(textwrap.fill(line, 96, subsequent_indent="    ") for line in lines)
