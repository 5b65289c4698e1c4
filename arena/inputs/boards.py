"""Leaderboards: a row per model, with any interval, or only a list of names."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError
from arena.inputs import names
from arena.inputs.names import key
from arena.inputs.table import Table

Numbers = NDArray[np.float64]

DECORATION = "🥇🥈🥉🏆👑🆕\ufe0f "
SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|average|avg\.?|mean|median|std|stdev|overall):?")

_MOST_WORDS = 8  # In a name. More is prose.
_LISTED = re.compile(r"(?:#?(\d+)[.):]?\s+|[-*•]\s+|[🥇🥈🥉]\s*)(.+)")
_SCORED = re.compile(r"(.+?)\s*[,;:=\t]\s*([-+]?\d[\d.,]*)")


def board_of(table: Table, rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """`rows` from best to worst. Their index is their position in `table`."""
    while len(rows) > 2 and _sums_up(rows):
        notes.append(f"{table.where(rows.index[-1])} sums up the others, and is left out.")
        rows = rows.iloc[:-1]
    if copies := int(rows.duplicated().sum()):
        notes.append(f"Rows left out because they repeat another: {copies:,}.")
        rows = rows.drop_duplicates()
    if (again := rows["model"].duplicated()).any():
        position = again.idxmax()
        raise table.refuse(
            f"lists {rows.at[position, 'model']} a second time, in {table.unit} "
            f"{table.rows.index[position]}",
            settle="Keep one row per model. If these are scores of single outputs, name the "
            "prompt with --columns id=COLUMN.",
        )
    return rows.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _sums_up(rows: pd.DataFrame) -> bool:
    """Whether the last row is a total or the like. A baseline may be called `mean` too."""
    is_summary = rows["model"].map(SUMMARY.fullmatch).notna()
    if not is_summary.iloc[-1]:
        return False
    summaries = rows.loc[~is_summary, "score"].agg(["sum", "mean", "median", "std"]).abs()
    stated = abs(rows["score"].iloc[-1])
    rounding = 0.501 * 10.0 ** -len(f"{stated:.10g}".partition(".")[2])
    return bool(((summaries - stated).abs() <= min(rounding, stated / 20)).any())


def interval_of(table: Table, column: str, score: Numbers) -> dict[str, Numbers]:
    """Bounds from their own columns, or from `±4`, `+5/-3` or `[1, 2]`. A bad one is left out."""
    low, high = table.find(names.LOW), table.find(names.HIGH)
    if low and high and table.is_numeric(low) and table.is_numeric(high):
        bounds = np.array([table.numbers(low), table.numbers(high)])
    else:
        if key(column) in names.SCORE and (own := table.find(names.INTERVAL)):
            cells = table.texts(own)
        else:
            cells = ["".join(re.findall(r"±.*|\+.*/.*", cell)) for cell in table.texts(column)]
        bounds = np.array(list(map(_bounds, cells, score))).T
    # Bounds that do not hold the score belong to another column.
    if np.isnan(bounds).all() or ((bounds[0] > score) | (bounds[1] < score)).mean() > 0.5:
        return {}
    return {"low": bounds[0], "high": bounds[1]}


def _bounds(cell: str, score: float) -> tuple[float, float]:
    cell = cell.replace("\u2212", "-").replace("+/-", "")
    if "." not in cell and not cell.startswith(("[", "(")):
        cell = re.sub(r"(?<=\d),(?=\d)", ".", cell)
    found = list(map(float, re.findall(r"(?i)(?<![\d.])-?\d*\.?\d+(?:e[-+]?\d+)?", cell)))
    if len(found) == 1:
        return score - abs(found[0]), score + abs(found[0])
    if len(found) != 2:
        return np.nan, np.nan
    around_zero = min(found) <= 0 <= max(found) < score  # As in `(-1.9, 2.0)`.
    offset = score if around_zero or re.search(r"(?i)(?<!e)\+", cell) else 0
    return offset + min(found), offset + max(found)


def listed_scores(table: Table) -> Table:
    """Plain lines as a table: each a name and its score, or names from best to worst."""
    lines = pd.Series(table.texts(names.ITEM), table.rows.index)
    marked = lines.map(_LISTED.fullmatch).dropna()
    scored = lines.map(_SCORED.fullmatch).dropna()
    if marked.empty and len(scored) == len(lines):
        cells = [match.groups() for match in scored]
        return table.with_rows(pd.DataFrame(cells, lines.index, ["model", "score"]))
    # If any line has a number or a bullet, the other lines are prose.
    models = lines if marked.empty else marked.map(lambda match: match[2])
    # `flux 1200` may be a name and a score, and `Imagen 3` a name.
    unclear = marked.empty and all(re.search(r"\s[-+]?[\d.,]+%?$", line) for line in lines)
    for number, name in models.items():
        if unclear or re.search(r"[|\t]|(  | & )-?\d", name) or len(name.split()) > _MOST_WORDS:
            raise InputError(
                f"{table.name}, {table.unit} {number} may not be a model's name, and the file "
                "holds no table. Number the models, best first, or save a CSV file of model and "
                "score."
            )
    places = [int(match[1]) for match in marked if match[1]]
    if len(places) < len(models) or len(set(places)) == 1:  # Markdown lets every item say `1.`.
        places = list(range(1, len(models) + 1))
    return table.with_rows(
        pd.DataFrame({"model": models.str.strip(DECORATION + "*`"), "place": places})
    )
