"""Covariates that the fit holds equal, as in LMArena's style control."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from arena.core.errors import InputError
from arena.ranking.battles import Battles
from arena.ranking.cells import column_named, numbers
from arena.ranking.design import Design, Floats, laplacian
from arena.ranking.fit import POINTS, Fit
from arena.ranking.intervals import t_quantile
from arena.ranking.results import Effect, rounded

_SIDES = (("a", "b"), ("left", "right"), ("winner", "loser"))
_TEXTS = ("response", "answer", "completion")  # A vote log's columns that have a length.
_TWICE = (2 - 1) / (2 + 1)  # The covariate where a has twice b's amount.


def covariates(battles: Battles, names: Sequence[str]) -> tuple[Floats, list[str], list[str]]:
    """(a - b) / (a + b) for each control that can be fitted, those controls, and any notes."""
    columns, kept, notes = [], [], []
    for name in dict.fromkeys(names):
        a, b = _amounts(battles, name)
        if blank := np.count_nonzero(~np.isfinite(a - b)):
            raise InputError(
                f"{battles.evidence.name}: the control {name!r} is not a number in {blank:,} of "
                f"{len(a):,} battles. Fill it in, or remove those rows."
            )
        if _set_by_the_model(battles.design, a - b):
            notes.append(
                f"Not controlled for {name}: it does not vary apart from the model, so its effect "
                "cannot be told from the models' own."
            )
            continue
        columns.append((a - b) / np.maximum(np.abs(a) + np.abs(b), 1e-300))
        kept.append(name)
    return np.array(columns).reshape(len(kept), len(battles)).T, kept, notes


def effects(fit: Fit, names: Sequence[str]) -> tuple[Effect, ...]:
    halves = t_quantile(fit.dof.max()) * fit.effect_errors
    scale = POINTS * _TWICE
    found = []
    for name, effect, half in zip(names, fit.effects, halves, strict=True):
        low, high = rounded(scale * (effect - half)), rounded(scale * (effect + half))
        found.append(Effect(name, rounded(scale * effect), low, high))
    return tuple(found)


def _amounts(battles: Battles, name: str) -> tuple[Floats, Floats]:
    """The control's value for a and for b, from a table of outputs or from two columns of votes."""
    for table in (battles.evidence.outputs, battles.evidence.scores):
        if table is not None and (column := column_named(table, name)) is not None:
            amounts = battles.by_output(table, numbers(table[column]))
            a, b = (amounts.reindex(keys).to_numpy(float) for keys in battles.outputs)
            return a, b
    if both := _both_sides(battles, name):
        return numbers(both[0]), numbers(both[1])
    for text in _TEXTS if name == "length" else ():
        if both := _both_sides(battles, text):
            a, b = (side.fillna("").astype(str).str.len().to_numpy(float) for side in both)
            return a, b
    raise InputError(
        f"{battles.evidence.name} has nothing called {name!r} to control for. A database offers "
        f"length, resolution and images; a vote log needs the columns {name}_a and {name}_b."
    )


def _both_sides(battles: Battles, name: str) -> "tuple[pd.Series, pd.Series] | None":
    for sides in _SIDES:
        for pattern in ("{name}_{side}", "{side}_{name}"):
            a, b = (battles.own_column(pattern.format(name=name, side=side)) for side in sides)
            if a is not None and b is not None:
                return a, b
    return None


def _set_by_the_model(design: Design, gaps: Floats) -> bool:
    """Whether one amount for each model explains every gap."""
    links = laplacian(design.met)
    amounts = np.linalg.lstsq(links, design.by_model(design.weight * gaps), rcond=1e-10)[0]
    rest = gaps - (amounts[design.a] - amounts[design.b])
    return bool(rest @ rest <= 1e-9 * (gaps @ gaps))
