"""Thinking models, rate limits, refusals and other servers' habits, through imitations."""

import math
import random

import pytest
from aiohttp import web

import arena
from arena.core.content import Output
from arena.judges.backends.server import client, link
from arena.judges.backends.server.checks import is_another_model
from arena.judges.backends.server.pace import Pace
from arena.judges.runner import Runner
from tests.fake_server import FakeServer, completion, error
from tests.judges.services import (
    Bucket,
    Thinker,
    changed,
    label,
    limit_of,
    ollama,
    quota_error,
    reply,
)
from tests.judges.serving import LOG_ODDS, grey, play, scenes, verdict, verdicts

THINKERS = {
    "gpt-5": ({None: 1500, "minimal": 0, "low": 300}, False, "minimal"),
    "o4-mini": ({None: 1500, "low": 700}, False, "low"),
    "gpt-5.5": ({None: 1500, "none": 0, "low": 300}, False, "none"),
    "gemini-2.5-flash": ({None: 1500, "none": 0, "low": 1024}, True, "none"),
    "gemini-2.5-pro": ({None: 3000, "low": 1024}, True, "low"),
    "takes-no-effort": ({None: 5000}, True, None),
}


@pytest.mark.parametrize("name", THINKERS)
def test_a_thinking_model_works_with_no_flags_and_is_learnt_on_a_few_calls(name):
    efforts, gemini, least = THINKERS[name]
    with Thinker(name, efforts, gemini=gemini) as server:
        battles, runner = play(server.url, 20, price="1,1")
    assert all(battle.share > 0.9 for battle in battles)
    assert len(server.billed) <= 40 + 4
    assert server.calls[-1].body.get("reasoning_effort") == least
    assert runner.usage.completion_tokens == sum(server.billed)


@pytest.mark.parametrize("efforts", [{None: 0}, {None: 1500, "none": 0}])
def test_a_model_that_refuses_a_limit_of_one_token_keeps_its_logprobs(efforts):
    with Thinker("gpt-5.2", efforts) as server, arena.load_judge(server.url) as judge:
        assert [verdict(judge).log_odds for _ in range(2)] == pytest.approx([LOG_ODDS] * 2)


def test_the_reasoned_protocol_and_free_questions_get_room_for_thought_too():
    async def ask():
        async with Runner(server.url) as runner:
            asker = await runner.asker()
            return await asker.ask(["Hi"], lambda said: said.text, max_tokens=16, max_side=64)

    with Thinker("thinker", {None: 1500}, gemini=True) as server:
        with arena.load_judge(server.url, protocol="reasoned") as judge:
            assert verdict(judge).log_odds == 1
        assert client._submit(ask()).result() == "Hello."


@pytest.mark.parametrize("parsed", [True, False])
@pytest.mark.parametrize("vllm", [True, False])
def test_a_thought_in_the_open_is_never_the_verdict(parsed, vllm):
    """Qwen3-VL-Thinking's template opens the thought, so its reply has no opening tag."""
    thought = ["A" if vllm or parsed else "Okay", *["hmm"] * 600, "Verdict: A"]

    def script(call):
        limit = limit_of(call)
        said, done = " ".join(thought[:limit]), limit > len(thought)
        top = {"token": thought[0], "logprob": -0.1, "top_logprobs": []}
        extra = {"logprobs": {"content": [top]}, "usage": {"completion_tokens": min(limit, 605)}}
        if parsed:
            return reply("B" * done, "stop" if done else "length", reasoning=said, **extra)
        return reply(said + "</think>\n\nB" * done, "stop" if done else "length", **extra)

    with FakeServer(vllm=vllm, script=script) as server, arena.load_judge(server.url) as judge:
        server.template = lambda parts: ["left", "<image>", "right", "<think>", "\n"]
        assert [said.log_odds for said in verdicts(judge, scenes(10))] == [-1] * 10
    assert server.count <= 10 + 4


def test_room_for_thought_yields_to_a_short_context():
    def script(call):
        if 1000 < limit_of(call) < math.inf:
            return error(400, "This model's maximum context length is 2048 tokens.")
        return reply("B") if limit_of(call) > 500 else reply("", "length", reasoning="Hm")

    with FakeServer(script=script) as server, arena.load_judge(server.url) as judge:
        assert verdict(judge).log_odds == -1


@pytest.mark.parametrize(("max_tokens", "thought"), [(64, 1500), (None, 10**6)])
def test_a_model_that_never_finishes_thinking_stops_after_a_few_calls(max_tokens, thought):
    with (
        Thinker("thinker", {None: thought}, gemini=True) as server,
        pytest.raises(arena.JudgeError, match="whole reply on thought") as raised,
    ):
        play(server.url, 100, max_tokens=max_tokens)
    assert raised.type is arena.JudgeError and len(server.billed) <= 8
    assert not max_tokens or {limit_of(call) for call in server.calls} == {max_tokens}


def test_the_users_limit_and_fields_replace_ours_and_make_another_judge():
    options = {
        "max_tokens": 5000,
        "extra_body": '{"reasoning_effort": "high", "temperature": null}',
    }
    with Thinker("gpt-5", {"high": 4000, "minimal": 0}) as server:
        with arena.load_judge(server.url, **options) as judge:
            assert verdict(judge).completion_tokens == 4001
        prints = set()
        for given in ({}, {"price": "1,2"}, *({name: v} for name, v in options.items())):
            with arena.load_judge(server.url, **given) as judge:
                prints.add(judge.fingerprint)
    assert {limit_of(call) for call in server.calls} == {5000}
    assert "temperature" not in server.calls[0].body and len(prints) == 3


@pytest.mark.parametrize("told", [lambda wait: 0, math.ceil], ids=["silent", "Retry-After"])
@pytest.mark.parametrize(("rate", "burst"), [(3, 1), (5, 1), (4, 4), (8, 2), (0.5, 20)])
def test_the_pace_settles_near_the_allowed_rate(rate, burst, told):
    """On a simulated clock, so that a busy machine cannot change the result."""
    pace, bucket, rng = Pace(), Bucket(rate, burst, None), random.Random(0)
    now, taken = bucket.then, 0
    began = now
    while taken < 200:
        now = max(now, pace.due()) + rng.uniform(0, 0.003)
        pace.send(now)
        if wait := bucket.wait(now):
            pace.refuse(now, now := now + 0.005, told(wait))
        else:
            taken += 1
    assert taken / (now - began) >= 0.8 * rate
    assert bucket.refused < 0.75 * taken


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: error(429, "Rate limit reached on tokens per min (TPM).", Retry_After=0.1),
        lambda: quota_error("Allocated quota exceeded. See model-studio/error-code#token-limit"),
    ],
    ids=["OpenAI", "DashScope"],
)
def test_a_rate_limit_fails_nothing(refusal, caplog):
    with FakeServer(script=Bucket(40, 4, refusal)) as server:
        battles, _ = play(server.url, 30)
    assert None not in battles
    assert server.script.refused < 2 * 60
    assert len(caplog.records) == 1


def test_a_call_of_several_requests_gets_through_a_limit_of_one_at_a_time():
    bucket = Bucket(10, 1, lambda: error(429, "Slow down."))
    with Thinker("gpt-5", THINKERS["gpt-5"][0]) as server:
        server.script = lambda call: (
            bucket.refusal() if bucket.wait(call.time) else server.think(call)
        )
        assert None not in play(server.url, 2)[0]


def test_a_spent_account_stops_the_run_at_once():
    spent = "You exceeded your current quota. See https://platform.openai.com/docs"
    with (
        FakeServer(script=lambda call: quota_error(spent) if call.number > 2 else None) as server,
        pytest.raises(arena.JudgeError, match="credit"),
    ):
        play(server.url, 5)


REFUSALS = {
    "OpenRouter": lambda: error(403, 'o1 requires moderation. Your input was flagged for "x"'),
    "a guardrail": lambda: error(403, "Request blocked: prompt injection patterns detected"),
    "Azure": lambda: error(400, "The response was filtered due to the content management policy."),
    "DashScope": lambda: error(400, "Input data may contain inappropriate content."),
    "a filtered reply": lambda: reply("A", "content_filter"),
    "a refusal field": lambda: reply(None, refusal="A"),
    "an apology": lambda: completion("I", {"I": -0.03, "A": -3.7, "B": -6.0}, "length"),
    "a request over the minute's tokens": lambda: error(429, "Request too large for gpt-4o."),
}


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_a_refused_prompt_fails_alone_even_if_it_is_the_first(refusal):
    with FakeServer(script=lambda call: refusal() if "scene 0" in call.text else None) as server:
        battles, _ = play(server.url, 3)
    assert [battle is None for battle in battles] == [True, False, False]


def test_a_service_that_will_not_list_its_models_asks_for_the_name():
    class Anthropic(FakeServer):
        async def _models(self, request):
            return error(401, "Invalid bearer token")

    with Anthropic("claude-sonnet-4-5", vllm=False) as server:
        with pytest.raises(arena.JudgeError, match="name the model with --model"):
            arena.load_judge(server.url)
        with arena.load_judge(server.url, model=server.model) as judge:
            assert verdict(judge).log_odds > 0


def test_a_label_in_a_box_is_read_from_its_logprobs():
    steps = [{"<|begin_of_box|>": 0.0}, {"B": -0.2, "A": -1.7}, {"<|end_of_box|>": 0.0}]

    def script(call):
        said = steps[: call.body["max_tokens"]]
        return completion("".join(next(iter(step)) for step in said), said, "length")

    with FakeServer(script=script) as server, arena.load_judge(server.url) as judge:
        assert verdict(judge).log_odds == pytest.approx(-1.5)


@pytest.mark.parametrize("top", [{"A": 0.0, "B": 0.0}, {"B": None, "A": -9.0}, {"B": None}])
def test_logprobs_that_are_placeholders_yield_to_the_text(top):
    listed = [{"token": token, "logprob": value} for token, value in top.items()]
    logprobs = {"content": [{"token": "B", "logprob": top["B"], "top_logprobs": listed}]}
    with (
        FakeServer(script=lambda call: reply("B", logprobs=logprobs)) as server,
        arena.load_judge(server.url) as judge,
    ):
        said = verdict(judge)
    assert (said.log_odds, said.soft) == (-1, False)


def test_a_template_that_moves_the_images_stops_a_pairwise_judge():
    with FakeServer() as server:
        server.template = lambda parts: ["<image>", "\u010a", "left", "\u010a", "right"]
        with pytest.raises(arena.JudgeError, match="--interleave-mm-strings"):
            play(server.url, 1)
        assert server.count == 0
        assert play(server.url, 1, protocol="pointwise")[0][0].share > 0.9


def test_votes_on_vllm_sample_the_whole_distribution():
    with FakeServer() as server:
        play(server.url, 1, temperature=1)
        play(server.url, 1)
    assert (server.calls[0].body["top_k"], server.calls[0].body["top_p"]) == (-1, 1)
    assert "top_k" not in server.calls[-1].body


@pytest.mark.parametrize(("owner", "most"), [("sglang", 0), ("vllm", 20)])
def test_a_server_that_keeps_no_images_is_soon_sent_them_all(owner, most):
    with FakeServer(script=lambda call: server.held.clear()) as server:
        server.cards = [{"id": server.model, "owned_by": owner}]
        assert None not in play(server.url, 30, concurrency=2)[0]
    assert server.misses <= most


FRAMES = [Output(tuple(grey(level + n) for n in range(8))) for level in (200, 50)]


@pytest.mark.parametrize(
    ("server", "lost"),
    [
        (lambda: ollama(4096), "the start of the message"),
        (lambda: ollama(2048, image_tokens=256), "the start of the message"),
        (lambda: ollama(4096, images=False), "some of the images"),
    ],
)
def test_a_server_that_drops_input_stops_the_run(server, lost):
    first, second = (Output((grey(9, (256, 256)), *frames.parts)) for frames in FRAMES)
    with (
        server() as server,
        arena.load_judge(server.url) as judge,
        pytest.raises(arena.JudgeError, match=f"silently dropped {lost}") as raised,
    ):
        verdict(judge, first=first, second=second)
    assert raised.type is arena.JudgeError


def test_a_server_that_drops_nothing_is_checked_once_and_again_for_a_larger_question():
    with ollama(4096, image_tokens=256) as server, arena.load_judge(server.url) as judge:
        assert all(said.log_odds > 0 for said in verdicts(judge, scenes(9)))
        assert server.count == 9 + 2
        with pytest.raises(arena.JudgeError, match="silently dropped"):
            verdict(judge, first=FRAMES[0], second=FRAMES[1])


@pytest.mark.parametrize("listed_too", [True, False])
def test_another_model_after_an_outage_stops_the_run(listed_too):
    def script(call):
        if call.number == 2:
            server.cards = listed_too and [{"id": "fake-vlm", "root": "other", "owned_by": "vllm"}]
            return web.Response(status=502)
        swapped = call.number > 2 and not listed_too
        return changed(server.answer(call), model="other" if swapped else "fake-vlm")

    with (
        FakeServer(script=script) as server,
        pytest.raises(arena.JudgeError, match=r"other.*, not"),
    ):
        play(server.url, 5, concurrency=1)


def test_an_alias_must_keep_to_one_dated_name():
    def script(call):
        return reply(label(server, call), model=f"judge-2025-0{1 + call.number // 3}-01")

    with FakeServer("judge", script=script) as server, arena.load_judge(server.url) as judge:
        assert [verdict(judge).log_odds for _ in range(3)] == [1] * 3
        with pytest.raises(arena.JudgeError, match="answered as judge-2025-02-01"):
            verdict(judge)


@pytest.mark.parametrize(
    ("asked", "named", "another"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", False),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", True),
        ("gpt-4o", "llama", True),
        ("models/gemini-2.5-flash", "gemini-2.5-flash", False),
        ("gemini-2.5-flash", "gemini-3.5-flash", True),
        ("gemini-flash-latest", "gemini-2.5-flash", False),
        ("my-deployment", "gpt-4o-mini", False),
    ],
)
def test_which_names_show_another_model(asked, named, another):
    names = ["gpt-4o", "gpt-4o-mini", "models/gemini-2.5-flash", "gemini-flash-latest"]
    assert is_another_model(named, asked, dict(zip(names, names, strict=True))) == another


def test_a_reply_that_never_ends_fails_alone():
    async def endless():
        while True:
            yield b" " * 65536

    def script(call):
        return web.Response(body=endless()) if "scene 0" in call.text else None

    with FakeServer(script=script) as server, arena.load_judge(server.url) as judge:
        failed, judged = verdicts(judge, scenes(2))
    assert f"over {link.MAX_REPLY_BYTES:,} bytes" in str(failed)
    assert (type(failed), type(judged)) == (arena.VerdictError, arena.Verdict)
