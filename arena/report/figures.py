"""The ratings chart, the win matrix and the training curve as figures for a paper."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from arena.core.errors import InputError, listed, printable
from arena.ranking.design import Floats
from arena.ranking.results import Leaderboard, Standing
from arena.report.board import (
    COVERAGE,
    FAILED,
    OUTPUTS,
    RANK,
    BoardRow,
    category_tables,
    for_print,
    is_short,
    said_once,
    table_of,
)
from arena.report.charts import Axis, axis_for, bounded, matrix_of, short_labels
from arena.report.curve import curve_of

BLUE, _ORANGE, GREY = "#3554d1", "#e8893b", "#5e616b"
_LINES = (BLUE, _ORANGE, "#16794a", "#b03a8c", "#1a9bb0", "#8a6d1d", "#c23b3b", "#6a4fc4")
_LONGEST_LABEL, _LONGEST_BESIDE = 44, 30
_STYLE = {
    "font.size": 9,
    # A model's name is text, whatever dollar signs it holds and whatever the user's matplotlibrc.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.hashsalt": "arena",
    "pdf.fonttype": 42,
}
# Without a date, the same evidence gives the same file.
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def draw(board: Leaderboard, figure: str, kind: str) -> bytes:
    """The `ratings`, the `matrix` or the `curve`, as svg, png or pdf."""
    if not board.models:
        raise InputError("There are no battles to draw. A page or a table says why.")
    make = {"ratings": _ratings, "matrix": _matrix, "curve": _curve}[figure]
    return render(lambda: make(for_print(board)), kind)


def footnote(figure: Figure, lines: Iterable[str]) -> Figure:
    """Write a caption and notes under the figure, so that they go wherever it goes."""
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    wrap = textwrap.TextWrapper(max(70, round(17.5 * drawn.width)), break_on_hyphens=False)
    text = "\n".join(wrap.fill(printable(line)) for line in dict.fromkeys(lines))
    width, height = figure.get_size_inches()
    place = drawn.x0 / width, (drawn.y0 - 0.12) / height
    figure.text(*place, text, va="top", fontsize=7, color=GREY, linespacing=1.4)
    return figure


def render(make: Callable[[], Figure], kind: str) -> bytes:
    """Make a figure and save it, both in the house style."""
    buffer = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        make().savefig(
            buffer, format=kind, dpi=200, bbox_inches="tight", metadata=_METADATA.get(kind)
        )
    return buffer.getvalue()


def _ratings(board: Leaderboard) -> Figure:
    parts = [table_of(part, name, board) for name, part in board.criteria.items()]
    parts += category_tables(board)
    whole = table_of(board, "Overall" if parts else "")
    panels = [
        (", ".join(filter(None, (table.title, title))), rows)
        for table in (whole, *parts)
        for title, rows in table.groups
    ]
    lines = max(label.count("\n") for label in labels([row.model for row in board.models]))
    lines = max(lines, *(_beside(row).count("\n") for row in whole.rows))
    heights = [(0.26 + 0.12 * lines) * len(group) + 0.2 for _, group in panels]
    figure = Figure((6.4, sum(heights) + 0.6 * len(panels)), layout="constrained")
    every = figure.subplots(len(panels), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    axis = axis_for(row.standing for _, group in panels for row in group)
    for axes, (title, group) in zip(every, panels, strict=True):
        _draw_group(axes, group, axis)
        axes.set_title(labels([title])[0], loc="left", fontsize=9, fontweight="bold")
    has_intervals = any(map(bounded, board.models))
    every[-1].set_xlabel("Rating, with its 95% interval" if has_intervals else "Rating")
    more = said_once({part.title: [*part.caption[1:], *part.caveats] for part in parts})
    return footnote(figure, [*whole.caption, *whole.caveats, *more])


def _draw_group(axes: Axes, rows: Sequence[BoardRow], axis: Axis) -> None:
    group = [row.standing for row in rows]
    left, right = axis.ticks[0], axis.ticks[-1]
    for row, standing in enumerate(group):
        if standing.low is not None and standing.high is not None:
            ends = np.clip([standing.low, standing.high], left, right)
            style = "-" if bounded(standing) else ":"
            axes.plot(
                ends, [row, row], style, color=BLUE, alpha=0.35, linewidth=4, solid_capstyle="butt"
            )
        axes.plot(standing.rating, row, "o", color=BLUE, markersize=5, clip_on=False)
    axes.set(xlim=(left, right), ylim=(len(group) - 0.4, -0.6), xticks=axis.ticks)
    axes.set_yticks(range(len(group)), labels([standing.model for standing in group]))
    ranks = axes.secondary_yaxis("right")
    ranks.set_yticks(range(len(group)), list(map(_beside, rows)))
    ranks.tick_params(length=0, labelcolor=GREY, labelsize=8, pad=8)
    ranks.spines[:].set_visible(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, pad=6)
    axes.grid(axis="x", color="#e1e1dd", clip_on=False)


def _beside(row: BoardRow) -> str:
    cells, standing = row.cells, row.standing
    parts = [f"rank {cells[RANK]}"]
    if is_short(standing):
        parts.append(f"coverage {cells[COVERAGE]}")
    if standing.failed:
        parts.append(f"{cells[FAILED]} failed")
    return "\n".join([", ".join(parts), *textwrap.wrap(cells[OUTPUTS], _LONGEST_BESIDE)])


def _matrix(board: Leaderboard) -> Figure:
    matrix = matrix_of(board)
    if matrix is None:
        raise InputError("A win matrix needs battles. Give a database, votes or scores.")
    shares = np.array([[cell.share if cell else np.nan for cell in row] for row in matrix.rows])
    side = 1.6 + 0.36 * len(shares)
    figure = Figure((side, side))
    axes = figure.subplots()
    colours = LinearSegmentedColormap.from_list("wins", [_ORANGE, "#f2f2f0", "#6f8be9"])
    axes.pcolormesh(shares, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    for row, column in np.argwhere(~np.isnan(shares)):
        text = f"{100 * shares[row, column]:.0f}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=8)
    middles, names = np.arange(len(shares)) + 0.5, labels(matrix.models)
    axes.set_xticks(middles, names, rotation=45, ha="left", rotation_mode="anchor")
    axes.set_yticks(middles, names)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    best = f"\nThe best {len(shares)} of {len(board.models)} models" if matrix.left_out else ""
    axes.set_xlabel(f"Row's share of its battles with column, %{best}")
    return footnote(figure, table_of(board).remarks)


def _curve(board: Leaderboard) -> Figure:
    curve = curve_of(board)
    if curve is None:
        raise InputError(
            f"A curve needs a step in the models' names, as in run-a-step-500 or run-a-500 beside "
            f"run-a-1000. The models are: {listed([row.model for row in board.models])}."
        )
    figure = Figure((6.4, 3.6))
    axes, ticks, colours = figure.subplots(), axis_for(curve.standings).ticks, cycle(_LINES)

    def ends(row: Standing) -> Floats:
        both = [row.rating if end is None else end for end in (row.low, row.high)]
        return np.clip(both, ticks[0], ticks[-1])

    drawn = []
    for run, colour in zip(curve.runs, colours, strict=False):
        steps, rows = zip(*run.points, strict=True)
        low, high = np.transpose(list(map(ends, rows)))
        axes.fill_between(steps, low, high, color=colour, alpha=0.1, linewidth=0)
        axes.vlines(steps, low, high, color=colour, alpha=0.5, linewidth=1.2)
        drawn += axes.plot(steps, [row.rating for row in rows], "o-", color=colour, markersize=4)
    for row, style in zip(
        curve.baselines, ("--", ":", "-.", (0, (6, 2, 1, 2, 1, 2))), strict=False
    ):
        axes.axhspan(*ends(row), color=GREY, alpha=0.07, linewidth=0)
        drawn.append(axes.axhline(row.rating, color=GREY, linestyle=style, linewidth=1))
    names = [*(run.name for run in curve.runs), *(row.model for row in curve.baselines)]
    axes.legend(drawn, labels(names), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(xlabel="Step", ylabel=printable(curve.label), ylim=(ticks[0], ticks[-1]))
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=max(curve.steps) >= 7, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.12g}")
    axes.spines[["top", "right"]].set_visible(False)
    lines = [*table_of(board).remarks, *curve.notes]
    if any(row.low is not None for row in curve.standings):
        lines.insert(0, "Bars are 95% intervals.")
    return footnote(figure, lines)


def labels(names: Sequence[str]) -> list[str]:
    return [
        textwrap.fill(printable(label), _LONGEST_LABEL)
        for label in short_labels(names, _LONGEST_LABEL)
    ]
