"""Leaderboards from vote logs on which other tools go wrong, and from real ones."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import arena
from arena import InputError
from arena.jobs import sources
from benchmarks.intervals import heavy_coverage, rating_coverage
from tests.ranking.logs import noted, record, rows, votes

POINTS = 400 / math.log(10)
THREE = votes(*record("x", "y", 70, 30), *record("y", "z", 52, 48), *record("x", "z", 75, 25))


@pytest.mark.parametrize(("winner", "loser"), [("A", "B"), ("zebra", "ant")])
def test_five_wins_and_nothing_else(winner, loser):
    board = arena.leaderboard(votes(*record(winner, loser, 5)))
    first, last = board.models
    assert (first.model, last.model) == (winner, loser)
    assert first.rating - 1000 == pytest.approx(1000 - last.rating)
    assert first.rating - last.rating == pytest.approx(400 * math.log10(5.5 / 0.5))
    assert 400 < first.high - first.low < math.inf
    assert noted(board, "prior")


def test_a_model_that_loses_all_is_last():
    log = pd.concat([THREE, votes(*record("y", "hopeless", 10), *record("z", "hopeless", 10))])
    assert list(rows(arena.leaderboard(log))) == ["x", "y", "z", "hopeless"]


def test_unlinked_groups_are_ranked_apart():
    board = arena.leaderboard(votes(*record("p", "q", 80, 20), *record("r", "s", 40, 10)))
    found = [(row.model, row.group, row.rank_low, row.rank_high) for row in board.models]
    assert found == [("p", 1, 1, 1), ("q", 1, 2, 2), ("r", 2, 1, 1), ("s", 2, 2, 2)]
    assert noted(board, "2 groups")
    assert math.isnan(board.win_probabilities().loc["p", "s"])
    with pytest.raises(InputError, match="cannot be compared"):
        board.head_to_head("p", "s")


def test_a_chain_of_single_wins():
    names = [f"m{n}" for n in range(15)]
    board = arena.leaderboard(votes(*((a, b, "model_a", 1) for a, b in pairwise(names))))
    ratings = np.array([row.rating for row in board.models])
    assert list(rows(board)) == names
    assert (np.diff(ratings) < -1).all()
    assert ratings + ratings[::-1] == pytest.approx(2000)
    assert board.method["prior"] and noted(board, "prior")


def test_eleven_wins_to_nine_settle_nothing():
    board = arena.leaderboard(votes(*record("p", "q", 11, 9)))
    assert [(row.rank_low, row.rank_high) for row in board.models] == [(1, 2), (1, 2)]
    assert board.method["prior"] is None


def test_six_hundred_wins_to_four_hundred():
    found = arena.leaderboard(votes(*record("p", "q", 600, 400))).head_to_head("p", "q")
    assert found.gap == pytest.approx(POINTS * math.log(1.5))
    assert (found.high - found.low) / 2 / 1.96 / POINTS == pytest.approx(240**-0.5, rel=0.005)
    assert (found.win_probability, found.share, found.battles) == (0.6, 0.6, 1000)


@pytest.mark.parametrize("options", [{}, {"bootstrap": 50}])
@pytest.mark.parametrize("prompts", [False, True])
def test_the_same_log_again_or_shuffled(options, prompts):
    log = THREE.assign(prompt=np.arange(len(THREE)) % 17) if prompts else THREE
    first, again, shuffled = (
        arena.leaderboard(each, **options).to_dict()
        for each in (log, log, log.sample(frac=1, random_state=0))
    )
    assert first == again == shuffled


def test_an_anchor_moves_no_gap_and_no_rank():
    free, pinned = (rows(arena.leaderboard(THREE, anchor=anchor)) for anchor in (None, "y=1500"))
    for model, row in pinned.items():
        assert row.rating - 1500 == pytest.approx(free[model].rating - free["y"].rating)
        assert (row.rank_low, row.rank_high) == (free[model].rank_low, free[model].rank_high)
    gap = arena.leaderboard(THREE).head_to_head("x", "y")
    assert (pinned["x"].low - 1500, pinned["x"].high - 1500) == pytest.approx((gap.low, gap.high))
    assert rows(arena.leaderboard(THREE, anchor="z"))["z"].rating == 1000


@pytest.mark.parametrize("label", ["tie (bothbad)", "both_bad"])
def test_both_bad_keeps_its_label_and_scores_as_a_tie(label):
    log, tied = (votes(*record("p", "q", 6, 2), ("p", "q", word, 4)) for word in (label, "tie"))
    assert sources.load(log).battles["label"].value_counts()["both_bad"] == 4
    assert arena.leaderboard(log).models == arena.leaderboard(tied).models
    assert arena.leaderboard(log).head_to_head("p", "q").gap == pytest.approx(400 * math.log10(2))


def test_a_model_against_itself_is_left_out_and_counted():
    board = arena.leaderboard(pd.concat([THREE, votes(("x", "x", "model_a", 3))]))
    assert board.models == arena.leaderboard(THREE).models
    assert board.battles == len(THREE) and noted(board, "3 battles of a model against itself")


def test_nothing_but_ties_is_not_certainty():
    first, _ = arena.leaderboard(votes(("p", "q", "tie", 4))).models
    assert first.rating == 1000 and first.high - first.low > 100


def test_one_prompt_settles_nothing_however_many_vote():
    board = arena.leaderboard(votes(*record("p", "q", 900, 100)).assign(prompt="only"))
    assert [row.rank_high for row in board.models] == [2, 2] and board.models[1].rank_low == 1
    assert noted(board, "same prompt")


def test_per_output_scores_are_compared_on_each_prompt():
    scores = pd.DataFrame(
        {"prompt": list("112233445"), "model": list("pqpqpqpqq"), "score": [2, 1] * 3 + [0, 90, 99]}
    )
    board = arena.leaderboard(scores)
    assert board.head_to_head("p", "q").share == 0.75
    assert [(row.model, row.coverage) for row in board.models] == [("p", 0.8), ("q", 1.0)]


def test_a_published_board_is_shown_as_it_is():
    table = pd.DataFrame({"model": list("pqr"), "score": [1200, 1195, 900], "ci": ["±10"] * 3})
    found = [(r.rating, r.low, r.rank_low, r.rank_high) for r in arena.leaderboard(table).models]
    assert found == [(1200, 1190, 1, 2), (1195, 1185, 1, 2), (900, 890, 3, 3)]
    with pytest.raises(InputError, match="no battles to fit"):
        arena.leaderboard(table, anchor="p")


def test_a_notebook_shows_the_notes_and_names_as_text():
    page = arena.leaderboard(votes(*record("<b>p", "q", 5)))._repr_html_()
    assert "&lt;b&gt;p" in page and "<b>" not in page and "weak prior" in page


def test_intervals_cover_the_truth_only_when_prompts_are_the_units():
    ratings, ranges = rating_coverage(30, seeds=100)
    assert 0.93 <= ratings <= 0.97 and ranges >= 0.95
    assert rating_coverage(30, seeds=30, clustered=False)[0] < 0.9


def test_llmfao_matches_its_reference_scores(data):
    golden = pd.read_csv(data / "votes-llmfao/llmfao-golden.csv")
    scores = golden[golden["algorithm"] == "bradley_terry"].set_index("item")["score"]
    expected = 400 * np.log10(scores)
    board = arena.leaderboard(data / "votes-llmfao/crowd-comparisons.csv")
    found = {row.model: row.rating for row in board.models}
    assert found == pytest.approx((1000 + expected - expected.mean()).to_dict(), abs=0.1)
    assert (board.battles, len(found), board.method["clusters"]) == (8931, 59, 13)


def test_genai_arena_holds_two_groups(data):
    board = arena.leaderboard(data / "votes-genai-arena/clean_battle_20240220.json")
    kinds = [(row.group, row.model.rpartition("_")[2]) for row in board.models]
    assert kinds == [(1, "generation")] * 6 + [(2, "edition")] * 7


def test_one_heavy_prompt_is_covered_where_the_jackknife_is_not():
    (jackknife, narrow), _, (ours, wide) = heavy_coverage(50, 1.5, trials=80)
    assert jackknife < 0.93 <= ours and wide < 1.4 * narrow
