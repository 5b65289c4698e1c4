"""Comparisons of sources."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import arena
from arena import InputError
from arena.core.findings import Finding
from arena.suites.mpie.sheet import ImageKey, Sheet, save_sheet
from tests.fakes import FakeJudge, write_outputs
from tests.ranking.logs import noted, record, votes


def board(**scores):
    return pd.DataFrame({"model": list(scores), "score": list(scores.values())})


def scores(grid, models="pqrs"):
    """From a row of scores for each prompt."""
    cells = [(f"p{n}", models[m], x) for n, row in enumerate(grid) for m, x in enumerate(row)]
    return pd.DataFrame(cells, columns=["prompt", "model", "score"]).dropna()


def shares(*battles):
    return pd.DataFrame(battles, columns=["prompt", "model_a", "model_b", "share"])


@pytest.mark.parametrize(
    ("column", "spearman", "kendall"),
    [("elo", 6 / 7, 5 / 7), ("elo_rank", 6 / 7, 5 / 7), ("pointwise_score", 5 / 14, 1 / 7)],
)
def test_genarenas_published_correlations(data, column, spearman, kendall):
    table = data / "genarena-paper/elo_vs_lmarena.csv"
    (found,) = arena.compare(f"{table}#{column}", f"{table}#lmarena_score")
    assert (found.n, found.spearman, found.kendall) == pytest.approx((7, spearman, kendall))
    assert found.spearman_interval[0] < 0.2 and noted(found, "only 7 models")
    assert "pair_accuracy" not in found.to_dict()


def test_real_boards_are_joined_by_spelling_and_alias_only(data):
    ours = f"{data}/genarena-paper/leaderboard.csv#basic_elo"
    theirs = data / "leaderboards/lmarena/2026-04-19/image-edit.json"
    banana = "gemini-2.5-flash-image-preview (nano-banana)"
    (found,) = arena.compare(ours, theirs)
    assert found.n == 8 and {"Qwen-Image-Edit-2509", "GPT Image 1 [High]"} <= set(found.only_a)
    assert banana in found.suggestions["Nano Banana"] and banana in found.unmatched
    assert arena.compare(ours, theirs, aliases={"Nano Banana": banana})[0].n == 9


def test_every_source_meets_every_later_one():
    first = board(p=4, q=3, r=2, s=1)
    found = arena.compare(first, board(p=1, q=4, r=3, s=2, t=0), arena.leaderboard(first))
    assert [(each.a, each.b, each.spearman) for each in found] == [
        ("DataFrame 1", "DataFrame 2", pytest.approx(-0.2)),
        ("DataFrame 1", "Leaderboard 3", 1),
        ("DataFrame 2", "Leaderboard 3", pytest.approx(-0.2)),
    ]
    furthest = found[0].models[0]
    assert (furthest.model, furthest.rank_a, furthest.rank_b) == ("p", 1, 4)
    assert found[0].unmatched == found[0].only_b == ("t",)
    assert found.to_pandas()["kendall"].tolist() == [0, 1, 0]


def test_pair_accuracy_equals_a_count_by_hand():
    ours, theirs = np.random.default_rng(0).integers(4, size=(2, 30, 4)).astype(float)
    ours[3, 1] = theirs[5, 2] = np.nan
    leads = [
        (x[a] - x[b], y[a] - y[b])
        for x, y in zip(ours, theirs, strict=True)
        for a, b in combinations(range(4), 2)
    ]
    credit = [0.5 if x == 0 else x * y > 0 for x, y in leads if y and not np.isnan(x + y)]
    (found,) = arena.compare(scores(ours), scores(theirs, "PQRS").sample(frac=1, random_state=0))
    assert (found.pairs, found.pair_accuracy) == pytest.approx((len(credit), np.mean(credit)))
    assert found.pairs + found.reference_ties == 180 - 6


def test_only_judged_matches_count_and_votes_on_one_are_averaged():
    crowd = shares(
        ("p0", "p", "q", 1), ("p0", "q", "p", 0), ("p0", "q", "p", 1),  # p, by two to one
        ("p1", "p", "q", 1), ("p1", "q", "p", 1),  # a tie
        ("p1", "r", "q", 1), ("p9", "p", "r", 1),
    )  # fmt: skip
    metric = scores([[3, 2, 1], [3, 2, 1]])
    (found,) = arena.compare(metric, crowd)
    assert (found.pairs, found.reference_ties, found.pair_accuracy) == (2, 1, 0.5)
    assert arena.compare(crowd, metric)[0].pairs == 3


def test_disputes_put_a_sure_judge_and_a_wide_gap_first():
    judge = shares(*((f"p{n}", "p", "q", x) for n, x in enumerate([0.999, 0.05, 0.6, 0.95, 0.9])))
    mesh = scores([[0.5, 0.51], [0.9, 0.1], [0.0, 1.0], [0.7, 0.2], [0.4, 0.4]])
    (found,) = arena.compare(judge, mesh)
    assert [(d.prompt, d.preferred, d.share_a, d.scores_b) for d in found.disputes] == [
        ("p1", "q", 0.95, (0.1, 0.9)),
        ("p0", "p", 0.999, (0.5, 0.51)),
        ("p2", "p", 0.6, (0.0, 1.0)),
    ]
    assert (found.sure, found.sure_disputed, found.pairs) == (3, 2, 4)


@pytest.mark.parametrize("labelled", [0, 1])
def test_categories_come_from_either_side(labelled):
    sides = [scores([[3, 2, 1]] * 4), scores([[3, 2, 1]] * 3 + [[1, 2, 3]])]
    sides[labelled]["kind"] = np.repeat(["calm", "calm", "calm", "hug"], 3)
    found = arena.compare(*sides, by="kind")
    parts = {
        name: (c.spearman, c.pair_accuracy, c.pairs) for name, c in found[0].categories.items()
    }
    assert parts == {"calm": (1, 1, 9), "hug": (-1, 0, 3)}
    assert found.to_pandas()["pair_accuracy"].tolist() == [0.75, 1, 0]


def test_a_board_stands_whole_in_each_category():
    ours = scores([[3, 2, 1], [1, 2, 3]]).assign(kind=list("xxxyyy"))
    (found,) = arena.compare(ours, board(p=3, q=2, r=1), by="kind")
    assert [part.spearman for part in found.categories.values()] == [1, -1]
    assert noted(found, "cannot be split by kind")


def test_a_coarser_cluster_widens_the_pair_accuracy():
    ours = scores([[2, 1]] * 120)
    theirs = scores([[2, 1]] * 80 + [[1, 2]] * 40).assign(scene=np.arange(240) // 20)
    narrow, wide = (
        np.ptp(arena.compare(ours, theirs, cluster=column)[0].pair_accuracy_interval)
        for column in (None, "scene")
    )
    assert wide > 2.5 * narrow


def test_ratings_of_unlinked_groups_are_never_mixed():
    log = votes(*record("p", "q", 6, 4), *record("q", "r", 6, 4), *record("s", "t", 9, 1))
    found = arena.compare(log, board(p=9, q=8, r=7, s=2, t=1))
    assert [(each.group, each.n, each.spearman) for each in found] == [(1, 3, 1), (2, 2, 1)]


def test_other_prompt_ids_are_pointed_out():
    ours = scores([[3, 2, 1]] * 2)
    (found,) = arena.compare(ours, ours.assign(prompt="x" + ours["prompt"]))
    assert found.spearman == 1 and found.pair_accuracy is None and noted(found, "same prompt ids")


def test_a_side_that_ties_everything_has_no_correlation():
    (found,) = arena.compare(scores([[1, 1, 1]] * 3), scores([[3, 2, 1]] * 3))
    assert (found.spearman, found.pair_accuracy) == (None, 0.5) and noted(found, "no order")


def test_two_judges_of_one_database(tmp_path):
    folder, db = write_outputs(tmp_path / "set", text=True), tmp_path / "arena.duckdb"
    for judge in (FakeJudge("one"), FakeJudge("two", bias=0.0, soft=False)):
        arena.run(folder, judge=judge, schedule="round-robin", db=db)
    (found,) = arena.compare(f"{db}#one", f"{db}#two", by="kind")
    assert (found.spearman, found.pair_accuracy, found.pairs) == (1, 1, 18)
    assert list(found.categories) == ["even", "odd"]


def test_a_judge_against_each_mesh_axis_in_its_database(tmp_path):
    folder, db = write_outputs(tmp_path / "set", text=True), tmp_path / "arena.duckdb"
    arena.run(folder, judge=FakeJudge(), schedule="round-robin", db=db)
    sheet = Sheet(basis={"anatomy": "made up", "interaction": "made up"})
    for file in folder.glob("outputs/*/*.txt"):
        score = float(file.read_text()) / 10
        fused = (file.stem, file.parent.name) == ("p1", "good")
        row = sheet.row(ImageKey(file.stem, file.parent.name))
        row.update(anatomy=0.0 if fused else score, interaction=1 - score)
    save_sheet(db, sheet)
    anatomy, interaction = arena.compare(db, f"{db}#mesh", by="kind")
    assert (interaction.spearman, interaction.pair_accuracy) == (-1, 0)
    assert [part.pair_accuracy for part in anatomy.categories.values()] == pytest.approx([1, 7 / 9])
    disputed = [(each.prompt, each.preferred, each.other) for each in anatomy.disputes]
    assert sorted(disputed) == [("p1", "good", "fair"), ("p1", "good", "poor")]


def test_a_pack_stands_for_each_axis(data):
    records = data / "mpie/mesh_v3_records.jsonl"
    (against_itself,) = arena.compare(f"{records}#anatomy", f"{records}#anatomy")
    models = {row.model: row.rating_a for row in against_itself.models}
    found = arena.compare(board(**models), records)
    assert [each.b.rpartition("#")[2] for each in found] == ["anatomy", "interaction"]
    assert found[0].spearman == 1
    assert [each.b for each in arena.compare(f"{records}#anatomy", records)] == [found[1].b]


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([board(p=1, q=2)], {}, "two sources"),
        ([[board(p=1, q=2)], "x"], {}, "its own argument"),
        ([board(sdxl=1, q=2), board(sdxl_v2=1, r=2)], {}, r"--aliases(.|\n)*sdxl,sdxl_v2"),
        ([board(p=1, q=2)] * 2, {"by": "kind"}, "No source has a column 'kind'"),
        ([board(p=1, q=2)] * 2, {"aliases": "none.csv"}, r"none\.csv"),
    ],
)
def test_bad_input_names_the_fault(sources, options, message):
    with pytest.raises(InputError, match=message):
        arena.compare(*sources, **options)


def test_a_finding_travels_into_the_comparison():
    votes = pd.DataFrame({"model_a": list("xxy"), "model_b": list("yzz"), "winner": "a"})
    board = arena.leaderboard(votes)
    board = replace(board, findings=(Finding("blank", "x", 3, "x is blank.", True),))
    assert "Leaderboard 1: x is blank." in arena.compare(board, votes).notes
