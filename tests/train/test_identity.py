"""A judge whose weights, revision or precision changed is another judge, and no other is."""

import gzip
import json
import os
import random
import shutil
from pathlib import Path

import duckdb
import pytest

import arena
from arena.core.tasks import wait_for
from arena.judges.backends.local import precision
from arena.judges.runner import Runner, describe
from arena.judges.vlm.judge import VlmJudge
from arena.storage.database import writing
from arena.storage.judges import stored_judges
from tests.fake_server import FakeServer
from tests.tiny_models import write_rubric
from tests.train.pictures import red, write_set

SCORER = """
WEIGHT = float(open("weight.txt").read())
def score(prompt, image):
    return WEIGHT * image.getpixel((0, 0))[0]
"""


@pytest.fixture
def outputs(tmp_path):
    return write_set(tmp_path / "set", 4)


@pytest.fixture
def weigh(tmp_path):
    (tmp_path / "scorer.py").write_text(SCORER)
    return lambda weight: (tmp_path / "weight.txt").write_text(str(weight))


@pytest.fixture
def judges(tmp_path):
    return lambda: stored_judges(tmp_path / "arena.duckdb")


def run(outputs, judge, **options):
    return arena.run(outputs, judge=judge, schedule="round-robin", **options)


def ratings(board):
    return {row.model: row.rating - 1000 for row in board.models}


def settled(judge, **options):
    async def work():
        async with Runner(describe(judge), db="arena.duckdb", **options) as runner:
            return (await runner.referee("image")).judge.fingerprint

    return wait_for(work())


def test_new_weights_at_the_same_path_are_a_new_judge_and_the_old_ones_the_old(outputs, weigh):
    boards = []
    for weight in (1, 1, -1, -1, 1):
        weigh(weight)
        boards.append(run(outputs, "python:scorer.py:score"))
    assert [board.calls for board in boards] == [12, 0, 12, 0, 0]
    assert ratings(boards[2]) == pytest.approx({m: -r for m, r in ratings(boards[0]).items()})
    assert ratings(boards[4]) == pytest.approx(ratings(boards[0]))


def test_a_scorer_is_checked_on_its_stored_scores_alone(outputs, weigh):
    """As in the database of an earlier release, which kept no copies of outputs."""
    weigh(1)
    run(outputs, "python:scorer.py:score")
    with duckdb.connect("arena.duckdb") as connection:
        connection.execute("DELETE FROM artifacts")
    weigh(-1)
    assert run(outputs, "python:scorer.py:score").calls == 12


def test_a_scorer_is_checked_when_the_scored_files_are_gone(outputs, weigh):
    weigh(1)
    first = run(outputs, "python:scorer.py:score").settings["fingerprint"]
    shutil.rmtree(outputs)
    assert settled("python:scorer.py:score") == first
    weigh(2)
    assert settled("python:scorer.py:score") != first


def test_a_panel_pays_again_only_for_the_member_that_changed(outputs, weigh):
    calls = []
    for weight in (1, -1, -1):
        weigh(weight)
        with arena.load_judge(["python:scorer.py:score", red], panel=True) as panel:
            calls.append(run(outputs, panel).calls)
    assert calls == [24, 12, 0]


def test_a_pick_follows_new_weights(outputs, weigh):
    files, picks = sorted(outputs.glob("outputs/*/p0.png")), set()

    def score(prompt, image):
        with open("weight.txt") as file:
            return float(file.read()) * red(prompt, image)

    for weight in (1, -1):
        weigh(weight)
        picks.add(arena.best_of("red", files, judge=score, db="arena.duckdb").index)
    assert len(picks) == 2


@pytest.mark.parametrize(("noise", "drift"), [(0, 1e-4), (1e-4, 0), (20, 0)])
def test_jitter_and_a_scorers_own_noise_make_no_new_judge(outputs, monkeypatch, noise, drift):
    draw = random.Random(0)

    def score(prompt, image):
        return float(os.getenv("WEIGHT")) * red(prompt, image) + draw.gauss(0, noise)

    calls = []
    for weight in (1, 1 + drift, 1 - drift, -1):
        monkeypatch.setenv("WEIGHT", str(weight))
        calls.append(run(outputs, score).calls)
    assert calls == [12, 0, 0, 12]


@pytest.mark.parametrize("kind", ["clip", "local"])
def test_a_hub_models_revision_is_in_the_fingerprint(tiny, outputs, tmp_path, monkeypatch, kind):
    from huggingface_hub import constants
    from safetensors.torch import load_file, save_file

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "hub/models--a--model"
    old, new = "a" * 40, "b" * 40
    for commit in (old, new):
        source = tiny("siglip" if kind == "clip" else "smolvlm")
        folder = shutil.copytree(source, repository / "snapshots" / commit)
    file = folder / "model.safetensors"
    save_file({name: -value for name, value in load_file(file).items()}, file, {"format": "pt"})
    (repository / "refs").mkdir()
    options = {"rubric": write_rubric(tmp_path), "protocol": "pointwise"} if kind == "local" else {}
    calls = []
    for commit in (old, new, old):
        (repository / "refs/main").write_text(commit)
        calls.append(run(outputs, f"{kind}:a/model", **options).calls)
    assert calls == [12, 12, 0]
    with duckdb.connect("arena.duckdb") as connection:
        scores = connection.execute("SELECT sum(log_odds) FROM verdicts GROUP BY judge").fetchall()
    assert scores[0][0] != pytest.approx(scores[1][0])


def test_the_precision_is_in_the_fingerprint(tiny, outputs, tmp_path, monkeypatch, judges):
    options, calls = {"rubric": write_rubric(tmp_path), "protocol": "pointwise"}, []
    for dtype in ("", "float32", "bfloat16"):
        monkeypatch.setenv(precision.VARIABLE, dtype)
        calls.append(run(outputs, f"local:{tiny()}", **options).calls)
    assert calls == [12, 0, 12]
    assert [each["build"]["precision"] for each in judges().values()] == ["bfloat16", "float32"]


def test_a_servers_folder_counts_by_its_content(outputs, tmp_path):
    (tmp_path / "model").mkdir()
    calls = []
    with FakeServer() as server:
        server.cards = [{"id": "judge", "root": str(tmp_path / "model"), "owned_by": "vllm"}]
        for content in ("old", "old", "new"):
            (tmp_path / "model/model.safetensors").write_text(content)
            calls.append(run(outputs, server.url).calls)
    assert calls == [24, 0, 24]


def test_verdicts_without_a_build_are_kept_until_it_changes(outputs, monkeypatch, judges):
    def serve(commit):
        root = f"/hub/models--a--model/snapshots/{commit * 40}"
        server.cards = [{"id": "a/model", "root": root, "owned_by": "vllm"}]

    with FakeServer("a/model") as server:
        serve("a")
        with monkeypatch.context() as as_released:
            as_released.setattr(VlmJudge, "build", lambda self: {})
            run(outputs, server.url)
        before = judges()
        assert settled(server.url, dry=True) in before
        assert judges() == before
        assert (run(outputs, server.url).calls, list(judges())) == (0, list(before))
        serve("b")
        assert run(outputs, server.url).calls == 24


def test_a_key_in_the_extra_body_can_change(outputs, monkeypatch, judges):
    def calls(**body):
        with arena.load_judge(server.url, extra_body=body) as judge:
            return run(outputs, judge).calls

    with FakeServer() as server:
        with monkeypatch.context() as as_released:  # The key was hashed with the rest.
            as_released.setattr("arena.judges.identity.unsigned", lambda body: body)
            assert calls(api_key="old-secret", grammar="x") == 24
        assert calls(api_key="old-secret", grammar="x") == 0
        assert calls(api_key="new-secret", grammar="x") == 0
        assert calls(api_key="new-secret", grammar="y") == 24
    assert "secret" not in json.dumps(judges())


def test_adding_with_new_weights_judges_the_whole_board_again(outputs, weigh, tmp_path):
    new = write_set(tmp_path / "new", 4, seed=1) / "outputs/x"
    weigh(1)
    run(outputs, "python:scorer.py:score")
    weigh(-1)
    added = run({"w": new}, "python:scorer.py:score", add=True)
    shutil.copytree(new, outputs / "outputs/w")
    assert ratings(added) == pytest.approx(ratings(run(outputs, "python:scorer.py:score", db=None)))


def test_a_key_that_an_earlier_release_stored_is_not_shown(tmp_path, command):
    packed = Path(__file__).parents[1] / "storage/format-1.duckdb.gz"
    (tmp_path / "arena.duckdb").write_bytes(gzip.decompress(packed.read_bytes()))
    with duckdb.connect("arena.duckdb") as connection:
        patch = json.dumps({"extra_body": {"api_key": "top-secret", "seed": 4242}})
        connection.execute("UPDATE judges SET settings = json_merge_patch(settings, ?)", [patch])
        connection.execute("UPDATE failures SET cause = 'Bad: top-secret', reply = 'top-secret'")
    for _ in ("as it is", "migrated"):
        shown = command("status", "--json").stdout + command("leaderboard", "--json").stdout
        assert "4242" in shown and "Bad: ***" in shown and "top-secret" not in shown
        with writing(tmp_path / "arena.duckdb"):
            pass
