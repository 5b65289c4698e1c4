"""What the package shows to the outside, and its manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import arena
from tests.cli_reference import reference

ROOT = Path(__file__).parents[2]
HEAVY = ("torch", "duckdb", "PIL", "aiohttp", "matplotlib", "pydantic", "jinja2")
VOTES = {
    "votes.csv": "model_a,model_b,winner\nx,y,a\nx,y,b\n",
    "votes.jsonl": '{"model_a": "x", "model_b": "y", "winner": "tie"}\n' * 2,
}


def printed_and_imported(*args):
    command = [sys.executable, "-X", "importtime", "-m", "arena", *args]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    printed, imported = printed_and_imported("--help")
    assert "leaderboard" in printed and "click" in imported
    assert not imported & {*HEAVY, "pandas", "numpy"}


@pytest.mark.parametrize("name", VOTES)
def test_a_leaderboard_of_votes_imports_only_what_it_uses(tmp_path, name):
    (tmp_path / name).write_text(VOTES[name])
    printed, imported = printed_and_imported("leaderboard", tmp_path / name)
    assert "Bradley-Terry" in printed and "pandas" in imported
    assert not imported & {*HEAVY, "scipy.stats", "scipy.sparse", "arena.inputs.prompts"}


def test_a_name_that_the_terminal_cannot_encode_is_escaped(cli, tmp_path):
    (tmp_path / "v.csv").write_text("model_a,model_b,winner\n\u732b,dog,a\n\u732b,dog,b\n", "utf-8")
    done = cli("leaderboard", "v.csv", env={"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and "\\u732b" in done.stdout


@pytest.mark.parametrize("module", ["triton", "other"])
def test_objects_are_not_frozen_at_exit_where_triton_would_call_them_leaks(module):
    program = f"""
import atexit, gc, sys
atexit.register(lambda: print(gc.get_freeze_count() > 0))
sys.modules[{module!r}], sys.argv[1:] = sys, ["--version"]
import arena.__main__
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split()[-1] == str(module != "triton")


def test_every_public_name_loads_and_is_documented():
    manual = (ROOT / "docs/python.md").read_text()
    assert {"run", "leaderboard"} < set(arena.__all__)
    for name in arena.__all__:
        assert getattr(arena, name).__doc__, name
        assert re.search(rf"\b{name}\b", manual), name


def test_the_command_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text() == reference(), "run `make docs`"
