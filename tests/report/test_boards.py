"""Caveats, criteria, curves and models' pages, in every rendering."""

import io
import random
import re
from dataclasses import replace

import lxml.html
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from rich.console import Console

import arena
from arena.core.errors import InputError
from arena.core.verdicts import Verdict
from arena.report import figures, papers
from arena.report.analysis import Analysis, AnalysisPlan
from arena.report.board import dollars, told_apart
from arena.report.charts import short_labels
from arena.report.curve import curve_of, evident_curve
from arena.report.page import page
from arena.report.terminal import print_leaderboard
from arena.storage.battles import load_evidence
from tests.fakes import FakeJudge
from tests.rating import rank
from tests.report.arenas import text_arena, words


def terminal(board):
    console = Console(file=io.StringIO(), width=80)
    print_leaderboard(board, console)
    return console.file.getvalue()


def drawn(board, figure):
    """Matplotlib puts each line of a figure's text in a comment."""
    return " ".join(re.findall("<!-- (.+) -->", figures.draw(board, figure, "svg").decode()))


def in_page(evidence):
    html = page(Analysis(evidence, AnalysisPlan(), None), "title", 0)
    return words(lxml.html.fromstring(html).body)


def board_of(names, **options):
    """Each model beats those before it."""
    rows = [(f"p{n}", name, place + n % 3) for n in range(3) for place, name in enumerate(names)]
    return arena.leaderboard(pd.DataFrame(rows, columns=["id", "model", "score"]), **options)


@pytest.fixture(scope="module")
def patchy(tmp_path_factory):
    """The worst model has only its 10 good outputs of 20, and one of their calls fails."""
    rng = random.Random(0)
    levels = {(n, f"step-{k}", ""): k + rng.random() / 9 for n in range(20) for k in (1, 2)}
    levels |= {(n, "step-3", ""): 3 + rng.random() / 9 for n in range(10)}
    judge = FakeJudge(fails=lambda prompt, first, _: (prompt.id, first.model) == ("p0", "step-3"))
    return text_arena(tmp_path_factory.mktemp("patchy"), levels, judge)


def test_every_rendering_has_the_coverage_the_failures_and_the_notes(patchy, serve):
    evidence = load_evidence(patchy)
    board, client = rank(evidence), serve(patchy)
    shown = {
        "terminal": terminal(board),
        "page": in_page(evidence),
        "viewer": client.get("/").text,
        "model": client.get("/model", name="step-3").text,
        "markdown": papers.markdown(papers.rating_tables(board)),
        "latex": papers.latex(papers.rating_tables(board)).replace("\\%", "%"),
        **{figure: drawn(board, figure) for figure in ("ratings", "matrix", "curve")},
    }
    assert board.models[0].model == "step-3" and board.doubts
    for name, text in shown.items():
        text = " ".join(text.split())
        assert "50%" in text and "The order turns on missing outputs" in text, name
        assert re.search("Failed matches, by the model[^.]*step-3 2", text), name
        assert "clear of every other" not in text and "order is settled" not in text, name
    assert "Missing: 10 outputs, for 10 prompts" in shown["model"]


def test_the_command_can_count_what_is_missing_as_losses(patchy, command, tmp_path):
    done = command("report", patchy, "--missing", "lose", "--out", "table.md")
    table = (tmp_path / "table.md").read_text("utf-8")
    assert done.returncode == 3 and "count as losses" in table
    assert re.findall(r"\| (step-\d) ", table)[0] == "step-2"


def test_a_clean_board_has_no_column_or_note_of_caveats(tmp_path):
    rng = random.Random(0)
    levels = {(n, m, ""): q + rng.random() for n in range(12) for m, q in (("x", 2), ("y", 1))}
    board = arena.leaderboard(text_arena(tmp_path, levels))
    for text in (
        terminal(board),
        papers.markdown(papers.rating_tables(board)),
        drawn(board, "ratings"),
    ):
        assert not re.search("Note|overage|Failed|cost", text)


def test_the_health_line_has_the_cost(quirky_db):
    evidence = load_evidence(quirky_db)
    usage = replace(evidence.health.usage, cost=0.00421)
    evidence = replace(evidence, health=replace(evidence.health, usage=usage))
    assert "cost $0.0042." in terminal(rank(evidence)) and "Cost $0.0042" in in_page(evidence)
    assert list(map(dollars, (0, 0.05, 1234.5))) == ["$0.00", "$0.050", "$1,234.50"]


def test_criteria_are_one_table_with_intervals_in_every_rendering(quirky_db):
    whole = load_evidence(quirky_db)
    turned = whole.battles.assign(share=1 - whole.battles["share"])
    parts = {
        name: replace(whole, settings={**whole.settings, "fingerprint": name}, battles=battles)
        for name, battles in {"craft": turned, **dict.fromkeys("wxyz", whole.battles)}.items()
    }
    parts["craft"] = replace(parts["craft"], notes=("Only craft has this.",))
    evidence = replace(whole, criteria=parts)
    board = rank(evidence)
    markdown, printed = papers.markdown(papers.rating_tables(board)), terminal(board)
    assert "| Model | Overall | craft | w | x | y | z |" in markdown
    assert max(len(line) for line in printed.splitlines() if " to 1" in line) <= 80
    for text in (markdown, printed, papers.latex(papers.rating_tables(board)), in_page(evidence)):
        assert "craft: Only craft has this." in text
        for row in board.criteria["craft"].models:
            assert f"{row.rating:.0f}" in text and f"({row.low:.0f} to {row.high:.0f})" in text
    assert "craft: Only craft has this." in drawn(board, "ratings")


@pytest.mark.parametrize(
    ("names", "runs", "evident"),
    [
        ("sd3.5-step-500 sd3.5-step-2000 flux1", {"sd3.5": [500, 2000]}, True),
        ("a/checkpoint-2 a/checkpoint-10 b/checkpoint-2", {"a": [2, 10], "b": [2]}, True),
        ("epoch=1-step=900 epoch=2-step=1800", {"checkpoints": [900, 1800]}, True),
        ("lr1e-4_10k lr1e-4_1.5k lr1e-5_10k lr1e-5_20k", None, True),
        ("run1-500 run1-1000 run2-500 run2-900", {"run1": [500, 1000], "run2": [500, 900]}, True),
        ("x-500steps-ema x-0100steps-ema", {"x-ema": [100, 500]}, True),
        ("500-run7 1000-run7", {"run7": [500, 1000]}, True),
        ("dmd2_4step_checkpoint-500 dmd2_4step_checkpoint-2000", {"dmd2_4step": [500, 2000]}, True),
        ("sdxl-4step-500 sdxl-4step-2000", {"sdxl-4step": [500, 2000]}, True),
        ("ckpt-1000-50steps ckpt-2000-50steps", {"50steps": [1000, 2000]}, True),
        ("ckpt-1-8steps ckpt-2-8steps ckpt-1-4steps", {"4steps": [1], "8steps": [1, 2]}, True),
        ("step-500k step-1M step-1.5M", {"checkpoints": [5e5, 1e6, 1.5e6]}, True),
        ("step_500 step_1,000 step_12,500", {"checkpoints": [500, 1000, 12500]}, True),
        ("epoch-0.5 epoch-1 epoch-1.5", {"checkpoints": [0.5, 1, 1.5]}, True),
        ("dalle-2 dalle-3", {"dalle": [2, 3]}, False),
        ("sd-1.5 sd-2.1 llama-7b llama-13b", {}, False),
    ],
)
def test_the_step_is_the_number_in_a_name(names, runs, evident):
    runs = {"lr1e-4": [1500, 10000], "lr1e-5": [10000, 20000]} if runs is None else runs
    board = board_of(names.split())
    curve = curve_of(board)
    found = {run.name: [step for step, _ in run.points] for run in curve.runs} if curve else {}
    assert (found, bool(evident_curve(board))) == (runs, evident)


def test_a_curve_is_relative_to_the_anchor_in_a_figure_a_page_and_the_viewer(serve, tmp_path):
    rng = random.Random(0)
    names = {"base": 0, "a-100": 0.3, "a-1000": 1, "b-100": 0.1, "b-1000": 0.5}
    levels = {(n, name, ""): q + rng.random() for n in range(5) for name, q in names.items()}
    db, outs = text_arena(tmp_path, levels), [tmp_path / "curve.svg", tmp_path / "page.html"]
    board = arena.write_report(db, out=outs, figure="curve", anchor="base=0", gallery=0)
    assert board.to_dict() == arena.leaderboard(db, anchor="base=0").to_dict()
    assert "Rating, with base fixed at 0" in outs[0].read_text("utf-8")
    ratings = {row.model: row.rating for row in board.models}
    for tree in (lxml.html.parse(outs[1]), serve(db, anchor="base=0").get("/").tree):
        dots = {words(dot).partition(":")[0]: dot for dot in tree.xpath("//*[@id='curve']//circle")}
        height = {name: -float(dot.get("cy")[:-1]) for name, dot in dots.items()}
        assert sorted(height, key=height.get) == sorted(dots, key=ratings.get) and len(dots) == 4
        assert dots["a-100"].get("cx") == dots["b-100"].get("cx") != dots["a-1000"].get("cx")
        assert len(tree.xpath("//*[@id='curve']//line[@class='interval']")) == 4


def test_nothing_is_written_if_no_name_has_a_step(quirky_db, tmp_path):
    with pytest.raises(InputError, match="needs a step"):
        arena.write_report(quirky_db, [tmp_path / "a.md", tmp_path / "a.png"], figure="curve")
    assert not list(tmp_path.iterdir())


class Reasoning(FakeJudge):
    async def compare(self, prompt, first, second):
        found = await super().compare(prompt, first, second)
        return Verdict(found.log_odds, True, f"I weighed {first.text} against {second.text}.")


def test_a_models_page_finds_a_planted_weakness_and_gives_an_even_model_none(serve, tmp_path):
    rng = random.Random(0)
    levels = {
        (n, model, ""): 5 + rng.gauss(0, 0.4) - 2 * ((model, n % 4) == ("uneven", 2))
        for n in range(48)
        for model in ("uneven", "even", "x", "y")
    }
    db = text_arena(tmp_path, levels, Reasoning())
    client = serve(db)
    weak = client.get(client.get("/").tree.xpath("//a[.='uneven']/@href")[0])
    assert "Worse than its rating predicts on kind c." in weak.text
    assert "No category is surely" in client.get("/model", name="even").text
    gaps = {
        (levels[n, "uneven", ""] - quality): (n, model)
        for (n, model, _), quality in levels.items()
        if model != "uneven"
    }
    for example, gap in zip(weak.tree.xpath("//article")[::3], (max(gaps), min(gaps)), strict=True):
        n, rival = gaps[gap]
        assert words(example).startswith(f"scene {n} {levels[n, 'uneven', '']:.4f} uneven")
        assert f"I weighed {levels[n, rival, '']:.4f} against" in words(example)
        assert f"{rival} shown first" in client.get(example.xpath(".//a/@href")[0]).text
    arena.write_report(db, out=tmp_path / "page.html", gallery=1)
    text = words(lxml.html.parse(tmp_path / "page.html").getroot().body)
    assert text.count("Worse than its rating predicts") == 1 and "I weighed" in text
    arena.write_report(db, out=tmp_path / "page.html", gallery=0)
    assert not re.search("scene|I weighed", (tmp_path / "page.html").read_text("utf-8"))


def test_long_names_keep_what_tells_them_apart():
    names = [f"{'a-long-name-' * 8}run{r}-checkpoint-step-0{n}000" for r, n in ("a1", "a2", "b1")]
    assert short_labels([*names, "base"], 20) == [
        "…runa-…01000",
        "…runa-…02000",
        "…runb-…01000",
        "base",
    ]
    assert all(f"0{n}000" in drawn(board_of(names), "matrix") for n in "12")


@given(st.lists(st.text("ab-_/ 1", max_size=12), unique=True, max_size=5))
def test_labels_stay_distinct(names):
    assert len(set(short_labels(names, 4))) == len(names)


def test_scores_get_the_digits_that_tell_them_apart():
    assert told_apart([0.3121, 0.3124]) == ["0.3121", "0.3124"]
    assert told_apart([1260.0, 3.14159]) == ["1260", "3.142"]
    assert told_apart([2 / 3, 2 / 3]) == ["0.667", "0.667"]


def test_columns_are_named_for_a_source_and_a_second_opinion(command, tmp_path):
    rows = "".join(f"q{n},x,{n % 3 + 1},9\nq{n},y,2,1\n" for n in range(6))
    for name in ("ours.csv", "theirs.csv"):
        (tmp_path / name).write_text(f"id,who,points,other\n{rows}")
    named = "--columns", "model=who", "--columns", "score=points"
    done = command("report", "ours.csv", "--against", "theirs.csv", *named, "--out", "page.html")
    assert done.returncode == 0, done.stderr
    assert "Same winner 100%" in words(lxml.html.parse(tmp_path / "page.html").getroot())
