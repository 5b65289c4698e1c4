"""Adding models to an arena, and splitting a run over machines."""

import shutil

import pytest

import arena
from arena.matchmaking import adaptive
from tests.fake_server import FakeServer
from tests.fakes import FakeJudge, FakeScorer, ratings, write_model, write_outputs
from tests.run.conftest import MODELS


@pytest.fixture
def new(tmp_path):
    """One model's folder, far from any prompt file."""
    write_model(tmp_path / "far/away", "new", 250, prompts=8)
    return tmp_path / "far/away/outputs/new"


def test_a_new_model_needs_no_prompts_and_pays_only_for_itself(run, db, new):
    before, judge = run(), FakeJudge()
    plan = arena.dry_run(new, judge=judge, add=True, db=db)
    board = arena.run(new, judge=judge, add=True, db=db)
    assert tuple(ratings(board)) == ("new", *MODELS)
    assert all("new" in call for call in judge.calls)
    assert (
        plan.least_calls <= board.calls == 2 * (board.battles - before.battles) <= plan.most_calls
    )
    assert (arena.run(new, judge=judge, add=True, db=db).calls, board.doubts) == (0, ())


def test_models_whose_files_are_gone_stay_on_the_board_and_play_no_more(run, folder, db, new):
    run()
    shutil.rmtree(folder / "outputs/best")
    write_model(folder, "worst", 99, prompts=8)
    judge = FakeJudge()
    board = arena.run({"step-2": new}, judge=judge, add=True, schedule="round-robin", db=db)
    assert (len(board.models), board.failed) == (6, 0)
    assert {model for _, *pair in judge.calls for model in pair} == {"step-2", *MODELS[1:4]}
    shutil.rmtree(folder / "outputs")
    with pytest.raises(arena.InputError, match="no opponent"):
        arena.run({"step-2": new}, judge=judge, add=True, db=db)


def test_stored_scores_serve_as_opponents_without_their_files(run, folder, db, new):
    run(FakeScorer())
    shutil.rmtree(folder)
    board = arena.run(new, judge=FakeScorer(), add=True, db=db)
    assert (board.calls, board.battles) == (8, 80)


def test_the_arenas_judge_options_and_votes_carry_over(folder, db, new):
    with FakeServer() as server:
        options = {"judge": server.url, "db": db, "schedule": "ring"}
        first = arena.run(
            folder, rubric="anatomy", protocol="reasoned", votes=2, budget=40, **options
        )
        board = arena.run(new, add=True, **options)
    assert (board.settings["fingerprint"], board.calls) == (first.settings["fingerprint"], 64)


def test_adding_is_refused_without_the_arena_its_judge_or_its_prompts(run, folder, db, new):
    with pytest.raises(arena.InputError, match="no board yet"):
        arena.run(new, judge=FakeJudge(), add=True, db=db)
    before = run()
    with pytest.raises(arena.InputError, match="own judge, fake"):
        arena.run(new, judge=FakeJudge("other"), add=True, db=db)
    prompts = folder / "prompts.jsonl"
    prompts.write_text(prompts.read_text().replace("scene 2", "another scene"))
    with pytest.raises(arena.InputError, match=r"another scene.*scene 2"):
        arena.run(new, prompts=prompts, judge=FakeJudge(), add=True, db=db)
    assert arena.leaderboard(db).models == before.models


def test_an_arena_is_unfinished_until_all_its_shards_are_judged(run):
    first, both = run(shard="1/2"), run(shard="2/2")
    assert (first.doubts, first.battles, "4 of the 8" in first.notes[0]) == (
        ("unfinished",),
        20,
        True,
    )
    assert (both.doubts, both.battles, run().calls) == ((), 40, 0)


def test_a_shard_without_prompts_is_no_error(run):
    assert run(shard="9/9").battles == 0


@pytest.mark.parametrize("shard", ["0/4", "5/4", "2", "a/b"])
def test_shards_count_from_one(run, shard):
    with pytest.raises(arena.InputError, match="from 1 to N"):
        run(shard=shard)


def test_a_large_board_gives_a_newcomer_its_ring_with_one_forecast(db, tmp_path, monkeypatch):
    folder = write_outputs(tmp_path / "large", ("good", "fair", "poor"), prompts=100, text=True)
    newcomer = (folder / "outputs/good").rename(tmp_path / "good")
    arena.run(folder, judge=FakeJudge(), db=db)
    forecasts, forecast = [], adaptive.Forecast
    monkeypatch.setattr(adaptive, "_LARGE_HISTORY", 50)
    monkeypatch.setattr(adaptive, "Forecast", lambda *a: forecasts.append(a) or forecast(*a))
    board = arena.run(newcomer, add=True, judge=FakeJudge(), db=db)
    assert (board.calls, board.models[0].model, len(forecasts)) == (400, "good", 1)
