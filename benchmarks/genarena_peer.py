"""What the benchmarks beside GenArena share: its folder layout, and timed runs of both tools.

GenArena has its own environment: python -m venv peer && peer/bin/pip install genarena
"""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

import pandas as pd

_EXPERIMENT = "bench_20250101"


@dataclass(frozen=True)
class Cost:
    """Of a whole command, start-up included."""

    cpu: float
    wall: float
    stdout: str


def timed(command, env=None):
    def children():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    cpu, wall = children(), time.perf_counter()
    env = {**os.environ, **(env or {})}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # Else each round would compile its imports again.
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-3000:]}")
    return Cost(children() - cpu, time.perf_counter() - wall, done.stdout)


def lay_out(home: Path, prompts: list[str], files: dict[str, list[Path]]):
    """Link the same files, one per model and prompt, into each tool's layout under `home`."""
    for outputs in (home / "ours/outputs", home / "theirs/set/models" / _EXPERIMENT):
        for model, paths in files.items():
            (outputs / model).mkdir(parents=True)
            for index, path in enumerate(paths):
                (outputs / model / f"{index}{path.suffix}").symlink_to(path.resolve())
    table = pd.DataFrame({"index": range(len(prompts)), "instruction": prompts})
    (home / "data/set").mkdir(parents=True)
    table.to_parquet(home / "data/set/data-00000-of-00001.parquet")
    table.set_axis(["id", "prompt"], axis=1).to_csv(home / "ours/prompts.csv", index=False)


def run_arena(home: Path, url: str, *flags):
    command = [sys.executable, "-m", "arena", "run", home / "ours", "--judge", url, "--json"]
    return timed([*command, "--db", home / "arena.duckdb", "--schedule", "round-robin", *flags])


def run_genarena(program: str, home: Path, url: str, model: str, *flags):
    command = [program, "run", "--arena_dir", home / "theirs", "--data_dir", home / "data"]
    command += ["--subset", "set", "--sampling_mode", "full", "--judge_model", model, *flags]
    return timed(command, {"OPENAI_BASE_URLS": url, "OPENAI_API_KEY": "none"})


def genarena_battles(home: Path):
    """Its audit log: one record a battle, with both replies."""
    logs = (home / "theirs/set/pk_logs" / _EXPERIMENT / "raw_outputs").glob("*.jsonl")
    return [json.loads(line) for log in logs for line in log.read_text().splitlines()]


@contextmanager
def fake_server(*flags):
    """The URL of a fake server in a process of its own, so that its work is not counted."""
    command = [sys.executable, "-m", "tests.fake_server", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def get(url: str, path: str) -> str:
    with urlopen(urljoin(url, path)) as response:
        return response.read().decode()
