"""What each schedule costs, how close it comes, and whether its intervals hold. Simulated.

    python -m benchmarks.schedules calls --plot docs/images/schedules.png
    python -m benchmarks.schedules top
    python -m benchmarks.schedules coverage
    python -m benchmarks.schedules samples
    python -m benchmarks.schedules each
    python -m benchmarks.schedules replay [--db round-robin.duckdb]

Ratings and intervals come from the code that prints leaderboards. `replay` takes real judges'
results in place of simulated ones: those in ARENA_TEST_DATA, or a stored round robin.
"""

import argparse
import os
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from arena.core.evidence import Evidence
from arena.jobs.leaderboard import rank
from arena.matchmaking.interface import Goal, Stop
from arena.matchmaking.schedules import NAMES, make_schedule
from arena.storage.battles import load_evidence
from benchmarks.worlds import WORLDS, Arena, draw, plain_ratings

MODELS, PROMPTS = 16, 400
GENARENA_PARTS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4)


@dataclass(frozen=True)
class Trial:
    """One run. `board` is its leaderboard in the arena's order of models, less the mean rating."""

    calls: int
    stop: Stop
    board: pd.DataFrame

    def error(self, ratings):
        """Mean squared."""
        return float(np.mean((self.board["rating"] - ratings) ** 2))

    def covered(self, ratings):
        return float(np.mean((self.board["low"] <= ratings) & (ratings <= self.board["high"])))

    @property
    def width(self):
        return float(np.mean(self.board["high"] - self.board["rating"]))


def run(arena, name, goal, *, filled=True):
    if name == "baseline":
        goal = replace(goal, baseline=goal.seed % arena.models)
    schedule = make_schedule(name, arena.field(), goal)
    played = arena.play(schedule)
    return Trial(2 * len(played), schedule.stop, leaderboard(arena, played, filled, goal))


def board_of(arena, played, filled=True, goal=None):
    prompts, names = (np.array([f"{i:05}" for i in range(n)], object) for n in arena.present.shape)
    model, sample = (names[part] for part in np.divmod(np.arange(len(names)), arena.samples))
    prompt, a, b = played.T
    battles = {"prompt": prompts[prompt], "a": model[a], "b": model[b]}
    row, seat = np.nonzero(arena.present)
    outputs = {"prompt": prompts[row], "model": model[seat]}
    if arena.samples > 1:
        battles |= {"sample_a": sample[a], "sample_b": sample[b]}
        outputs["sample"] = sample[seat]
    evidence = Evidence(
        "simulation",
        battles=pd.DataFrame({**battles, "share": arena.share[prompt, a, b]}),
        outputs=pd.DataFrame(outputs),
        scheduled=filled,
        settings={"top": goal and goal.top},
    )
    return rank(evidence)


def leaderboard(arena, played, filled=True, goal=None):
    board = board_of(arena, played, filled, goal).to_pandas().sort_values("model")
    board[["rating", "low", "high"]] -= 1000
    return board.reset_index(drop=True)


def round_robin(arena, shares):
    prompt, a, b = arena.matches.T
    return plain_ratings(a, b, shares[prompt, a, b], arena.present.shape[1])


def genarena(arena, seed):
    """(calls, mean squared error) with each pair on its own random prompts and a win needing both
    orders. The error is from that rule's own round robin, and stretched to the scale of ours."""
    rng, (prompt, a, b) = np.random.default_rng(seed), arena.matches.T
    models = arena.present.shape[1]
    goal = round_robin(arena, arena.agreed)
    stretch = round_robin(arena, arena.share).var() / goal.var()
    pair = a * models + b
    shuffled = np.lexsort([rng.random(len(pair)), pair])
    place = np.empty(len(pair), dtype=int)
    place[shuffled] = np.arange(len(pair)) - np.searchsorted(pair[shuffled], pair[shuffled])
    for part in GENARENA_PARTS:
        errors = []
        count = max(1, round(part * len(arena.present)))
        for turn in range(4):  # Other samples of the same shuffle steady the comparison.
            size = np.bincount(pair)[pair]
            rows = (place + turn * size // 4) % size < count
            found = plain_ratings(a[rows], b[rows], arena.agreed[prompt, a, b][rows], models)
            errors.append(np.mean((found - goal) ** 2) * stretch)
        yield 2 * rows.sum(), np.mean(errors)


def compare(arenas, entries):
    """Mean (calls, squared error) of each entry, and GenArena's curve of the same."""
    results, curves = defaultdict(list), []
    for seed, arena in enumerate(arenas):
        full = round_robin(arena, arena.share)
        curves.append([*genarena(arena, seed), (2 * len(arena.matches), 0.0)])
        for label, (name, part, filled) in entries.items():
            matches = None if part is None else round(part * arena.present.sum())
            trial = run(arena, name, Goal(matches, seed=seed), filled=filled)
            results[label].append((trial.calls, trial.error(full)))
    return {label: np.mean(rows, axis=0) for label, rows in results.items()}, np.mean(curves, 0)


def saving(point, curve):
    """GenArena's calls for the same error, over ours. Its squared error is linear in 1 / calls."""
    calls, error = point
    return 1 / np.interp(error, curve[::-1, 1], 1 / curve[::-1, 0]) / calls


SAVINGS = {
    "Ring, not filled in": ("ring", None, False),
    "Ring": ("ring", None, True),
    "Adaptive, the ring's budget": ("adaptive", 1.0, True),
    "Adaptive": ("adaptive", None, True),
}


def savings_row(name, points, curve):
    cells = [f"{points[k][1] ** 0.5:.1f} ({saving(points[k], curve):.2f}x)" for k in SAVINGS]
    return [name, *cells, f"{points['Adaptive'][0]:,.0f}"]


def calls(options):
    table("World", *SAVINGS, "Adaptive's calls")
    for name, world in chosen(options):
        plotted = name == "plain" and options.plot
        seeds = (options.seeds or 25) * (4 if name == "plain" else 1)
        arenas = (draw(world, MODELS, PROMPTS, seed) for seed in range(seeds))
        points, curve = compare(arenas, SAVINGS)
        row(*savings_row(name, points, curve))
        if plotted:
            plot(options.plot, points, curve, seeds // 4)


def plot(path, points, curve, seeds):
    import matplotlib.pyplot as plt
    from matplotlib.ticker import NullFormatter, StrMethodFormatter

    entries = {("adaptive", part): ("adaptive", part, True) for part in (0.25, 0.5, 0.75)}
    entries |= {("round-robin", part): ("round-robin", part, True) for part in (1.5, 2, 3, 5)}
    entries |= {name: (name, None, True) for name in ("swiss", "knockout", "baseline")}
    more, _ = compare((draw(WORLDS["plain"], MODELS, PROMPTS, s) for s in range(seeds)), entries)
    adaptive = [more["adaptive", part] for part in (0.25, 0.5, 0.75)]
    adaptive += [points["Adaptive, the ring's budget"], points["Adaptive"]]
    lines = {
        "GenArena's default": (curve[:-1], "#c0562f"),
        "adaptive, to --budget or its own stop": (adaptive, "#1f5fa8"),
        "round-robin with --budget": ([more["round-robin", p] for p in (1.5, 2, 3, 5)], "#7aa7d6"),
    }
    figure, axes = plt.subplots(figsize=(7.5, 4.6), layout="constrained")
    for label, (line, colour) in lines.items():
        spent, error = np.transpose(line)
        axes.loglog(spent, error**0.5, "o-", color=colour, label=label, markersize=4)
    marks = {name: more[name] for name in ("swiss", "knockout", "baseline")}
    for label, (spent, error) in {
        **marks,
        "ring, not filled in": points["Ring, not filled in"],
    }.items():
        axes.plot(spent, error**0.5, "s", color="#555555", markersize=4)
        axes.annotate(label, (spent, error**0.5), (5, 2), textcoords="offset points", size=9)
    axes.set(xlabel="Judge calls", ylabel="RMS distance from the full round robin (points)")
    axes.set_title(
        f"{MODELS} models, {PROMPTS} prompts (simulated); the round robin is 96,000 calls"
    )
    for axis, ticks in ((axes.xaxis, (3e3, 6e3, 12e3, 24e3, 48e3)), (axes.yaxis, (1, 2, 4, 8, 16))):
        axis.set_ticks(ticks)
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(path, dpi=130)


def top(options):
    table("World", "Whole board, calls", "`--top 1`, calls", "Ratio", "Settled", "Settled wrongly")
    for name, world in chosen(options):
        seeds = (options.seeds or 10) * (10 if name == "plain" else 1)
        tally = Counter()
        for seed in range(seeds):
            arena = draw(world, MODELS, PROMPTS, seed)
            tally["whole"] += 2 * len(
                arena.play(make_schedule("adaptive", arena.field(), Goal(seed=seed)))
            )
            best = run(arena, "adaptive", Goal(top=1, seed=seed))
            tally["top"] += best.calls
            if best.stop.reason == "top":
                tally["settled"] += 1
                tally["wrong"] += int(best.board["rating"].idxmax() != arena.truth.argmax())
        spent = (f"{tally[key] / seeds:,.0f}" for key in ("whole", "top"))
        ratio = f"{tally['top'] / tally['whole']:.2f}"
        row(name, *spent, ratio, f"{tally['settled']} of {seeds}", tally["wrong"])


# The prompts, the goal, and the seeds: fewer where a run is slow.
STOPPING = {
    "30 prompts": (30, Goal(), 150),
    "100 prompts": (100, Goal(), 80),
    "400 prompts": (400, Goal(), 50),
    "`--budget 1000`": (400, Goal(matches=500), 80),
    "`--precision 50`": (400, Goal(precision=50), 80),
    "`--top 1`": (400, Goal(top=1), 60),
}


def coverage(options):
    stopping = {name: rule for name, rule in STOPPING.items() if options.only in name}
    table("World", *stopping)
    for name, world in chosen(options):
        cells = []
        for prompts, goal, seeds in stopping.values():
            covered = []
            for seed in range(options.first, options.first + (options.seeds or seeds)):
                arena = draw(world, MODELS, prompts, seed)
                covered.append(
                    run(arena, "adaptive", replace(goal, seed=seed)).covered(arena.truth)
                )
            cells.append(f"{np.mean(covered):.1%}")
        row(name, *cells)


def samples(options):
    """8 models and 60 prompts. A cell is the coverage, and the mean half-width in points."""
    entries = {name: (name, Goal()) for name in ("adaptive", "ring", "round-robin")}
    entries["`--precision 60`"] = "adaptive", Goal(precision=60)
    entries["`--budget 1200`"] = "adaptive", Goal(matches=600)
    table("World", "Samples", *entries)
    for label, world in chosen(options, ["plain"]):
        for count, uneven in ((1, False), (4, False), (4, True), (10, False), (10, True)):
            results = defaultdict(list)
            for seed in range(options.seeds or 120):
                arena = draw(world, 8, 60, seed, count, uneven)
                for key, (name, goal) in entries.items():
                    if name != "round-robin" or count < 10 or uneven:
                        trial = run(arena, name, replace(goal, seed=seed))
                        results[key].append((trial.covered(arena.truth), trial.width))
            cells = {key: "{:.1%} ({:.0f})".format(*np.mean(results[key], 0)) for key in results}
            row(label, f"1 to {count}" if uneven else count, *(cells.get(k, "") for k in entries))


def each(options):
    """Every schedule at 100 prompts. The scale is the slope of its ratings on the true ones."""
    table("World", "Schedule", "Calls", "Error", "Half-width", "Coverage", "Scale")
    entries = [(name, True) for name in NAMES] + [("ring", False), ("knockout", False)]
    for label, world in chosen(options, ["plain"]):
        results = defaultdict(list)
        for seed in range(options.seeds or 60):
            arena = draw(world, MODELS, 100, seed)
            truth = arena.truth
            for name, filled in entries:
                trial = run(arena, name, Goal(seed=seed), filled=filled)
                scores = trial.error(truth), trial.width, trial.covered(truth)
                slope = trial.board["rating"] @ truth, truth @ truth
                results[name, filled].append((trial.calls, *scores, *slope))
        for (name, filled), rows in results.items():
            spent, error, width, covered, product, square = np.mean(rows, axis=0)
            row(
                *(label, name if filled else f"{name}, not filled in", f"{spent:,.0f}"),
                *(f"{error**0.5:.1f}", f"{width:.1f}", f"{covered:.1%}", f"{product / square:.2f}"),
            )


def replay(options):
    """For coverage, the judged prompts are the population, and each seed draws as many from it."""
    goals = {"no goal": Goal(), "`--precision 50`": Goal(precision=50), "`--top 1`": Goal(top=1)}
    table("Judge", "Round robin's calls", *SAVINGS, "Adaptive's calls", *goals)
    seeds = options.seeds or 100
    for name, arena in {options.db.stem: stored(options.db)}.items() if options.db else viescore():
        prompts, truth = len(arena.present), round_robin(arena, arena.share)
        covered = defaultdict(list)
        for seed in range(seeds):
            rows = np.random.default_rng([seed, 1]).integers(prompts, size=max(prompts, 30))
            sample = Arena(arena.present[rows], arena.share[rows], arena.agreed[rows])
            for label, goal in goals.items():
                trial = run(sample, "adaptive", replace(goal, seed=seed))
                covered[label].append(trial.covered(truth))
        _, *savings = savings_row(name, *compare([arena] * (seeds // 4), SAVINGS))
        row(
            name,
            f"{2 * len(arena.matches):,}",
            *savings,
            *(f"{np.mean(covered[g]):.1%}" for g in goals),
        )


def viescore():
    """VIEScore's judges on ImagenHub. They score each image, and the higher score wins a match."""
    scores = pd.read_csv(Path(os.environ["ARENA_TEST_DATA"], "judge-viescore/judges.csv.gz"))
    for task, judge in product(("Text-Guided_IE", "Text-Guided_IG"), ("gpt4o", "gemini", "qwenvl")):
        own = scores[(scores["task"] == task) & (scores["judge"] == f"{judge}_0shot")]
        grid = own.pivot(index="id", columns="model", values="overall").to_numpy()
        share = 0.5 + np.sign(grid[:, :, None] - grid[:, None]) / 2
        yield f"{judge}, {task}", Arena(np.isfinite(grid), share, share)


def stored(path):
    tables = [load_evidence(path, ties=rule).battles for rule in ("margin", "both-orders")]
    prompt, prompts = pd.factorize(tables[0]["prompt"], sort=True)
    sides, models = pd.factorize(pd.concat([tables[0]["a"], tables[0]["b"]]), sort=True)
    a, b = sides.reshape(2, -1)
    present = np.zeros((len(prompts), len(models)), dtype=bool)
    present[prompt, a] = present[prompt, b] = True
    shares = np.full((2, *present.shape, len(models)), np.nan)
    for grid, battles in zip(shares, tables, strict=True):
        grid[prompt, a, b], grid[prompt, b, a] = battles["share"], 1 - battles["share"]
    arena = Arena(present, *shares)
    if len(arena.matches) != len(prompt):
        raise SystemExit(f"{path} is not a full round robin. Run --schedule round-robin on it.")
    return arena


def chosen(options, default=WORLDS):
    return [(name, WORLDS[name]) for name in options.world or default]


def table(*header):
    row(*header)
    row(*["---"] * len(header))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parts = {part.__name__: part for part in (calls, top, coverage, samples, each, replay)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first", type=int, default=0, help="for coverage: the first seed")
    parser.add_argument("--only", default="", help="for coverage: a part of a column's name")
    parser.add_argument("--world", choices=WORLDS, action="append", help="these alone")
    parser.add_argument("--plot", type=Path, help="for calls: the PNG to write")
    parser.add_argument("--db", type=Path, help="for replay: a stored round robin")
    options = parser.parse_args()
    parts[options.part](options)
    print(f"{time.process_time():.0f} CPU s")


if __name__ == "__main__":
    main()
