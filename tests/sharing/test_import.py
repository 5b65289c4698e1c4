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
from arena.core.findings import Finding
from arena.core.hashing import digest_bytes
from arena.jobs.export import export
from arena.jobs.importing import import_
from arena.storage.artifacts import load_artifacts, save_artifacts
from arena.storage.battles import load_evidence
from arena.storage.catalogue import load_boards, load_editions
from arena.storage.findings import save_findings
from arena.storage.human_votes import load_human_votes, load_votes_by, undo_human_vote
from arena.storage.merge import TABLES
from tests.fakes import FakeJudge, ratings, write_model, write_outputs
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
    assert (done.battles, done.board, done.edition) == (whole.battles, "set", 1)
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
            rows(db, set(TABLES) - {"matches", "editions", "settled", "artifacts"})
            | {"board": ratings(arena.leaderboard(db))}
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
    with pytest.raises(arena.InputError, match="different content: the model worst"):
        import_([good, clashing], db=db)
    assert rows(db) == before
    import_(clashing, db=db, board="theirs")
    assert next(iter(ratings(arena.leaderboard(db, board="theirs")))) == "worst"
    assert next(iter(ratings(arena.leaderboard(db, board="set")))) == "best"
    replaced = run(db=newer)
    import_(newer, db=db)
    assert ratings(arena.leaderboard(db, board="set")) == pytest.approx(ratings(replaced))


class Reader(FakeJudge):
    """Its keys are not the outputs' digests."""

    def annotation(self, prompt, output):
        return prompt.columns["kind"]


def add(db, home, model, brightness, judge=None):
    write_model(home, model, brightness, 8)
    return arena.run(
        home / "outputs" / model,
        judge=judge or FakeJudge(),
        db=db,
        add=True,
        schedule="ring",
    )


def test_an_old_shard_does_not_bring_back_a_removed_model(run, db, tmp_path):
    first, late = shards(run, tmp_path, 2)
    import_(first, db=db)
    arena.run(db=db, board="set", drop="worst")
    before = load_editions(db)
    for shard in (late, first):
        import_(shard, db=db)
        assert load_editions(db) == before
        assert set(ratings(arena.leaderboard(db))) == {"best", "good", "fair", "poor"}
    assert not load_evidence(db).unfinished
    assert arena.leaderboard(db, board="set:1").battles == 40


def test_unrelated_boards_of_one_name_stay_apart(run, db, tmp_path):
    own = run()
    other = write_outputs(tmp_path / "elsewhere/set", ("worst", "best"), prompts=8)
    paths = [tmp_path / f"{number}.duckdb" for number in (1, 2)]
    for number, path in enumerate(paths, 1):
        arena.run(other, judge=FakeJudge(), db=path, schedule="ring", shard=f"{number}/2")
    for path in paths * 2:
        assert import_(path, db=db).imported[0].board == "set-2"
    assert {edition.label for edition in load_editions(db)} == {"set:1", "set-2:1"}
    assert ratings(arena.leaderboard(db, board="set")) == ratings(own)
    assert list(ratings(arena.leaderboard(db, board="set-2"))) == ["worst", "best"]
    with pytest.raises(arena.InputError, match="several boards"):
        import_(db, db=tmp_path / "new.duckdb", board="one")


@pytest.mark.parametrize("kind", [FakeJudge, Reader])
def test_a_second_edition_updates_the_board_and_keeps_the_joiners_model(
    run, folder, db, tmp_path, kind
):
    joiner, first, second = (tmp_path / name for name in ("joiner.duckdb", "1.zip", "2.zip"))
    run(kind())
    export(db, first)
    import_(first, db=joiner, board="mine")
    joined = add(joiner, tmp_path / "own", "newcomer", 130, kind())
    updated = add(db, folder, "worst", 250, kind())
    export(db, second)

    def battles_of_newcomer(board):
        battles = load_evidence(joiner, board=board).battles
        return {
            pair
            for pair in zip(*map(battles.get, ("prompt", "a", "b")), strict=True)
            if "newcomer" in pair
        }

    kept = {battle for battle in battles_of_newcomer("mine") if "worst" not in battle}
    for bundle in (second, first, second):
        (done,) = import_(bundle, db=joiner).imported
        assert (done.board, done.edition, done.models, done.failed) == ("mine", 3, 6, 0)
        assert done.battles == updated.battles + len(kept)
        assert battles_of_newcomer("mine") == kept
    assert next(iter(ratings(arena.leaderboard(joiner)))) == "worst"
    assert ratings(arena.leaderboard(joiner, board="mine:2")) == ratings(joined)
    export(joiner, tmp_path / "back.zip")
    assert import_(tmp_path / "back.zip", db=db).imported[0].battles == done.battles


def test_an_update_that_the_owner_takes_back_arrives_too(run, folder, db, tmp_path):
    joiner, original = tmp_path / "joiner.duckdb", tmp_path / "original"
    shutil.copytree(folder, original)
    for number, place in enumerate((-1, 0, -1)):
        shutil.copytree(original, folder, dirs_exist_ok=True)
        if place == 0:
            write_model(folder, "worst", 250, 8)
        run()
        export(db, tmp_path / f"{number}.zip")
        import_(tmp_path / f"{number}.zip", db=joiner)
        assert list(ratings(arena.leaderboard(joiner)))[place] == "worst"


def test_new_prompts_and_a_new_judge_arrive(run, folder, db, tmp_path):
    joiner = tmp_path / "joiner.duckdb"
    run()
    import_(db, db=joiner)
    add(joiner, tmp_path / "own", "newcomer", 130)
    write_outputs(folder, list(ratings(arena.leaderboard(db))), prompts=10)
    run(FakeJudge("successor"))
    import_(db, db=joiner)
    evidence = load_evidence(joiner)
    assert (evidence.settings["judge"], len(evidence.prompts)) == ("successor", 10)
    assert evidence.unfinished  # It has not seen the newcomer.
    assert evidence.absent[["model", "state"]].to_numpy().tolist() == [["newcomer", "unasked"]] * 2


def test_findings_travel_and_follow_their_outputs(run, folder, db, tmp_path):
    def found(path):
        findings = arena.leaderboard(path).findings
        return {(f.kind, f.model) for f in findings if f.kind in ("damaged", "audit")}

    (folder / "outputs/poor/p0.png").write_bytes(b"")
    judge = FakeJudge()
    run(judge)
    about_judge = Finding("audit", None, 1, f"See {tmp_path}/audit.json.", undermines=True)
    save_findings(db, [about_judge], judge=judge.fingerprint)
    export(db, tmp_path / "1.zip")
    import_(tmp_path / "1.zip", db=(joiner := tmp_path / "joiner.duckdb"))
    assert found(joiner) == {("damaged", "poor"), ("audit", None)}
    assert len(arena.leaderboard(joiner).findings) == len(arena.leaderboard(db).findings)
    assert tmp_path.name not in repr(rows(joiner, set(TABLES) - {"files"}))
    add(joiner, tmp_path / "own", "copy", 250)
    shutil.copytree(tmp_path / "own/outputs/copy", folder / "outputs/poor", dirs_exist_ok=True)
    run()
    export(db, tmp_path / "2.zip")
    import_(tmp_path / "2.zip", db=joiner)
    assert found(joiner) == {("audit", None)}
    assert "identical" in {finding.kind for finding in arena.leaderboard(joiner).findings}


def test_a_bundle_holds_one_edition_of_one_board(run, folder, db, tmp_path):
    first = run()
    add(db, tmp_path / "own", "secret", 250)
    arena.run(db=db, board="set", drop="secret")
    add(db, tmp_path / "own", "later", 250)
    other = write_outputs(tmp_path / "private", ("hidden", "unseen"))
    arena.run(other, judge=FakeJudge(), db=db, schedule="ring")
    for edition in ("set:1", "set:3"):
        theirs = tmp_path / f"{edition[-1]}.duckdb"
        export(db, theirs.with_suffix(".zip"), board=edition)
        import_(theirs.with_suffix(".zip"), db=theirs)
        assert [each.label for each in load_boards(theirs)] == ["set:1"]
        assert ratings(arena.leaderboard(theirs)) == ratings(first)
        stored = repr(rows(theirs, set(TABLES) - {"files"}))
        assert not any(name in stored for name in ("secret", "later", "hidden"))


def test_an_import_counts_votes(run, db, tmp_path, command):
    run()
    shutil.copy(db, copy := tmp_path / "copy.duckdb")
    vote(copy, "ann"), vote(copy, "bo")
    assert import_(copy, db=db).new_votes == 2
    undo_human_vote(copy, rows(copy, ["human_votes"])["human_votes"][0][0])
    assert "0 votes new, and 1 withdrawn" in command("import", copy, "--db", db).stdout


def test_a_person_has_one_vote_on_a_pair_across_copies_and_bundles(run, db, tmp_path):
    run()
    shutil.copy(db, copy := tmp_path / "copy.duckdb")
    vote(db, "Bo"), vote(copy, "bo"), vote(copy, "BO", "p2")
    assert import_(copy, db=db).new_votes == 1
    assert load_human_votes(db)[["voter", "prompt"]].to_numpy().tolist() == [
        ["Bo", "p1"],
        ["Bo", "p2"],
    ]
    export(db, tmp_path / "arena.zip")
    import_(tmp_path / "arena.zip", db=(theirs := tmp_path / "theirs.duckdb"))
    assert len(load_votes_by(theirs, "Bo")) == 2
    vote(theirs, "Bo"), vote(theirs, "Bo", "p3")
    assert load_human_votes(theirs)["voter"].tolist() == ["Bo"] * 3
    undo_human_vote(db, load_votes_by(db, "bo")["id"][0])
    assert load_human_votes(db)["prompt"].tolist() == ["p2"]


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
    held, note = export(db, tmp_path / "arena.zip").notes
    assert "set:1" in held and "best/p0.png" in note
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
