"""The geometry of the ratings chart and of the win matrix, for pages and figures alike."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arena.ranking.profiles import Deviation
from arena.ranking.results import HeadToHead, Leaderboard, Standing

MATRIX_MODELS = 30


@dataclass(frozen=True)
class Axis:
    """Round ticks that span some values."""

    ticks: tuple[float, ...]

    def percent(self, value: float) -> float:
        """Where `value` lies. An unbounded interval runs to the edge."""
        place = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(100 * min(1.0, max(0.0, place)), 2)


class Matrix(NamedTuple):
    """The best models. A cell is None on the diagonal, and where the two never met."""

    models: list[str]
    rows: list[list[HeadToHead | None]]
    left_out: int


def bounded(row: Standing | Deviation) -> bool:
    return all(end is not None and math.isfinite(end) for end in (row.low, row.high))


def short_labels(names: Sequence[str], longest: int) -> list[str]:
    """Names of over `longest` characters lose the words that all of those share."""
    words = {name: re.findall(r"[^-_/ ]+[-_/ ]*|[-_/ ]+", name) for name in names}
    long = [set(words[name]) for name in names if len(name) > longest]
    shared = set.intersection(*long) if len(long) > 1 else set()
    labels = [
        re.sub("…+", "…", "".join("…" if word in shared else word for word in words[name]))
        if len(name) > longest
        else name
        for name in names
    ]
    return labels if len(set(labels)) == len(labels) and "…" not in labels else list(names)


def heat(share: float) -> int:
    """One of nine shades: 0 for a rout against, 4 for even, 8 for a rout in favour."""
    return 4 + round(8 * (share - 0.5))


def axis_for(standings: Iterable[Standing]) -> Axis:
    return axis_over(end for row in standings for end in (row.rating, row.low, row.high))


def axis_over(given: Iterable[float | None]) -> Axis:
    values = [value for value in given if value is not None and math.isfinite(value)] or [1000.0]
    low, high = min(values), max(values)
    if low == high:
        low, high = low - (abs(low) / 20 or 1), high + (abs(high) / 20 or 1)
    magnitude = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(n * magnitude for n in (1, 2, 5, 10, 20) if n * magnitude >= (high - low) / 6)
    ticks = tuple(n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1))
    return Axis(ticks)


def matrix_of(board: Leaderboard) -> Matrix | None:
    """None for a board that has no battles behind it."""
    if not board.battles or len(board.models) < 2:
        return None
    shown: Sequence[Standing] = board.models[:MATRIX_MODELS]
    rows = [[_cell(board, row, column) for column in shown] for row in shown]
    return Matrix([standing.model for standing in shown], rows, len(board.models) - len(shown))


def _cell(board: Leaderboard, row: Standing, column: Standing) -> HeadToHead | None:
    if row is column or row.group != column.group:
        return None
    met = board.head_to_head(row.model, column.model)
    return None if met.share is None else met
