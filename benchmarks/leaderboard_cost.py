"""CPU time of a leaderboard with intervals on 1M votes and 100 models, beside two peers.

    python -m venv peers && peers/bin/pip install arena-rank evalica
    python -m benchmarks.leaderboard_cost --peers peers/bin/python

In process: from a DataFrame of names to ratings, the best of three calls after a first. As a whole
command: a fresh interpreter reads a CSV and prints the ratings, the best of three. arena-rank has
no command, so a script of four lines stands in. evalica gives no intervals here.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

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
_WARM = """
def timed():
    start = time.process_time()
    rate(votes)
    return time.process_time() - start
print(json.dumps([rate(votes), min(timed() for _ in range(3))]))
"""


def make_votes(votes=1_000_000, models=100, prompts=10_000):
    rng = np.random.default_rng(0)
    strengths, names = rng.normal(0, 0.6, models), np.array([f"model-{m}" for m in range(models)])
    a = rng.integers(models, size=votes)
    b = (a + rng.integers(1, models, size=votes)) % models
    won = rng.logistic(size=votes) < strengths[a] - strengths[b]
    winner = np.where(rng.random(votes) < 0.1, "tie", np.where(won, "model_a", "model_b"))
    table = {"model_a": names[a], "model_b": names[b], "winner": winner}
    return pd.DataFrame(table | {"prompt_id": rng.integers(prompts, size=votes)})


def run(*command):
    """Its JSON output, and the CPU seconds of all its threads."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(tool, python, path):
    script = _TOOLS[tool] + _READ
    (ratings, warm), _ = run(python, "-c", script + _WARM, path)
    command = (
        ("-m", "arena", "leaderboard", "--json") if tool == "arena" else ("-c", script + _ONCE)
    )
    whole = min(run(python, *command, path)[1] for _ in range(3))
    return pd.Series(ratings) - np.mean(list(ratings.values())), warm, whole


def beside_peers(peers):
    with tempfile.TemporaryDirectory() as folder:
        votes, plain, clustered = make_votes(), Path(folder, "plain.csv"), Path(folder, "all.csv")
        votes.to_csv(clustered, index=False)
        votes.drop(columns="prompt_id").to_csv(plain, index=False)
        cases = {
            "arena": ("arena", sys.executable, plain),
            "arena, clustered by prompt": ("arena", sys.executable, clustered),
            **{tool: (tool, peers, plain) for tool in ("arena-rank", "evalica") if peers},
        }
        found = {name: measure(*case) for name, case in cases.items()}
    ours = found["arena"]
    for name, (ratings, warm, whole) in found.items():
        print(
            f"{name}: {warm:.3f} CPU s in process ({warm / ours[1]:.1f}x), {whole:.2f} as a "
            f"command ({whole / ours[2]:.1f}x); ratings differ by "
            f"{(ratings - ours[0]).abs().max():.4f} points at most"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="A Python that has arena-rank and evalica.")
    beside_peers(parser.parse_args().peers)


if __name__ == "__main__":
    main()
