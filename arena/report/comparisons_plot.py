"""Each comparison as a scatter of the models' ratings on the two sides."""

import math
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from arena.agreement.results import Comparison, Interval, Placing
from arena.core.errors import InputError, printable
from arena.core.writing import replacing
from arena.ranking.design import Floats
from arena.report.comparisons import correlation_text
from arena.report.figures import BLUE, GREY, footnote, render

_KINDS = ("png", "svg", "pdf")
_MOST_PANELS = 24
_MOST_LABELS = 16
# Where a label may stand: its offset in points, and its alignment.
_ACROSS = {-1: "right", 0: "center", 1: "left"}
_UP = {-1: "top", 0: "center", 1: "bottom"}
_SPOTS = [
    ((x * reach, y * reach), _ACROSS[x], _UP[y])
    for reach in (3, 12, 22)
    for x, y in ((1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1))
]


def save_scatter(found: Sequence[Comparison], path: Path, notes: Sequence[str] = ()) -> None:
    """A panel for each comparison that has two models or more, with `notes` under them."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _KINDS:
        raise InputError(f"{path} names no picture format. End it with .png, .svg or .pdf.")
    shown = [comparison for comparison in found if comparison.n > 1]
    if len(shown) > _MOST_PANELS:
        raise InputError(
            f"{len(shown)} comparisons are too many for one plot, which holds {_MOST_PANELS}. "
            "Name fewer sources."
        )
    picture = render(lambda: footnote(_figure(shown), notes), kind)
    with replacing(path) as draft:
        draft.write_bytes(picture)


def _figure(found: Sequence[Comparison]) -> Figure:
    columns = 2 if len(found) == 4 else min(len(found), 3)
    rows = math.ceil(len(found) / columns)
    figure = Figure((5.2 * columns, 4.8 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(found))]
    for axes, comparison in zip(panels, found, strict=True):
        _draw(axes, comparison)
    figure.draw_without_rendering()  # Labels are placed by their size on the finished layout.
    for axes, comparison in zip(panels, found, strict=True):
        _name_points(axes, comparison.models)
    return figure


def _draw(axes: Axes, found: Comparison) -> None:
    for row in found.models:
        if ends := _finite(row.interval_b):
            axes.plot(ends, [row.rating_a] * 2, color=BLUE, alpha=0.3, linewidth=1.2)
        if ends := _finite(row.interval_a):
            axes.plot([row.rating_b] * 2, ends, color=BLUE, alpha=0.3, linewidth=1.2)
    has_bars = bool(axes.lines)
    axes.plot(*_points(found.models).T, "o", color=BLUE, markersize=4.5)
    axes.margins(0.14)
    lines = [
        f"Spearman {correlation_text(found.spearman, found.spearman_interval)}, "
        f"{found.n:,} models{f' of group {found.group}' if found.group else ''}",
        f"Kendall {correlation_text(found.kendall, found.kendall_interval)}"
        + (f", pair accuracy {found.pair_accuracy:.0%}" if found.pair_accuracy is not None else "")
        + ("; 95% bars" if has_bars else ""),
    ]
    axes.set_title("\n".join(lines), loc="left", fontsize=9)
    across, up = _sources(found.b, found.a)
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)


def _name_points(axes: Axes, models: Sequence[Placing]) -> None:
    """Those furthest apart first, each in the first spot that covers nothing."""
    centres = axes.transData.transform(_points(models))
    dots = [Bbox([centre - 3, centre + 3]) for centre in centres]
    labels: list[Bbox] = []
    frame = axes.get_window_extent().padded(8)
    for row in models[:_MOST_LABELS]:
        for offset, across, up in _SPOTS:
            line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "shrinkA": 0}
            label = axes.annotate(
                textwrap.fill(printable(row.model), 26, max_lines=2, placeholder="…"),
                (row.rating_b, row.rating_a),
                offset,
                textcoords="offset points",
                arrowprops=line if max(map(abs, offset)) > 3 else None,
                ha=across,
                va=up,
                fontsize=7,
                in_layout=False,
            )
            whole = label.get_window_extent()  # With its line; this also settles where it stands.
            text = Text.get_window_extent(label)
            free = not (whole.count_overlaps(labels) or text.count_overlaps(dots))
            if free and frame.count_contains(text.corners()) == 4:
                labels.append(whole)
                break
            label.remove()


def _points(models: Sequence[Placing]) -> Floats:
    return np.array([(row.rating_b, row.rating_a) for row in models])


def _finite(ends: Interval | None) -> Interval | None:
    return ends if ends and all(map(math.isfinite, ends)) else None


def _sources(*names: str) -> list[str]:
    """Without the folders that they share."""
    a, b = (name.split(os.sep) for name in names)
    while len(a) > 1 and len(b) > 1 and a[0] == b[0]:
        a, b = a[1:], b[1:]
    short = (printable(os.sep.join(parts)) for parts in (a, b))
    return [name if len(name) <= 56 else f"…{name[-55:]}" for name in short]
