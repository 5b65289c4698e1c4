"""Fit the probes of the default judge of edits, on the edits that `motion_heads` does not test.

    python -m benchmarks.edit_probes $ARENA_TEST_DATA

Each is a ridge fit over patches: 1 where a planted fault covers the patch, and 0 where only an
editor changed it. A sound result beside another's source stands for an edit that makes all anew.
"""

import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from arena.core.tasks import map_concurrently, wait_for
from arena.judges.backends.encoder import Vector
from arena.judges.scorers import probes
from arena.judges.scorers.edit import EditFeatures, _read
from arena.judges.scorers.features import ENCODER
from arena.judges.scorers.signs import SIDE
from arena.judges.spec import JudgeSpec
from arena.planted.pictures import changed
from benchmarks.motion_cases import TRAINING_FAULTS, Case, another, load, planted
from benchmarks.motion_heads import EDITORS, EDITS, RESTYLES, is_kept_out

# For each probe, the number of copies with each planted fault.
COPIES = {
    "unasked_change": {"unasked_change": 220, "anywhere": 276},
    "caption": {"caption": 80},
    "outside_damage": {"outside_damage": 120, "warp": 60},
}
FALSE_ALARMS = 0.025  # Of each probe, on sound edits that it was fitted without.
WIDTH, PATCH, RIDGE, FOLDS = 768, 16, 3000, 5


class Example(NamedTuple):
    """`change` is patches by channels. Only the patches that are `used` are fitted."""

    change: Vector
    damaged: Vector
    used: Vector
    group: int


class EveryChannel(EditFeatures):
    def probes(self) -> Vector:
        return np.eye(WIDTH, dtype=np.float32)


def fit(sound: Sequence[Case]) -> Vector:
    rng, features = np.random.default_rng(0), EveryChannel(ENCODER, JudgeSpec(), "edit")
    with closing(features.encoder):
        kept = _examples(features, sound)
        strangers = (case._replace(prompt=another(case, sound, rng).prompt) for case in sound)
        anew = _examples(features, strangers)
        columns = []
        for fault in probes.FAULTS:
            made = (planted(TRAINING_FAULTS[name], n, sound) for name, n in COPIES[fault].items())
            columns.append(_probe(fault, kept, anew, _examples(features, chain(*made))))
    return np.array(columns, np.float32).T


def _examples(features: EveryChannel, cases: Iterable[Case]) -> list[Example]:
    async def patches(picture: Image.Image) -> Vector:
        vector = await features.encoded(picture)
        return vector.reshape(-1, WIDTH)[1 + len(features.layers) :]

    async def example(case: Case) -> Example:
        (before, after), (_, unharmed) = _shown(case), _shown(case.original or case)
        damaged = _share_changed(unharmed, after, 0)
        used = (damaged > 0.5) | ((damaged == 0) & (_share_changed(before, after, 24) > 0.1))
        return Example(
            await patches(after) - await patches(before), damaged > 0.5, used, case.group
        )

    return wait_for(map_concurrently(example, list(cases), 8))


def _shown(case: Case) -> list[Image.Image]:
    """The whole picture before and after, as the judge frames it."""
    return _read(case.prompt.media, case.output.media[0])[1][:2]


def _share_changed(one: Image.Image, other: Image.Image, levels: int) -> Vector:
    patches = changed(one, other, levels).reshape(SIDE // PATCH, PATCH, -1, PATCH)
    return patches.mean(axis=(1, 3)).ravel()


def _probe(fault: str, sound: list[Example], anew: list[Example], copies: list[Example]) -> Vector:
    """Its limit comes from fits that left out each example's session."""
    groups = sorted({each.group for each in sound})
    squares, sums = np.zeros((FOLDS, WIDTH, WIDTH)), np.zeros((FOLDS, WIDTH))
    for change, damaged, used, group in (*sound, *anew, *copies):
        squares[groups.index(group) % FOLDS] += change[used].T @ change[used]
        sums[groups.index(group) % FOLDS] += change[damaged].sum(axis=0)
    square, total = squares.sum(axis=0) + RIDGE * np.eye(WIDTH), sums.sum(axis=0)
    without = np.linalg.solve(square - squares, (total - sums)[..., None])

    def answers(examples: list[Example]) -> Vector:
        found = (each.change @ without[groups.index(each.group) % FOLDS] for each in examples)
        return np.concatenate([*map(probes.strongest, found)])

    limit = np.quantile(answers(sound), 1 - FALSE_ALARMS)
    limit = max(limit, (limit + np.quantile(answers(copies), 0.05)) / 2)  # Use any room between.
    for name, examples in {"planted": copies, "sound": sound, "made anew": anew}.items():
        print(f"{fault}, left out: {np.mean(answers(examples) > limit):.1%} of those {name}")
    return np.linalg.solve(square, total) / limit


if __name__ == "__main__":
    edits = chain(*(load(Path(sys.argv[1]).resolve() / n) for n in (EDITS, EDITORS, RESTYLES)))
    np.save(probes.WEIGHTS, fit([case for case in edits if not is_kept_out(case)]))
