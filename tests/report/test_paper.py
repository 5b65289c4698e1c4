"""The paper's tables, figures and methods."""

import re
import shutil
import subprocess

import lxml.html
import pandas as pd
import pytest

import arena
from arena.core.errors import InputError
from arena.judges.panel import Panel
from arena.planted.tallies import PlantedTrial
from arena.report import figures
from arena.storage.planted import save_trials
from tests.fakes import FakeJudge, FakeScorer, write_outputs
from tests.report.arenas import faulty_arena, judged, video_arena, words

ODD = r'=a|b_$x^$ & 5% \input{x} "β" `c` --top'


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return faulty_arena(tmp_path_factory.mktemp("faulty"))


@pytest.fixture
def write(tmp_path):
    """Gives the text of each file; of a figure, that of its labels."""

    def written(source, *names, **options):
        arena.write_report(source, [tmp_path / name for name in names], **options)
        texts = [(tmp_path / name).read_text("utf-8") for name in names]
        return [" ".join(re.findall("<!-- (.+) -->", t)) if "<?xml" in t else t for t in texts]

    return written


def scores(models, kinds=("x", "all"), prompts=24):
    rows = [
        (f"p{n}", model, (n * (place + 2)) % 5, kinds[n % len(kinds)])
        for n in range(prompts)
        for place, model in enumerate(models)
    ]
    return pd.DataFrame(rows, columns=["id", "model", "score", "kind"])


def test_the_wins_are_those_counted_by_hand(write, tmp_path):
    table = scores(["ours", ODD, "other"])
    _, markdown, latex, drawn = write(
        table, "w.csv", "w.md", "w.tex", "w.svg", table="wins", baseline="ours", by="kind"
    )
    found = pd.read_csv(tmp_path / "w.csv").set_index(["model", "group"])
    assert list(found)[:7] == ["win_rate", "low", "high", "wins", "ties", "losses", "basis"]
    assert len(found) == 6 and f"'{ODD}" in found.index.levels[0]
    for group, part in (("all", table), ("kind: all", table[table["kind"] == "all"])):
        wide = part.pivot(index="id", columns="model", values="score")
        lead, row = wide["ours"] - wide["other"], found.loc["other", group]
        counts = [(lead > 0).sum(), (lead == 0).sum(), (lead < 0).sum()]
        assert [row.wins, row.ties, row.losses] == counts
        assert row.win_rate == pytest.approx((counts[0] + counts[1] / 2) / len(lead), abs=1e-6)
        rate = f"{100 * row.win_rate:.0f} ({100 * row.low:.0f}\N{EN DASH}{100 * row.high:.0f})"
        assert f"{rate} {row.wins} / {row.ties} / {row.losses} |" in markdown and rate in drawn
    assert latex.count(r"\label{tab:w}") == latex.count(r"\begin{tabular}") == 1
    assert all("Every rate was played" in text for text in (markdown, latex, drawn))


def test_an_inferred_rate_is_marked(write):
    rows = [(*pair, "model_a" if n % 4 else "model_b") for n in range(8) for pair in ("ab", "bc")]
    log = pd.DataFrame(rows, columns=["model_a", "model_b", "winner"])
    markdown, csv, drawn = write(log, "w.md", "w.csv", "w.svg", table="wins", baseline="a")
    assert "| b | 6 | 0 | 2 | 75.0% |" in markdown and "| 0 | 90.0%† |" in markdown
    assert "† Inferred" in markdown and ",0,0,0,inferred," in csv and "90†" in drawn


def test_rows_are_chosen_and_named_in_every_rendering_with_their_findings(write, faulty):
    rows = {"rename": {"step-100": "Ours", "base": "Old"}, "models": "Old,step-200,Ours"}
    texts = write(faulty, "a.html", "a.md", "a.tex", "a.svg", by="kind", **rows)
    texts += write(faulty, "o.svg", figure="outputs", **rows)
    wins = rows | {"table": "wins", "baseline": "step-100", "models": "Old,step-200"}
    texts += write(faulty, "w.csv", "w.tex", "w.svg", **wins)
    tree = lxml.html.fromstring(texts[0])
    assert any("Ours" in words(figure) and figure.xpath(".//img") for figure in tree.iter("figure"))
    for text in (words(tree.body), *texts[1:]):
        assert "2 of 5 outputs of Ours are blank." in text and "the same as Old's" in text
        assert not re.search(r"step-100|step-300|\bbase\b(?! ?line)|nightly has empty", text)


def test_a_caption_has_the_facts_and_no_advice(write, tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=5, text=True)
    db = judged(folder, FakeScorer(), schedule="adaptive", precision=1)
    assert "would" in arena.leaderboard(db).settings["stop"]["message"]
    for text in write(db, "a.md", "a.tex", "a.svg", by="kind"):
        assert re.search("rest on only 5 prompts", text)
        assert not re.search("`|Stopped|would|arena ", text)


def test_a_fact_stays_in_a_caption_though_a_models_name_reads_like_an_option(write):
    rows = [(f"p{n}", "old", 0) for n in range(40)] + [(f"p{n}", "mj --v 6", 1) for n in range(12)]
    table = pd.DataFrame(rows, columns=["id", "model", "score"])
    assert any("--missing lose" in note for note in arena.leaderboard(table).notes)
    (text,) = write(table, "a.md")
    assert "would undo the lead of mj --v 6 over old." in text and "--missing" not in text


def test_a_report_names_no_model_that_is_not_shown(write, faulty, tmp_path):
    ratings = tmp_path / "human.csv"
    ratings.write_text("id,model,score\np1,step-100,1\np1,step-200,2\np1,step-300,3\n")
    rows = {"models": "step-100,step-200", "against": str(ratings), "methods": tmp_path / "m.md"}
    page, *texts = write(faulty, "a.html", "a.md", "a.svg", by="kind", **rows)
    for text in (words(lxml.html.fromstring(page).body), *texts, rows["methods"].read_text()):
        assert not re.search(r"step-300|nightly|\bbase\b", text)
        assert "the same as unlisted-1's" in text
    shown = arena.write_report(faulty, tmp_path / "b.md", models="step-100", anchor="base=0")
    whole = arena.leaderboard(faulty, anchor="base=0")
    assert shown.models[0] in whole.models and shown.method["anchor"] == "base"


def test_a_judge_is_found_by_its_models_name(tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=2, text=True)
    for model in ("cheap", "strong"):
        db = judged(folder, FakeJudge(f"{model} (text, pairwise)"))
    assert arena.leaderboard(f"{db}#cheap").settings["judge"] == "cheap (text, pairwise)"


def test_the_categories_panels_share_one_axis(quirky_db):
    figure = figures._ratings(arena.leaderboard(quirky_db, by="kind"))
    assert len(figure.axes) == 3 and len({axes.get_xlim() for axes in figure.axes}) == 1


def test_the_qualitative_figure_is_a_seeded_draw_that_its_caption_states(write, faulty, tmp_path):
    drawn = [write(faulty, "o.svg", figure="outputs", gallery=2, seed=n)[0] for n in (0, 1, 0)]
    assert drawn[0] == drawn[2] != drawn[1].replace("seed 1", "seed 0")
    assert "2 of 6 prompts, drawn at random with seed 1" in drawn[1] and "(damaged)" in drawn[1]
    (text,) = write(video_arena(tmp_path), "v.svg", figure="outputs")
    assert "Source" in text and "middle frame" in text
    assert (tmp_path / "v.svg").read_text("utf-8").count("<image") == 4


def test_the_methods_hold_only_what_the_database_shows(db, tmp_path, monkeypatch):
    def methods(source):
        arena.write_report(source, methods=tmp_path / "m.md")
        return (tmp_path / "m.md").read_text("utf-8")

    monkeypatch.chdir(tmp_path)
    text = methods(db)
    for fact in ("3 models on 6 prompts", "was quirky", "both orders", "round robin", "17 battles"):
        assert fact in text
    assert not re.search("audit|people|revision|same seed", text)
    assert not (tmp_path / "report.html").exists()
    trials = [PlantedTrial("image", "blur", "plain", f"p{n}", "c", n - 0.5) for n in range(4)]
    save_trials(db, arena.leaderboard(db).settings["fingerprint"], "set", trials)
    assert "blur 75% of 4" in methods(db)
    assert not re.search("judge|order|schedule", methods(scores("ab")))


def test_the_methods_state_the_revision_the_rubric_and_a_panels_members(tmp_path):
    def methods(name, **options):
        db = tmp_path / f"{name}.duckdb"
        arena.run(folder, db=db, schedule="round-robin", **options)
        arena.write_report(db, methods=tmp_path / f"{name}.md")
        return (tmp_path / f"{name}.md").read_text("utf-8")

    def vlm(model, **build):
        judge = FakeJudge(f"{model} (text, pairwise)")
        judge.settings |= {"model": model, "protocol": "pairwise"}
        judge.build = lambda: build
        return judge

    folder = write_outputs(tmp_path / "set", prompts=2, text=True)
    text = methods("one", judge=vlm("big", revision="abc123"))
    assert "of big was abc123. It followed the rubric text, under the pairwise protocol." in text
    text = methods("two", judge=Panel([vlm("big", revision="abc123"), vlm("hosted")]))
    assert "It was a panel of 2." in text and "The revision of big was abc123." in text
    assert "The revision of hosted was not recorded." in text


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("a.md", {"table": "wins"}, "Give --baseline"),
        ("a.md", {"baseline": "good"}, "Give --baseline"),
        ("a.html", {"table": "wins", "baseline": "good"}, "needs an --out"),
        ("a.md", {"table": "wins", "baseline": "god"}, "Did you mean 'good'"),
        ("a.md", {"table": "wins", "baseline": "good", "models": "good"}, "no rival"),
        ("a.csv", {}, "holds --table wins"),
        ("a.md", {"methods": "m.txt"}, ".md or .tex"),
        ("a.png", {"figure": "outputs", "gallery": 0}, "1 to 30 prompts"),
    ],
)
def test_what_makes_no_sense_is_refused(write, quirky_db, tmp_path, out, options, message):
    with pytest.raises(InputError, match=message):
        write(quirky_db, out, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.real
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_one_column_and_two(write, faulty, tmp_path):
    names = ["ours", ODD, "[b]*", "a_very/long-name_" * 4, *(f"model-{n}" for n in range(8))]
    wide = scores(names, [f"category number {n} & more" for n in range(9)], 45)
    wins = {"table": "wins", "baseline": "ours"}
    write(faulty, "1.tex", methods=tmp_path / "2.tex", rename={"step-100": ODD, "base": names[3]})
    write(faulty, "3.tex", by="kind")
    write(scores(names[:1] + names[-2:]), "4.tex", **wins)
    write(wide, "5.tex", **wins)
    write(wide, "6.tex", by="kind", **wins)
    write(wide, "7.tex", by="kind")
    body = "".join(rf"\input{{{n}}}" for n in range(1, 8))
    for columns in ("onecolumn", "twocolumn"):
        (tmp_path / "paper.tex").write_text(
            rf"\documentclass[{columns}]{{article}}\usepackage{{booktabs,graphicx}}"
            rf"\begin{{document}}{body}\end{{document}}"
        )
        command = "pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, input=b"")
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0 and not re.search("Overfull|Float too large", log), log
        assert (tmp_path / "paper.aux").read_text("utf-8").count(r"\newlabel{tab:") == 6
