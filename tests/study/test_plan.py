import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import arena
from arena.matchmaking.panels import choose_sides, deal, draw_matches, possible_matches
from arena.storage.studies import load_study, load_tasks
from tests.fakes import FakeJudge, write_model, write_outputs
from tests.study.conftest import MODELS


def spread(values, size):
    return np.ptp(np.bincount(values, minlength=size))


@settings(max_examples=25)
@given(seed=st.integers(0, 99), raters=st.integers(1, 6), data=st.data())
def test_overlap_loads_and_sides_hold_for_any_outputs(seed, raters, data):
    rng = np.random.default_rng(seed)
    samples = rng.integers(0, 3, (5, 4))
    count = data.draw(st.integers(0, min(30, possible_matches(samples))))
    overlap = data.draw(st.integers(1, raters))
    matches = draw_matches(samples, count, rng)
    assert len(set(matches)) == count
    assert all(m.sample_b < samples[m.prompt, m.b] for m in matches)
    lists = deal(matches, raters, overlap, rng)
    assert Counter(match for own in lists for match in set(own)) == dict.fromkeys(matches, overlap)
    assert np.ptp([len(own) for own in lists]) <= 1
    for own, sides in zip(lists, choose_sides(lists, rng), strict=True):
        assert set(sides) == set(own)
        lean = np.zeros(4)
        for match, a_first in sides.items():
            lean[[match.a, match.b]] += [1, -1] if a_first else [-1, 1]
        assert abs(lean).max() <= 1


def test_each_rater_has_prompts_and_models_evenly():
    rng = np.random.default_rng(0)
    matches = draw_matches(np.ones((20, 5), int), 100, rng)
    assert spread([match.prompt for match in matches], 20) == 0
    assert np.ptp(list(Counter((m.a, m.b) for m in matches).values())) <= 2
    for own in deal(matches, 7, 3, rng):
        assert spread([match.prompt for match in own], 20) <= 2
        assert spread([model for match in own for model in (match.a, match.b)], 5) <= 2


def test_a_plan_needs_no_judge_and_is_the_same_when_made_again(plan, db, command):
    made = plan(question=["Sharper?", "Nicer?"])
    assert (made.tasks, made.allowed_misses) == (30 * 3 * 2 + 5 * 10, 2)
    assert plan(question=["Sharper?", "Nicer?"]).links == made.links
    tasks = pd.DataFrame(map(vars, load_tasks(db, load_study(db))))
    assert tasks.groupby("rater")["first_model"].agg(lambda m: sum(m == "")).eq(5).all()
    assert tasks.groupby("rater")["question"].first().nunique() == 2
    assert json.loads(command("status", "--json").stdout)["boards"][0]["name"] == "set"
    assert "No vote in" in command("leaderboard").stderr

    second = plan(matches=60, overlap=5)
    assert second.smallest_gap < made.smallest_gap
    assert (load_study(db).name, load_study(db, made.study).matches) == (second.study, 30)
    with pytest.raises(arena.InputError, match=made.study):
        arena.study_results(db=db, study="other")


def test_a_judged_board_is_left_as_it_is_and_its_matches_go_first(plan, folder, db):
    judge = FakeJudge()
    before = arena.run(folder, judge=judge, db=db, schedule="ring").to_dict()
    made = plan(matches=18)
    assert (made.board, made.edition, plan(None, matches=18).study) == ("set", 1, made.study)
    asked = {(t.prompt_id, t.first_model, t.second_model) for t in load_tasks(db, load_study(db))}
    assert all(match in judge.calls for match in asked if all(match))
    write_model(folder, "new", 99, 10)
    assert plan().board == "set-study-1"
    after = arena.leaderboard(db).to_dict()
    assert (after["board"], after["edition"], after["models"]) == ("set", 1, before["models"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlap": 6}, "needs as many raters"),
        ({"matches": 61}, "make 60 different matches"),
        ({"matches": 1, "raters": 3}, "without one"),
        ({"matches": 2, "raters": 9}, "nothing to do"),
        ({"question": ["a", "a"]}, "given twice"),
        ({"question": " "}, "some words"),
        ({"outputs": None}, "no board yet"),
    ],
)
def test_an_impossible_plan_stops_and_stores_nothing(plan, db, options, message):
    with pytest.raises(arena.InputError, match=message):
        plan(**options)
    assert not db.exists()


def test_outputs_that_take_no_fault_need_checks_off(plan, tmp_path):
    folder = write_outputs(tmp_path / "one", MODELS, prompts=1, text=True)
    with pytest.raises(arena.InputError, match="--checks 0"):
        plan(folder, matches=6)
    assert plan(folder, matches=6, checks=0).tasks == 18
