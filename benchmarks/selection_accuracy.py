"""Simulated accuracy per judge call of each way to pick the best, and of rewards from a ring.

    python -m benchmarks.selection_accuracy [--trials 1000]

Qualities are standard normal. The judge's log-odds are 1.5 x the gap in quality, plus 1.0 for the
first position, plus fresh noise of sd 0.8. The product's own code makes every selection.
"""

import argparse
import asyncio
import math
import random
from statistics import fmean, stdev

import numpy as np

import arena

SLOPE, BIAS, NOISE = 1.5, 1.0, 0.8


def noise(*texts: str) -> float:
    """Fixed by what is shown, so that the order in which calls finish changes nothing."""
    return random.Random(" ".join(texts)).gauss(0, NOISE)


def log_odds(first: str, second: str) -> float:
    return SLOPE * (float(first) - float(second)) + BIAS + noise(first, second)


class Pairwise:
    fingerprint = "simulated"

    def __init__(self, soft: bool = True) -> None:
        self.soft = soft

    async def compare(self, prompt, first, second):
        return arena.Verdict(log_odds(first.text, second.text), self.soft)


class Pointwise:
    fingerprint, pointwise = "simulated", True

    async def score(self, prompt, output):
        return arena.Verdict(SLOPE * float(output.text) + noise(output.text))


def one_order(group: list[str]) -> str:
    """The usual hand-written knockout, for comparison."""
    while len(group) > 1:
        pairs = zip(group[::2], group[1::2], strict=True)
        group = [a if log_odds(a, b) > 0 else b for a, b in pairs]
    return group[0]


def mean_and_error(values: list[float], form: str) -> str:
    return f"{fmean(values):{form}} ± {1.96 * stdev(values) / math.sqrt(len(values)):{form}}"


def report(name: str, groups: list[list[str]], picks: list[tuple[str, int]]) -> None:
    gains = [float(best) for best, _ in picks]
    found = [best == max(group, key=float) for group, (best, _) in zip(groups, picks, strict=True)]
    calls = fmean(cost for _, cost in picks)
    cells = [name, len(groups[0]), f"{calls:.1f}", mean_and_error(found, ".0%")]
    cells += [mean_and_error(gains, ".2f"), f"{fmean(gains) / calls:.3f}" if calls else ""]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


async def main(trials: int) -> None:
    qualities = np.random.default_rng(0).normal(size=(trials, 32))
    everything = [[repr(value) for value in row] for row in qualities.tolist()]
    prompts = [str(trial) for trial in range(trials)]

    async def batch(name, size, judge, **options):
        groups = [group[:size] for group in everything]
        made = await arena.best_of_batch_async(prompts, groups, judge=judge, **options)
        report(name, groups, [(result.best, result.calls) for result in made])

    async def stream(name, **options):
        made = [
            await arena.best_of_stream_async("p", g, judge=Pairwise(), **options) for g in eight
        ]
        report(name, eight, [(result.best, result.calls) for result in made])

    eight = [group[:8] for group in everything]
    print("| Method | N | Calls | Finds the best | Quality of the pick | Per call |")
    print("|---|---|---|---|---|---|")
    report("Best possible", eight, [(max(group, key=float), 0) for group in eight])
    await batch("Knockout", 8, Pairwise())
    await batch("Round robin", 8, Pairwise(), method="round-robin")
    await stream("Stream")
    await stream("Stream, patience 3", patience=3)
    await batch("Pointwise judge", 8, Pointwise())
    await batch("Knockout, no logprobs", 8, Pairwise(soft=False))
    report("Knockout in one order (not offered)", eight, [(one_order(g), 7) for g in eight])
    await batch("Knockout", 29, Pairwise())

    print("\n| `opponents` | Calls for a group of 32 | Correlation of reward and quality |")
    print("|---|---|---|")
    for opponents in (2, 4, 8, 31):
        reward, calls, correlations = arena.PairwiseReward(Pairwise(), opponents=opponents), {}, []
        for group, truth in zip(everything[: trials // 20], qualities, strict=False):
            rewards = await reward.call_async(["p"] * 32, group, log_metric=calls.__setitem__)
            correlations.append(float(np.corrcoef(rewards, truth)[0, 1]))
        cells = opponents, f"{calls['pairwise/calls']:.0f}", mean_and_error(correlations, ".3f")
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    asyncio.run(main(parser.parse_args().trials))
