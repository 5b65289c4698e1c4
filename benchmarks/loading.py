"""CPU time of reading votes, beside pandas, and of reading samples, beside single outputs.

python -m benchmarks.loading
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from arena.core.media_files import FileIndex
from arena.inputs.layouts.registry import load_dataset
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


def samples(root, models=10, prompts=2000, seeds=4):
    """The same files, read as samples of a prompt and as single outputs of more prompts."""
    Image.new("RGB", (8, 8)).save(root / "dot.png")
    image = (root / "dot.png").read_bytes()
    names = [f"p{prompt}_{seed}" for prompt in range(prompts) for seed in range(seeds)]
    for model in range(models):
        (home := root / f"outputs/m{model}").mkdir(parents=True)
        for name in names:
            (home / f"{name}.png").write_bytes(image)
    ways = {
        "single outputs": (names, None),
        "samples": (sorted({name.partition("_")[0] for name in names}), "{model}/{id}_{sample}"),
    }
    for way, (ids, layout) in ways.items():
        table = pd.DataFrame({"id": ids, "prompt": [f"scene {id_}" for id_ in ids]})
        read = partial(load_dataset, prompts=table, layout=layout, files=FileIndex())
        first, again = (cpu_seconds(read, root) for _ in range(2))
        print(f"{models * len(names):,} {way}: {first:.1f} CPU s, and {again:.1f} on a rerun")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        samples(Path(folder))
    for size in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            votes(Path(folder), size)
