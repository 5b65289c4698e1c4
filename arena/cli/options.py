"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from arena.judges import registry
from arena.judges.spec import FLAGS, JudgeSpec, flag_of

DEFAULT_DB = Path("arena.duckdb")

Database = Annotated[Path, Argument(help="A database made by `arena run`.")]
Db = Annotated[Path, Option("--db", metavar="FILE", help="The database that keeps every verdict.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Seed of every random choice.")]
Votes = Annotated[int, Option("--votes", min=1, metavar="K", help="Sample K verdicts per order.")]
Against = Annotated[
    list[str] | None,
    Option(
        metavar="SOURCE",
        help="Set the judge against human ratings, votes, scores or a leaderboard. Repeatable.",
    ),
]
Aliases = Annotated[
    Path | None, Option(metavar="FILE", help="Names that mean one model, a model a row.")
]
By = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Also rank within each value of this column."),
]
Board = Annotated[
    str | None,
    Option(
        "--board",
        metavar="NAME[:EDITION]",
        help="Which of a database's boards. Default: the one that was run last.",
    ),
]
WhichJudge = Annotated[
    str | None,
    Option(metavar="NAME", help="Which of a database's judges. Default: the latest run's."),
]
Ties = Annotated[
    str, Option(metavar="RULE", help="margin, or both-orders: a win needs both orders, else a tie.")
]
Cluster = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Resample this column's values, such as scene, not prompts."),
]
Anchor = Annotated[
    str | None,
    Option(metavar="MODEL[=RATING]", help="Pin this model's rating, by default at 1000."),
]
Control = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Hold length, resolution, images or the like equal. Repeatable."),
]
Human = Annotated[
    str | None,
    Option(metavar="VOTES", help="Correct the judge with a vote log, or a database's votes."),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--columns",
        metavar="ROLE=COLUMN",
        help="Name a table's column, as in prompt=prompt_en or model=meta.name. Repeatable.",
    ),
]
Layout = Annotated[
    str | None,
    Option(
        metavar="NAME|PATTERN",
        help="How the files lie: a benchmark's name, or a path such as {model}/{id}/{sample}.png.",
    ),
]
Weight = Annotated[
    str | None, Option(metavar="COLUMN", help="Count each vote as often as this column says.")
]
Missing = Annotated[
    str,
    Option(metavar="RULE", help="ignore, or lose: missing outputs and failed calls are losses."),
]
Prompts = Annotated[
    Path | None, Option(metavar="FILE", help="The prompts, if they are not beside the outputs.")
]

Command = Callable[..., None]


def judge_options_except(*unused: str) -> Callable[[Command], Command]:
    return functools.partial(with_judge_options, unused=unused)


def with_judge_options(command: Command, unused: tuple[str, ...] = ()) -> Command:
    """Show a command's `spec: JudgeSpec` parameter to Typer as --judge and the judge's options."""
    about = f"{registry.usage()}. Repeat a URL for replicas. {registry.DEFAULT_HELP}"
    added = [_flag("judge", list[str], None, "JUDGE", about)]
    added += [_flag(n, o.values.kind, o.default, o.metavar, o.help) for n, o in FLAGS.items()]
    added = [parameter for parameter in added if parameter.name not in unused]

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        chosen = {parameter.name: given.pop(parameter.name) for parameter in added}
        command(spec=JudgeSpec.of(**chosen), **given)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "spec"]
    wrapper.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return wrapper


def _flag(name: str, kind: Any, default: Any, metavar: str | None, text: str) -> inspect.Parameter:
    option = Option(flag_of(name), metavar=metavar, help=text)
    annotation = Annotated[kind if default is not None else kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )
