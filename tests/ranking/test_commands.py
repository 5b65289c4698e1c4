"""`arena leaderboard` and `arena compare`, as a user runs them."""

import io
import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from rich.console import Console

import arena
from arena import InputError
from arena.report.comparisons import print_comparisons
from arena.report.comparisons_plot import save_scatter
from arena.report.terminal import print_leaderboard
from tests.fakes import FakeJudge, write_outputs
from tests.ranking.logs import record, votes

LONG = "[red]gemini-3.1-flash-image-preview (nano-banana-2) [web-search] $x^$\x1b[2J"
LOG = votes(*record("new", "old", 70, 30), *record("old", "bad", 90, 10))


def shown(print_it, result):
    console = Console(file=io.StringIO(), width=80, force_terminal=True, color_system=None)
    print_it(result, console)
    text = console.file.getvalue()
    assert max(map(len, text.splitlines())) <= 80 and "\x1b" not in text and "…" not in text
    return text


def test_leaderboard_prints_json_and_fails_below_the_baseline(command, tmp_path):
    LOG.to_csv(tmp_path / "votes.csv", index=False)
    extras = ("--matrix", "--head-to-head", "new", "bad", "--anchor", "old=0")
    done = command("leaderboard", "votes.csv", "--json", "--baseline", "old", *extras)
    found = json.loads(done.stdout)
    assert done.returncode == 4 and "bad is worse than the baseline old" in done.stderr
    assert (found["battles"], found["failed"], found["calls"]) == (200, 0, 0)
    keys = {"model", "rating", "low", "high", "rank_low", "rank_high", "battles", "group"}
    assert keys <= set(found["models"][0]) and found["models"][1]["rating"] == 0
    assert found["win_probabilities"]["new"]["old"] == pytest.approx(0.7)
    assert found["head_to_head"]["gap"] == pytest.approx(400 * np.log10(21))


def test_leaderboard_prints_a_table_and_passes_a_better_candidate(command, tmp_path):
    LOG.to_csv(tmp_path / "votes.csv", index=False)
    done = command("leaderboard", "votes.csv", "--baseline", "old", "--candidate", "new")
    assert done.returncode == 0
    assert re.search(r"1 +new +1225 +\d+ to \d+ +100\b", done.stdout)


def test_an_unknown_winner_names_its_row(command, tmp_path):
    votes(*record("p", "q", 2), ("p", "q", "model_c", 1)).to_csv(tmp_path / "v.csv", index=False)
    done = command("leaderboard", "v.csv")
    assert (done.returncode, done.stdout) == (2, "")
    assert "v.csv, row 4" in done.stderr and "model_c" in done.stderr


def test_compare_prints_json_and_draws_the_scatter(command, tmp_path):
    LOG.to_csv(tmp_path / "votes.csv", index=False)
    (tmp_path / "site.md").write_text("1. Shiny\n2. BAD\n3. Old\n4. Other\n")
    (tmp_path / "names.csv").write_text("new,Shiny\n")
    done = command(
        "compare", "votes.csv", "site.md", "--aliases", "names.csv", "--plot", "p.png", "--json"
    )
    (found,) = json.loads(done.stdout)["comparisons"]
    expected = {"a": "votes.csv", "b": "site.md", "n": 3, "spearman": 0.5, "unmatched": ["Other"]}
    assert done.returncode == 0 and found.items() >= expected.items()
    assert found["kendall"] == pytest.approx(1 / 3) and "only 3 models" in done.stderr
    assert Image.open(tmp_path / "p.png").width > 500


def test_a_runs_table_ends_with_the_judges_health(tmp_path):
    folder = write_outputs(tmp_path / "set", text=True)
    (folder / "outputs/poor/p0.txt").unlink()
    board = arena.run(folder, judge=FakeJudge(), schedule="round-robin", db=tmp_path / "a.duckdb")
    text = " ".join(shown(print_leaderboard, board).split())
    assert "Rank Model Rating 95% interval Battles Coverage" in text and " 10 83% " in text
    assert re.search(r"position bias \+0\.50 log-odds, .*orders agree \d+%, 0 failed", text)
    assert "32 verdicts, 3,200 tokens in, 32 out" in text


def test_a_list_of_ranks_shows_no_made_up_rating():
    board = arena.leaderboard(pd.DataFrame({"model": ["p", "q"], "rank": [2, 1]}))
    text = shown(print_leaderboard, board)
    assert "Rating" not in text and re.search(r"1 +q\s+2 +p", text)


def test_long_and_odd_names_stay_text_in_80_columns():
    names = [LONG, *(f"m{n}" for n in range(20))]
    rows = (row for name in names for row in record(name, "z", 2, 1))
    text = shown(print_leaderboard, arena.leaderboard(votes(*rows), matrix=True))
    table, _, matrix = text.partition("Chance in %")
    assert "[red]gemini" in table
    assert matrix.count("m19") == 3


def test_a_comparison_fits_80_columns_and_its_plot_keeps_names_as_text(tmp_path):
    rng = np.random.default_rng(0)
    cells = [(f"arm_around_shoulder__1fb80cb80877__T{n}", n % 2) for n in range(8)]
    table = pd.DataFrame(cells, columns=["prompt", "kind"]).merge(
        pd.DataFrame({"model": [LONG, "$x^$", "r", "s-1"]}), how="cross"
    )
    ours, theirs = (table.assign(score=rng.random(32)) for _ in range(2))
    found = arena.compare(ours, theirs.replace("s-1", "s-1-turbo").replace("r", "R"), by="kind")
    text = shown(print_comparisons, found)
    for part in ("Spearman", "Pair accuracy", "kind", "sharpest disputes", "Only in B (1)"):
        assert part in text
    save_scatter(found.comparisons, tmp_path / "plot.svg")
    assert "<!-- $x^$ -->" in (tmp_path / "plot.svg").read_text()
    with pytest.raises(InputError, match="no picture format"):
        save_scatter(found.comparisons, tmp_path / "plot.doc")


@pytest.mark.parametrize(
    ("wins", "losses", "tolerance", "code", "message"),
    [
        (500, 500, 30, 0, "at most 30 points below old"),
        (4700, 5300, 30, 0, "at most 30 points below old"),  # Surely behind, but by little.
        (10, 10, 30, 3, "Too few prompts to tell whether new is within 30 points"),
        (300, 700, 30, 4, "new is worse than the baseline old"),
        (500, 500, 0, 3, "Too few prompts"),
        (500, 500, -1, 2, "a number from 0 to"),
        (500, 500, "nan", 2, "a number from 0 to"),
    ],
)
def test_a_tolerance_must_be_shown_to_hold(
    command, tmp_path, wins, losses, tolerance, code, message
):
    votes(*record("new", "old", wins, losses)).to_csv(tmp_path / "v.csv", index=False)
    done = command("leaderboard", "v.csv", "--baseline", "old", "--tolerance", tolerance)
    assert done.returncode == code and message in done.stderr


def test_metrics_are_flat_numbers_under_names_that_loggers_take():
    found = arena.leaderboard(votes(*record("a [b]", "a (b)", 3, 1))).metrics()
    assert all(re.fullmatch(r"[\w./-]+", name) and type(x) is float for name, x in found.items())
    assert found["rating/a__b_"] > 1000 > found["rating/a__b__"] and found["battles"] == 4


def test_the_example_logs_a_board_to_tensorboard(tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    LOG.to_csv(tmp_path / "v.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["log_ratings.py", "v.csv", "--anchor", "old", "--step", "7"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/log_ratings.py"))
    (file,) = tmp_path.glob("runs/arena/events*")
    data, logged = file.read_bytes(), {}
    while data:  # Each record is a length, its checksum, an event and another checksum.
        end = 12 + int.from_bytes(data[:8], "little")
        event, data = events.Event.FromString(data[12:end]), data[end + 4 :]
        logged |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    assert logged["rating/new", 7] == pytest.approx(1000 + 400 * np.log10(7 / 3))
    assert logged["low/new", 7] > logged["rating/old", 7] == 1000


def test_columns_can_be_named(command, tmp_path):
    LOG.to_csv(tmp_path / "plain.csv", index=False)
    LOG.set_axis(["one", "two", "pick"], axis=1).to_csv(tmp_path / "odd.csv", index=False)
    named = [x for c in ("model_a=one", "model_b=two", "winner=pick") for x in ("--columns", c)]
    board = json.loads(command("leaderboard", "odd.csv", *named, "--json").stdout)
    assert board["models"] == arena.leaderboard(LOG).to_dict()["models"]
    found = json.loads(command("compare", "odd.csv", "plain.csv", *named, "--json").stdout)
    assert found["comparisons"][0]["spearman"] == 1
    done = command("leaderboard", "plain.csv", "--columns", "winner=pick")
    assert done.returncode == 2 and "winner=pick" in done.stderr
