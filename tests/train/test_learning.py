"""The cross-validated Bradley-Terry fit, on simulated votes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from arena.agreement.estimates import pair_accuracy
from arena.agreement.learning import Choices, learn, widened


def world(seed, prompts=150, width=20, signal=0.4):
    """Three outputs a prompt, their features, and the true log-odds of their three pairs."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(3 * prompts, width))
    truth = features @ rng.normal(size=width) * signal
    a = np.arange(3 * prompts)
    b = a // 3 * 3 + (a + 1) % 3
    won = (rng.random(len(a)) < expit(truth[a] - truth[b])).astype(float)
    return Choices(a, b, won, won, np.ones(len(a)), a // 3), features, truth[a] - truth[b]


def no_margins(choices):
    return np.zeros((len(choices.a), 0))


def test_the_true_log_odds_are_found_on_their_own_scale():
    choices, features, truth = world(0, prompts=600)
    found = learn(choices, no_margins(choices), features)
    fitted = (features[choices.a] - features[choices.b]) @ found.head
    for log_odds in (fitted, found.held_out):
        assert np.corrcoef(log_odds, truth)[0, 1] > 0.97
        assert log_odds @ truth / (log_odds @ log_odds) == pytest.approx(1, abs=0.15)


def test_coin_flips_give_chance_although_the_features_could_learn_them_by_heart():
    found = []
    for seed in range(20):
        choices, features, _ = world(seed, prompts=40, width=100, signal=0)
        log_odds = learn(choices, no_margins(choices), features).held_out
        found.append(widened(pair_accuracy(log_odds, choices.won - 0.5, choices.cluster)))
    assert np.mean([each.value for each in found]) == pytest.approx(0.5, abs=0.03)
    assert sum(each.low < 0.5 < each.high for each in found) >= 19


def test_no_vote_on_a_prompt_reaches_that_prompts_held_out_log_odds():
    choices, features, _ = world(1, prompts=40)
    first = choices.cluster == 0
    won = np.where(first, 1 - choices.won, choices.won)
    one, other = (
        learn(each, no_margins(each), features).held_out
        for each in (choices, replace(choices, won=won, target=won))
    )
    assert one[first] == pytest.approx(other[first], abs=1e-9)
    assert one[~first] != pytest.approx(other[~first], abs=1e-3)


def test_judges_are_weighed_whatever_their_units_and_direction():
    choices, features, truth = world(2, prompts=600)
    noise = np.random.default_rng(0).normal(size=len(truth))
    margins = np.column_stack([-1000 * truth, noise, 0 * noise])
    backwards, useless, constant = learn(choices, margins, features[:, :0]).blend
    assert backwards == pytest.approx(-0.001, rel=0.15)
    assert abs(useless) < 0.2
    assert constant == 0
