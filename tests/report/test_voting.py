import io
import re
from collections import Counter

import pandas as pd
import pytest
from PIL import Image, ImageStat, PngImagePlugin
from scipy.stats import binomtest, chisquare

import arena
from arena.core.hashing import digest_bytes
from arena.report.analysis import AnalysisPlan
from arena.storage.human_votes import load_human_votes, load_votes_by
from arena.viewer.ballots import Ballots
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
    addresses = client.get("/vote").tree.xpath("//div[contains(@class, 'pair')]//img/@src")
    return [client.get(address).body for address in addresses]


def brighter_side(client):
    left, right = (ImageStat.Stat(Image.open(io.BytesIO(p))).mean[0] for p in pictures(client))
    return "left" if left > right else "right"


def undo(client):
    voted = client.get("/vote").tree.xpath("//button[@name='voted']/@value")[0]
    assert client.send("/vote/undo", {"voted": voted}).status == 303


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


def test_the_draw_is_uniform_over_judged_matches_and_sides(quirky_db, monkeypatch):
    live, none = Live(quirky_db, AnalysisPlan()), load_votes_by(quirky_db, "Ada")
    monkeypatch.setattr("arena.viewer.ballots.load_votes_by", lambda *_: none)
    ballots, snapshot = Ballots(live, seed=0), live.snapshot()
    voters = [ballots.voter(f"voter {n}", snapshot) for n in range(255)]
    drawn = [ballots.progress(voter).ballot.vote for voter in voters]
    counts = Counter((vote.prompt_id, vote.a, vote.b) for vote in drawn)
    battles = snapshot.analysis.evidence.battles[["prompt", "a", "b"]]
    assert set(counts) == set(battles.itertuples(index=False, name=None))
    assert chisquare(list(counts.values())).pvalue > 0.001
    assert binomtest(sum(vote.a_first for vote in drawn), len(drawn)).pvalue > 0.001


def test_votes_go_to_the_output_that_was_chosen_and_correct_the_board(serve, db, quirky_db):
    client = serve(db).sign_in("  Ada   Lovelace ")
    assert "once every model is in 5 voted matches" in client.get("/vote").text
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

    eventually(lambda: "Votes 17 1 voter" in client.get("/vote").text)
    page = client.get("/vote")
    assert "The judge agrees 94%" in page.text
    shown = [words(cell) for cell in page.tree.find_class("rating")]
    assert shown == [f"{row.rating:.0f}" for row in arena.leaderboard(db, human=db).models]
    assert client.battles(filter="against-human votes") == [("scene 1", "good", "poor")]


def test_a_reload_cannot_skip_a_pair_and_a_double_click_counts_once(serve, db):
    client = serve(db).sign_in("Ada")
    first = client.ballot()
    assert client.ballot() == first
    client.vote("both_bad", first)
    client.vote("left", first)
    client.vote("tie")
    assert load_human_votes(db)["label"].tolist() == ["both_bad", "tie"]
    for _ in range(2):
        client.send("/vote/undo", {"voted": 2})
    assert load_human_votes(db)["label"].tolist() == ["both_bad"]


def test_undo_shows_the_same_pair_again_even_after_a_restart(serve, db):
    ada = serve(db).sign_in("Ada")
    bo = Client(ada.url).sign_in("Bo")
    before, stale = pictures(ada), bo.ballot()
    ada.vote("left")
    bo.vote("tie")
    ada = serve(db).sign_in("Ada")
    assert "1 vote by Ada" in ada.get("/vote").text
    undo(ada)
    assert pictures(ada) == before
    undo(ada)
    assert load_human_votes(db)["voter"].tolist() == ["Bo"]
    answer = ada.send("/vote/cast", {"ballot": stale, "choice": "left"})
    assert answer.status == 409 and "was not stored" in answer.text


def test_one_name_in_two_browsers_is_told_of_a_second_vote_and_a_stale_undo(serve, db):
    one = serve(db).sign_in("Ada")
    two = Client(one.url).sign_in("Ada")
    shown = one.ballot(), two.ballot()
    assert "not stored" not in one.get(one.vote("tie", shown[0])).text
    told = two.get(two.vote("left", shown[1])).text
    assert "1 vote by Ada" in told and "Your last choice was not stored" in told
    one.vote("both_bad")
    stale = two.send("/vote/undo", {"voted": 1})
    assert "Nothing was undone" in two.get(stale.headers["Location"]).text
    assert load_human_votes(db)["label"].tolist() == ["tie", "both_bad"]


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
    assert client.ballot() is None and "1 vote by Ada" in client.get("/vote").text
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
    assert client.ballot() == ballot
    client.vote("tie")
    assert "2 votes by Ada" in client.get("/vote").text and client.ballot()
    eventually(lambda: "Votes 2 1 voter" in client.get("/vote").text)
    assert "0 votes by Ada" in client.get("/vote", board="quick").text
    assert len(load_human_votes(db, board="team")) == 2


def test_votes_are_on_samples(serve, tmp_path):
    levels = {(0, "x", "1"): 1, (0, "x", "2"): 4, (0, "y", "1"): 2, (0, "y", "2"): 3}
    client = serve(db := text_arena(tmp_path, levels)).sign_in("Ada")
    for _ in range(4):
        left, right = (float(words(each)) for each in client.get("/vote").tree.find_class("words"))
        client.vote("left" if left > right else "right")
    assert client.ballot() is None
    for vote in (votes := load_human_votes(db)).itertuples():
        assert vote.share == (levels[0, vote.a, vote.sample_a] > levels[0, vote.b, vote.sample_b])
    assert len(votes.drop_duplicates(["sample_a", "sample_b"])) == 4
    eventually(lambda: "The judge agrees 100%" in client.get("/vote").text)


def test_bad_forms_are_refused_and_store_nothing(serve, db):
    client = serve(db)
    for name in ("", "  ", "x" * 61):
        assert client.send("/vote/name", {"voter": name}).status == 400
    assert client.send("/vote/name", {"voter": "x" * 5000}).status == 413
    assert "Start voting" in client.get("/vote").text
    ballot = client.sign_in("Zoë; 李").ballot()
    assert "by Zoë; 李" in client.get("/vote").text
    assert client.send("/vote/cast", {"ballot": ballot, "choice": "a"}).status == 400
    for path in (f"/ballot/{ballot}/0/0", f"/ballot/{ballot}/3/0", "/ballot/none/1/0"):
        assert client.send(path).status == 404
    assert load_human_votes(db).empty


def test_a_pair_whose_file_is_gone_is_withdrawn_without_naming_it(serve, tmp_path):
    folder = write_outputs(tmp_path / "set", ("heron", "ibis"), prompts=1)
    client = serve(judged(folder, FakeJudge())).sign_in("Ada")
    address = f"/ballot/{client.ballot()}/1/0"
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
    eventually(lambda: "1 vote by Ada" in client.get("/vote").text)
