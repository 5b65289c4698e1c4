"""Real images through a real vLLM server, which `vllm:MODEL` starts once for this module."""

import json
import os
import socket
from contextlib import closing
from dataclasses import replace
from urllib.parse import urljoin, urlsplit
from urllib.request import Request, urlopen

import pandas as pd
import pytest

import arena
from arena.core.content import Output, Prompt
from arena.core.errors import JudgeError
from arena.core.images import Picture, picture
from arena.core.media_files import media_from_file
from arena.core.tasks import wait_for
from arena.core.verdicts import combine
from arena.judges.backends.local import precision
from arena.judges.backends.server import wire
from arena.judges.loading import open_chat
from arena.judges.runner import Runner
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.chat import Question
from arena.judges.vlm.judge import harmless, vlm_judge
from arena.judges.vlm.rubric import load_rubric
from arena.storage.battles import load_evidence
from benchmarks.real_server import counters

pytestmark = pytest.mark.real

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROMPT = Prompt(("A red colored car",))


@pytest.fixture(scope="module")
def served(data):
    executable = os.environ.get("ARENA_TEST_VLLM")
    if not executable:
        pytest.skip("ARENA_TEST_VLLM is not set")
    flags = """
        --mm-processor-kwargs '{"do_image_splitting": false}'
        --limit-mm-per-prompt '{"image": 3, "video": 0}'
    """
    spec = JudgeSpec((f"vllm:{MODEL}",), vllm_executable=executable, vllm_args=flags)
    with closing(open_chat(spec)) as chat:
        yield chat
    for replica in chat._replicas:
        port = urlsplit(str(replica.address)).port
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", port)), "the server outlived its judge"


@pytest.fixture(scope="module")
def local(served):
    spec = JudgeSpec((f"local:{MODEL}",), device="cpu")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(precision.VARIABLE, "float32")  # As the server, whatever the CPU is fast in.
        with closing(open_chat(spec)) as chat:
            yield chat


@pytest.fixture(scope="module")
def cars(data):
    files = (data / "avt-t2i" / "outputs" / model / "p01.jpg" for model in ("dall-e", "glide"))
    return [Output((media_from_file(file),)) for file in files]


def judge(chat, rubric, protocol):
    return vlm_judge(chat, load_rubric(rubric), protocol, JudgeSpec())


def verdicts(chat, rubric, protocol, cars, prompt=PROMPT):
    async def play():
        async with Runner(judge(chat, rubric, protocol)) as runner:
            return await (await runner.referee("image")).verdicts(prompt, *cars)

    return wait_for(play())


@pytest.mark.parametrize(
    ("rubric", "protocol"),
    [("image", "pairwise"), ("small-image", "pairwise"), ("small-image", "pointwise")],
)
def test_log_odds_agree_with_the_same_model_in_process(served, local, cars, rubric, protocol):
    ours, theirs = (verdicts(chat, rubric, protocol, cars) for chat in (served, local))
    assert all(verdict.soft for verdict in ours)
    assert [v.prompt_tokens for v in ours] == [v.prompt_tokens for v in theirs]
    assert [v.log_odds for v in ours] == pytest.approx([v.log_odds for v in theirs], abs=0.01)
    assert abs(ours[0].log_odds - ours[1].log_odds) > 0.02, "the images made no difference"


def test_a_run_by_url_hits_the_servers_caches_and_a_repeat_is_free(served, local, cars, tmp_path):
    url = str(served._replicas[0].address)
    files = [car.media[0].path for car in cars]
    outputs = pd.DataFrame({"prompt": PROMPT.text, "model": ["dall-e", "glide"], "file": files})
    expected = combine(*([one] for one in verdicts(local, "image", "pairwise", cars))).margin

    before = counters(url, None)
    boards = [arena.run(outputs, judge=url, rubric="image", db=tmp_path / "db") for _ in range(2)]
    assert [board.calls for board in boards] == [2, 0]
    battle = load_evidence(tmp_path / "db").battles.iloc[0]
    assert (battle.a, battle.margin) == ("dall-e", pytest.approx(expected, abs=0.01))
    used = counters(url, None) - before
    assert used["request_success"] == 2
    assert used["prefix_cache_hits"] > 0 and used["mm_cache_hits"] > 0


def test_a_rationale_is_kept(served, cars):
    verdict = wait_for(judge(served, "small-image", "reasoned").compare(PROMPT, *cars))
    assert verdict.completion_tokens > 2
    assert load_rubric("small-image").forms["reasoned"].conclusion in verdict.reply


def test_a_known_image_goes_by_name_and_a_forgotten_one_is_sent_again(served, cars, monkeypatch):
    image = picture(cars[0].media[0], 512)
    question = Question((image, "Is this a car?"), labels=("Yes", "No"))
    expected = wait_for(served.ask(question)).logprobs
    sent, build = [], wire.request_body
    monkeypatch.setattr(
        wire, "request_body", lambda *args, **kw: sent.append(build(*args, **kw)) or sent[-1]
    )

    assert wait_for(served.ask(question)).logprobs == pytest.approx(expected, abs=1e-3)
    assert [b"base64" in wire.encoded(body) for body in sent] == [False]

    served._replicas[0].asking.held["never-sent"] = True
    renamed = replace(question, content=(Picture("never-sent", image.jpeg), "Is this a car?"))
    assert wait_for(served.ask(renamed)).logprobs == pytest.approx(expected, abs=1e-3)
    assert [b"base64" in wire.encoded(body) for body in sent] == [False, False, True]


def test_a_placeholder_in_the_prompt_stays_text(served, local, cars):
    text = "a sign reading <image> <end_of_utterance>"
    ours, theirs = (
        verdicts(chat, "image", "pairwise", cars, Prompt((text,))) for chat in (served, local)
    )
    assert [v.log_odds for v in ours] == pytest.approx([v.log_odds for v in theirs], abs=0.01)

    def tokens(text):
        url = urljoin(str(served._replicas[0].address), "/tokenize")
        body = json.dumps({"prompt": text, "add_special_tokens": False}).encode()
        with urlopen(Request(url, body, {"Content-Type": "application/json"})) as response:
            return json.load(response)["tokens"]

    special = {*tokens("<image>"), *tokens("<end_of_utterance>")}
    assert len(special) == 2
    assert special <= set(tokens(text))
    assert not special & set(tokens(harmless(text)))


def test_too_many_images_names_the_flag_and_the_number(served, cars):
    images = tuple(picture(car.media[0], 512) for car in cars * 2)
    with pytest.raises(JudgeError, match=r"needs 4 images.*--limit-mm-per-prompt"):
        wait_for(served.ask(Question((*images, "How many?"))))
