"""The six axes side by side, for a terminal of 80 columns or more."""

from collections.abc import Sequence

from rich.console import Console

from arena.report.terminal import print_notes, say, table
from arena.suites.mpie.means import ROUNDS, Mean, Means, ModelMeans
from arena.suites.mpie.records import AXES

_HEADINGS = dict(
    zip(AXES, ("Count", "ID", "Anatomy", "Interact", "Instruct", "Quality"), strict=True)
)
_WAYS = {
    **dict.fromkeys(("count", "instruction"), "--judge with a VLM asks Count and Instruction"),
    "identity": "--faces gives Identity",
    "quality": "--judge trained gives Quality",
}


def print_means(means: Means, console: Console, by: str | None = None) -> None:
    _print_table(means.models, console)
    if means.scenes and means.scenes > 1:
        say(
            console,
            f"{means.samples:,} prompts in {means.scenes:,} scenes. Under each mean is its 95% "
            f"interval, from resampling scenes {ROUNDS:,} times. Higher is better.",
        )
    if any(mean.partial for row in means.models for mean in row.axes.values()):
        say(console, "* Scored on only part of the prompts; --json has the counts.")
    for basis in dict.fromkeys(means.basis.values()):
        say(console, f"{_names([a for a in AXES if means.basis.get(a) == basis])}: {basis}.")
    if absent := [axis for axis in AXES if axis not in means.basis]:
        ways = list(dict.fromkeys(_WAYS[axis] for axis in absent if axis in _WAYS))
        say(console, f"Not scored: {_names(absent)}" + (f" ({'; '.join(ways)})." if ways else "."))
    print_notes(means.notes, console)
    for name, models in means.categories.items():
        if models:
            console.print()
            say(console, f"{by}: {name}", "bold")
            _print_table(models, console)


def _print_table(models: Sequence[ModelMeans], console: Console) -> None:
    rows = (
        [row.model, "" if row.images is None else f"{row.images:,}"]
        + [_cell(row.axes.get(axis)) for axis in AXES]
        for row in models
    )
    console.print(table(["Model", "Images", *_HEADINGS.values()], rows, names=[0]))
    console.print()


def _cell(mean: Mean | None) -> str:
    if mean is None:
        return "-"
    score = f"{'*' * mean.partial}{mean.score:.3f}"
    if mean.low is None or mean.high is None:
        return score
    return f"{score}\n{_short(mean.low)}-{_short(mean.high)}"


def _short(value: float) -> str:
    return f"{value:.2f}".removeprefix("0")


def _names(axes: Sequence[str]) -> str:
    return ", ".join(axis.capitalize() for axis in axes)
