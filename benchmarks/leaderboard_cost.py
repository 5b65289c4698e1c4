"""CPU time of a leaderboard with intervals: on three votes, and on 1M votes beside two peers.

`benchmarks.speed` runs it. The votes are simulated, on 100 models. With a prompt and a rater,
arena's intervals allow for both, and arena-rank's for neither. evalica gives no intervals here.

As a command, a fresh interpreter reads the file and prints the ratings. The commands take turns,
and each counts with its best round. The peers have no command, so a short script stands in. In
process is the second call from a DataFrame of names to ratings.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

_ROOT = Path(__file__).parents[1]
_SHAPES = {"plain": "1,000,000 votes", "rated": "1,000,000 votes with prompt and rater"}

# Each defines rate(votes), which gives the ratings by model.
_TOOLS = {
    "arena": """
import arena
def rate(votes):
    return {row.model: row.rating for row in arena.leaderboard(votes).models}
""",
    "arena-rank": """
from arena_rank.models.bradley_terry import BradleyTerry
from arena_rank.utils.data_utils import PairDataset
def rate(votes):
    dataset = PairDataset.from_pandas(votes)
    found = BradleyTerry(len(dataset.competitors)).compute_ratings_and_cis(dataset)
    return dict(zip(found["competitors"], found["ratings"].tolist()))
""",
    "evalica": """
import evalica, numpy
def rate(votes):
    words = {"model_a": evalica.Winner.X, "model_b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
    winners = [words[word] for word in votes["winner"].tolist()]
    scores = evalica.bradley_terry(votes["model_a"], votes["model_b"], winners).scores
    return (400 * numpy.log10(scores)).to_dict()
""",
}
_READ = "import json, sys, time, pandas\nvotes = pandas.read_csv(sys.argv[1])\n"
_ONCE = "print(json.dumps(rate(votes)))"
_TWICE = """
rate(votes)
start = time.process_time()
print(json.dumps([rate(votes), time.process_time() - start]))
"""


class Figure(NamedTuple):
    """CPU seconds of arena, and of the `other` that it is measured beside."""

    work: str
    seconds: float
    other: str
    other_seconds: float


def make_votes(votes=1_000_000, models=100, prompts=10_000, raters=2_000):
    rng = np.random.default_rng(0)
    strengths = rng.normal(0, 0.6, models)
    a = rng.integers(models, size=votes)
    b = (a + rng.integers(1, models, size=votes)) % models
    lost = rng.logistic(size=votes) >= strengths[a] - strengths[b]
    outcome = np.where(rng.random(votes) < 0.1, 2, lost)

    def named(kind, numbers):
        return pd.array([f"{kind}-{n}" for n in range(numbers.max() + 1)]).take(numbers)

    return pd.DataFrame(
        {
            "model_a": named("model", a),
            "model_b": named("model", b),
            "winner": pd.array(["model_a", "model_b", "tie"]).take(outcome),
            "prompt_id": named("prompt", rng.integers(prompts, size=votes)),
            "rater": named("user", rng.integers(raters, size=votes)),
        }
    )


def write_files(folder):
    rated = make_votes()
    plain = rated[["model_a", "model_b", "winner"]]
    (folder / "three.csv").write_text("model_a,model_b,winner\nx,y,model_a\ny,z,model_a\nz,x,tie\n")
    for shape, votes in (("plain", plain), ("rated", rated)):
        votes.to_csv(folder / f"{shape}.csv", index=False)
        votes.to_json(folder / f"{shape}.jsonl", orient="records", lines=True)
        votes.to_parquet(folder / f"{shape}.parquet")


def run(folder, command, source=_ROOT):
    """Its output, and the CPU seconds of all its threads. `source` is where arena is found."""
    # As on a user's machine: with the libraries' own number of threads, and with bytecode kept.
    unset = ("OMP_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    env["PYTHONPATH"] = str(source)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True)
    return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def best_times(folder, commands, rounds):
    """`commands` has the arguments of `run` by name."""
    turns = [
        {name: run(folder, *each)[1] for name, each in commands.items()} for _ in range(rounds)
    ]
    return {name: min(turn[name] for turn in turns) for name in commands}


def leaderboard(file):
    return [sys.executable, "-m", "arena", "leaderboard", file]


def three_votes(folder, release):
    command = leaderboard("three.csv")
    best = best_times(folder, {"arena": [command], "release": [command, release]}, rounds=5)
    return [Figure("3 votes, as a command", best["arena"], "the release", best["release"])]


def in_process(folder, peers):
    """It stops unless the three tools give the same ratings."""
    ratings, seconds = {}, {}
    for tool, script in _TOOLS.items():
        python = sys.executable if tool == "arena" else peers
        printed, _ = run(folder, [python, "-c", script + _READ + _TWICE, "plain.csv"])
        ratings[tool], seconds[tool] = json.loads(printed)
    table = pd.DataFrame(ratings)
    table -= table.mean()
    assert (table.max(axis=1) - table.min(axis=1)).max() < 0.1, table
    work, ours = f"{_SHAPES['plain']}, in process", seconds.pop("arena")
    return [Figure(work, ours, tool, theirs) for tool, theirs in seconds.items()]


def million_votes(folder, peers, rounds):
    rivals = (
        [("plain", "arena-rank"), ("plain", "evalica"), ("rated", "arena-rank")] if peers else []
    )
    commands = {(shape, "csv"): [leaderboard(f"{shape}.csv")] for shape in _SHAPES}
    for shape, tool in rivals:
        commands[shape, tool] = [[peers, "-c", _TOOLS[tool] + _READ + _ONCE, f"{shape}.csv"]]
    kinds = product(_SHAPES, ("jsonl", "parquet"))
    formats = {(shape, kind): [leaderboard(f"{shape}.{kind}")] for shape, kind in kinds}
    # These take a second or two, where noise counts for more.
    best = best_times(folder, commands, rounds) | best_times(folder, formats, 2 * rounds)
    figures = []
    for shape, tool in rivals:
        work = f"{_SHAPES[shape]}, as a command on CSV"
        figures.append(Figure(work, best[shape, "csv"], tool, best[shape, tool]))
    for shape, votes in _SHAPES.items():
        work = f"{votes}, as a command on JSONL"
        figures.append(
            Figure(work, best[shape, "jsonl"], "arena on Parquet", best[shape, "parquet"])
        )
    return figures


def measure(peers=None, release=None, rounds=2):
    """Every `Figure`, less those that need the `peers` or the `release` if that is not given."""
    peers = peers and os.path.abspath(peers)
    figures = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder)
        if release:
            figures += three_votes(folder, os.path.abspath(release))
        if peers:
            figures += in_process(folder, peers)
        return figures + million_votes(folder, peers, rounds)
