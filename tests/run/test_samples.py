"""Several samples a prompt, and outputs in other places and arrangements."""

import json
import shutil

import pandas as pd
import pytest

import arena
from arena.storage.battles import load_evidence
from tests.fakes import FakeJudge, FakeScorer, ratings


def manifest(qualities, prompts=4):
    """`qualities` has each model's samples, which are nearly the same on every prompt."""
    return pd.DataFrame(
        {"id": f"p{n}", "prompt": f"scene {n}", "model": model, "seed": seed, "output": f"{q + n}"}
        for n in range(prompts)
        for model, samples in qualities.items()
        for seed, q in enumerate(samples)
    )


@pytest.mark.parametrize("judge", [FakeJudge, FakeScorer])
def test_a_rating_is_that_of_a_random_sample_not_of_the_same_seed(db, judge):
    outputs = manifest({"x": [100.5, 0.5], "y": [90.5, -10.5]})
    board = arena.run(outputs, judge=judge(), schedule="round-robin", db=db)
    assert board.battles == 4 * 4
    assert board.head_to_head("x", "y").win_probability == pytest.approx(0.75, abs=0.001)
    assert board.method["clusters"] == 4


def test_adding_seeds_to_lone_outputs_costs_only_their_matches(db):
    asked = []
    judge = FakeJudge(fails=lambda _, first, second: asked.append((first.sample, second.sample)))
    one = arena.run(manifest({"x": [3.1], "y": [2.1], "z": [1.1]}), judge=FakeJudge(), db=db)
    more = manifest({"x": [3.1, 3.2, 3.3], "y": [2.1, 2.2, 2.3], "z": [1.1, 1.2, 1.3]})
    three = arena.run(more, judge=judge, db=db)
    assert (one.battles, three.battles, three.calls) == (12, 36, 48)
    assert all("0" not in samples for samples in asked)
    assert set(load_evidence(db).battles["sample_a"]) == {"0", "1", "2"}


def test_identical_samples_are_two_samples_that_share_their_verdicts(db):
    outputs = manifest({"x": [3.5, 3.5, 0.5], "y": [2.5]})
    board = arena.run(outputs, judge=FakeJudge(), schedule="round-robin", db=db)
    assert (board.battles, board.calls) == (12, 16)


def test_a_pointwise_budget_covers_the_prompts_before_further_samples(db):
    judge = FakeScorer()
    outputs = manifest({"x": [3.1, 3.2, 3.3], "y": [2.1, 2.2, 2.3]}, prompts=10)
    assert arena.run(outputs, judge=judge, budget=20, db=db).battles == 10
    assert len(set(judge.calls)) == len(judge.calls) == 20


def test_folders_in_different_places_are_named(folder, tmp_path, command):
    (tmp_path / "scores.csv").write_text(
        "id,model,score\n" + "".join(f"p{n},base,{n}\np{n},ours,{n + 1}\n" for n in range(8))
    )
    ours = shutil.move(folder / "outputs/best", tmp_path / "elsewhere")
    places = {"base": folder / "outputs/fair", "ours": str(ours)}
    options = {"prompts": folder / "prompts.jsonl", "judge": "scores:scores.csv"}
    words = [f"{name}={place}" for name, place in places.items()]
    words += [f"--{name}={value}" for name, value in options.items()]
    preview = command("run", *words, "--dry-run").stdout
    assert "scene 0" in preview and "elsewhere/p0.png" in preview
    board = json.loads(command("run", *words, "--json").stdout)
    assert [row["model"] for row in board["models"]] == ["ours", "base"]
    assert arena.run(places, **options).calls == 0


def test_a_layout_a_named_column_and_a_cluster(tmp_path, db):
    rows = [{"id": n, "text_en": f"scene {n}", "place": n // 3} for n in range(6)]
    pd.DataFrame(rows).to_csv(tmp_path / "list.csv", index=False)
    for model, quality in (("x", 2), ("y", 1)):
        for n in range(6):
            (home := tmp_path / f"set/{n}/{model}").mkdir(parents=True)
            for seed in range(2):
                (home / f"s{seed}.txt").write_text(f"{quality + n / 7 + seed / 3}")
    options = {"prompts": tmp_path / "list.csv", "layout": "{id}/{model}/s{sample}.txt", "db": db}
    options |= {"columns": {"prompt": "text_en"}, "judge": FakeJudge()}
    with pytest.raises(arena.InputError, match=r"no such column.*place"):
        arena.run(tmp_path / "set", cluster="room", **options)
    board = arena.run(tmp_path / "set", cluster="place", **options)
    assert (list(ratings(board)), board.battles, board.method["clusters"]) == (["x", "y"], 12, 2)
    assert arena.leaderboard(db).models == board.models
