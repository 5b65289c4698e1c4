"""Prompts that PNGs hold."""

import io
import json

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from arena.core.errors import InputError
from arena.inputs.layouts.registry import load_dataset

TEXTS = ["a red kite", "a blue boat", "a blue boat\non a lake"]


def a1111(text):
    return "parameters", f"{text}\nNegative prompt: blurry\nSteps: 20, Seed: 4242"


def comfyui(text):
    nodes = {
        "3": {"negative": ["7", 0], "positive": ["5", 0]},
        "5": {"conditioning": ["6", 0], "guidance": 3.5},
        "6": {"text": text},
        "7": {"text": "blurry"},
    }
    return "prompt", json.dumps({name: {"inputs": inputs} for name, inputs in nodes.items()})


def queue(tree, tool, style="", **orders):
    """Each picture's width is 10 more than the row of its prompt."""
    for model, order in orders.items():
        for number, row in enumerate(order):
            info, buffer = PngInfo(), io.BytesIO()
            info.add_text(*tool(TEXTS[row] + style))
            Image.new("RGB", (10 + row, 8)).save(buffer, "PNG", pnginfo=info)
            root = tree({f"out/{model}/{number}.png": buffer.getvalue()})
    tree({"p.json": json.dumps(TEXTS)})
    return root / "out", root / "p.json"


def shown(dataset):
    text = {prompt.id: prompt.text for prompt in dataset.prompts}
    return {(text[id_], out.media[0].width) for (id_, _, _), out in dataset.outputs.items()}


@pytest.mark.parametrize("tool", [a1111, comfyui])
def test_pictures_queued_in_another_order_are_paired_by_their_own_prompts(tree, tool):
    root, prompts = queue(tree, tool, x=(0, 1, 2), y=(0, 2, 1))
    with pytest.raises(InputError, match=r"y/1.png says that the output was made for"):
        load_dataset(root, prompts)
    for given, layout in ((None, None), (None, "{model}/{id}.png"), (prompts, "png")):
        dataset = load_dataset(root, given, layout=layout)
        assert shown(dataset) == {(text, 10 + row) for row, text in enumerate(TEXTS)}
        assert len(dataset.outputs) == 6
    assert len(shown(load_dataset(root, prompts, layout="{model}/{id}:unchecked"))) == 5


def test_a_style_may_be_added_to_the_prompt(tree):
    assert len(load_dataset(*queue(tree, a1111, ", <lora:ink:1>", x=(0, 1, 2))).outputs) == 3


def test_pictures_of_one_prompt_are_samples(tree):
    root, _ = queue(tree, a1111, x=(0, 0))
    assert list(load_dataset(root).outputs) == [(TEXTS[0], "x", "0"), (TEXTS[0], "x", "1")]
