"""Databases merged, and bundles that others join."""

import gzip
import json
import shutil
from functools import partial
from itertools import permutations
from pathlib import Path
from zipfile import ZipFile

import duckdb
import pandas as pd
import pytest

import arena
from arena.core.hashing import digest_bytes
from arena.jobs.export import export
from arena.jobs.importing import import_
from arena.storage.artifacts import load_artifacts, save_artifacts
from arena.storage.battles import load_evidence
from arena.storage.merge import TABLES
from tests.fakes import FakeJudge, ratings, write_model
from tests.sharing.votes import vote


def rows(db, tables=TABLES):
    with duckdb.connect(db, read_only=True) as connection:
        return {t: connection.execute(f"FROM {t} ORDER BY ALL").fetchall() for t in tables}


def shards(run, tmp_path, count, **options):
    paths = [tmp_path / f"shard-{number}.duckdb" for number in range(1, count + 1)]
    for number, path in enumerate(paths, 1):
        run(db=path, shard=f"{number}/{count}", **options)
    return paths


@pytest.mark.parametrize("schedule", ["ring", "round-robin"])
def test_merged_shards_are_one_run(run, folder, db, tmp_path, schedule):
    for seed, (model, brightness) in enumerate([("best", 190), ("best", 180), ("poor", 90)]):
        write_model(tmp_path / "more", model, brightness, 5)
        shutil.move(tmp_path / "more/outputs" / model, folder / f"outputs/{model}/{seed}")
    for home in (folder / "outputs").iterdir():
        (home / "first").mkdir()
        for image in home.glob("*.png"):
            image.rename(home / "first" / image.name)
    run = partial(run, layout="{model}/{sample}/{id}.png")
    whole = run(db=tmp_path / "whole.duckdb", schedule=schedule)
    first, second = shards(run, tmp_path, 2, schedule=schedule)
    import_(second, db=db)
    assert arena.leaderboard(db).notes != whole.notes
    (done,) = import_(first, db=db).imported
    assert done.battles == whole.battles
    assert arena.leaderboard(db).to_dict()["models"] == whole.to_dict()["models"]
    assert arena.leaderboard(db).notes == whole.notes
    again = run(schedule=schedule)
    assert (again.calls, again.to_dict()["models"]) == (0, whole.to_dict()["models"])


def test_an_adaptive_run_reuses_its_shards(run, db, tmp_path):
    import_(shards(run, tmp_path, 2, schedule="adaptive"), db=db)
    paid = pd.DataFrame(rows(db, ["verdicts"])["verdicts"])
    judge = FakeJudge()
    board = run(judge, schedule="adaptive")
    assert len(rows(db, ["verdicts"])["verdicts"]) == len(paid) + len(judge.calls)
    assert 2 * board.battles >= len(paid) > len(judge.calls)


def test_imports_can_be_repeated_in_any_order_and_change_no_source(run, tmp_path):
    one, other = tmp_path / "one.duckdb", tmp_path / "other.duckdb"
    run(FakeJudge(fails=lambda prompt, *_: prompt.id == "p0"), db=one)
    moody = FakeJudge()
    moody.bias = 2  # The same fingerprint, and other answers.
    run(moody, db=other, seed=1)
    vote(one, "ann"), vote(other, "bo"), save_artifacts(other, "mesh", {"k": b"body"})
    before, merged = [path.read_bytes() for path in (one, other)], []
    for number, order in enumerate(permutations((one, other))):
        db = tmp_path / f"merged-{number}.duckdb"
        notes = [import_(path, db=db).imported[0].notes for path in order]
        assert "answered differently" in notes[1][0]
        merged.append(
            rows(db, set(TABLES) - {"matches"}) | {"board": ratings(arena.leaderboard(db))}
        )
    assert merged[0] == merged[1]
    assert len(merged[0]["human_votes"]) == 2 and merged[0]["failures"]
    assert load_artifacts(db, "mesh", ["k"]) == {"k": b"body"}
    state, (done,) = rows(db), import_([one, other], db=db).imported
    assert (done.new, done.new_verdicts, rows(db)) == (0, 0, state)
    assert [path.read_bytes() for path in (one, other)] == before


def test_a_database_of_the_first_format(tmp_path, db):
    data = gzip.decompress((Path(__file__).parents[1] / "storage/format-1.duckdb.gz").read_bytes())
    (old := tmp_path / "old.duckdb").write_bytes(data)
    import_(old, db=db)
    assert old.read_bytes() == data
    assert ratings(arena.leaderboard(db)) == ratings(arena.leaderboard(old))


def test_one_name_for_two_outputs_stops_the_whole_import(run, folder, db, tmp_path):
    run()
    good, clashing, newer = (tmp_path / f"{name}.duckdb" for name in ("good", "clashing", "newer"))
    run(FakeJudge("another"), db=good)
    shutil.copy(db, newer)
    write_model(folder, "worst", 250, 8)
    run(db=clashing)
    before = rows(db)
    with pytest.raises(arena.InputError, match="different content: the output of worst"):
        import_([good, clashing], db=db)
    assert rows(db) == before
    replaced = run(db=newer)
    import_(newer, db=db)
    assert ratings(arena.leaderboard(db)) == pytest.approx(ratings(replaced))


def test_other_files_are_refused_and_leave_no_database(run, db, tmp_path):
    run(db=(odd := tmp_path / "odd.duckdb"))
    with duckdb.connect(odd) as connection:
        connection.execute("ALTER TABLE failures RENAME TO f; CREATE VIEW failures AS FROM f")
    (votes := tmp_path / "votes.csv").write_text("a,b,winner")
    for path, message in ((odd, "SQL of its own: failures"), (votes, "need no import")):
        with pytest.raises(arena.InputError, match=message):
            import_(path, db=db)
    assert not db.exists()


@pytest.fixture
def bundle(run, db, tmp_path):
    judge = FakeJudge(fails=lambda prompt, first, _: (prompt.id, first.model) == ("p0", "best"))
    judge.settings |= {"model": f"{tmp_path}/my models/vlm", "url": "https://me:pw@private.test/v1"}
    run(judge)
    vote(db, "Ann Smith")
    export(db, tmp_path / "arena.zip")
    judge.fails = None
    return tmp_path / "arena.zip", judge


def test_someone_else_joins_a_bundle(bundle, db, folder, tmp_path, command):
    path, judge = bundle
    board, theirs = arena.leaderboard(db), tmp_path / "elsewhere/theirs.duckdb"
    write_model(tmp_path / "own", "newcomer", 250, 8)
    shutil.rmtree(folder)
    for new in (board.battles + board.failed, 0):
        done = json.loads(command("import", path, "--db", theirs, "--json").stdout)
        assert done["imported"][0]["new"] == new
    assert ratings(arena.leaderboard(theirs)) == ratings(board)
    stored = repr(rows(theirs, set(TABLES) - {"files"}))
    assert "'voter-" in stored and "vlm" in stored
    for secret in (tmp_path.name, "my models", "Ann", "private.test"):
        assert secret not in stored and secret.encode() not in path.read_bytes()
    judge.calls.clear()
    joined = arena.run(
        tmp_path / "own/outputs/newcomer", judge=judge, db=theirs, add=True, schedule="ring"
    )
    assert list(ratings(joined)) == ["newcomer", *ratings(board)]
    assert all("newcomer" in call or call[0] == "p0" for call in judge.calls)


def test_users_text_arrives_unchanged_and_local_paths_do_not(run, folder, db, tmp_path):
    texts = [
        r"\frac{1}{2}\pi",
        "/usr/bin/env python3",
        "/bin/sh",
        r"C:\Windows\a",
        "/a/b/",
        "~/x/y",
    ]
    texts += ["https://example.org/a/b", f"{folder}/references/7.txt"]
    lines = [{"id": f"p{n}", "prompt": t[:20], "answer": t} for n, t in enumerate(texts)]
    (folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, lines)))
    judge = FakeJudge()
    judge.settings["rubric"] = {"text": " or ".join(texts[:-1])}
    run(judge)
    export(db, tmp_path / "arena.zip")
    import_(tmp_path / "arena.zip", db=(theirs := tmp_path / "theirs.duckdb"))
    arrived = load_evidence(theirs)
    assert list(arrived.prompts["answer"]) == [*texts[:-1], "7.txt"]
    assert arrived.settings["judge_settings"] == judge.settings


def test_images_that_are_gone_are_named(run, folder, db, tmp_path):
    run()
    (folder / "outputs/best/p0.png").unlink()
    (note,) = export(db, tmp_path / "arena.zip").notes
    assert "best/p0.png" in note
    assert import_(tmp_path / "arena.zip", db=tmp_path / "theirs.duckdb").imported[0].battles == 40


def altered(members, index, how):
    image = next(name for name in members if name.startswith("media/"))
    name, data = {
        "a changed image": (image, members[image][:-1] + b"?"),
        "an image under another's hash": (image, b"?"),
        "a path outside": ("media/../../escaped.png", b"?"),
        "no image": (f"media/{digest_bytes(b'<script>')}.png", b"<script>"),
        "no table": ("tables/verdicts.parquet", b"?"),
        "another table": ("tables/verdicts.parquet", members["tables/runs.parquet"]),
        "a list of local files": ("tables/files.parquet", members["tables/runs.parquet"]),
    }[how]
    members[name] = data
    if how != "a changed image":
        index["members"][name] = {"size": len(data), "hash": digest_bytes(data)}
    return members | {"arena.json": json.dumps(index)}


def test_a_damaged_bundle_changes_nothing(bundle, tmp_path):
    with ZipFile(bundle[0]) as good:
        members = {name: good.read(name) for name in good.namelist()}
    (home := tmp_path / "home").mkdir()
    for how in (
        "a changed image", "an image under another's hash", "a path outside", "no image",
        "no table", "another table", "a list of local files",
    ):  # fmt: skip
        with ZipFile(bad := tmp_path / "bad.zip", "w") as file:
            for name, data in altered(
                dict(members), json.loads(members["arena.json"]), how
            ).items():
                file.writestr(name, data)
        with pytest.raises(arena.InputError, match=r"bad\.zip is damaged"):
            import_(bad, db=home / "new.duckdb")
        assert [path.name for path in home.iterdir() if path.suffix != ".lock"] == [], how
    assert not list(tmp_path.rglob("escaped.png"))
