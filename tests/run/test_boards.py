"""Boards have a name and a history, and change only when a command is aimed at them."""

import json
import shutil

import pytest

import arena
from arena.storage.battles import load_evidence
from arena.storage.database import writing
from tests.fakes import FakeJudge, FakeScorer, ratings, write_model, write_outputs
from tests.run.conftest import MODELS


def judged(db, outputs=None, judge=None, **options):
    return arena.run(outputs, judge=judge or FakeJudge(), db=db, schedule="ring", **options)


def states(db):
    absent = load_evidence(db).absent
    return absent.groupby(["model", "state"]).size().to_dict()


def test_a_quick_pair_leaves_the_teams_board_alone(run, folder, db, tmp_path, command):
    team = run()
    pair = judged(
        db,
        {name: folder / "outputs" / name for name in MODELS[:2]},
        prompts=folder / "prompts.jsonl",
    )
    assert (team.board, pair.board, arena.leaderboard(db).board) == ("set", *["best+good"] * 2)
    write_model(tmp_path / "far", "new", 250, prompts=8)
    with pytest.raises(arena.InputError, match=r"several boards: best\+good, set"):
        judged(db, tmp_path / "far/outputs/new", add=True)
    grown = judged(db, tmp_path / "far/outputs/new", add=True, board="set")
    assert (grown.edition, tuple(ratings(grown))) == (2, ("new", *MODELS))
    listed = json.loads(command("status", db, "--json").stdout)["boards"]
    assert [(b["name"], b["editions"], len(b["models"])) for b in listed] == [
        ("set", 2, 6),
        ("best+good", 1, 2),
    ]


def test_sets_with_one_name_get_a_board_each_and_a_moved_set_keeps_its_own(db, tmp_path):
    one = write_outputs(tmp_path / "monday/set", prompts=3)
    other = shutil.copytree(one, tmp_path / "tuesday/set")
    names = [judged(db, folder).board for folder in (one, other, one, other)]
    assert names == ["set", "tuesday/set"] * 2
    moved = judged(db, shutil.move(one, tmp_path / "set"))
    assert (moved.board, moved.edition, moved.calls) == ("set", 1, 0)


def test_a_board_lives_for_months_and_every_edition_still_shows(run, folder, db, tmp_path):
    seen = [run(board="team")]
    assert run(board="team").edition == 1
    write_model(tmp_path / "far", "nightly", 180, prompts=8)
    nightly = tmp_path / "far/outputs/nightly"
    seen.append(judged(db, nightly, add=True))
    write_model(tmp_path / "far", "nightly", 40, prompts=8)
    seen.append(judged(db, nightly, add=True, drop="worst"))
    seen.append(arena.run(drop="poor", db=db))
    seen.append(judged(db, judge=FakeScorer(), board="team"))
    assert [board.edition for board in seen] == [1, 2, 3, 4, 5]
    assert (seen[3].calls, seen[3].doubts, seen[4].calls) == (0, (), 32)
    assert tuple(ratings(seen[4])) == ("best", "good", "fair", "nightly")
    for board in seen:
        again = arena.leaderboard(db, board=f"team:{board.edition}")
        assert (ratings(again), again.battles) == (ratings(board), board.battles)


def test_a_renamed_model_keeps_its_old_name_in_the_old_edition(run, folder, db):
    before = run()
    (folder / "outputs/good").rename(folder / "outputs/fine")
    after = run()
    assert (after.calls, after.battles) == (0, before.battles)
    assert ratings(after)["fine"] == pytest.approx(ratings(before)["good"])
    assert ratings(arena.leaderboard(db, board="set:1")) == ratings(before)


def test_a_judge_that_has_not_seen_the_latest_outputs_is_not_shown_for_them(run, folder, db):
    run(FakeJudge("old"))
    run()
    assert arena.leaderboard(db, judge="old").edition == 1
    write_model(folder, "best", 20, prompts=8)
    run()
    with pytest.raises(arena.InputError, match="--board set:1"):
        arena.leaderboard(db, judge="old")
    assert next(iter(ratings(arena.leaderboard(db, judge="old", board="set:1")))) == "best"


def test_a_new_judge_must_see_every_model(run, folder, db):
    run()
    shutil.rmtree(folder / "outputs/poor")
    with pytest.raises(arena.InputError, match=r"files of poor .* --drop"):
        judged(db, judge=FakeJudge("new"), board="set")
    assert len(judged(db, judge=FakeJudge("new"), board="set", drop="poor").models) == 4


def test_a_folder_that_shares_a_models_name_does_not_replace_it(run, db, tmp_path):
    run()
    for home, brightness in (("one", 250), ("other", 20)):
        write_model(tmp_path / home, "ours", brightness, prompts=8)
    judged(db, tmp_path / "one/outputs/ours", add=True)
    with pytest.raises(arena.InputError, match="NAME="):
        judged(db, tmp_path / "other/outputs/ours", add=True)
    replaced = judged(db, {"ours": tmp_path / "other/outputs/ours"}, add=True)
    assert list(ratings(replaced))[-1] == "ours"


def test_prompts_added_after_a_model_ran_were_not_asked(db, tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=4)
    judged(db, folder)
    write_outputs(folder, (), prompts=6)
    write_model(folder, "good", 200, prompts=6)
    write_model(folder, "fair", 130, prompts=5)
    for _ in range(2):
        assert judged(db, folder).edition == 2
        assert states(db) == {("fair", "missing"): 1, ("poor", "unasked"): 2}
    write_model(folder, "poor", 50, prompts=4)
    judged(db, folder)
    assert states(db)["poor", "missing"] == 2


def test_a_model_owes_each_prompt_its_usual_samples(db, tmp_path):
    counts = {"a": [3, 3, 3, 3, 2], "b": [3, 3, 1, 0, 2], "lone": [1, 1, 2, 1, 1]}
    rows = [
        {"prompt": f"p{n}", "model": model, "sample": sample, "output": f"{n}.{sample}{len(model)}"}
        for model, held in counts.items()
        for n, samples in enumerate(held)
        for sample in range(samples)
    ]
    (tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, rows)))
    judged(db, tmp_path / "all.jsonl")
    assert states(db) == {("b", "missing"): 5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name the OUTPUTS"),
        ({"board": "set:1"}, "a name alone"),
        ({"board": "other"}, "The boards are: set"),
        ({"drop": "nobody"}, "--drop names nobody"),
        ({"drop": MODELS[1:]}, "fewer than two"),
        ({"board": "set"}, "own judge, fake"),
    ],
)
def test_a_run_that_is_aimed_amiss_changes_nothing(run, db, options, message):
    run()
    with pytest.raises(arena.InputError, match=message):
        arena.run(db=db, **options)
    assert arena.leaderboard(db).edition == 1


def test_a_repeat_keeps_the_findings_and_does_not_check_again(run, folder, monkeypatch):
    shutil.copytree(folder / "outputs/best", folder / "outputs/copy")
    found = run().findings
    monkeypatch.setattr("arena.jobs.run_store.check_outputs", None)
    assert found and run().findings == found


def test_memos_give_what_deriving_gives_and_never_outlive_it(run, folder, db, monkeypatch):
    def shown():
        return arena.leaderboard(db).to_dict()

    (folder / "outputs/poor/p3.png").unlink()
    failing = FakeJudge(fails=lambda prompt, first, _: (prompt.id, first.model) == ("p0", "best"))
    monkeypatch.setattr("arena.storage.battles.FEWEST_BATTLES", 0)
    run(failing)
    with monkeypatch.context() as patch:
        patch.setattr("arena.storage.battles.standing_matches", None)
        patch.setattr("arena.ranking.rating._fit", None)
        remembered = shown()
    with writing(db) as connection:
        connection.execute("UPDATE verdicts SET log_odds = -log_odds")
    assert shown()["models"][0]["model"] == "worst"
    with writing(db) as connection:
        connection.execute("UPDATE verdicts SET log_odds = -log_odds")
    monkeypatch.setattr("arena.storage.battles.FEWEST_BATTLES", 10**9)
    assert remembered["failed"] and remembered == shown()
