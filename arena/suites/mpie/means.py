"""Each model's mean on each axis, with intervals that resample whole scenes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from arena.core.errors import InputError, listed
from arena.inputs.columns import text_of
from arena.inputs.names import key
from arena.suites.mpie import formulas
from arena.suites.mpie.records import AXES, read_summary
from arena.suites.mpie.sheet import Row, Sheet

ROUNDS = 2000
_SCENE_COLUMNS = ("scene", "anchor")
_FEW_SCENES = 10


@dataclass(frozen=True)
class Mean:
    """The mean of `n` images. There is no interval from one scene, or from scenes all alike.

    `partial` says that fewer were scored than MPIE-Eval asks for before it shows an axis.
    """

    score: float
    low: float | None = None
    high: float | None = None
    n: int | None = None
    partial: bool = False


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


def sheet_means(
    sheet: Sheet, *, cluster: str | None = None, by: str | None = None, seed: int = 0
) -> Means:
    """A scene is a value of `cluster`, else of a `scene` or `anchor` column, else a prompt."""
    scenes = _scenes(sheet, cluster)
    groups: dict[str, dict[str, str]] = {}
    for prompt, name in (column_values(sheet.prompts, by) if by else {}).items():
        groups.setdefault(name or "(blank)", {})[prompt] = scenes[prompt]
    count = len(set(scenes.values()))
    few = [f"With only {count} scenes the intervals are rough."] * (1 < count < _FEW_SCENES)
    return Means(
        _models(sheet, scenes, seed),
        {axis: sheet.basis[axis] for axis in AXES if axis in sheet.basis},
        samples=len(sheet.prompts),
        scenes=count,
        notes=(*sheet.notes, *few),
        categories={name: _models(sheet, groups[name], seed) for name in sorted(groups)},
        failures=sheet.failures,
        records=sheet.records(),
    )


def published_means(path: Path) -> Means:
    """A summary has no measurements, so its numbers are shown as they are."""
    summary = read_summary(path)
    models = [
        ModelMeans(
            model,
            None if (images := row["images"]) is None else int(images),
            {axis: Mean(score) for axis in AXES if (score := row.get(axis)) is not None},
        )
        for model, row in summary.models.items()
    ]
    basis = {axis: "as published" for axis in AXES if any(axis in row.axes for row in models)}
    version = "the older v3 formulas, not the paper's" if summary.v3 else formulas.PAPER
    basis |= {a: f"as published, by {version}" for a in ("anatomy", "interaction") if a in basis}
    notes = ["A summary gives no intervals and cannot be computed again; the pack's records can."]
    if summary.mesh_data_source:
        notes.append(f"Its mesh_data_source is: {summary.mesh_data_source}.")
    return Means(_ordered(models), basis, "v3" if summary.v3 else formulas.VERSION, notes=notes)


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


def _models(sheet: Sheet, scenes: Mapping[str, str], seed: int) -> list[ModelMeans]:
    """The means over the prompts in `scenes`. Each weighs the same, however many samples it has."""
    rows: dict[str, dict[str, list[Row]]] = {}
    for image, row in sheet.rows.items():
        if image.prompt in scenes:
            rows.setdefault(image.model, {}).setdefault(image.prompt, []).append(row)
    found = []
    for model, own in rows.items():
        axes = {}
        for axis in AXES:
            scored = {
                prompt: values
                for prompt, samples in own.items()
                if (values := [row[axis] for row in samples if row.get(axis) is not None])
            }
            if scored:
                means = list(map(fmean, scored.values()))
                mean = scene_mean(means, [scenes[prompt] for prompt in scored], seed)
                enough = (0.8 if len(scored) == len(own) else 0.9) * len(scenes)
                images = sum(map(len, scored.values()))
                axes[axis] = replace(mean, n=images, partial=len(scored) < enough)
        found.append(ModelMeans(model, sum(map(len, own.values())), axes))
    return _ordered(found)


def _ordered(models: list[ModelMeans]) -> list[ModelMeans]:
    return sorted(models, key=lambda row: (-row.axes.get("anatomy", Mean(-1)).score, row.model))
