"""Each model's mean on each axis, with intervals that resample whole scenes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from arena.core.errors import InputError, listed
from arena.inputs.names import key
from arena.inputs.values import text_of
from arena.suites.command import TextTable
from arena.suites.mpie import formulas
from arena.suites.mpie.records import AXES
from arena.suites.mpie.sheet import Row, Sheet

ROUNDS = 2000
_SCENE_COLUMNS = ("scene", "anchor")
_FEW_SCENES = 10
_HEADINGS = ("Count", "ID", "Anatomy", "Interact", "Instruct", "Quality")  # Within 80 columns.
_WAYS = {
    "count": "--judge VLM",
    "identity": "--faces",
    "instruction": "--judge VLM",
    "quality": "--judge trained",
}

ByModel = dict[str, dict[str, list[float]]]  # The scores of each model's samples, by prompt.


@dataclass(frozen=True)
class Mean:
    """The mean of `n` images. There is no interval from one scene, or from scenes all alike.

    `partial` says that some prompts are not in it.
    """

    score: float
    low: float | None = None
    high: float | None = None
    n: int | None = None
    partial: bool = False

    def __str__(self) -> str:
        score = f"*{self.score:.3f}" if self.partial else f"{self.score:.3f}"
        if self.low is None or self.high is None:
            return score
        low, high = (f"{bound:.2f}".removeprefix("0") for bound in (self.low, self.high))
        return f"{score}\n{low}-{high}"


@dataclass(frozen=True)
class ModelMeans:
    model: str
    images: int | None
    axes: Mapping[str, Mean]


@dataclass(frozen=True)
class Means:
    """Each model's mean on each of MPIE-Eval's axes, in the order of Anatomy, best first.

    samples: the prompts, as MPIE-Bench calls them. It and `scenes` are None for a published table.
    records: each image's scores and measurements. `failures` names the images that lack one.
    """

    models: Sequence[ModelMeans]
    basis: Mapping[str, str]
    version: str = formulas.VERSION
    samples: int | None = None
    scenes: int | None = None
    notes: Sequence[str] = ()
    categories: Mapping[str, Sequence[ModelMeans]] = field(default_factory=dict)
    by: str | None = None
    failures: Sequence[str] = ()
    records: Sequence[Row] = field(default=(), repr=False)

    def to_pandas(self) -> pd.DataFrame:
        """A row for each model and axis."""
        return pd.DataFrame(
            {"model": row.model, "axis": axis, **asdict(mean)}
            for row in self.models
            for axis, mean in row.axes.items()
        )

    def to_dict(self) -> dict[str, Any]:
        def flat(rows: Sequence[ModelMeans]) -> list[dict[str, Any]]:
            return [
                {"model": row.model, "images": row.images, **dict.fromkeys(AXES)}
                | {axis: asdict(mean) for axis, mean in row.axes.items()}
                for row in rows
            ]

        categories = {name: flat(rows) for name, rows in self.categories.items()}
        return {**vars(self), "models": flat(self.models), "categories": categories}

    @property
    def fault(self) -> str | None:
        if not self.failures:
            return None
        causes = listed(self.failures, 10, "\n  ")
        return f"{len(self.failures):,} failed and have no score; run again to retry:\n  {causes}"

    def printout(self) -> list[str | TextTable]:
        blocks: list[str | TextTable] = [_table(self.models)]
        if self.basis and self.scenes and self.scenes > 1:
            blocks.append(
                f"{self.samples:,} prompts in {self.scenes:,} scenes. Under each mean is its 95% "
                f"interval, from resampling scenes {ROUNDS:,} times. Higher is better."
            )
        if any(mean.partial for row in self.models for mean in row.axes.values()):
            blocks.append("* Scored on only part of the prompts; --json has the counts.")
        for basis in dict.fromkeys(self.basis.values()):
            axes = [axis.capitalize() for axis in AXES if self.basis.get(axis) == basis]
            blocks.append(f"{', '.join(axes)}: {basis}.")
        ways = [f"{a.capitalize()} ({way})" for a, way in _WAYS.items() if a not in self.basis]
        if ways:
            blocks.append(f"Not scored: {', '.join(ways)}.")
        for name, models in self.categories.items():
            if models:
                blocks += ["", f"{self.by}: {name}", _table(models)]
        return blocks


def _table(models: Sequence[ModelMeans]) -> TextTable:
    rows = []
    for row in models:
        images = "" if row.images is None else f"{row.images:,}"
        rows.append([row.model, images, *(str(row.axes.get(axis, "-")) for axis in AXES)])
    return TextTable(["Model", "Images", *_HEADINGS], rows)


def sheet_means(
    sheet: Sheet, cluster: str | None = None, by: str | None = None, seed: int = 0
) -> Means:
    """A scene is a value of `cluster`, else of a `scene` or `anchor` column, else a prompt."""
    scenes = _scenes(sheet, cluster)
    groups: dict[str, dict[str, str]] = {}
    for prompt, name in (column_values(sheet.prompts, by) if by else {}).items():
        groups.setdefault(name or "(blank)", {})[prompt] = scenes[prompt]
    count = len(set(scenes.values()))
    notes = list(sheet.notes)
    if unmade := Counter(key.model for key, row in sheet.rows.items() if _is_unmade(row)):
        counts = listed([f"{number:,} of {model}" for model, number in unmade.items()])
        notes.append(
            f"Missing or damaged images count as 0, and as the lowest Quality seen: {counts}."
        )
    if sheet.basis and 1 < count < _FEW_SCENES:
        notes.append(f"With only {count} scenes the intervals are rough.")
    scores = {axis: _with_losses(sheet, axis) for axis in AXES}
    return Means(
        _models(sheet, scores, scenes, seed),
        {axis: sheet.basis[axis] for axis in AXES if axis in sheet.basis},
        samples=len(sheet.prompts),
        scenes=count,
        notes=notes,
        categories={name: _models(sheet, scores, groups[name], seed) for name in sorted(groups)},
        by=by,
        failures=sheet.failures,
        records=sheet.records(),
    )


def scene_mean(scores: Sequence[float], scenes: Sequence[str], seed: int = 0) -> Mean:
    """A percentile bootstrap, at percentiles moved out to make up for its narrowness on few scenes.

    That is the expanded percentile interval, which takes Student's t in place of the normal.
    """
    _, scene = np.unique(scenes, return_inverse=True)
    sums, sizes = np.bincount(scene, scores), np.bincount(scene)
    score, count = float(sums.sum() / sizes.sum()), len(sums)
    if np.ptp(sums / sizes) < 1e-12:
        return Mean(score, n=len(scores))
    rng = np.random.default_rng(seed)
    draws = (rng.integers(count, size=(ROUNDS // 20, count)) for _ in range(20))
    means = np.concatenate([sums[drawn].sum(1) / sizes[drawn].sum(1) for drawn in draws])
    tail = special.ndtr(np.sqrt(count / (count - 1)) * special.stdtrit(count - 1, 0.025))
    low, high = np.quantile(means, [tail, 1 - tail]).tolist()
    return Mean(score, low, high, len(scores))


def column_values(prompts: Mapping[str, Mapping[str, Any]], name: str) -> dict[str, str]:
    """Each sample's value in the column of this name, whatever its case."""
    columns = list(dict.fromkeys(column for row in prompts.values() for column in row))
    found = next((column for column in columns if key(column) == key(name)), None)
    if found is None:
        raise InputError(
            f"The prompts have no column {name!r}. They have: {listed(columns, 30) or 'none'}."
        )
    return {prompt: text_of(row.get(found)) for prompt, row in prompts.items()}


def scene_column(prompts: Mapping[str, Mapping[str, Any]]) -> str | None:
    known = {key(column): column for row in prompts.values() for column in row}
    return next((known[name] for name in _SCENE_COLUMNS if name in known), None)


def _scenes(sheet: Sheet, cluster: str | None) -> dict[str, str]:
    column = cluster or scene_column(sheet.prompts)
    given = column_values(sheet.prompts, column) if column else {}
    return {
        id_: f"scene {given[id_]}" if given.get(id_) else f"prompt {sheet.contents.get(id_, id_)}"
        for id_ in sheet.prompts
    }


def _is_unmade(row: Row) -> bool:
    return bool(row.get("missing") or row.get("damaged"))


def _with_losses(sheet: Sheet, axis: str) -> ByModel:
    """An image that was not made gets the worst score, so no model gains by leaving one out."""
    scores = sheet.scores(axis)
    worst = min(scores.values(), default=0.0) if axis == "quality" else 0.0
    scored = {image.prompt for image in scores}
    found: ByModel = {}
    for image, row in sheet.rows.items():
        if image in scores or (_is_unmade(row) and image.prompt in scored):
            samples = found.setdefault(image.model, {}).setdefault(image.prompt, [])
            samples.append(scores.get(image, worst))
    return found


def _models(
    sheet: Sheet, scores: Mapping[str, ByModel], scenes: Mapping[str, str], seed: int
) -> list[ModelMeans]:
    """The means over the prompts in `scenes`. Each weighs the same, however many samples it has."""
    images: Counter[str] = Counter()
    for image, row in sheet.rows.items():
        if image.prompt in scenes:
            images[image.model] += not _is_unmade(row)
    found = []
    for model, count in images.items():
        axes = {}
        for axis in AXES:
            own = scores[axis].get(model, {})
            if prompts := [prompt for prompt in own if prompt in scenes]:
                means = [fmean(own[prompt]) for prompt in prompts]
                mean = scene_mean(means, [scenes[prompt] for prompt in prompts], seed)
                samples = sum(len(own[prompt]) for prompt in prompts)
                axes[axis] = replace(mean, n=samples, partial=len(prompts) < len(scenes))
        found.append(ModelMeans(model, count, axes))
    return ordered(found)


def ordered(models: list[ModelMeans]) -> list[ModelMeans]:
    return sorted(models, key=lambda row: (-row.axes.get("anatomy", Mean(-1)).score, row.model))
