"""A sheet for each video, on which a person checks what was mined: the curve, then each sample."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from arena.core import video
from arena.core.errors import printable
from arena.core.writing import replacing
from arena.suites.mpie.mining.frames import Person
from arena.suites.mpie.mining.targets import ContactShot, Footage

_ROW_INCHES = 2.3
_MOST_UNUSED = 4
_THUMBNAIL = 480
_COLOURS = "#1f77b4", "#e07b00"

# A target and its row of the manifest.
Mined = tuple[ContactShot, dict[str, Any]]


def save_review(
    path: Path, title: str, source: Path, footage: Footage, mined: Sequence[Mined]
) -> None:
    """`path` lies in a folder of the pack. With no sample, it shows the contacts that gave none."""
    unused = [] if mined else sorted(footage.contacts()[:_MOST_UNUSED], key=lambda m: m.seconds)
    rows = len(mined) or int(bool(unused))
    figure = Figure((12, _ROW_INCHES * (1.3 + rows)), layout="constrained")
    grid = figure.add_gridspec(
        1 + rows, 4, height_ratios=[1.3] + [1] * rows, width_ratios=[1, 1, 2.2, 2]
    )
    frames = video.play(source, [moment.seconds for moment in unused])
    for column, (moment, (_, image)) in enumerate(zip(unused, frames, strict=False)):
        axes = figure.add_subplot(grid[1, :].subgridspec(1, _MOST_UNUSED)[column])
        _draw_picture(axes, image, f"Contact at {moment.seconds:.2f} s", moment.pair or ())
    _draw_curve(figure.add_subplot(grid[0, :]), title, footage, mined)
    for place, (target, row) in enumerate(mined, 1):
        *pictures, words = (figure.add_subplot(grid[place, column]) for column in range(4))
        _draw_sample(pictures, path.parents[1], target, row)
        words.axis("off")
        text = textwrap.fill(printable(row["prompt"]), 48, max_lines=9)
        words.text(0, 0.5, text, va="center", fontsize=9, parse_math=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=90)


def _draw_curve(axes: Any, title: str, footage: Footage, mined: Sequence[Mined]) -> None:
    times, (density, smooth) = [moment.seconds for moment in footage.moments], footage.curve()
    touching = [place for place, moment in enumerate(footage.moments) if moment.pair]
    axes.plot(times, density, ".", color="0.7", markersize=3, label="A frame")
    axes.plot(times, smooth, color="0.2", label="Mean of three")
    axes.plot([times[p] for p in touching], smooth[touching], "o", color="#c0392b", markersize=4)
    axes.lines[-1].set_label("Two people touch")
    axes.vlines(footage.cuts, 0, 1.1, color="0.5", linestyle=":", label="A cut")
    for target, row in mined:
        at = target.seconds, target.density
        axes.annotate(row["target"], at, (0, 7), textcoords="offset points", ha="center")
    axes.set(xlabel="Seconds", ylabel="Contact density", ylim=(0, 1.1))
    axes.set_xlim(0, max(footage.seconds, 1))
    axes.set_title(textwrap.fill(printable(title), 130), loc="left", fontsize=10, parse_math=False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)


def _draw_sample(
    pictures: Sequence[Any], home: Path, target: ContactShot, row: dict[str, Any]
) -> None:
    for side, (person, portrait) in enumerate(zip(target.pair, target.portraits, strict=True)):
        file = home / row["ref_relpaths"][side]
        how = "" if portrait.person.track == person.track else ",\nmatched by clothes"
        title = f"{file.stem.partition('_')[0]} at {portrait.seconds:.2f} s{how}"
        _draw_picture(pictures[side], Image.open(file), title, ())
        pictures[side].title.set_color(_COLOURS[side])
    title = f"{row['target']} at {target.seconds:.2f} s"
    _draw_picture(pictures[2], Image.open(home / row["gt_relpath"]), title, target.pair)


def _draw_picture(axes: Any, image: Image.Image, title: str, people: Sequence[Person]) -> None:
    width, height = image.size
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    axes.imshow(image, extent=(0, width, height, 0))
    axes.set_title(title, fontsize=9)
    axes.axis("off")
    for person, colour in zip(people, _COLOURS, strict=False):
        corner, size = person.box[:2], person.box[2:] - person.box[:2]
        axes.add_patch(Rectangle(tuple(corner), *size, fill=False, color=colour))
