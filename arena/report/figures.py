"""The ratings chart and the win matrix as figures for a paper."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from arena.core.errors import InputError, printable
from arena.ranking.results import Leaderboard
from arena.report.board import RANK, Row, tables_of
from arena.report.charts import axis_for, bounded, matrix_of

BLUE, _ORANGE, GREY = "#3554d1", "#e8893b", "#5e616b"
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
    """The `ratings` or the `matrix`, as svg, png or pdf."""
    return render(lambda: {"ratings": _ratings, "matrix": _matrix}[figure](board), kind)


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
    panels = [
        (", ".join(filter(None, (table.title, title))), rows)
        for table in tables_of(board)
        for title, rows in table.groups
    ]
    heights = [0.26 * len(group) + 0.2 for _, group in panels]
    figure = Figure((6.4, sum(heights) + 0.6 * len(panels)), layout="constrained")
    every = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, group) in zip(every, panels, strict=True):
        _draw_group(axes, group)
        axes.set_title(_label(title), loc="left", fontsize=9, fontweight="bold")
    has_intervals = any(map(bounded, board.models))
    every[-1].set_xlabel("Rating, with its 95% interval" if has_intervals else "Rating")
    return figure


def _draw_group(axes: Axes, rows: Sequence[Row]) -> None:
    group = [row.standing for row in rows]
    axis = axis_for(group)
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
    axes.set_yticks(range(len(group)), [_label(standing.model) for standing in group])
    ranks = axes.secondary_yaxis("right")
    ranks.set_yticks(range(len(group)), [f"rank {row.cells[RANK]}" for row in rows])
    ranks.tick_params(length=0, labelcolor=GREY, pad=8)
    ranks.spines[:].set_visible(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, pad=6)
    axes.grid(axis="x", color="#e1e1dd", clip_on=False)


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
    middles, names = np.arange(len(shares)) + 0.5, [_label(name) for name in matrix.models]
    axes.set_xticks(middles, names, rotation=45, ha="left", rotation_mode="anchor")
    axes.set_yticks(middles, names)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    best = f"\nThe best {len(shares)} of {len(board.models)} models" if matrix.left_out else ""
    axes.set_xlabel(f"Row's share of its battles with column, %{best}")
    return figure


def _label(text: str) -> str:
    return textwrap.fill(printable(text), 44, max_lines=2, placeholder="…")
