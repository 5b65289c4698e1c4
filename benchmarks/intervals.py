"""How often each kind of 95% interval holds the truth. All simulated.

python -m benchmarks.intervals [ratings] [samples] [heavy] [weaknesses] [agreement]
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from arena.agreement import estimates
from arena.core.evidence import Evidence
from arena.jobs.leaderboard import rank
from arena.jobs.options import RATING
from arena.ranking.design import design_of
from arena.ranking.fit import POINTS, fit
from arena.ranking.intervals import half_widths, t_quantile
from arena.ranking.profiles import profiles
from arena.ranking.solve import solve
from benchmarks.voters import World, errors, evidence


def rating_coverage(prompts, seeds, *, clustered=True, **options):
    """Of single ratings, and of all rank ranges together: one vote on every pair of 8 models."""
    world = World(prompts=prompts)
    truth, covered, ranges = world.human_ratings(), [], []
    for seed in range(seeds):
        votes = world.play(np.random.default_rng(seed), ring=False)[1]
        board = rank(
            evidence(votes if clustered else votes.drop(columns="prompt")), RATING.build(**options)
        )
        covered.append(errors(board, truth)[1])
        place = {model: number for number, model in enumerate(truth.index, 1)}
        ranges.append(all(r.rank_low <= place[r.model] <= r.rank_high for r in board.models))
    return np.mean(covered), np.mean(ranges)


def sample_coverage(seeds, trials, *, uneven=False, scored=False):
    """Of single ratings: 6 models on 40 prompts, from a run's battles or from per-output scores."""
    world, covered = World(models=6, prompts=40), []
    truth = world.score_ratings() if scored else world.human_ratings()
    for trial in range(trials):
        run = world.play_samples(np.random.default_rng([seeds, trial]), seeds, uneven=uneven)
        board = rank(Evidence("scores", scores=run.outputs) if scored else run)
        covered.append(errors(board, truth)[1])
    return np.mean(covered)


def heavy_coverage(votes, luck, trials):
    """Coverage and mean half-width of three intervals, where one prompt holds many of the votes.

    Model 0 of 6 has 3 votes on each of 11 prompts, and `votes` on a twelfth. `luck` is the sd of an
    output's log-odds. The intervals are the jackknife's, ours with Student's t for 12 equal
    prompts, and ours.
    """
    rng, strengths, found = np.random.default_rng(0), np.linspace(1, -1, 6), []
    others = np.triu_indices(5, 1)
    a = np.r_[np.zeros(votes + 33, int), np.tile(1 + others[0], 12)]
    b = np.r_[1 + np.arange(votes + 33) % 5, np.tile(1 + others[1], 12)]
    prompt = np.r_[np.zeros(votes, int), 1 + np.arange(33) // 3, np.arange(120) // 10]
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    mean = expit((strengths[a] - strengths[b])[:, None] + 2**0.5 * luck * nodes) @ weights
    truth = fit(a, b, mean / weights.sum(), n_models=6).strengths[0]
    for _ in range(trials):
        quality = strengths + luck * rng.normal(size=(12, 6))
        won = rng.random(len(a)) < expit(quality[prompt, a] - quality[prompt, b])
        ours = fit(a, b, won, n_models=6, cluster=prompt)
        left_out = [
            solve(design_of(a, b, won, n_models=6, weight=prompt != p)).strengths[0]
            for p in range(12)
        ]
        variances = 11 * np.var(left_out), ours.covariance[0, 0]
        halves = np.r_[t_quantile(11) * np.sqrt(variances), half_widths(ours)[0]]
        found.append([abs(ours.strengths[0] - truth) <= halves, POINTS * halves])
    return np.mean(found, axis=0).T


def weakness_rates(weakness, trials, *, models=6, scale=1.0, weak=1, first=0, spread=1.0):
    """How often a planted weakness is found, and how often any other model is given a finding.

    The model `weak` loses `weakness` in quality in one of 4 categories of 50 prompts, and in one of
    3 criteria. In another category and criterion, all gaps are `scale` times as large.
    `spread` scales the models' gaps everywhere.
    """
    world, found = World(models=models, prompts=200), []
    (a, b), ids = np.triu_indices(models, 1), np.arange(200).astype(str)
    matches = pd.DataFrame({"prompt": np.repeat(ids, len(a))})
    matches = matches.assign(a=np.tile(world.names[a], 200), b=np.tile(world.names[b], 200))
    kinds = pd.DataFrame({"kind": np.arange(200) % 4}, ids)

    def judged(quality, **more):
        share = expit(1.5 * (quality[:, a] - quality[:, b])).ravel()
        return Evidence("simulated", matches.assign(share=share), prompts=kinds, **more)

    for trial in range(first, first + trials):
        rng = np.random.default_rng(trial)
        strengths = spread * world.strengths
        quality = strengths + rng.normal(size=(200, models))
        quality[::4, weak] -= weakness
        quality[1::4] += (scale - 1) * strengths
        parts = quality + 0.7 * rng.normal(size=(3, *quality.shape))
        parts[0, :, weak] -= weakness / 2
        parts[1] *= scale
        criteria = {str(number): judged(part) for number, part in enumerate(parts)}
        pages = profiles(judged(quality, criteria=criteria), ["kind"])
        own = pages.pop(world.names[weak])
        seen = {each.kind for each in own if each.name == "0" and each.high < 0}
        alarm = any(each.sure for page in pages.values() for each in page)
        found.append(["kind" in seen, "criterion" in seen, alarm])
    return np.mean(found, axis=0)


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


def show(label, figures):
    print(label, *(f"{figure:.1%}" for figure in figures), sep=" | ", flush=True)


def ratings(seeds):
    print("Prompts: ratings, all rank ranges, ratings by bootstrap, ratings without prompts")
    for prompts in (3, 10, 30, 100):
        drawn = rating_coverage(prompts, seeds // 4, bootstrap=50)[0]
        unclustered = rating_coverage(prompts, seeds // 4, clustered=False)[0]
        show(prompts, [*rating_coverage(prompts, seeds), drawn, unclustered])


def samples(seeds):
    print("Seeds: a run, even and uneven; scores, even and uneven")
    cases = [{"scored": s, "uneven": u} for s in (False, True) for u in (False, True)]
    for count in (1, 4, 10):
        show(count, [sample_coverage(count, seeds, **case) for case in cases])


def heavy(seeds):
    print("Votes on the heavy prompt, luck: jackknife, equal-prompt t, ours")
    for votes, luck in product((50, 500), (0.0, 1.5, 3.0)):
        cells = (f"{rate:.1%} at ±{half:.0f}" for rate, half in heavy_coverage(votes, luck, seeds))
        print(votes, luck, *cells, sep=" | ", flush=True)


def weaknesses(seeds):
    print("Models, spread, the weak one, scale: found in its category, criterion; another blamed")
    for (models, spread), weak, scale in product(((3, 1), (3, 0.2), (6, 1)), range(3), (1, 2)):
        world = {"models": models, "spread": spread, "weak": weak, "scale": scale}
        rates = weakness_rates(1.0, seeds // 2, first=1000, **world)
        show(f"{models} | {spread} | {weak + 1} | {scale}", rates)


def agreement(seeds):
    print("Models: Spearman and Kendall, where Pearson is 0.5, 0.9 and 0.98")
    for models in (7, 15, 50):
        cells = (correlation_coverage(models, r, 3 * seeds) for r in (0.5, 0.9, 0.98))
        show(models, np.concatenate(list(cells)))
    print("Prompts: pair accuracy, where it is 67%, then 90%")
    for prompts in (5, 14, 50, 200):
        show(prompts, [accuracy_coverage(prompts, r, 5 * seeds) for r in (0.5, 0.95)])


def main():
    tables = {table.__name__: table for table in (ratings, samples, heavy, weaknesses, agreement)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--seeds", type=int, default=400)
    args = parser.parse_args()
    for name in args.tables:
        tables[name](args.seeds)


if __name__ == "__main__":
    main()
