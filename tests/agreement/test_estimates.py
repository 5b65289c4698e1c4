"""Rank correlations, pair accuracy and the matching of names."""

import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from arena import InputError
from arena.agreement.estimates import kendall, mean_estimate, pair_accuracy, spearman
from arena.inputs.aliases import read_aliases
from arena.ranking.naming import match_models, match_prompts, suggest
from benchmarks.intervals import accuracy_coverage, correlation_coverage

pytestmark = pytest.mark.filterwarnings("error")


def test_one_swap_among_five():
    x, y = [1, 2, 3, 4, 5], [2, 1, 3, 4, 5]
    assert (spearman(x, y).value, kendall(x, y).value) == pytest.approx((0.9, 0.8))


@pytest.mark.parametrize("measure", [spearman, kendall])
def test_a_perfect_order_of_few_is_not_certainty(measure):
    lows = [measure(range(n), range(n)).low for n in (2, 3, 5, 10, 40)]
    assert lows[:2] == [-1, -1] and lows[2] < 0.3 and lows == sorted(lows) and 0.98 < lows[4] < 1
    assert measure([1, 2, 3], [7, 7, 7]) is None and measure([], []) is None


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=2, max_size=12))
def test_reversing_one_side_mirrors_the_interval(points):
    x, y = np.array(points).T
    for measure in (spearman, kendall):
        if found := measure(x, y):
            mirrored = measure(x, -y)
            assert -1 <= found.low <= found.value <= found.high <= 1
            assert (mirrored.low, mirrored.high) == pytest.approx((-found.high, -found.low))


def test_pair_accuracy_drops_the_references_ties_and_halves_ours():
    found = pair_accuracy([2, -1, 0, 1, 1, np.nan], [1, -3, 1, -1, 0, 1])
    assert (found.value, found.n) == (2.5 / 4, 4)
    assert pair_accuracy([1], [0]) is None


def test_independent_trials_get_wilsons_interval():
    found = mean_estimate(np.arange(1000) < 700)
    wilson = stats.binomtest(700, 1000).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(wilson), abs=2e-4)


def test_copies_in_a_cluster_count_once():
    values = np.arange(100) < 70
    copied = mean_estimate(np.repeat(values, 10), np.repeat(np.arange(100), 10))
    assert copied[:3] == pytest.approx(mean_estimate(values)[:3], abs=1e-3)
    assert mean_estimate(np.ones(50), np.arange(50) % 5).low < 0.6
    assert mean_estimate(values, np.zeros(100))[:3] == (0.7, 0, 1)


def test_intervals_cover_in_simulation():
    # Seven models give Kendall few values, so its coverage moves in steps; it is 93% here.
    assert (correlation_coverage(7, 0.9, seeds=300) >= [0.93, 0.9]).all()
    assert 0.93 <= accuracy_coverage(50, 0.5, seeds=600) <= 0.975


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("FLUX.1 Kontext [dev]", "flux-1-kontext-dev"),
        ("DALL·E 3", "dalle3"),
        ("Stable Diffusion v1.5", "stable_diffusion_v1-5"),
        ("Flux.2 [klein] 9B", "flux-2-klein-9b"),
    ],
)
def test_spelling_alone_is_looked_past(one, other):
    assert match_models([one, "x"], ["y", other]) == {one: other}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("flux-1.1-pro", "flux-11-pro"),
        ("gpt-image-1", "gpt-image-1.5"),
        ("Qwen-Image-Edit", "qwen-image-edit-2511"),
        ("grok-imagine-image", "grok-imagine-image (20260207)"),
        ("Command R", "Command R+"),
        ("Llama-3-8B", "Llama-3.8B"),
        ("ours-cfg=-1", "ours-cfg=1"),
        ("someone/sdxl", "sdxl"),
    ],
)
def test_two_versions_are_only_suggested(one, other):
    assert match_models([one], [other]) == {}
    assert suggest([one], [other, "unrelated"]) == {one: (other,)}


def test_a_spelling_that_two_models_share_joins_neither():
    assert match_models(["my-model", "My Model"], ["my_model"]) == {}
    assert match_models(["my-model", "My Model"], ["My Model"]) == {"My Model": "My Model"}


def test_aliases_work_in_any_direction_and_beat_equal_names():
    aliases = [["theirs", "middle"], ["Ours", "middle"], ["v2", "latest"]]
    found = match_models(["ours", "latest"], ["theirs", "v2"], aliases)
    assert found == {"ours": "theirs", "latest": "v2"}
    with pytest.raises(InputError, match="lists apart"):
        match_models(["v1", "v2"], ["latest"], [["v1", "latest"], ["v2", "latest"]])


def test_prompt_ids_survive_a_spreadsheet():
    assert match_prompts(["007", "p1"], ["7", "P1"]) == {"007": "7", "p1": "P1"}
    assert match_prompts(["007", "07"], ["7"]) == {}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "é 1,b\n"),
        ("a.csv", "\ufeffOur names\r\n\r\nalias;model\r\né 1;b\r\n"),
        ("a.tsv", "é 1\tb\t\n"),
        ("a.txt", "é 1 -> b\n"),
        ("a.json", json.dumps({"é 1": "b"})),
        ("a.json", json.dumps({"aliases": {"é 1": ["b"]}})),
        ("a.json", json.dumps([{"alias": "é 1", "model": "b"}])),
        ("a.xlsx", None),
    ],
)
def test_aliases_as_people_save_them(tmp_path, name, content):
    if content is None:
        book = openpyxl.Workbook()
        book.active.append(["é 1", "b"])
        book.save(tmp_path / name)
    else:
        (tmp_path / name).write_bytes(content.encode())
    assert read_aliases(tmp_path / name)[-1] == ["é 1", "b"]


def test_a_file_without_aliases_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\n")
    with pytest.raises(InputError, match=r"a\.txt holds no aliases"):
        read_aliases(tmp_path / "a.txt")
