"""Databases of released formats. Add a fixture for each new format, and never regenerate one."""

import gzip
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import arena
from arena.storage import schema
from arena.storage.artifacts import load_artifacts
from arena.storage.database import reading, writing
from arena.storage.human_votes import load_human_votes
from arena.storage.merge import TABLES
from arena.storage.status import load_status
from tests.fakes import FakeJudge, ratings, write_outputs


@pytest.fixture
def db(tmp_path):
    """A round robin of three text models on four prompts, in which one call failed."""
    packed = Path(__file__).with_name("format-1.duckdb.gz").read_bytes()
    (tmp_path / "old.duckdb").write_bytes(gzip.decompress(packed))
    return tmp_path / "old.duckdb"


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


def tables(db):
    with reading(db) as connection:
        return {name: connection.execute(f"FROM {name}").df() for name in TABLES}


def test_the_migration_gives_what_reading_showed_and_a_broken_one_changes_nothing(db, monkeypatch):
    before = tables(db)
    with monkeypatch.context() as patch, pytest.raises(duckdb.CatalogException):
        first, second = schema.MIGRATIONS
        patch.setattr(schema, "MIGRATIONS", [first, f"{second} FROM nowhere"])
        with writing(db):
            pass
    assert load_status(db).format == 1
    with writing(db):
        pass
    assert load_status(db).format == 2
    for name, table in tables(db).items():
        pd.testing.assert_frame_equal(table, before[name])


def test_a_duckdb_file_without_tables_holds_no_run(tmp_path):
    duckdb.connect(tmp_path / "empty.duckdb").close()
    with pytest.raises(arena.InputError, match="holds no run"):
        arena.leaderboard(tmp_path / "empty.duckdb")
