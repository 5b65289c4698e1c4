import json
import logging

import pytest
from click.testing import CliRunner

from arena.cli import app
from arena.core.errors import InputError
from arena.inputs.layouts.registry import load_dataset
from arena.jobs.demo import synthetic
from tests.fake_server import FakeServer


@pytest.fixture
def few_scenes(monkeypatch):
    monkeypatch.setattr(synthetic, "SCENES", dict(list(synthetic.SCENES.items())[:2]))


def test_the_command_shows_the_ranking_beside_the_truth(cli, tmp_path):
    with FakeServer() as server:
        shown = cli("demo", "--judge", server.url)
        again = cli("demo", "--judge", server.url, "--json")
    assert shown.returncode == 0, shown.stderr
    assert "synthetic" in shown.stderr
    assert "arena view arena-demo/arena.duckdb" in shown.stderr
    result = json.loads(again.stdout)
    assert (result["calls"], result["battles"], result["synthetic"]) == (0, 48, True)
    judged = [row["model"] for row in result["models"]]
    rows = [line.split()[:3] for line in shown.stdout.splitlines()]
    for true, model in enumerate(result["true_order"], 1):
        assert [str(true), str(judged.index(model) + 1), model] in rows

    dataset = load_dataset(tmp_path / "arena-demo", None)
    assert not dataset.problems
    assert len({output.digest for output in dataset.outputs.values()}) == 32


def test_a_tie_or_a_missing_model_is_not_in_order():
    best, second, third, worst = synthetic.MODELS
    assert synthetic.pairs_in_order({best: 4, second: 3, third: 2, worst: 1}) == (6, 6)
    assert synthetic.pairs_in_order({best: 1, second: 2, third: 3, worst: 4}) == (0, 6)
    assert synthetic.pairs_in_order({best: 2, second: 2, third: 1}) == (2, 6)


def test_only_missing_files_are_written(tmp_path, few_scenes):
    synthetic.write_set(tmp_path)
    changed, removed, *_ = sorted(tmp_path.glob("outputs/*/sailboat.png"))
    drawn = removed.read_bytes()
    changed.write_bytes(b"mine")
    removed.unlink()
    synthetic.write_set(tmp_path)
    assert (changed.read_bytes(), removed.read_bytes()) == (b"mine", drawn)


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    for out in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(InputError, match="--out"):
            synthetic.write_set(out)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.real
def test_the_default_judge_finds_the_true_order(tmp_path, few_scenes, monkeypatch):
    logger = logging.getLogger("arena")
    for name in ("handlers", "propagate"):  # The command sets these for good.
        monkeypatch.setattr(logger, name, getattr(logger, name))
    done = CliRunner().invoke(app, ["demo", "--out", str(tmp_path), "--json"])
    assert done.exit_code == 0, done.output
    result = json.loads(done.stdout)
    assert [row["model"] for row in result["models"]] == result["true_order"]
    assert (result["calls"], result["failed"]) == (8, 0)
