"""From a fit, or a published table, to the rows of a leaderboard."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError
from arena.ranking.battles import Battles
from arena.ranking.coverage import Coverage
from arena.ranking.fit import MEAN_RATING, POINTS, Fit
from arena.ranking.intervals import gap_half_widths, half_widths, rank_ranges
from arena.ranking.missing import Missing
from arena.ranking.results import Standing, rounded, unknown_model


@dataclass(frozen=True)
class Anchor:
    model: str
    rating: float


def parse_anchor(text: str, names: list[str]) -> Anchor:
    """MODEL or MODEL=RATING. A model's own name may hold an equals sign."""
    if text in names:
        return Anchor(text, MEAN_RATING)
    model, _, rating = text.rpartition("=")
    if model not in names:
        raise unknown_model(model or text, names)
    value = pd.to_numeric(rating, errors="coerce")
    if not np.isfinite(value):
        raise InputError(f"The anchor's rating is {rating!r}. Give a number, as in {model}=1000.")
    return Anchor(model, float(value))


def standings(
    battles: Battles,
    fit: Fit,
    anchor: Anchor | None,
    missing: Missing,
    turned: NDArray[np.bool_] | None,
) -> tuple[Standing, ...]:
    """The models that have battles: the busiest group first, and the best first in each."""
    played = battles.played
    ratings, halves = MEAN_RATING + POINTS * fit.strengths, POINTS * half_widths(fit)
    if anchor is not None:
        pinned = battles.names.get_loc(anchor.model)
        linked = fit.group == fit.group[pinned]
        ratings = np.where(linked, ratings + anchor.rating - ratings[pinned], ratings)
        halves = np.where(linked, POINTS * gap_half_widths(fit)[pinned], halves)
    busiest_first = np.argsort(-np.bincount(fit.group, played), kind="stable")
    group = 1 + np.argsort(busiest_first)[fit.group]
    best, worst = rank_ranges(fit, turned)
    rows = [
        Standing(
            model=str(battles.names[model]),
            rating=rounded(ratings[model]),
            low=rounded(ratings[model] - halves[model]),
            high=rounded(ratings[model] + halves[model]),
            rank_low=int(best[model]),
            rank_high=int(worst[model]),
            battles=int(played[model]),
            group=int(group[model]),
            failed=int(missing.failed[model]),
        )
        for model in np.flatnonzero(played)
    ]
    if missing.coverage is not None:
        rows = [_covered(row, missing.coverage, battles.names.get_loc(row.model)) for row in rows]
    return tuple(sorted(rows, key=lambda row: (row.group, -row.rating, row.model)))


def _covered(row: Standing, coverage: Coverage, model: int) -> Standing:
    return replace(
        row,
        coverage=rounded(coverage.of_model(model)),
        missing=int(coverage.lacking[:, model].sum()),
        damaged=int(coverage.damaged[:, model].sum()),
        unasked=coverage.unasked(model),
    )


def published_standings(board: pd.DataFrame) -> tuple[Standing, ...]:
    """The table's own scores. A model's rank range spans those whose intervals it overlaps."""
    board = board.sort_values(["score", "model"], ascending=[False, True])
    score = board["score"].to_numpy(float)
    low, high = board.reindex(columns=["low", "high"]).to_numpy(float, na_value=np.nan).T
    floor, ceiling = np.fmin(low, score), np.fmax(high, score)
    above = len(score) - np.searchsorted(np.sort(floor), ceiling, side="right")
    below = np.searchsorted(np.sort(ceiling), floor, side="left")
    return tuple(
        Standing(
            model=str(model),
            rating=float(score[row]),
            low=None if np.isnan(low[row]) else float(low[row]),
            high=None if np.isnan(high[row]) else float(high[row]),
            rank_low=int(1 + above[row]),
            rank_high=int(len(score) - below[row]),
            battles=0,
            group=1,
        )
        for row, model in enumerate(board["model"])
    )
