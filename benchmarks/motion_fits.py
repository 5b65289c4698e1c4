"""Fitting the default heads of edits and of video. `motion_heads` runs this."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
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

# In log-odds: what a plain sign costs, and each unit of a fitted detector's own log-odds.
COSTS: dict[Task, dict[str, float]] = {
    "video": dict.fromkeys(VideoFeatures.signs, 6),
    "edit": {
        "source_returned": 24, "wrong_prompt": 24, "blur": 8, "noise": 12, "wrong_change": 12,
        "recoloured": 6, "turned": 12, "unasked_change": 12, "caption": 6, "outside_damage": 6,
        "blocks": 8,
    },
}  # fmt: skip
NAMED = (*EditFeatures.measures, *EditFeatures.signs)
AFTER, MAIN, WHOLE, ODD = np.split(len(NAMED) + np.arange(8 * 768), 768 * np.array([1, 4, 7]))
# The faults that a fitted detector learns, with the number of planted copies of each.
LEARNED = {
    "unasked_change": {"unasked_change": 220, "anywhere": 110, "wrong_change": 40},
    "caption": {"caption": 36},
    "outside_damage": {"outside_damage": 45, "warp": 20},
}
FALSE_ALARMS = 0.025  # Of each fitted detector, on sound edits that it was fitted without.
REMADE = 4  # So much higher is a fitted detector's limit where the whole picture is new.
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
    vectors = np.r_[AFTER, MAIN, WHOLE]
    worth = np.zeros(table.shape[1])
    worth[_columns("fit", "gain", "likeness", "area")] = 0.2
    worth[vectors] = 0.7 / np.sqrt(len(vectors))
    units = worth / (table.std(axis=0) + 1e-9)
    scaled, ranks = (table - table.mean(axis=0)) * units, rankdata([c.rating for c in rated])
    mix = np.linalg.solve(scaled @ scaled.T + np.eye(len(rated)), zscore(ranks))
    return _head("edit", EditFeatures, rated, table, mix @ scaled * units)


def finished(head: Head, reader: Reader, learned: Sequence[Any], editors: Sequence[Case]) -> Head:
    """With the fitted detectors, and a tie that is wider than any gap between sound editors."""
    (a, b), scores = pairs_of(editors), reader.table(editors) @ head.weights
    return replace(
        head,
        tie=round(float(TIE_MARGIN * np.abs(scores[a] - scores[b]).max()), 2),
        faults=(*head.faults, *LEARNED),
        detectors=(*head.detectors, *learned),
    )


def detector(
    fault: str, reader: Reader, sound: Sequence[Case], copies: Sequence[Case]
) -> FaultDetector:
    """It begins to count where nearly all sound edits, of sessions left out, lie below it."""
    cases = [*sound, *(case for case in copies if case.fault in LEARNED[fault])]
    table, damaged = reader.table(cases), np.array([bool(case.fault) for case in cases])
    worth = np.zeros(table.shape[1])
    worth[WHOLE[: len(ODD)]] = 1
    if fault == "unasked_change":
        worth[ODD] = 1
        worth[_columns("whole_likeness", "odd_fit", "odd_likeness")] = 3
    units = worth / (table.std(axis=0) + 1e-9) / np.sqrt(50)
    scaled = (table - table.mean(axis=0)) * units
    kernel = scaled @ scaled.T + 100  # The constant gives a bias, which is hardly penalised.
    fold = np.unique([case.group for case in cases], return_inverse=True)[1] % 5
    held_out = np.zeros(len(cases))
    for out in (fold == number for number in range(5)):
        held_out[out] = kernel[out][:, ~out] @ _logistic(kernel[~out][:, ~out], damaged[~out])
    limit = np.quantile(held_out[~damaged], 1 - FALSE_ALARMS)
    limit = max(limit, (limit + np.quantile(held_out[damaged], 0.1)) / 2)  # Use any room between.
    print(f"{fault}: {np.mean(held_out[damaged] > limit):.0%} of the planted copies, left out")
    mix = _logistic(kernel, damaged)
    weights, cost = mix @ scaled * units, COSTS["edit"][fault]
    bias = cost * (100 * mix.sum() - limit - table.mean(axis=0) @ weights)
    weights[_columns("remade")] = -REMADE
    unless = FAULTS["edit"][fault].unless
    return FaultDetector(fault, round(float(bias), 4), _short(cost * weights), unless)


def _logistic(kernel: Floats, damaged: Any) -> Floats:
    """Each case's part in a ridge logistic fit, by Newton's method."""
    mix = np.zeros(len(damaged))
    for _ in range(12):
        odds = kernel @ mix
        spread = expit(odds) * expit(-odds) + 1e-6
        mix = np.linalg.solve(kernel + np.diag(1 / spread), odds + (damaged - expit(odds)) / spread)
    return mix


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
