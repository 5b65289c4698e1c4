"""The three protocols, votes, panels, and what `load_judge` refuses."""

import json
import math

import pytest

import arena
from arena.core.content import Dataset
from arena.core.findings import Finding
from arena.judges.panel import Panel
from arena.storage.status import load_status
from tests.fake_server import FakeServer, completion
from tests.fakes import FakeJudge, FakeScorer, ratings, write_outputs
from tests.judges.serving import BRIGHT, DARK, LOG_ODDS, verdict

ORDER = ["good", "fair", "poor"]
URL = "<the server's URL>"


@pytest.fixture
def server():
    with FakeServer() as server:
        yield server


@pytest.fixture
def run(tmp_path):
    def start(judge, text=False, **options):
        folder = write_outputs(tmp_path / "set", prompts=4, text=text)
        return arena.run(folder, judge=judge, db=tmp_path / "db", schedule="round-robin", **options)

    return start


def test_each_protocol_ranks_and_is_a_judge_of_its_own(server, run, tmp_path):
    for protocol, calls in (("pairwise", 24), ("reasoned", 24), ("pointwise", 12)):
        board = run(server.url, protocol=protocol)
        assert (list(ratings(board)), board.calls) == (ORDER, calls)
    assert len(load_status(tmp_path / "db").judges) == 3


def test_text_outputs_get_the_text_rubric(server, run):
    assert run(server.url, text=True).failed == 0
    assert all("Response A:" in call.text and not call.images for call in server.calls)


def test_a_rationale_is_kept_and_a_cut_one_fails(server):
    with arena.load_judge(server.url, protocol="reasoned") as judge:
        said = verdict(judge, first=DARK, second=BRIGHT)
        assert (said.log_odds, said.soft) == (-1, False)
        assert said.reply.startswith("A brighter one is easier to see.")
        server.script = lambda call: completion("So far.\nVerdict: A\nBut", finish="length")
        with pytest.raises(arena.VerdictError, match="max_tokens"):
            verdict(judge)


def test_a_conclusion_turns_a_rationale_into_log_odds(server, tmp_path):
    rubric = tmp_path / "mine.toml"
    rubric.write_text('[reasoned]\ntemplate = "{first}{second}"\nconclusion = "I choose"')
    server.script = lambda call: None if call.body.get("logprobs") else completion("Both are grey.")
    with arena.load_judge(server.url, rubric=rubric) as judge:
        said = verdict(judge)
    assert (said.log_odds, judge.calls_per_verdict) == (pytest.approx(LOG_ODDS), 2)
    assert server.calls[1].body["messages"][1]["content"] == "Both are grey.\nI choose"


def test_votes_are_sampled(server, run, caplog):
    board = run(server.url, protocol="reasoned", votes=3)
    assert (board.calls, board.battles) == (72, 12)
    assert {call.body["temperature"] for call in server.calls} == {1.0}
    assert "--votes" not in caplog.text
    run(server.url, votes=2)
    assert caplog.text.count("the same at every vote") == 1


def test_a_panel_of_two_servers_in_a_run(server, run):
    with (
        FakeServer("other", logprobs=False) as other,
        arena.load_judge([server.url, other.url], panel=True) as panel,
    ):
        board = run(panel)
        said = json.loads(verdict(panel).reply)
    assert (list(ratings(board)), board.calls) == (ORDER, 48)
    assert [member["log_odds"] for member in said] == pytest.approx([LOG_ODDS, 1])


def test_one_sure_member_cannot_outvote_two():
    members = [FakeJudge("sure", bias=-1000), FakeJudge("one"), FakeJudge("two", soft=False)]
    assert verdict(Panel(members)).log_odds > 0
    assert Panel(members).fingerprint == Panel(members[::-1]).fingerprint


def test_a_panel_fails_when_a_member_does():
    with pytest.raises(arena.VerdictError):
        verdict(Panel([FakeJudge(), FakeJudge("broken", fails=lambda *_: True)]))


def test_a_panel_counts_its_members_calls_and_passes_on_their_findings():
    members = [FakeJudge(), FakeScorer()]
    weak, slow = Finding("weak", None, 1, "Weak."), Finding("slow", None, 1, "Slow.")
    members[0].findings = lambda dataset: (weak,)
    members[1].findings = lambda dataset: (weak, slow)
    panel = Panel(members)
    assert panel.calls_per_verdict == 2
    assert panel.findings(Dataset((), (), {})) == (weak, slow)


def test_a_panel_of_one_judge_twice_is_refused(server):
    with pytest.raises(arena.InputError, match="same judge"):
        arena.load_judge([server.url, server.url], panel=True)


@pytest.mark.parametrize(
    ("judge", "options", "message"),
    [
        ("gpt-4o", {}, "'gpt-4o' is not a judge"),
        ("me:secret@judge/v1?key=secret", {}, "^'judge/v1' is not a judge"),
        ("http://127.0.0.1:port/v1", {}, "no valid host and port"),
        (7, {}, "is not a judge"),
        ([URL, "local"], {}, "add --panel"),
        ([f"{URL}#one", f"{URL}#two"], {}, "add --panel"),
        (URL, {"panel": True}, "two judges or more"),
        (URL, {"device": "cpu"}, "--device does not apply"),
        (URL, {"protocol": "listwise"}, "one of: pairwise"),
        (URL, {"rubric": "imgae"}, "one of: anatomy, edit, image"),
        (URL, {"concurrency": 0}, "--concurrency is 0"),
        (URL, {"timeout": math.nan}, "--timeout is nan"),
        (URL, {"temperature": -1}, "--temperature is -1"),
        ("vllm:one", {"model": "two"}, "two models"),
    ],
)
def test_a_bad_description_is_refused(server, judge, options, message):
    judge = json.loads(json.dumps(judge).replace(URL, server.url))
    with pytest.raises(arena.InputError, match=message):
        arena.load_judge(judge, **options)
