"""The table of wins as stacked bars."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from arena.core.errors import printable
from arena.ranking.wins import INFERRED, PLAYED, WinRate
from arena.report.figures import GREY, footnote, labels
from arena.report.wins import ALL, WinTable, rate_text

_COLOURS = ("#8fa5ee", "#dcdcd8", "#f0b07c")
_LEAST_LABELLED = 5  # In %. A narrower part has no room for its number.


def stacked_bars(table: WinTable) -> Figure:
    """A panel for each group, all on one axis."""
    height = 0.28 * len(table.groups[ALL]) + 0.35
    figure = Figure((6.4, height * len(table.groups) + 0.7), layout="constrained")
    panels = figure.subplots(len(table.groups), squeeze=False, sharex=True)[:, 0]
    for axes, (name, rates) in zip(panels, table.groups.items(), strict=True):
        _draw(axes, rates)
        if len(panels) > 1:
            title = "Overall" if name == ALL else labels([name])[0]
            axes.set_title(title, loc="left", fontsize=9, fontweight="bold")
    panels[-1].set_xlabel("% of battles")
    names = [f"{printable(table.ours)} wins", "Tie", "Rival wins"]
    keys = [Patch(color=colour) for colour in _COLOURS]
    figure.legend(keys, names, loc="outside upper center", ncols=3, frameon=False)
    legend = "Under each bar, and beside it, are the win rate and its interval."
    return footnote(
        figure, [" ".join([table.caption[0], legend, *table.caption[1:]]), *table.caveats]
    )


def _draw(axes: Axes, rates: Sequence[WinRate]) -> None:
    for row, rate in enumerate(rates):
        if rate.basis == PLAYED:
            _stack(axes, row, rate)
        elif rate.basis == INFERRED:  # The fit says nothing of ties.
            axes.text(50, row, "inferred", ha="center", va="center", fontsize=7, color=GREY)
        ends, under = [100 * rate.low, 100 * rate.high], row + 0.38
        axes.plot(ends, [under, under], color="black", linewidth=0.8)
        axes.plot(100 * rate.win_rate, under, "o", color="black", markersize=2.5, clip_on=False)
    axes.axvline(50, color=GREY, linewidth=0.5, linestyle=":", zorder=0)
    axes.set(xlim=(0, 100), ylim=(len(rates) - 0.4, -0.5))
    axes.set_yticks(range(len(rates)), labels([rate.model for rate in rates]))
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(rates)), list(map(rate_text, rates)))
    for each in (axes, beside):
        each.tick_params(length=0, pad=6)
        each.spines[:].set_visible(False)


def _stack(axes: Axes, row: int, rate: WinRate) -> None:
    won, start = rate.win_rate - rate.tied / 2, 0.0
    for share, colour in zip((won, rate.tied, 1 - won - rate.tied), _COLOURS, strict=True):
        width = 100 * share
        axes.barh(row, width, 0.6, start, color=colour)
        if width >= _LEAST_LABELLED:
            axes.text(start + width / 2, row, f"{width:.0f}", ha="center", va="center", fontsize=8)
        start += width
