"""Broken outputs, from the files to the exit codes of `arena run` and of the check for CI."""

import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import arena
from tests.fake_server import FakeServer
from tests.fakes import write_outputs

GATE = ("leaderboard", "--baseline", "released")
SAMPLES = ("--layout", "{model}/{id}_{sample}.txt")


@pytest.fixture
def run(command):
    """`arena run`, with a judge that prefers the longer text."""
    with FakeServer() as server:
        yield lambda *args: command("run", *args, "--judge", server.url, "--json")


def text(path, length):
    path.parent.mkdir(parents=True, exist_ok=True)
    unique = hashlib.sha1("/".join(path.parts[-2:]).encode()).hexdigest()[:8]
    path.write_text(unique + "!" * max(0, round(length)))


def write_model(home, length, prompts=20):
    for prompt in range(prompts):
        text(home / f"p{prompt}.txt", length + (prompt * length) % 7)


def write_set(folder, prompts=20, **lengths):
    write_outputs(folder, (), prompts)
    for model, length in lengths.items():
        write_model(folder / "outputs" / model, length, prompts)
    return folder / "outputs"


@pytest.fixture
def outputs(tmp_path):
    return write_set(tmp_path / "set", nightly=40, released=10)


def spoil(files, how):
    for path in list(files):
        path.unlink() if how == "no files" else path.write_text("")


def rows_of(done):
    return {row["model"]: row for row in json.loads(done.stdout)["models"]}


@pytest.mark.parametrize(("how", "third"), [("empty files", False), ("no files", True)])
def test_a_model_with_nothing_left_fails_the_run_and_the_gate(run, command, outputs, how, third):
    if third:
        write_model(outputs / "third", 80)
    spoil((outputs / "nightly").iterdir(), how)
    done = run("set")
    board = json.loads(done.stdout)
    assert done.returncode == 3 and board["empty"] == ["nightly"]
    assert "settled" not in board["settings"]["stop"]["message"]
    for args in (["leaderboard"], GATE, [*GATE, "--candidate", "nightly", "--missing", "lose"]):
        done = command(*args)
        assert done.returncode == 3 and "Nothing to rate for nightly" in done.stderr
    assert command("leaderboard", "--baseline", "nightly").returncode == 3
    assert command(*GATE, "--candidate", "nighty").returncode == 2
    if third:
        assert command(*GATE, "--candidate", "third").returncode == 0


@pytest.mark.parametrize(
    ("how", "given"),
    [
        ("empty files", "set"),
        ("no files", "set/outputs/nightly"),
        ("no files", "nightly=set/outputs/nightly third=set/outputs/released"),
    ],
)
def test_yesterdays_outputs_do_not_stand_in_for_todays(run, command, outputs, how, given):
    assert run("set").returncode == command(*GATE, "--candidate", "nightly").returncode == 0
    spoil((outputs / "nightly").iterdir(), how)
    assert run(*given.split(), "--add").returncode == 3
    assert command(*GATE, "--candidate", "nightly").returncode == 3


@pytest.mark.parametrize(("how", "code"), [("empty files", 3), ("no files", 0)])
def test_a_model_cannot_win_by_losing_its_worst_samples(run, command, outputs, how, code):
    rng = np.random.default_rng(0)
    for home in outputs.iterdir():
        spoil(home.iterdir(), "no files")
        for prompt in range(20):
            lengths = np.roll(np.sort(rng.choice(60, 4, replace=False)), prompt)
            for sample, length in enumerate(lengths):
                text(path := home / f"p{prompt}_{sample}.txt", length)
                if home.name == "nightly" and length < lengths.max():
                    spoil([path], how)
    done = run("set", *SAMPLES)
    nightly = rows_of(done)["nightly"]
    assert (nightly["coverage"], nightly["missing"], nightly["rank_high"]) == (0.25, 60, 2)
    assert "settled" not in done.stdout and "The order turns on" in done.stdout
    assert done.returncode == code
    assert command(*GATE).returncode == command(*GATE, "--tolerance", "30").returncode == 3
    assert command(*GATE, "--missing", "lose").returncode == 4


def test_a_damaged_file_that_changes_nothing_fails_nothing(run, command, outputs):
    (outputs / "nightly" / "p3.txt").write_text("")
    done = run("set")
    assert done.returncode == command(*GATE).returncode == 0
    assert rows_of(done)["nightly"]["damaged"] == 1


def test_a_checkpoint_that_equals_its_base_gets_no_advice_to_add_prompts(run, command, outputs):
    shutil.copytree(outputs / "released", outputs / "lora")
    board = json.loads(run("set").stdout)
    assert ("identical", "lora") in {(each["kind"], each["model"]) for each in board["findings"]}
    for more in ((), ("--tolerance", "1")):
        done = command(*GATE, "--candidate", "lora", *more)
        assert done.returncode == 3 and "identical" in done.stderr
        said = (done.stdout + done.stderr).lower()
        assert "times as many" not in said and "more prompts" not in said
    assert command(*GATE, "--candidate", "nightly").returncode == 0


def test_two_folders_called_images_are_two_models(run, outputs, tmp_path):
    run("set")
    for step in (1000, 2000):
        write_model(tmp_path / f"ckpt{step}" / "images", step // 20)
        done = run(f"ckpt{step}/images", "--add")
    assert set(rows_of(done)) == {"nightly", "released", "ckpt1000", "ckpt2000"}


def test_prompts_added_after_a_model_ran_are_not_missing(run, command, outputs, tmp_path):
    run("set")
    write_set(tmp_path / "set", 50, released=10, later=60)
    done = run("set")
    board, nightly = json.loads(done.stdout), rows_of(done)["nightly"]
    assert (nightly["coverage"], nightly["missing"], nightly["unasked"]) == (1, 0, 30)
    assert not board["doubts"] and "nightly was not asked 30" in done.stdout
    assert command(*GATE, "--candidate", "nightly").returncode == 0


@pytest.mark.parametrize("prompts", [6, 8, 12, 20])
@pytest.mark.parametrize("share", [0.02, 1e-3, 1e-7])
def test_a_candidate_that_loses_every_battle_never_passes(prompts, share):
    rows = [(f"p{n}", "new", "old", share * (1 + n % 3)) for n in range(prompts)]
    votes = pd.DataFrame(rows, columns=["prompt_id", "model_a", "model_b", "share"])
    gate = arena.leaderboard(votes, baseline="old").gate
    assert not gate.passed
    assert gate.worse or prompts < 20
