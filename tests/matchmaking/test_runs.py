"""The schedules inside real runs, with a database and the command line."""

import json

import pytest

import arena
from arena.core.errors import JudgeError
from tests.fakes import FakeJudge, write_model, write_outputs

MODELS = ("m1", "m2", "m3", "m4", "m5", "m6")


@pytest.fixture
def folder(tmp_path):
    return write_outputs(tmp_path / "set", MODELS, prompts=70, text=True)


@pytest.mark.parametrize("goal", [{}, {"top": 1}], ids=str)
def test_a_broken_run_resumed_ends_as_a_clean_one_at_any_speed(folder, tmp_path, goal):
    clean = arena.run(folder, judge=FakeJudge(), db=tmp_path / "clean.duckdb", **goal)

    def go_down(*_):
        if len(dying.calls) > 0.7 * clean.calls:
            raise JudgeError("down")

    dying, db = FakeJudge(fails=go_down, delay=0.002), tmp_path / "broken.duckdb"
    with pytest.raises(JudgeError):
        arena.run(folder, judge=dying, db=db, **goal)
    resumed = arena.run(folder, judge=FakeJudge(delay=0.001), db=db, **goal)
    assert 0 < resumed.calls < clean.calls / 2
    assert resumed.models == clean.models
    assert resumed.settings["stop"] == clean.settings["stop"]


def test_a_repeat_is_free_and_a_newcomer_pays_for_itself_alone(folder, tmp_path):
    options = {"db": tmp_path / "arena.duckdb", "top": 1}
    assert arena.run(folder, judge=FakeJudge(), **options).calls
    assert not arena.run(folder, judge=FakeJudge(), **options).calls
    write_model(folder, "new", 250, 70, text=True)
    board = arena.run(folder, judge=(judge := FakeJudge()), **options)
    assert all("new" in call for call in judge.calls)
    assert 0 < board.calls <= 8 * 70
    assert (board.models[0].model, board.models[0].rank_high) == ("new", 1)


def test_the_command_says_why_it_stopped(folder, tmp_path, command):
    scores = [
        f"{file.stem},{file.parent.name},{file.read_text()}" for file in folder.glob("outputs/*/*")
    ]
    (tmp_path / "scores.csv").write_text("\n".join(["prompt_id,model,score", *scores]))
    judge = ("--judge", "scores:scores.csv#score")
    done = command("run", folder, *judge, "--top", "2", "--json")
    assert [row["rank_high"] <= 2 for row in json.loads(done.stdout)["models"][:2]] == [True, True]
    done = command("run", folder, *judge, "--precision", "20")
    assert done.returncode == 0
    assert "The prompts are the limit" in " ".join(done.stdout.split())
