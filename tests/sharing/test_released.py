"""Bundles and shards that released versions wrote. They must import whole, for good.

`released.tar.xz` was made by those versions and is never made again. Its `boards.json` has what
they showed for each file, and `set/` the outputs behind the databases and the owner's bundle.
"""

import json
import tarfile
from pathlib import Path

import pytest

import arena
from arena.storage.catalogue import load_boards, load_rankings
from arena.storage.database import reading
from tests.fakes import FakeJudge, ratings, write_model

BUNDLES = ("owner", "criteria", "panel", "two-sets", "samples", "genarena")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("released.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def shown_then(old, name):
    return json.loads((old / "boards.json").read_text())[name]


def join(db, tmp_path):
    write_model(tmp_path / "own", "newcomer", 150, 8)
    own = tmp_path / "own/outputs/newcomer"
    return arena.run(own, judge=FakeJudge(), db=db, add=True, schedule="ring")


@pytest.mark.parametrize("name", [*(f"{kind}.zip" for kind in BUNDLES), "format-1-left.duckdb"])
def test_every_ranking_arrives(old, db, name):
    before = (old / name).read_bytes()
    arena.import_(old / name, db=db)
    boards = load_boards(db)
    homes = {r.fingerprint: each.board for each in boards for r in load_rankings(db, each.board)}
    for then in shown_then(old, name):
        now = arena.leaderboard(db, board=homes[then["judge"]], judge=then["judge"])
        assert (now.battles, now.failed) == (then["battles"], then["failed"])
        assert ratings(now) == pytest.approx(then["ratings"])
        assert then["criteria"].items() <= {(n, c.battles) for n, c in now.criteria.items()}
    again = arena.import_(old / name, db=db)
    assert not any(each.new or each.new_verdicts for each in again.imported)
    assert again.new_votes == 0
    assert (load_boards(db), (old / name).read_bytes()) == (boards, before)


def test_a_bundles_votes_and_pictures_arrive(old, db, tmp_path):
    done = arena.import_(old / "owner.zip", db=db)
    with reading(db) as connection:
        ((pictures,),) = connection.execute("SELECT count(*) FROM files").fetchall()
    assert (done.new_votes, pictures) == (1, 40)
    assert len(join(db, tmp_path).models) == 6


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_shards_are_one_run(old, db, order):
    arena.import_([old / f"shard-{number}.duckdb" for number in order], db=db)
    (edition,) = load_boards(db)
    board = arena.leaderboard(db)
    assert (edition.number, board.battles) == (1, 40)
    again = arena.run(old / "set", judge=FakeJudge(), db=db, schedule="ring")
    assert (again.calls, ratings(again), again.notes) == (0, ratings(board), board.notes)


def test_databases_of_format_1_join_one_board(old, db):
    names = "format-1-left.duckdb", "format-1-right.duckdb"
    arena.import_([old / name for name in names], db=db, board="all")
    board = arena.leaderboard(db, board="all")
    assert list(ratings(board)) == ["best", "good", "fair", "poor", "worst"]
    assert board.battles == sum(shown_then(old, name)[0]["battles"] for name in names)


@pytest.mark.parametrize("written", ["then", "now"])
def test_a_second_edition_updates_a_bundle_of_format_2(old, db, tmp_path, written):
    arena.import_(old / "owner.zip", db=db)
    join(db, tmp_path)
    second = old / "owner-again.zip"
    if written == "now":
        (owner := tmp_path / "owner.duckdb").write_bytes((old / "owner.duckdb").read_bytes())
        # The database names the place where the set lay then.
        arena.run(old / "set", judge=FakeJudge(), db=owner, schedule="ring")
        write_model(tmp_path / "new", "worst", 250, 8)
        update = tmp_path / "new/outputs/worst"
        arena.run(update, judge=FakeJudge(), db=owner, add=True, schedule="ring")
        arena.export(owner, second := tmp_path / "second.zip")
    for bundle in (second, old / "owner.zip"):
        arena.import_(bundle, db=db)
        order = list(ratings(arena.leaderboard(db)))
        assert (order[0], len(order), len(load_boards(db))) == ("worst", 6, 1)
