"""How often each kind of 95% interval holds the truth. All simulated.

python -m benchmarks.intervals
"""

import argparse

import numpy as np

from arena.agreement import estimates
from arena.jobs.leaderboard import rank
from benchmarks.voters import World, errors, evidence


def rating_coverage(prompts, seeds, *, clustered=True, **options):
    """Of single ratings, and of all rank ranges together: one vote on every pair of 8 models."""
    world = World(prompts=prompts)
    truth, covered, ranges = world.human_ratings(), [], []
    for seed in range(seeds):
        votes = world.play(np.random.default_rng(seed), ring=False)[1]
        board = rank(evidence(votes if clustered else votes.drop(columns="prompt")), **options)
        covered.append(errors(board, truth)[1])
        place = {model: number for number, model in enumerate(truth.index, 1)}
        ranges.append(all(r.rank_low <= place[r.model] <= r.rank_high for r in board.models))
    return np.mean(covered), np.mean(ranges)


def correlation_coverage(models, pearson, seeds):
    """Of Spearman and Kendall, where the models' two ratings are drawn from a joint normal."""
    truths = 6 / np.pi * np.arcsin(pearson / 2), 2 / np.pi * np.arcsin(pearson)
    rng, covered = np.random.default_rng(0), []
    for x, luck in rng.normal(size=(seeds, 2, models)):
        y = pearson * x + np.sqrt(1 - pearson**2) * luck
        found = estimates.spearman(x, y), estimates.kendall(x, y)
        covered.append([e.low <= t <= e.high for e, t in zip(found, truths, strict=True)])
    return np.mean(covered, axis=0)


def accuracy_coverage(prompts, pearson, seeds):
    """Of the pair accuracy over every pair of 5 outputs a prompt."""
    truth = 0.5 + np.arcsin(pearson) / np.pi
    (a, b), rng, covered = np.triu_indices(5, 1), np.random.default_rng(0), []
    for x, luck in rng.normal(size=(seeds, 2, prompts, 5)):
        y = pearson * x + np.sqrt(1 - pearson**2) * luck
        leads = ((side[:, a] - side[:, b]).ravel() for side in (x, y))
        found = estimates.pair_accuracy(*leads, np.repeat(np.arange(prompts), len(a)))
        covered.append(found.low <= truth <= found.high)
    return np.mean(covered)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    seeds = parser.parse_args().seeds
    print("Prompts: ratings, all rank ranges, ratings by bootstrap, ratings without prompts")
    for prompts in (3, 10, 30, 100):
        figures = [
            *rating_coverage(prompts, seeds),
            rating_coverage(prompts, seeds // 4, bootstrap=50)[0],
            rating_coverage(prompts, seeds // 4, clustered=False)[0],
        ]
        print(prompts, *(f"{figure:.1%}" for figure in figures), sep=" | ", flush=True)
    print("Models: Spearman and Kendall, where Pearson is 0.5, 0.9 and 0.98")
    for models in (7, 15, 50):
        figures = [f for r in (0.5, 0.9, 0.98) for f in correlation_coverage(models, r, 3 * seeds)]
        print(models, *(f"{figure:.1%}" for figure in figures), sep=" | ", flush=True)
    print("Prompts: pair accuracy, where it is 67%, then 90%")
    for prompts in (5, 14, 50, 200):
        figures = [accuracy_coverage(prompts, r, 5 * seeds) for r in (0.5, 0.95)]
        print(prompts, *(f"{figure:.1%}" for figure in figures), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
