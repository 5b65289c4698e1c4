import ast
import http.client
import io
import json
import pickle
import random
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import arena
from arena import InputError, PairwiseReward
from arena.jobs.best import client
from arena.jobs.best.client import Reward, RewardError
from arena.viewer.job import serve
from tests.best.serving import at_once, serving
from tests.fake_server import FakeServer
from tests.fakes import FakeJudge, FakeScorer, quality


def greys(*levels):
    return [Image.new("RGB", (8, 8), (level,) * 3) for level in levels]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def judge():
    return FakeJudge()


@pytest.fixture
def service(judge):
    with serving(judge) as running:
        yield running


@pytest.fixture(params=["in process", "served"])
def reward_of(request):
    """Either kind of reward, from a judge and the options that they share."""
    with ExitStack() as stack:

        def make(judge, group_size=None, weights=None, **options):
            if request.param == "in process":
                return PairwiseReward(judge, num_generations=group_size, weights=weights, **options)
            url = stack.enter_context(serving(judge, weights=weights)).url
            return Reward(url, group_size=group_size, **options)

        yield make


@pytest.fixture
def as_rank(monkeypatch):
    """Make a call as one process of a distributed run."""
    own = threading.local()
    monkeypatch.setattr(client, "place", lambda: own.place)

    class Turns(dict):
        def __getitem__(self, key):
            return iter([own.turn])

    monkeypatch.setattr(client, "_turns", Turns())

    def call(rank, processes, turn, work):
        own.place, own.turn = (rank, processes), turn
        return work()

    return lambda *given: partial(call, *given)


def noise(*shape):
    return np.random.default_rng(sum(shape)).random(shape, np.float32)


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def picture(mode):
    return Image.fromarray((noise(9, 8, 4) * 255).astype(np.uint8)).convert(mode)


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return Image.open(io.BytesIO(saved(picture("RGB"), "JPEG", exif=exif)))


def test_the_judge_sees_over_http_just_what_it_sees_in_process(tmp_path):
    class Seeing(FakeScorer):
        async def score(self, prompt, output):
            seen.add((prompt.digest, output.digest))
            return arena.Verdict(1.0)

    picture("RGB").save(tmp_path / "a.png")
    picture("L").save(tmp_path / "b.webp")
    (tmp_path / "c.txt").write_text("Some words")
    samples = [
        *map(picture, ("RGB", "RGBA", "L", "1", "P", "CMYK")),
        turned(),
        noise(3, 8, 9),
        noise(8, 10, 3).astype(np.float16),
        noise(8, 11, 3) * 1.04,
        noise(5, 3, 8, 8),
        greys(1, 2, 3),
        ("A caption", *greys(7)),
        saved(picture("RGB"), "JPEG"),
        str(tmp_path / "a.png"),
        tmp_path / "b.webp",
        tmp_path / "c.txt",
    ]
    metadata = [{"source_image": str(tmp_path / "a.png"), "own": object()}] * len(samples)
    views = []
    with serving(Seeing()) as service:
        for reward in PairwiseReward(Seeing(), score=True), Reward(service.url, score=True):
            views.append(seen := set())
            reward(samples, ["Edit it"] * len(samples), metadata)
    assert views[0] == views[1]
    assert len(seen) == len(samples) - 2  # RGB, CMYK and a.png show the same.


def test_arrays_follow_the_one_rule(service):
    images = np.stack([np.full((3, 8, 8), level, np.float32) for level in (0.2, -0.6)])
    assert Reward(service.url, value_range=(-1, 1), soft=False)(images, list("pp"), None)[0] == [
        1,
        0,
    ]
    with pytest.raises(RewardError, match=r"Sample 1 has values.*value_range"):
        Reward(service.url)(images, ["p"] * 2, None)
    with pytest.raises(RewardError, match="NaN"):
        Reward(service.url)(images * np.nan, ["p"] * 2, None)


def test_best_takes_images_edits_video_and_text(service):
    best = Reward(service.url).best
    assert best("p", greys(10, 200, 90)) == 1
    assert best(["Brighten it", *greys(5)], np.stack([noise(3, 8, 8) / 2, noise(3, 8, 8)])) == 1
    assert best("p", ["3", "1", "2"]) == 0
    with pytest.raises(RewardError, match="empty list"):
        best("p", [])
    with serving(lambda frames: frames[-1].getpixel((0, 0))[0]) as of_video:
        assert Reward(of_video.url).best("Dawn", [greys(0, 90), greys(0, 200)]) == 1


@pytest.mark.parametrize("seed", range(3))
def test_pieces_get_the_rewards_of_one_process(service, seed):
    rng = random.Random(seed)
    rows = list(zip(greys(*rng.sample(range(256), 24)), "ab" * 12, strict=True))
    rng.shuffle(rows)
    whole, _ = PairwiseReward(FakeJudge())(*zip(*rows, strict=True), None)
    reward = Reward(service.url, group_size=12)
    pieces = [rows[:1], rows[1:9], rows[9:20], rows[20:]]
    made = at_once(*(partial(reward, *zip(*piece, strict=True), None) for piece in pieces))
    assert [value for rewards, _ in made for value in rewards] == whole


@pytest.mark.parametrize("apart_by", ["run", "step"])
def test_two_runs_or_steps_with_one_prompt_never_mix(service, apart_by):
    def call(name, level):
        reward = Reward(service.url, group_size=2, soft=False, run=name * (apart_by == "run"))
        return reward(greys(level), ["p"], None, step=name * (apart_by == "step"))[0]

    with ThreadPoolExecutor() as pool:
        early = pool.submit(call, "x", 20), pool.submit(call, "y", 200)
        until(lambda: len(service._joiner._waiting) == 2)
        assert (call("y", 210), call("x", 10)) == ([1], [0])
    assert [each.result() for each in early] == [[1], [0]]


def test_a_process_that_runs_ahead_waits_for_its_own_turn(service, as_rank):
    def call(rank, turn, level):
        reward = Reward(service.url, soft=False)
        return as_rank(rank, 2, turn, lambda: reward(greys(level), ["p"], None)[0])

    with ThreadPoolExecutor() as pool:
        early = pool.submit(call(0, 0, 20)), pool.submit(call(0, 1, 200))
        until(lambda: len(service._joiner._turns) == 2)
        with pytest.raises(RewardError, match="two runs"):
            call(0, 0, 99)()
        assert (call(1, 1, 210)(), call(1, 0, 10)()) == ([1], [0])
    assert [each.result() for each in early] == [[1], [0]]


def test_one_process_with_bad_input_stops_the_others(service, as_rank):
    reward = Reward(service.url)
    with pytest.raises(RewardError, match="In process 1: Sample 0 is of type NoneType"):
        at_once(
            as_rank(0, 2, 0, partial(reward, greys(9), ["p"], None)),
            as_rank(1, 2, 0, partial(reward, [None], ["p"], None)),
        )


def test_an_incomplete_group_is_an_error_and_leaves_nothing(service, judge, monkeypatch):
    reward = Reward(service.url, group_size=4, timeout=0.05)
    for _ in range(2):
        with pytest.raises(RewardError, match=r"'a cat' is incomplete.* 2 of 4 samples"):
            reward(greys(1, 2), ["a cat"] * 2, None)
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(RewardError, match="process 1, 2 of 3 has not called"):
        reward(greys(1, 2), ["a cat"] * 2, None)
    assert not (judge.calls or service._joiner._waiting or service._joiner._turns)


def connect(service):
    return http.client.HTTPConnection(service.url.removeprefix("http://"), timeout=30)


def body_of(reward, *args):
    """What the client would send."""
    sent = []
    reward._send = lambda route, body: sent.append(b"".join(body)) or 1 / 0
    with pytest.raises(ZeroDivisionError):
        reward(*args)
    return sent[0]


def put(service, name, body, **headers):
    connection = connect(service)
    connection.request("PUT", f"/rewards/{name}", body, headers)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_a_dead_trainers_samples_are_joined_with_nobodys(service):
    connection = connect(service)
    body = body_of(Reward(service.url, group_size=2), greys(250), ["p"], None)
    connection.request("PUT", "/rewards/dead", body)
    until(lambda: service._joiner._waiting)
    connection.close()
    until(lambda: not service._joiner._waiting)
    assert not service._orders


def test_a_retried_request_is_paid_once():
    judge = FakeJudge(delay=0.05)
    with serving(judge) as service:
        body = body_of(Reward(service.url), greys(1, 50, 90), ["p"] * 3, None)
        connection = connect(service)
        connection.request("PUT", "/rewards/one", body)
        until(lambda: judge.calls)
        connection.close()
        answers = [put(service, name, body)[1]["filled"] for name in ("one", "one", "another")]
    assert answers[0] == answers[1] == answers[2] and len(judge.calls) == 6


def test_a_restart_costs_a_wait_and_the_database_keeps_what_was_paid(tmp_path):
    db, images = tmp_path / "verdicts.duckdb", greys(10, 50, 90, 130)
    first, second = FakeJudge(delay=0.1), FakeJudge()
    first.concurrency = 1
    with ThreadPoolExecutor() as pool:
        with serving(first, db=db) as service:
            reward = Reward(service.url, group_size=4)
            halves = [
                pool.submit(reward, half, list("pp"), None) for half in (images[:2], images[2:])
            ]
            until(lambda: len(first.calls) > 2)
        with serving(second, db=db, port=int(service.url.rpartition(":")[2])):
            rewards = [value for half in halves for value in half.result(60)[0]]
    assert rewards == PairwiseReward(FakeJudge())(images, list("pppp"), None)[0]
    assert 0 < len(second.calls) <= 12 - len(first.calls) + 1


def test_no_service_is_an_error_after_the_wait():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        url = f"http://127.0.0.1:{taken.getsockname()[1]}"
    with pytest.raises(RewardError, match="gives no answer"):
        Reward(url, timeout=0.1)(greys(1, 2), list("pp"), None)
    with FakeServer() as other, pytest.raises(RewardError, match="is not `arena serve`"):
        Reward(other.url)(greys(1, 2), list("pp"), None)


def test_all_requests_share_the_judges_slots():
    class Counting(FakeJudge):
        concurrency, busy, most = 3, 0, 0

        async def compare(self, *match):
            self.busy += 1
            self.most = max(self.most, self.busy)
            try:
                return await super().compare(*match)
            finally:
                self.busy -= 1

    with serving(judge := Counting(delay=0.01)) as service:
        at_once(*(partial(Reward(service.url), [p] * 4, list("1234")) for p in "abcd"))
    assert judge.most == 3


def test_max_cost_holds_for_the_whole_service():
    with FakeServer() as server, serving(server.url, price="1000,1000", max_cost=3) as service:
        reward, spent = Reward(service.url, on_failure="raise"), []
        with pytest.raises(RewardError, match=r"limit of \$3"):
            for step in range(100):
                reward([f"p{step}"] * 2, ["a", "bb"])
                spent.append(reward.metrics["pairwise/cost"])
    assert len(spent) > 1 and 0 < sum(spent) <= 3


def test_a_failure_gives_no_advantage_in_any_form(reward_of):
    judge = FakeJudge(fails=lambda prompt, *shown: 0 in map(quality, shown))
    reward = reward_of(judge)
    rewards = reward(prompts=["p"] * 4, completions=list("1037"), trainer_state=None)
    assert rewards[1] == pytest.approx(np.mean(rewards))
    with pytest.raises((arena.VerdictError, RewardError), match="All 1 matches"):
        reward(["p"] * 2, list("10"))
    with pytest.raises((arena.VerdictError, RewardError), match="no verdict"):
        reward_of(judge, on_failure="raise")(["p"] * 3, list("102"))


def test_a_collapse_shows_in_the_metrics(reward_of):
    one, other = (noise(3, 64, 64 + n) for n in range(2))
    images = [*greys(0, 0, 255), one, one, other]
    _, metrics = reward_of(FakeJudge())(images, ["p"] * 6, None, [other] * 6)
    wanted = {"samples": 6, "blank": 3, "repeated": 2, "unchanged": 1, "failed": 0, "cost": 0}
    assert {name: metrics[f"pairwise/{name}"] for name in wanted} == wanted
    assert metrics["pairwise/ties"] >= 2


def test_judges_are_weighed_and_each_is_reported(reward_of):
    class Darker(FakeJudge):
        async def compare(self, prompt, first, second):
            return await super().compare(prompt, second, first)

    panel = arena.load_judge([FakeJudge("light"), Darker("dark")], panel=True)
    reward = reward_of(panel, weights="3,1", soft=False)
    rewards, metrics = reward(greys(10, 90), list("pp"), None)
    assert (rewards, metrics.parts) == ([0.25, 0.75], {"light": [0, 1], "dark": [1, 0]})
    assert (metrics["pairwise/dark/std"], metrics["pairwise/dark/failed"]) == (0.5, 0)
    assert reward(greys(10, 90), list("pp"), None, only_strict=True)[0]["dark"] == [1, 0]
    if isinstance(reward, Reward):
        assert reward.best("p", greys(10, 90)) == 1
    with pytest.raises(InputError, match="parts are: light, dark"):
        reward_of(panel, weights=[1])(greys(10, 90), list("pp"), None)


def test_scorers_of_text_are_weighed():
    def long(text):
        return len(text)

    def vowels(text):
        return text.count("a")

    with serving(arena.load_judge([long, vowels], panel=True), weights="1,3") as service:
        assert Reward(service.url, score=True)(["p"], ["abcde"]) == [2]


def test_criteria_are_weighed_by_name():
    with FakeServer() as server:
        for weights in (None, "beauty=1"):
            with pytest.raises(InputError, match=r"parts are: .*soundness, craft"):
                serve(server.url, criteria=True, weights=weights)
        with serving(server.url, criteria=True, weights="soundness=2,craft=1") as service:
            _, metrics = Reward(service.url)(greys(10, 90), list("pp"), None)
    assert list(metrics.parts) == ["soundness", "craft"] and metrics["pairwise/calls"] == 4


def test_flow_grpo_takes_it_among_its_score_functions(reward_of):
    factory = reward_of(FakeJudge(), soft=False)
    score = factory("cpu") if "device" in factory.__code__.co_varnames else factory()
    assert score(greys(10, 90), ["p"] * 2, [{}] * 2)[0] == [0, 1]


def test_trl_evaluates_with_groups_of_another_size(reward_of):
    class Trainer:
        num_generations, num_generations_eval = 4, 2
        model = SimpleNamespace(training=False)

        def log_metric(self, name, value):
            pass

    reward, state = reward_of(FakeJudge(), group_size=4, soft=False), SimpleNamespace(global_step=1)
    assert reward(prompts=list("aabb"), completions=list("1243"), trainer_state=state) == [
        0,
        1,
        1,
        0,
    ]
    told = {"trainer_state": state, "log_metric": Trainer().log_metric}
    assert reward(prompts=list("aaaa"), completions=list("1243"), **told) == [0, 1, 1, 0]


def test_verls_calls(reward_of):
    reward = reward_of(FakeJudge(), soft=False)
    batch = {"data_sources": np.array(["d"] * 2, object), "ground_truths": [None] * 2}
    infos = np.array([{"prompt": "Count"}] * 2)
    assert reward(**batch, solution_strs=["1", "2"], extra_infos=infos) == [0, 1]
    with pytest.raises((InputError, RewardError), match="extra_info"):
        reward(**batch, solution_strs=["1", "2"], extra_infos=[None] * 2)
    one = {"data_source": "d", "solution_str": "3", "ground_truth": "2"}
    one["extra_info"] = {"question": "Count"}
    assert reward_of(FakeJudge(), soft=False, references="ground_truth")(**one) == 1
    with pytest.raises((InputError, RewardError), match="reward_manager=batch"):
        reward(**one)


def test_a_group_that_is_cut_between_two_calls_is_refused(reward_of):
    reward = reward_of(FakeJudge())
    reward(greys(1, 2, 3, 4, 5, 6), list("aaaabb"), None)
    with pytest.raises((InputError, RewardError), match="Give the size of a group"):
        reward(greys(7, 8, 9, 10, 11, 12), list("bbcccc"), None)


def test_in_process_the_second_half_of_a_group_is_refused_unless_it_is_a_new_step():
    reward = arena.PairwiseReward(FakeJudge())
    for _ in range(2):
        reward(greys(1, 2), list("pp"), None)
    with pytest.raises(InputError, match="num_generations"):
        reward(greys(8, 9), list("pp"), None)
    worse, better = reward(greys(8, 9), list("pp"), None, step=2)[0]
    assert worse < better


def test_no_path_that_a_caller_names_is_read(service, judge, tmp_path, monkeypatch):
    greys(9)[0].save(image := str(tmp_path / "own.png"))
    (tmp_path / "own.txt").write_text("1")
    monkeypatch.setattr(client._Parcel, "_attach", lambda self, name: name)
    reward, block = Reward(service.url), {"type": "image", "path": image}
    for call in (
        partial(reward, [image] * 2, list("pp"), None),
        partial(reward, [tmp_path / "own.txt"] * 2, list("pp"), None),
        partial(reward, [{"path": image}] * 2, list("pp"), None),
        partial(reward, greys(1, 2), list("pp"), [{"source_image": image}] * 2),
        partial(reward, [[{"role": "user", "content": [block]}]] * 2, ["1", "2"]),
        partial(Reward(service.url, references={"p": image}), greys(1), ["p"], None),
        partial(reward.best, ["p", image], greys(1, 2)),
        partial(reward.best, "p", [image, image]),
    ):
        with pytest.raises(RewardError, match="reads no path"):
            call()
    assert not judge.calls


def test_what_is_no_request_is_refused(service):
    body = body_of(Reward(service.url), [noise(3, 8, 8)] * 2, list("pp"), None)
    bodies = b"", pickle.dumps({"images": []}), body[:-1], body.replace(b'"|u1"', b'"|O8"')
    for number, each in enumerate(bodies):
        assert "cannot be read" in put(service, number, each)[1]["error"]
    assert put(service, "page", body, Origin="null")[0] == 403
    assert put(service, "name", body, Host="rewards.test")[0] == 400


def test_a_large_request_is_refused_before_it_is_sent(judge):
    with serving(judge, max_request=1) as service:
        assert put(service, "large", None, **{"Content-Length": str(10**12)})[0] == 413
        with pytest.raises(RewardError, match="limit is 1 MB"):
            Reward(service.url)([noise(3, 900, 900)] * 2, list("pp"), None)


def test_tokens(judge, monkeypatch, command):
    assert "needs a token" in command("serve", "--host", "0.0.0.0").stderr
    monkeypatch.setenv("ARENA_SERVE_TOKEN", "right")
    with serving(judge) as service:
        assert Reward(service.url).best("p", ["1", "2"]) == 1
        with pytest.raises(RewardError, match="needs its token"):
            Reward(service.url, token="wrong").best("p", ["1", "2"])
    for name in ("serve", "view"):
        monkeypatch.setenv(f"ARENA_{name.upper()}_TOKEN", "5€")
        done = command(name)
        assert done.returncode == 2 and "_TOKEN may hold only ASCII" in done.stderr


def test_the_written_client_is_for_python_3_9_and_its_standard_library(command, tmp_path):
    assert command("serve", "--write-client", "arena_client.py").returncode == 0
    tree = ast.parse((tmp_path / "arena_client.py").read_text(), feature_version=(3, 9))
    imports = [n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)]
    names = {getattr(n, "module", None) or n.names[0].name for n in imports}
    assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names
    (tmp_path / "mine.py").write_text("mine")
    assert command("serve", "--write-client", "mine.py").returncode == 2
