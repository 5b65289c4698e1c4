"""Real TRL trainers on a tiny policy, and real processes on Gloo."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import arena
from arena.viewer.job import write_client
from tests.best.serving import serving
from tests.best.tiny import save_policy
from tests.fake_server import FakeServer

pytestmark = pytest.mark.real

ON_CPU = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return save_policy(tmp_path_factory.mktemp("policy"))


class Alphabetical:
    fingerprint = "alphabetical"
    calls = 0

    async def compare(self, prompt, first, second):
        self.calls += 1
        return arena.Verdict(1.0 if first.text > second.text else -1.0, soft=False)


def in_processes(count, script, *args, python=sys.executable):
    """What each rank wrote into the folder that is the last argument. They meet on loopback."""
    shared = {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count), "MASTER_ADDR": "127.0.0.1"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    shared |= {"PYTHONPATH": str(args[-1]), "OMP_NUM_THREADS": "1"}
    write_client(args[-1] / "arena_client.py")
    workers = [
        subprocess.Popen(
            [python, Path(__file__).with_name(f"{script}.py"), *args, rank],
            env={**os.environ, **shared, "RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in map(str, range(count))
    ]
    try:
        assert [worker.wait(800) for worker in workers] == [0] * count
    finally:
        for worker in workers:
            worker.kill()
    return [json.loads((args[-1] / f"{rank}.json").read_text()) for rank in range(count)]


def test_grpo_takes_the_sync_the_async_and_the_grasp_reward(policy, tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    events = [{"source": "gaze", "persons": [1]}]
    truth = {"answer": "A", "question_text": "Who?", "gt_events": events}
    rows = [{"prompt": [{"role": "user", "content": text}], **truth} for text in ("one", "two")]
    config = GRPOConfig(
        output_dir=tmp_path, num_generations=4, per_device_train_batch_size=8, max_steps=2,
        max_completion_length=40, logging_steps=1, **ON_CPU,
    )  # fmt: skip
    with FakeServer() as server:
        reward = arena.PairwiseReward(server.url)
        functions = [reward, reward.call_async, arena.GraspReward(length_penalty=None)]
        trainer = GRPOTrainer(policy, functions, args=config, train_dataset=Dataset.from_list(rows))
        trainer.train()
    steps = trainer.state.log_history[:2]
    assert 2 * sum(step["pairwise/calls"] for step in steps) == len(server.calls) > 0
    for step in steps:
        assert step["rewards/pairwise/mean"] == pytest.approx(0.5)
        assert step["rewards/pairwise/std"] == step["rewards/call_async/std"] > 0
        assert step["grad_norm"] > 0
        assert step["rewards/grasp/mean"] == step["grasp/precision"] == 0


def test_a_group_split_between_two_processes_is_ranked_whole(policy, tmp_path):
    with serving(judge := Alphabetical()) as service:
        one, other = in_processes(2, "split_group", policy, service.url, tmp_path)
    assert len(one["seen"]) == 2
    for halves in zip(one["seen"], other["seen"], strict=True):
        assert [len(half) for half in halves] == [2, 2]
        rewards = [reward for _, reward in sorted(halves[0] + halves[1])]
        assert rewards == pytest.approx([0, 1 / 3, 2 / 3, 1])
    assert judge.calls == 2 * 12
    assert one["error"] == f"In process 1: {other['error']}"


def test_an_image_trainers_environment_learns_from_the_service(old_python, tmp_path):
    with FakeServer() as server:
        command = [sys.executable, "-m", "arena", "serve", "--judge", server.url, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
            try:
                url = service.stdout.readline().strip()
                ranks = in_processes(2, "old_trainer", url, tmp_path, python=old_python)
            finally:
                service.terminate()
        brightness = []
        for one, other in zip(*ranks, strict=True):
            pixels = np.array(one["pixels"] + other["pixels"], np.float32)
            images = list(pixels.repeat(8, 1).repeat(8, 2))
            prompts = one["prompts"] + other["prompts"]
            alone, _ = arena.PairwiseReward(server.url)(images, prompts, None)
            assert one["rewards"] + other["rewards"] == alone
            brightness.append(pixels.mean())
    assert brightness[-1] > brightness[0] + 0.1, brightness


def test_dpo_trains_on_the_pairs_as_written(policy, command, tmp_path):
    from datasets import Dataset
    from trl import DPOConfig, DPOTrainer

    for id_ in ("cat", "dog"):
        (tmp_path / "samples" / id_).mkdir(parents=True)
        for n, text in enumerate(("no", "a fine long reply")):
            (tmp_path / "samples" / id_ / f"{n}.txt").write_text(text)
    (tmp_path / "samples/prompts.csv").write_text("id,prompt\ncat,a cat\ndog,a dog\n")
    with FakeServer() as server:
        command("best", "samples", "--judge", server.url, "--pairs", "pairs.jsonl")
    pairs = Dataset.from_json("pairs.jsonl", cache_dir=str(tmp_path / "cache"))
    config = DPOConfig(
        output_dir=tmp_path, max_steps=3, learning_rate=0.01, logging_steps=1, **ON_CPU
    )
    trainer = DPOTrainer(policy, args=config, train_dataset=pairs)
    trainer.train()
    assert trainer.state.log_history[2]["rewards/margins"] > 0
