"""Prints docs/cli.md from the commands' own help: `make docs`."""

from collections import Counter, defaultdict

from arena.cli import app

HEAD = """\
# Command line

Generated from `--help` by `make docs`. Results go to stdout; progress and warnings go to stderr.
Options that several commands take are given once, [at the end](#common-options).

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 2 | Bad input: a file, a row, a setting or the database |
| 3 | The judge failed or tells nothing apart; battles or outputs that matter are missing |
| 4 | `--baseline`: a model is surely worse |
| 130 | Interrupted; finished verdicts are saved |
"""
COMMON = "Common options"


def commands(group, path="arena"):
    for name in group.list_commands(None):
        command = group.commands[name]
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def entries(command):
    """The group, name and line of each of a command's arguments and options."""
    declared = getattr(command.callback, "options", {})
    for each in sorted(command.params, key=lambda each: each.opts[0].startswith("--")):
        is_flag = each.opts[0].startswith("--")
        name = each.opts[0] if is_flag else each.metavar or each.name.upper()
        shown = f"{name} {each.metavar}" if is_flag and each.metavar else name
        line = f"- `{shown}`: {declared.get(each.name, each).help}"
        if (default := each.to_info_dict()["default"]) is not None and default is not False:
            line += f" Default: `{default}`."
        yield declared[each.name].group if each.name in declared else None, name, line


def reference():
    found = {path: (each, list(entries(each))) for path, each in commands(app)}
    every = [entry for _, own in found.values() for entry in own]
    uses = Counter(line for group, name, line in every if not group and name.startswith("--"))
    groups = defaultdict(dict, {COMMON: {}})
    for group, name, line in every:
        if group or uses[line] > 1:
            groups[group or COMMON][name] = line

    pages = [HEAD]
    for path, (command, own) in found.items():
        lines = [line for group, _, line in own if not group and uses[line] < 2]
        takes = [f"`{name}`" for group, name, line in own if not group and uses[line] > 1]
        for title in dict.fromkeys(group for group, _, _ in own if group):
            lacks = sorted(groups[title].keys() - {name for _, name, _ in own})
            but = f" but `{'` `'.join(lacks)}`" if lacks else ""
            takes.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')}){but}")
        if takes:
            lines.append(f"- Also: {', '.join(takes)}.")
        about = " ".join(command.help.split())
        pages.append(f"## {path}\n\n{about}\n\n" + "\n".join(lines) + "\n")
    for title, lines in groups.items():
        pages.append(f"## {title}\n\n" + "\n".join(lines.values()) + "\n")
    return "\n".join(pages)


if __name__ == "__main__":
    print(reference(), end="")
