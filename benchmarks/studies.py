"""Do people's intervals cover when raters differ in taste?

    python -m benchmarks.studies simulated [REPEATS]
    python -m benchmarks.studies real DATA/votes-llmfao/crowd-comparisons.csv [REPEATS]
    python -m benchmarks.studies corrected [REPEATS]

Each prints the coverage of 95% intervals that allow for prompts alone, and for raters too.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from arena.jobs.leaderboard import rank
from arena.matchmaking.panels import deal, draw_matches
from benchmarks.voters import World, errors, evidence

# Models, prompts, matches, raters and overlap.
PLANS = [(2, 100, 100, 5, 5), (4, 60, 200, 5, 3), (8, 200, 600, 5, 2), (8, 200, 600, 30, 3)]
TASTES = (0.0, 0.25, 0.6)  # The sd of a rater's liking for a model, in log-odds.


def truth(world, taste):
    """The ratings of endless raters on endless prompts. Luck and taste add up to one normal."""
    spread = np.hypot(world.people, taste)
    luck, weights = np.polynomial.hermite_e.hermegauss(81)
    gaps = world.people * (world.strengths[:, None] - world.strengths)
    return world._ratings(
        expit(gaps[..., None] + np.sqrt(2) * spread * luck) @ weights / weights.sum()
    )


def planned(models, prompts, matches, raters, overlap, rng):
    drawn = draw_matches(np.ones((prompts, models), int), matches, rng)
    lists = deal(drawn, raters, overlap, rng)
    return np.array([(rater, *match[:3]) for rater, own in enumerate(lists) for match in own]).T


def votes_of(world, plan, taste, rng):
    rater, prompt, a, b = plan
    quality = world.people * (world.strengths + rng.normal(size=(world.prompts, world.models)))
    liking = rng.normal(0, taste, (rater.max() + 1, world.models))
    lead = quality[prompt, a] - quality[prompt, b] + liking[rater, a] - liking[rater, b]
    votes = {"prompt": prompt.astype(str), "a": world.names[a], "b": world.names[b]}
    share = (rng.random(len(a)) < expit(lead)).astype(float)
    return pd.DataFrame(votes).assign(share=share, rater=rater.astype(str)), quality


def summary(boards, target):
    covered = np.mean([errors(board, target)[1] for board in boards])
    width = np.median([(row.high - row.low) / 2 for board in boards for row in board.models])
    return f"{covered:.1%} (±{width:.0f})"


def simulated(repeats="200"):
    rng = np.random.default_rng(0)
    for sizes in PLANS:
        world, plan = World(*sizes[:2], people=1.0), planned(*sizes, rng)
        for taste in TASTES:
            studies = [votes_of(world, plan, taste, rng)[0] for _ in range(int(repeats))]
            alone = [rank(evidence(votes.drop(columns="rater"))) for votes in studies]
            both = [rank(evidence(votes)) for votes in studies]
            target = truth(world, taste)
            print(sizes, f"taste {taste}:", summary(alone, target), summary(both, target))


def corrected(repeats="200"):
    """`--human`, with a judge that has seen every match."""
    rng = np.random.default_rng(0)
    world, plan = World(4, 200, people=1.0), planned(4, 200, 200, 5, 3, rng)
    prompt, pair = np.divmod(np.arange(world.prompts * 6), 6)
    a, b = (side[pair] for side in np.triu_indices(4, 1))
    matches = pd.DataFrame({"prompt": prompt.astype(str), "a": world.names[a], "b": world.names[b]})
    for taste in TASTES:
        alone, both = [], []
        for _ in range(int(repeats)):
            votes, quality = votes_of(world, plan, taste, rng)
            margin = quality[prompt, a] - quality[prompt, b] + rng.normal(0, 0.6, len(a))
            judged = evidence(matches.assign(share=expit(margin), margin=margin))
            alone.append(rank(judged, human=votes.drop(columns="rater")))
            both.append(rank(judged, human=votes))
        target = truth(world, taste)
        print(f"taste {taste}:", summary(alone, target), summary(both, target))


def real(path, repeats="200"):
    """Raters and prompts are drawn with replacement, so the whole file is the population."""
    votes = pd.read_csv(path, dtype=str).rename(columns={"left": "a", "right": "b"})
    votes["share"] = votes["winner"].map({"left": 1.0, "right": 0.0, "tie": 0.5})
    votes = votes[["prompt", "worker", "a", "b", "share"]]
    target = pd.Series({row.model: row.rating for row in rank(evidence(votes)).models})
    rng = np.random.default_rng(0)

    def drawn(column, name, count):
        values = rng.choice(votes[column].unique(), count)
        return pd.DataFrame({column: values, name: np.arange(count).astype(str)})

    for raters in (60, 124):
        alone, both = [], []
        while len(both) < int(repeats):
            study = votes.merge(drawn("worker", "rater", raters))
            study = study.merge(drawn("prompt", "unit", votes["prompt"].nunique()))
            study = study.assign(prompt=study["unit"])[["prompt", "rater", "a", "b", "share"]]
            board = rank(evidence(study))
            if len(board.models) == len(target) and not board.method["prior"]:
                both.append(board)
                alone.append(rank(evidence(study.drop(columns="rater"))))
        print(f"{raters} raters:", summary(alone, target), summary(both, target))


if __name__ == "__main__":
    {"simulated": simulated, "corrected": corrected, "real": real}[sys.argv[1]](*sys.argv[2:])
