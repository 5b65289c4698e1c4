"""Every layout says which outputs are damaged, and loses no model."""

import json

import pandas as pd
import pytest
from PIL import Image

from arena.core.errors import InputError
from arena.inputs.layouts.registry import load_dataset, parse_outputs
from arena.suites import SUITES

IDS = ("0", "1", "2")
# A layout, where it keeps an output, and the samples that such a file stands for.
LAYOUTS = [
    (None, "{model}/{id}.png", [""]),
    ("{model}/{id}_{sample}.png", "{model}/{id}_7.png", ["7"]),
    ("geneval", "{model}/0000{id}/samples/0003.png", ["0003"]),
    ("dpg", "{model}/{id}.png", list("0123")),
    (None, "models/run_20260101/{model}/{id}.png", [""]),
]


def write(root, place, **models):
    """Each model is "sound", "empty" (its files are) or "bare" (its folder is)."""
    root.mkdir(parents=True, exist_ok=True)
    rows = (json.dumps({"id": id_, "prompt": f"scene {id_}"}) + "\n" for id_ in IDS)
    (root / "prompts.jsonl").write_text("".join(rows))
    for model, state in models.items():
        for id_ in IDS:
            path = root / place.format(model=model, id=id_)
            path.parent.mkdir(parents=True, exist_ok=True)
            if state == "sound":
                Image.new("RGB", (16, 16), (int(id_), len(model), 0)).save(path)
            elif state == "empty":
                path.touch()
    return root


@pytest.fixture
def stored(tmp_path):
    return load_dataset(write(tmp_path / "first", "{model}/{id}.png", old="sound")).prompts


@pytest.mark.parametrize(("layout", "place", "samples"), LAYOUTS)
def test_a_model_with_nothing_left_stays(tmp_path, layout, place, samples):
    root = write(tmp_path / "set", place, released="sound", nightly="empty", crashed="bare")
    dataset = load_dataset(root, root / "prompts.jsonl", layout=layout, suites=SUITES)
    assert sorted(dataset.models) == ["crashed", "nightly", "released"]
    assert set(dataset.damaged) == {(i, "nightly", s) for i in IDS for s in samples}
    assert {model for _, model, _ in dataset.outputs} == {"released"}


@pytest.mark.parametrize("state", ["sound", "empty", "bare"])
@pytest.mark.parametrize(("layout", "place", "_"), LAYOUTS[:3])
def test_a_lone_folder_is_added_whatever_it_holds(tmp_path, stored, layout, place, _, state):
    home = write(tmp_path / "set", place, nightly=state) / "nightly"
    dataset = load_dataset(home, layout=layout, stored=stored)
    assert dataset.models == ("nightly",) and dataset.folders == {"nightly": home}
    assert (len(dataset.outputs), len(dataset.damaged)) == (
        3 * (state == "sound"),
        3 * (state == "empty"),
    )
    named = load_dataset(parse_outputs([f"nightly={home}"]), layout=layout, stored=stored)
    assert named.models == ("nightly",) and not named.folders


def test_a_set_with_no_sound_output_is_refused(tmp_path):
    with pytest.raises(InputError, match="empty"):
        load_dataset(write(tmp_path / "set", "{model}/{id}.png", a="empty", b="empty"))


def test_a_model_whose_files_are_misnamed_stays_and_a_side_folder_does_not(tmp_path):
    root = write(tmp_path / "set", "{model}/{id}.png", released="sound")
    write(root, "{model}/image-{id}-final.png", nightly="sound")
    (root / "scripts").mkdir()
    (root / "scripts" / "generate.py").touch()
    (root / "crashed").mkdir()
    (root / "crashed" / "job.log").write_text("Out of memory")
    for layout in (None, "{model}/{id}.png"):
        assert load_dataset(root, layout=layout).models == ("crashed", "nightly", "released")


@pytest.mark.parametrize("inside", ["", "images"])
def test_a_folder_called_images_is_named_for_its_checkpoint(tmp_path, stored, inside):
    home = write(tmp_path / "runs", "{model}/images/{id}.png", ckpt1000="sound") / "ckpt1000"
    dataset = load_dataset(home / inside, stored=stored)
    assert dataset.folders == {"ckpt1000": home / "images"}
    assert {(key[1], out.model) for key, out in dataset.outputs.items()} == {("ckpt1000",) * 2}


def test_a_manifest_keeps_its_empty_cells_and_their_samples():
    rows = [("old", "0", "Yes."), ("old", "1", "No."), ("new", "0", ""), ("new", "1", None)]
    table = pd.DataFrame(rows, columns=["model", "sample", "output"]).assign(prompt="Well?")
    dataset = load_dataset(table)
    assert dataset.models == ("new", "old")
    assert set(dataset.damaged) == {("Well?", "new", "0"), ("Well?", "new", "1")}


def test_an_empty_folder_of_an_organisation_is_a_model(tmp_path):
    root = write(tmp_path, "{model}/{id}.png", base="sound")
    write(root, "org/{model}/{id}.png", old="sound", new="bare")
    assert load_dataset(root).models == ("base", "org/new", "org/old")


def test_a_blank_column_of_a_wide_table_is_a_model(tree):
    root = tree(
        {"m.csv": "prompt,old,new,notes\na cat,a.png,,\na dog,b.png,,", "a.png": 1, "b.png": 2}
    )
    dataset = load_dataset(root / "m.csv")
    assert dataset.models == ("new", "old")
    assert set(dataset.damaged) == {("a cat", "new", ""), ("a dog", "new", "")}


def test_a_model_may_be_called_captions(tmp_path):
    root = write(tmp_path, "{model}/{id}.png", base="sound", captions="sound")
    assert load_dataset(root).models == ("base", "captions")


def test_an_empty_table_of_answers_is_a_model(tmp_path):
    (tmp_path / "old.jsonl").write_text('{"prompt": "Well?", "output": "Yes."}\n')
    (tmp_path / "new.jsonl").touch()
    assert load_dataset(tmp_path).models == ("new", "old")


@pytest.mark.parametrize(
    ("models", "cause"),
    [(("source", "edited"), "name it inputs"), (("a/seed0", "a/seed1"), "look like seeds")],
)
def test_folders_that_may_be_no_models_stop_the_run_unless_named(tmp_path, models, cause):
    root = write(tmp_path / "set", "{model}/{id}.png", **dict.fromkeys(models, "sound"))
    with pytest.raises(InputError, match=cause):
        load_dataset(root)
    named = load_dataset({name: root / name for name in models}, root / "prompts.jsonl")
    assert set(named.models) == set(models)
