"""Outputs listed in tables."""

import base64
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from arena.core.errors import InputError
from arena.inputs.layouts.registry import load_dataset
from arena.inputs.reading import Reading

IMAGES = {"x/7.png": 1, "x/8.png": 2, "y/7.png": 3, "y/8.png": 4}
ROWS = [("a cat", "x", 1), ("a dog", "x", 2), ("a cat", "y", 3), ("a dog", "y", 4)]


def rows(dataset):
    text = {prompt.id: prompt.text for prompt in dataset.prompts}
    found = [
        (text[id_], model, getattr(output.parts[0], "width", output.text))
        for (id_, model, _), output in dataset.outputs.items()
    ]
    return sorted(found, key=lambda row: row[2])


@pytest.mark.parametrize(
    "manifest",
    [
        "prompt,model,file\na cat,x,x/7.png\na dog,x,x/8.png\na cat,y,y/7.png\na dog,y,y/8.png",
        "id;Prompt;Model;Output\n1;a cat;x;x\\7.png\n2;a dog;x;x\\8.png\n3;a cat;y;y\\7.png\n"
        "4;a dog;y;y\\8.png",
        "prompt,path\na cat,x/7.png\na dog,x/8.png\na cat,y/7.png\na dog,y/8.png\na dog,y/8.png",
        "id,prompt,x,y\n7,a cat,x/7.png,y/7.png\n8,a dog,x/8.png,y/8.png",
    ],
)
def test_manifests(tree, manifest):
    root = tree({"manifest.csv": manifest, **IMAGES})
    for given in (root, root / "manifest.csv"):
        dataset = load_dataset(given)
        assert (rows(dataset), dataset.problems) == (ROWS, ())
        assert [prompt.id for prompt in dataset.prompts] == ["7", "8"]


def test_prompts_may_stand_apart(tree):
    manifest = "id,model,file\n07,x,x/7.png\n8,x,x/8.png\n7,y,y/7.png\n8,y,y/8.png\n9,y,y/8.png"
    root = tree({"m.csv": manifest, "p.csv": "id,prompt\n7,a cat\n8,a dog", **IMAGES})
    dataset = load_dataset(root / "m.csv", root / "p.csv")
    assert (rows(dataset), dataset.problems) == (ROWS, ("No prompt has the id of 9.",))


@pytest.mark.parametrize("form", ["image", "array", "bytes", "address", "parquet"])
def test_images_in_the_table(tmp_path, png, form):
    cell = {
        "image": lambda width: Image.new("RGB", (width, 8)),
        "array": lambda width: np.zeros((8, width + 10, 3), np.uint8),
        "bytes": png,
        "address": lambda width: "data:image/png;base64," + base64.b64encode(png(width)).decode(),
        "parquet": lambda width: {"bytes": png(width), "path": "ignored.png"},
    }[form]
    table = pd.DataFrame([{"prompt": p, "model": m, "image": cell(w)} for p, m, w in ROWS])
    if form == "parquet":
        table.to_parquet(table := tmp_path / "m.parquet")
    assert rows(load_dataset(table)) == [(p, m, w + 10 * (form == "array")) for p, m, w in ROWS]


def test_one_instruction_on_two_sources_is_two_prompts(tree):
    lines = [f"blur,s{n}.png,{model},{model}/{n}.png,{n},{model}" for model in "xy" for n in (7, 8)]
    manifest = "\n".join(["prompt,input_image,model,file,level,seed", *lines])
    dataset = load_dataset(tree({"m.csv": manifest, "s7.png": 7, "s8.png": 8, **IMAGES}) / "m.csv")
    found = [(prompt.media[0].width, prompt.columns) for prompt in dataset.prompts]
    assert found == [(7, {"level": "7"}), (8, {"level": "8"})]


def test_text_in_the_table_and_ids_that_survive_sorting():
    table = pd.DataFrame(
        {
            "prompt": ["Name a file. " * 9, "Greet"] * 2,
            "model": ["NA", "NA", "y", "y"],
            "response": ["a.png", "Hello", "b.txt", None],
        }
    )
    dataset, backwards = load_dataset(table), load_dataset(table[::-1])
    assert [row[1:] for row in rows(dataset)] == [("NA", "Hello"), ("NA", "a.png"), ("y", "b.txt")]
    assert dataset.outputs == backwards.outputs
    assert "row 4: the output is empty" in dataset.problems[-1]


@pytest.mark.parametrize("ids", [True, False])
def test_a_table_per_model(tree, ids):
    def answers(*texts):
        prompts = [{"id": n} if ids else {} for n in (0, 1)]
        asked = zip(prompts, ("Greet", "Count"), texts, strict=True)
        return json.dumps([{**p, "instruction": i, "output": o} for p, i, o in asked])

    root = tree({"gpt-4.1.json": answers("a", "b"), "small.json": answers("c", "d")})
    tree({"human.csv": "id,model,score\n0,small,1"})
    assert rows(load_dataset(root)) == [
        ("Greet", "gpt-4.1", "a"), ("Count", "gpt-4.1", "b"),
        ("Greet", "small", "c"), ("Count", "small", "d"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("prompt,model,file\na,x,x/7.png\na,x,x/8.png", "row 3 is a second output of x"),
        ("prompt,model,file\na,x,x/7.png\na,,y/7.png", "row 3: the model is missing"),
        ("prompt_id,prompt,model,file\n7,a,x,x/7.png\n7,b,y,y/7.png", "row 3: the id '7' is also"),
        ("prompt,model,file\na,x,https://example.invalid/7.png", "Download it"),
        ("prompt,model,size\na,x,1", "(?s)no column for: output.*size: 1"),
        ("prompt_id,model,file\n7,x,x/7.png", "--prompts"),
        ("id,prompt\n7,a cat", "is no manifest"),
        (
            "instruction,original,x\nblur,y/7.png,x/7.png",
            "(?s)column original.*--columns inputs=COLUMN",
        ),
        ("prompt,seed,file\na,0,x/a/0.png\na,1,y/a/1.png", "x/a and y/a have one name"),
    ],
)
def test_refusals(tree, manifest, message):
    with pytest.raises(InputError, match=message):
        load_dataset(tree({"m.csv": manifest, **IMAGES}) / "m.csv")


def test_a_missing_file_has_no_stand_in_from_the_working_folder(tree, monkeypatch):
    manifest = "prompt,model,file\na,y,y/7.png\na,x,x/7.png"
    root = tree({"set/m.csv": manifest, "set/x/7.png": 9, "y/7.png": 3})
    monkeypatch.chdir(root)
    assert rows(load_dataset(root / "set/m.csv")) == [("a", "x", 9)]


@pytest.mark.parametrize("column", ["sample", "seed", "take"])
@pytest.mark.parametrize("name", ["{m}/{p}_{s}", "{m}/{p}/{s}", "{m}/{s}/{p}"])
def test_samples_are_named_in_a_column(tree, column, name):
    cells = [(p, m, s) for p in ("cat", "dog") for m in "xy" for s in "01"]
    files = [name.format(p=p, m=m, s=s) + ".png" for p, m, s in cells]
    table = pd.DataFrame(cells, columns=["prompt", "model", column]).assign(file=files)
    table.to_csv(path := tree(dict.fromkeys(files, 1)) / "m.csv", index=False)
    dataset = load_dataset(
        path, reading=Reading.of({"sample": "take"} if column == "take" else None)
    )
    assert sorted(dataset.outputs) == cells


def test_one_seed_a_model_is_no_sample():
    table = pd.DataFrame({"prompt": "Greet", "model": ["x", "y"], "seed": [1, 2], "output": "Hi"})
    assert sorted(load_dataset(table).outputs) == [("Greet", "x", ""), ("Greet", "y", "")]


def test_columns_serve_the_manifest_and_the_prompt_file(tree):
    manifest = "q,ckpt,made\n7,x,x/7.png\n8,x,x/8.png\n7,y,y/7.png\n8,y,y/8.png"
    root = tree({"m.csv": manifest, "p.csv": "q,en\n7,a cat\n8,a dog", **IMAGES})
    columns = {"id": "q", "model": "ckpt", "file": "made", "prompt": "en"}
    assert rows(load_dataset(root / "m.csv", root / "p.csv", reading=Reading.of(columns))) == ROWS


def test_columns_say_what_the_models_are(tree):
    answers = pd.DataFrame({"id": [7], "prompt": "Add", "x": "4", "y": "5"})
    assert rows(load_dataset(answers, reading=Reading.of(["model=*"]))) == [
        ("Add", "x", "4"),
        ("Add", "y", "5"),
    ]
    root = tree({"m.csv": "prompt,gen,thumb\na,x/7.png,x/8.png\na,y/7.png,y/8.png", **IMAGES})
    assert rows(load_dataset(root / "m.csv", reading=Reading.of(["file=gen"]))) == [
        ("a", "x", 1),
        ("a", "y", 3),
    ]


def test_answers_under_another_name():
    table = pd.DataFrame({"model": ["x", "y"], "prompt": "Add", "result": ["It is 4", "It is 5"]})
    assert rows(load_dataset(table)) == [("Add", "x", "It is 4"), ("Add", "y", "It is 5")]
    with pytest.raises(InputError, match=r"(?s)result, answer.*--columns output=COLUMN"):
        load_dataset(table.assign(answer="four"))
    dataset = load_dataset(table.assign(answer="four"), reading=Reading.of({"output": "result"}))
    assert dataset.prompts[0].columns == {"answer": "four"}


@pytest.mark.parametrize(
    ("question", "answer", "samples"),
    [
        ({"text": "Why?"}, {"text": "So.", "model_id": "m:v1"}, [""]),
        ({"turns": [{"content": "Why?"}]}, {"choices": [{"turns": [{"content": "So."}]}]}, [""]),
        ({"turns": ["Why?"]}, {"choices": [{"turns": ["So."]}] * 2}, ["0", "1"]),
    ],
    ids=["Vicuna", "early Arena-Hard", "several choices"],
)
def test_answers_beside_their_questions(tree, question, answer, samples):
    asked, answered = (json.dumps({"question_id": 1, **row}) for row in (question, answer))
    root = tree({"question.jsonl": asked, "answer/x.jsonl": answered, "answer/y.jsonl": answered})
    for given in (root, root / "answer", {m: root / f"answer/{m}.jsonl" for m in "xy"}):
        dataset = load_dataset(given)
        assert [prompt.text for prompt in dataset.prompts] == ["Why?"]
        made = {key: output.text for key, output in dataset.outputs.items()}
        assert made == {("1", model, sample): "So." for model in "xy" for sample in samples}


@pytest.mark.parametrize(
    ("path", "prompts", "start"),
    [
        ("alpaca/results", 805, "Some famous actors"),
        ("arenahard/model_answer", 500, "X:"),
        ("mtbench/model_answer", 80, "Turn 1:\n"),
    ],
)
def test_published_answers(data, path, prompts, start, caplog):
    dataset = load_dataset(data / "peers" / path)
    assert (len(dataset.models), len(dataset.prompts), caplog.text) == (2, prompts, "")
    answer = dataset.outputs[dataset.prompts[0].id, dataset.models[0], ""].text
    assert start in answer
    assert ("Turn 2:" in answer) == ("Turn 2:" in dataset.prompts[0].text) == ("mtbench" in path)


def test_a_table_that_may_be_a_model_is_not_left_out(tree):
    root = tree({"x.csv": "prompt,output\nAdd,4", "y.csv": "prompt,said\nAdd,5"})
    with pytest.raises(InputError, match=r"(?s)would be the model y.*said: 5"):
        load_dataset(root)
    assert load_dataset(root, reading=Reading.of(["output=said"])).models == ("x", "y")


def test_lists_of_images_are_refused_with_their_columns_and_read_by_a_query(tree):
    ranked = [
        {"prompt": text, "generations": [f"x/{n}.png", f"y/{n}.png"], "by": ["x", "y"]}
        for text, n in (("a cat", 7), ("a dog", 8))
    ]
    path = tree({"m.json": json.dumps(ranked), **IMAGES}) / "m.json"
    with pytest.raises(InputError, match=r"(?s)generations: .*--query"):
        load_dataset(path)
    query = 'SELECT prompt, unnest(generations) AS file, unnest("by") AS model FROM source'
    assert rows(load_dataset(path, reading=Reading(query=query))) == ROWS


def test_a_query_reshapes_the_prompt_file(tree):
    root = tree({"prompts.csv": "n,what,kept\n7,cat,y\n8,dog,y\n8,fox,n", **IMAGES})
    query = "SELECT n AS id, 'a ' || what AS prompt FROM source WHERE kept = 'y'"
    assert rows(load_dataset(root, reading=Reading(query=query))) == ROWS
