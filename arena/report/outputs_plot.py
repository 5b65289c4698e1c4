"""The qualitative figure: prompts down and models across, drawn by lot so that none is picked."""

import io
import random
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from arena.core.content import Part
from arena.core.errors import InputError, printable
from arena.core.media import Media
from arena.report import previews
from arena.report.analysis import Absent, Analysis
from arena.report.board import counted, for_print, named
from arena.report.exhibits import expected_on
from arena.report.figures import GREY, footnote, labels
from arena.storage.contents import Catalog

_MOST_MODELS, _MOST_PROMPTS = 12, 30
_PIXELS, _GAP = 512, 0.04
_CELL, _TEXT_CELL = 1.1, 1.9  # In inches.


def output_grid(analysis: Analysis, most: int) -> Figure:
    board = for_print(analysis.board)
    models = analysis.shown.chosen or [*(row.model for row in board.models), *board.unrated]
    if analysis.db is None:
        raise InputError("--figure outputs needs the outputs. Give a database made by `arena run`.")
    if len(models) > _MOST_MODELS or not 0 < most <= _MOST_PROMPTS:
        raise InputError(
            f"The figure holds up to {_MOST_MODELS} models and 1 to {_MOST_PROMPTS} prompts. "
            "Choose with --models and --gallery."
        )
    catalog = Catalog(analysis.db, analysis.ranking, analysis.shown.names)
    ids = sorted(catalog.prompts.index)
    random.Random(analysis.rules.seed).shuffle(ids)
    prompts = [catalog.prompt(each) for each in ids[:most]]
    sources = max(len(prompt.media) for prompt in prompts)
    rows: list[list[Sequence[Part]]] = []
    for prompt in prompts:
        inputs = [prompt.media[place : place + 1] for place in range(sources)]
        rows.append([*inputs, *_outputs(analysis, catalog, prompt.id, models)])

    media = [part for row in rows for cell in row for part in cell if isinstance(part, Media)]
    side = _CELL if media else _TEXT_CELL
    height = side * min(1.5, max((each.height / each.width for each in media), default=1))
    figure = Figure((side * len(rows[0]), height * len(rows)))
    spacing = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": _GAP, "hspace": _GAP}
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False, gridspec_kw=spacing)
    for panels, prompt, row in zip(grid, prompts, rows, strict=True):
        for axes, parts in zip(panels, row, strict=True):
            _draw(axes, parts, catalog, side, height)
        text = _wrapped(prompt.text, 26, int(height * 9))
        panels[0].text(-0.06, 0.5, text, ha="right", va="center", fontsize=6.5)
    titles = ["Source"] if sources == 1 else [f"Source {n + 1}" for n in range(sources)]
    for axes, title in zip(grid[0], [*titles, *labels(models)], strict=True):
        axes.set_title(textwrap.fill(title, int(side * 17)), fontsize=7.5, pad=4)

    rule = [
        f"{named(board)}Shown are {len(prompts):,} of {counted(len(ids), 'prompt')}, drawn at "
        f"random with seed {analysis.rules.seed}, whatever the verdicts."
    ]
    if analysis.evidence.outputs is not None and "sample" in analysis.evidence.outputs:
        rule.append("Each model's first sample is shown.")
    if any(each.kind == "video" for each in media):
        rule.append("A video is shown by its middle frame.")
    if any(len(cell) > 1 for row in rows for cell in row):
        rule.append("An output of several parts is shown by its first picture.")
    return footnote(figure, [" ".join(rule), *(finding.message for finding in board.findings)])


def _outputs(
    analysis: Analysis, catalog: Catalog, prompt_id: str, models: Sequence[str]
) -> list[Sequence[Part]]:
    """Each model's first sample, or a word for why it is not there."""
    first: dict[str, Sequence[Part]] = {}
    for (model, _), output in expected_on(analysis, catalog, prompt_id).items():
        first.setdefault(
            model, [f"({output.state})"] if isinstance(output, Absent) else output.parts
        )
    return [first.get(model, ["(missing)"]) for model in models]


def _draw(axes: Axes, parts: Sequence[Part], catalog: Catalog, width: float, height: float) -> None:
    axes.set_axis_off()
    media = next((part for part in parts if isinstance(part, Media)), None)
    if media is None:
        text = _wrapped(" ".join(map(str, parts)), int(width * 18), int(height * 9))
        axes.text(0.5, 0.5, text, ha="center", va="center", ma="left", fontsize=6, color=GREY)
    else:
        found = previews.locate(catalog, media.digest)
        if found is None:
            raise InputError(
                "A file of the figure has moved or changed. Repeat `arena run` on the outputs' "
                "present folder; unchanged files cost no call."
            )
        image = Image.open(io.BytesIO(previews.still(found, _PIXELS, True).data))
        # The whole picture, in its own proportions.
        scale = min(width / image.width, height / image.height) / 2
        across, up = scale * image.width / width, scale * image.height / height
        extent = 0.5 - across, 0.5 + across, 0.5 - up, 0.5 + up
        axes.imshow(image, extent=extent, aspect="auto", interpolation="none")
    axes.set(xlim=(0, 1), ylim=(0, 1))


def _wrapped(text: str, width: int, lines: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=max(1, lines), placeholder="…")
