"""The fit and its intervals: known answers, laws, and second implementations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import optimize, stats
from scipy.special import expit, log_expit

from arena.ranking import intervals, solve
from arena.ranking.design import design_of
from arena.ranking.fit import fit
from arena.ranking.sandwich import Sandwich

pytestmark = pytest.mark.filterwarnings("error")


def simulated(seed=0, models=5, prompts=400, each=6):
    """Battles of one prompt share their outputs' luck, and a covariate sways each."""
    rng = np.random.default_rng(seed)
    prompt = np.repeat(np.arange(prompts), each)
    a = rng.integers(models, size=len(prompt))
    b = (a + rng.integers(1, models, size=len(a))) % models
    quality = np.linspace(1, -1, models) + rng.normal(size=(prompts, models))
    control = rng.normal(size=(len(a), 1))
    lead = quality[prompt, a] - quality[prompt, b] + 0.5 * control[:, 0]
    return a, b, (rng.random(len(a)) < expit(lead)).astype(float), prompt, control


def logistic_regression(x, y, cluster):
    """Coefficients, and the textbook clustered covariance."""
    found = optimize.minimize(
        lambda w: -(y @ log_expit(x @ w) + (1 - y) @ log_expit(-x @ w)),
        np.zeros(x.shape[1]),
        jac=lambda w: x.T @ (expit(x @ w) - y),
    ).x
    chance = expit(x @ found)
    bread = np.linalg.pinv(x.T * (chance * (1 - chance)) @ x, hermitian=True, rcond=1e-9)
    scores = pd.DataFrame(x * (y - chance)[:, None]).groupby(cluster).sum().to_numpy()
    return found, bread @ scores.T @ scores @ bread


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("controlled", [False, True])
def test_agrees_with_a_plain_logistic_regression(clustered, controlled):
    a, b, share, prompt, control = simulated()
    x = np.column_stack([np.eye(5)[a] - np.eye(5)[b], control[:, :controlled]])
    expected, covariance = logistic_regression(x, share, prompt if clustered else np.arange(len(a)))
    found = fit(
        a,
        b,
        share,
        n_models=5,
        cluster=prompt if clustered else None,
        controls=control if controlled else None,
    )
    errors = np.r_[np.sqrt(np.diag(found.covariance)), found.effect_errors]
    assert np.r_[found.strengths, found.effects] == pytest.approx(expected, abs=1e-4)
    assert errors == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.02)
    assert not found.prior


def test_thin_clusters_give_what_dense_ones_give():
    a, b, share, prompt, control = simulated(prompts=60)
    dense, thin = (
        fit(a, b, share, n_models=5, cluster=cluster, controls=control)
        for cluster in (prompt, 1000 * prompt)
    )
    assert thin.covariance == pytest.approx(dense.covariance)


@pytest.mark.parametrize("shared", [0, 90])
def test_battles_that_are_alone_in_their_clusters_count_like_any_cluster(shared):
    a, b, share, prompt, control = simulated(prompts=60)
    cluster = np.r_[prompt[:shared], 100 + np.arange(len(a) - shared)]
    design = design_of(a, b, share, n_models=5, controls=control)
    sandwich = Sandwich(design, solve.solve(design), cluster)
    pulls = sandwich.scores.toarray() @ sandwich.bread
    assert sandwich.measured == pytest.approx(pulls.T @ pulls)


def test_recovers_the_strengths_behind_exact_shares():
    strengths = np.array([1.5, 0.25, -0.5, -1.25])
    a, b = np.triu_indices(4, 1)
    found = fit(a, b, expit(strengths[a] - strengths[b]), n_models=4)
    assert found.strengths == pytest.approx(strengths, abs=1e-7)


def test_a_long_chain_of_lopsided_results_converges():
    a = np.arange(59)
    found = fit(a, a + 1, np.full(59, 0.98), n_models=60)
    assert -np.diff(found.strengths) == pytest.approx(np.log(49), abs=1e-5)
    assert not found.prior


def test_the_prior_leaves_the_other_gaps_alone():
    a, b = np.array([0, 0, 1]), np.array([1, 2, 2])
    found = fit(a, b, [0.75, 1.0, 1.0], n_models=3, weight=[200, 20, 20])
    assert found.prior
    assert found.strengths[0] - found.strengths[1] == pytest.approx(np.log(3), abs=0.01)


def test_repeating_each_prompts_battles_adds_no_certainty():
    a, b, share, prompt, _ = simulated(prompts=100)
    once = fit(a, b, share, n_models=5, cluster=prompt)
    often = fit(*(np.tile(x, 10) for x in (a, b, share)), n_models=5, cluster=np.tile(prompt, 10))
    assert intervals.half_widths(often) == pytest.approx(intervals.half_widths(once), rel=0.01)


@pytest.mark.parametrize(("models", "dof"), [(3, 4.0), (8, 12.0), (40, 300.0)])
def test_simultaneous_intervals_use_the_studentised_range(models, dof):
    reach = intervals._range_quantile(models, dof) * np.sqrt(2)
    assert stats.studentized_range.cdf(reach, models, dof) == pytest.approx(0.95, abs=1e-3)


battles = st.lists(
    st.tuples(
        st.integers(0, 4), st.integers(1, 4), st.sampled_from([0, 0.2, 0.5, 1]), st.integers(0, 3)
    ),
    min_size=1,
    max_size=25,
)


@given(battles, st.permutations(range(5)))
def test_names_sides_and_row_order_do_not_matter(rows, renamed):
    a, step, share, prompt = map(np.array, zip(*rows, strict=True))
    b, renamed = (a + step) % 5, np.array(renamed)
    found = fit(a, b, share, n_models=5, cluster=prompt)
    other = fit(
        renamed[b][::-1], renamed[a][::-1], 1 - share[::-1], n_models=5, cluster=prompt[::-1]
    )
    assert other.strengths[renamed] == pytest.approx(found.strengths, abs=1e-5)
    assert intervals.half_widths(other)[renamed] == pytest.approx(
        intervals.half_widths(found), rel=1e-4
    )


@given(battles)
def test_any_battles_give_finite_ratings_inside_their_rank_ranges(rows):
    a, step, share, prompt = map(np.array, zip(*rows, strict=True))
    found = fit(a, (a + step) % 5, share, n_models=5, cluster=prompt)
    together = found.group[:, None] == found.group
    rank = 1 + (together & (found.strengths[:, None] < found.strengths - 1e-6)).sum(axis=1)
    best, worst = intervals.rank_ranges(found)
    assert np.isfinite(found.strengths).all()
    assert (intervals.half_widths(found) > 0).all()
    assert ((best <= rank) & (rank <= worst)).all()


def test_the_solver_of_large_fields_agrees_with_choix(monkeypatch):
    a, b, share, *_ = simulated(models=30, prompts=40)
    usual = fit(a, b, share, n_models=30)
    monkeypatch.setattr(solve, "_MOST_SPECTRAL", 0)
    assert fit(a, b, share, n_models=30).strengths == pytest.approx(usual.strengths, abs=1e-6)
