"""Whether planted faults order the judges that run on a CPU as people's ratings do.

    python -m benchmarks.planted_order $ARENA_TEST_DATA/avt-t2i [--judge JUDGE]... [--db FILE]

A judge's planted score is the share of pairs that it catches, over every fault at the plain
strength. No judge here was trained on AVT.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

import arena
from arena.agreement.estimates import mean_estimate, spearman
from arena.core.tasks import map_concurrently, wait_for
from arena.core.verdicts import sign
from arena.inputs.layouts.registry import load_dataset
from arena.jobs.audit.copies import Planter
from arena.judges.runner import Runner
from arena.report.audits import with_interval
from benchmarks.rated_sets import in_bfloat16

SHARPNESS = f"python:{__file__}:sharpness"
JUDGES = [SHARPNESS, "clip:google/siglip2-base-patch16-224", "trained", "default"]


def sharpness(image):
    return float(ndimage.laplace(np.asarray(image.convert("L").resize((512, 512)), float)).var())


async def credits(judge, pairs, db):
    async with Runner(judge, db=db) as runner:
        referee = await runner.referee("image")

        async def credit(pair):
            battle = await referee.battle(pair.prompt, pair.original, pair.copy)
            return (1 + sign(battle.share - 0.5)) / 2

        return np.array(await map_concurrently(credit, pairs, 32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--judge", action="append")
    parser.add_argument("--db", type=Path, default=Path("bfloat16.duckdb"))
    args = parser.parse_args()
    planter = Planter(load_dataset(args.outputs), "image", seed=0)
    pairs = [
        pair
        for prompt in planter.prompts
        for pair in planter.pairs(prompt)
        if pair.strength == "plain" and not (pair.fault.harmless or pair.fault.rough)
    ]
    faults = np.array([pair.fault.name for pair in pairs])
    prompts = [pair.prompt.digest for pair in pairs]
    print(f"{len(pairs)} pairs on {len(set(prompts))} prompts.", flush=True)
    print("| Judge | Faults caught | Worst fault | Pairs as people |\n|---|---|---|---|")
    scores = []
    for judge in args.judge or JUDGES:
        caught = wait_for(credits(judge, pairs, args.db))
        share = mean_estimate(caught, prompts)
        worst = min((caught[faults == name].mean(), name) for name in set(faults))
        rated = arena.audit(args.outputs, judge=judge, db=args.db).judges[0]
        people = rated.overall.accuracy.pair_accuracy
        scores.append((share.value, people.value))
        cells = (
            rated.judge,
            with_interval(share),
            "{1} {0:.0%}".format(*worst),
            with_interval(people),
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    print("Rank correlation:", spearman(*zip(*scores, strict=True)))


if __name__ == "__main__":
    with in_bfloat16():
        main()
