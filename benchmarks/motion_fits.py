"""Fitting the default heads of edits and of video. `motion_heads` runs this."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.stats import rankdata, zscore

from arena.agreement.learning import graded
from arena.core.content import Task
from arena.judges.scorers.edit import EditFeatures
from arena.judges.scorers.features import ENCODER, FOR_TASK
from arena.judges.scorers.head import FaultDetector, Head, short_hash
from arena.judges.scorers.video import VideoFeatures
from arena.planted.faults import FAULTS
from arena.ranking.design import Floats
from benchmarks.motion_cases import Case, Reader

# In log-odds: what a plain sign costs.
COSTS: dict[Task, dict[str, float]] = {
    "video": dict.fromkeys(VideoFeatures.signs, 6),
    "edit": {
        "source_returned": 24, "wrong_prompt": 24, "blur": 8, "noise": 12, "wrong_change": 12,
        "recoloured": 6, "turned": 12, "unasked_change": 12, "caption": 12, "outside_damage": 12,
        "blocks": 8,
    },
}  # fmt: skip
NAMED = (*EditFeatures.measures, *EditFeatures.signs)
TIE_MARGIN = 3.5  # Times the widest gap between sound editors, so that a faint sign ties too.
ASKED_FOR = {
    "blur": r"blur|focus|bokeh|depth.of.field|smooth|denois|\bfog|\bmist"
    r"|painting|watercolo|cartoon",
    "recoloured": r"colou?r|black.and.white|gr[ae]yscale|monochrom|sepia|tint|hue\b|\btone|filter"
    r"|style|vintage|warm|cool|satura|lighting|night|sunset|autumn|winter|invert|negative",
    "blocks": r"pixel|mosaic|censor|anonym|\b\d+.bit|jpeg|compress|glitch|voxel|minecraft|lego\b"
    r"|\btile|checker|\bgrid|plaid",
    "turned": r"flip|mirror|rotat|upside|sideways|revers|opposite",
}


def pairs_of(cases: Sequence[Case]) -> Any:
    """The places of the two outputs of each pair on one prompt."""
    every = combinations(range(len(cases)), 2)
    return np.array([(a, b) for a, b in every if cases[a].prompt is cases[b].prompt]).T


def video_head(reader: Reader, rated: Sequence[Case]) -> Head:
    """Three weights, none of which may count against its measure, and a cost for each sign."""
    table, (a, b) = reader.table(rated), pairs_of(rated)
    columns = [VideoFeatures.measures.index(name) for name in ("fit", "steadiness", "motion")]
    ratings = np.array([case.rating for case in rated])
    gaps, target = (table[a] - table[b])[:, columns], graded(ratings[a] - ratings[b])
    units = np.sqrt(np.mean(gaps**2, axis=0))

    def loss(weights: Floats) -> float:
        odds = gaps @ (weights / units)
        return float(
            len(rated) * np.mean(np.logaddexp(0, odds) - target * odds) + weights @ weights
        )

    weights = np.zeros(table.shape[1])
    weights[columns] = minimize(loss, np.zeros(3), bounds=[(0, None)] * 3).x / units
    return _head("video", VideoFeatures, rated, table, weights)


def edit_head(reader: Reader, rated: Sequence[Case]) -> Head:
    """A ridge fit to the ranks of the ratings, and a cost for each sign."""
    table = reader.table(rated)
    worth = np.zeros(table.shape[1])
    worth[_columns("fit", "gain", "likeness", "area")] = 0.2
    worth[len(NAMED) :] = 0.7 / np.sqrt(len(worth) - len(NAMED))
    units = worth / (table.std(axis=0) + 1e-9)
    scaled, ranks = (table - table.mean(axis=0)) * units, rankdata([c.rating for c in rated])
    mix = np.linalg.solve(scaled @ scaled.T + np.eye(len(rated)), zscore(ranks))
    return _head("edit", EditFeatures, rated, table, mix @ scaled * units)


def with_tie(head: Head, reader: Reader, editors: Sequence[Case]) -> Head:
    """A tie that is wider than any gap between sound editors."""
    (a, b), scores = pairs_of(editors), reader.table(editors) @ head.weights
    return replace(head, tie=round(float(TIE_MARGIN * np.abs(scores[a] - scores[b]).max()), 2))


def _head(task: Task, features: Any, rated: Sequence[Case], table: Floats, weights: Floats) -> Head:
    unless = {name: fault.unless for name, fault in FAULTS[task].items()} | ASKED_FOR
    reads = np.eye(len(features.signs), len(weights), len(features.measures))
    return Head(
        task=task,
        encoder=ENCODER,
        bias=round(float(-np.mean(table @ _short(weights))), 4),
        features=FOR_TASK[task],
        faults=tuple(name for name in features.signs if name in FAULTS[task]),
        fitted_on={"outputs": rated[0].set, "rated": len(rated)},
        prompts=tuple(sorted({short_hash(case.prompt) for case in rated})),
        weights=_short(weights),
        detectors=tuple(
            FaultDetector(name, 0, _short(COSTS[task][name] * row), unless[name])
            for name, row in zip(features.signs, reads, strict=True)
        ),
    )


def _columns(*names: str) -> list[int]:
    return [NAMED.index(name) for name in names]


def _short(weights: Floats) -> tuple[float, ...]:
    return tuple(float(f"{each:.4g}") if each else 0 for each in weights)
