import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.stats import binomtest

from arena.core.evidence import Evidence
from arena.ranking.indexing import battles_of
from arena.ranking.rating import RatingOptions
from arena.ranking.wins import mean_share, win_rates


def rate(rows, rival="b", options=None, **more):
    columns = ["prompt", "a", "b", "share", "sample_a", "sample_b"][: len(rows[0])]
    battles = battles_of(Evidence("votes", pd.DataFrame(rows, columns=columns), **more))
    return next(win_rates(battles, "a", [rival], options or RatingOptions()))


@pytest.mark.parametrize(("won", "of"), [(0, 1), (5, 5), (0, 40), (1, 3), (37, 40), (500, 900)])
def test_single_wins_get_the_exact_binomial_interval(won, of):
    share = (np.arange(of) < won).astype(float)
    exact = binomtest(won, of).proportion_ci()
    assert mean_share(share, np.ones(of), np.arange(of)) == pytest.approx((won / of, *exact))


@given(st.lists(st.tuples(st.sampled_from([0, 0.5, 1]), st.integers(0, 5)), min_size=1))
def test_the_interval_holds_the_rate_and_mirrors(rows):
    share, cluster = map(np.array, zip(*rows, strict=True))
    mean, low, high = mean_share(share, np.ones(len(share)), cluster)
    mirrored = mean_share(1 - share, np.ones(len(share)), cluster)
    assert 0 <= low <= mean <= high <= 1 and low < high
    assert mirrored == pytest.approx((1 - mean, 1 - high, 1 - low))


@pytest.mark.parametrize(("prompts", "truth"), [(4, 0.5), (10, 0.97), (60, 0.03), (60, 0.6)])
def test_it_covers_where_a_prompts_votes_agree(prompts, truth):
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        cluster = np.repeat(np.arange(prompts), rng.integers(1, 9, prompts))
        won = rng.random(len(cluster)) < rng.beta(truth, 1 - truth, prompts)[cluster]
        _, low, high = mean_share(won.astype(float), np.ones(len(won)), cluster)
        held.append(low <= truth <= high)
    assert np.mean(held) >= 0.94


def test_repeated_votes_and_repeated_prompts_add_nothing():
    rows = [(f"p{n}", "b", "a", [0.1, 0.45, 0.5, 1][n % 4]) for n in range(12)]
    once, often = rate(rows), rate(rows * 5)
    assert (once.wins, once.ties, once.losses, once.win_rate) == (6, 3, 3, 0.625)
    assert (often.wins, often.low, often.high) == (30, once.low, once.high)
    copies = [(f"{row[0]}-{n}", *row[1:]) for row in rows for n in range(3)]
    contents = pd.Series({row[0]: row[0].partition("-")[0] for row in copies})
    assert rate(copies, contents=contents).low == once.low


def test_a_prompt_with_more_samples_weighs_no_more():
    rows = [("many", "a", "b", 1.0, str(n), "0") for n in range(9)]
    found = rate([*rows, ("one", "a", "b", 0.0, "0", "0")])
    assert (found.wins, found.losses, found.win_rate, found.basis) == (9, 1, 0.5, "played")


def test_a_rate_is_inferred_or_unknown_where_the_two_never_met():
    rows = [(f"p{n}", x, y, float(n % 4 > 0)) for n in range(40) for x, y in ("ab", "bc", "xy")]
    far, apart = rate(rows, "c"), rate(rows, "x")
    assert (far.basis, far.wins, far.losses) == ("inferred", 0, 0)
    assert far.low < far.win_rate == pytest.approx(0.9) and far.high < 1
    assert apart.basis == "unknown" and np.isnan(apart.win_rate)


def test_meetings_that_a_schedule_chose_by_result_are_not_taken_as_played():
    rows = [(f"p{n}", *pair, float(n % 3 > 0)) for n in range(30) for pair in ("ac", "bc")]
    rows += [(f"p{n}", "a", "b", float(n % 2)) for n in range(20)]
    outputs = pd.DataFrame(
        [(f"p{n}", m) for n in range(30) for m in "abc"], columns=["prompt", "model"]
    )
    for schedule, basis in (("adaptive", "played"), ("knockout", "inferred")):
        run = {"outputs": outputs, "scheduled": True, "settings": {"schedule": schedule}}
        assert rate(rows, **run).basis == basis and rate(rows, "c", **run).basis == "played"


def test_an_inferred_interval_widens_where_ratings_do_not_fit_the_pairs():
    def width(upset):
        chances = {"ac": 0.5, "cb": 0.5, "cd": upset, "de": upset, "ec": upset}
        rows = [(f"p{n}", *xy, float(n < 400 * p)) for n in range(400) for xy, p in chances.items()]
        return (found := rate(rows)).high - found.low

    assert width(0.5) < 0.25 < 0.5 < width(0.8)
