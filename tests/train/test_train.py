"""`arena train`, and the judges that it makes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import arena
from arena.core.content import Dataset
from arena.core.errors import InputError
from arena.judges.scorers.head import SHIPPED, TRUST_VARIABLE, load_head
from tests.train.pictures import write_set

pytestmark = pytest.mark.usefixtures("small_encoder")

BLUE = "def score(text, image): return image.getpixel((0, 0))[2]"
BIASED = """
import arena
from arena.core.images import load_image
class Biased:
    fingerprint = "biased"
    async def compare(self, prompt, first, second):
        one, other = (load_image(each.media[0]).getpixel((0, 0))[0] for each in (first, second))
        return arena.Verdict(9 + (one - other) / 50)
judge = Biased()
"""


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("set"), 30)


def votes_of(outputs, winner):
    rated = pd.read_csv(outputs / "human.csv")
    votes = rated.merge(rated, on="id", suffixes=("_a", "_b")).query("model_a < model_b")
    return votes.assign(winner=np.where(winner(votes), "model_a", "model_b"))


def test_a_head_learns_a_taste_and_keeps_it_on_new_prompts(outputs, tmp_path, encoded):
    found = arena.train(outputs, human=f"{outputs}/human.csv#+red", out="red.json")
    low, high = found.accuracy_interval
    assert 0.8 < low < found.accuracy < high
    assert max(found.before, found.names) < 0.75
    assert "did not help" not in str(found.notes)
    assert {"pairs", "accuracy", "accuracy_interval", "before"} <= found.to_dict().keys()
    assert json.loads((tmp_path / "red.json").read_text())["fitted_on"]["human"] == "human.csv#+red"

    again = arena.train(outputs, human=f"{outputs}/human.csv#+blue", out="blue.json")
    board = arena.run(outputs, judge="trained:red.json")
    assert again.accuracy > 0.8
    assert sum(map(len, encoded["images"])) == 90, "the refit and the run encode nothing"
    assert any("trained on 30 of these 30 prompts" in each.message for each in board.findings)

    new = write_set(tmp_path / "new", 15, seed=1, text="another picture {}")
    audit = arena.audit(new, human=f"{new}/human.csv#+red", judge="trained:red.json")
    assert audit.judges[0].overall.accuracy.pair_accuracy.value > 0.8
    assert "trained on" not in str(audit.notes)


def test_coin_flips_are_reported_as_chance(outputs):
    flips = np.random.default_rng(0).random(90) < 0.5
    votes_of(outputs, lambda _: flips)[["id", "model_a", "model_b", "winner"]].to_csv("votes.csv")
    found = arena.train(outputs, human="votes.csv", out="coin.json")
    assert found.pairs == 90
    assert found.accuracy_interval[0] < 0.5 < found.accuracy_interval[1]
    assert any(note.startswith("Training did not help") for note in found.notes)
    arena.train(outputs, human=f"{outputs}/human.csv#+red", out="red.json")
    for file, expected in {"coin.json": [("unproven_judge", True)], "red.json": []}.items():
        with arena.load_judge(f"trained:{file}") as judge:
            findings = judge.findings(Dataset((), (), {}))
        assert [(finding.kind, finding.undermines) for finding in findings] == expected


def test_a_key_in_the_extra_body_stays_out_of_the_file(outputs):
    with pytest.raises(arena.InputError, match="holds a key"):
        arena.train(outputs, out="j.json", judge="vllm", extra_body={"api_key": "secret"})


def test_votes_that_follow_the_generator_are_given_away_by_its_name(outputs):
    votes_of(outputs, lambda _: True)[["id", "model_a", "model_b", "winner"]].to_csv("votes.csv")
    assert arena.train(outputs, human="votes.csv", out="names.json").names == 1


def pair_table(outputs, votes):
    table = {"prompt": votes.id, "winner": votes.winner.str[-1]}
    for side in "ab":
        table[f"output_{side}"] = f"{outputs}/outputs/" + votes[f"model_{side}"] + "/" + votes.id
        table[f"output_{side}"] += ".png"
    return pd.DataFrame(table)


def test_the_same_images_under_other_words_share_a_fold(outputs):
    flips = np.random.default_rng(1).random(90) < 0.5
    table = pair_table(outputs, votes_of(outputs, lambda _: flips)).head(12)
    pd.concat([table, table.assign(prompt=table.prompt + " again")]).to_csv("pairs.csv")
    with pytest.raises(InputError, match="repeat the same ones"):
        arena.train("pairs.csv", out="head.json")


def test_a_pair_table_needs_nothing_else(outputs):
    pair_table(outputs, votes_of(outputs, lambda v: v.red_a > v.red_b)).to_csv("pairs.csv")
    found = arena.train("pairs.csv", out="head.json")
    assert found.accuracy > 0.8
    assert found.names is None


@pytest.mark.parametrize("pairwise", [False, True])
def test_judges_get_weights_from_their_stored_verdicts(outputs, tmp_path, pairwise):
    (tmp_path / "blue.py").write_text(BLUE)
    (tmp_path / "biased.py").write_text(BIASED)
    judges = ["python:blue.py:score"]
    judges += ["python:biased.py:judge" if pairwise else "python:tests.train.pictures:red"]
    for judge in judges:
        arena.run(outputs, judge=judge, schedule="round-robin")
    human = f"{outputs}/human.csv#+red"
    found = arena.train(outputs, human=human, judge=judges, out="blend.json")
    assert (found.calls, found.before) == (0, 1)
    assert list(found.weights.values())[1] > 0
    assert any("did not help" in note for note in found.notes)

    audit = arena.audit(outputs, human=human, judge="trained:blend.json")
    assert audit.calls == 90, "only the head has still to score each output"
    assert audit.judges[0].overall.accuracy.pair_accuracy.value > 0.95

    (tmp_path / "blue.py").write_text(BLUE + " + 1")
    with pytest.raises(InputError, match=r"blue\.py:score has changed since"):
        arena.load_judge("trained:blend.json")


def test_a_strangers_file_runs_no_code(outputs, tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(BLUE)
    human = f"{outputs}/human.csv#+red"
    arena.train(outputs, human=human, judge="python:own.py:score", out="blend.json")
    shutil.rmtree(tmp_path / "state")
    with pytest.raises(InputError, match=r"would run or call python:own\.py:score"):
        arena.load_judge("trained:blend.json")
    monkeypatch.setenv(TRUST_VARIABLE, "1")
    arena.load_judge("trained:blend.json").close()


def test_text_is_judged_by_the_members_alone(tmp_path):
    lengths = np.random.default_rng(0).permutation(60).reshape(30, 2) + 1
    rows = [(f"Q{n}", "a" * a, "b" * b, "ab"[int(a < b)]) for n, (a, b) in enumerate(lengths)]
    pd.DataFrame(rows, columns=["prompt", "output_a", "output_b", "winner"]).to_csv("pairs.csv")
    (tmp_path / "shorter.py").write_text(
        "import arena\nclass J:\n fingerprint = 'j'\n async def compare(self, prompt, a, b):\n"
        "  return arena.Verdict(len(b.text) - len(a.text))\njudge = J()"
    )
    with pytest.raises(InputError, match="Name the judges to weigh"):
        arena.train("pairs.csv", out="text.json")
    found = arena.train("pairs.csv", judge="python:shorter.py:judge", out="text.json")
    assert (found.before, found.accuracy) == (0, 1)
    texts = ["short", "the longest answer", "a longer one"]
    assert arena.best_of("Q", texts, judge="trained:text.json").index == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": None}, "with --out"),
        ({"out": "votes.csv"}, "one of the inputs"),
        ({"rubric": "image"}, "Add its --judge"),
        ({"judge": "http://127.0.0.1:1/v1?key=secret"}, "may hold a key"),
        ({"judge": lambda prompt, image: 0}, "python:FILE:NAME"),
        ({}, "only 2 different prompt"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(outputs, tmp_path, options, message):
    votes = votes_of(outputs, lambda _: True)[["id", "model_a", "model_b", "winner"]]
    votes.head(6).to_csv("votes.csv", index=False)
    with pytest.raises(InputError, match=message):
        arena.train(outputs, **{"human": "votes.csv", "out": "head.json", **options})
    assert [path.name for path in tmp_path.iterdir()] == ["votes.csv"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:500],
        lambda text: "[1]",
        lambda text: text.replace('"weights": [', '"weights": [NaN, '),
        lambda text: text.replace('"bias"', '"other"'),
        lambda text: text.replace("arena-trained-1", "arena-trained-9"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, damage):
    (tmp_path / "head.json").write_text(damage((SHIPPED / "trained.json").read_text()))
    with pytest.raises(InputError, match=r"head\.json (is not a trained judge|has the format)"):
        load_head(tmp_path / "head.json")


def test_a_judge_that_did_not_beat_chance_cannot_pass_the_gate(outputs, command):
    arena.train(outputs, human=f"{outputs}/human.csv#+red", out="j.json")
    rng = np.random.default_rng(0)
    for file in outputs.glob("outputs/*/*.png"):  # The gate would refuse them as blank.
        Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(file)
    gate = "leaderboard", "--baseline", "x", "--tolerance", "1000"
    codes = []
    for low in (0.9, 0.4):
        record = json.loads(Path("j.json").read_text())
        record["fitted_on"]["accuracy_interval"] = [low, 1.0]
        Path("j.json").write_text(json.dumps(record))
        arena.run(outputs, judge="trained:j.json")
        codes.append(command(*gate).returncode)
    assert codes == [0, 3]
