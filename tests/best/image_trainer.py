"""One process of an image trainer, which calls its rewards from threads as flow_grpo does."""

import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import arena
from arena.jobs.best import processes
from tests.fakes import FakeJudge, FakeScorer, quality

PROCESSES = 3


def rewards():
    refuses_black = FakeJudge(fails=lambda prompt, *shown: 0 in map(quality, shown))
    return [
        arena.PairwiseReward(refuses_black, opponents=4),
        arena.PairwiseReward(FakeScorer()),
        arena.PairwiseReward(FakeJudge(), num_generations=6, soft=False),
    ]


def batch(step):
    """The whole batch: a group of 12 and one of 6, told apart by their source images alone."""
    rng = random.Random(step)
    levels = [0, *rng.sample(range(1, 256), 17)]
    rows = rng.sample(list(zip(levels, [1] * 12 + [2] * 6, strict=True)), 18)
    images, sources = (
        np.array(each, np.uint8)[:, None, None, None] for each in zip(*rows, strict=True)
    )
    pixels = np.ones((1, 8, 8, 3), np.uint8)
    return images * pixels, ["Brighten it"] * 18, [{}] * 18, sources * pixels


def main(folder, rank):
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=PROCESSES)
    own = slice(*(0, 5, 11, 18)[rank : rank + 2])
    functions, made = rewards(), []
    with ThreadPoolExecutor(8) as pool:
        for step, reward in enumerate(functions):
            images, *rest = (part[own] for part in batch(step))
            tensor = torch.tensor(images).permute(0, 3, 1, 2) / 255
            waiting = set(processes._queue)
            made.append(pool.submit(reward, tensor, *rest, only_strict=True))
            while not (made[-1].done() or set(processes._queue) - waiting):
                time.sleep(0.001)  # Sampling would take far longer than the call takes to start.
            dist.all_reduce(torch.ones(1))  # The trainer's own traffic goes on meanwhile.
    made = [pending.result() for pending in made]
    try:
        functions[0]([None if rank == 1 else images[0]], ["p"], None)
    except arena.InputError as error:
        calls = [len(reward.judge.calls) for reward in functions]
        result = {"made": made, "calls": calls, "error": str(error)}
        Path(folder, f"{rank}.json").write_text(json.dumps(result))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
