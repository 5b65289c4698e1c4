"""A grid's shape is declared, and checked."""

import io

import numpy as np
import pytest
from PIL import Image

from arena.core.errors import InputError
from arena.inputs.layouts.registry import load_dataset

LEVELS = (0, 60, 120, 180)


def grids(tree, across, down):
    """Each sample has some grain, and a darkest level that tells it apart."""
    grain = np.random.default_rng(0).integers(12, size=(32, 32), dtype=np.uint8)
    rows = [[grain + LEVELS[row * across + n] for n in range(across)] for row in range(down)]
    Image.fromarray(np.block(rows)).save(buffer := io.BytesIO(), "PNG")
    return tree({"out/x/0.png": buffer.getvalue(), "prompts/0.txt": "a cat"}) / "out"


@pytest.mark.parametrize(("layout", "shape"), [("dpg", (2, 2)), ("{model}/{id}.png:4x1", (4, 1))])
def test_grids_are_cut_into_their_samples(tree, layout, shape):
    root = grids(tree, *shape)
    dataset = load_dataset(root, root.parent / "prompts", layout=layout)
    tiles = [Image.open(dataset.outputs["0", "x", str(n)].media[0].path) for n in range(4)]
    assert [(tile.size, np.min(tile)) for tile in tiles] == [((32, 32), n) for n in LEVELS]


@pytest.mark.parametrize("shape", [(4, 1), (1, 4), (2, 1), (1, 1)])
def test_other_shapes_are_refused(tree, shape):
    root = grids(tree, *shape)
    with pytest.raises(InputError, match="no 2 x 2 grid"):
        load_dataset(root, root.parent / "prompts", layout="dpg")
    assert len(load_dataset(root, root.parent / "prompts").outputs) == 1


def test_grids_are_judged_whole_only_if_that_is_asked(tree):
    root = grids(tree, 2, 2)
    with pytest.raises(InputError, match="look like 2 x 2 grids"):
        load_dataset(root, root.parent / "prompts")
    assert len(load_dataset(root, root.parent / "prompts", layout="dpg:1x1").outputs) == 1
