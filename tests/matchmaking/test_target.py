"""Filling in: closer to the full round robin, and never passed off as judged."""

import numpy as np
import pytest

from arena.matchmaking.interface import Goal
from arena.matchmaking.schedules import make_schedule
from arena.ranking.round_robin import toward_round_robin
from benchmarks.schedules import leaderboard, round_robin, run
from benchmarks.worlds import WORLDS, World, draw, plain_ratings


def ring_of(arena):
    return arena.play(make_schedule("ring", arena.field(), Goal()))


def rows_of(arena, played):
    return toward_round_robin(*played.T, arena.share[tuple(played.T)], arena.present)


@pytest.mark.parametrize("world", ["plain", "text only", "non-transitive", "missing outputs"])
def test_filling_in_comes_closer_to_the_round_robin(world):
    errors = {True: 0.0, False: 0.0}
    for seed in range(6):
        arena = draw(WORLDS[world], 12, 60, seed)
        for filled in errors:
            trial = run(arena, "ring", Goal(), filled=filled)
            errors[filled] += trial.error(round_robin(arena, arena.share))
    assert errors[True] < 0.9 * errors[False]


def test_a_full_round_robin_is_used_as_it_is():
    arena = draw(WORLDS["missing outputs"], 6, 20, 0)
    rows = rows_of(arena, arena.matches)
    assert rows.share.tolist() == arena.share[tuple(arena.matches.T)].tolist()
    assert (rows.weight == 1).all()
    assert not rows.method


def test_inferred_matches_are_never_counted_as_battles():
    arena = draw(World(), 8, 30, 0)
    rows = rows_of(arena, played := ring_of(arena))
    assert len(rows.share) > len(played) == pytest.approx(rows.weight.sum())
    assert "inferred" in rows.method
    assert (leaderboard(arena, played)["battles"] == 60).all()


def test_the_order_of_rows_and_sides_changes_nothing():
    arena = draw(WORLDS["missing outputs"], 7, 40, 0)
    played = ring_of(arena)
    turned = np.random.default_rng(0).permutation(played)
    turned[::2] = turned[::2, [0, 2, 1]]
    columns = ["rating", "low", "high"]
    first, second = (leaderboard(arena, rows)[columns].to_numpy() for rows in (played, turned))
    assert first == pytest.approx(second, abs=1e-4)


def test_a_pair_that_the_schedule_favoured_counts_for_no_more():
    arena = draw(World(taste=2.0), 4, 600, 3)
    every = arena.matches
    favoured = (every[:, 1] == 0) & (every[:, 2] == 1)
    played = every[favoured | (np.random.default_rng(0).random(len(every)) < 0.2)]
    full = round_robin(arena, arena.share)
    ours, plain = (leaderboard(arena, played, filled=f)["rating"] - full for f in (True, False))
    assert ours.abs().max() < plain.abs().max() / 2


def test_additivity_is_measured_on_the_cycles():
    smooth, noisy = (draw(WORLDS[name], 8, 300, 0) for name in ("plain", "text only"))
    assert rows_of(smooth, ring_of(smooth)).additivity > 0.75
    assert rows_of(noisy, ring_of(noisy)).additivity < 0.75


def test_a_large_run_is_thinned_without_moving_the_ratings(monkeypatch):
    arena = draw(World(), 20, 200, 0)
    played = ring_of(arena)
    whole = rows_of(arena, played)
    monkeypatch.setattr("arena.ranking.round_robin._MOST_INFERRED", 8000)
    thin = rows_of(arena, played)
    assert len(thin.share) < len(whole.share) / 2
    before, after = (plain_ratings(r.a, r.b, r.share, 20, r.weight) for r in (whole, thin))
    assert np.abs(before - after).max() < 1
