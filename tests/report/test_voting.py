import io
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from PIL import Image, ImageStat, PngImagePlugin
from scipy.stats import binomtest, chisquare

import arena
from arena.core.hashing import digest_bytes
from arena.report.analysis import AnalysisPlan
from arena.storage.database import reading
from arena.storage.human_votes import STANDING, load_human_votes
from arena.viewer.ballots import MatchDraw
from arena.viewer.live import Live
from tests.fakes import FakeJudge, write_outputs
from tests.report.arenas import (
    Client,
    eventually,
    judged,
    text_arena,
    video_arena,
    words,
)


def pictures(client):
    addresses = client.get(client.home).tree.xpath("//div[contains(@class, 'pair')]//img/@src")
    return [client.get(address).body for address in addresses]


def brighter_side(client):
    left, right = (ImageStat.Stat(Image.open(io.BytesIO(p))).mean[0] for p in pictures(client))
    return "left" if left > right else "right"


def last_vote(client):
    return {"vote": client.get(client.home).tree.xpath("//button[@name='vote']/@value")[0]}


def undo(client, form=None):
    """Gives the text of the page that follows."""
    answer = client.send(f"{client.home}/undo", form or last_vote(client))
    return client.get(answer.headers["Location"]).text


def planned(tmp_path, **plan):
    """A study on outputs that no judge has ranked."""
    folder, db = write_outputs(tmp_path / "set", ("zebra", "yak")), tmp_path / "arena.duckdb"
    plan = {"matches": 4, "raters": 2, "overlap": 2, "checks": 1, **plan}
    return db, arena.study_plan(folder, db=db, **plan)


def test_a_ballot_gives_away_no_name_hash_metadata_or_size(serve, tmp_path):
    folder = write_outputs(tmp_path / "set", ("zebra", "yak"), prompts=1)
    note = PngImagePlugin.PngInfo()
    note.add_text("comment", "made by zebra")
    Image.new("RGB", (96, 96), "white").save(folder / "outputs/zebra/p0.png", pnginfo=note)
    client = serve(judged(folder, FakeJudge())).sign_in("Ada")
    sent = [client.get("/vote").body, *pictures(client)]
    hashes = [digest_bytes(path.read_bytes())[:12] for path in folder.rglob("*.png")]
    for secret in ("zebra", "yak", "p0.png", *hashes):
        assert not any(secret.encode() in body for body in sent), secret
    shown = [Image.open(io.BytesIO(body)) for body in sent[1:]]
    assert [(image.format, image.size) for image in shown] == [("JPEG", (96, 96))] * 2


def test_videos_on_a_ballot_lose_their_format_and_title(serve, tmp_path):
    client = serve(video_arena(tmp_path)).sign_in("Ada")
    for _ in range(2):  # Two of the three matches hold every format.
        clips = [client.get(src) for src in client.get("/vote").tree.xpath("//source/@src")]
        assert [clip.headers["Content-Type"] for clip in clips] == ["video/mp4"] * 2
        assert not any(b"made by" in clip.body for clip in clips)
        client.vote("tie")


def test_the_draw_is_uniform_over_judged_matches_and_sides(quirky_db):
    snapshot = Live(quirky_db, AnalysisPlan()).snapshot()
    draws = [MatchDraw(f"voter {n}", snapshot) for n in range(255)]
    drawn = [draw.ballot(draw.remaining({})[0]).vote for draw in draws]
    counts = Counter((vote.prompt_id, vote.a, vote.b) for vote in drawn)
    battles = snapshot.analysis.evidence.battles[["prompt", "a", "b"]]
    assert set(counts) == set(battles.itertuples(index=False, name=None))
    assert chisquare(list(counts.values())).pvalue > 0.001
    assert binomtest(sum(vote.a_first for vote in drawn), len(drawn)).pvalue > 0.001


def test_votes_go_to_the_output_that_was_chosen_and_correct_the_board(serve, db, quirky_db):
    client = serve(db).sign_in("  Ada   Lovelace ")
    while client.ballot():
        client.vote(brighter_side(client))
    assert "You have voted on every judged match" in client.get("/vote").text

    def brightness(prompt, model):
        path = quirky_db.parent / "set/outputs" / model / f"{prompt}.png"
        return Image.open(path).getpixel((5, 5))[0]

    votes = load_human_votes(db)
    assert len(votes) == len(votes.drop_duplicates(["prompt", "a", "b"])) == 17
    assert set(votes["voter"]) == {"Ada Lovelace"}
    for vote in votes.itertuples():
        assert vote.share == (brightness(vote.prompt, vote.a) > brightness(vote.prompt, vote.b))

    assert not re.search("good|fair|poor|quirky|[Bb]oard", client.get("/vote").body.decode())
    page = client.get("/agreement")
    assert "Same winner 94%" in page.text
    shown = [words(cell) for cell in page.tree.find_class("rating")]
    assert shown == [f"{row.rating:.0f}" for row in arena.leaderboard(db, human=db).models]
    assert client.battles(filter="against-human votes") == [("scene 1", "good", "poor")]


def test_a_reload_cannot_skip_a_pair_and_a_double_click_counts_once(serve, db):
    client = serve(db).sign_in("Ada")
    first = client.ballot()
    assert client.ballot()["ballot"] == first["ballot"]
    client.vote("both_bad", first)
    client.vote("left", first)
    client.vote("tie")
    assert load_human_votes(db)["label"].tolist() == ["both_bad", "tie"]
    form = last_vote(client)
    assert ["Nothing was undone" in undo(client, form) for _ in range(2)] == [False, True]
    assert load_human_votes(db)["label"].tolist() == ["both_bad"]


def test_undo_shows_the_same_pair_again_even_after_a_restart(serve, db):
    ada = serve(db).sign_in("Ada")
    bo = Client(ada.url).sign_in("Bo")
    before, stale = pictures(ada), bo.ballot()
    ada.vote("left")
    ada = serve(db).sign_in("Ada")
    assert "1 vote by Ada" in ada.tally()
    undo(ada)
    assert pictures(ada) == before
    Client(ada.url).sign_in("Bo").vote("tie", stale)
    assert load_human_votes(db)["voter"].tolist() == ["Bo"]


def test_a_name_in_any_letter_case_is_one_voter(serve, db):
    one = serve(db).sign_in("Eve")
    two = Client(one.url).sign_in("eve")
    shown = one.ballot(), two.ballot()
    assert "not stored" not in one.get(one.vote("tie", shown[0])).text
    assert "Your last choice was not stored" in two.get(two.vote("left", shown[1])).text
    assert "1 vote by eve" in two.tally()
    two.vote("both_bad")
    votes = load_human_votes(db)[["voter", "label"]].to_numpy().tolist()
    assert votes == [["Eve", "tie"], ["Eve", "both_bad"]]


def test_a_tab_that_is_left_under_the_old_name_changes_nobodys_votes(serve, db):
    client = serve(db).sign_in("Ada")
    client.vote("tie")
    old_undo, old_ballot = last_vote(client), client.ballot()
    client.sign_in("Bo").vote("tie")
    assert "Nothing was undone" in undo(client, old_undo)
    refused = client.send("/vote/cast", old_ballot | {"choice": "left"})
    assert refused.status == 409 and "was not stored" in refused.text
    assert load_human_votes(db)["voter"].tolist() == ["Ada", "Bo"]


def test_a_vote_on_a_held_database_is_soon_said_not_to_be_stored(serve, db, monkeypatch):
    client = serve(db).sign_in("Ada")
    ballot = client.ballot()
    with monkeypatch.context() as patch, reading(db):
        patch.setattr("arena.viewer.ballot_box.PATIENCE_SECONDS", 0.2)
        answer = client.send("/vote/cast", ballot | {"choice": "left"})
    assert answer.status == 503 and "The vote was not stored" in answer.text
    assert db.name not in answer.text
    client.vote("tie", ballot)
    assert load_human_votes(db)["label"].tolist() == ["tie"]


def test_a_rater_goes_through_their_list_across_a_restart_and_gets_the_code(serve, tmp_path):
    db, plan = planned(tmp_path, question=["Which is brighter?"], instructions="Look <well>.")
    (name, link), code = next(iter(plan.links.items())), plan.completion_code
    rater = Client(serve(db).url, link)
    assert "Look <well>. Which is brighter?" in rater.get(link).text
    sent, chosen = b"", []
    for done in range(5):
        assert rater.tally() == f"{done} of 5 done"
        sent += rater.get(link).body + b"".join(pictures(rater))
        ballot, side = rater.ballot(), brighter_side(rater)
        if done == 2:
            rater = Client(serve(db).url, link)
        rater.vote(side, ballot | {"shown": time.time() - 100})
        chosen.append(side)
    assert not re.search(f"zebra|yak|arena.duckdb|{code}".encode(), sent)
    assert code in rater.get(link).text
    assert f"{name}, 5 of 5" in rater.get("/studies").text
    with reading(db) as connection:
        votes = connection.execute(f"FROM ({STANDING}) ORDER BY cast_at").df()
    assert set(votes["voter"]) == {name} and votes["seconds"].between(100, 200).all()
    on_left = (votes["label"] == "a") == votes["a_first"]
    assert on_left.map({True: "left", False: "right"}).tolist() == chosen


def test_on_a_shared_viewer_a_raters_link_opens_nothing_else(serve, tmp_path):
    db, plan = planned(tmp_path)
    judged(tmp_path / "set", FakeJudge())
    link, other = plan.links.values()
    rater, token = Client(serve(db, names=["arena.test"]).url, link), link.rpartition("/")[2]
    rater.vote("left")
    for address in rater.get(link).tree.xpath("//@src | //link/@href"):
        rater.get(address)
    assert not rater.cookies and not rater.get(link).tree.xpath("//a[@href != '#main']")
    for path in ("/", "/rate", "/studies", "/vote", "/state", f"/?token={token}"):
        assert rater.send(path, Authorization=f"Bearer {token}").status == 401, path
    for path in ("/rate/", link[:-1], f"{link}/../../studies", "/rate/static/../../studies"):
        answer = rater.send(path)
        assert answer.status == 404 and not answer.tree.xpath("//main//a"), path
    assert Client(rater.url, other).tally() == "0 of 5 done"


def test_raters_who_vote_at_once_lose_nothing(serve, tmp_path):
    db, plan = planned(tmp_path, matches=3, raters=12, overlap=12, checks=0)
    url = serve(db).url

    def rate(link):
        rater = Client(url, link)
        while ballot := rater.ballot():
            rater.vote("tie", ballot)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(rate, plan.links.values()))
    with reading(db) as connection:
        counts = connection.execute("SELECT count(*) FROM human_votes GROUP BY voter").fetchall()
    assert counts == [(3,)] * 12


@pytest.mark.parametrize("meanwhile", ["a repeated run", "a second viewer"])
def test_a_match_is_counted_once_whatever_happens_while_its_ballot_is_open(
    serve, tmp_path, meanwhile
):
    folder = write_outputs(tmp_path / "set", ("one", "two"), prompts=1, text=True)
    client = serve(db := judged(folder, FakeJudge())).sign_in("Ada")
    ballot, state = client.ballot(), client.get("/state").body
    if meanwhile == "a repeated run":
        judged(folder, FakeJudge())
    else:
        serve(db).sign_in("Ada").vote("tie")
    eventually(lambda: client.get("/state").body != state)
    client.ballot()
    client.vote("tie", ballot)
    assert not client.ballot() and "1 vote by Ada" in client.tally()
    assert len(load_human_votes(db)) == 1


@pytest.mark.parametrize("judge", ["fake", "another"])
def test_votes_count_on_while_another_board_is_run(serve, tmp_path, judge):
    first = write_outputs(tmp_path / "first", ("one", "two"), prompts=3, text=True)
    client = serve(db := judged(first, FakeJudge(), board="team")).sign_in("Ada")
    client.vote("tie")
    ballot = client.ballot()
    second = write_outputs(tmp_path / "second", ("x", "y"), prompts=1, text=True)
    judged(second, FakeJudge(judge), board="quick")
    eventually(lambda: "quick" in client.get("/boards").text)
    assert client.ballot()["ballot"] == ballot["ballot"]
    client.vote("tie")
    assert "2 votes by Ada" in client.tally() and client.ballot()
    assert "0 votes" in words(client.get("/vote", board="quick").tree)
    assert len(load_human_votes(db, board="team")) == 2


def test_votes_are_on_samples(serve, tmp_path):
    levels = {(0, "x", "1"): 1, (0, "x", "2"): 4, (0, "y", "1"): 2, (0, "y", "2"): 3}
    client = serve(db := text_arena(tmp_path, levels)).sign_in("Ada")
    for _ in range(4):
        left, right = (float(words(each)) for each in client.get("/vote").tree.find_class("words"))
        client.vote("left" if left > right else "right")
    assert not client.ballot()
    for vote in (votes := load_human_votes(db)).itertuples():
        assert vote.share == (levels[0, vote.a, vote.sample_a] > levels[0, vote.b, vote.sample_b])
    assert len(votes.drop_duplicates(["sample_a", "sample_b"])) == 4
    assert "Same winner 100%" in client.get("/agreement").text


def test_bad_forms_are_refused_and_store_nothing(serve, db):
    client = serve(db)
    for name in ("", "  ", "x" * 61):
        assert client.send("/vote/name", {"voter": name}).status == 400
    assert client.send("/vote/name", {"voter": "x" * 5000}).status == 413
    assert "Start voting" in client.get("/vote").text
    ballot = client.sign_in("Zoë; 李").ballot()["ballot"]
    assert "by Zoë; 李" in client.tally()
    assert client.send("/vote/cast", {"ballot": ballot, "choice": "a"}).status == 400
    for path in (f"{ballot}/0/0", f"{ballot}/3/0", "none/1/0", f"{10**30}/1/0"):
        assert client.send(f"/vote/ballot/{path}").status == 404
    assert load_human_votes(db).empty


def test_a_pair_whose_file_is_gone_is_withdrawn_without_naming_it(serve, tmp_path):
    folder = write_outputs(tmp_path / "set", ("heron", "ibis"), prompts=1)
    client = serve(judged(folder, FakeJudge())).sign_in("Ada")
    address = f"/vote/ballot/{client.ballot()['ballot']}/1/0"
    for number, path in enumerate(tmp_path.rglob("*.png")):
        Image.new("RGB", (5, 5 + number)).save(path)
    answer = client.send(address)
    assert answer.status == 404 and not re.search("heron|ibis", answer.text)
    assert "cannot be shown" in client.get("/vote").text


def test_a_vote_follows_a_renamed_model_and_lapses_with_a_changed_file(serve, tmp_path):
    folder = write_outputs(tmp_path / "set", ("one", "two"), prompts=2, text=True)
    db = judged(folder, FakeJudge())
    client = serve(db).sign_in("Ada")
    client.vote("tie")
    client.vote("tie")
    (folder / "outputs/one").rename(folder / "outputs/uno")
    (folder / "outputs/two/p1.txt").write_text("0.5")
    judged(folder, FakeJudge())
    votes = load_human_votes(db)
    assert votes["prompt"].tolist() == ["p0"]
    assert set(pd.concat([votes["a"], votes["b"]])) == {"uno", "two"}
    eventually(lambda: "1 vote by Ada" in client.tally())
