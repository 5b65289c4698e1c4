"""Schedules with several samples a prompt, and in shards."""

from dataclasses import replace

import numpy as np
import pytest

from arena.matchmaking.interface import Goal
from arena.matchmaking.schedules import NAMES, make_schedule
from benchmarks.schedules import run
from benchmarks.worlds import World, draw


def play(arena, name, field=None, **goal):
    goal = Goal(baseline=0 if name == "baseline" else None, **goal)
    return arena.play(make_schedule(name, field or arena.field(), goal))


def plays(arena, played):
    counts = np.zeros(arena.present.shape, dtype=int)
    np.add.at(counts, (played[:, :1], played[:, 1:]), 1)
    return counts


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("uneven", [False, True])
def test_every_sample_plays(name, uneven):
    arena = draw(World(), 4, 12, 0, samples=3, uneven=uneven)
    assert plays(arena, play(arena, name))[arena.present].all()


def test_a_round_robin_is_every_two_models_samples_and_a_budget_can_reach_them_all():
    arena = draw(World(), 4, 6, 1, samples=3, uneven=True)
    assert sorted(play(arena, "round-robin").tolist()) == arena.matches.tolist()
    nearly = play(arena, "round-robin", matches=len(arena.matches) - 1)
    assert len(np.unique(nearly, axis=0)) == len(arena.matches) - 1


@pytest.mark.parametrize("name", ["adaptive", "ring"])
def test_every_prompt_is_covered_before_a_further_sample_plays(name):
    arena = draw(World(), 5, 80, 0, samples=4)
    judged = (plays(arena, play(arena, name, matches=5 * 80)) > 0).reshape(80, 5, 4)
    assert (judged.sum(axis=2) == 1).all()


def test_a_precision_takes_further_samples_once_the_prompts_are_used_up():
    arena = draw(World(), 2, 40, 0, samples=6)
    judged = plays(arena, play(arena, "adaptive", precision=1.0)) > 0
    assert judged.sum() > 2 * 40 * 3


def test_samples_that_share_a_seed_meet_no_more_often_than_others():
    arena = draw(World(), 4, 200, 0, samples=4)
    _, a, b = play(arena, "ring").T
    assert np.mean(a % 4 == b % 4) == pytest.approx(1 / 4, abs=0.04)


@pytest.mark.parametrize("name", NAMES)
def test_added_samples_cost_only_their_own_matches(name):
    arena = draw(World(), 4, 20, 0, samples=3)
    added = np.arange(12) % 3 > 0
    before = replace(arena, present=arena.present & ~added)
    played = play(arena, name, arena.field(play(before, name), arena.present & added))
    assert added[played[:, 1:]].any(axis=1).all()
    assert plays(arena, played)[:, added].all()


@pytest.mark.parametrize("name", NAMES)
def test_an_output_that_cannot_be_shown_gets_no_match(name):
    arena = draw(World(), 5, 20, 0, samples=2)
    field = arena.field()
    played = play(arena, name, replace(field, playable=field.model != 3))
    assert set(np.unique(played[:, 1:] // 2)) == {0, 1, 2, 4}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("budget", [None, 90])
def test_shards_keep_to_their_prompts_and_the_fixed_ones_add_up_to_one_run(name, budget):
    arena = draw(World(missing=0.1), 5, 21, 0, samples=2, uneven=True)
    field = arena.field()
    shards = [
        play(arena, name, replace(field, assigned=field.prompt % 3 == number), matches=budget)
        for number in range(3)
    ]
    assert [set(shard[:, 0] % 3) for shard in shards] == [{0}, {1}, {2}]
    assert sum(map(len, shards)) <= (budget or len(arena.matches))
    if name in ("ring", "round-robin", "baseline"):
        whole = play(arena, name, matches=budget)
        assert sorted(np.concatenate(shards).tolist()) == sorted(whole.tolist())


def test_intervals_cover_the_true_ratings_with_uneven_samples():
    arenas = [draw(World(), 8, 30, seed, samples=4, uneven=True) for seed in range(40)]
    covered = [run(arena, "ring", Goal()).covered(arena.truth) for arena in arenas]
    assert 0.92 < np.mean(covered) < 0.985
