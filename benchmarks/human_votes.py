"""Coverage of human-corrected ratings, and the votes that a judge saves.

    python -m benchmarks.human_votes

The table is simulated. The votes saved are measured, not read from the intervals: people
alone are given once, twice and four times the votes, and their squared error is interpolated to
the corrected fit's.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from arena.jobs.leaderboard import leaderboard, rank
from arena.ranking.design import design_of
from arena.ranking.fit import MEAN_RATING, POINTS
from arena.ranking.solve import solve
from benchmarks.voters import World, errors, evidence

_PLAIN, _STEADY = World(), World(people=3.0)
CASES = {
    "Good judge, people who often disagree": (_PLAIN, 400),
    "Flawless judge, the same people": (replace(_PLAIN, blur=0.0, noise=0.0), 400),
    "Good judge, people who mostly agree": (_STEADY, 400),
    "The same judge, naming winners only": (replace(_STEADY, text_only=True), 400),
    "Good judge, people who nearly always agree": (World(people=5.0), 400),
    "Favours the worst model": (replace(_STEADY, favour=1.5), 400),
    "Favours it, 100 votes": (replace(_STEADY, favour=1.5), 100),
    "Favours it, 50 prompts and 100 votes": (replace(_STEADY, favour=1.5, prompts=50), 100),
    "Favours it, and sees little": (replace(_PLAIN, favour=3.0, blur=3.0), 400),
}


def error_alone(votes, truth):
    """The mean squared error of a plain fit to the votes."""
    design = design_of(
        votes["a"].cat.codes, votes["b"].cat.codes, votes["share"], n_models=len(truth)
    )
    return np.mean((MEAN_RATING + POINTS * solve(design).strengths - truth) ** 2)


def measure(world, votes, seeds, *, savings=True):
    truth, sizes = world.human_ratings(), np.array([1, 2, 4]) * votes
    found = {name: [] for name in ("agree", "judge", "covered", "error", "claimed", "alone")}
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        judged, people = world.play(rng)
        order = rng.permutation(len(people))
        board = rank(evidence(judged), human=people.iloc[order[:votes]])
        error, covered = errors(board, truth)
        found["agree"].append(np.mean((judged["share"] > 0.5) == (people["share"] > 0.5)))
        found["covered"].append(covered)
        found["error"].append(np.mean(error**2))
        found["claimed"].append(board.correction.worth)
        if seed < 25:
            found["judge"].append(errors(rank(evidence(judged)), truth)[1][-1])
        if savings:
            found["alone"].append([error_alone(people.iloc[order[:n]], truth) for n in sizes])
    mean = {name: np.mean(values, axis=0) for name, values in found.items() if values}
    if savings:
        mean["saved"] = 1 - np.interp(mean["error"], mean["alone"][::-1], votes / sizes[::-1])
    return mean | {"claimed": 1 - votes / mean["claimed"]}


def real_saving(data, votes=1000):
    """GPT-4's verdicts on LLMFAO, corrected by one crowd vote on each of some matches."""
    crowd = pd.read_csv(data / "votes-llmfao/crowd-comparisons.csv")
    drawn = crowd.groupby("id").sample(random_state=0).sample(votes, random_state=0)
    board = leaderboard(data / "votes-llmfao/gpt4-crowd-comparisons.csv", human=drawn)
    return 1 - votes / board.correction.worth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    seeds = parser.parse_args().seeds
    print(
        "| Case | Judge agrees with a vote | Covered | Worst model covered | The same, uncorrected "
        "| RMS error | Votes alone | Votes saved | Saving reported |\n" + "|---" * 9 + "|"
    )
    for name, (world, votes) in CASES.items():
        m = measure(world, votes, seeds)
        print(
            f"| {name} | {m['agree']:.0%} | {m['covered'].mean():.1%} | {m['covered'][-1]:.1%} "
            f"| {m['judge']:.0%} | {m['error'] ** 0.5:.1f} | {m['alone'][0] ** 0.5:.1f} "
            f"| {m['saved']:.0%} | {m['claimed']:.0%} |",
            flush=True,
        )
    if data := os.environ.get("ARENA_TEST_DATA"):
        print(f"Real votes, LLMFAO: the saving reported is {real_saving(Path(data)):.0%}")


if __name__ == "__main__":
    main()
