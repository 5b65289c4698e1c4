"""Checkpoints against their base: seed for seed, and through the gate."""

import json
import random

import numpy as np
import pandas as pd
import pytest

import arena
from arena.storage.battles import load_evidence
from benchmarks.training_run import alarms
from tests.fakes import FakeJudge


def samples(models, seeds=(1, 2, 3), prompts=6):
    rng = random.Random(0)
    rows = [
        {"prompt": f"p{n}", "model": model, "seed": seed, "output": str(rng.gauss(0, 1))}
        for model in models
        for n in range(prompts)
        for seed in seeds
    ]
    return pd.DataFrame(rows)


def met(db):
    battles = load_evidence(db).battles
    return battles["sample_a"].astype(int) == battles["sample_b"].astype(int)


@pytest.mark.parametrize("schedule", ["adaptive", "ring", "round-robin", "swiss", "knockout"])
def test_only_equal_seeds_meet(db, schedule):
    outputs = pd.concat([samples("ab"), samples("c", seeds=("01", "03", "04")).tail(15)])
    outputs["output"] = [str(n % 7 + n / 1000) for n in range(len(outputs))]
    board = arena.run(outputs, judge=FakeJudge(), same_seed=True, schedule=schedule, db=db)
    assert met(db).all() and len(board.models) == 3
    assert "equal seeds" in board.method["target"]
    if schedule == "round-robin":
        assert board.battles == 6 * 3 + 2 * 5 * 2


def test_matches_of_the_two_kinds_are_never_mixed_and_a_checkpoint_keeps_the_boards_kind(db):
    options = {"judge": FakeJudge(), "schedule": "round-robin", "db": db, "board": "run"}
    assert arena.run(samples("ab"), **options).battles == 6 * 9
    paired = arena.run(samples("ab"), same_seed=True, **options)
    assert (paired.battles, paired.calls) == (6 * 3, 0)
    assert arena.run(samples("abc").tail(18), add=True, **options).battles == 3 * 6 * 3
    assert met(db).all()


def test_seeds_that_no_other_model_has_are_refused(db):
    outputs = pd.concat([samples("ab"), samples("c", seeds=(7, 8))])
    with pytest.raises(arena.InputError, match=r"those of c \(7, 8\)"):
        arena.run(outputs, judge=FakeJudge(), same_seed=True, db=db)


def test_an_unchanged_model_seldom_raises_an_alarm_in_20_checkpoints():
    held, unheld = alarms(12, prompts=40)
    assert held == 0 < unheld


def votes(prompts, rate):
    won = np.arange(prompts) % 10 < 10 * rate
    sides = {"model_a": "new", "model_b": "old", "winner": np.where(won, "model_a", "model_b")}
    return pd.DataFrame({"prompt": np.arange(prompts), **sides})


def test_the_gate_says_how_many_prompts_would_do_and_they_do(command, tmp_path):
    votes(100, 0.5).to_csv(tmp_path / "votes.csv", index=False)
    done = command("leaderboard", "votes.csv", "--baseline", "old", "--tolerance", 30, "--json")
    needed = json.loads(done.stdout)["too_close_to_tell"][0]["prompts_needed"]
    # A vote's standard error is 347 points, and 2.8 of the mean's must fit into the tolerance.
    assert (done.returncode, needed) == (3, pytest.approx((2.8 * 347 / 30) ** 2, rel=0.15))
    assert f"About {needed:,} prompts would do" in done.stderr and "worse" not in done.stderr
    assert arena.leaderboard(votes(needed, 0.5), baseline="old", tolerance=30).gate.passed


def test_one_check_sees_a_smaller_loss_than_twenty():
    gates = [arena.leaderboard(votes(150, 0.4), baseline="old", checks=n).gate for n in (1, 20)]
    assert [gate.passed for gate in gates] == [False, True]
    assert gates[0].detectable < gates[1].detectable
