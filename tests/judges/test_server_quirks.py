"""Servers differ in what they support. The client finds out, once."""

import json
import math
import time
from email.utils import formatdate

import pytest
from aiohttp import web

import arena
from arena.core.content import Output
from arena.core.hashing import digest_bytes
from arena.core.images import Picture
from arena.judges.backends.server import client, retry, wire
from arena.judges.backends.server.address import Address
from arena.judges.vlm.chat import Question
from tests.fake_server import STANDARD_FIELDS, FakeServer, completion, error
from tests.judges.serving import LOG_ODDS, grey, hang, scenes, verdict, verdicts


def refusing(field, status, message):
    return lambda call: error(status, message) if field in call.body else None


def test_pictures_go_into_a_request_in_order_and_no_text_is_taken_for_one():
    text = 'data:image/jpeg;base64," \ud800'
    question = Question((Picture("1", b"one"), text, Picture("2", b"two")))
    body = json.loads(wire.encoded(wire.request_body(question, "model", ())))
    first, between, second = body["messages"][0]["content"]
    assert first["image_url"] == {"url": "data:image/jpeg;base64,b25l"}
    assert second["image_url"] == {"url": "data:image/jpeg;base64,dHdv"}
    assert between["text"] == text


def test_vllm_is_asked_for_one_token_and_for_the_labels_by_id():
    with FakeServer() as server, arena.load_judge(server.url) as judge:
        said = verdict(judge)
    assert (said.log_odds, said.soft) == (pytest.approx(LOG_ODDS), True)
    body = server.calls[0].body
    assert (body["max_tokens"], body["temperature"], len(body["logprob_token_ids"])) == (1, 0, 4)
    assert body["chat_template_kwargs"]["enable_thinking"] is False


def test_an_image_is_sent_once_and_again_when_the_server_has_forgotten_it():
    with FakeServer() as server, arena.load_judge(server.url) as judge:
        said = [verdict(judge), verdict(judge), verdict(judge, second=Output((grey(9),)))]
        assert all(uuid == digest_bytes(data) for uuid, data in server.held.items())
        server.held.clear()
        assert verdict(judge) == said[0] == said[1]
    assert ([call.sent for call in server.calls], server.misses) == ([2, 0, 1, 2], 1)


def test_a_strict_server_gets_standard_fields_only():
    with FakeServer(vllm=False) as server, arena.load_judge(server.url) as judge:
        said = verdicts(judge, scenes(5))
    assert [each.log_odds for each in said] == pytest.approx([LOG_ODDS] * 5)
    assert all(set(call.body) <= STANDARD_FIELDS and call.sent == 2 for call in server.calls)
    assert "uuid" not in json.dumps(server.calls[-1].body)


@pytest.mark.parametrize(
    "script",
    [
        None,
        refusing("logprobs", 400, "Unsupported parameter: 'logprobs'."),
        refusing("logprobs", 403, "You are not allowed to request logprobs from this model"),
        refusing("logprobs", 500, "logprobs is not supported yet"),
        refusing("logprobs", 422, "Unprocessable."),
    ],
)
def test_without_logprobs_the_text_is_read_and_the_user_is_told(script, caplog):
    with (
        FakeServer(vllm=False, logprobs=False, script=script) as server,
        arena.load_judge(server.url) as judge,
    ):
        first = verdict(judge)
        asked = server.count
        assert verdict(judge) == first
    assert (first.log_odds, first.soft, server.count) == (1, False, asked + 1)
    assert caplog.text.count("gives no log-probabilities") == 1


def test_a_server_that_ignores_logprobs_is_given_room_for_words():
    def script(call):
        short = call.body["max_tokens"] == 1
        return completion("Image", finish="length") if short else completion("Image B is better.")

    with FakeServer(script=script) as server, arena.load_judge(server.url) as judge:
        assert [verdict(judge).log_odds for _ in range(3)] == [-1] * 3
    assert server.count == 4


def test_a_model_that_must_think_and_takes_few_parameters(caplog):
    def script(call):
        if "max_tokens" in call.body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        for field in {"temperature", "logprobs"} & set(call.body):
            return error(400, f"Unsupported parameter: '{field}'.")
        if call.body["max_completion_tokens"] < 16:
            return error(400, "Could not finish the message: the output limit was reached.")
        return completion("<think>The second is dark.</think>A")

    with FakeServer(vllm=False, script=script) as server, arena.load_judge(server.url) as judge:
        assert verdict(judge).log_odds == 1
    assert "accepts no temperature" in caplog.text


def test_a_server_that_lists_five_tokens_at_most():
    def script(call):
        return error(400, "top_logprobs must be <= 5") if call.body["top_logprobs"] > 5 else None

    with FakeServer(vllm=False, script=script) as server, arena.load_judge(server.url) as judge:
        assert verdict(judge).log_odds == pytest.approx(LOG_ODDS)


def test_a_label_is_found_after_a_lead_in():
    steps = [{"**": -0.01, "A": -9.0}, {"Image": 0.0}, {" B": -0.2, " A": -1.7}, {"**": 0.0}]

    def script(call):
        said = steps[: call.body["max_tokens"]]
        return completion("".join(next(iter(step)) for step in said), said, "length")

    with FakeServer(script=script) as server, arena.load_judge(server.url) as judge:
        assert [verdict(judge).log_odds for _ in range(3)] == pytest.approx([-1.5] * 3)
    assert server.count == 4


def test_an_article_in_a_sentence_is_no_label():
    steps = [{"Sorry": 0.0}, {".": 0.0}, {" A": -0.1}, {" face": 0.0}]
    with (
        FakeServer(script=lambda call: completion("Sorry. A face", steps)) as server,
        arena.load_judge(server.url) as judge,
        pytest.raises(arena.VerdictError, match="neither A nor B"),
    ):
        verdict(judge)


def test_a_label_of_several_tokens_can_win(tmp_path):
    rubric = tmp_path / "sides.toml"
    rubric.write_text('[pairwise]\ntemplate = "{first}{second}"\nlabels = ["Port", "Starboard"]')
    top = {"\u2581Star": math.log(0.8), "Port": math.log(0.1)}
    with (
        FakeServer(vllm=False, script=lambda call: completion("Star", top)) as server,
        arena.load_judge(server.url, rubric=rubric) as judge,
    ):
        assert verdict(judge).log_odds == pytest.approx(-math.log(8))


@pytest.mark.parametrize("vllm", [True, False])
def test_a_prefill_is_continued_or_else_quoted(vllm, tmp_path, caplog):
    rubric = tmp_path / "led.toml"
    rubric.write_text('[pairwise]\ntemplate = "{first}{second}"\nprefill = "I choose "')
    with FakeServer(vllm=vllm) as server, arena.load_judge(server.url, rubric=rubric) as judge:
        verdict(judge)
    call = server.calls[-1]
    assert (call.body["messages"][-1] == {"role": "assistant", "content": "I choose"}) == vllm
    assert call.text.endswith("I choose") == ("cannot continue" in caplog.text) != vllm


@pytest.mark.parametrize("suffix", ["", "/", "/v1/", "/v1/chat/completions"])
def test_the_url_as_people_write_it(suffix):
    with FakeServer() as server, arena.load_judge(server.url[:-3] + suffix) as judge:
        assert verdict(judge).soft


def test_one_of_several_models_must_be_named():
    with FakeServer() as server:
        server.cards = [{"id": "small"}, {"id": "large"}]
        with pytest.raises(arena.InputError, match=r"small, large\. Name one with --model"):
            arena.load_judge(server.url)
        for named in ({"judge": server.url, "model": "large"}, {"judge": f"{server.url}#small"}):
            with arena.load_judge(**named) as judge:
                verdict(judge)
    assert [call.body["model"] for call in server.calls] == ["large", "small"]


@pytest.mark.parametrize("key", ["token", "fake", "0000", "vllm"])
def test_a_placeholder_key_does_not_garble_the_reply(key, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with (
        FakeServer(script=lambda call: completion("A", {"A": -0.100001, "B": -3.0})) as server,
        arena.load_judge(server.url, key_env="OPENAI_API_KEY") as judge,
    ):
        assert (judge.name, verdict(judge).log_odds) == ("fake-vlm", pytest.approx(2.899999))


@pytest.mark.parametrize(
    "once",
    [
        lambda: web.json_response({"error": {"message": "Upstream is busy.", "code": 429}}),
        lambda: web.Response(status=502, text="<html>Bad gateway</html>"),
        lambda: error(408, "Too slow."),
    ],
)
def test_a_passing_fault_is_retried(once):
    with (
        FakeServer(script=lambda call: None if call.number else once()) as server,
        arena.load_judge(server.url) as judge,
    ):
        assert verdict(judge).log_odds == pytest.approx(LOG_ODDS)


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("dated", [False, True])
def test_retry_after_is_honoured(status, dated):
    def script(call):
        wait = formatdate(time.time() + 2, usegmt=True) if dated else 1
        return error(status, "Later.", Retry_After=wait) if call.number == 1 else None

    with FakeServer(script=script) as server, arena.load_judge(server.url) as judge:
        assert verdict(judge) == verdict(judge)
    assert server.calls[2].time - server.calls[1].time >= 1


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        (lambda: error(429, "Tomorrow.", Retry_After=86400), "86,400 s"),
        (lambda: error(400, "Your credit balance is too low."), "credit"),
        (lambda: error(403, "Your account was flagged and has been deactivated."), "account"),
        (lambda: error(429, "insufficient_quota"), "credit"),
        (lambda: web.json_response([{"error": "API key not valid."}], status=400), "API_KEY"),
        (lambda: web.Response(status=307, headers={"Location": "/elsewhere"}), "Check the URL"),
    ],
)
def test_a_lasting_fault_stops_at_once(response, advice):
    with (
        FakeServer(script=lambda call: response()) as server,
        arena.load_judge(server.url) as judge,
    ):
        with pytest.raises(arena.JudgeError, match=advice) as raised:
            verdict(judge)
        assert (raised.type, server.count) == (arena.JudgeError, 1)


@pytest.mark.parametrize(
    ("name", "kind", "advice"),
    [
        ("err_too_many_images", arena.JudgeError, "--limit-mm-per-prompt"),
        ("err_unknown_model", arena.JudgeError, "--model"),
        ("err_context_prompt", arena.VerdictError, "--max-side"),
        ("err_context_by_image_tokens", arena.VerdictError, "--max-side"),
        ("max_tokens_over_context", arena.VerdictError, "longer context"),
        ("err_bad_image_bytes", arena.VerdictError, "Failed to load image"),
    ],
)
def test_recorded_errors_of_vllm(data, name, kind, advice):
    record = json.loads((data / "vllm-replies" / f"{name}.json").read_text())

    def script(call):
        return web.json_response(record["response"], status=record["status"])

    with FakeServer(script=script) as server, arena.load_judge(server.url) as judge:
        with pytest.raises(kind, match=advice) as raised:
            verdict(judge)
        assert (raised.type, server.count) == (kind, 1)


@pytest.mark.parametrize("status", [400, 500])
def test_one_impossible_call_fails_alone_and_costs_no_feature(status, monkeypatch):
    monkeypatch.setattr(retry, "PATIENCE", 0.3)

    def script(call):
        return error(status, "No.") if "scene 1" in call.text else None

    with FakeServer(script=script) as server, arena.load_judge(server.url) as judge:
        verdict(judge)
        kinds = [type(said) for said in verdicts(judge, scenes(3))]
        assert kinds == [arena.Verdict, arena.VerdictError, arena.Verdict]
        verdict(judge)
    assert set(server.calls[-1].body) == set(server.calls[0].body)


@pytest.mark.parametrize("status", [400, 500])
def test_many_impossible_calls_end_the_judge_only_if_all_calls_are(status, monkeypatch):
    monkeypatch.setattr(retry, "PATIENCE", 0.2)

    def script(call):
        return error(status, "No.") if call.images else None

    with FakeServer(script=script) as server, arena.load_judge(server.url) as judge:
        assert {type(said) for said in verdicts(judge, scenes(10))} == {arena.VerdictError}
        server.script = lambda call: error(status, "No.")
        assert arena.JudgeError in {type(said) for said in verdicts(judge, scenes(20))}


def test_a_stuck_call_is_sent_again_long_before_the_timeout(monkeypatch):
    monkeypatch.setattr(client, "STALL_SECONDS", 0.2)
    with (
        FakeServer(script=lambda call: hang(call) if call.number == 1 else None) as server,
        arena.load_judge(server.url) as judge,
    ):
        assert verdict(judge) == verdict(judge)
    assert server.count == 3


def test_a_slow_server_is_waited_for(monkeypatch, caplog):
    monkeypatch.setattr(client, "STALL_SECONDS", 0.1)
    with FakeServer(delay=0.4) as server, arena.load_judge(server.url) as judge:
        assert verdict(judge) == verdict(judge)
    assert server.count == 2
    assert caplog.text.count("Waiting up to --timeout") == 1


def test_a_long_queue_is_not_taken_for_a_hang(monkeypatch):
    monkeypatch.setattr(client, "STALL_SECONDS", 0.1)
    with FakeServer(delay=0.05) as server, arena.load_judge(server.url) as judge:
        verdict(judge)
        server.delay = 1.0  # All of them in one slow batch.
        verdicts(judge, scenes(40))
    assert server.count == 41


def test_concurrency_is_a_bound_and_is_reached():
    with FakeServer(delay=0.3) as server, arena.load_judge(server.url, concurrency=5) as judge:
        verdicts(judge, scenes(16))
    assert server.most_in_flight == 5


def test_a_proxy_is_used_except_for_this_machine(monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", "http://proxy.invalid:3128")
    assert Address("http://judge.invalid/v1").proxy == "http://proxy.invalid:3128"
    assert Address("http://localhost/v1").proxy is Address("http://[::1]/v1").proxy is None
