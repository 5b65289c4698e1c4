"""Whether the adaptive schedule keeps a server busy, and what scheduling costs at scale.

    python -m benchmarks.schedule_load busy
    python -m benchmarks.schedule_load scale

`busy` runs the real command against a stand-in server on loopback, and needs a quiet machine.
`scale` plays the schedules alone, each size in a process of its own, against a simulated judge.
"""

import argparse
import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from PIL import Image

from arena.matchmaking.interface import Field, Goal
from arena.matchmaking.played import NO_MATCHES
from arena.matchmaking.schedules import make_schedule

SLOTS, DELAY = 64, 0.2


def busy(concurrency):
    """16 models and 200 prompts of small images, whose brightness is their quality."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        write_images(home, 16, 200)
        for number, options in enumerate(([], ["--precision", "40"], ["--top", "3"])):
            command = ["tests.fake_server", "--delay", str(DELAY), "--slots", str(SLOTS)]
            server = subprocess.Popen([sys.executable, "-m", *command], stdout=subprocess.PIPE)
            try:
                url = server.stdout.readline().decode().strip()
                command = ["arena", "run", home, "--judge", url, "--concurrency", str(concurrency)]
                command += ["--db", home / f"{number}.duckdb", *options]
                subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)
                with urlopen(url.removesuffix("/v1") + "/stats") as reply:
                    stats = json.load(reply)
            finally:
                server.terminate()
                server.wait()
            print(
                f"{' '.join(options) or 'no goal':16}{stats['calls']:7,} calls in "
                f"{stats['seconds']:4.1f} s, {stats['busy']:.1%} of {SLOTS} slots in use",
                flush=True,
            )


def write_images(home, models, prompts):
    rng = np.random.default_rng(0)
    rows = (json.dumps({"id": str(p), "prompt": f"Scene {p}"}) + "\n" for p in range(prompts))
    (home / "prompts.jsonl").write_text("".join(rows))
    for model, strength in enumerate(rng.normal(0, 0.6, models)):
        (folder := home / "outputs" / f"m{model}").mkdir(parents=True)
        for prompt in range(prompts):
            pixels = rng.normal(128 + 30 * (strength + rng.normal()), 4, (32, 32, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{prompt}.png")


def scale():
    for name in ("adaptive", "ring"):
        for prompts in (1000, 10_000):
            with ProcessPoolExecutor(1) as pool:
                calls, seconds, pause, peak = pool.submit(play, name, 50, prompts).result()
            print(
                f"{name:9} 50 models, {prompts:6,} prompts: {calls:9,} calls, {seconds:4.1f} CPU s "
                f"({1e6 * seconds / calls:.0f} µs a call, the longest refit {pause:.1f} s), "
                f"{peak:.0f} MB",
                flush=True,
            )


def play(name, models, prompts):
    """The calls, the CPU seconds in all and in the longest refit, and the peak memory in MB."""
    rng = np.random.default_rng(0)
    quality = 1.5 * (rng.normal(0, 0.6, models) + rng.normal(size=(prompts, models))).ravel()
    every, each = np.ones(len(quality), dtype=bool), np.arange(prompts)
    outputs = np.divmod(np.arange(len(quality)), models)
    field = Field(*outputs, every, every, every, each, each, models, NO_MATCHES, np.zeros(0))
    start = time.process_time()
    schedule, calls, longest = make_schedule(name, field, Goal()), 0, 0.0
    while (matches := schedule.ask(128)) or schedule.due:
        for (a, b), noise in zip(matches, rng.normal(0, 0.57, len(matches)).tolist(), strict=True):
            schedule.tell(
                (a, b), 0.5 + math.tanh((quality.item(a) - quality.item(b) + noise) / 2) / 2
            )
        calls, before = calls + 2 * len(matches), time.process_time()
        if schedule.due:
            schedule.plan()
        longest = max(longest, time.process_time() - before)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return calls, time.process_time() - start, longest, peak


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["busy", "scale"])
    parser.add_argument("--concurrency", type=int, default=SLOTS, help="for busy: calls in flight")
    arguments = parser.parse_args()
    busy(arguments.concurrency) if arguments.part == "busy" else scale()
