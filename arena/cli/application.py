"""The application, and how a function becomes one of its commands."""

import inspect
import logging
import sys
from collections.abc import Callable
from typing import Any, get_args

import click

import arena
from arena.cli.output import INTERRUPTED, Warnings
from arena.core.options import REQUIRED, Option, options_of

json_flag = click.option("--json", is_flag=True, help="Print JSON instead of a table.")


class _Commands(click.Group):
    group_class = type  # Its own groups are of this class too.

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they were added, with the groups last."""
        return sorted(self.commands, key=lambda name: isinstance(self.commands[name], click.Group))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)


@click.group("arena", cls=_Commands)
@click.version_option(arena.__version__, message="%(version)s", help="Show the version.")
def app() -> None:
    """Rank generative models with a pairwise judge, and say how sure the ranking is."""
    logger = logging.getLogger("arena")
    logger.handlers = [Warnings()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def command(
    name: str, declared: type, parent: click.Group = app
) -> Callable[[Callable[..., None]], click.Command]:
    """Add a command. The options that `declared` has reach the function as `**given`.

    Its docstring is its help.
    """

    def add(function: Any) -> click.Command:
        function.options = options_of(declared)
        flags = [
            _parameter(key, each) for key, each in function.options.items() if each.values.kind
        ]
        summary = inspect.cleandoc(function.__doc__).partition("\n")[0]
        return parent.command(name, params=flags, short_help=summary)(function)

    return add


def _parameter(name: str, option: Option) -> click.Parameter:
    kind, is_list = option.values.kind, bool(get_args(option.values.kind))
    settings: dict[str, Any] = {
        "type": get_args(kind)[0] if is_list else kind,
        "metavar": option.metavar,
        "help": option.help,
        "required": option.default is REQUIRED,
    }
    if option.default not in (REQUIRED, None, ()):
        settings["default"] = option.default
    elif is_list:
        settings["callback"] = lambda context, parameter, values: values or None
    if option.is_argument:
        if "default" in settings:  # click shows only a flag's.
            settings["help"] += f"  [default: {option.default}]"
        return click.Argument([name], nargs=-1 if is_list else 1, **settings)
    return click.Option(
        [option.label(name), name],
        is_flag=kind is bool or None,  # False would make the value optional.
        multiple=is_list,
        nargs=len((option.metavar or name).split()),
        show_default=True,
        **settings,
    )
