"""The data set for fine-tuning a VLM, as TRL reads it."""

import json
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

import arena
from arena.core.errors import InputError
from tests.tiny_models import write_rubric
from tests.train.pictures import write_set

EXAMPLE = Path(__file__).parents[2] / "examples" / "lora_judge.py"


@pytest.fixture
def pairs(tmp_path):
    outputs, rubric = write_set(tmp_path / "set", 5), write_rubric(tmp_path)
    arena.train(outputs, human=f"{outputs}/human.csv#+red", dataset="pairs", rubric=rubric)
    return tmp_path / "pairs"


def loaded(folder):
    datasets = pytest.importorskip("datasets")
    return datasets.load_dataset(str(folder / "train"), split="train", cache_dir="cache")


def test_each_pair_is_there_in_both_orders_and_no_held_out_prompt_is(pairs):
    rows = list(loaded(pairs))
    assert len(rows) == 4 * 3 * 2
    for row in rows:
        first, second = (image.getpixel((0, 0))[0] for image in row["images"])
        assert row["completion"][0]["content"][0]["text"] == ("A" if first > second else "B")
        kinds = [part["type"] for part in row["prompt"][0]["content"]]
        assert kinds == ["text", "image", "image", "text"]
    trained = {row["prompt"][0]["content"][0]["text"] for row in rows}
    held_out = json.loads((pairs / "held-out.json").read_text())["pairs"]
    assert len(held_out) == 3
    assert not any(text in json.dumps(held_out) for text in trained)


def test_text_needs_no_pictures_and_a_used_folder_is_kept(tmp_path):
    rows = [(f"Q{n}", "right", "wrong", "a") for n in range(5)]
    pd.DataFrame(rows, columns=["prompt", "output_a", "output_b", "winner"]).to_csv("pairs.csv")
    arena.train("pairs.csv", dataset="pairs")
    assert loaded(tmp_path / "pairs").shape == (8, 2)
    with pytest.raises(InputError, match="not an empty folder"):
        arena.train("pairs.csv", dataset="pairs")


def test_the_lora_example_changes_the_model_and_audits_it(pairs, tiny, monkeypatch, capsys):
    pytest.importorskip("peft")
    pytest.importorskip("trl")
    from safetensors.torch import load_file

    options = ["--rubric", "tiny.toml", "--model", tiny(), "--steps", "3"]
    monkeypatch.setattr(sys, "argv", ["lora_judge.py", str(pairs), *options])
    runpy.run_path(str(EXAMPLE))
    assert capsys.readouterr().out.count("of held-out pairs") == 2
    before, after = (load_file(f"{each}/model.safetensors") for each in (tiny(), "tuned-judge"))
    changed = {key.split(".")[-2] for key in before if not before[key].equal(after[key])}
    assert changed == {"q_proj", "v_proj"}
