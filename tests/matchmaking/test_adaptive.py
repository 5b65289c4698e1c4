"""Why the adaptive schedule stops, held against the leaderboard that is then printed."""

import heapq
from dataclasses import replace

import numpy as np
import pytest

from arena.matchmaking import stopping
from arena.matchmaking.adaptive import MATCHES_PER_OUTPUT, Adaptive
from arena.matchmaking.interface import Goal
from arena.matchmaking.schedules import make_schedule
from benchmarks.schedules import leaderboard, run
from benchmarks.worlds import WORLDS, Arena, World, draw


def ladder(strengths, prompts, seed=0, luck=1.0, noise=0.5):
    rng = np.random.default_rng(seed)
    quality = np.array(strengths) + luck * rng.normal(size=(prompts, len(strengths)))
    slip = rng.normal(0, noise / np.sqrt(2), (*quality.shape, len(strengths)))
    margin = quality[:, :, None] - quality[:, None] + slip - slip.swapaxes(1, 2)
    share = 1 / (1 + np.exp(-margin))
    return Arena(np.ones(quality.shape, dtype=bool), share, share)


def play(arena, **goal):
    schedule = Adaptive(arena.field(), Goal(**goal))
    return arena.play(schedule), schedule.stop


def plays(arena, played):
    counts = np.zeros(arena.present.shape, dtype=int)
    np.add.at(counts, (played[:, :1], played[:, 1:]), 1)
    return counts


def test_without_a_goal_every_output_plays_twice_before_any_plays_more():
    arena = draw(World(), 10, 120, 0)
    played, stop = play(arena)
    assert (plays(arena, played[:1200]) == 2).all()
    assert 1200 < len(played) < len(arena.matches) / 2
    assert stop.reason == "prompts"


def test_a_clear_order_is_settled_by_the_ring_alone():
    arena = ladder([0, 1, 2, 3, 4], 150)
    played, stop = play(arena)
    board = leaderboard(arena, played)
    assert (stop.reason, len(played)) == ("settled", 750)
    assert board["rank_low"].tolist() == board["rank_high"].tolist() == [5, 4, 3, 2, 1]


def test_only_the_undecided_models_play_on():
    arena = ladder([0, 0, -6, -4, -2, 2, 4, 6], 200, noise=1.5)
    played, _ = play(arena)
    assert len(played) > 1600
    assert (played[1600:, 1] <= 1).mean() > 0.9


def test_hopeless_pairs_meet_less_often_than_close_ones():
    arena = ladder([0, 0, 0, 0, 5, 5, 5, 5], 300)
    played, _ = play(arena, matches=2400)
    hopeless = (played[:, 1] < 4) & (played[:, 2] >= 4)
    assert 0 < hopeless.sum() / 16 < 0.5 * (~hopeless).sum() / 12


@pytest.mark.parametrize("world", ["plain", "text only", "missing outputs"])
def test_a_precision_is_met_on_the_leaderboard_and_not_by_far(world):
    trial = run(draw(WORLDS[world], 8, 1000, 0), "adaptive", Goal(precision=30.0))
    assert trial.stop.reason == "precision"
    assert 24 < (trial.board["high"] - trial.board["rating"]).max() <= 30


@pytest.mark.parametrize("top", [1, 2])
def test_a_settled_top_shows_in_the_rank_ranges_and_spares_the_rest(top):
    arena = ladder([0, -0.2, 0.1, -0.1, 0.2, 0, 1.5, 2.0], 1000)
    played, stop = play(arena, top=top)
    board = leaderboard(arena, played)
    assert stop.reason == "top"
    assert (board["rank_high"][-top:] <= top).all()
    assert (board["rank_low"][:-top] > top).all()
    assert len(played) < 800


def test_two_level_leaders_get_no_matches_that_could_not_part_them(monkeypatch):
    arena = ladder([0, 0, 0, 0, 0, 0, 1.5, 1.5], 300, seed=1, noise=1.0)
    played, stop = play(arena, top=1)
    monkeypatch.setattr(stopping, "_FAIRLY_MEASURED", 0.0)
    stubborn, same = play(arena, top=1)
    assert stop.reason == same.reason == "prompts"
    assert len(played) < 0.85 * len(stubborn)


def test_with_two_goals_both_are_reached():
    arena = ladder([0, 0, 0, 3], 600)
    played, stop = play(arena, top=1, precision=20.0)
    board = leaderboard(arena, played)
    assert stop.message == "Every rating is known to within 20 points. The best model is settled."
    assert (board["high"] - board["rating"]).max() <= 20


def test_where_the_prompts_are_the_limit_a_round_robin_would_hardly_help():
    arena = draw(World(), 12, 100, 0)
    ours, full = run(arena, "adaptive", Goal(precision=5.0)), run(arena, "round-robin", Goal())
    assert ours.stop.reason == "prompts"
    assert ours.calls < full.calls / 2
    assert full.width > 0.87 * ours.width


def test_the_prompts_that_it_asks_for_are_about_enough():
    _, stop = play(ladder([0, 0.3, 0.6, 1], 100), precision=10.0)
    assert f"About {stop.more_prompts:,} more prompts would bring it to ±10" in stop.message
    reasons = [
        play(ladder([0, 0.3, 0.6, 1], round(part * (100 + stop.more_prompts))), precision=10.0)[1]
        for part in (0.6, 1.4)
    ]
    assert [ending.reason for ending in reasons] == ["prompts", "precision"]


def test_models_that_always_tie_get_no_made_up_number_of_prompts():
    _, stop = play(ladder([0, 0, 0], 40, luck=0.0, noise=0.0), top=1)
    assert (stop.reason, stop.more_prompts) == ("prompts", None)
    assert "over 100 times as many" in stop.message


def test_a_noisy_judge_meets_the_default_limit_and_a_budget_lifts_it():
    arena = ladder([0] * 20, 20, luck=0.0, noise=3.0)
    played, stop = play(arena)
    assert len(played) == MATCHES_PER_OUTPUT * arena.present.sum()
    assert stop.reason == "budget"
    assert "give --budget" in stop.message
    assert len(play(arena, matches=2000)[0]) == 2000


def test_an_earlier_round_robin_does_not_use_up_a_newcomers_limit():
    arena = draw(World(), 14, 20, 0)
    earlier = arena.matches[arena.matches[:, 1] > 0]
    added = arena.play(Adaptive(arena.field(earlier), Goal()))
    assert (plays(arena, added)[:, 0] >= 2).all()


def test_a_budget_that_ends_before_the_goal_is_named_as_the_reason():
    played, stop = play(ladder([0, 0, 0, 0], 500), top=1, matches=200)
    assert (len(played), stop.reason) == (200, "budget")


def test_groups_that_share_no_prompt_are_settled_each_in_itself():
    arena = ladder([0, 2, 0, 2], 200)
    present = (np.arange(200) < 100)[:, None] == (np.arange(4) < 2)
    _, stop = play(replace(arena, present=present))
    assert stop.reason == "settled"
    assert "inside each group" in stop.message


def test_a_model_with_few_outputs_is_not_overlooked():
    arena = ladder([0, 0, 2, 5], 1000)
    arena.present[40:, 3] = False
    played, stop = play(arena, top=1)
    assert stop.reason == "top"
    board = leaderboard(arena, played)
    assert board["low"][3] > board["high"][:3].max()


def test_a_model_that_the_judge_fails_on_is_given_up():
    arena = ladder([0, 0.5, 1, 1.5, 2, 2.5], 500)
    arena.share[:, 0] = np.nan
    played, stop = play(arena, precision=40.0)
    assert "failed" in stop.message
    assert np.count_nonzero(played[:, 1] == 0) < 120


def test_older_outputs_are_not_blamed_on_the_prompts():
    arena = ladder([0, 0, 0, 0, 0, 0], 400)
    newcomer = np.arange(6) == 5
    played, _ = play(replace(arena, present=arena.present & ~newcomer), matches=100)
    schedule = Adaptive(arena.field(played, arena.present & newcomer), Goal(precision=8.0))
    arena.play(schedule)
    assert "older ones" in schedule.stop.message


def test_free_matches_are_all_played_and_the_ending_still_counts_prompts():
    arena = draw(World(), 12, 30, 0)
    schedule = make_schedule("adaptive", arena.field(), Goal(), free=True)
    assert sorted(arena.play(schedule).tolist()) == arena.matches.tolist()
    assert schedule.stop.more_prompts > 0


@pytest.mark.parametrize("goal", [Goal(), Goal(matches=700), Goal(top=1)])
def test_the_bounds_known_at_the_start_hold(goal):
    arena = draw(WORLDS["missing outputs"], 9, 150, 0)
    schedule = Adaptive(arena.field(), goal)
    least, most = schedule.least, schedule.most
    assert 0 < least <= len(arena.play(schedule)) == schedule.most <= most


@pytest.mark.parametrize("goal", [Goal(), Goal(precision=25.0), Goal(top=3)])
def test_no_round_waits_for_the_one_before(goal):
    """On a simulated clock: 32 matches at a time are 64 calls, and each takes 0.5 to 1.5 units."""
    arena, rng = draw(World(), 16, 400, 0), np.random.default_rng(0)
    schedule, running, now, worked = Adaptive(arena.field(), goal), [], 0.0, 0.0
    while (new := schedule.ask(32 - len(running))) or running:
        for match in new:
            heapq.heappush(running, (now + (took := rng.uniform(0.5, 1.5)), match))
            worked += took
        now, match = heapq.heappop(running)
        schedule.tell(match, arena.share[match[0] // 16, match[0] % 16, match[1] % 16])
        while schedule.due:
            schedule.plan()
    assert worked / now / 32 > 0.95


def test_intervals_cover_the_true_ratings_after_an_early_stop():
    arenas = [draw(World(), 10, 200, seed) for seed in range(40)]
    covered = [
        run(arena, "adaptive", Goal(precision=70.0)).covered(arena.truth) for arena in arenas
    ]
    assert 0.92 < np.mean(covered) < 0.985
