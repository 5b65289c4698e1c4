"""Findings, absent outputs, boards and editions, in every rendering."""

import re
import shutil

import lxml.html
import pytest

import arena
from arena.core.findings import Finding
from arena.report import papers
from arena.storage.findings import save_findings
from tests.fake_server import FakeServer
from tests.fakes import FakeJudge, write_model, write_outputs
from tests.report.arenas import eventually, faulty_arena, judged, words
from tests.report.test_boards import drawn, terminal


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return faulty_arena(tmp_path_factory.mktemp("faulty"))


def report(db, folder, **options):
    arena.write_report(db, out=folder / "page.html", **options)
    return lxml.html.parse(folder / "page.html").getroot()


def renderings(db, client, folder):
    board = arena.leaderboard(db)
    shown = {
        "terminal": terminal(board),
        "report": words(report(db, folder).body),
        "viewer": client.get("/").text,
        "markdown": papers.markdown(papers.rating_tables(board)),
        "latex": papers.latex(papers.rating_tables(board)),
        **{figure: drawn(board, figure) for figure in ("ratings", "matrix", "curve")},
    }
    return board, {name: " ".join(text.split()) for name, text in shown.items()}


def captions(tree):
    return [words(figure) for figure in tree.iter("figure")]


def test_every_rendering_names_the_edition_and_has_every_finding(faulty, serve, tmp_path):
    db = shutil.copy(faulty, tmp_path / "copy.duckdb")
    client = serve(db)
    about_judge = Finding("unfit", None, 40, "The judge did no better than chance.", True)
    save_findings(db, [about_judge], judge=FakeJudge().fingerprint)
    eventually(lambda: about_judge.message in client.get("/").text)
    board, shown = renderings(db, client, tmp_path)
    assert {"blank", "damaged", "identical", "unfit"} <= {each.kind for each in board.findings}
    for name, text in shown.items():
        assert "Board team, edition 1." in text, name
        assert "clear of every other" not in text, name
        for finding in board.findings:
            assert finding.message in text, (name, finding.kind)
    assert "The judge unfit" in client.get("/findings").text


def test_a_model_with_nothing_left_has_a_row_and_a_page(faulty, serve, tmp_path):
    client = serve(faulty)
    board, shown = renderings(faulty, client, tmp_path)
    assert board.unrated == ("nightly",)
    assert "nightly none" in shown["terminal"] and "| nightly | none |" in shown["markdown"]
    assert "& nightly & none &" in shown["latex"]
    assert all("nightly 6 damaged none 0 0%" in shown[name] for name in ("viewer", "report"))
    assert all("2 blank, 1 missing" in shown[name] for name in ("terminal", "latex", "ratings"))
    assert "Damaged: 6 outputs" in client.get("/model", name="nightly").text


def test_a_board_with_no_battles_left_is_written_and_says_why(command, serve, tmp_path):
    folder = write_outputs(tmp_path / "set", ("released", "nightly"), prompts=3)
    for path in (folder / "outputs" / "nightly").iterdir():
        path.write_bytes(b"")
    db = judged(folder, FakeJudge())
    message = next(
        each.message for each in arena.leaderboard(db).findings if each.kind == "damaged"
    )
    assert command("report", db, "--out", "a.html", "--out", "a.tex").returncode == 3
    assert message in words(lxml.html.parse(tmp_path / "a.html").getroot())
    assert "& nightly & none" in (tmp_path / "a.tex").read_text("utf-8")
    assert message in serve(db).get("/").text


def test_a_finding_leads_to_the_pictures_that_it_concerns(faulty, serve, tmp_path):
    client = serve(faulty)
    blank = client.get("/findings", kind="blank", model="step-100").tree
    assert [words(each) for each in blank.iter("h4")] == ["scene 1", "scene 2"]
    assert captions(blank) == ["step-100 blank"] * 2
    assert all(client.get(source).body for source in blank.xpath("//article//img/@src"))
    twins = client.get(
        client.get("/").tree.xpath("//a[contains(@href, 'kind=identical')]/@href")[0]
    )
    assert {each.split()[0] for each in captions(twins.tree)} == {"base", "step-200"}
    assert len(report(faulty, tmp_path).xpath("//*[contains(@class, 'finding')]//img")) >= 2 + 6
    assert not report(faulty, tmp_path, gallery=0).xpath("//main//img")


def test_a_prompt_shows_what_is_damaged_missing_and_not_asked(faulty, serve, tmp_path):
    shown = captions(serve(faulty).get("/prompt", id="p5").tree)
    assert {"Damaged nightly", "Missing step-100"} <= set(shown)
    assert {"Damaged nightly", "Missing step-100"} <= set(captions(report(faulty, tmp_path)))
    db = judged(write_outputs(tmp_path / "first", ("x", "y"), 2, text=True), FakeJudge())
    judged(write_outputs(tmp_path / "more", ("w", "z"), 3, text=True), FakeJudge(), add=True)
    assert "Not asked x" in captions(serve(db).get("/prompt", id="p2").tree)


def test_the_viewer_stays_on_its_board_and_can_show_every_other_edition(serve, tmp_path):
    folder = write_outputs(tmp_path / "set", ("good", "poor"), text=True)
    client = serve(db := judged(folder, FakeJudge(), board="team"))
    before = client.get("/prompt", id="p0").text
    write_model(folder, "poor", 240, text=True)
    write_model(folder, "new", 100, text=True)
    judged(folder, FakeJudge(), board="team")
    judged(write_outputs(tmp_path / "ab", ("x", "y"), text=True), FakeJudge(), board="quick")
    boards = eventually(lambda: "quick" in (page := client.get("/boards")).text and page)
    assert "Board team, edition 2." in client.get("/").text
    assert "Edition 2 Added new. Updated poor." in boards.text
    first = client.get(boards.tree.xpath("//a[.='Edition 1']/@href")[0])
    assert "Board team, edition 1. good is first" in first.text and "earlier edition" in first.text
    assert all("board=team%3A1" in link for link in first.tree.xpath("//header//nav/a/@href"))
    assert client.get("/prompt", id="p0", board="team:1").text == before
    assert client.get("/prompt", id="p0").text != before
    assert "Board quick, edition 1. x is first" in client.get("/", board="quick").text
    assert client.send("/?board=team:3").status == client.send("/?board=none").status == 404
    assert "Board team, edition 1." in serve(db, board="team:1").get("/").text


def test_a_replaced_models_page_has_its_new_outputs_and_their_weakness(serve, tmp_path):
    def prefers_dark(call):
        if "Is it dark?" in call.text:
            call.images.reverse()

    (tmp_path / "dark.toml").write_text('criteria = "Is it dark?"')
    folder = write_outputs(tmp_path / "set", prompts=12)
    with FakeServer() as server:
        db = judged(folder, server.url, rubric=[tmp_path / "dark.toml", "image"])
        write_model(tmp_path / "again", "poor", 250, prompts=12)
        again = {"poor": tmp_path / "again" / "outputs" / "poor"}
        server.script = prefers_dark  # Every call from here on is about the new outputs.
        board = arena.run(again, add=True, judge=server.url, db=db, schedule="round-robin")
    client, dark = serve(db), board.criteria["dark"].settings["fingerprint"]
    page = client.get("/model", name="poor")
    assert "Worse than its rating predicts on criterion dark." in page.text
    worst = client.get(page.tree.xpath("//h1/following-sibling::p/a/@href")[0])
    assert "Criterion dark" in worst.text and "poor" in words(worst.tree.find(".//figcaption"))
    battle = client.get(worst.tree.xpath("//article//a/@href")[0])
    assert re.search(r"verdicts on dark.* dark (good|fair) won.* image poor won", battle.text)
    by_dark = client.get("/model", name="poor", judge=dark)
    new = {path.read_bytes() for path in again["poor"].iterdir()}
    for tree in (page.tree, by_dark.tree):
        assert words(tree.find_class("edition")[0]) == "set edition 2"
        shown = tree.xpath("//figure[figcaption/b='poor']//@data-zoom")
        assert shown and all(client.get(address).body in new for address in shown)


def test_a_report_is_of_the_board_that_was_run_last_or_is_named(command, tmp_path):
    db = judged(write_outputs(tmp_path / "set", text=True), FakeJudge(), board="team")
    judged(write_outputs(tmp_path / "ab", ("x", "y"), text=True), FakeJudge(), board="quick")
    assert words(report(db, tmp_path).find(".//h1")) == "Leaderboard of quick"
    assert command("report", db, "--board", "team:1", "--out", "a.md").returncode == 0
    table = (tmp_path / "a.md").read_text("utf-8")
    assert "Board team, edition 1." in table and "| good |" in table
    refused = command("report", db, "--board", "tema", "--out", "b.md")
    assert refused.returncode == 2 and "team" in refused.stderr
