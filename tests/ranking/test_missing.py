"""Certainty must be earned: repeated prompts, missing outputs, failed calls and unfinished runs."""

import contextlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import arena
from arena.core.evidence import Evidence
from arena.core.findings import Finding
from arena.ranking.baseline import check_baseline
from tests.fakes import FakeJudge, quality, ratings, write_outputs
from tests.ranking.logs import noted, rows
from tests.rating import rank

TURNS = "The order turns on"


def qualities(prompts=60):
    """`worst` is the best on the even prompts, and far the worst on the others."""
    rng = np.random.default_rng(0)
    worst = np.where(np.arange(prompts) % 2, -9.0, 3.0)
    return pd.DataFrame(
        {"good": 1 + rng.normal(size=prompts), "fair": rng.normal(size=prompts) / 2, "worst": worst}
    )


def scores(grid):
    table = grid.reset_index(names="prompt").melt("prompt", var_name="model", value_name="score")
    return table.dropna().astype({"prompt": str})


def write(folder, grid):
    folder.mkdir()
    lines = (json.dumps({"id": f"p{n}", "prompt": f"scene {n}"}) + "\n" for n in grid.index)
    (folder / "prompts.jsonl").write_text("".join(lines))
    for row in scores(grid).itertuples():
        (folder / "outputs" / row.model).mkdir(parents=True, exist_ok=True)
        (folder / "outputs" / row.model / f"p{row.prompt}.txt").write_text(str(row.score))
    return folder


@pytest.mark.parametrize("soft", [True, False])
def test_ids_that_repeat_a_prompt_are_one_cluster(tmp_path, soft):
    five = write_outputs(tmp_path / "five", ("good", "poor"), 5, text=True)
    copies = shutil.copytree(five, tmp_path / "copies")
    with (copies / "prompts.jsonl").open("a") as prompts:
        for n in range(5, 100):
            print(json.dumps({"id": f"p{n}", "prompt": f"scene {n % 5}"}), file=prompts)
            for model in (copies / "outputs").iterdir():
                shutil.copy(model / f"p{n % 5}.txt", model / f"p{n}.txt")
    once, often = (
        arena.run(folder, judge=FakeJudge(soft=soft), schedule="ring", db=folder / "a.duckdb")
        for folder in (five, copies)
    )
    assert often.models[0].low == pytest.approx(once.models[0].low)
    assert noted(often, "100 prompt ids repeat 5") and not noted(once, "prompt ids repeat")


@pytest.mark.parametrize("seeds", [4, 10])
def test_seeds_under_their_own_ids_seldom_part_equal_models(seeds):
    rng, ids = np.random.default_rng(0), np.arange(40 * seeds).astype(str)
    contents, sure = pd.Series(np.arange(len(ids)) // seeds, ids), 0
    for _ in range(100):
        lead = np.repeat(rng.normal(size=40), seeds) + rng.normal(size=len(ids))
        battles = pd.DataFrame({"prompt": ids, "a": "p", "b": "q", "share": 1.0 * (lead > 0)})
        sure += rank(Evidence("log", battles, contents=contents)).models[0].rank_high == 1
    assert sure <= 8


def test_a_vote_log_is_clustered_by_its_prompts_text():
    log = pd.DataFrame({"prompt_id": range(60), "prompt": [f"a cat {n % 12}" for n in range(60)]})
    log = log.assign(model_a="p", model_b="q", winner=np.where(log.index % 3, "p", "q"))
    assert arena.leaderboard(log).method["clusters"] == 12
    assert arena.leaderboard(log, cluster="prompt_id").method["clusters"] == 60


@pytest.mark.parametrize("schedule", ["adaptive", "round-robin"])
def test_a_model_cannot_win_by_leaving_out_its_bad_outputs(command, tmp_path, schedule):
    folder = write(tmp_path / "set", qualities().where(lambda grid: grid > -9))
    board = arena.run(folder, judge=FakeJudge(), schedule=schedule)
    first = board.models[0]
    assert (first.model, first.missing, first.rank_low, first.rank_high) == ("worst", 30, 1, 3)
    assert board.doubts == ("missing",) and noted(board, "worst lacks outputs for 30 of 60")
    assert "settled" not in json.dumps(board.to_dict())
    check = ("leaderboard", "--baseline", "good", "--candidate", "worst")
    done = command(*check)
    assert done.returncode == 3 and "worst passes only if" in done.stderr
    assert command(*check, "--tolerance", "10").returncode == 3
    lost = json.loads(command("leaderboard", "--missing", "lose", "--json").stdout)
    assert lost["models"][0]["model"] == "good" and not lost["doubts"]


def test_counting_missing_outputs_as_losses_equals_the_lowest_score():
    grid = qualities()
    whole = arena.leaderboard(scores(grid))
    lost = arena.leaderboard(scores(grid.where(grid > -9)), missing="lose")
    assert ratings(lost) == pytest.approx(ratings(whole), abs=1e-4)
    assert [row.low for row in lost.models] == pytest.approx([row.low for row in whole.models])
    assert lost.battles == 120 and noted(lost, "count as losses")


def test_the_bound_holds_where_only_some_prompts_were_judged():
    grid = qualities(400)
    offered = scores(grid.where(grid > -9))
    pairs = offered.merge(offered, on="prompt", suffixes=("_a", "_b")).query("model_a < model_b")
    battles = pairs.rename(columns={"model_a": "a", "model_b": "b"})
    battles = battles.assign(share=1.0 * (battles["score_a"] > battles["score_b"]))
    some = battles[battles["prompt"].astype(int) < 200]
    board = rank(Evidence("run", some, outputs=offered, scheduled=True), missing="lose")
    assert ratings(board) == pytest.approx(ratings(arena.leaderboard(scores(grid))), abs=15)


def test_a_few_missing_outputs_that_change_nothing_get_no_note():
    grid = qualities().drop(columns="worst").assign(poor=-2.0)
    grid.iloc[:2, 0] = grid.iloc[5:25, 2] = np.nan
    board = arena.leaderboard(scores(grid))
    assert not board.doubts and not noted(board, TURNS)
    assert not check_baseline(board, "fair", ["good"], None).doubts


def test_a_category_counts_prompts_on_which_one_output_is_left():
    table = scores(qualities().drop(columns="fair").where(lambda grid: grid > -9))
    table["kind"] = np.where(table["prompt"].astype(int) < 30, "early", "late")
    early = arena.leaderboard(table, by="kind").categories["early"]
    assert rows(early)["worst"].coverage == 0.5 and noted(early, TURNS)


def test_models_on_other_prompts_are_not_missing_each_other():
    grid = pd.concat([qualities(20), qualities(20).add_prefix("other-")], ignore_index=True)
    board = arena.leaderboard(scores(grid), missing="lose")
    assert ratings(board) == pytest.approx(ratings(arena.leaderboard(scores(grid))))
    assert not arena.leaderboard(scores(grid)).doubts


def test_a_filter_that_refuses_one_models_worst_outputs(command, tmp_path):
    folder = write(tmp_path / "set", qualities())
    judge = FakeJudge(fails=lambda _, *outputs: min(map(quality, outputs)) == -9)
    board = arena.run(folder, judge=judge, schedule="round-robin")
    assert [(row.model, row.failed) for row in board.models] == [
        ("worst", 60),
        ("good", 0),
        ("fair", 0),
    ]
    assert noted(board, TURNS) and noted(board, "worst 60") and board.models[0].rank_high > 1
    assert command("leaderboard", "--baseline", "good", "--candidate", "worst").returncode == 3
    whole = arena.run(folder, judge=FakeJudge("open"), schedule="round-robin")
    lost = arena.leaderboard(judge="fake", missing="lose")
    assert ratings(lost) == pytest.approx(ratings(whole), abs=0.1)


def test_between_two_models_a_failure_may_be_eithers():
    ids = np.arange(60).astype(str)
    matches = pd.DataFrame({"prompt": ids, "a": "p", "b": "q"})
    outputs = pd.DataFrame({"prompt": np.tile(ids, 2), "model": np.repeat(["p", "q"], 60)})
    run = Evidence("run", matches[:30].assign(share=0.9), outputs=outputs, scheduled=True)
    unclear = replace(run, failures=matches[30:], failed=30)
    assert [row.failed for row in rank(unclear).models] == [30, 30]
    assert rank(unclear).doubts == rank(unclear, missing="lose").doubts == ("missing",)
    assert not rank(replace(unclear, failures=matches[30:].assign(blame="b"))).doubts


def test_a_control_does_not_hide_missing_outputs():
    table = scores(qualities().where(lambda grid: grid > -9))
    table["length"] = np.random.default_rng(1).integers(50, 99, len(table))
    given = Evidence("scores", scores=table)
    assert rank(given, control="length").doubts == ("missing",)
    assert rank(given, control="length", missing="lose").models[0].model == "good"


def test_a_run_cut_short_passes_no_check(command, tmp_path):
    def expired(*_):
        if len(judge.calls) > 6:
            raise arena.JudgeError("The key has expired.")

    judge = FakeJudge(fails=expired)
    with pytest.raises(arena.JudgeError):
        arena.run(write_outputs(tmp_path / "set", ("new", "old"), 60, text=True), judge=judge)
    for more in ((), ("--tolerance", "30")):
        done = command("leaderboard", "--baseline", "old", *more)
        assert done.returncode == 3 and "unfinished" in done.stderr


def test_a_judge_that_always_picks_the_first_is_named(command, tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=40, text=True)
    with contextlib.suppress(arena.JudgeError):
        arena.run(folder, judge=FakeJudge(bias=99, soft=False))
    done = command("leaderboard", "--baseline", "good")
    assert done.returncode == 3 and "tells nothing apart" in done.stderr
    assert "known to within" not in done.stdout


def test_a_biased_judge_whose_margins_vary_is_not(tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=20, text=True)
    board = arena.run(folder, judge=FakeJudge(bias=99), db=tmp_path / "a.duckdb")
    assert board.models[0].model == "good" and not board.doubts and not noted(board, "ties")


def test_a_comparison_carries_the_doubts_of_its_sources():
    grid = qualities()
    found = arena.compare(scores(grid.where(grid > -9)), scores(grid))
    assert [note.partition(": ")[0] for note in found.notes if TURNS in note] == ["DataFrame 1"]


def test_a_few_battles_that_all_tie_get_a_note():
    ties = pd.DataFrame({"prompt": list("123"), "a": "p", "b": "q", "share": 0.5})
    run = Evidence("run", ties.assign(forward=1.0, reverse=1.0), scheduled=True)
    assert noted(rank(run), "3 of the 3 battles are exact ties")
    copies = ties.assign(forward=np.nan, reverse=np.nan)
    assert not noted(rank(replace(run, battles=copies)), "exact ties")


def sampled(prompts=60):
    """Two equal models with four samples a prompt. `spoilt` marks the worst three of `new`."""
    names = {"prompt": [f"p{n}" for n in range(prompts)], "model": ["new", "old"], "sample": "0123"}
    table = pd.MultiIndex.from_product(map(list, names.values()), names=names).to_frame(index=False)
    table["score"] = np.random.default_rng(0).normal(size=len(table)).round(4)
    best = table.groupby(["prompt", "model"])["score"].transform("max")
    return table, (table["model"] == "new") & (table["score"] < best)


@pytest.mark.parametrize("kept_as", ["no row", "blank"])
def test_scores_count_the_samples_that_were_thrown_away(command, tmp_path, kept_as):
    table, spoilt = sampled()
    left = (
        table[~spoilt] if kept_as == "no row" else table.assign(score=table["score"].mask(spoilt))
    )
    board = arena.leaderboard(left)
    assert [(r.model, r.coverage, r.missing, r.rank_high) for r in board.models] == [
        ("new", 0.25, 180, 2),
        ("old", 1.0, 0, 2),
    ]
    assert board.doubts == ("missing",) and noted(board, "new lacks 180 of its samples")
    lowest = arena.leaderboard(table.assign(score=table["score"].mask(spoilt, -50)))
    assert ratings(arena.leaderboard(left, missing="lose")) == pytest.approx(ratings(lowest))

    left.to_csv(tmp_path / "scores.csv", index=False)
    gate = ("leaderboard", tmp_path / "scores.csv", "--baseline")
    assert command(*gate, "old").returncode == command(*gate, "new").returncode == 3
    assert command(*gate, "old", "--missing", "lose").returncode == 4


def test_a_model_that_always_has_fewer_samples_lacks_none():
    table, _ = sampled()
    board = arena.leaderboard(table.query("model == 'old' or sample == '0'"))
    assert [row.coverage for row in board.models] == [1, 1] and not board.doubts


@pytest.mark.parametrize("others", [["good"], ["good", "fair"]])
def test_a_model_with_no_score_stays_on_the_board(command, tmp_path, others):
    table = scores(qualities().assign(fair=1.0)[[*others, "worst"]])
    table.loc[table["model"] == "worst", "score"] = np.nan
    board = arena.leaderboard(table)
    assert board.empty == ("worst",) and "worst" in board.unrated and board.doubts == ("empty",)
    assert board.metrics()["coverage/worst"] == 0
    table.to_csv(path := tmp_path / "scores.csv", index=False)
    for more in ((), ("--baseline", "good"), ("--baseline", "worst")):
        assert command("leaderboard", path, *more).returncode == 3


def test_prompts_that_a_model_was_not_asked_are_not_missing():
    offered = scores(qualities().where(lambda grid: grid > -9))
    pairs = offered.merge(offered, on="prompt", suffixes=("_a", "_b")).query("model_a < model_b")
    battles = pairs.rename(columns={"model_a": "a", "model_b": "b"})
    battles = battles.assign(share=1.0 * (battles["score_a"] > battles["score_b"]))
    absent = pd.DataFrame({"prompt": np.arange(1, 60, 2).astype(str), "model": "worst"})
    run = Evidence("run", battles, outputs=offered, scheduled=True)
    board = rank(replace(run, absent=absent.assign(sample="", state="unasked")))
    first = board.models[0]
    assert (first.model, first.coverage, first.missing, first.unasked) == ("worst", 1, 0, 30)
    assert not board.doubts and noted(board, "worst was not asked 30")
    assert rank(replace(run, absent=absent.assign(sample="", state="missing"))).doubts


@pytest.mark.parametrize(
    ("model", "undermines", "passes"),
    [
        (None, True, False),
        ("good", True, False),
        ("fair", True, False),
        ("worst", True, True),
        ("good", False, True),
    ],
)
def test_the_gate_heeds_the_findings_that_bear_on_it(model, undermines, passes):
    finding = Finding("blank", model, 9, "Nine are blank.", undermines)
    board = rank(Evidence("scores", scores=scores(qualities()), findings=(finding,)))
    for tolerance in (None, 30):
        check = check_baseline(board, "fair", ["good"], tolerance)
        assert check.passed == passes


def test_a_footer_under_the_scores_is_no_model():
    footer = pd.DataFrame({"prompt": [""], "model": ["Rated in March"]})
    assert not arena.leaderboard(pd.concat([scores(qualities()), footer])).unrated
