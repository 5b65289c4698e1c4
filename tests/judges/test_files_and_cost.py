"""Keys, judge files, prices and --max-cost."""

import random
from contextlib import ExitStack

import pytest

import arena
from arena.core.content import Dataset, Output, Prompt
from arena.core.tasks import wait_for
from arena.judges import keys
from arena.judges.backends.server.address import Address
from arena.judges.backends.server.prices import list_price
from arena.judges.meter import BudgetSpentError
from arena.judges.runner import Runner
from arena.judges.spec import JudgeSpec
from tests.fake_server import FakeServer, completion
from tests.judges.services import changed
from tests.judges.serving import BRIGHT, DARK, grey, play, scenes, verdict


@pytest.fixture
def vendors():
    with ExitStack() as stack:
        yield [stack.enter_context(FakeServer(name, vllm=False)) for name in ("one", "two")]


def write(path, url, text=""):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'judge = "{url}"\n{text}')
    return path


@pytest.mark.parametrize("panel", [False, True])
@pytest.mark.parametrize(
    ("key_env", "home", "seen"),
    [
        (None, None, [{""}, {""}]),
        (None, 1, [{""}, {"Bearer ambient"}]),
        ("MINE", None, [{"Bearer k1"}, {"Bearer k2"}]),
        ("MINE", 1, [{"Bearer k1", "Bearer k2"}, {"Bearer ambient"}]),
    ],
)
def test_a_key_goes_only_to_its_own_server(monkeypatch, panel, key_env, home, seen):
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    monkeypatch.setenv("MINE", "k1,k2")
    with FakeServer("one") as one, FakeServer("two" if panel else "one") as two:
        if home:
            monkeypatch.setenv("OPENAI_BASE_URL", two.url)
        play([one.url, two.url], 8, panel=panel, key_env=key_env)
    assert [one.signatures, two.signatures] == seen


@pytest.mark.parametrize(
    ("url", "gets"),
    [
        ("https://api.openai.com/v1", True),
        ("https://API.openai.com:443/v1#gpt", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.invalid/v1", False),
        ("https://api.openai.com@a.invalid/v1", False),
        ("https://a.invalid/api.openai.com", False),
        ("http://127.0.0.1:8000/v1", False),
    ],
)
def test_openais_key_knows_its_address(monkeypatch, url, gets):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert keys.for_urls([url], None) == {url: ("k",) if gets else ()}


def test_a_server_that_was_sent_no_key_says_why(vendors, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k1")
    vendors[0].key = "k1"
    with pytest.raises(arena.JudgeError, match=r"sent no key.*--key-env"):
        arena.load_judge(vendors[0].url)


@pytest.mark.parametrize("name", ["sk-secret", "hf_secret"])
def test_a_key_in_place_of_its_variable_is_not_shown(vendors, name):
    with pytest.raises(arena.InputError, match="variable") as raised:
        arena.load_judge(vendors[0].url, key_env=name)
    assert "secret" not in str(raised.value)


def test_a_file_in_a_panel_keeps_its_own_key(vendors, tmp_path, monkeypatch):
    monkeypatch.setenv("ONE", "key-one")
    monkeypatch.setenv("TWO", "key-two")
    file = write(tmp_path / "one.toml", vendors[0].url, 'key_env = "ONE"')
    play([file, vendors[1].url], 1, panel=True, key_env="TWO")
    assert [vendor.signatures for vendor in vendors] == [{"Bearer key-one"}, {"Bearer key-two"}]


def test_a_panel_of_files_differs_in_keys_headers_and_options(vendors, tmp_path, monkeypatch):
    for name, key in {"OPENAI_API_KEY": "ambient", "ONE": "key-one", "TWO": "key-two"}.items():
        monkeypatch.setenv(name, key)
    azure = 'key_env = "TWO"\nkey_header = "api-key"\nprice = [2, 4]\n[headers]\nX-Team = "red"'
    files = [
        write(tmp_path / "one.toml", vendors[0].url, 'key_env = "ONE"\nprotocol = "pointwise"'),
        write(tmp_path / "two.toml", vendors[1].url, azure),
    ]
    _, runner = play(files, 1, panel=True, max_side=8, device=None)
    assert [vendor.signatures for vendor in vendors] == [{"Bearer key-one"}, {""}]
    assert {"api-key": "key-two", "X-Team": "red"}.items() <= vendors[1].calls[0].headers.items()
    assert [len(vendor.calls[0].images) for vendor in vendors] == [1, 2]
    assert runner.usage.cost == pytest.approx(2 * (100 * 2 + 4) / 1e6)


def test_a_file_is_the_same_judge_as_its_flags_and_gets_no_ambient_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    with FakeServer() as server:
        text = 'rubric = "red.toml"\nmax-side = 8\n[extra_body]\nseed = 1'
        file = write(tmp_path / "paper/judge.toml", server.url, text)
        (tmp_path / "paper/red.toml").write_text('criteria = "It is red."')
        with arena.load_judge(file) as judge, arena.load_judge(file, max_side=9) as other:
            verdict(judge)
        assert server.signatures == {""}
        flags = {"rubric": tmp_path / "paper/red.toml", "max_side": 8, "extra_body": {"seed": 1}}
        with arena.load_judge(server.url, **flags) as same:
            assert judge.fingerprint == same.fingerprint != other.fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no judge"),
        ("judge = local", "not valid TOML"),
        ('judge = "local"\nmodle = "m"', "'modle' is not a key"),
        ('judge = "local"\nframes = "many"', "j.toml: frames is 'many'"),
        ('judge = "local"\npanel = "false"', "true or false"),
        ('judge = "local"\nprice = [1, 2]', "--price does not apply"),
        ('judge = "local"\napi_key = "sk-secret"', "key_env"),
        ('judge = "local"\nkey_env = "sk-secret"', "name of an environment variable"),
        ('judge = "http://a.invalid"\nkey_env = "hf_secret"', "is not set"),
        ('judge = "http://a.invalid"\nkey_env = "ARENA_UNSET"', "ARENA_UNSET, which is not set"),
        ('judge = "j.toml"', "names itself"),
        ('judge = ["j.toml", "local"]\npanel = true', "names itself"),
    ],
)
def test_a_bad_file_is_refused_without_showing_a_key(tmp_path, text, message):
    (tmp_path / "j.toml").write_text(text)
    with pytest.raises(arena.InputError, match=message) as raised:
        arena.load_judge(tmp_path / "j.toml")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "options",
    [{"price": "1"}, {"price": "1,-2"}, {"extra_body": "[1]"}, {"extra_body": '{"model": "m"}'},
     {"max_cost": -1}, {"max_tokens": 0}],
)  # fmt: skip
def test_a_bad_value_is_refused(options):
    with pytest.raises(arena.InputError, match=f"--{min(options).replace('_', '-')} is"):
        JudgeSpec.of("vllm", **options)


def test_list_prices_are_for_hosted_models_only():
    hosted, own = Address("https://api.openai.com/v1"), Address("http://127.0.0.1:1/v1")
    assert list_price(hosted, "gpt-4o") == list_price(own, "gpt-4o") == (2.5, 10)
    assert list_price(own, "gemma3:27b") is list_price(hosted, "no-such-model") is None


def test_a_share_of_the_limit_holds_where_a_file_sets_it(tmp_path):
    async def spend(file):
        async with Runner(file, share=1 / 4) as runner:
            referee = await runner.referee("image")
            with pytest.raises(BudgetSpentError, match=r"0.25 that this shard has"):
                for prompt in scenes(100):
                    await referee.battle(prompt, BRIGHT, DARK)
        return runner

    with FakeServer() as server:
        file = write(tmp_path / "j.toml", server.url, "price = [100, 0]\nmax_cost = 1")
        runner = wait_for(spend(str(file)))
    assert (runner.max_cost, runner.usage.cost) == (1, pytest.approx(0.25))


def test_failed_calls_are_counted_and_priced():
    with FakeServer(script=lambda call: completion("No idea at all.")) as server:
        battles, runner = play(server.url, 2, price="10,100")
    assert battles == [None, None]
    assert runner.usage.cost == pytest.approx(4 * (100 * 10 + 4 * 100) / 1e6)


@pytest.mark.parametrize("reported", [True, False])
def test_max_cost_holds_with_calls_in_flight(reported):
    rng, bills = random.Random(0), []

    def script(call):
        bills.append(1000 + rng.choice([0, 50, 200]))
        usage = {"prompt_tokens": 1000, "completion_tokens": bills[-1] - 1000}
        return changed(server.answer(call), usage=usage if reported else None)

    with FakeServer(script=script) as server:
        battles, runner = play(server.url, 200, price="1000,1000", max_cost=40)
    assert 38 < runner.usage.cost <= 40 and None in battles
    assert not reported or runner.usage.cost == pytest.approx(sum(bills) / 1000)


def test_max_cost_needs_a_price_and_zero_buys_nothing():
    with FakeServer() as server:
        with pytest.raises(arena.InputError, match="--price"):
            play(server.url, 1, max_cost=1)
        assert play(server.url, 1, max_cost=0, price="1,1")[0] == [None]
    assert server.count == 0


@pytest.mark.parametrize(("vllm", "tolerance"), [(True, 0.02), (False, 0.5)])
def test_tokens_are_estimated_without_a_call(vllm, tolerance):
    prompts = tuple(Prompt(("word " * 20 * n,), str(n)) for n in range(1, 6))
    image = grey(9, (224, 224))
    outputs = {(p.id, model, ""): Output((image,), model) for p in prompts for model in "ab"}

    async def estimate():
        async with Runner(JudgeSpec.of(server.url, price="2,0")) as runner:
            referee = await runner.referee("image")
            return await referee.estimate(Dataset(prompts, ("a", "b"), outputs), 100)

    with FakeServer(vllm=vllm) as server:
        usage, note = wait_for(estimate())
        assert server.count == 0
        with arena.load_judge(server.url) as judge:
            verdict(judge, prompts[2], *[Output((image,))] * 2)
    true = len(server.template(server.calls[0].body["messages"][0]["content"]))
    assert usage.prompt_tokens == pytest.approx(100 * true, rel=tolerance)
    assert usage.cost == pytest.approx(2 * usage.prompt_tokens / 1e6)
    assert ("server counted" in note) == vllm
