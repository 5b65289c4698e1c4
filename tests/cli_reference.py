"""Prints docs/cli.md from the commands' own help: `make docs`."""

from typer.main import get_command

from arena.cli import app
from arena.judges.spec import FLAGS

HEAD = """\
# Command line

Generated from `--help` by `make docs`. Results go to stdout; progress and warnings go to stderr.

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 2 | Bad input: a file, a row, a setting or the database |
| 3 | The judge failed or tells nothing apart; battles or outputs that matter are missing |
| 4 | `--baseline`: a model is surely worse or, with `--tolerance`, not shown to be within it |
| 130 | Interrupted; finished verdicts are saved |
"""


def commands(group, parent):
    for name, command in group.commands.items():
        context = command.context_class(command, parent, info_name=name)
        yield from commands(command, context) if hasattr(command, "commands") else [context]


def reference():
    """The judge options are most of several commands' help, so they are listed once."""
    group = get_command(app)
    root = group.context_class(group, info_name="arena", terminal_width=100)
    pages, judge_options = [HEAD], {}
    for context in commands(group, root):
        command, flags = context.command, []
        if {"judge", "model"} <= {each.name for each in command.params}:
            shared = [each for each in command.params if each.name in {"judge", *FLAGS}]
            judge_options |= dict(each.get_help_record(context) for each in shared)
            command.params = [each for each in command.params if each not in shared]
            flags = [
                f"--{name.replace('_', '-')}" for name in FLAGS.keys() - {s.name for s in shared}
            ]
            but = f" but `{'`, `'.join(sorted(flags))}`" if flags else ""
            flags = [f"It also takes the [judge options](#judge-options){but}.\n"]
        pages += [f"## {context.command_path}\n\n```\n{command.get_help(context)}\n```\n", *flags]
    formatter = root.make_formatter()
    formatter.write_dl(list(judge_options.items()))
    return "\n".join([*pages, f"## Judge options\n\n```\n{formatter.getvalue()}```\n"])


if __name__ == "__main__":
    print(reference(), end="")
