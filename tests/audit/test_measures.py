import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.special import expit

from arena.agreement.audit import advantage, examine, gap, is_hard
from arena.agreement.reliability import calibration, krippendorff_alpha
from arena.core.preferences import Judgement, Opinion, Pair, Side
from arena.core.verdicts import Verdict

SIGNS = {"A": 1, "B": -1, "=": 0}


def votes(letters):
    return tuple(Verdict(SIGNS[x], soft=False) if x in SIGNS else None for x in letters)


def pair(name, chosen="a", a=("x",), b=("y",), models="mn"):
    return Pair(str(name), str(name), (), Side(models[0], a), Side(models[1], b), chosen)


def opinion(*orders):
    return Opinion("j", {str(n): Judgement(votes(f), votes(r)) for n, (f, r) in enumerate(orders)})


def test_official_and_merged_accuracy_on_each_kind_of_pair():
    # Right twice, wrong twice, always first, a tie, one order failed, and never asked.
    said = opinion("AB", "BA", "AA", "=B", "A?")
    accuracy = examine([pair(n) for n in range(6)], said).accuracy
    assert (accuracy.official.value, accuracy.official.n) == (pytest.approx(5 / 9), 9)
    assert (accuracy.merged.value, accuracy.merged.n) == (0.5, 2)
    assert accuracy.coverage.value == pytest.approx(2 / 6)
    assert (accuracy.pair_accuracy.value, accuracy.pair_accuracy.n) == (0.5, 4)
    assert (accuracy.missing, accuracy.failed) == (1, 1)


def test_margins_see_through_a_bias_that_ruins_the_official_score():
    said = Opinion("j", {str(n): Judgement((Verdict(4),), (Verdict(2),)) for n in range(9)})
    found = examine([pair(n) for n in range(9)], said)
    assert (found.accuracy.official.value, found.accuracy.merged.value) == (0.5, 1)
    assert found.accuracy.merged.low < 0.8
    assert (found.position.log_odds, found.position.consistency.value) == (3, 0)


@given(st.lists(st.tuples(*[st.text("AB=?", max_size=3)] * 2, st.booleans()), min_size=1))
def test_exchanging_the_contestants_changes_no_accuracy(rows):
    pairs = [pair(n, "ab"[row[2]]) for n, row in enumerate(rows)]
    mirrored = [pair(n, "ba"[row[2]]) for n, row in enumerate(rows)]
    one = examine(pairs, opinion(*((f or "?", r or "?") for f, r, _ in rows)))
    other = examine(mirrored, opinion(*((r or "?", f or "?") for f, r, _ in rows)))
    assert one.accuracy == other.accuracy


def test_a_taste_for_length_and_for_images_shows_as_a_gap(tmp_path):
    pairs = [pair(n, "ab"[n % 2], a=("a long answer", tmp_path), b=("short",)) for n in range(40)]
    found = examine(pairs, opinion(*["AB"] * 40))
    for contrast in (found.length, found.images):
        assert (contrast.one.value, contrast.other.value, contrast.gap.value) == (1, 0, 1)
        assert 0.8 < contrast.gap.low < 1
    assert found.same_model is None


def test_same_model_pairs_are_set_against_the_others():
    pairs = [pair(n, models="mm" if n < 4 else "mn") for n in range(8)]
    contrast = examine(pairs, opinion("AB", "BA", "BA", "BA", *["AB"] * 4)).same_model
    assert (contrast.one.value, contrast.other.value, contrast.gap.value) == (0.25, 1, -0.75)


def test_more_votes_outvote_a_slip():
    found = examine([pair(0), pair(1)], opinion(("BAA", "ABB"), ("AAA", "BBB")))
    assert [share.value for share in found.by_votes] == [0.5, 0.75, 1]


def test_alpha_matches_krippendorffs_binary_example():
    # Two observers on ten units, six agreements: 1 - 19 * 4 / (14 * 6).
    units = ["AB", "BB", "AB", "AA", "AA", "AB", "AA", "AA", "BA", "AA"]
    alpha = krippendorff_alpha([Judgement(votes(unit)) for unit in units], np.arange(10))
    assert alpha.value == pytest.approx(0.095, abs=5e-4)
    assert alpha.low < alpha.value < alpha.high
    assert krippendorff_alpha([Judgement(votes("AA"), votes("AA"))], np.arange(1)) is None


@pytest.mark.parametrize("boldness", [1, 4])
def test_calibration_finds_how_much_too_sure_a_judge_is(boldness):
    rng = np.random.default_rng(0)
    true = rng.normal(0, 1.5, 4000)
    people = np.where(rng.random(4000) < expit(true), 1, -1)
    found = calibration(boldness * true * people, np.arange(4000))
    assert found.scale == pytest.approx(1 / boldness, rel=0.1)
    assert (found.error < 0.03) == (boldness == 1)
    assert sum(part.accuracy.n for part in found.bins) == 4000


def test_intervals_of_a_gap_cover_when_prompts_differ():
    rng, cluster, hits = np.random.default_rng(0), np.arange(300) // 10, 0
    for _ in range(400):
        edge = rng.uniform(-0.2, 0.4, 30)[cluster]
        one, other = (rng.random(300) < 0.5 + edge), (rng.random(300) < 0.5)
        found = gap(one.astype(float), other.astype(float), cluster)
        hits += found.low <= 0.1 <= found.high
    assert 0.93 <= hits / 400 <= 0.985


@pytest.mark.parametrize("loss", [0, 0.1])
def test_the_interval_on_the_difference_of_two_rubrics_covers(loss):
    """The second rubric mostly agrees with the first, and fails on whole prompts at a time."""
    rng, prompts = np.random.default_rng(0), np.arange(60).repeat(4)
    covered = 0
    for _ in range(500):
        one = rng.random(240) < 0.7
        other = np.where(rng.random(240) < 0.3, rng.random(240) < 0.7, one)
        other &= (rng.random(60) >= loss)[prompts]
        between = gap(one * 1.0, other * 1.0, prompts)
        covered += between.low <= 0.7 * loss <= between.high
    assert 0.94 <= covered / 500 <= 0.99


def test_judges_are_compared_on_the_pairs_that_both_judged():
    found = advantage([pair(n) for n in range(3)], opinion("AB", "AB", "BA"), opinion("AB", "BA"))
    assert (found.value, found.n) == (0.5, 2)


@pytest.mark.parametrize(("dissent", "hard"), [(0, False), (1, False), (2, True)])
def test_a_pair_is_easy_from_17_of_18_votes(dissent, hard):
    judges = [opinion("BB" if n < dissent else "AB") for n in range(9)]
    assert is_hard(pair(0, chosen="b"), judges) is hard
    assert is_hard(pair("unheard"), judges) is None
