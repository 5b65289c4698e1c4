"""The gate over a training run, and what `--same-seed` saves. Simulated.

    python -m benchmarks.training_run gate [--trainings 100] [--schedule adaptive]
    python -m benchmarks.training_run seeds

The worlds are those of `worlds.py`. Each checkpoint is judged against the same outputs of the base.
"""

import argparse
from dataclasses import replace

import numpy as np

from arena.matchmaking.interface import Goal
from arena.matchmaking.schedules import make_schedule
from arena.ranking.baseline import check_baseline
from benchmarks.schedules import board_of, row, table
from benchmarks.worlds import Arena, World

BASE, CHECKPOINT = "00000", "00001"


def judged(rng, base, checkpoint):
    """From the quality of each one's outputs, prompts by seeds."""
    quality, world = np.hstack([base, checkpoint]), World()
    gap = quality[:, :, None] - quality[:, None]
    forward = world.log_odds(gap, rng.normal(size=gap.shape))
    share = world.share(forward, forward.swapaxes(1, 2))
    return Arena(np.ones(quality.shape, dtype=bool), share, share, samples=base.shape[1])


def board_after(rng, base, loss, schedule):
    arena = judged(rng, base, rng.normal(size=base.shape) - loss)
    goal = Goal(seed=int(rng.integers(1 << 30)))
    return board_of(arena, arena.play(make_schedule(schedule, arena.field(), goal)))


def alarms(trainings, schedule="ring", prompts=100, checks=(20, 1)):
    """The share of trainings with a false alarm in 20 checkpoints, for each of `checks`."""
    seen = []
    for rng in map(np.random.default_rng, range(trainings)):
        base = rng.normal(size=(prompts, 1))
        boards = [board_after(rng, base, 0.0, schedule) for _ in range(20)]
        gates = ([check_baseline(b, BASE, [], None, count) for b in boards] for count in checks)
        seen.append([any(gate.worse for gate in each) for each in gates])
    return np.mean(seen, axis=0)


def gate(options):
    held, unheld = alarms(options.trainings, options.schedule)
    print(f"Trainings with a false alarm: {held:.1%}; with --checks 1: {unheld:.1%}\n")
    table("Prompts", "Loss, points", "Caught", "With `--checks 1`", "Passes `--tolerance 60`")
    rng = np.random.default_rng(1)
    for prompts, loss in ((100, 0), (100, 0.3), (100, 0.6), (400, 0), (400, 0.3)):
        results = []
        for _ in range(options.trainings):
            board = board_after(rng, rng.normal(size=(prompts, 1)), loss, options.schedule)
            caught = [bool(check_baseline(board, BASE, [], None, n).worse) for n in (20, 1)]
            passed = check_baseline(board, BASE, [], 60).passed
            results.append([board.head_to_head(BASE, CHECKPOINT).gap, *caught, passed])
        points, *shares = np.mean(results, axis=0)
        row(prompts, f"{points:.0f}", *(f"{share:.0%}" for share in shares))


def seeds(options):
    """Certainty is the gap over its standard error, and calls go with its square."""
    table("Luck that the seed decides", "Seeds judged of 4", "Calls for the same certainty")
    rng = np.random.default_rng(0)
    for shared in (0.0, 0.5, 0.9):
        for layers in (1, 4):
            gaps = []
            for trial in range(options.trainings):
                luck = np.sqrt(shared) * rng.normal(size=(100, 4))
                base, new = luck + np.sqrt(1 - shared) * rng.normal(size=(2, 100, 4))
                arena = judged(rng, base, new + 0.3)
                field = arena.field()
                paired = replace(field, seed=np.tile(np.arange(4), 200))
                for each in (field, paired):
                    schedule = make_schedule("ring", each, Goal(100 * layers, seed=trial))
                    found = board_of(arena, arena.play(schedule)).head_to_head(CHECKPOINT, BASE)
                    gaps.append([found.gap, found.high - found.gap])
            gap, half = np.reshape(gaps, (-1, 2, 2)).mean(axis=0).T
            random, same = gap / half
            row(f"{shared:.0%}", layers, f"{(random / same) ** 2:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["gate", "seeds"])
    parser.add_argument("--trainings", type=int, default=100)
    parser.add_argument("--schedule", default="adaptive")
    options = parser.parse_args()
    {"gate": gate, "seeds": seeds}[options.part](options)


if __name__ == "__main__":
    main()
