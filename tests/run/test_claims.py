"""A run claims no more than its evidence holds."""

import json
import random
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image

import arena
from arena.core.verdicts import Verdict
from arena.jobs.leaderboard import rank
from arena.storage.battles import load_evidence
from tests.fake_server import FakeServer, completion
from tests.fakes import FakeJudge, FakeScorer, write_outputs


@pytest.fixture
def sixty(tmp_path):
    return write_outputs(tmp_path / "sixty", prompts=60, text=True)


def width(board):
    return board.models[0].high - board.models[0].rating


def test_prompts_copied_under_other_ids_add_no_certainty(tmp_path):
    def copies(count):
        rows = (
            {"id": n, "prompt": f"scene {n % 5}", "model": model, "output": f"{quality}"}
            for n in range(count)
            for model, quality in (("x", n % 5 + 0.25), ("y", 1.5))
        )
        return arena.run(pd.DataFrame(rows), judge=FakeJudge(), precision=60, db=None)

    five, hundred = copies(5), copies(100)
    assert width(hundred) == pytest.approx(width(five), rel=0.1)
    assert (hundred.calls, hundred.settings["stop"]["reason"]) == (10, "prompts")


@pytest.mark.parametrize("options", [{}, {"schedule": "ring"}, {"budget": 400}], ids=str)
def test_models_that_remain_are_judged_as_in_a_fresh_run(tmp_path, db, options):
    models = [f"m{n:02}" for n in range(8)]
    folder = write_outputs(tmp_path / "many", models, prompts=20, text=True)
    arena.run(folder, judge=FakeJudge(), db=db, **options)
    for model in models[2:]:
        shutil.rmtree(folder / "outputs" / model)
    left, fresh = (arena.run(folder, judge=FakeJudge(), db=at, **options) for at in (db, None))
    assert (left.models, left.settings["stop"]) == (fresh.models, fresh.settings["stop"])
    assert 0 < left.calls < fresh.calls


def test_a_model_that_returns_meets_those_that_joined_meanwhile(run, folder):
    worst = shutil.move(folder / "outputs/worst", folder.parent)
    run(schedule="round-robin")
    fair = shutil.move(folder / "outputs/fair", folder.parent)
    shutil.move(worst, folder / "outputs")
    run(schedule="round-robin")
    shutil.move(fair, folder / "outputs")
    assert run(schedule="round-robin").battles == 80


def test_a_healthy_rerun_gives_its_own_stop_reason(sixty, db):
    refuses = FakeJudge(fails=lambda _, first, second: "poor" in (first.model, second.model))
    broken = arena.run(sixty, judge=refuses, db=db)
    assert "failed" in broken.settings["stop"]["message"]
    mended = arena.run(sixty, judge=FakeJudge(), db=db)
    assert (mended.failed, mended.calls, mended.settings["stop"]["reason"]) == (0, 240, "settled")


def test_a_refused_score_is_blamed_on_its_own_model(run, db):
    class Filtered(FakeScorer):
        async def score(self, prompt, output):
            if (prompt.id, output.model) == ("p1", "good"):
                raise arena.VerdictError("The content filter refused it.")
            return await super().score(prompt, output)

    board = run(Filtered(), schedule="round-robin")
    assert {row.model: row.failed for row in board.models if row.failed} == {"good": 4}


def test_a_run_whose_key_expired_passes_no_check(sixty, db, command):
    def expire(*_):
        if len(judge.calls) > 6:
            raise arena.JudgeError("The key has expired.")

    judge = FakeJudge(fails=expire)
    with pytest.raises(arena.JudgeError):
        arena.run(sixty, judge=judge, db=db)
    assert load_evidence(db).unfinished
    assert command("leaderboard", db, "--baseline", "poor").returncode == 3


class Constant(FakeJudge):
    def __init__(self, verdict, pointwise=False):
        super().__init__()
        self.verdict, self.pointwise = verdict, pointwise

    async def compare(self, *shown):
        self.calls.append(shown)
        return self.verdict

    score = compare


@pytest.mark.parametrize(
    "judge",
    [Constant(Verdict(-4.0)), Constant(Verdict(0, soft=False)), Constant(Verdict(2.0), True)],
    ids=["always second", "always a tie", "one score"],
)
def test_a_judge_that_tells_nothing_apart_is_stopped_early(sixty, db, judge):
    with pytest.raises(arena.JudgeError, match="tells nothing apart"):
        arena.run(sixty, judge=judge, db=db)
    assert len(judge.calls) < 60


def test_a_server_that_always_says_a_gets_exit_3_every_time(sixty, command):
    with FakeServer(script=lambda call: completion("A")) as server:
        line = "run", sixty, "--judge", server.url, "--precision", 30
        first, calls = command(*line), server.count
        assert (first.returncode, "tells nothing apart" in first.stderr) == (3, True)
        assert calls < 60
        assert [command(*line).returncode for _ in range(3)] == [3, 3, 3]
    assert command("leaderboard").returncode == 3


def test_a_strong_bias_and_two_equal_models_are_not_blamed_on_the_judge(sixty, db):
    assert arena.run(sixty, judge=FakeJudge(bias=30), db=None).models[0].model == "good"
    twins = pd.DataFrame(
        {"id": n, "prompt": f"scene {n}", "model": model, "output": f"{n}.{digit}"}
        for n in range(40)
        for model, digit in (("x", "01"), ("y", "02"))
    )
    board = arena.run(twins, judge=FakeJudge(soft=False), db=db)
    assert (board.battles, board.calls, board.doubts) == (40, 80 + 8, ())


class Faint(FakeJudge):
    """Always says A. Its log-odds jitter, and follow the outputs by `slope`."""

    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    async def compare(self, prompt, first, second):
        jitter = random.Random(first.text + second.text).gauss(0, 0.002 if self.slope else 0.03)
        return Verdict(6 + self.slope * (float(first.text) - float(second.text)) + jitter)


def test_jitter_is_told_from_a_faint_signal(sixty):
    with pytest.raises(arena.JudgeError, match="tells nothing apart"):
        arena.run(sixty, judge=Faint(0), precision=30, db=None)
    board = arena.run(sixty, judge=Faint(0.01), db=None)
    assert (board.models[0].model, board.calls) == ("good", 360)
    rng = random.Random(0)
    equals = pd.DataFrame(
        {"id": n, "prompt": f"scene {n}", "model": model, "output": f"{rng.gauss()}"}
        for n in range(40)
        for model in "xy"
    )
    assert arena.run(equals, judge=Faint(0.01), db=None).battles == 40


def test_controls_that_were_never_asked_blame_nobody(sixty):
    board = arena.run(sixty, judge=Constant(Verdict(3.0)), budget=48, db=None)
    assert any("ties" in note for note in board.notes) and not board.doubts


def test_one_prompt_with_an_input_does_not_change_the_rubric_unasked(folder, command):
    with FakeServer() as server:
        line = "run", folder, "--judge", server.url, "--schedule", "ring", "--json"
        command(*line)
        Image.new("RGB", (8, 8)).save(folder / "source.png")
        with (folder / "prompts.jsonl").open("a") as prompts:
            prompts.write('{"id": "e", "prompt": "Add a hat", "input_image": "source.png"}\n')
        for model in ("good", "poor"):
            shutil.copy(folder / f"outputs/{model}/p0.png", folder / f"outputs/{model}/e.png")
        refused = command(*line)
        assert (refused.returncode, "--rubric image" in refused.stderr) == (2, True)
        assert server.count == 80
        assert json.loads(command(*line, "--rubric", "image").stdout)["calls"] == 2


def test_intervals_are_wider_after_top(run, db):
    after = run(schedule="adaptive", top=1)
    plain = rank(replace(load_evidence(db), settings={}))
    for wide, narrow in zip(after.models, plain.models, strict=True):
        assert wide.high - wide.low == pytest.approx(1.12 * (narrow.high - narrow.low))
