"""What every schedule must do, on small random fields with gaps, failures and any timing."""

from dataclasses import replace

import numpy as np
import pytest

from arena.core.errors import InputError
from arena.matchmaking.interface import Goal
from arena.matchmaking.pairing import quotas
from arena.matchmaking.schedules import NAMES, make_schedule
from arena.ranking.fit import fit
from benchmarks.worlds import WORLDS, World, draw

CASES = [(name, Goal(baseline=0) if name == "baseline" else Goal()) for name in NAMES]
CASES += [("adaptive", Goal(top=1)), ("adaptive", Goal(precision=60.0))]
every_schedule = pytest.mark.parametrize(
    ("name", "goal"), CASES, ids=[*NAMES, "adaptive top", "adaptive precision"]
)


def random_arena(seed):
    rng = np.random.default_rng(seed)
    world = replace(list(WORLDS.values())[seed % len(WORLDS)], missing=rng.choice([0, 0.2, 0.45]))
    sizes = int(rng.integers(2, 10)), int(rng.choice([1, 2, 7, 40]))
    return draw(world, *sizes, seed, samples=1 + seed % 3, uneven=seed % 2)


def play_out_of_order(arena, schedule, seed, fails=lambda match: False):
    """Asks for any number at a time, answers any of those outstanding, and plans when it likes."""
    rng, waiting, played = np.random.default_rng(seed), [], []
    room = int(rng.choice([3, 10, 300]))
    prompt, seat = np.nonzero(arena.present)
    while (new := schedule.ask(int(rng.integers(1, room + 1)))) or waiting or schedule.due:
        waiting += new
        played += new
        assert len(played) <= schedule.most
        for _ in range(int(rng.integers(0, len(waiting) + 1))):
            a, b = match = waiting.pop(int(rng.integers(len(waiting))))
            schedule.tell(
                match, np.nan if fails(match) else arena.share[prompt[a], seat[a], seat[b]]
            )
        if schedule.due and rng.random() < 0.3:
            schedule.plan()
    assert schedule.stop
    return played


@every_schedule
def test_matches_are_real_distinct_and_within_the_budget(name, goal):
    for seed in range(9):
        arena = random_arena(seed)
        possible = set(map(tuple, arena.matches.tolist()))
        budget = int(np.random.default_rng(seed).integers(0, len(possible) // 2 + 2))
        schedule = make_schedule(name, arena.field(), replace(goal, matches=budget, seed=seed))
        played = list(map(tuple, arena.play(schedule).tolist()))
        assert len(set(played)) == len(played) <= budget
        assert set(played) <= possible
        assert schedule.stop.message


@every_schedule
def test_timing_never_changes_the_matches_even_with_failures(name, goal):
    for seed in range(4):
        arena, outcomes = random_arena(seed + 20), []
        for timing in range(2):
            schedule = make_schedule(name, arena.field(), replace(goal, seed=seed))
            played = play_out_of_order(arena, schedule, [seed, timing], lambda m: sum(m) % 9 == 0)
            outcomes.append((sorted(played), schedule.stop))
        assert outcomes[0] == outcomes[1]


@every_schedule
def test_a_judge_that_always_fails_ends_the_schedule(name, goal):
    arena = draw(World(), 5, 80, 0)
    played = play_out_of_order(arena, make_schedule(name, arena.field(), goal), 0, lambda _: True)
    assert 0 < len(played) <= len(arena.matches)


@every_schedule
def test_a_finished_run_repeated_plays_nothing(name, goal):
    arena = draw(WORLDS["missing outputs"], 6, 40, 0)
    played = arena.play(make_schedule(name, arena.field(), goal))
    again = make_schedule(name, arena.field(played, fresh=np.zeros_like(arena.present)), goal)
    assert again.ask(10) == []
    assert again.stop.reason == "complete"


@every_schedule
def test_a_new_model_costs_matches_of_its_own_only(name, goal):
    arena = draw(World(), 9, 60, 1)
    newcomer = np.arange(9) == 4
    before = replace(arena, present=arena.present & ~newcomer)
    played = before.play(make_schedule(name, before.field(), goal))
    added = arena.play(make_schedule(name, arena.field(played, arena.present & newcomer), goal))
    assert 0 < len(added) <= 60 * (8 if name == "round-robin" else 4)
    assert (added[:, 1:] == 4).any(axis=1).all()


@every_schedule
def test_a_raised_budget_repeats_no_match(name, goal):
    arena = draw(World(), 7, 40, 2)
    first = arena.play(make_schedule(name, arena.field(), replace(goal, matches=50)))
    second = arena.play(make_schedule(name, arena.field(first), replace(goal, matches=70)))
    assert (len(first), len(second)) == (50, 70)
    assert len(np.unique(np.concatenate([first, second]), axis=0)) == 120


@every_schedule
def test_the_seed_decides_the_draw(name, goal):
    arena = draw(World(), 7, 40, 2)
    first, same, other = (
        arena.play(make_schedule(name, arena.field(), replace(goal, matches=60, seed=seed)))
        for seed in (5, 5, 6)
    )
    assert first.tolist() == same.tolist() != other.tolist()


@pytest.mark.parametrize(("name", "goal"), CASES[: len(NAMES)], ids=NAMES)
def test_the_smallest_budget_that_can_link_all_models_does(name, goal):
    for seed in range(6):
        arena = draw(World(), 6 + seed, 30, seed)
        n = arena.present.shape[1]
        schedule = make_schedule(name, arena.field(), replace(goal, matches=n - 1, seed=seed))
        _, a, b = arena.play(schedule).T
        assert not fit(a, b, np.full(len(a), 0.5), n_models=n).group.any()


@pytest.mark.parametrize("models", [3, 4, 7, 16])
def test_a_ring_goes_once_through_each_prompt_and_pairs_meet_evenly(models):
    arena = draw(World(), models, 200, 0)
    played = arena.play(make_schedule("ring", arena.field(), Goal()))
    assert np.count_nonzero(np.diff(played[:, 0])) == 199
    for prompt in range(0, 200, 9):
        _, a, b = played[played[:, 0] == prompt].T
        assert (np.bincount(np.concatenate([a, b])) == 2).all()
        assert not fit(a, b, np.full(models, 0.5), n_models=models).group.any()
    _, meetings = np.unique(played[:, 1:], axis=0, return_counts=True)
    assert len(meetings) == models * (models - 1) // 2
    assert np.ptp(meetings) < 0.4 * meetings.mean()


def test_a_round_robin_is_every_match():
    arena = draw(WORLDS["missing outputs"], 6, 20, 0)
    played = arena.play(make_schedule("round-robin", arena.field(), Goal()))
    assert sorted(played.tolist()) == arena.matches.tolist()


def test_the_baseline_meets_everyone_where_it_has_an_output():
    arena = draw(WORLDS["missing outputs"], 6, 20, 0)
    played = arena.play(make_schedule("baseline", arena.field(), Goal(baseline=3)))
    assert sorted(played.tolist()) == [m for m in arena.matches.tolist() if 3 in m[1:]]


@pytest.mark.parametrize("models", [2, 5, 8])
def test_a_knockout_leaves_one_output_unbeaten(models):
    arena = draw(World(), models, 10, 0)
    played = arena.play(make_schedule("knockout", arena.field(), Goal()))
    losers = {(p, b if arena.share[p, a, b] >= 0.5 else a) for p, a, b in played.tolist()}
    assert len(losers) == len(played) == 10 * (models - 1)


def test_swiss_pairs_winners_with_winners():
    arena = draw(World(text_only=True, bias=0.0, spread=30.0), 8, 1, 3)
    played = arena.play(make_schedule("swiss", arena.field(), Goal())).tolist()
    winners = {a if arena.share[p, a, b] > 0.5 else b for p, a, b in played[:4]}
    assert len(played) == 12
    assert all((a in winners) == (b in winners) for _, a, b in played[4:8])


def test_quotas_are_even_and_never_above_a_want():
    assert quotas(np.array([1, 9, 0, 9, 9]), 12).tolist() == [1, 4, 0, 4, 3]


@pytest.mark.parametrize(
    ("name", "goal", "message"),
    [
        ("elo", Goal(), "no schedule 'elo'.*adaptive"),
        ("ring", Goal(top=1), "cannot use --top"),
        ("swiss", Goal(precision=5.0), "cannot use --precision"),
        ("adaptive", Goal(baseline=0), "--schedule baseline"),
        ("baseline", Goal(), "--baseline MODEL"),
        ("adaptive", Goal(top=4), "Give 1 to 3"),
    ],
)
def test_a_goal_that_would_be_ignored_is_refused(name, goal, message):
    with pytest.raises(InputError, match=message):
        make_schedule(name, draw(World(), 4, 2, 0).field(), goal)
