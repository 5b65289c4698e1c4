"""The application, and how a function becomes one of its commands."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from arena.core.options import Option, options_of

Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]

app = typer.Typer(
    help="Rank generative models with a pairwise judge, and say how sure the ranking is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _PairedCommand(TyperCommand):
    """Typer cannot repeat a flag that takes two values, so each value gets the flag before it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        paired = {flag for each in self.params if each.metavar == "A B" for flag in each.opts}
        spread = []
        for place, word in enumerate(args):
            if place > 1 and args[place - 2] in paired:
                spread.append(args[place - 2])
            spread.append(word)
        return super().parse_args(ctx, spread)


def command(
    name: str, declared: type, parent: typer.Typer = app
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add a command. The options that `declared` has reach the function as `**given`.

    Its own parameters, such as `json: Json`, are flags too, and its docstring is its help.
    """

    def add(function: Any) -> Any:
        options = options_of(declared).items()
        parameters = [_parameter(key, each) for key, each in options if each.values.kind]
        for own in inspect.signature(function).parameters.values():
            if own.kind is not Parameter.VAR_KEYWORD:
                parameters.append(own.replace(kind=Parameter.KEYWORD_ONLY))
        function.__signature__ = inspect.Signature(parameters)
        function.__annotations__ = {each.name: each.annotation for each in parameters}
        function.options = dict(options)
        return parent.command(name, cls=_PairedCommand)(function)

    return add


def _parameter(name: str, option: Option) -> Parameter:
    if option.is_argument:
        shown = typer.Argument(metavar=option.metavar, help=option.help)
    else:
        shown = typer.Option(option.label(name), metavar=option.metavar, help=option.help)
    kind, default = option.values.kind, option.default
    if default in (None, ()):
        kind, default = kind | None, None
    elif isinstance(default, tuple):
        default = list(default)
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, shown]
    )
