import asyncio
import pickle
import random

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

from arena import PairwiseReward
from arena.core.errors import InputError, VerdictError
from tests.fake_server import FakeServer, completion
from tests.fakes import FakeJudge, FakeScorer, quality


def test_each_completion_gets_its_win_rate_within_its_group():
    judge, logged = FakeJudge(bias=5), {}
    rewards = PairwiseReward(judge, soft=False)(
        prompts=list("aabaab"),
        completions=list("419328"),
        completion_ids=[[n] for n in range(6)],
        trainer_state=object(),
        log_metric=logged.__setitem__,
    )
    assert rewards == pytest.approx([1, 0, 1, 2 / 3, 1 / 3, 0])
    assert logged["pairwise/calls"] == len(judge.calls) == 14


@given(st.lists(st.integers(0, 9), min_size=2, max_size=14), st.integers(0, 9))
def test_rewards_average_a_half_and_ignore_the_order(values, seed):
    reward, prompts = PairwiseReward(FakeJudge(), opponents=4), ["p"] * len(values)
    turned = random.Random(seed).sample(values, len(values))
    one, other = (reward(prompts, [str(v) for v in group]) for group in (values, turned))
    assert np.mean(one) == pytest.approx(0.5)
    assert sorted(zip(values, one, strict=True)) == sorted(zip(turned, other, strict=True))


def test_equal_completions_get_equal_rewards_in_a_ring_too():
    completions = [str(n % 7) for n in range(21)]
    rewards = PairwiseReward(FakeJudge(), opponents=2)(["p"] * 21, completions)
    assert len(set(zip(completions, rewards, strict=True))) == 7


def test_a_large_group_sits_in_a_ring():
    judge, values = FakeJudge(), np.random.default_rng(0).normal(size=40)
    rewards = PairwiseReward(judge)(["p"] * 40, [str(value) for value in values])
    assert len(judge.calls) == 40 * 8
    assert np.corrcoef(values, rewards)[0, 1] > 0.9


def test_a_pointwise_judge_costs_a_call_each():
    judge = FakeScorer()
    rewards = PairwiseReward(judge)(["p"] * 20, [str(n / 4) for n in range(20)])
    assert (len(judge.calls), rewards) == (20, sorted(rewards))


def test_a_failed_match_is_left_out_and_never_a_loss():
    judge = FakeJudge(fails=lambda prompt, first, second: "0" in (first.text, second.text))
    assert PairwiseReward(judge, soft=False)(["p"] * 3, list("102")) == [0, 0.5, 1]
    assert PairwiseReward(judge, soft=False)(["p"] * 4, list("1002")) == [0, 0.5, 0.5, 1]
    with pytest.raises(VerdictError, match="no verdict"):
        PairwiseReward(judge, on_failure="raise")(["p"] * 3, list("102"))
    with pytest.raises(VerdictError, match="All 2 matches"):
        PairwiseReward(judge)(["p"] * 3, list("100"))


def test_a_completion_without_a_rival_gets_no_reward():
    assert PairwiseReward(FakeJudge())(list("aab"), list("111")) == [0.5, 0.5, None]
    assert PairwiseReward(FakeJudge())([], []) == []


def test_num_generations_separates_two_groups_of_one_prompt():
    reward = PairwiseReward(FakeJudge(), num_generations=2, soft=False)
    assert reward(["p"] * 4, list("1243")) == [0, 1, 1, 0]


def test_part_of_a_group_is_refused(monkeypatch):
    with pytest.raises(InputError, match="2 completions in this batch, but num_generations is 4"):
        PairwiseReward(FakeJudge(), num_generations=4)(list("aaaabb"), list("123456"))
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="2 processes"):
        asyncio.run(PairwiseReward(FakeJudge()).call_async(["p"] * 2, list("12")))


def test_chats_reach_a_server_with_their_images():
    blocks = [{"type": "image"}, {"type": "text", "text": "Describe it."}]
    shown = [Image.new("RGB", (8, 8), colour) for colour in ("red", "red", "blue", "blue")]
    replies = [[{"role": "assistant", "content": text}] for text in ("a.png", "b", "c", "d")]
    with FakeServer(script=lambda call: completion("A")) as server:
        reward = pickle.loads(pickle.dumps(PairwiseReward(server.url)))
        prompts = [[{"role": "user", "content": blocks}]] * 4
        rewards = asyncio.run(reward.call_async(prompts, replies, image=shown))
    assert None not in rewards
    assert [len(call.images) for call in server.calls] == [1] * 4
    assert sum("a.png" in call.text for call in server.calls) == 2


def test_a_stack_of_images_is_a_batch():
    stack = np.stack([np.full((3, 8, 8), level) for level in (0.2, 0.9, 0.5)])
    assert PairwiseReward(FakeJudge(), soft=False)(["p"] * 3, stack) == [0, 1, 0.5]


def test_prompts_must_match_completions():
    with pytest.raises(InputError, match="as many prompts"):
        PairwiseReward(FakeJudge())(["p"], list("12"))


def greys(*levels):
    return [Image.new("RGB", (8, 8), (level,) * 3) for level in levels]


def stacked(*levels):
    return np.stack([np.full((3, 8, 8), level / 255) for level in levels])


@pytest.mark.parametrize("images", [greys(10, 90), stacked(10, 90), ["0.png", "1.png"]])
def test_arguments_in_the_wrong_order_are_named(images):
    reward = PairwiseReward(FakeJudge())
    with pytest.raises(InputError, match=r"reward\(prompts, completions\) or as reward\(images, p"):
        reward(images, ["a cat"] * 2)
    with pytest.raises(InputError, match=r"reward\(images, prompts, metadata\)"):
        reward(["a cat"] * 2, greys(10, 90), [{}] * 2)


def test_pictures_may_be_the_prompts_of_captions():
    assert PairwiseReward(FakeJudge(), soft=False)(greys(9, 9), ["1", "2"]) == [0, 1]


@pytest.mark.parametrize(
    "metadata", [[{}] * 4, {}, None, [{"prompt": "x", "seed": n} for n in range(4)]]
)
def test_an_image_trainer_gets_rewards_and_metrics(metadata):
    reward, images = PairwiseReward(FakeJudge(), soft=False), stacked(10, 200, 90, 50)
    rewards, metrics = reward(images, list("abab"), metadata)
    assert (rewards, metrics["pairwise/calls"]) == ([0, 1, 1, 0], 4)
    assert reward(images, list("abab"), metadata=metadata)[0] == rewards
    assert reward(images, list("abab"), metadata, only_strict=True)[0] == {"avg": rewards}


def test_an_image_without_a_battle_gets_no_advantage(caplog):
    judge = FakeJudge(fails=lambda prompt, *shown: any(quality(each) == 0 for each in shown))
    rewards, metrics = PairwiseReward(judge)(greys(40, 0, 120, 200, 9), list("aaaab"), None)
    assert rewards[1] == pytest.approx(np.mean(rewards[:4])) == rewards[4]
    assert metrics["pairwise/failed"] == 3
    assert "3 of 6 matches failed" in caplog.text and "1 samples have no rival" in caplog.text


def test_source_images_reach_the_judge_and_separate_the_groups(tmp_path):
    class Seeing(FakeJudge):
        async def compare(self, prompt, first, second):
            sources.add(quality(prompt))
            return await super().compare(prompt, first, second)

    reward, images = PairwiseReward(Seeing(), soft=False), greys(10, 20, 30, 40)
    for level in (40, 80):
        greys(level)[0].save(tmp_path / f"{level}.png")
    levels = 40, 80, 40, 80
    # flow_grpo's metadata names the file relative to a folder that only the trainer knows.
    unresolved = [{"image": f"{level}.png"} for level in levels]
    for more, options in (
        ([unresolved, greys(*levels)], {}),
        ([unresolved], {"ref_images": stacked(*levels)}),
        ([[{"source_image": str(tmp_path / f"{level}.png")} for level in levels]], {}),
    ):
        sources = set()
        assert reward(images, ["Redden it"] * 4, *more, **options)[0] == [0, 0, 1, 1]
        assert sources == {1, 2}
    with pytest.raises(InputError, match=r"40\.png cannot be read"):
        reward(images, ["Redden it"] * 4, unresolved)
    with pytest.raises(InputError, match="source_image must be a list of 4"):
        reward(["Redden it"] * 4, images, source_image=images[0])


def test_the_win_rate_against_references_rises_as_the_policy_improves(tmp_path):
    greys(150)[0].save(tmp_path / "cat.png")
    references = {"cat": [*greys(50), str(tmp_path / "cat.png")], "dog": greys(100)[0]}
    reward = PairwiseReward(FakeJudge(), references=references, soft=False)
    steps = [reward(greys(level, level), ["cat", "dog"], None)[0] for level in (10, 100, 200)]
    assert steps == [[0, 0], [0.5, 0.5], [1, 1]]
    with pytest.raises(InputError, match="no reference for the prompt 'bird'"):
        reward(greys(10), ["bird"], None)
    from_column = PairwiseReward(FakeJudge(), references="gold", soft=False)
    assert from_column(["p"] * 2, ["3", "3"], gold=["2", "4"]) == [1, 0]
    of_images = PairwiseReward(FakeJudge(), references="ref_images", soft=False)
    assert of_images(["p"] * 2, greys(10, 90), ref_images=greys(50, 50)) == [0, 1]
    assert from_column.__name__ == "reference"


def test_a_pointwise_judges_own_score_needs_no_rival():
    assert PairwiseReward(FakeScorer(), score=True)(greys(80), ["cat"], [{}])[0] == [2]
    assert PairwiseReward(FakeScorer(), score=True)(list("aab"), list("317")) == [3, 1, 7]
    with pytest.raises(InputError, match="no score of its own"):
        PairwiseReward(FakeJudge(), score=True)(["p"], ["1"])


def test_a_judge_that_tells_nothing_apart_is_named(caplog):
    PairwiseReward(FakeJudge(bias=99, soft=False))(["p"] * 8, list("12345678"))
    assert "tied every match" in caplog.text
