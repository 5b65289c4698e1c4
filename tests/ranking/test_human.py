"""Ratings corrected by a few human votes."""

import numpy as np
import pandas as pd
import pytest

import arena
from arena import InputError
from benchmarks.human_votes import measure
from benchmarks.voters import World, evidence
from tests.fakes import FakeJudge, ratings, write_outputs
from tests.ranking.logs import noted
from tests.rating import rank
from tests.sharing.sheets import blank_sheet

WORLD = World(models=4, prompts=200, people=3.0, favour=1.5)


@pytest.fixture(scope="module")
def played():
    judged, people = WORLD.play(np.random.default_rng(0))
    return evidence(judged), people.sample(frac=1, random_state=0)


def test_intervals_cover_peoples_ratings_whatever_the_judge_favours():
    found = measure(WORLD, votes=150, seeds=100)
    assert found["judge"] < 0.1
    assert found["covered"].mean() >= 0.93
    assert found["error"] < 0.8 * found["alone"][0]


def test_votes_on_every_match_leave_the_judge_no_say(played):
    judged, people = played
    assert ratings(rank(judged, human=people)) == pytest.approx(ratings(rank(evidence(people))))


def test_a_judge_with_no_opinion_costs_nothing(played):
    judged, people = played
    blind = rank(evidence(judged.battles.assign(share=0.5, margin=0.0)), human=people[:150])
    assert ratings(blind) == pytest.approx(ratings(rank(evidence(people[:150]))), abs=5)
    assert blind.correction.worth <= 160


def test_the_judges_scale_and_sign_are_calibrated_away(played):
    judged, people = played
    loud = judged.battles.assign(margin=-10 * judged.battles["margin"])
    plain, other = (rank(each, human=people[:150]) for each in (judged, evidence(loud)))
    assert ratings(other) == pytest.approx(ratings(plain), abs=0.01)
    assert other.correction.slope == pytest.approx(-plain.correction.slope / 10, rel=1e-3)


def test_votes_may_name_a_match_either_way_round_and_respell_it(played):
    judged, people = played
    some = people[:150].astype({"prompt": str, "a": str, "b": str})
    turned = some.assign(
        prompt=some["prompt"].str.upper(),
        a=some["b"].str.upper(),
        b=some["a"].str.upper(),
        share=1 - some["share"],
    )
    stray = pd.DataFrame([{"prompt": "other", "a": "M00", "b": "M01", "share": 1.0}])
    board = rank(judged, human=pd.concat([turned, stray]))
    assert board.models == rank(judged, human=some).models
    assert board.correction.votes == 150 and noted(board, "Left out: 1 human vote")


def test_a_lopsided_sample_is_flagged(played):
    judged, people = played
    assert not rank(judged, human=people[:300]).notes
    assert noted(rank(judged, human=people.query("a == 'm00' or b == 'm00'")), "random sample")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda votes: votes[:6], "Too few human votes"),
        (lambda votes: votes.drop(columns="prompt"), "no prompt column"),
        (lambda votes: votes.assign(prompt="elsewhere"), "None of the 800 human votes"),
    ],
)
def test_unusable_votes_are_refused(played, change, message):
    with pytest.raises(InputError, match=message):
        rank(played[0], human=change(played[1]))


def test_an_exported_sheet_once_filled_in_overturns_the_judge(tmp_path):
    db, sheet = tmp_path / "arena.duckdb", tmp_path / "sheet.csv"
    folder = write_outputs(tmp_path / "set", prompts=30, text=True)
    judged = arena.run(folder, judge=FakeJudge(), schedule="round-robin", db=db)
    table = blank_sheet(db, 60)
    liked = ["poor", "fair", "good"]
    left = table["model_a"].map(liked.index) < table["model_b"].map(liked.index)
    table["winner"] = np.where(left ^ (table.index % 8 == 0), "a", "b")
    table.to_csv(sheet, index=False)
    board = arena.leaderboard(db, human=sheet, by="kind")
    assert list(ratings(judged)) == liked[::-1] and list(ratings(board)) == liked
    assert [part.correction.votes for part in board.categories.values()] == [
        sum(table["prompt"].str[1:].astype(int) % 2 == odd) for odd in (0, 1)
    ]
