"""Images that hold a grid of samples, cut apart."""

from dataclasses import replace
from pathlib import Path

from platformdirs import user_cache_path

from arena.core.content import Dataset, Output
from arena.core.errors import InputError
from arena.core.images import load_image
from arena.core.media import Media
from arena.core.media_files import FileIndex
from arena.core.pixels import media_from_pixels
from arena.core.writing import drafting


def cut_grids(dataset: Dataset, side: int, files: FileIndex) -> Dataset:
    """Each output as `side` x `side` samples, numbered from 0 in reading order."""
    outputs = {}
    for (id_, model, _), output in dataset.outputs.items():
        grid = output.parts[0]
        if (
            not isinstance(grid, Media)
            or grid.kind != "image"
            or min(grid.width, grid.height) < side
        ):
            raise InputError(f"The output of {model} for {id_} is no grid. Choose another layout.")
        for number, path in enumerate(_tiles(grid, side)):
            outputs[id_, model, str(number)] = Output((files.media(path),), model, str(number))
    damaged = {
        (id_, model, str(number)): cause
        for (id_, model, _), cause in dataset.damaged.items()
        for number in range(side * side)
    }
    return replace(dataset, outputs=outputs, damaged=damaged)


def _tiles(grid: Media, side: int) -> list[Path]:
    """The tiles are kept as files, so that the viewer can show them and a rerun decodes nothing."""
    folder = user_cache_path("pairwise-arena") / "tiles" / f"{grid.digest}-{side}"
    paths = [folder / f"{Path(str(grid.path)).stem}-{n}.png" for n in range(side * side)]
    if not all(map(Path.is_file, paths)):
        image, width, height = load_image(grid), grid.width // side, grid.height // side
        for number, path in enumerate(paths):
            left, top = number % side * width, number // side * height
            tile = image.crop((left, top, left + width, top + height))
            with drafting(path) as draft:
                # Not compressed, so that the hash is the same with any version of zlib.
                draft.write_bytes(media_from_pixels(tile, str(grid.path)).read())
    return paths
