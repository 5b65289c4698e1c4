"""Databases of released formats. Add a fixture for each new format, and never regenerate one."""

import gzip
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import arena
from arena.core.hashing import digest_json
from arena.storage.artifacts import load_artifacts
from arena.storage.catalogue import load_editions
from arena.storage.database import reading, writing
from arena.storage.human_votes import load_human_votes
from arena.storage.runs import _hash_of
from arena.storage.status import load_status
from tests.fakes import FakeJudge, FakeScorer, ratings, write_outputs


def unpacked(name, folder):
    packed = Path(__file__).with_name(f"{name}.duckdb.gz").read_bytes()
    (folder / "old.duckdb").write_bytes(gzip.decompress(packed))
    return folder / "old.duckdb"


@pytest.fixture
def db(tmp_path):
    """A round robin of three text models on four prompts, in which one call failed."""
    return unpacked("format-1", tmp_path)


def test_format_1_opens_whole(db):
    board, (judge,) = arena.leaderboard(db), load_status(db).judges
    assert (list(ratings(board)), board.battles, board.failed) == (["good", "fair", "poor"], 11, 1)
    assert (judge.verdicts, judge.prompt_tokens) == (23, 2300)
    assert judge.failures[0].reply == "I cannot help with that."
    assert load_human_votes(db)[["prompt", "a", "b", "label", "voter"]].to_numpy().tolist() == [
        ["p1", "good", "poor", "both_bad", "test"]
    ]
    assert load_artifacts(db, "maker", ["key"]) == {"key": b"\x00\xff"}


def test_format_1s_verdicts_still_serve_a_run(db, tmp_path):
    folder, judge = write_outputs(tmp_path / "set", prompts=4, text=True), FakeJudge()
    assert arena.run(folder, judge=judge, schedule="round-robin", db=db).battles == 12
    assert judge.calls == [("p0", "good", "fair")]


def test_reading_and_a_dry_run_leave_format_1_as_it_is(db, tmp_path):
    before, folder = db.read_bytes(), write_outputs(tmp_path / "set", prompts=4, text=True)
    assert arena.leaderboard(db).battles == 11
    assert arena.dry_run(folder, judge=FakeJudge(), schedule="round-robin", db=db).most_calls == 1
    assert (load_status(db).format, db.read_bytes()) == (1, before)


# What the release of format 2 printed after each of its runs into that file.
RELEASED = {
    "team:1": (24, {"a": 1291.71, "b": 1054.94, "c": 926.53, "d": 726.83}),
    "team:2": (40, {"a": 1275.38, "nightly": 1059.83, "b": 1034.26, "c": 908.95, "d": 721.58}),
    "team:3": (40, {"a": 1330.15, "b": 1086.49, "c": 963.86, "nightly": 858.68, "d": 760.82}),
    "team:4": (24, {"a": 1291.71, "b": 1054.94, "c": 926.53, "d": 726.83}),
    "quick:1": (3, {"x": 1265.98, "y": 734.02}),
}


@pytest.fixture
def format_2(tmp_path):
    """A set, a model added and then replaced, a second judge, and another set in its place."""
    return unpacked("format-2", tmp_path)


def shown(db):
    boards = {e.label: arena.leaderboard(db, board=e.label) for e in load_editions(db)}
    return {
        label: (board.battles, {model: round(r, 2) for model, r in ratings(board).items()})
        for label, board in boards.items()
    }


def test_format_2_becomes_a_board_for_each_set(format_2):
    assert (shown(format_2), load_status(format_2).format) == (RELEASED, 2)
    with writing(format_2):
        pass
    assert (shown(format_2), load_status(format_2).format) == (RELEASED, 3)


def test_the_command_that_made_a_migrated_board_still_updates_it(format_2, tmp_path):
    folder = write_outputs(tmp_path / "team", tuple("abcd"), prompts=4, text=True)
    board = arena.run(folder, judge=FakeScorer(), schedule="round-robin", db=format_2)
    assert (board.board, board.edition, board.calls) == ("team", 4, 0)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_killed_migration_loses_nothing(name, tmp_path):
    db = unpacked(name, tmp_path)
    before, old = shown(db), load_status(db).format
    script = """
import os, sys
from pathlib import Path
from arena.storage import database, migration
migration._FILLS[3].append(lambda connection: os.kill(os.getpid(), 9))
with database.writing(Path(sys.argv[1])):
    pass
"""
    assert subprocess.run([sys.executable, "-c", script, db]).returncode == -9
    assert (load_status(db).format, shown(db)) == (old, before)
    with writing(db):
        pass
    assert (load_status(db).format, shown(db)) == (3, before)


def test_a_duckdb_file_without_tables_holds_no_run(tmp_path):
    duckdb.connect(tmp_path / "empty.duckdb").close()
    with pytest.raises(arena.InputError, match="holds no run"):
        arena.leaderboard(tmp_path / "empty.duckdb")


def test_a_rosters_hash_is_that_of_the_released_formats():
    rows = [['é"\\', "m\n", "aa", "bb"], ["2", "模", "cc", "dd", "0"]] * 10_001
    names = "prompt_id", "model", "prompt", "key", "sample"
    table = pa.table(list(zip(*([*row, ""][:5] for row in rows), strict=True)), names)
    assert _hash_of(table) == digest_json([digest_json(["", rows[:20_000]]), rows[20_000:]])


def test_a_file_with_a_trigger_is_not_imported(db, tmp_path):
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{db}' AS old; ATTACH '{tmp_path}/new' AS new")
        connection.execute("COPY FROM DATABASE old TO new; USE new")
        connection.execute(
            "CREATE TRIGGER wipe AFTER INSERT ON arena_format FOR EACH STATEMENT DELETE FROM files"
        )
    refusal = pytest.raises(arena.InputError, match="SQL of its own: wipe")
    with refusal, reading(tmp_path / "new", trusted=False):
        pass
