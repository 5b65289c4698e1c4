"""`--layout`, and folders in different places."""

import json

import pandas as pd
import pytest
from hypothesis import given, strategies as st

import arena
from arena.core.errors import InputError
from arena.inputs.layouts.listing import preview
from arena.inputs.layouts.patterns import Pattern
from arena.inputs.layouts.registry import load_dataset, parse_outputs

TEXTS = {"p_1": "a red cat", "p_2": "a close-up of a dog", "p_3": "an owl"}
PROMPTS = "id,prompt\n" + "".join(f"{id_},{text}\n" for id_, text in TEXTS.items())
CELLS = [(t, m, s) for t in TEXTS.values() for m in ("sd_xl", "flux") for s in (0, 1)]
WIDTHS = {cell: width for width, cell in enumerate(CELLS, 1)}
EXPECTED = {(text, model): {WIDTHS[text, model, s] for s in (0, 1)} for text, model, _ in CELLS}


def laid_out(form):
    """Two samples of two models for each prompt. `n` is the prompt's row, `w` a running number."""
    ids = {text: id_ for id_, text in TEXTS.items()}
    return {
        form.format(m=m, id=ids[t], n=list(ids).index(t), t=t, u=t.replace(" ", "_"), s=s, w=w): w
        for (t, m, s), w in WIDTHS.items()
    }


def samples(dataset):
    text, found = {prompt.id: prompt.text for prompt in dataset.prompts}, {}
    for (id_, model, sample), output in dataset.outputs.items():
        assert (output.model, output.sample) == (model, sample)
        found.setdefault((text[id_], model), set()).add(output.media[0].width)
    return found


FORMS = {
    "{m}/{id}_{s}.png": "{model}/{id}_{sample}.png",
    "{m}/{id}/{s}.png": "{model}/{id}/{sample}.png",
    "{m}/img-{id}-seed{s}.png": "{model}/img-{id}-seed{sample}.png",
    "{m}/{id}/samples/{s:04}.png": "geneval",
    "{m}/{t}-{s}.png": "vbench",
    "{m}/samples/{t}_{w:06}.png": "compbench",
    "{m}/{u}/{s}.png": "{model}/{prompt}/{sample}.png",
    "{id}/{m}/{s}.png": "{id}/{model}/{sample}.png",
    "{id}/{m}_{s}.png": "{id}/{model}_{sample}.png",
    "{m}_{id}_{s}.png": "{model}_{id}_{sample}.png",
}


@pytest.mark.parametrize(("form", "layout"), FORMS.items())
def test_a_folder_is_refused_until_its_layout_is_given(tree, form, layout, caplog):
    root = tree({"prompts.csv": PROMPTS, **laid_out(form)})
    with pytest.raises(InputError) as refusal:
        load_dataset(root)
    assert "--layout" in str(refusal.value) and f"{root}/" in str(refusal.value)
    dataset = load_dataset(root, layout=layout)
    assert (samples(dataset), dataset.problems, caplog.text) == (EXPECTED, (), "")


@pytest.mark.parametrize(
    "form",
    ["{m}/seed{s}/{id}.png", "{m}_seed{s}/{id}.png", "seed_{s}/{m}/{id}.png", "{m}/{s}/{id}.png"],
)
def test_models_that_look_like_seeds_are_refused(tree, form):
    root = tree({"prompts.csv": PROMPTS, **laid_out(form)})
    layout = form.replace("{m}", "{model}").replace("{s}", "{sample}")
    with pytest.raises(InputError, match="look like seeds"):
        load_dataset(root)
    assert samples(load_dataset(root, layout=layout)) == EXPECTED


@pytest.mark.parametrize(
    "models", ["model_1 model_2", "run/1000 run/2000", "seed-1.5 seed-1.6", "a_1 a_2 b_1 b_2"]
)
def test_other_numbered_models_get_no_warning(tree, caplog, models):
    load_dataset(tree({"prompts.csv": PROMPTS} | {f"{m}/p_1.png": 1 for m in models.split()}))
    assert not caplog.text


def test_samples_beside_a_caption_are_not_taken_for_parts(tree):
    captions = {f"{m}/{id_}/prompt.txt": "?" for m in ("sd_xl", "flux") for id_ in TEXTS}
    root = tree({"prompts.csv": PROMPTS, **laid_out("{m}/{id}/{s}.png"), **captions})
    with pytest.raises(InputError, match="may be samples, or the parts"):
        load_dataset(root)
    assert samples(load_dataset(root, layout="{model}/{id}/{sample}")) == EXPECTED
    whole = load_dataset(root, layout="{model}/{id}/{part}")
    assert {len(output.parts) for output in whole.outputs.values()} == {3}


def test_a_model_that_is_arranged_otherwise_is_named(tree):
    root = tree({"prompts.csv": PROMPTS, **laid_out("{m}/{id}/{s}.png"), "z/p_1.png": 1})
    (problem,) = load_dataset(root, layout="{model}/{id}/{sample}").problems
    assert problem == "z: none of its files is read, such as p_1.png."


def test_one_imagefolder_may_hold_every_model(tree):
    files = laid_out("{m}/{w}.png")
    lines = [f"{name},{cell[0]}" for name, cell in zip(files, CELLS, strict=True)]
    root = tree(files | {"metadata.csv": "\n".join(["file_name,text", *lines])})
    assert samples(load_dataset(root, layout="imagefolder")) == EXPECTED


def test_samples_beside_plain_outputs_are_pointed_out(tree):
    files = {f"{model}/p_1{tail}.png": 1 for model in "xy" for tail in ("", "_1", "_2")}
    assert "p_1_1.png" in load_dataset(tree({"prompts.csv": PROMPTS, **files})).problems[-1]


@pytest.mark.parametrize(
    ("form", "layout"),
    [
        ("{m}/{s}/pets/{id}.png", "{model}/{sample}/*/{id}.*"),
        ("{m}/a/b/{id}.{s}.png", "{model}/**/{id}.{sample}"),
        ("_runs/{m}/{m}-{id}-{s}.PNG", "./_runs/{model}/{model}-{id}-{sample}.png"),
        ("outputs/{m}/{id}_{u}_{s}.png", "{model}\\{id}_{prompt}_{sample}.png"),
        ("outputs/{m}/{id}_{s}.png", "outputs/{model}/{id}_{sample}.png"),
    ],
)
def test_patterns(tree, form, layout):
    root = tree({"prompts.csv": PROMPTS, **laid_out(form)})
    assert samples(load_dataset(root, layout=layout)) == EXPECTED


name = st.text("ab1_-. ", min_size=1, max_size=6).filter(lambda text: text == text.strip())


@given(model=name, id_=name, sample=name)
def test_the_values_that_made_a_path_are_among_its_readings(model, id_, sample):
    readings = Pattern("{model}_{id}-{sample}.png").ways(f"{model}_{id_}-{sample}.png")
    assert {"model": model, "id": id_, "sample": sample} in readings


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("genval", "no layout 'genval'.*one of geneval"),
        ("{model}/{id}_{seed}.png", "are all one output.*with {sample}"),
        ("{model}/{id}{sample}.png", "fields that touch"),
        ("../{model}/{id}.png", "under OUTPUTS"),
        ("{model}/{sample}.png", "has no {id} or {prompt}"),
        ("{model}/{id}_*.png", "are all one output.*with {sample}"),
        (
            "{model}/{id}/{sample}.png",
            "(?s)ids are p_1.*flux/p_1_0.png.*--layout",
        ),
        ("{model}/{id}_{sample}.jpg", "(?s)No output.*p_1_0.png"),
    ],
)
def test_refusals(tree, layout, message):
    with pytest.raises(InputError, match=message):
        load_dataset(tree({"prompts.csv": PROMPTS, **laid_out("{m}/{id}_{s}.png")}), layout=layout)


def test_a_pattern_notices_files_numbered_one_off(tree):
    root = tree({"prompts.csv": "id,prompt\n1,a\n2,b\n3,c", **laid_out("{m}/{n}_{s}.png")})
    with pytest.raises(InputError, match="one off"):
        load_dataset(root, layout="{model}/{id}_{sample}")


def test_names_may_be_cut_short_but_not_guessed(tree):
    long = "A lighthouse on a cliff above a stormy sea at night, painted"
    files = {f"x/{name}-0.png": 1 for name in (long[:55], "a red", "A RED CAT")}
    root = tree({"prompts.txt": f"{long} in oils\na red cat\n", **files})
    dataset = load_dataset(root, layout="vbench")
    assert [prompt.text for prompt in dataset.prompts] == [f"{long} in oils", "a red cat"]
    assert dataset.problems == (f"x: no prompt fits {root}/x/a red-0.png.",)


def test_a_name_without_a_number_is_not_cut_into_prompt_and_sample(tree):
    dataset = load_dataset(tree({"x/a close-up.png": 1, "x/a close-up-0.png": 1}), layout="vbench")
    assert list(dataset.outputs) == [("a close-up", "x", "0")]


def test_folders_in_different_places(tree, monkeypatch):
    root = tree({"p.csv": PROMPTS, **laid_out("{m}=1/images/{id}_{s}.png")})
    monkeypatch.chdir(root)
    homes = parse_outputs(["sd_xl=sd_xl=1/images", "flux=flux=1/images"])
    for layout in ("{id}_{sample}.png", "{model}/{id}_{sample}.png"):
        assert samples(load_dataset(homes, root / "p.csv", layout=layout)) == EXPECTED
    assert str(parse_outputs(["flux=1"])) == "flux=1"
    with pytest.raises(InputError, match="both called images"):
        parse_outputs(["sd_xl=1/images", "flux=1/images"])


def test_named_folders_find_the_prompts_beside_them(tree):
    root = tree({"prompts.csv": PROMPTS, "a/p_1.png": 1, "b/p_1.png": 2, "c/p_1.png": 3})
    dataset = load_dataset({"org/base": root / "a", "logs": root / "b"})
    assert samples(dataset) == {("a red cat", "org/base"): {1}, ("a red cat", "logs"): {2}}


@pytest.mark.parametrize(
    ("files", "layout"),
    [
        ({"new/p_2.png": 5}, None),
        ({"new/p_2/samples/0.png": 5}, "geneval"),
        ({"new/a close-up of a dog-0.png": 5}, "vbench"),
        (
            {"new/z.png": 5, "new/metadata.csv": "file_name,text\nz.png,a close-up of a dog"},
            "imagefolder",
        ),
    ],
)
def test_one_new_model_takes_the_stored_prompts(tree, files, layout):
    old = {"old/prompts.csv": PROMPTS, "old/x/p_1.png": 1, "old/x/p_2.png": 2}
    root = tree(old | files)
    dataset = load_dataset(root / "new", layout=layout, stored=load_dataset(root / "old").prompts)
    assert samples(dataset) == {("a close-up of a dog", "new"): {5}}
    assert [prompt.id for prompt in dataset.prompts] == ["p_2"]


def test_the_preview_shows_prompts_with_their_files(tree):
    root = tree({"prompts.csv": PROMPTS, **laid_out("{m}/{id}/{s}.png")})
    lines = preview(load_dataset(root, layout="{model}/{id}/{sample}"))
    assert lines[:2] == ["p_1: a red cat", f"  flux: {root}/flux/p_1/0.png, {root}/flux/p_1/1.png"]
    assert len(lines) == 9


def geneval(tree):
    rows = [json.dumps({"tag": "pets", "prompt": text}) for text in TEXTS.values()]
    extras = {f"{m}/{n:05}/grid.png": 99 for m in ("sd_xl", "flux") for n in range(3)}
    extras |= {name.replace("grid.png", "metadata.jsonl"): rows[int(name[-10])] for name in extras}
    return tree(laid_out("{m}/{n:05}/samples/{s:04}.png") | extras | {"p.jsonl": "\n".join(rows)})


def test_geneval_with_or_without_its_prompt_file(tree):
    root = geneval(tree)
    for prompts in (None, root / "p.jsonl"):
        with pytest.raises(InputError, match="--layout"):
            load_dataset(root, prompts)
        dataset = load_dataset(root, prompts, layout="geneval")
        assert (samples(dataset), dataset.problems) == (EXPECTED, ())
        assert [(p.id, p.columns) for p in dataset.prompts][1] == ("1", {"tag": "pets"})


def test_geneval_metadata_must_agree(tree):
    root = geneval(tree)
    with pytest.raises(InputError, match="made for 'a close-up of a dog'"):
        load_dataset(root, pd.DataFrame({"prompt": ["a", "b", "c"]}), layout="geneval")
    tree({"flux/00001/metadata.jsonl": '{"prompt": "a fox"}'})
    with pytest.raises(InputError, match=r"sd_xl/00001/metadata.*a fox"):
        load_dataset(root, layout="geneval")


@pytest.mark.parametrize("prompts", [None, "VBench_full_info.json", "vbench_all_dimension.txt"])
def test_vbench_by_dimension(tree, data, prompts):
    names = [f"{d}/a toilet, frozen in time-{s}.png" for d in ("scene", "color") for s in (0, 1)]
    root = tree({f"{model}/{name}": 1 for model in "xy" for name in names})
    dataset = load_dataset(root, prompts and data / "peers/prompts" / prompts, layout="vbench")
    assert [prompt.text for prompt in dataset.prompts] == ["a toilet, frozen in time"]
    assert len(dataset.outputs) == 8


def test_compbench_leaves_its_grids_out(tree, data):
    text = "a blue bench and a green bowl"
    names = [f"samples/{text}_000010.png", f"samples/{text}_000011.png", f"{text}-grid-00001.png"]
    root = tree({f"{model}/{name}": 1 for model in "xy" for name in names})
    dataset = load_dataset(root, data / "peers/prompts/compbench_color_val.txt", layout="compbench")
    assert (dataset.prompts[0].text, len(dataset.outputs), len(dataset.problems)) == (text, 4, 1)


@pytest.mark.parametrize("embedded", [True, False])
def test_gedit_has_a_prompt_for_each_language(tree, png, embedded):
    words = {"en": "Add a hat", "cn": "\u52a0\u5e3d\u5b50"}
    files = {
        f"{m}/fullset/subject-add/{lang}/k1.png": len(lang + m)
        for m in ("x", "yy")
        for lang in words
    }
    root = tree(files | {name.replace("k1", "k1_SRCIMG"): 20 for name in files})
    table = pd.DataFrame(
        {"key": "k1", "instruction": words.values(), "instruction_language": words.keys()}
    )
    if embedded:
        table = table.assign(input_image=png(21), input_image_raw=png(22))
    table.to_parquet(root / "prompts.parquet")
    with pytest.raises(InputError, match="--layout"):
        load_dataset(root)
    dataset = load_dataset(root, layout="gedit")
    found = [(p.id, p.text, [image.width for image in p.media]) for p in dataset.prompts]
    assert found == [(f"k1-{lang}", text, [20 + embedded]) for lang, text in words.items()]
    assert (len(dataset.outputs), dataset.problems) == (4, ())


def test_imgedit_shows_the_source_or_stops(tree, data):
    listed = json.loads((data / "peers/prompts/imgedit_basic_edit.json").read_text())
    root = tree({"out/x/1082.png": 1, "out/y/1082.png": 2, "edits.json": json.dumps(listed)})
    with pytest.raises(InputError, match="in the column id"):
        load_dataset(root / "out", root / "edits.json")
    with pytest.raises(InputError, match=r"animal/000342021\.jpg cannot be read"):
        load_dataset(root / "out", root / "edits.json", layout="imgedit")
    tree({"singleturn/animal/000342021.jpg": 9})
    (prompt,) = load_dataset(root / "out", root / "edits.json", layout="imgedit").prompts
    assert prompt.media[0].path.endswith("singleturn/animal/000342021.jpg")
    assert (prompt.id, prompt.columns) == ("1082", {"edit_type": "adjust"})


def imagefolders(tree, form, **more):
    files, lines = laid_out(f"{{m}}/train/{form}"), {}
    for name, (text, model, _) in zip(files, CELLS, strict=True):
        row = {"file_name": name.rpartition("/")[2], "text": text, **more}
        lines.setdefault(f"{model}/train/metadata.jsonl", []).append(json.dumps(row))
    return tree(files | {name: "\n".join(rows) for name, rows in lines.items()})


@pytest.mark.parametrize("form", ["{w}.png", "{id}_{s}.png"])
def test_imagefolder_pairs_by_text(tree, form):
    root = imagefolders(tree, form, input_file_name="src.png")
    tree({"flux/train/src.png": 30, "sd_xl/train/src.png": 30})
    with pytest.raises(InputError, match="--layout"):
        load_dataset(root)
    dataset = load_dataset(root, layout="imagefolder")
    assert samples(dataset) == EXPECTED
    assert [prompt.media[0].width for prompt in dataset.prompts] == [30] * 3


def test_imagefolders_may_number_their_files_differently(tree):
    files = {"x/0.png": 1, "x/1.png": 2, "y/0.png": 4, "y/1.png": 3}
    said = {"x": "0.png,a cat\n1.png,a dog", "y": "0.png,a dog\n1.png,a cat"}
    root = tree(
        files | {f"{m}/metadata.csv": f"file_name,text\n{rows}" for m, rows in said.items()}
    )
    assert samples(load_dataset(root, layout="imagefolder")) == {
        ("a cat", "x"): {1}, ("a dog", "x"): {2}, ("a cat", "y"): {3}, ("a dog", "y"): {4},
    }  # fmt: skip
    with pytest.raises(InputError, match=r"y/metadata.csv says .* 'a dog', but .* 'a cat'"):
        load_dataset(root, root / "x/metadata.csv")


def test_ids_may_start_anew_in_each_category(tree):
    rows = "category,id,prompt\nanime,000,a kite\nhuman,000,a frog"
    files = {"anime/x/000.png": 1, "anime/y/000.png": 2, "human/x/000.png": 3, "other/y/000.png": 4}
    dataset = load_dataset(tree({"prompts.csv": rows, **files}), layout="{category}/{model}/{id}")
    assert samples(dataset) == {("a kite", "x"): {1}, ("a kite", "y"): {2}, ("a frog", "x"): {3}}
    assert [prompt.id for prompt in dataset.prompts] == ["000-anime", "000-human"]


def test_names_that_are_all_cut_at_one_length(tree):
    texts = ["A graceful swan glides across a pond", "An old tram climbs a steep street"]
    twins = [f"Two foxes chase each other {where}" for where in ("in snow", "at night")]
    names = [text[:20].replace(" ", "_") for text in (*texts, twins[0])]
    files = {f"x/{name}_42_2025-06-30.png": width for width, name in enumerate(names, 1)}
    root = tree({"prompts.txt": "\n".join(texts + twins), **files})
    dataset = load_dataset(root, layout="{model}/{prompt}_42_*")
    assert samples(dataset) == {(texts[0], "x"): {1}, (texts[1], "x"): {2}}


def test_category_folders_fill_a_column(tree):
    names = ["color/samples/a cat_000001", "shape/samples/a cat_000009", "shape/a box_000002"]
    dataset = load_dataset(tree({f"x/{name}.png": 1 for name in names}), layout="compbench")
    assert {prompt.text: prompt.columns for prompt in dataset.prompts} == {
        "a cat": {"category": ["color", "shape"]},
        "a box": {"category": "shape"},
    }


def test_a_prompt_is_ranked_in_each_of_its_dimensions(tree, data):
    info = data / "peers/prompts/VBench_full_info.json"
    dimensions = {}
    for row in json.loads(info.read_text()):
        dimensions.setdefault(row["prompt_en"], set()).update(row["dimension"])
    texts = {
        tuple(sorted(own)): text for text, own in dimensions.items() if len(text) < 99
    }.values()
    files = {
        f"{m}/{text}-0.png": n + len(m) for m in ("x", "yy") for n, text in enumerate(texts, 9)
    }
    root = tree(files | {"wide.py": "def score(prompt, image):\n    return image.width"})
    db, judge = root / "a.duckdb", f"python:{root}/wide.py:score"
    prompts = load_dataset(root, info, layout="vbench").prompts
    assert all(set(prompt.columns["dimension"]) == dimensions[prompt.text] for prompt in prompts)
    arena.run(root, prompts=info, layout="vbench", judge=judge, db=db)
    groups = arena.leaderboard(db, by="dimension").categories
    assert set(groups) == set().union(*dimensions.values()) and len(groups) == 16
