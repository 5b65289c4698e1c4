"""Several rubrics or criteria in one run, and what a run costs."""

import json

import pytest

import arena
from arena.storage.status import load_status
from tests.fake_server import FakeServer, completion
from tests.fakes import ratings, write_outputs

PRICE = (10_000, 0)  # The fake server's every call has 100 tokens, and so costs a dollar.


@pytest.fixture
def server():
    with FakeServer() as started:
        yield started


@pytest.fixture
def run(tmp_path, db, server):
    folder = write_outputs(tmp_path / "three")
    return lambda function=arena.run, **options: function(
        folder, judge=server.url, db=db, **{"schedule": "ring", **options}
    )


def test_criteria_join_a_finished_run_and_are_found_by_name(run, db, server):
    overall = run()
    plan, board = run(arena.dry_run, criteria=True), run(criteria=True)
    assert plan.least_calls == plan.most_calls == board.calls == 3 * overall.calls
    assert (board.models, board.notes) == (overall.models, overall.notes)
    assert [part.battles for part in board.criteria.values()] == [18, 18, 18]
    assert run(criteria=True).calls == 0
    assert list(arena.leaderboard(db).to_dict()["criteria"]) == list(board.criteria)
    name, part = next(iter(board.criteria.items()))
    assert arena.leaderboard(db, judge=name).settings == part.settings
    assert arena.leaderboard(db, judge="image").settings == board.settings


def test_rubrics_share_one_budget_and_the_same_matches(run, tmp_path, server):
    (tmp_path / "dark.toml").write_text('criteria = "Is it dark?"')

    def prefers_dark(call):
        if "Is it dark?" in call.text:
            call.images.reverse()

    server.script = prefers_dark
    board = run(rubric=[tmp_path / "dark.toml", "image"], budget=50, schedule="adaptive")
    assert (board.calls, [part.battles for part in board.criteria.values()]) == (48, [12, 12])
    assert list(ratings(board.criteria["dark"])) == ["poor", "fair", "good"]
    assert (
        list(ratings(board)) == list(ratings(board.criteria["image"])) == ["good", "fair", "poor"]
    )


def test_a_matchs_criteria_are_asked_together(run, server):
    run(criteria=True)
    matches = [frozenset(call.images) for call in server.calls]
    assert len(set(matches[: len(matches) // 2])) < 18


def test_a_failure_of_one_criterion_gives_exit_3_and_only_it_is_retried(tmp_path, server, command):
    (tmp_path / "hard.toml").write_text('criteria = "Is it hard?"')
    line = "run", write_outputs(tmp_path / "set"), "--judge", server.url, "--json"
    line += "--rubric", "hard.toml", "--rubric", "image"
    refused = "Is it hard?", "scene 1"
    server.script = lambda c: completion("Hm.") if all(w in c.text for w in refused) else None
    done = command(*line)
    board = json.loads(done.stdout)
    assert (done.returncode, board["failed"], board["criteria"]["hard"]["failed"]) == (3, 0, 3)
    server.script = None
    assert json.loads(command(*line).stdout)["calls"] == 6


def test_max_cost_stops_a_run_as_a_budget_does(run, db):
    capped = run(price=PRICE, max_cost=11)
    assert capped.calls <= 11 and capped.battles >= 4
    assert (capped.failed, capped.settings["stop"]["reason"]) == (0, "budget")
    assert capped.to_dict()["health"]["cost"] == pytest.approx(capped.calls)
    assert run(price=PRICE, max_cost=11).calls == 0
    raised = run(price=PRICE, max_cost=20)
    assert load_status(db).judges[0].cost == pytest.approx(capped.calls + raised.calls) == 20


def test_failed_calls_count_in_the_tokens_and_the_cost(run, db, server, command):
    server.script = lambda call: completion("Hm.") if "scene 1" in call.text else None
    board = run(price=PRICE)
    assert (board.failed, board.health.verdicts) == (3, 30)
    assert board.health.prompt_tokens == 100 * server.count
    assert f"${server.count}.00" in command("status", db).stdout


def test_a_dry_run_estimates_tokens_and_dollars(run, server):
    plain, priced = run(arena.dry_run), run(arena.dry_run, price=(2, 2)).to_dict()
    assert (plain.cost, plain.tokens, server.count) == (None, priced["tokens"], 0)
    assert priced["cost"] == pytest.approx(2e-6 * plain.tokens) and plain.tokens > 36 * 100
