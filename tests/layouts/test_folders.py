"""A folder per model, beside a prompt file."""

import json
import os

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arena.core.errors import InputError
from arena.core.media_files import FileIndex
from arena.inputs.layouts import listing
from arena.inputs.layouts.registry import load_dataset
from arena.suites import SUITES

PROMPTS = "id,prompt\n7,a cat\n8,a dog\n"
IMAGES = {"x/7.png": 1, "x/8.png": 2, "y/7.png": 3, "y/8.png": 4}
CLEAN = {("a cat", "x"): 1, ("a dog", "x"): 2, ("a cat", "y"): 3, ("a dog", "y"): 4}


def widths(dataset):
    """Which image each model has for each prompt's text."""
    text = {prompt.id: prompt.text for prompt in dataset.prompts}
    return {(text[p], model): out.media[0].width for (p, model, _), out in dataset.outputs.items()}


def numbered(*numbers):
    cells = [(model, n) for model in "xy" for n in numbers]
    return {f"{model}/{n}.png": width for width, (model, n) in enumerate(cells, 1)}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("prompts.csv", PROMPTS),
        ("Prompts.CSV", "My prompts\n\n ID ;Prompt\r\n007;a cat\r\n;\r\n008;a dog \r\n"),
        ("prompts.tsv", "prompt_id\tcaption\n7\ta cat\n8\ta dog".encode("utf-16")),
        ("prompts.jsonl", '{"id": 7, "prompt": "a cat"}\n\n{"id": 8.0, "prompt": "a dog"}\n'),
        ("prompts.json", '{"7": "a cat", "8": "a dog"}'),
        ("prompts.json", '{"7": {"prompt": "a cat"}, "8": {"prompt": "a dog"}}'),
        (
            "prompts.json",
            '{"v": 1, "prompts": [{"id": 7, "text": "a cat"}, {"id": 8, "text": "a dog"}]}',
        ),
        (
            "prompts.jsonl",
            '{"id": 7, "prompt": [{"role": "user", "content": "a cat"}]}\n'
            '{"id": 8, "prompt": [{"role": "user", "content": "a dog"}]}',
        ),
        ("prompts.csv", "file_name,text\n7.png,a cat\n8.png,a dog\n"),
        ("prompts.csv", "id,sample_id,prompt\n1,7,a cat\n2,8,a dog\n"),
        ("prompts.csv", PROMPTS + "7,a cat\n"),
        ("prompts.csv", "imageId,caption\n8,a dog\n7,a cat\n"),
        ("prompts.csv", "id,prompt,source_path\n7.0,a cat,a.json\n8.0,a dog,a.json\n"),
        ("prompts.txt", "7,a cat\n8,a dog\n"),
        ("prompts.txt", "7\ta cat\n8\ta dog\n"),
        ("prompts.txt", "7. a cat\n8. a dog\n"),
    ],
)
def test_prompt_files(tree, name, content):
    dataset = load_dataset(tree({name: content, **IMAGES}))
    assert widths(dataset) == CLEAN
    assert dataset.problems == ()


def test_prompts_in_a_workbook_or_a_frame(tree):
    root = tree(IMAGES)
    frame = pd.DataFrame({"id": [7, 8], "prompt": ["a cat", "a dog"], "kind": ["pet", None]})
    frame.to_excel(root / "prompts.xlsx", index=False, startrow=2)
    for prompts in (None, frame, frame.set_index("id")):
        dataset = load_dataset(root, prompts)
        assert widths(dataset) == CLEAN
        assert [prompt.columns for prompt in dataset.prompts] == [{"kind": "pet"}, {"kind": None}]


@pytest.mark.parametrize(
    ("lines", "numbers"),
    [
        ("a cat\na dog\n", (0, 1)),
        ("a cat\r\na dog", (1, 2)),
        ("a cat\n\na dog\n", (1, 3)),
        ("prompt\na cat\na dog\n", (0, 1)),
        ("# Pets\na cat\na dog\n", ("000", "001")),
        ("a cat\na dog\n", ("a cat", "A dog")),
    ],
)
def test_plain_lines_are_numbered_as_the_files_are(tree, lines, numbers):
    assert widths(load_dataset(tree({"prompts.txt": lines, **numbered(*numbers)}))) == CLEAN


@pytest.mark.parametrize("numbers", [(1, 2), (0, 3)])
def test_an_unclear_numbering_is_refused(tree, numbers):
    with pytest.raises(InputError, match="unclear which prompt"):
        load_dataset(tree({"prompts.txt": "a\nb\nc\n", **numbered(*numbers)}))


@pytest.mark.parametrize("numbers", [(6, 7), (8, 9)])
def test_files_numbered_one_off_are_refused(tree, numbers):
    with pytest.raises(InputError, match="one off"):
        load_dataset(tree({"prompts.csv": PROMPTS, **numbered(*numbers)}))


def test_outputs_may_lie_beside_the_prompts(tree):
    root = tree({"prompts.csv": PROMPTS} | {f"outputs/{k}": v for k, v in IMAGES.items()})
    assert widths(load_dataset(root)) == widths(load_dataset(root / "outputs")) == CLEAN


def test_padded_names_match_and_rivals_are_named(tree):
    root = tree({"prompts.csv": PROMPTS, **IMAGES})
    (root / "x/7.png").rename(root / "x/000007.PNG")
    assert widths(load_dataset(root)) == CLEAN
    tree({"x/7.png": 9})
    with pytest.raises(InputError, match=r"000007\.PNG, .*x/7\.png"):
        load_dataset(root)


def test_ids_that_differ_only_in_zeros_stay_apart(tree):
    root = tree({"prompts.csv": "id,prompt\n7,a cat\n007,a dog\n", **numbered("7", "007")})
    assert widths(load_dataset(root)) == CLEAN


def test_odd_ids(tree):
    prompts = "id,prompt\n_a.1,a cat\ncaf\u00e9,a dog\n"
    assert (
        widths(load_dataset(tree({"prompts.csv": prompts, **numbered("_a.1", "cafe\u0301")})))
        == CLEAN
    )


def test_litter_is_ignored(tree):
    litter = [
        ".DS_Store", "x/.DS_Store", "x/._7.png", "x/Thumbs.db", "x/_meta/7.png", "_meta/7.png",
        "__MACOSX/x/7.png", "x/7.txt", "x/7.json", "x/7.npz", "x/log.txt", "x/thumbs/7.png",
        "y/.ipynb_checkpoints/7-checkpoint.png", "y/_grid.png", "y/README.md", "captions/7.txt",
    ]  # fmt: skip
    dataset = load_dataset(tree({"prompts.csv": PROMPTS, **IMAGES, **dict.fromkeys(litter, "?")}))
    assert (widths(dataset), dataset.models, dataset.problems) == (CLEAN, ("x", "y"), ())


def test_files_may_lie_deeper(tree):
    files = {"x/images/7.png": 1, "x/images/8.png": 2, "y/cats/7.png": 3, "y/dogs/8.png": 4}
    assert widths(load_dataset(tree({"prompts.csv": PROMPTS, **files}))) == CLEAN


@pytest.mark.parametrize(("more", "models"), [({}, "x y"), ({"z/7.png": 5}, "org/x org/y z")])
def test_models_may_lie_deeper(tree, more, models):
    root = tree({"prompts.csv": PROMPTS, **{f"org/{k}": v for k, v in IMAGES.items()}, **more})
    assert load_dataset(root).models == tuple(models.split())


def test_links_are_followed_but_not_for_ever(tree):
    root = tree({"prompts.csv": PROMPTS, "x/7.png": 1, "x/8.png": 2, ".y/7.png": 3, ".y/8.png": 4})
    (root / "y").symlink_to(root / ".y")
    (root / "x/loop").symlink_to(root / "x")
    assert widths(load_dataset(root)) == CLEAN


def test_unusable_outputs_are_named_and_left_out(tree, png):
    prompts = PROMPTS + "9,a fox\n10,an owl\n20,a bee\n"
    files = {"x/9.png": 5, "x/10.png": 6, "y/8.png": png()[:40], "y/9.png": b"", "y/99.png": 1}
    root = tree({"prompts.csv": prompts, **IMAGES, **files, "z/7.png": "<html>"})
    (root / "y/10.png").symlink_to(root / "gone.png")
    dataset = load_dataset(root)
    said = "\n".join(dataset.problems)
    for words in (
        "y covers 1 of 4", "z covers 0 of 4", "y/8.png is", "y/9.png is empty", "99.png",
        "y/10.png cannot be read", "z/7.png is not", "1 of 5 prompts: 20",
    ):  # fmt: skip
        assert words in said
    assert (dataset.models, len(dataset.outputs)) == (("x", "y", "z"), 5)
    assert {key[:2] for key in dataset.damaged} == {("8", "y"), ("9", "y"), ("10", "y"), ("7", "z")}


def test_every_fault_is_reported_at_once(tree):
    prompts = "id,prompt,input_images\n7,a cat,gone.png\n8,,\n7,a fox,\n,an owl,\n"
    root = tree({"prompts.csv": prompts, **IMAGES, "x/8.jpg": 1, "y/8.png": b""})
    with pytest.raises(InputError) as caught:
        load_dataset(root)
    for words in (
        "row 2: ", "gone.png", "row 3: the prompt is empty", "row 4: the id '7'",
        "row 5: the id is missing", "are all one output of x", "y/8.png is empty",
    ):  # fmt: skip
        assert words in str(caught.value)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"prompts.csv": "id,wording\n7,a cat\n", **IMAGES}, "wording: a cat"),
        ({"mine.csv": PROMPTS, **IMAGES}, "give --prompts"),
        ({"prompts.csv": PROMPTS, "prompts.txt": "a", **IMAGES}, "several prompt files"),
        ({"prompts.csv": PROMPTS, "7.png": 1}, "folder above"),
        ({"prompts.csv": PROMPTS, "x/img_7.png": 1}, "(?s)ids are 7, 8.*img_7.png"),
        ({"prompts.csv": PROMPTS, "x/7.png": b""}, "7.png is empty"),
        ({"prompts.csv": PROMPTS} | {f"x/7/{n}.txt": "a" for n in range(33)}, "33 parts"),
        (
            {"prompts.csv": PROMPTS, "x/7/a.png": 1, "x/7/b.png": 2},
            "7/a.png.*may be samples.*--layout",
        ),
        ({"prompts.csv": PROMPTS, "x/7.heic": 1}, "(?s)No output.*7.heic"),
        ({"prompts.csv": ",prompt\n1,a cat\n0,a dog", **numbered(0, 1)}, "by row or by the"),
    ],
)
def test_refusals(tree, files, message):
    with pytest.raises(InputError, match=message):
        load_dataset(tree(files))


@pytest.mark.parametrize(
    "cells",
    [
        {"input_images": ["src/a.png", "src/b, c.png"]},
        {"input_images": '["src/a.png", "src/b, c.png"]'},
        {"Source Images": "['src/a.png' 'src/b, c.png']"},
        {"input_images": "src\\a.png; src\\b.png"},
        {"input_image_2": "src/b, c.png", "input_image_1": "src/a.png", "input_image_3": None},
        {"source": "src/a.png|src/b.png"},
    ],
)
def test_source_images_keep_their_order_and_are_no_model(tree, cells):
    row = json.dumps({"id": 7, "prompt": "join them", **cells})
    sources = {"src/a.png": 21, "src/b.png": 22, "src/b, c.png": 22, "src/7.png": 23}
    dataset = load_dataset(tree({"prompts.jsonl": row, "x/7.png": 1, "y/7.png": 2, **sources}))
    assert [image.width for image in dataset.prompts[0].media] == [21, 22]
    assert dataset.models == ("x", "y")


def test_images_embedded_in_parquet(tree, png):
    root = tree({**IMAGES, "beside.png": 23})
    images = [
        [{"bytes": png(21), "path": "a.png"}, {"bytes": png(22), "path": None}],
        [{"bytes": None, "path": "beside.png"}],
    ]
    table = pa.table({"id": [7, 8], "prompt": ["a cat", "a dog"], "input_images": images})
    pq.write_table(table, root / "prompts.parquet")
    files = FileIndex()
    for _ in range(2):
        files = FileIndex(files.fresh_rows())
        prompts = load_dataset(root, files=files).prompts
        assert [[image.width for image in p.media] for p in prompts] == [[21, 22], [23]]
        assert prompts[0].media[0].data is None, "the bytes belong on disk"
        assert prompts[0].media[0].read() == png(21)
    assert not files.fresh


def test_text_outputs(tree, monkeypatch):
    monkeypatch.setattr(listing, "MAX_TEXT_BYTES", 50)
    prompts = "id,instruction,input\n7,Translate,chat\n8,Greet,\n"
    files = {"x/7.txt": "\ufeffcat\r\nor tom\r\n", "y/7.md": "cat\nor tom", "x/8.txt": " \n"}
    dataset = load_dataset(tree({"prompts.csv": prompts, **files, "y/8.txt": "hi" * 30}))
    assert [prompt.text for prompt in dataset.prompts] == ["Translate\n\nchat", "Greet"]
    assert dataset.outputs["7", "x", ""].digest == dataset.outputs["7", "y", ""].digest
    assert "x/8.txt is empty" in dataset.damaged["8", "x", ""]
    assert "more than 50 bytes" in dataset.damaged["8", "y", ""]


def test_a_folder_of_parts_is_one_output(tree):
    parts = {"x/7/1.txt": "first", "x/7/2.png": 5, "x/7/10.txt": "last", "y/7.txt": "all text"}
    output = load_dataset(tree({"prompts.csv": PROMPTS, **parts})).outputs["7", "x", ""]
    assert [getattr(part, "width", part) for part in output.parts] == ["first", 5, "last"]


def test_a_rerun_reads_only_what_changed(tree):
    root = tree({"prompts.csv": PROMPTS, **IMAGES})
    files = FileIndex()
    load_dataset(root, files=files)
    files = FileIndex(files.fresh_rows())
    before = (root / "y/8.png").stat()
    tree({"y/8.png": 400})
    os.utime(root / "y/8.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert widths(load_dataset(root, files=files)) == CLEAN | {("a dog", "y"): 400}
    assert list(files.fresh) == [str(root / "y/8.png")]
    again, anew = load_dataset(root, files=files).outputs, load_dataset(root).outputs
    assert list(again.items()) == list(anew.items())
    assert again.rows.equals(anew.rows)
    assert again.rows["digest"].to_pylist() == [output.digest for output in anew.values()]


def test_many_files_are_checked_in_threads_with_the_same_result(tree):
    prompts = "".join(f"prompt {n}\n" for n in range(300))
    root = tree({"prompts.txt": prompts, **numbered(*range(300)), "y/290.png": b""})
    found = widths(load_dataset(root))
    assert sorted(found.values()) == [width for width in range(1, 601) if width != 591]
    assert found["prompt 299", "y"] == 600


@pytest.mark.parametrize(
    ("name", "sizes", "kind", "inputs"),
    [
        ("avt-t2i", (5, 14, 69), "image", 0),
        ("anatomy-t2i", (3, 40, 120), "image", 0),
        ("pnp-edit-unrated", (7, 4, 28), "image", 1),
        ("fetv-video", (4, 4, 16), "video", 0),
        ("genarena-arena", (4, 5, 20), "image", 1),
    ],
)
def test_real_sets(data, name, sizes, kind, inputs):
    dataset = load_dataset(data / name, suites=SUITES)
    assert (len(dataset.models), len(dataset.prompts), len(dataset.outputs)) == sizes
    assert {output.media[0].kind for output in dataset.outputs.values()} == {kind}
    assert len(dataset.prompts[0].media) == inputs
