"""Rebuild the default judge of images. `image_tests` and `judge_agreement` measure it.

    python -m benchmarks.image_head $ARENA_TEST_DATA [--cache FOLDER] [--out FILE]

It is the head of `--judge trained`, less a detector for each fault. The detectors learn from
damaged copies of TIFA's and AGIQA's pictures. The cache keeps the features for a later run.
"""

import argparse
import dbm.dumb
import io
import shelve
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from scipy.optimize import minimize
from scipy.special import expit

from arena.core.content import Output, Prompt
from arena.core.media_files import media_from_bytes, media_from_file
from arena.core.tasks import map_concurrently, wait_for
from arena.judges.scorers import grain
from arena.judges.scorers.features import ENCODER, FOR_TASK
from arena.judges.scorers.head import SHIPPED, FaultDetector, load_head, save_head
from arena.judges.scorers.image import ImageFeatures
from arena.judges.scorers.long_text import WholePromptFeatures
from arena.judges.spec import JudgeSpec
from arena.planted.faults import FAULTS
from benchmarks import image_faults as faults
from benchmarks.rated_sets import SETS, in_bfloat16, kept_out, rated

CACHE = Path("image-features")
EMBEDDING, SPREAD, GRAIN = np.r_[2:770], np.r_[2306:3842], np.r_[3842:3939]
COSINE, CAPTION, WIDTH = 0, 3939, 3942
ENCODED_COPIES = {"warp": 400, "oversaturation": 200, "harmless": 100}
GRAIN_COPIES = {"blur": 250, "noise": 250, "blocks": 300, "noisy_blur": 100}


class CachedFeatures(ImageFeatures):
    """The encoder has its database, and what is found in the pixels goes on a shelf."""

    def __init__(self, folder):
        super().__init__(ENCODER, JudgeSpec(db=folder / "bfloat16.duckdb"), "image")
        self.folder, self._lock = folder, threading.Lock()
        self.shelf = shelve.Shelf(dbm.dumb.open(str(folder / "pixels")))  # noqa: SIM115

    def look(self, media):
        with self._lock:
            if media.digest not in self.shelf:
                self.shelf[media.digest] = super().look(media)
            return self.shelf[media.digest]

    def table(self, prompts, pictures, kind=ImageFeatures):
        """A row for each picture, which is a file's path or an image."""

        async def row(item):
            prompt, picture = item
            if isinstance(picture, str):
                media = media_from_file(picture)
            else:
                picture.save(file := io.BytesIO(), "BMP")
                media = media_from_bytes(file.getvalue())
            return await kind.of(self, "The head", Prompt((prompt,)), Output((media,)))

        items = list(zip(prompts, pictures, strict=True))
        return np.array(wait_for(map_concurrently(row, items, 128)))


@contextmanager
def cached_features(folder):
    folder.mkdir(exist_ok=True)
    features = CachedFeatures(folder)
    with in_bfloat16(), closing(features.encoder), features.shelf:
        yield features


def opened(file):
    return Image.open(file).convert("RGB")


def training_copies(features, name, count, sound):
    """The features of damaged copies, and the row of `sound` that each was made from."""
    if not (path := features.folder / f"{name}-{count}.npz").exists():
        made = {}
        for number in range(count):
            rng = np.random.default_rng([number, *name.encode()])
            row = sound.index[rng.integers(len(sound))]
            if copy := faults.for_training(getattr(faults, name), opened(sound.file[row]), rng):
                made[number] = row, copy
        rows, copies = zip(*made.values(), strict=True)
        table = np.zeros((len(copies), WIDTH), np.float32)
        table[:, GRAIN] = [grain.statistics(copy) for copy in copies]
        if name in ENCODED_COPIES:
            prompts = sound.prompt[list(rows)]
            table[:, : GRAIN[0]] = features.table(prompts, copies, WholePromptFeatures)
        np.savez(path, table=table, rows=rows)
    with np.load(path) as stored:
        return stored["table"], stored["rows"]


class Recipe(NamedTuple):
    """A detector learns `copies` from some `columns`, with a ridge `penalty`.

    It is silent on all but `alarms` of the sound pictures, and a typical copy loses `cost`.
    """

    fault: str
    copies: tuple[str, ...]
    columns: np.ndarray
    penalty: float
    alarms: float
    cost: float


BY_DETAIL, BY_LOOK = GRAIN[:-15], np.r_[EMBEDDING, SPREAD]
# Vivid colours and odd shapes are often meant, so those two cost less.
RECIPES = (
    Recipe("blur", ("blur",), BY_DETAIL, 0.003, alarms=0.01, cost=6),
    Recipe("blur", ("noisy_blur",), BY_DETAIL, 0.003, alarms=0.002, cost=6),
    Recipe("noise", ("noise", "noisy_blur"), BY_DETAIL, 0.003, alarms=0.005, cost=6),
    Recipe("blocks", ("blocks",), BY_DETAIL, 0.003, alarms=0.003, cost=6),
    Recipe("oversaturation", ("oversaturation",), np.r_[BY_LOOK, GRAIN[-15:]], 0.05, 0.01, 2.5),
    Recipe("warp", ("warp",), BY_LOOK, 0.1, alarms=0.003, cost=3),
)
CAPTION_COST, ASKED_WORDS_WEIGHT, LONG_PROMPT_WEIGHT = 15, 2, 30


def logistic(table, damaged, penalty):
    """Weights and a bias, with both classes weighing the same."""
    mean, spread = table.mean(axis=0), table.std(axis=0) + 1e-6
    table = (table - mean) / spread
    sign, weight = np.where(damaged, 1, -1), 1 / np.where(damaged, damaged.sum(), (~damaged).sum())

    def loss(fit):
        margin = sign * (table @ np.float32(fit[1:]) + fit[0])
        pull = -weight * sign * expit(-margin)
        gradient = np.r_[pull.sum(), np.float32(pull) @ table + penalty * fit[1:]]
        return weight @ np.logaddexp(0, -margin) + penalty * fit[1:] @ fit[1:] / 2, gradient

    start = np.zeros(table.shape[1] + 1)
    fit = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-5}).x
    return fit[1:] / spread, fit[0] - fit[1:] @ (mean / spread)


def detector(fault, columns, weights, bias):
    row = np.zeros(WIDTH)
    row[columns] = weights
    short = tuple(float(f"{each:.5g}") or 0 for each in row)
    return FaultDetector(fault, round(float(bias), 4), short, FAULTS["image"][fault].unless)


def learnt(recipe, examples):
    """The threshold and the scale come from prompts that a fit has not seen."""
    examples = examples[examples.kind.isin(["sound", "harmless", *recipe.copies])]
    table = np.stack(examples.features)[:, recipe.columns]
    damaged, fold = examples.kind.isin(recipe.copies).to_numpy(), pd.factorize(examples.id)[0] % 4
    fits, unseen = [], np.zeros(len(table))
    for part in (fold == number for number in range(4)):
        weights, bias = logistic(table[~part], damaged[~part], recipe.penalty)
        unseen[part] = table[part] @ weights + bias
        fits.append(np.r_[weights, bias])
    threshold = np.quantile(unseen[~damaged], 1 - recipe.alarms)
    gain = recipe.cost / (np.median(unseen[damaged]) - threshold)
    fit = np.mean(fits, axis=0)
    return detector(recipe.fault, recipe.columns, gain * fit[:-1], gain * (fit[-1] - threshold))


def fitted(examples):
    detectors = (
        *(learnt(recipe, examples) for recipe in RECIPES),
        # The sign already allows for the words that a prompt asks for.
        replace(detector("caption", CAPTION, CAPTION_COST, 0), unless=""),
    )
    head = ratings_head()
    return replace(
        head,
        faults=tuple(dict.fromkeys(each.fault for each in detectors)),
        weights=(*head.weights[:-2], ASKED_WORDS_WEIGHT, LONG_PROMPT_WEIGHT),
        detectors=detectors,
    )


def ratings_head():
    """That of `--judge trained`, on the wider features."""
    head = load_head(SHIPPED / "trained.json")
    unread = [0] * (WIDTH - len(head.weights))
    return replace(head, features=FOR_TASK["image"], weights=(*head.weights, *unread))


def training_examples(features, data):
    """Sound pictures and their copies, each with its prompt's `id`, its `kind` and `features`."""
    rows = pd.concat([rated(data / name) for name in SETS], ignore_index=True)
    # TIFA's raters did not look at quality.
    sound = rows[~kept_out(rows) & ((rows.set == "tifa-t2i") | (rows["mean"] > 2.7))]
    parts = [sound.assign(kind="sound", features=list(features.table(sound.prompt, sound.file)))]
    for name, count in (ENCODED_COPIES | GRAIN_COPIES).items():
        table, originals = training_copies(features, name, count, sound)
        parts.append(sound.loc[originals].assign(kind=name, features=list(table)))
    return pd.concat(parts, ignore_index=True)


def scores_of(head, table, prompts):
    # As arrays, or each row would convert every list of weights again.
    detectors = [replace(each, weights=np.array(each.weights)) for each in head.detectors]
    head = replace(head, weights=np.array(head.weights), detectors=detectors)
    return np.array([head.score(*each) for each in zip(table, prompts, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--out", type=Path, default=SHIPPED / "image.json")
    args = parser.parse_args()
    with cached_features(args.cache) as features:
        head = fitted(training_examples(features, args.data))
    args.out.unlink(missing_ok=True)  # arena replaces only what it wrote on this machine.
    save_head(head, args.out)


if __name__ == "__main__":
    main()
