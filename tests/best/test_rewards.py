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
from tests.fakes import FakeJudge, FakeScorer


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
    assert PairwiseReward(judge, soft=False)(["p"] * 3, list("102")) == [0, None, 1]
    assert PairwiseReward(judge, soft=False)(["p"] * 4, list("1002")) == [0, None, None, 1]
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
