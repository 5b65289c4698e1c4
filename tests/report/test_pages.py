import io
import json
import shutil

import lxml.html
import pytest
from PIL import Image

import arena
from arena.core.errors import InputError, JudgeError
from arena.core.hashing import digest_bytes
from arena.storage.database import reading, sole_run
from tests.fakes import FakeJudge, FakeScorer, write_model, write_outputs
from tests.report.arenas import (
    MARKUP,
    MODELS,
    ODD_MODEL,
    eventually,
    judged,
    markup_arena,
    quirky_arena,
    text_arena,
    video_arena,
    words,
)


def board_rows(tree):
    return [list(map(words, row)) for row in tree.find_class("board")[0].find("tbody")]


def test_the_leaderboard_is_that_of_the_command(client, quirky_db):
    page, board = client.get("/"), arena.leaderboard(quirky_db)
    assert [(row[1], row[2], row[4]) for row in board_rows(page.tree)] == [
        (s.model, f"{s.rating:.0f}", f"{s.low:.0f} to {s.high:.0f}") for s in board.models
    ]
    assert "Battles 17 Verdicts 35 Failed matches 1" in page.text
    assert "Orders agree 94%" in page.text


def test_each_cell_of_the_matrix_leads_to_its_battles(client):
    rows = client.get("/").tree.find_class("matrix")[0].find("tbody")
    for model, row in zip(MODELS, rows, strict=True):
        for other, cell in zip(MODELS, row.findall("td"), strict=True):
            if model != other:
                cards = client.battles_at(cell.find("a").get("href"))
                assert {card[1:] for card in cards} == {(model, other)}
                assert words(cell.find(".//small")) == f"{len(cards)} battles"


def test_filters_and_searches_find_exactly_their_battles(client):
    upset = ("scene 1", "good", "poor")
    assert len(client.battles()) == 17
    assert client.battles(filter="upsets") == [upset]
    assert client.battles(filter="order") == [("scene 2", "fair", "good")]
    assert client.battles(filter="failures") == [("scene 3", "fair", "poor")]
    assert client.battles(filter="against-people.csv") == [upset, ("scene 4", "fair", "good")]
    assert client.battles(filter="against-people.csv", a="poor") == [("scene 1", "poor", "good")]
    assert {card[0] for card in client.battles(q="ODD  scene")} == {f"scene {n}" for n in (1, 3, 5)}
    assert client.battles(q="lighthouse, 100%", **{"in": "rationales"}) == [upset]
    for failed in ("cannot HELP", "names no winner"):
        found = client.get("/battles", q=failed, **{"in": "rationales"})
        assert "Failures 1" in found.text and "The reply names no winner" in found.text
    for nothing in ({"q": "lighthouse"}, {"q": ".*"}, {"q": "' OR 1=1 --", "in": "rationales"}):
        assert "Nothing matches" in client.get("/battles", **nothing).text


def test_a_long_search_answers_at_once_and_fills_in(serve, quirky_db, monkeypatch):
    monkeypatch.setattr("arena.viewer.snapshot._QUICK_SEARCH", 0)
    client, query = serve(quirky_db), {"q": "lighthouse", "in": "rationales"}
    client.get("/battles")
    with reading(quirky_db):  # The search waits its turn.
        answer = client.get("/battles", **query)
    assert "Searching" in answer.text and answer.headers["Refresh"] == "1"
    assert eventually(lambda: client.battles(**query)) == [("scene 1", "good", "poor")]


def test_a_battle_has_both_verdicts_whichever_way_round(client):
    for a, b, shares, scores in (
        ("good", "poor", "good 12% poor 88% · won", "good 3 : poor 1"),
        ("poor", "good", "poor 88% · won good 12%", "poor 1 : good 3"),
    ):
        page = client.get("/battle", prompt="p1", a=a, b=b)
        assert shares in page.text and f"people.csv {scores}" in page.text
        for first, verdict in zip((a, b), page.tree.find_class("verdict"), strict=True):
            assert words(verdict).startswith(f"{first} shown first")
            assert "Chose poor" in words(verdict) and f"{first} was on top in p1" in words(verdict)


def test_a_failed_match_shows_its_cause_and_its_good_verdict(client):
    text = client.get("/battle", prompt="p3", a="fair", b="poor").text
    assert "Failed The reply names no winner. I cannot help with that." in text
    assert "Chose fair" in text and "· won" not in text


def test_a_prompt_has_every_output_with_the_favourite_first(client):
    captions = [words(each) for each in client.get("/prompt", id="p4").tree.iter("figcaption")]
    assert captions == [
        "good Won 81% of 2 battles people.csv 3",
        "fair Won 50% of 2 battles people.csv 9",
        "poor Won 19% of 2 battles people.csv 1",
    ]
    assert "1 prompt found" in client.get("/prompts", q="p4").text


def test_agreement_and_categories_are_those_of_the_commands(client, quirky_db, ratings_file):
    found = arena.compare(quirky_db, ratings_file)[0]
    low, high = found.pair_accuracy_interval
    assert found.pair_accuracy == pytest.approx(15 / 17)
    assert f"Same winner 88% {low:.0%} to {high:.0%} 17 matches" in client.get("/agreement").text
    boards = client.get("/categories").tree.find_class("board")
    expected = arena.leaderboard(quirky_db, by="kind").categories.values()
    assert [[row[2] for row in board_rows(board)] for board in boards] == [
        [f"{standing.rating:.0f}" for standing in board.models] for board in expected
    ]


def test_same_winner_says_how_many_ties_count_half(serve, tmp_path):
    # The judge's lean to the first position decides 11 matches. It errs in 3 of the other 4.
    gaps = [0.1] * 11 + [2, -2, -2, -2]
    levels = {(n, m, ""): q for n, gap in enumerate(gaps) for m, q in (("x", gap), ("y", 0))}
    rows = "".join(f"p{n},x,0.3124\np{n},y,0.3121\n" for n in range(15))
    (people := tmp_path / "people.csv").write_text(f"id,model,score\n{rows}")
    client = serve(text_arena(tmp_path, levels), against=[people], ties="both-orders")
    text = client.get("/agreement").text
    assert "Same winner 43%" in text and "ties 11 of these 15 matches" in text
    assert "Of the other 4, it picks the same winner in 1." in text
    assert "y 0.3121 : x 0.3124" in client.get("/battle", prompt="p0", a="y", b="x").text


def test_samples_have_their_own_battles_scores_and_addresses(serve, tmp_path):
    levels = {(0, "x", "1"): 1, (0, "x", "2"): 5, (0, "y", "1"): 2, (0, "y", "2"): 3}
    rows = "".join(f"p0,{m},{sample},{1260 + q}\n" for (_, m, sample), q in levels.items())
    (people := tmp_path / "people.csv").write_text(f"id,model,sample,score\n{rows}")
    client = serve(text_arena(tmp_path, levels), against=[people])
    captions = [words(each) for each in client.get("/prompt", id="p0").tree.iter("figcaption")]
    assert captions[:2] == [
        "x Sample 1 Won 19% of 2 battles people.csv 1261",
        "x Sample 2 Won 92% of 2 battles people.csv 1265",
    ]
    links = client.get("/battles").tree.xpath("//article//a/@href")
    pairs = {tuple(map(words, client.get(link).tree.find_class("words")[:2])) for link in links}
    assert pairs == {(f"{x}.0000", f"{y}.0000") for x in (1, 5) for y in (2, 3)}
    assert "Sample 1" in client.get("/battle", prompt="p0", a="x", b="y").text
    assert client.battles(filter="against-people.csv") == []


def test_a_lower_is_better_score_is_shown_as_the_file_has_it(serve, tmp_path):
    (metric := tmp_path / "m.csv").write_text("id,model,niqe\np0,x,3.53\np0,y,7.25")
    client = serve(text_arena(tmp_path, {(0, "x", ""): 5, (0, "y", ""): 1}), against=[metric])
    battle = client.get("/battle", prompt="p0", a="x", b="y")
    assert "x 3.53 : y 7.25 (lower is better)" in battle.text
    assert list(map(words, battle.tree.xpath("//dl[@class='verdicts']//b"))) == ["x 3.53"]
    assert "m.csv 3.53" in client.get("/prompt", id="p0").text
    assert client.battles(filter="against-m.csv") == []
    arena.write_report(tmp_path / "arena.duckdb", tmp_path / "r.html", against=[str(metric)])
    scores = lxml.html.parse(tmp_path / "r.html").getroot().find_class("score")
    assert list(map(words, scores)) == ["m.csv 3.53", "m.csv 7.25"]


def test_pages_hold_each_battle_once(serve, tmp_path):
    client = serve(judged(write_outputs(tmp_path / "set", prompts=20, text=True), FakeJudge()))
    pages = [client.battles(page=number) for number in (1, 2, 3)]
    assert list(map(len, pages)) == [24, 24, 12]
    assert len({card for page in pages for card in page}) == 60
    assert client.battles(page=99) == pages[2]
    following = client.get("/battles", a="good").tree.xpath("//a[@rel='next']/@href")
    assert len(client.battles_at(following[0])) == 40 - 24


def test_a_wrong_address_gets_a_page_that_says_what_is_wrong(client):
    for path, status, message in (
        ("/nowhere", 404, "no such page"),
        ("/prompt?id=p9", 404, "No prompt has the id 'p9'"),
        ("/battle?prompt=p1&a=good&b=good", 404, "have no battle"),
        ("/battle", 404, "have no battle"),
        ("/model?name=nobody", 404, "No model on the leaderboard"),
        ("/battles?a=nobody", 404, "No model is called 'nobody'"),
        ("/battles?filter=finest", 404, "The filters are: all, upsets"),
        ("/battles?page=-1", 400, "whole number"),
        ("/categories?by=size", 404, "--by"),
        ("/?judge=zz", 404, "no judge"),
    ):
        answer = client.send(path)
        assert (answer.status, message in answer.text) == (status, True), path


def test_users_text_is_text_on_every_page(serve, tmp_path):
    client = serve(markup_arena(tmp_path)).sign_in(MARKUP)
    link = client.get("/battles", a=ODD_MODEL).tree.xpath("//article//a/@href")[0]
    paths = ["/", "/categories", "/battles", "/prompts", "/prompt?id=p0", "/method", "/vote"]
    for path in (*paths, link, "/model?name=plain"):
        page = client.get(path)
        assert not page.tree.xpath("//body//script | //*[@onerror] | //b//b"), path
        assert ("<i>1" if path == "/categories" else MARKUP) in page.text, path
    assert client.battles(a=ODD_MODEL)[0][1] == ODD_MODEL


def test_only_unchanged_files_that_the_database_names_are_served(serve, tmp_path):
    db = quirky_arena(tmp_path, prompts=2)
    named, unnamed = tmp_path / "set/outputs/good/p0.png", tmp_path / "set/outputs/good/new.png"
    Image.new("RGB", (8, 8), "red").save(unnamed)
    client, content = serve(db), named.read_bytes()
    address = f"/media/{digest_bytes(content)}"
    answer = client.get(f"{address}/original")
    assert (answer.body, answer.headers["Content-Type"]) == (content, "image/png")
    assert Image.open(io.BytesIO(client.get(f"{address}/small").body)).size == (32, 32)
    for path in (
        f"/media/{digest_bytes(unnamed.read_bytes())}/original",
        f"/media/{str(unnamed).replace('/', '%2F')}/original",
        "/static/../rendering.py",
        f"{address}/clip",
        f"{address}/overlay",
    ):
        assert client.send(path).status == 404, path
    shutil.copy(unnamed, named)
    assert client.send(f"{address}/original").status == 404
    assert "moved or changed" in client.get("/prompt", id="p0").text


def test_an_image_that_browsers_cannot_read_is_converted(serve, tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=1)
    (folder / "outputs/good/p0.png").unlink()
    Image.new("RGB", (9, 7), (250, 240, 230)).save(tiff := folder / "outputs/good/p0.tiff")
    answer = serve(judged(folder, FakeJudge())).get(
        f"/media/{digest_bytes(tiff.read_bytes())}/original"
    )
    image = Image.open(io.BytesIO(answer.body))
    assert (image.format, image.size, image.getpixel((0, 0))) == ("PNG", (9, 7), (250, 240, 230))


def test_videos_are_served_in_ranges(serve, tmp_path):
    client = serve(video_arena(tmp_path))
    sources = client.get("/prompt", id="p0").tree.xpath("//source/@src")
    assert len(sources) == 5  # The GIF only as a clip, since no browser plays it as a video.
    for source in sources:
        whole, part = client.get(source).body, client.send(source, Range="bytes=10-19")
        assert (part.status, part.body) == (206, whole[10:20])
        assert part.headers["Content-Range"] == f"bytes 10-19/{len(whole)}"


def test_judges_stay_apart_and_a_scorer_is_a_second_opinion(serve, tmp_path):
    folder = write_outputs(tmp_path / "set", text=True)
    judged(folder, FakeScorer())
    (folder / "outputs/good/p0.txt").write_text("0.01")
    client = serve(judged(folder, FakeJudge()))
    assert "Against fake scorer" in client.get("/agreement").text
    # The scorer saw another text for good, so its score is not shown under this one.
    captions = map(words, client.get("/prompt", id="p0").tree.iter("figcaption"))
    assert ["fake scorer" in caption for caption in captions] == [True, True, False]
    other = client.get(client.get("/").tree.xpath("//a[@class='chip']/@href")[1])
    assert "Judged by fake scorer" in other.text
    battles = client.get(other.tree.xpath("//nav/a[.='Battles']/@href")[0])
    assert "Scores" in battles.text and "Order disagreements" not in battles.text
    assert "scored alone" in client.get(battles.tree.xpath("//article//a/@href")[0]).text


def test_identical_outputs_are_a_tie_without_verdicts(serve, tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=2)
    shutil.copy(folder / "outputs/good/p0.png", folder / "outputs/fair/p0.png")
    client = serve(judged(folder, FakeJudge()))
    assert client.get("/battles").text.count("Identical outputs") == 1
    assert "was not asked" in client.get("/battle", prompt="p0", a="good", b="fair").text


def test_a_run_with_only_failures_has_helpful_pages(serve, tmp_path, ratings_file):
    folder = write_outputs(tmp_path / "set", prompts=4, text=True)
    with pytest.raises(JudgeError):
        judged(folder, FakeJudge(fails=lambda *_: True))
    client = serve(tmp_path / "arena.duckdb", against=[ratings_file]).sign_in("Ada")
    assert "Every match so far has failed" in client.get("/").text
    assert len(client.battles(filter="failures")) == 12
    for path, message in (
        ("/battles", "No battles yet"),
        ("/categories", "No categories"),
        ("/agreement", "Nothing to compare"),
        ("/method", "nothing has been fitted"),
        ("/prompt?id=p0", "No battle here"),
        ("/vote", "No match to vote on yet"),
    ):
        assert message in client.get(path).text


def test_it_waits_for_a_run_that_is_starting_and_follows_later_ones(serve, tmp_path):
    db, folder = tmp_path / "arena.duckdb", write_outputs(tmp_path / "set", text=True)
    with pytest.raises(InputError, match="no database"):
        serve(db)
    with sole_run(db):
        client = serve(db)
        assert "Waiting for a run" in client.get("/").text
        assert json.loads(client.get("/state").body)["running"]
    judged(folder, FakeJudge())
    assert "Battles 18 " in client.get("/").text
    write_model(folder, "new", 100, text=True)
    judged(folder, FakeJudge())
    assert "Battles 18" in client.get("/model", name="new").text  # At once, with no reload.
    assert "Battles 36 " in client.get("/").text
    assert len(client.battles(a="new")) == 18


def test_a_damaged_database_is_not_shown_as_if_it_were_fresh(serve, db):
    client = serve(db)
    content = db.read_bytes()
    db.write_bytes(content[:12288] + bytes(len(content) - 12288))  # Only its headers are left.
    assert eventually(lambda: json.loads(client.get("/state").body)["problem"])


def test_an_unreadable_database_leaves_the_last_results_up(serve, db):
    client = serve(db)
    db.write_text("not a database")
    assert eventually(lambda: json.loads(client.get("/state").body)["problem"])
    assert "Battles 17" in client.get("/").text
    assert client.send("/battle?prompt=p1&a=good&b=poor").status == 503
