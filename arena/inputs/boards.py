"""Leaderboards: a row per model, with any interval, or only a list of names."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError
from arena.inputs import names
from arena.inputs.columns import find_column, is_numeric, numbers, suggestion, texts, where
from arena.inputs.names import key

Numbers = NDArray[np.float64]

DECORATION = "🥇🥈🥉🏆👑🆕\ufe0f "
_MOST_WORDS = 8  # In a name. More is prose.


def board_of(table: pd.DataFrame, rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """`rows` from best to worst. Their index is their position in `table`."""
    if copies := int(rows.duplicated().sum()):
        notes.append(f"Rows left out because they repeat another: {copies:,}.")
        rows = rows.drop_duplicates()
    if (again := rows["model"].duplicated()).any():
        position = again.idxmax()
        raise InputError(
            f"{where(table, position)} lists {rows.at[position, 'model']} a second time. Keep one "
            f"row per model. If these are scores of single outputs, add {suggestion(table, 'id')}."
        )
    return rows.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def interval_of(table: pd.DataFrame, column: str, score: Numbers) -> dict[str, Numbers]:
    """Bounds from their own columns, or from `±4`, `+5/-3` or `[1, 2]`. A bad one is left out."""
    low, high = find_column(table, names.LOW), find_column(table, names.HIGH)
    if low and high and is_numeric(table, low) and is_numeric(table, high):
        bounds = np.array([numbers(table, low), numbers(table, high)])
    else:
        inline = texts(table, column)
        own = key(column) in names.SCORE and find_column(table, names.INTERVAL)
        cells = (
            texts(table, own) if own else ["".join(re.findall(r"±.*|\+.*/.*", c)) for c in inline]
        )
        bounds = np.array([_bounds(*pair) for pair in zip(cells, score, strict=True)]).T
    # Bounds that do not hold the score belong to another column.
    if np.isnan(bounds).all() or ((bounds[0] > score) | (bounds[1] < score)).mean() > 0.5:
        return {}
    return {"low": bounds[0], "high": bounds[1]}


def _bounds(cell: str, score: float) -> tuple[float, float]:
    cell = cell.replace("\u2212", "-").replace("+/-", "")
    if "." not in cell and not cell.startswith(("[", "(")):
        cell = re.sub(r"(?<=\d),(?=\d)", ".", cell)
    found = [
        float(number) for number in re.findall(r"(?i)(?<![\d.])-?\d*\.?\d+(?:e[-+]?\d+)?", cell)
    ]
    if len(found) == 1:
        return score - abs(found[0]), score + abs(found[0])
    if len(found) != 2:
        return np.nan, np.nan
    around_zero = min(found) <= 0 <= max(found) < score  # As in `(-1.9, 2.0)`.
    offset = score if around_zero or re.search(r"(?i)(?<!e)\+", cell) else 0
    return offset + min(found), offset + max(found)


def listed_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Plain lines as a table: each a name and its score, or names from best to worst."""
    lines = texts(table, names.ITEM)
    marker = re.compile(r"(?:#?(\d+)[.):]?\s+|[-*•]\s+|[🥇🥈🥉]\s*)(.+)")
    found = {at: match for at, line in enumerate(lines) if (match := marker.fullmatch(line))}
    # If any line has a number or a bullet, the other lines are prose.
    models = {at: match[2] for at, match in found.items()} or dict(enumerate(lines))
    paired = [re.fullmatch(r"(.+?)\s*[,;:=\t]\s*([-+]?\d[\d.,]*)", line) for line in lines]
    if not found and all(paired):
        scored = pd.DataFrame([m.groups() for m in paired if m], table.index, ["model", "score"])
    else:
        # `flux 1200` may be a name and a score, and `Imagen 3` a name.
        unclear = not found and all(re.search(r"\s[-+]?[\d.,]+%?$", line) for line in lines)
        for at, name in models.items():
            if unclear or re.search(r"[|\t]|(  | & )-?\d", name) or len(name.split()) > _MOST_WORDS:
                raise InputError(
                    f"{where(table, at)} may not be a model's name, and the file holds no table. "
                    "Number the models, best first, or save a CSV file of model and score."
                )
        ranks = [int(match[1]) for match in found.values() if match[1]]
        if len(ranks) < len(models) or len(set(ranks)) == 1:  # Markdown lets every item say `1.`.
            ranks = list(range(1, len(models) + 1))
        plain = [name.strip(DECORATION + "*`") for name in models.values()]
        scored = pd.DataFrame({"model": plain, "place": ranks}, table.index[list(models)])
    scored.attrs = table.attrs
    return scored
