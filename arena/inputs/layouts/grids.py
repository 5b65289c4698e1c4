"""Images that hold a grid of samples: checked against the declared shape, and cut apart."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from arena.core.content import Dataset, Key, Output
from arena.core.errors import InputError
from arena.core.images import load_image
from arena.core.media import Media
from arena.core.media_files import FileIndex
from arena.core.pixels import media_from_pixels
from arena.core.writing import drafting

Shape = tuple[int, int]  # Samples across, and down.

_TRIED_FILES = 9
_LONGEST_TILE = 3  # Times its shorter side. A strip of four that is cut 2 x 2 gives 4.
_SEAM = 2  # Times the change between the lines of pixels near it.
_DECLARE = (
    "End the layout with the samples across and down, as in --layout dpg:4x1 for a strip, or "
    "dpg:1x1 for single pictures."
)


def cut_grids(dataset: Dataset, shape: Shape, files: FileIndex) -> Dataset:
    """Each output as its samples, numbered from 0 in reading order."""
    across, down = shape
    grids = {key: _grid_of(output, shape) for key, output in dataset.outputs.items()}
    for model, seams in _seams(dataset, shape).items():
        if seams.count(False) > seams.count(True):
            raise InputError(
                f"The pictures of {model} are no {across} x {down} grids: they run on where they "
                f"would be cut. {_DECLARE}"
            )

    def samples(sample: str) -> list[str]:
        return [f"{sample}-{n}" if sample else str(n) for n in range(across * down)]

    outputs: dict[Key, Output] = {}
    damaged: dict[Key, str] = {}
    for (id_, model, sample), grid in grids.items():
        for name, path in zip(samples(sample), _tiles(grid, shape), strict=True):
            outputs[id_, model, name] = Output((files.media(path),), model, name)
    for (id_, model, sample), cause in dataset.damaged.items():
        damaged |= {(id_, model, name): cause for name in samples(sample)}
    return replace(dataset, outputs=outputs, damaged=damaged)


def refuse_grids(dataset: Dataset) -> None:
    """Stop if a model's pictures have the seams of DPG-Bench's grids."""
    for model, seams in _seams(dataset, (2, 2)).items():
        if 2 * seams.count(True) > len(seams):
            raise InputError(
                f"The pictures of {model} look like 2 x 2 grids. To judge their four samples, give "
                "--layout dpg; to judge them whole, --layout dpg:1x1."
            )


def _grid_of(output: Output, shape: Shape) -> Media:
    grid = output.parts[0]
    if not isinstance(grid, Media) or grid.kind != "image":
        raise InputError(f"An output of {output.model} is no picture. Choose another layout.")
    width, height = grid.width // shape[0], grid.height // shape[1]
    if max(width, height, 1) > _LONGEST_TILE * min(width, height):
        raise InputError(
            f"{grid.path} is no {shape[0]} x {shape[1]} grid: its samples would be {width} x "
            f"{height} pixels. {_DECLARE}"
        )
    return grid


def _seams(dataset: Dataset, shape: Shape) -> dict[str, list[bool | None]]:
    """`_has_seams` for the first few pictures of each model."""
    seams: dict[str, list[bool | None]] = defaultdict(list)
    for output in dataset.outputs.values():
        pictures = [media for media in output.media if media.kind == "image"]
        if pictures and len(seams[output.model]) < _TRIED_FILES:
            seams[output.model].append(_has_seams(pictures[0], shape))
    return seams


def _has_seams(picture: Media, shape: Shape) -> bool | None:
    """Whether the picture breaks at every cut. None where a plain background hides the answer."""
    pixels = np.asarray(load_image(picture))
    answer: bool | None = True
    for lines, count in ((pixels.swapaxes(0, 1), shape[0]), (pixels, shape[1])):
        for cut in range(1, count):
            at = cut * len(lines) // count
            first = max(0, at - 12)
            near = lines[first : at + 12].astype(np.int16)
            if len(near) < 8:
                return None
            changes = np.abs(np.diff(near, axis=0)).reshape(len(near) - 1, -1).mean(axis=1)
            # A gap between the samples moves the break by a few lines.
            at_cut = changes[max(0, at - first - 4) : at - first + 3].max()
            if not at_cut:
                answer = None
            elif at_cut < _SEAM * np.median(changes):
                return False
    return answer


def _tiles(grid: Media, shape: Shape) -> list[Path]:
    """The tiles are kept as files, so that the viewer can show them."""
    across, down = shape
    folder = user_cache_path("pairwise-arena") / "tiles" / f"{grid.digest}-{across}x{down}"
    paths = [folder / f"{Path(str(grid.path)).stem}-{n}.png" for n in range(across * down)]
    if not all(map(Path.is_file, paths)):
        image, width, height = load_image(grid), grid.width // across, grid.height // down
        for number, path in enumerate(paths):
            left, top = number % across * width, number // across * height
            tile = image.crop((left, top, left + width, top + height))
            with drafting(path) as draft:
                # Not compressed, so that the hash is the same with any version of zlib.
                draft.write_bytes(media_from_pixels(tile, str(grid.path)).read())
    return paths
