"""`arena serve` under eight clients, beside the same reward in process. The judge is simulated.

    python -m benchmarks.reward_service [--rounds 3] [--seconds 0.1] [--groups 10000]

Throughput: groups of 24 pictures of 512 pixels, as floats. The judge has 16 slots, and takes
`--seconds` a call. Memory: the service's, over `--groups` groups of 4 pictures of 32 pixels, with
a judge that answers at once.
"""

import argparse
import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil

import arena
from arena.jobs.best.client import Reward
from arena.viewer.job import serve

CLIENTS, SLOTS = 8, 16


class Simulated:
    fingerprint, concurrency = "simulated", SLOTS

    def __init__(self, seconds):
        self.seconds = seconds

    async def compare(self, prompt, first, second):
        await asyncio.sleep(self.seconds)
        return arena.Verdict(1.0 if first.digest > second.digest else -1.0)


@contextmanager
def service(seconds):
    command = [sys.executable, "-m", __spec__.name, "--serve", "--seconds", str(seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Reward(process.stdout.readline().strip()), psutil.Process(process.pid)
        finally:
            process.terminate()


def drive(reward, numbers, size, side):
    """The judge calls a second. Every group has a new prompt, so that none is remembered."""
    images = np.random.default_rng(0).random((size, 3, side, side), np.float32)

    def ask(number):
        metrics = reward(images, [f"prompt {number}"] * size, None, step=number)[1]
        return metrics["pairwise/calls"]

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        calls = sum(pool.map(ask, numbers))
    return calls / (time.perf_counter() - started)


def in_process(groups, seconds):
    """Its best case: one call for all groups, since each call has the judge's slots to itself."""
    images = list(np.random.default_rng(0).random((24, 3, 512, 512), np.float32)) * groups
    prompts = [f"prompt {number // 24}" for number in range(len(images))]
    started = time.perf_counter()
    _, metrics = arena.PairwiseReward(Simulated(seconds))(images, prompts, None)
    return metrics["pairwise/calls"] / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.1)
    parser.add_argument("--groups", type=int, default=10_000)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        running = serve(Simulated(args.seconds), port=0)
        print(running.url, flush=True)
        running.serve()
        return
    if groups := args.rounds * CLIENTS:
        own = in_process(groups, args.seconds)
        with service(args.seconds) as (reward, _):
            served = drive(reward, range(groups), 24, 512)
        print(f"Calls a second: {served:.1f} served, {own:.1f} in process ({served / own:.0%}).")
        print(f"Slots busy, from the first upload on: {served * args.seconds / SLOTS:.0%}.")
    if tenth := args.groups // 10:
        with service(0) as (reward, process):
            for done in range(tenth, args.groups + 1, tenth):
                drive(reward, range(done - tenth, done), 4, 32)
                print(f"{done:,} groups: {process.memory_info().rss / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
