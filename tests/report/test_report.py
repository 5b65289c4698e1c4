import json
import re
import shutil
import xml.etree.ElementTree as ElementTree

import lxml.html
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import arena
from arena.cli import app
from arena.core.errors import InputError
from arena.report import page, papers
from arena.report.board import headline
from arena.storage.battles import load_evidence
from tests.fakes import FakeJudge, FakeScorer, write_outputs
from tests.report.arenas import MARKUP, judged, markup_arena, quirky_arena, words


@pytest.fixture
def report(tmp_path):
    """The command, in this process. Gives the file that it wrote."""

    def write(*args, out="report.html"):
        given = ["report", *map(str, args), "--out", str(tmp_path / out)]
        write.result = CliRunner().invoke(app, given, catch_exceptions=False)
        return tmp_path / out

    return write


def tree_of(path):
    return lxml.html.fromstring(path.read_text("utf-8"))


def gallery_of(path):
    return [words(each) for each in tree_of(path).find_class("prompt-text")]


def votes(*rows):
    return pd.DataFrame(rows, columns=["model_a", "model_b", "winner"])


def test_the_page_has_every_section_and_needs_nothing_else(report, quirky_db, ratings_file):
    path = report(quirky_db, "--against", ratings_file, out="new/report.html")
    assert report.result.exit_code == 3 and "without a battle: 1" in report.result.stderr
    tree = tree_of(path)
    sections = ["ratings", "categories", "models", "judge", "agreement", "gallery", "method"]
    assert tree.xpath("//nav/a/@href") == [f"#{name}" for name in sections]
    assert {*sections, "matrix"} <= set(tree.xpath("//@id"))
    assert all(link.startswith(("#", "data:")) for link in tree.xpath("//@href | //@src"))
    assert len(tree.xpath("//section//img")) == 18 and tree.xpath("//details//img")
    assert "Same winner 88%" in words(tree) and "schedule round-robin" in words(tree)
    assert str(quirky_db.parents[1]) not in path.read_text("utf-8")


def test_the_gallery_is_a_seeded_sample_within_bounds(report, quirky_db, monkeypatch):
    first = report(quirky_db, "--gallery", 3).read_bytes()
    assert report(quirky_db, "--gallery", 3).read_bytes() == first
    samples = {tuple(gallery_of(report(quirky_db, "--gallery", 3, "--seed", n))) for n in range(3)}
    assert len(samples) > 1 and {len(sample) for sample in samples} == {3}
    assert gallery_of(report(quirky_db, "--gallery", 0)) == []
    monkeypatch.setattr(page, "MOST_BYTES", 7000)
    path = report(quirky_db)
    assert 0 < sum(map(len, tree_of(path).xpath("//main//img/@src"))) <= 7000
    assert "prompts, not 6" in report.result.stderr


def test_files_that_are_gone_are_marked_and_counted(report, tmp_path):
    db = quirky_arena(tmp_path, prompts=2)
    shutil.rmtree(tmp_path / "set/outputs/poor")
    assert len(tree_of(report(db)).xpath("//section//*[@class='frame lost']")) == 2
    assert "2 files of the gallery" in report.result.stderr


def test_users_text_is_text_in_the_page(report, tmp_path):
    tree = tree_of(report(markup_arena(tmp_path), "--title", f"</title>{MARKUP}"))
    assert not tree.xpath("//body//script | //*[@onerror]") and len(tree.xpath("//script")) == 1
    assert words(tree.find(".//h1")) == f"</title>{MARKUP}"


def test_any_source_makes_a_page(report, ratings_file, tmp_path):
    published, log = tmp_path / "board.csv", tmp_path / "votes.csv"
    published.write_text("model,score\ngood,0.91\nfair,0.5\nPoor 2,0.125\n")
    votes(*[("a", "b", "model_a"), ("c", "d", "tie")] * 3).to_csv(log, index=False)
    text = words(tree_of(report(published)).body)
    assert "As published" in text and "0.125" in text and "Win matrix" not in text
    text = words(tree_of(report(log)).body)
    assert "Group 2" in text and "first" not in text.partition("Models")[0]
    text = words(tree_of(report(ratings_file, "--against", published)).body)
    assert "Spearman 1.00" in text and "Not rated there: Poor" in text
    (aliases := tmp_path / "aliases.csv").write_text("Poor,Poor 2\n")
    path = report(ratings_file, "--against", published, "--aliases", aliases)
    assert "3 models" in words(tree_of(path).body)


def test_other_judges_are_named_to_the_author_only(report, tmp_path):
    folder = write_outputs(tmp_path / "set", text=True)
    judged(folder, FakeScorer())
    db = judged(folder, FakeJudge())
    assert "scorer" not in report(db, out="table.md").read_text("utf-8")
    assert "--judge picks another: fake scorer" in report.result.stderr
    table = report(db, "--judge", "fake scorer", out="table.md").read_text("utf-8")
    assert "judged by fake scorer" in table


def test_tables_hold_the_leaderboards_figures(report, quirky_db):
    board = arena.leaderboard(quirky_db, by="kind", anchor="poor=500")
    options = "--by", "kind", "--anchor", "poor=500"
    markdown = report(quirky_db, *options, out="table.md").read_text("utf-8")
    latex = report(quirky_db, *options, out="table.tex").read_text("utf-8")
    for part in (board, *board.categories.values()):
        best = part.models[0]
        interval = f"({best.low:.0f} to {best.high:.0f})"
        assert f"| {best.rating:.0f} {interval} |" in markdown and f"& {interval} " in latex
    assert latex.count(r"\begin{tabular}") == latex.count(r"\label{tab:table}") == 1
    assert "gap to poor" in markdown and "want of a verdict: 1." in markdown


def test_human_votes_correct_a_table_and_its_caption_says_so(report, quirky_db, tmp_path):
    battles = load_evidence(quirky_db).battles
    log = battles[["prompt", "a", "b"]].set_axis(["prompt_id", "model_a", "model_b"], axis=1)
    log.assign(winner="tie").to_csv(path := tmp_path / "votes.csv", index=False)
    table = report(quirky_db, "--human", path, out="table.md").read_text("utf-8")
    assert table.count("| 1000 |") == 3 and "Corrected by 17 human votes" in table


def test_names_stay_text_in_tables_and_figures(report, tmp_path):
    name = r"a|b_$x^$ & 5% \input{x} <i>"
    log = votes(*[(name, "c--d", "model_a"), (name, "c--d", "tie")] * 3)
    boards = papers.rating_tables(arena.leaderboard(log))
    assert r"a\|b\_\$x^\$ \& 5% \\input{x} \<i\>" in papers.markdown(boards)
    escaped = r"a\textbar{}b\_\$x\textasciicircum{}\$ \& 5\% \textbackslash{}input\{x\}"
    assert escaped in papers.latex(boards) and "c-{}-d" in papers.latex(boards)
    log.to_csv(path := tmp_path / "votes.csv", index=False)
    assert ElementTree.parse(report(path, out="ratings.svg")).getroot().tag.endswith("svg")


def test_figures_are_drawn_in_each_format(report, quirky_db):
    svg = report(quirky_db, "--figure", "matrix", out="matrix.svg").read_text("utf-8")
    share = arena.leaderboard(quirky_db).head_to_head("good", "poor").share
    assert {"good", "poor", f"{100 * share:.0f}"} <= set(re.findall("<!-- (.+) -->", svg))
    with Image.open(report(quirky_db, out="ratings.PNG")) as image:
        assert (0x35, 0x54, 0xD1) in {rgb for _, rgb in image.convert("RGB").getcolors(1 << 16)}
    assert report(quirky_db, out="ratings.pdf").read_bytes().startswith(b"%PDF")


def test_what_cannot_be_written_is_refused_and_nothing_is_lost(report, quirky_db, tmp_path):
    board = tmp_path / "board.md"
    board.write_text(content := "| model | score |\n|--|--|\n| a | 2 |\n| b | 1 |\n")
    for args, out, message in (
        ([quirky_db], "report.docx", "names no format"),
        ([quirky_db, "--figure", "pie"], "a.svg", "ratings, matrix, curve"),
        ([quirky_db, "--figure", "matrix"], "a.html", "--figure needs"),
        ([quirky_db, "--by", "size"], "a.html", "no column 'size'"),
        ([tmp_path / "none.duckdb"], "a.html", "no file"),
        ([board, "--figure", "matrix"], "a.svg", "needs battles"),
        ([board], "board.md", "would be lost"),
        ([quirky_db, "--against", board], "board.md", "would be lost"),
        ([board], "board.md/a.html", "cannot be written"),
    ):
        with pytest.raises(InputError, match=message):
            report(*args, out=out)
    assert list(tmp_path.iterdir()) == [board] and board.read_text() == content


def test_the_headline_claims_only_what_the_rank_ranges_hold():
    def lead(wins, losses):
        rows = [("a", "b", "model_a")] * wins + [("a", "b", "model_b")] * losses
        return headline(arena.leaderboard(votes(*rows)))

    assert lead(11, 9) == "First place is not settled between a and b."
    assert lead(600, 400) == "a is first, clear of every other model."


def test_real_outputs_and_ratings(report, data, tmp_path):
    folder, db = data / "avt-t2i", tmp_path / "avt.duckdb"
    arena.run(folder, judge=f"scores:{folder}/human.csv#appeal_mean", db=db)
    path = report(db, "--against", f"{folder}/human.csv#mean", "--gallery", 2)
    found = arena.compare(db, f"{folder}/human.csv#mean")[0]
    assert f"Same winner {found.pair_accuracy:.0%}" in words(tree_of(path))
    texts = {json.loads(row)["prompt"] for row in (folder / "prompts.jsonl").open()}
    assert len(gallery_of(path)) == 2 and set(gallery_of(path)) <= texts
