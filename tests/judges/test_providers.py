"""`--judge PROVIDER:MODEL`, against imitations that each one's address variable points to."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import arena
from arena.core.content import Media
from arena.judges.backends.server.checks import is_another_model
from arena.judges.providers import PROVIDERS
from arena.judges.vlm.tokens import guess_tokens
from tests.fake_server import FakeServer
from tests.judges.services import Thinker, changed, label, limit_of, reply
from tests.judges.serving import LOG_ODDS, play, scenes, verdict, verdicts

ROOTS = {
    "anthropic": "/v1",
    "azure": "/openai/v1",
    "gemini": "/v1beta/openai",
    "openai": "/v1",
    "openrouter": "/api/v1",
}


@pytest.fixture
def serve(monkeypatch):
    """Starts a provider's imitation. Every provider's key is set, as on many a user's machine."""
    for name, provider in PROVIDERS.items():
        monkeypatch.setenv(provider.key_env, f"key-of-{name}")

    def start(name, server=None, **options):
        server = server or FakeServer(PROVIDERS[name].example, vllm=False, **options)
        server.root = ROOTS[name]
        server.accepted = server.accepted | {"reasoning_effort"}
        stack.enter_context(server)
        address = server.url.removesuffix(PROVIDERS[name].url_env_path)
        monkeypatch.setenv(PROVIDERS[name].url_env, address)
        return server, f"{name}:{server.model}"

    with ExitStack() as stack:
        yield start


def keys_seen(server):
    return {v for call in server.calls for v in call.headers.values() if "key-of" in v}


@pytest.mark.parametrize("name", ROOTS)
def test_a_provider_needs_only_its_key_and_is_not_probed(serve, name):
    server, judge = serve(name)
    with arena.load_judge(judge) as hosted:
        assert verdict(hosted).log_odds > 0
        assert server.paths == [f"{ROOTS[name]}/chat/completions"]
        with arena.load_judge(server.url, model=server.model) as by_url:
            assert by_url.fingerprint == hosted.fingerprint
        assert (hosted.price is None) == (name == "azure")
    header, scheme = ("api-key", "") if name == "azure" else ("Authorization", "Bearer ")
    assert keys_seen(server) == {server.calls[0].headers[header]} == {f"{scheme}key-of-{name}"}


def test_each_member_of_a_panel_gets_only_its_own_key(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("MINE", "key-of-mine")
    (one, first), (two, second) = serve("gemini"), serve("anthropic")
    (tmp_path / "second.toml").write_text(f'judge = "{second}"')
    with FakeServer() as own:
        play([first, tmp_path / "second.toml", own.url], 1, panel=True, key_env="MINE")
    seen = [keys_seen(server) for server in (one, two, own)]
    assert seen == [{f"Bearer key-of-{name}"} for name in ("gemini", "anthropic", "mine")]
    with pytest.raises(arena.InputError, match="its own key"):
        arena.load_judge([first, second], panel=True, key_env="MINE")
    play(first, 1, key_env="MINE")
    assert one.calls[-1].headers["Authorization"] == "Bearer key-of-mine"


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ("gemini:m", "GEMINI_API_KEY, which is not set"),
        ("azure:m", "Set AZURE_OPENAI_ENDPOINT"),
        ("anthropic", "as in anthropic:claude-"),
    ],
)
def test_what_is_missing_is_named(judge, message):
    with pytest.raises(arena.InputError, match=message):
        arena.load_judge(judge)


def test_a_new_provider_is_one_file(tmp_path, monkeypatch):
    shutil.copytree(Path(arena.__file__).parent, tmp_path / "arena")
    monkeypatch.setenv("ACME_KEY", "sesame")
    program = "import arena; from tests.judges.serving import verdict; "
    program += "print(verdict(arena.load_judge('acme:fake-vlm')).log_odds)"
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
    with FakeServer(vllm=False, key="sesame") as server:
        text = f'url = "{server.url}"\nkey_env = "ACME_KEY"\nexample = "m"\nfeatures = ["logprobs"]'
        (tmp_path / "arena/judges/providers/acme.toml").write_text(text)
        said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert float(said) == pytest.approx(LOG_ODDS)


@pytest.mark.parametrize(
    ("efforts", "graded"), [({None: 1500, "none": 0}, True), ({None: 1500, "low": 700}, False)]
)
def test_openai_is_asked_for_the_least_thought_from_the_start(serve, efforts, graded):
    server, judge = serve("openai", Thinker("gpt-6-luna", efforts))
    with arena.load_judge(judge) as hosted:
        assert {(v.log_odds > 0, v.soft) for v in verdicts(hosted, scenes(5))} == {(True, graded)}
    assert len(server.billed) == (5 if graded else 6)


@pytest.mark.parametrize("by_url", [False, True])
def test_a_model_that_is_routed_to_another_stops_the_run(serve, by_url):
    server, _ = serve("gemini", script=lambda call: reply("A", model="gemini-3.5-flash"))
    server.model = "gemini-2.5-flash"
    server.cards = [{"id": f"models/gemini-{number}-flash"} for number in ("2.5", "3.5")]
    with pytest.raises(arena.JudgeError, match=r"answered as gemini-3\.5-flash, not as gemini-2"):
        play(f"{server.url}#{server.model}" if by_url else f"gemini:{server.model}", 1)


@pytest.mark.parametrize(
    ("asked", "named", "another"),
    [
        ("gpt-6-luna", "gpt-6-luna-2026-10-01", False),
        ("gpt-5.4", "gpt-4.5", True),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514", False),
        ("anthropic/claude-sonnet-4.5:nitro", "anthropic/claude-4.5-sonnet-20250929", False),
        ("gemini-3.5-flash-lite", "gemini-3.5-flash", True),
    ],
)
def test_the_names_under_which_a_providers_model_may_answer(asked, named, another):
    assert is_another_model(named, asked, None) == another


def test_a_deployment_may_answer_under_its_models_name(serve):
    _, judge = serve("azure", script=lambda call: reply("A", model="gpt-6-luna"))
    assert None not in play(judge, 1)[0]


def test_cache_writes_count_toward_the_limit(serve):
    usage = {"prompt_tokens": 2000, "prompt_tokens_details": {"cache_write_tokens": 2000}}
    server, judge = serve("openai", script=lambda call: changed(server.answer(call), usage=usage))
    _, runner = play(judge, 50, max_cost=0.01)
    bill = server.count * 2000 * 0.125 / 1e6  # The list price of gpt-6-luna's cache writes.
    assert 0.009 < bill <= 0.01 and runner.usage.cost == pytest.approx(bill)


@pytest.mark.parametrize(("by_url", "thought"), [(False, 900), (False, 20000), (True, 900)])
def test_claudes_unseen_thought_does_not_cut_a_rationale(serve, by_url, thought):
    def script(call):
        room = max(0, limit_of(call) - thought)
        said = ["word"] * 300 + [label(server, call)]
        usage = {"completion_tokens": min(limit_of(call), thought + len(said))}
        return reply(" ".join(said[:room]), "length" if room < len(said) else "stop", usage=usage)

    server, judge = serve("anthropic", script=script)
    battles, _ = play(server.url if by_url else judge, 3, protocol="reasoned")
    assert all(battle.share > 0.9 for battle in battles)
    assert server.count <= (6 if thought == 900 and not by_url else 8)


def test_openrouter_gives_one_kind_of_verdict_unless_one_host_is_chosen(serve):
    def route(call):
        server.logprobs = "provider" in call.body or call.number % 2 == 0

    server, judge = serve("openrouter", script=route)
    server.accepted |= {"provider"}
    one_host = json.dumps({"provider": {"only": ["a"]}, "logprobs": True, "top_logprobs": 20})
    for body, graded in ((None, False), (one_host, True)):
        with arena.load_judge(judge, extra_body=body) as hosted:
            assert {said.soft for said in verdicts(hosted, scenes(6))} == {graded}


@pytest.mark.parametrize(
    ("model", "kind", "size", "tokens"),
    [
        ("gemini-2.5-flash", "image", (960, 540), 6 * 258),  # The example in Gemini's guide.
        ("gemini-2.5-flash", "video", (512, 512), 8 * 4 * 258),
        ("gemini-3.5-flash-lite", "video", (512, 512), 8 * 1120),
        ("gpt-5.2", "image", (1024, 1024), 1229),
        ("gpt-5.4-nano", "image", (768, 576), 519),
        ("gpt-6-luna", "video", (512, 512), 8 * 308),
    ],
)
def test_image_tokens_follow_the_makers_rule(model, kind, size, tokens):
    media = Media(digest="", kind=kind, width=size[0], height=size[1])
    assert guess_tokens(model, [media], max_side=1024, frames=8) == pytest.approx(tokens, rel=0.05)
