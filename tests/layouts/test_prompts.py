"""Which column is the id, the text and the image to edit."""

import json

import pytest

from arena.core.errors import InputError
from arena.inputs.layouts.registry import load_dataset
from arena.inputs.prompts import Request, load_prompts, read_prompts
from arena.inputs.reading import Reading


def outputs(*names):
    return {f"outputs/{model}/{name}.png": 1 for model in "xy" for name in names}


def texts(dataset):
    return {prompt.id: prompt.text for prompt in dataset.prompts}


def sources(dataset):
    return [[image.width for image in prompt.media] for prompt in dataset.prompts]


def test_a_last_prompt_is_no_totals_row(tree):
    root = tree({"p.csv": "id,prompt\n1,A cat\n2,A dog\n3,Spearman guarding a castle gate\n"})
    assert len(load_prompts(root / "p.csv")) == 3


@pytest.mark.parametrize("other", ["4", "a plum"])
def test_a_cell_that_is_a_number_is_not_taken_for_an_id(tree, other):
    rows = f"Prompt\tNote\na kettle\ta\n2\t1\na gate\tb\na heron\tc\n{other}\td\n"
    dataset = load_dataset(tree({"prompts.tsv": rows, **outputs(*range(5))}))
    assert list(texts(dataset).values()) == ["a kettle", "2", "a gate", "a heron", other]


def test_prompts_that_are_all_numbers_name_their_files(tree):
    dataset = load_dataset(tree({"prompts.txt": "1984\n42\n", **outputs(1984, 42)}))
    assert texts(dataset) == {"1984": "1984", "42": "42"}


def test_parti_prompts_go_by_row(data):
    request = Request(data / "peers/prompts/PartiPrompts.tsv")
    prompts, faults = read_prompts(request, set(map(str, range(1632))))
    assert not faults
    assert [prompt.id for prompt in prompts] == list(map(str, range(1632)))


def test_a_caption_beside_an_instruction_must_be_chosen(tree):
    rows = "id,prompt,edit_instruction\n1,A cat,make it red\n2,A dog,make it blue\n"
    root = tree({"prompts.csv": rows, **outputs(1, 2)})
    with pytest.raises(InputError, match="asked: edit_instruction and prompt"):
        load_dataset(root)
    with pytest.raises(InputError, match="no image to edit"):
        load_dataset(root, reading=Reading.of(["prompt=edit_instruction"]))
    edits = load_dataset(root, reading=Reading.of(["prompt=edit_instruction", "inputs=none"]))
    assert texts(edits)["1"] == "make it red"
    assert texts(load_dataset(root, reading=Reading.of({"prompt": "prompt"})))["1"] == "A cat"


@pytest.mark.parametrize("rows", ["1,A cat,Draw\n2,A dog,Draw", "1,Q: cat,cat\n2,Q: dog,dog"])
def test_an_instruction_that_adds_nothing_is_no_question(tree, rows):
    assert load_dataset(tree({"prompts.csv": f"id,prompt,instruction\n{rows}", **outputs(1, 2)}))


@pytest.mark.parametrize("column", ["id", "image", "before", "img_path", "image_before_edited"])
@pytest.mark.parametrize("names", [("11", "12"), ("u", "v")])
def test_an_edit_is_not_judged_without_its_source(tree, column, names):
    rows = {
        n: {column: f"src/{s}.png", "prompt": "add a hat"} for n, s in zip(names, "uv", strict=True)
    }
    root = tree(
        {"prompts.json": json.dumps(rows), "src/u.png": 7, "src/v.png": 8, **outputs(*names)}
    )
    with pytest.raises(InputError, match=f"in the column {column},"):
        load_dataset(root)
    assert sources(load_dataset(root, reading=Reading.of({"inputs": column}))) == [[7], [8]]
    assert sources(load_dataset(root, reading=Reading.of({"inputs": "none"}))) == [[], []]


@pytest.mark.parametrize("column", ["target_image,real/1.png", "coco_file,COCO_1.jpg"])
def test_pictures_that_are_no_source_stop_nothing(tree, column):
    name, cell = column.split(",")
    root = tree(
        {"prompts.csv": f"id,caption,{name}\n1,a cat,{cell}", "real/1.png": 1, **outputs(1)}
    )
    assert sources(load_dataset(root)) == [[]]


@pytest.mark.parametrize("layout", [None, "{model}/{id}.png"])
@pytest.mark.parametrize("folder", ["inputs", "outputs/source_images"])
def test_a_folder_of_inputs_is_shown_or_stops_the_run(tree, folder, layout):
    root = tree({"prompts.csv": "id,prompt\n1,blur\n2,crop", f"{folder}/1.jpg": 7, **outputs(1, 2)})
    with pytest.raises(InputError, match="no image to edit for the prompts 2"):
        load_dataset(root, layout=layout)
    dataset = load_dataset(tree({f"{folder}/02.png": 8}), layout=layout)
    assert (sources(dataset), dataset.models) == ([[7], [8]], ("x", "y"))


@pytest.mark.parametrize(
    ("rows", "option"),
    [
        ("id,instruction,real_image\n1,blur,real/1.png", "column real_image"),
        ("id,instruction,image_url\n1,blur,https://example.invalid/1?x=1", "column image_url"),
        ("id,edit_instruction\n1,blur", "inputs=none"),
        ("id,caption,edit\n1,a cat,blur", "asked: edit and"),
        ("id,prompt,target_prompt\n1,a cat,a dog", "asked: target_prompt"),
        ("id,prompt,edit_instruction\n1,a cat,blur\n2,a dog,blur", "asked: edit_instruction"),
    ],
)
def test_other_signs_of_an_edit_stop_the_run(tree, rows, option):
    with pytest.raises(InputError, match=option):
        load_dataset(tree({"prompts.csv": rows, "real/1.png": 1, **outputs(1)}))


def test_columns_reach_into_nested_json_and_a_refusal_shows_them(tree):
    rows = [{"meta": {"name": "k"}, "prompt_en": "a cat"}]
    root = tree({"prompts.json": json.dumps(rows), **outputs("k")})
    with pytest.raises(InputError, match=r"(?s)prompt_en: a cat.*--columns prompt=COLUMN"):
        load_dataset(root)
    assert texts(load_dataset(root, reading=Reading.of(["prompt=prompt_en", "id=meta.name"]))) == {
        "k": "a cat"
    }
    with pytest.raises(InputError, match="prompt=promt_en"):
        load_dataset(root, reading=Reading.of(["prompt=promt_en"]))
