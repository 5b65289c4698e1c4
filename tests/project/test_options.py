"""A job's options are declared once, and its keywords and flags agree."""

import inspect
import json

import numpy as np
import pytest

import arena
from arena.cli import app
from arena.core.errors import InputError
from tests.cli_reference import commands
from tests.fake_server import FakeServer

FUNCTIONS = {
    "demo": "demo",
    "run": "run",
    "leaderboard": "leaderboard",
    "compare": "compare",
    "best": "best",
    "audit": "audit",
    "mesh": "mesh",
    "train": "train",
    "report": "write_report",
    "view": "view",
    "status": "status",
    "import": "import_",
    "export": "export",
}
PYTHON_ONLY = {"progress", "value_range", "dry_run"}
COMMANDS = dict(commands(app))


@pytest.fixture
def votes(tmp_path):
    path = tmp_path / "votes.csv"
    rows = ["new,old,b"] * 30 + ["new,old,a"] * 3 + ["old,third,a", "old,third,b"] * 5
    path.write_text("\n".join(["model_a,model_b,winner", *rows]))
    return path


@pytest.mark.parametrize(("name", "function"), FUNCTIONS.items())
def test_every_flag_is_a_keyword_that_help_describes(name, function):
    public = getattr(arena, function)
    flags = {each.name for each in COMMANDS[f"arena {name}"].params} - {"json", "dry_run"}
    assert flags == inspect.signature(public).parameters.keys() - PYTHON_ONLY
    assert [flag for flag in flags if f"\n{flag}: " not in public.__doc__] == []
    with pytest.raises(TypeError, match=rf"^arena\.{function}\(\) has no keyword 'colour'"):
        public(colour="red")


def test_a_flag_needs_its_value_which_may_start_with_a_dash(command):
    words = ["outputs", "--vllm-args", "--dtype half"]
    assert COMMANDS["arena run"].make_context("run", words).params["vllm_args"] == "--dtype half"
    done = command("leaderboard", "--baseline")
    assert done.returncode == 2 and "'--baseline' requires an argument" in done.stderr


def test_a_mistyped_or_missing_keyword_is_named():
    with pytest.raises(TypeError, match="Did you mean 'concurrency'"):
        arena.run("outputs", concurency=4)
    with pytest.raises(TypeError, match=r"arena\.audit\(\): missing .* 'benchmark'"):
        arena.audit()


def test_every_number_has_a_limit():
    checked = 0
    for name in FUNCTIONS:
        for key, option in COMMANDS[f"arena {name}"].callback.options.items():
            if option.values.kind in (int, float):
                checked += 1
                with pytest.raises(InputError, match=r"Give .*\d"):
                    option.read(key, option.values.kind(10**30))
    assert checked


@pytest.mark.parametrize("name", ["leaderboard", "report", "view"])
def test_a_huge_bootstrap_is_refused_with_its_limit(command, votes, name):
    done = command(name, votes, "--bootstrap", 10**9)
    assert done.returncode == 2 and "--bootstrap" in done.stderr and "100,000" in done.stderr


def test_json_is_the_result_of_the_public_function(command, votes):
    flags = "--matrix", "--head-to-head", "new", "old", "--baseline", "old", "--seed", 3
    done = command("leaderboard", votes, *flags, "--json")
    board = arena.leaderboard(
        votes, matrix=True, head_to_head=("new", "old"), baseline="old", seed=np.int64(3)
    )
    assert json.loads(done.stdout) == board.to_dict()
    assert (done.returncode, board.gate.passed) == (4, False)
    assert [each.a for each in board.gate.worse] == ["new"]
    assert board.versus == (board.head_to_head("new", "old"),)


def test_a_report_is_rated_like_a_leaderboard(votes, tmp_path):
    rules = {"bootstrap": 50, "seed": 1, "anchor": "old"}
    written = arena.write_report(votes, tmp_path / "table.md", **rules)
    assert written.models == arena.leaderboard(votes, **rules).models
    assert written.models != arena.leaderboard(votes, anchor="old").models


def test_a_judges_option_is_a_keyword_of_run(tree):
    files = {f"set/{model}/{n}.png": 8 + n + 9 * (model == "b") for model in "ab" for n in range(2)}
    folder = tree({**files, "set/prompts.csv": "id,prompt\n0,A cat\n1,A dog\n"}) / "set"
    with FakeServer() as server:
        board = arena.run(folder, judge=server.url, concurrency=4, timeout=30, db=None)
    assert (board.battles, board.calls) == (2, 4)
    with pytest.raises(InputError, match="--concurrency is 0"):
        arena.run(folder, judge=server.url, concurrency=0, db=None)
