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


@pytest.mark.parametrize("one_database", [False, True])
def test_shards_share_the_limit_on_the_cost(tmp_path, server, one_database):
    folder = write_outputs(tmp_path / "set", prompts=12)
    options = {"judge": server.url, "schedule": "ring", "price": PRICE, "max_cost": 16}
    for number in range(1, 5):
        db = tmp_path / f"{one_database or number}.duckdb"
        assert arena.run(folder, shard=f"{number}/4", db=db, **options).calls == 4


@pytest.mark.parametrize(
    ("asked", "panel"),
    [
        ({"criteria": True}, False),
        ({"rubric": "anatomy", "criteria": True}, True),
        ({"rubric": "own.toml", "criteria": True}, False),
        ({"rubric": ["own.toml", "image"]}, False),
    ],
)
def test_a_board_keeps_its_rubrics_and_criteria(tmp_path, db, server, monkeypatch, asked, panel):
    def run(outputs, urls, **options):
        own = {name: options.pop(name) for name in asked if name in options}
        with arena.load_judge(urls, panel=len(urls) > 1, **own) as judge:
            return arena.run(outputs, judge=judge, db=db, board="team", schedule="ring", **options)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.toml").write_text('criteria = ["Red: it is.", "Big: it is."]\nmax_side = 9')
    folder = write_outputs(tmp_path / "set", prompts=2)
    new = write_outputs(tmp_path / "new", ("best", "worst"), prompts=2) / "outputs/worst"
    with FakeServer("second") as second, FakeServer("third") as third:
        urls = [server.url, second.url] if panel else [server.url]
        first = run(folder, urls, **asked)
        (tmp_path / "own.toml").unlink()
        again = run(folder, urls)
        added = run({"good": new}, urls, add=True)
        replaced = run(None, [third.url])
    assert (again.calls, again.edition) == (0, first.edition)
    assert list(again.criteria) == list(added.criteria) == list(replaced.criteria) != []
    assert added.settings["fingerprint"] == first.settings["fingerprint"]
    for board in (added, replaced):
        assert all(list(ratings(part)) == list(ratings(board)) for part in board.criteria.values())
        assert next(iter(ratings(board))) != next(iter(ratings(first)))
    assert {call.text for call in third.calls} == {call.text for call in server.calls}


def test_a_named_rubric_replaces_the_boards_but_adding_keeps_its_criteria(
    run, tmp_path, db, server
):
    first = run(rubric="anatomy", criteria=True)
    new = write_outputs(tmp_path / "new", ("best", "worst")) / "outputs/best"
    added = arena.run({"best": new}, judge=server.url, rubric="anatomy", add=True, db=db)
    assert list(added.criteria) == list(first.criteria) != []
    assert not run(rubric="image").criteria


def test_a_small_models_rubric_and_finding_do_not_pass_to_the_next_judge(tmp_path, db, server):
    folder = write_outputs(tmp_path / "set", prompts=2)
    with FakeServer("SmolVLM2-500M", script=lambda call: completion("Yes")) as small:
        first = arena.run(folder, judge=small.url, criteria=True, db=db, board="team")
    assert [(f.kind, f.undermines) for f in arena.leaderboard(db).findings if not f.model] == [
        ("weak_judge", True)
    ]
    second = arena.run(judge=server.url, db=db, board="team")
    assert second.settings["judge"] == "fake-vlm (image, pairwise)"
    assert list(second.criteria) == list(first.criteria) != []
    assert "weak_judge" not in [finding.kind for finding in second.findings]
