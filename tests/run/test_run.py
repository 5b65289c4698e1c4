import asyncio
import shutil

import numpy as np
import pytest
from PIL import Image

import arena
from arena.core.tasks import wait_for
from arena.core.verdicts import Verdict
from arena.jobs.run import dry_run
from arena.judges.runner import Runner
from arena.storage.battles import load_evidence
from arena.storage.status import load_status
from tests.fakes import FakeJudge, FakeScorer, ratings, write_model, write_outputs
from tests.run.conftest import MODELS

RING_CALLS = 8 * 5 * 2


def rules(schedule):
    return {"schedule": schedule, "baseline": "fair" if schedule == "baseline" else None}


def test_a_run_finds_the_true_order_and_the_position_bias(run):
    board = run(FakeJudge(bias=0.7))
    assert tuple(ratings(board)) == MODELS
    assert (board.battles, board.calls, board.failed) == (40, RING_CALLS, 0)
    assert board.health.position_bias == pytest.approx(0.7)
    assert board.health.prompt_tokens == 100 * RING_CALLS


@pytest.mark.parametrize("schedule", ["ring", "knockout"])
def test_a_repeat_is_free_and_a_new_model_pays_only_for_itself(run, folder, schedule):
    first, again = run(**rules(schedule)), run(**rules(schedule))
    assert first.calls > 0 == again.calls
    assert ratings(again) == ratings(first)
    assert again.settings["stop"] == first.settings["stop"]
    write_model(folder, "newcomer", 150, prompts=8)
    judge = FakeJudge()
    assert "newcomer" in ratings(run(judge, **rules(schedule)))
    assert all("newcomer" in call for call in judge.calls)


def test_a_rerun_reads_no_unchanged_file(run, monkeypatch):
    run()
    monkeypatch.setattr("arena.core.media_files.media_from_file", pytest.fail)
    assert run().battles == 40


def test_a_changed_output_is_judged_again(run, folder):
    before = run()
    file = folder / "outputs/best/p3.png"
    original = file.read_bytes()
    Image.new("RGB", (32, 32)).save(file)
    judge = FakeJudge()
    after = run(judge)
    assert judge.calls
    assert all(prompt == "p3" and "best" in models for prompt, *models in judge.calls)
    assert ratings(after)["best"] < ratings(before)["best"]
    file.write_bytes(original)
    restored = run()
    assert (restored.calls, ratings(restored)) == (0, ratings(before))


def test_a_changed_prompt_is_judged_again(run, folder):
    run()
    prompts = folder / "prompts.jsonl"
    prompts.write_text(prompts.read_text().replace("scene 2", "another scene"))
    judge = FakeJudge()
    assert run(judge).battles == 40
    assert [call[0] for call in judge.calls] == ["p2"] * 10


def test_two_judges_are_never_pooled(run, db):
    soft, hard = run(FakeJudge("one")), run(FakeJudge("other", soft=False))
    assert (hard.calls, hard.battles) == (RING_CALLS, 40)
    assert ratings(arena.leaderboard(db)) == ratings(hard) != ratings(soft)
    assert ratings(arena.leaderboard(db, judge="one")) == ratings(soft)
    assert any("one (" in note for note in hard.notes)
    with pytest.raises(arena.InputError, match=r"other.*one"):
        load_evidence(db, judge="third")


def test_a_renamed_model_costs_nothing(run, folder):
    before = run()
    (folder / "outputs/best").rename(folder / "outputs/zenith")
    after = run()
    assert (after.calls, after.battles) == (0, 40)
    assert ratings(after)["zenith"] == pytest.approx(ratings(before)["best"])


def test_an_absent_model_keeps_its_verdicts(run, folder, caplog):
    before = run(schedule="round-robin")
    away = shutil.move(folder / "outputs/fair", folder.parent)
    without = run(schedule="round-robin")
    assert without.calls == 0
    assert "fair" not in ratings(without)
    assert "stay in set:1: fair" in caplog.text
    shutil.move(away, folder / "outputs")
    back = run(schedule="round-robin")
    assert (back.calls, ratings(back)) == (0, ratings(before))


def test_one_failed_order_is_no_battle_and_only_it_is_retried(run, db, tmp_path):
    flaky = FakeJudge(fails=lambda prompt, first, second: first.model == "good")
    broken = run(flaky)
    assert (broken.failed, broken.battles) == (16, 24)
    (status,) = load_status(db).judges
    assert (status.verdicts, status.failed_calls) == (RING_CALLS - 16, 16)
    assert status.failures[0].reply == "I cannot help with that."
    healthy = FakeJudge()
    mended = run(healthy)
    assert sorted(healthy.calls) == sorted(call for call in flaky.calls if call[1] == "good")
    assert ratings(mended) == ratings(run(db=tmp_path / "clean.duckdb"))
    assert mended.failed == load_status(db).judges[0].failed_calls == 0


def test_a_judge_that_only_fails_gives_no_ranking(run, tmp_path):
    with pytest.raises(arena.JudgeError, match=r"No battle.*names no winner"):
        run(FakeJudge(fails=lambda *_: True))
    large, judge = write_outputs(tmp_path / "large", prompts=200, text=True), FakeJudge()
    judge.fails = lambda *_: True
    with pytest.raises(arena.JudgeError, match="so the run stopped"):
        arena.run(large, judge=judge, schedule="ring", db=tmp_path / "large.duckdb")
    assert len(judge.calls) < 300


@pytest.mark.parametrize("schedule", ["ring", "swiss"])
def test_after_the_judge_goes_down_the_next_run_ends_as_a_clean_one(run, db, tmp_path, schedule):
    def down(*_):
        if len(dying.calls) > 50:
            raise arena.JudgeError("Nothing is listening.")

    dying = FakeJudge(fails=down, delay=0.002)
    with pytest.raises(arena.JudgeError, match="listening"):
        run(dying, schedule=schedule)
    kept = load_status(db).judges[0].verdicts
    resumed, clean = run(schedule=schedule), run(schedule=schedule, db=tmp_path / "clean.duckdb")
    assert 0 < kept == clean.calls - resumed.calls
    assert ratings(resumed) == ratings(clean)


def test_identical_outputs_tie_without_a_call(tmp_path, db):
    folder = write_outputs(tmp_path / "twins", ["one"])
    shutil.copytree(folder / "outputs/one", folder / "outputs/other")
    board = arena.run(folder, judge=FakeJudge(), db=db)
    assert (board.calls, board.battles) == (0, 6)
    assert list(ratings(board).values()) == pytest.approx([1000, 1000])


def test_a_corrupt_output_is_named_and_left_out(run, folder, caplog):
    (folder / "outputs/poor/p1.png").write_bytes(b"not a picture")
    board = run()
    assert (board.battles, board.failed) == (39, 0)
    assert "p1.png" in caplog.text


def test_a_file_that_changes_during_a_run_is_a_failure(tmp_path, db):
    folder = write_outputs(tmp_path / "moving", ["changing", "steady"], prompts=3)

    def overwrite(*_):
        Image.new("RGB", (8, 8), "red").save(folder / "outputs/changing/p2.png")

    assert arena.run(folder, judge=FakeJudge(fails=overwrite), db=db).failed == 1
    assert "changed" in load_status(db).judges[0].failures[0].cause
    mended = arena.run(folder, judge=FakeJudge(), db=db)
    assert (mended.calls, mended.failed, mended.battles) == (2, 0, 3)


@pytest.mark.parametrize("schedule", ["round-robin", "adaptive"])
def test_the_budget_holds_and_can_be_raised(run, schedule):
    assert run(schedule=schedule, budget=31).calls == 30
    assert run(schedule=schedule, budget=31).calls == 0
    raised = run(schedule=schedule, budget=50)
    assert (raised.calls, raised.battles) == (20, 25)
    assert raised.settings["stop"]["reason"] == "budget"


def test_more_votes_cost_only_the_new_ones(run):
    run()
    assert run(votes=3).calls == 2 * RING_CALLS
    assert run(votes=2).calls == 0


def test_votes_without_sampling_get_a_warning(run, caplog):
    judge = FakeJudge()
    judge.settings["temperature"] = 0.0
    run(judge, votes=2)
    assert "every vote is the same" in caplog.text


def test_a_pointwise_judge_is_paid_by_the_output(run, tmp_path):
    board = run(FakeScorer(), schedule="adaptive")
    assert (board.calls, board.battles, tuple(ratings(board))) == (40, 80, MODELS)
    capped = run(FakeScorer(), schedule="adaptive", budget=17, db=tmp_path / "capped.duckdb")
    assert (capped.calls, capped.battles, capped.settings["stop"]["reason"]) == (15, 30, "budget")


@pytest.mark.parametrize("soft", [True, False])
@pytest.mark.parametrize("kind", [FakeJudge, FakeScorer])
def test_stored_battles_equal_the_referees(tmp_path, db, kind, soft):
    folder = write_outputs(tmp_path / "close", list("abcdefg"), prompts=3, text=True)
    arena.run(folder, judge=kind(soft=soft), schedule="round-robin", votes=2, db=db)
    stored = load_evidence(db).battles

    async def replay(row):
        a, b = (folder / f"outputs/{model}/{row.prompt}.txt" for model in (row.a, row.b))
        outputs = arena.Output((a.read_text(),)), arena.Output((b.read_text(),))
        async with Runner(kind(soft=soft), votes=2) as runner:
            battle = await (await runner.referee("text")).battle(arena.Prompt(("x",)), *outputs)
        return battle.share, battle.margin

    expected = [wait_for(replay(row)) for row in stored.itertuples()]
    np.testing.assert_allclose(stored[["share", "margin"]], expected)


def test_the_tie_rule_can_change_without_a_call(run, db):
    run(FakeJudge(bias=50))
    assert set(load_evidence(db, ties="both-orders").battles["share"]) == {0.5}
    assert load_evidence(db).battles["share"].nunique() > 10


@pytest.mark.parametrize("schedule", ["round-robin", "baseline", "swiss", "adaptive"])
def test_a_dry_run_foretells_the_calls_and_writes_nothing(run, folder, db, schedule):
    judge = FakeJudge()
    plan = dry_run(folder, judge=judge, db=db, **rules(schedule))
    assert not db.exists()
    assert not judge.calls
    assert plan.least_calls <= run(**rules(schedule)).calls <= plan.most_calls
    if schedule in ("ring", "round-robin", "baseline"):
        assert plan.least_calls == plan.most_calls
    assert dry_run(folder, judge=judge, db=db, **rules(schedule)).most_calls == 0


def test_a_bad_setting_leaves_the_last_ranking_alone(run, db):
    before = run()
    for options, message in [
        ({"schedule": "ladder"}, "ladder"),
        ({"budget": -1}, "budget is -1"),
        ({"votes": 0}, "votes is 0"),
        ({"precision": 0}, "precision is 0"),
        ({"schedule": "baseline", "baseline": "nobody"}, "nobody"),
        ({"rubric": "edit"}, "load_judge"),
        ({"criteria": True}, "load_judge"),
        ({"max_cost": 1}, "needs a price"),
    ]:
        with pytest.raises(arena.InputError, match=message):
            run(**options)
    assert arena.leaderboard(db).to_dict() == {**before.to_dict(), "calls": 0}


def test_numpys_numbers_are_numbers(run):
    plain = run(schedule="adaptive", seed=1, budget=40, precision=50.0)
    again = run(
        schedule="adaptive", seed=np.int64(1), budget=np.int32(40), precision=np.float32(50)
    )
    assert (plain.calls, again.calls, ratings(again)) == (40, 0, ratings(plain))


def test_without_a_database_nothing_is_kept(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(db=None).calls == run(db=None).calls == RING_CALLS
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_a_users_own_judge_works_inside_a_running_loop(folder, db):
    class ByName:
        fingerprint = "by name"

        async def compare(self, prompt, first, second):
            return Verdict(1 if first.model < second.model else -1, soft=False)

    async def notebook():
        blocking = arena.run(folder, judge=ByName(), db=db)
        return blocking, await arena.run_async(folder, judge=ByName(), db=db)

    blocking, awaited = asyncio.run(notebook())
    assert list(ratings(blocking)) == list(ratings(awaited)) == sorted(MODELS)


def test_a_verdict_that_is_not_a_number_is_a_failure(run):
    class Unstable(FakeJudge):
        async def compare(self, prompt, first, second):
            if prompt.id == "p0":
                return Verdict(float("nan"), reply="cut inside an emoji \ud83d")
            return await super().compare(prompt, first, second)

    assert run(Unstable()).failed == 5
