"""How often the interval of `--table wins` holds the true win rate. All simulated.

python -m benchmarks.win_rates [--trials N]
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd

from arena.core.evidence import Evidence
from arena.matchmaking.interface import Goal
from arena.matchmaking.schedules import make_schedule
from arena.ranking.indexing import battles_of
from arena.ranking.rating import RatingOptions
from arena.ranking.wins import win_rates
from benchmarks.worlds import WORLDS, draw

MODELS, POPULATION = 6, 4000
# The world, the schedule, the prompts and the samples.
CASES = [
    *(("plain", "round-robin", prompts, 1) for prompts in (3, 10, 100)),
    ("wide field", "round-robin", 30, 1),
    ("text only", "round-robin", 30, 1),
    ("plain", "round-robin", 10, 3),
    ("plain", "adaptive", 15, 1),
    ("non-transitive", "adaptive", 15, 1),
    ("plain", "adaptive", 100, 1),
    ("wide field", "adaptive", 100, 1),
    ("non-transitive", "adaptive", 100, 1),
    ("plain", "adaptive", 30, 3),
    ("plain", "swiss", 100, 1),
    ("non-transitive", "swiss", 100, 1),
    ("plain", "knockout", 100, 1),
]


def coverage(world, schedule, prompts, samples, trials):
    """By basis: whether each interval holds the rate over the population, and its width."""
    found = defaultdict(list)
    for trial in range(trials):
        whole = draw(WORLDS[world], MODELS, POPULATION, trial, samples)
        decided = 0.5 + np.sign(np.round(whole.share[:, :samples] - 0.5, 9)) / 2
        truth = decided.mean(axis=(0, 1)).reshape(MODELS, samples).mean(axis=1)
        parts = whole.present[:prompts], whole.share[:prompts], whole.agreed[:prompts]
        arena = type(whole)(*parts, samples=samples)
        played = arena.play(make_schedule(schedule, arena.field(), Goal(seed=trial)))
        battles = battles_of(evidence(arena, played, schedule))
        for rate in win_rates(battles, "0", list(battles.names[1:]), RatingOptions()):
            holds = rate.low <= truth[int(rate.model)] <= rate.high
            found[rate.basis].append((holds, rate.high - rate.low))
    return found


def evidence(arena, played, schedule):
    def outputs(prompt, seat):
        model, sample = np.divmod(seat, arena.samples)
        return pd.DataFrame({"prompt": prompt, "model": model, "sample": sample}).astype(str)

    a, b = (outputs(played[:, 0], played[:, side]) for side in (1, 2))
    sides = {"a": a["model"], "b": b["model"], "sample_a": a["sample"], "sample_b": b["sample"]}
    return Evidence(
        "simulated",
        battles=a[["prompt"]].assign(**sides, share=arena.share[tuple(played.T)]),
        outputs=outputs(*np.nonzero(arena.present)),
        scheduled=True,
        settings={"schedule": schedule},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials
    print("World, schedule, prompts, samples | basis | rates | covers | mean width")
    for case in CASES:
        for basis, rates in sorted(coverage(*case, trials).items()):
            holds, width = np.mean(rates, axis=0)
            print(case, basis, len(rates), f"{holds:.1%}", f"{width:.2f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
