"""Categories, clusters, controls, the bootstrap, cycles and the baseline check."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import arena
from arena import InputError
from arena.core.evidence import Evidence
from benchmarks.voters import World, evidence
from tests.ranking.logs import noted, record, rows, votes
from tests.rating import rank


def width(board):
    return np.mean([row.high - row.low for row in board.models])


def test_each_category_is_its_own_leaderboard():
    photos = votes(*record("p", "q", 40, 10), *record("q", "r", 30, 20))
    log = pd.concat(
        [photos.assign(Kind="photo"), votes(*record("p", "q", 5, 45)).assign(Kind=None)]
    )
    board = arena.leaderboard(log, by="kind")
    assert board.categories["photo"].models == arena.leaderboard(photos).models
    assert list(rows(board.categories["(blank)"])) == ["q", "p"]
    assert board.models == arena.leaderboard(log).models


def test_a_coarser_cluster_widens_the_intervals():
    rng = np.random.default_rng(0)
    scene = np.repeat(np.arange(20), 30)
    won = rng.random(600) < expit(2 * rng.normal(size=20))[scene]
    log = pd.DataFrame({"model_a": "p", "model_b": "q", "winner": np.where(won, "p", "q")})
    log = log.assign(prompt=np.arange(600) // 2, scene=scene)
    by_prompt, by_scene = arena.leaderboard(log), arena.leaderboard(log, cluster="scene")
    assert by_scene.models[0].rating == by_prompt.models[0].rating
    assert width(by_scene) > 2 * width(by_prompt)
    assert (by_scene.method["cluster"], by_scene.method["clusters"]) == ("scene", 20)


def test_a_source_may_name_its_own_cluster():
    battles = World(models=3, prompts=12).play(np.random.default_rng(0))[1]
    prompts = pd.DataFrame({"scene": np.arange(12) // 3}, [f"p{n}" for n in range(12)])
    own = Evidence("pack", battles=battles, prompts=prompts, settings={"cluster": "scene"})
    assert rank(own).method["clusters"] == 4
    assert rank(own, cluster="prompt").method["clusters"] == 12


def test_the_bootstrap_is_seeded_and_close_to_the_sandwich():
    given = evidence(World(models=4, prompts=80).play(np.random.default_rng(0))[1])
    plain, drawn = rank(given), rank(given, bootstrap=200)
    assert [row.rating for row in drawn.models] == [row.rating for row in plain.models]
    assert width(drawn) == pytest.approx(width(plain), rel=0.1)
    assert width(rank(given, bootstrap=50, seed=1)) != width(rank(given, bootstrap=50))


def test_the_bootstrap_survives_inferred_shares_beyond_a_win():
    world = World(models=5, prompts=3, text_only=True)
    outputs = pd.DataFrame(
        [(f"p{n}", model) for n in range(3) for model in world.names], columns=["prompt", "model"]
    )
    for seed in range(4):
        battles = world.play(np.random.default_rng(seed))[0]
        board = rank(Evidence("run", battles, outputs=outputs, scheduled=True), bootstrap=50)
        assert 0 < width(board) < np.inf


def wordy_log():
    """`wordy` is no better, but writes more, and voters like length."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(40, 200, 3000), rng.integers(10, 100, 3000)
    won = rng.random(3000) < expit(3 * (a - b) / (a + b))
    log = {"model_a": "wordy", "model_b": "terse", "winner": np.where(won, "model_a", "model_b")}
    return pd.DataFrame(log | {"length_a": a, "length_b": b})


def test_a_control_takes_away_what_length_won():
    log = wordy_log()
    assert arena.leaderboard(log).head_to_head("wordy", "terse").low > 100
    board = arena.leaderboard(log, control="length")
    gap, (effect,) = board.head_to_head("wordy", "terse"), board.effects
    assert gap.low < 0 < gap.high
    assert effect.low < 400 / np.log(10) < effect.high  # Twice as long: 3 * (2 - 1) / (2 + 1).


def test_length_is_read_from_the_responses():
    log = wordy_log()
    texts = {f"response_{side}": ["w" * n for n in log[f"length_{side}"]] for side in "ab"}
    spelt = log.drop(columns=["length_a", "length_b"]).assign(**texts)
    boards = [arena.leaderboard(each, control=["length"]) for each in (spelt, log)]
    assert boards[0].models == boards[1].models


def test_a_control_with_a_mark_between_thousands_is_never_read_as_decimals():
    log = wordy_log()
    log = log.assign(length_a=log["length_a"] * 10, length_b=log["length_b"] * 10)

    def typed(form):
        return log.assign(length_a=log["length_a"].map(form.format))

    plain = arena.leaderboard(log, control="length")
    assert arena.leaderboard(typed("{:,.2f}"), control="length").models == plain.models
    with pytest.raises(InputError, match="between thousands"):
        arena.leaderboard(typed("{:,d}"), control="length")


def test_a_control_that_the_model_fixes_is_declined():
    log = wordy_log().assign(resolution_a=1024, resolution_b=512)
    board = arena.leaderboard(log, control="resolution")
    assert board.models == arena.leaderboard(log).models
    assert noted(board, "Not controlled for resolution")


@pytest.mark.parametrize("prompts", [False, True])
def test_a_clear_cycle_is_named(prompts):
    names = ["rock", "scissors", "paper", "rock"]
    log = votes(*(row for n in range(3) for row in record(names[n], names[n + 1], 80, 20)))
    board = arena.leaderboard(log.assign(prompt=np.arange(300) % 25) if prompts else log)
    for link in ("rock beats scissors", "scissors beats paper", "paper beats rock"):
        assert noted(board, link)


def test_luck_among_equals_is_seldom_called_a_cycle():
    a, b = (np.tile(side, 30) for side in np.triu_indices(12, 1))
    matches = pd.DataFrame({"a": a.astype(str), "b": b.astype(str)})
    coins = np.random.default_rng(0).integers(2, size=(40, len(a)))
    assert sum(noted(rank(evidence(matches.assign(share=x))), "transitive") for x in coins) <= 4


def test_only_a_sure_loss_is_worse_than_the_baseline():
    board = arena.leaderboard(
        votes(
            *record("old", "bad", 80, 20),
            *record("old", "same", 55, 45),
            *record("old", "new", 20, 80),
        )
    )
    assert [each.a for each in board.worse_than("old")] == ["bad"]
    assert board.worse_than("old", ["same", "new"]) == ()


def test_win_probabilities_follow_the_ratings():
    board = arena.leaderboard(votes(*record("p", "q", 30, 10), *record("q", "r", 20, 10)))
    chances = board.win_probabilities()
    assert chances.loc["p"].tolist() == pytest.approx([1 / 2, 3 / 4, 6 / 7])
    assert (chances + chances.T).to_numpy() == pytest.approx(1)
    never_met = board.head_to_head("r", "p")
    assert never_met.share is None and never_met.win_low < 1 / 7 < never_met.win_high


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "topic"}, "no column 'topic'. It has: kind"),
        ({"cluster": "scene"}, "no column 'scene'"),
        ({"anchor": "alpah"}, "Did you mean 'alpha'"),
        ({"anchor": "alpha=high"}, "Give a number"),
        ({"control": "length"}, "length_a and length_b"),
        ({"control": "size"}, "not a number in 5 of 5"),
        ({"bootstrap": 3}, "from 50 to 100,000"),
    ],
)
def test_bad_options_name_the_fault(options, message):
    log = votes(*record("alpha", "beta", 3, 2)).assign(kind="x", size_a="big", size_b=1)
    with pytest.raises(InputError, match=message):
        arena.leaderboard(log, **options)
