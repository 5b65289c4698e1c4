"""Several servers as one judge."""

import re
import threading
from contextlib import ExitStack

import pytest

import arena
from arena.judges.backends.server import client
from tests.fake_server import FakeServer
from tests.fakes import ratings, write_outputs
from tests.judges.serving import PROMPT, hang, scenes, until, verdict, verdicts


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield [stack.enter_context(FakeServer(delay=0.02)) for _ in range(3)]


def urls(servers):
    return [server.url for server in servers]


def test_a_prompt_stays_on_one_replica_and_all_are_used(servers, tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=24)
    arena.run(folder, judge=urls(servers), db=tmp_path / "db", schedule="round-robin")
    seen = [{re.search(r"scene \d+", call.text)[0] for call in s.calls} for s in servers]
    assert all(seen)
    assert sum(map(len, seen)) == 24


def test_a_prompt_too_large_for_one_replica_spreads(servers):
    for server in servers:
        server.delay = 0.3
    with arena.load_judge(urls(servers), concurrency=12) as judge:
        verdicts(judge, [PROMPT] * 24)
    assert all(server.count >= 2 for server in servers)


def test_a_replica_dies_mid_run_and_returns(servers, tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=60)
    options = {"schedule": "round-robin"}
    with FakeServer() as alone:
        clean = arena.run(folder, judge=alone.url, db=tmp_path / "clean", **options)
    victim, *others = servers
    before = []

    def die_and_return():
        until(lambda: victim.count >= 8 and victim.in_flight)
        victim.stop()
        before.append(victim.count)
        served = sum(server.count for server in others)
        until(lambda: sum(server.count for server in others) >= served + 20)
        victim.start()

    def pace(call):
        """Slow until the victim has been seen again, so that the run cannot end before that."""
        for server in others:
            server.delay = 0.25 if before and victim.count == before[0] else 0.02

    for server in servers:
        server.script = pace
    chaos = threading.Thread(target=die_and_return)
    chaos.start()
    with arena.load_judge(urls(servers), concurrency=6) as judge:
        board = arena.run(folder, judge=judge, db=tmp_path / "db", **options)
    chaos.join()
    assert (board.failed, board.calls) == (0, clean.calls)
    assert ratings(board) == pytest.approx(ratings(clean))
    assert victim.count > before[0]


def test_a_replica_that_is_off_at_the_start_is_passed_over(servers, caplog):
    servers[0].stop()
    with arena.load_judge(urls(servers)) as judge:
        assert all(isinstance(said, arena.Verdict) for said in verdicts(judge, scenes(9)))
    assert f"{servers[0].url} cannot be reached" in caplog.text


def test_calls_leave_a_replica_that_hangs(servers, monkeypatch):
    monkeypatch.setattr(client, "STALL_SECONDS", 0.2)
    servers[0].script = hang
    with arena.load_judge(urls(servers)) as judge:
        assert all(isinstance(said, arena.Verdict) for said in verdicts(judge, scenes(12)))
    assert servers[0].count > 0


def test_replicas_of_different_models_are_refused(servers):
    servers[1].model = "other"
    with pytest.raises(arena.InputError, match="different models: fake-vlm, other"):
        arena.load_judge(urls(servers))


def test_a_hub_models_folder_in_the_cache_is_that_model(servers):
    root = "/home/me/hub/models--fake-vlm/snapshots/4cde9d"
    servers[1].cards = [{"id": "fake-vlm", "root": root, "owned_by": "vllm"}]
    with arena.load_judge(urls(servers)) as all_three, arena.load_judge(servers[0].url) as one:
        assert all_three.fingerprint == one.fingerprint


def test_a_server_that_returns_with_other_weights_stops_the_judge(servers):
    server = servers[0]

    def script(call):
        if call.number == 1:
            server.cards = [{"id": "fake-vlm", "root": "retrained", "owned_by": "vllm"}]
            return hang(call)
        return None

    server.script = script
    with arena.load_judge(server.url, timeout=2) as judge:
        verdict(judge)
        with pytest.raises(arena.JudgeError, match=r"serves fake-vlm \(retrained\), not fake-vlm"):
            verdict(judge)


def test_genarenas_variables_name_replicas_and_deal_keys(servers, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URLS", f"{servers[0].url}, {servers[1].url},")
    monkeypatch.setenv("OPENAI_BASE_URL", servers[2].url)
    monkeypatch.setenv("OPENAI_API_KEY", "one, two,three")
    with arena.load_judge() as judge:
        verdicts(judge, scenes(12))
    keys = [{call.headers["Authorization"][7:] for call in s.calls} for s in servers]
    assert keys == [{"one", "two"}, {"three"}, set()]

    monkeypatch.delenv("OPENAI_BASE_URLS")
    with arena.load_judge() as judge:
        verdict(judge)
    assert servers[2].count == 1
