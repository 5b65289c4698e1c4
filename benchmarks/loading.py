"""CPU time of reading 100,000 and 1M votes, beside pandas parsing the same file.

python -m benchmarks.loading
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from arena.jobs import sources


def cpu_seconds(read, path):
    started = time.process_time()
    read(path)
    return time.process_time() - started


def votes(root, size):
    rng = np.random.default_rng(0)
    names = np.array([f"model-{n}" for n in range(100)])
    table = pd.DataFrame(
        {
            "prompt_id": rng.integers(size // 100, size=size),
            "model_a": rng.choice(names, size),
            "model_b": rng.choice(names, size),
            "winner": rng.choice(["model_a", "model_b", "tie"], size),
        }
    )
    table.to_csv(root / "votes.csv", index=False)
    table.to_parquet(root / "votes.parquet")
    table.to_json(root / "votes.jsonl", orient="records", lines=True)
    for name, peer in (
        ("votes.csv", pd.read_csv),
        ("votes.parquet", pd.read_parquet),
        ("votes.jsonl", lambda path: pd.read_json(path, lines=True)),
    ):
        ours, theirs = (
            min(cpu_seconds(read, root / name) for _ in range(2)) for read in (sources.load, peer)
        )
        print(f"{size:,} {name}: {ours:.2f} CPU s, checked and coded; pandas alone {theirs:.2f}")


if __name__ == "__main__":
    for size in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            votes(Path(folder), size)
