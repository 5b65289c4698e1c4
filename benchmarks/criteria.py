"""What criteria cost on a real vLLM server, how good --dry-run's tokens are there, and how each
criterion agrees with AGIQA's separate ratings of quality and alignment.

    python -m benchmarks.criteria URL AGIQA_FOLDER --pid PID

The server must be fresh. Every row of the cost table gets images that it has not seen. Cost is the
CPU time of the server whose --pid is given, and the prompt tokens that its cache did not hold.
"""

import argparse
import random
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from arena.core.content import Dataset, Output, Prompt
from arena.core.media_files import media_from_file
from arena.core.tasks import map_concurrently, together, wait_for
from arena.judges.runner import Runner
from arena.judges.spec import JudgeSpec
from benchmarks.real_server import counters

# Which of prompt, soundness, craft and the overall verdict each row asks.
ASKED = {
    "one criterion": slice(1),
    "three criteria": slice(3),
    "the overall verdict": slice(3, 4),
    "overall and three criteria": slice(4),
}


def sample(folder: Path, rows: list[dict], models: int, rng: random.Random) -> Dataset:
    outputs = {}
    for row in rows:
        for file in rng.sample(sorted(folder.glob(f"outputs/*/{row['id']}.jpg")), models):
            model = file.parent.name
            outputs[row["id"], model, ""] = Output((media_from_file(file),), model)
    prompts = tuple(Prompt((row["prompt"],), row["id"]) for row in rows)
    return Dataset(prompts, tuple(sorted({key[1] for key in outputs})), outputs)


def matches(dataset: Dataset) -> list[tuple[Prompt, Output, Output]]:
    return [
        (prompt, *pair)
        for prompt in dataset.prompts
        for pair in combinations([o for k, o in dataset.outputs.items() if k[0] == prompt.id], 2)
    ]


async def play(url: str, dataset: Dataset, asked: slice, **options):
    """Each referee's shares, and the true and the estimated usage."""
    spec = JudgeSpec.of(url, criteria=True, timeout=3600, concurrency=8, **options)
    async with Runner(spec) as runner:
        referees = (await runner.referees("image"))[asked]
        battles = await map_concurrently(
            lambda match: together(r.battle(*match) for r in referees), matches(dataset), 4
        )
        estimates = [await r.estimate(dataset, runner.calls // len(referees)) for r in referees]
    shares = {r.judge.rubric: [b[n].share for b in battles] for n, r in enumerate(referees)}
    return shares, runner.usage.prompt_tokens, sum(each.usage.prompt_tokens for each in estimates)


def agreement(dataset: Dataset, shares: dict[str, list[float]], people: pd.DataFrame) -> None:
    """With a 95% interval from resampling prompts."""
    played = matches(dataset)
    prompts = pd.Series([prompt.id for prompt, _, _ in played])
    for name, own in shares.items():
        cells = []
        for column in ("quality", "alignment"):
            rated = people[column]
            gaps = np.array([rated[p.id, a.model] - rated[p.id, b.model] for p, a, b in played])
            right = pd.Series((np.array(own) > 0.5) == (gaps > 0)).groupby(prompts).mean()
            draws = np.random.default_rng(0).choice(right, (2000, len(right))).mean(axis=1)
            low, high = np.quantile(draws, [0.025, 0.975])
            cells.append(f"{column} {right.mean():.0%} ({low:.0%} to {high:.0%})")
        print(f"{name}: {', '.join(cells)}, on {len(played)} pairs", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pid", type=int, required=True, help="The server's process.")
    parser.add_argument("--prompts", type=int, default=20, help="For agreement, 5 images each.")
    options = parser.parse_args()
    url, folder, rng = options.url, options.folder, random.Random(0)
    rows = pd.read_json(folder / "prompts.jsonl", lines=True).to_dict("records")
    rng.shuffle(rows)

    wait_for(play(url, sample(folder, [rows.pop()], 2, rng), slice(4), protocol="pairwise"))
    for name, asked in ASKED.items():
        dataset, before = sample(folder, [rows.pop()], 4, rng), counters(url, options.pid)
        _, tokens, estimated = wait_for(
            play(url, dataset, asked, protocol="pairwise", rubric="image")
        )
        used = counters(url, options.pid) - before
        print(
            f"{name}: {used['cpu']:.1f} CPU s, {tokens:,} prompt tokens (estimated {estimated:,}), "
            f"{used['prefix_cache_queries'] - used['prefix_cache_hits']:,.0f} not cached",
            flush=True,
        )
    dataset = sample(folder, rows[: options.prompts], 5, rng)
    people = pd.read_csv(folder / "human.csv").set_index(["id", "model"])
    agreement(dataset, wait_for(play(url, dataset, slice(4)))[0], people)


if __name__ == "__main__":
    main()
