import json
import re
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import arena
from arena.core.errors import InputError
from tests.fake_server import FakeServer, completion
from tests.fakes import FakeJudge, write_outputs


@pytest.fixture
def server():
    with FakeServer() as running:
        yield running


def grey(path, level):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (16, 16), (level,) * 3).save(path)


def write_prompts(folder, *ids, **columns):
    table = pd.DataFrame({"id": ids, "prompt": [f"scene {id_}" for id_ in ids]} | columns)
    table.to_json(folder / "prompts.jsonl", orient="records", lines=True)


def picked(folder, judge=None, **options):
    return arena.best(folder, judge=judge or FakeJudge(), **options)


def winners(made):
    """By prompt, the last two parts of the best file's path."""
    return [(p.id, "/".join(Path(p.best).parts[-2:])) for p in made]


def test_files_are_ranked_under_their_given_names(command, server, tmp_path):
    for name, level in {"a.png": 90, "[b].png": 200, "c.jpg": 20, "source.png": 0}.items():
        grey(tmp_path / name, level)
    before = set(tmp_path.iterdir())
    line = "best", "a.png", "[b].png", "c.jpg", "--prompt", "Brighten", "--judge", server.url
    result = json.loads(command(*line, "--input", "source.png", "--json").stdout)
    assert (result["best"], result["ranking"]) == ("[b].png", ["[b].png", "a.png", "c.jpg"])
    assert result["calls"] == len(server.calls) == 4
    called = arena.best(*line[1:4], prompt="Brighten", inputs="source.png", judge=server.url)
    assert called.to_dict() == result
    assert len(server.calls[0].images) == 3
    assert "Best: [b].png" in command(*line).stdout
    assert set(tmp_path.iterdir()) == before

    server.script = lambda call: completion("I cannot say.")
    failed = command(*line, "--json")
    assert (failed.returncode, failed.stdout) == (3, "")
    assert "no verdict on" in failed.stderr and ".png" in failed.stderr


def test_a_folder_gives_picks_and_pairs_and_a_failure_costs_only_its_prompt(
    command, server, tmp_path
):
    for id_ in "xyz":
        for model, text in {"s0": "Fair.", "s1": "The longest, so the best.", "s2": "No"}.items():
            (tmp_path / "in" / model).mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / model / f"{id_}.txt").write_text(text)
    write_prompts(tmp_path / "in", *"xyz")
    line = "best", "in", "--judge", server.url, "--pairs", "dpo.jsonl", "--db", "v.duckdb"
    server.script = lambda call: completion("No idea") if "scene y" in call.text else None
    partial = command(*line, "--json")
    assert partial.returncode == 3
    assert [pick["best"] for pick in json.loads(partial.stdout)["picks"]] == ["s1/x", None, "s1/z"]
    assert list(pd.read_json(tmp_path / "dpo.jsonl", lines=True).id) == ["x", "z"]

    server.script = None
    whole = command(*line, "--out", "best.csv")
    assert whole.returncode == 0 and "4 calls" in whole.stdout
    pairs = pd.read_json(tmp_path / "dpo.jsonl", lines=True)
    assert pairs[["prompt", "chosen", "rejected"]].to_numpy().tolist() == [
        [f"scene {id_}", "The longest, so the best.", "No"] for id_ in "xyz"
    ]
    assert list(pd.read_csv(tmp_path / "best.csv").name) == ["s1/x", "s1/y", "s1/z"]


@pytest.mark.parametrize("soft", [True, False])
@pytest.mark.parametrize("method", ["knockout", "round-robin"])
def test_a_pair_is_never_the_work_of_a_lot(tmp_path, soft, method):
    write_outputs(tmp_path, models="abcde", prompts=12, text=True)
    pairs = tmp_path / "pairs.parquet"
    picked(tmp_path, FakeJudge(soft=soft), method=method, pairs=pairs)
    table = pd.read_parquet(pairs)
    assert len(table) == 12
    assert (table.chosen.astype(float) > table.rejected.astype(float)).all()

    pairs.unlink()
    picked(tmp_path, FakeJudge(soft=False, bias=99), method=method, pairs=pairs)
    assert not pairs.exists()


def test_a_folder_per_prompt(tmp_path, caplog):
    for id_, best in (("00007", 1), ("00008", 0)):
        for n in range(2):
            grey(tmp_path / id_ / "samples" / f"{n:04}.png", 200 if n == best else 20)
        (tmp_path / id_ / "caption.txt").write_text("words")
    (tmp_path / "00007/samples/0002.png").write_bytes(b"")
    write_prompts(tmp_path, "7", "8", "9")
    assert winners(picked(tmp_path)) == [
        ("7", "samples/0001.png"),
        ("8", "samples/0000.png"),
    ]
    assert "0002.png is empty" in caplog.text and "1 of 3 prompts: 9" in caplog.text


def test_text_samples_in_a_folder_per_prompt(tmp_path):
    for name, text in {
        "cat/a.txt": "1",
        "cat/b.md": "2",
        "dog/a.txt": "5",
        "dog/b.txt": "3",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    write_prompts(tmp_path, "cat", "dog")
    assert winners(picked(tmp_path)) == [("cat", "cat/b"), ("dog", "dog/a")]


def test_genevals_grid_is_no_sample(command, server, tmp_path):
    for model, level in (("dim", 20), ("lit", 120)):
        for id_ in ("00000", "00001"):
            grey(tmp_path / model / id_ / "grid.png", 255)
            (tmp_path / model / id_ / "metadata.jsonl").write_text(f'{{"prompt": "scene {id_}"}}')
            for n in range(2):
                grey(tmp_path / model / id_ / f"samples/000{n}.png", level + 50 * n)

    def best(*arguments):
        result = json.loads(command("best", *arguments, "--judge", server.url, "--json").stdout)
        return [
            (str(Path(pick["best"]).resolve().relative_to(tmp_path)), len(pick["ranking"]))
            for pick in result.get("picks", [result])
        ]

    own = {m: [(f"{m}/0000{n}/samples/0001.png", 2) for n in range(2)] for m in ("dim", "lit")}
    (tmp_path / "p.jsonl").write_text('{"prompt": "scene 00000"}\n{"prompt": "scene 00001"}\n')
    assert best("dim") == best("dim", "--prompts", "p.jsonl") == own["dim"]
    assert best("dim/00000", "--prompt", "a scene") == own["dim"][:1]
    assert best(".", "--layout", "geneval") == [(name, 4) for name, _ in own["lit"]]
    assert sorted(best(".", "--layout", "geneval", "--per-model")) == own["dim"] + own["lit"]


def test_a_pattern_and_named_columns_give_the_samples(command, server, tmp_path):
    for name, level in {"x_s1": 20, "x_s2": 90, "y_s1": 90, "y_s2": 90}.items():
        grey(tmp_path / f"in/{name}.png", level)
    (tmp_path / "p.csv").write_text("name,en,de\nx,a cat,eine Katze\ny,a dog,ein Hund\nz,a,b\n")
    told = "--layout", "{id}_s{sample}.png", "--columns", "id=name", "--columns", "prompt=de"
    done = command("best", "in", "--prompts", "p.csv", *told, "--judge", server.url, "--json")
    result = json.loads(done.stdout)
    assert result["picks"][0]["best"].endswith("x_s2.png")
    assert all("eine Katze" in call.text for call in server.calls) and result["calls"] == 2
    assert re.search(r"Left out.*\bz\b", result["notes"][0])


def test_a_limit_on_the_cost_leaves_prompts_without_a_pick(command, server, tmp_path):
    write_outputs(tmp_path / "in", prompts=12)
    line = "best", "in", "--judge", server.url, "--price", "10,30", "--db", "v.duckdb", "--json"
    whole = json.loads(command(*line[:-3], "--json").stdout)
    done = command(*line, "--concurrency", 1, "--max-cost", whole["cost"] / 2)
    part = json.loads(done.stdout)
    assert done.returncode == 3 and 0 < part["failed"] < 12
    assert 0 < part["cost"] <= whole["cost"] / 2
    assert re.search(r"calls, \$\d", command(*line[:-3]).stdout)
    del server.calls[-whole["calls"] :]
    rest = json.loads(command(*line).stdout)
    assert part["calls"] + rest["calls"] == whole["calls"] == len(server.calls) / 2
    assert [pick["best"] for pick in rest["picks"]] == [pick["best"] for pick in whole["picks"]]


@pytest.mark.parametrize("prompts", [2, 5])
def test_numbered_folders_of_numbered_files_are_not_guessed_at(tmp_path, prompts):
    for name, level in {"0/0": 10, "0/1": 50, "1/0": 90, "1/1": 20}.items():
        grey(tmp_path / f"{name}.png", level)
    write_prompts(tmp_path, *range(prompts))
    with pytest.raises(InputError, match=r"--layout '\{model\}/\{id\}' or --layout '\{id\}/"):
        picked(tmp_path)
    assert winners(picked(tmp_path, layout="{model}/{id}")) == [("0", "1/0.png"), ("1", "0/1.png")]
    assert winners(picked(tmp_path, layout="{id}/{sample}")) == [("0", "0/1.png"), ("1", "1/0.png")]


def test_rows_that_are_samples_of_one_prompt_are_pooled(tmp_path):
    for name, level in {"m/a1": 10, "m/a2": 50, "n/a1": 90, "n/a2": 20}.items():
        grey(tmp_path / f"{name}.png", level)
    write_prompts(tmp_path, "a1", "a2", prompt=["cat"] * 2, group=["a"] * 2)
    assert winners(picked(tmp_path, by="group")) == [("a", "n/a1.png")]
    apart = picked(tmp_path, by="group", per_model=True)
    assert winners(apart) == [("a", "m/a2.png"), ("a", "n/a1.png")]
    with pytest.raises(InputError, match="No prompt has two samples"):
        picked(tmp_path, per_model=True)
    with pytest.raises(InputError, match=r"no column 'set'.*group"):
        picked(tmp_path, by="set")
    write_prompts(tmp_path, "a1", "a2", group=["a"] * 2)
    with pytest.raises(InputError, match="different prompts"):
        picked(tmp_path, by="group")


def test_the_human_scores_as_judge_pick_the_fewest_errors(data):
    folder = data / "anatomy-t2i"
    made = picked(folder, f"scores:{folder}/human.csv#mean", by="group", per_model=True)
    errors = pd.read_csv(folder / "human.csv").set_index(["id", "model"]).error_mean
    assert {len(pick.order) for pick in made} == {8}
    for pick in made:
        found = [errors[Path(file).stem, Path(file).parent.name] for file in pick.names]
        assert found[pick.index] == min(found)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png a.png", "--prompt TEXT"),
        ("a.png gone.png --prompt x", "gone.png cannot be read"),
        ("a.png --prompt x --pairs pairs.xls", "names no format"),
    ],
)
def test_bad_input_exits_with_2(command, server, tmp_path, arguments, message):
    grey(tmp_path / "a.png", 0)
    done = command("best", *arguments.split(), "--judge", server.url)
    assert (done.returncode, server.calls) == (2, [])
    assert message in done.stderr
