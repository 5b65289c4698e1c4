"""The embedded judge in bfloat16 beside float32, on images that people rated.

    python -m benchmarks.local_precision $ARENA_TEST_DATA [--prompts N]

It takes N random prompts of each set, and needs a CPU that is fast in bfloat16.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from arena.judges.backends.local.precision import VARIABLE
from benchmarks.judge_agreement import accuracy, accuracy_gap, pairs_of, scores
from benchmarks.rated_sets import SETS, rated

DTYPES = ("float32", "bfloat16")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--prompts", type=int, default=20)
    args = parser.parse_args()
    sets = (rated(args.data.resolve() / name) for name in (*SETS, "avt-t2i"))
    random = np.random.default_rng(0)
    chosen = [s[s.id.isin(random.permutation(s.id.unique())[: args.prompts])] for s in sets]
    rows = pd.concat(chosen, ignore_index=True)
    for dtype in DTYPES:
        os.environ[VARIABLE] = dtype
        started = time.process_time()
        # Without a database, the judge would stay loaded in its first precision.
        with tempfile.TemporaryDirectory() as scratch:
            rows[dtype] = scores("local", rows, Path(scratch) / "scores.duckdb")
        print(f"{dtype}: {(time.process_time() - started) / len(rows):.2f} CPU s an image")

    pairs = pairs_of(rows, ["id"]).query("mean != mean_b")
    people = (pairs["mean"] - pairs.mean_b).to_numpy()
    exact, rounded = ((pairs[dtype] - pairs[f"{dtype}_b"]).to_numpy() for dtype in DTYPES)
    print(f"{len(rows)} images, {rows.id.nunique()} prompts, {len(pairs)} pairs")
    for dtype, lead in zip(DTYPES, (exact, rounded), strict=True):
        print(f"{dtype} orders {accuracy(lead, people, pairs.prompt)} % as people do")
    print(f"bfloat16 adds {accuracy_gap(rounded, exact, people, pairs.prompt)}")
    print(f"It turns {np.mean(exact * rounded < 0):.1%} of the pairs round.")
    moved = rows.bfloat16 - rows.float32
    print(f"A score moves by {moved.mean():+.3f} on average, with an SD of {moved.std():.3f}.")
    print(f"The median gap within a pair is {np.median(np.abs(exact)):.3f}.")


if __name__ == "__main__":
    main()
