from pkgutil import resolve_name

import pytest

from arena.core.media_files import FileIndex
from arena.inputs.layouts import registry
from arena.inputs.prompts import PROMPT_FILES


@pytest.mark.parametrize("entry", registry.LAYOUTS)
def test_every_layout_loads_and_leaves_other_paths_alone(tree, entry):
    root = tree({"prompts.csv": "id,prompt\n7,a cat", "x/7.png": 1})
    for path in (root, root / "prompts.csv"):
        assert resolve_name(entry)(path, None, FileIndex()) is None


@pytest.mark.parametrize("entry", PROMPT_FILES)
def test_every_prompt_reader_loads_and_leaves_tables_alone(tree, entry):
    root = tree({"prompts.jsonl": '{"id": 7, "prompt": "a cat"}'})
    assert resolve_name(entry)(root / "prompts.jsonl", FileIndex(), ()) is None
