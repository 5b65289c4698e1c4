"""Tables of scores: a row per output, or a leaderboard with a row per model."""

import re
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.formats import names
from arena.formats.columns import find_column, is_numeric, numbers, source_of, texts, where
from arena.formats.names import key

Numbers = NDArray[np.float64]

_MODEL = (*names.MODEL, "name", "item", "player", names.KEY)
_PROMPT = names.PROMPT_ID + names.ROW_ID + names.PROMPT_TEXT
_BOARD = ("category", "leaderboard", "board", "subset", "task", "algorithm", "metric")
_NOT_A_SCORE = re.compile(
    r"(n|num|total)?(votes?|votecount|battles|samples|count|n)|std|stderr|se|variance|year|seed|"
    r"group|column\d+|unnamed\d+|rank(low|high|spread)"
)
_OFTEN_LOWER = re.compile(r"(?i)(?<![a-z])(fid|fvd|kid|lpips|loss|errors?|distance|mse)(?![a-z])")
_MOST_WORDS = 8  # In a name. More is prose.
_DECORATION = "🥇🥈🥉🏆👑🆕\ufe0f "


def has_scores(table: pd.DataFrame) -> bool:
    if names.ITEM in table:
        return True
    return bool(find_column(table, _MODEL + _PROMPT + names.FILE)) and bool(_numeric(table))


def split_boards(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The leaderboards that are stacked in one table, by name. Empty if it is not so."""
    model, board = find_column(table, _MODEL), find_column(table, _BOARD)
    if not model or not board or find_column(table, set(_PROMPT) - {names.KEY}):
        return {}
    if len(set(texts(table, model))) == len(table):
        return {}
    return {str(name): part for name, part in table.groupby(np.array(texts(table, board)))}


def read_scores(table: pd.DataFrame, column: str | None = None) -> Evidence:
    """`column` names the score. A minus sign before it says that lower is better."""
    if names.ITEM in table:
        return _ordered_list(table)
    notes: list[str] = []
    table = _long_form(table, column, notes)
    model = find_column(table, _MODEL)
    if not model:
        raise InputError(
            f"{source_of(table)} has no column of models. Its columns are: "
            f"{listed(list(table.columns), 30)}. Name one 'model'."
        )
    models = [name.strip(_DECORATION) for name in texts(table, model)]
    prompt = _prompt_column(table, model, models)
    column, sign = _score_column(table, column, {model, prompt}, notes)
    rows = pd.DataFrame({"model": models, "score": sign * numbers(table, column)})
    if prompt:
        rows.insert(0, "prompt", texts(table, prompt))
    else:
        rows = rows.assign(**_interval(table, column, rows["score"].to_numpy()) if sign > 0 else {})
    rows = _scored(table, rows, column, notes)
    settings = {"column": column, "lower_is_better": sign < 0}
    if not prompt:
        board = _board(table, rows)
        return Evidence(source_of(table), board=board, settings=settings, notes=tuple(notes))
    scores = rows.groupby(["prompt", "model"], as_index=False, sort=False)["score"].mean()
    if len(scores) < len(rows):
        notes.append(f"{len(rows):,} scores of {len(scores):,} outputs are averaged per output.")
    return Evidence(
        source_of(table),
        scores=scores,
        prompts=_prompt_columns(table, prompt, {model, column}),
        settings=settings,
        notes=tuple(notes),
    )


def _long_form(table: pd.DataFrame, column: str | None, notes: list[str]) -> pd.DataFrame:
    """Give a column of models to a table that has them in its paths or across its header."""
    named, file = find_column(table, _MODEL), find_column(table, names.FILE)
    if named and (not file or len(set(texts(table, named))) == len(table)):
        return table
    if file:
        paths = [PureWindowsPath(path) for path in texts(table, file)]  # Takes either slash.
        ids = {} if find_column(table, _PROMPT) else {"prompt_id": [path.stem for path in paths]}
        return table.assign(**ids, **{} if named else {"model": [p.parent.name for p in paths]})
    prompt, models = find_column(table, _PROMPT), _numeric(table)
    if column or not prompt or len(models) < 2 or any(map(names.is_known, set(models) - {*"abAB"})):
        return table
    notes.append(f"Each column is read as a model: {listed(models)}.")
    ids = {"prompt_id": texts(table, prompt)}
    parts = ({**ids, "model": model, "score": numbers(table, model)} for model in models)
    long = pd.concat([pd.DataFrame(part, index=table.index) for part in parts])
    long.attrs = table.attrs
    return long


def _prompt_column(table: pd.DataFrame, model: str, models: list[str]) -> str | None:
    """A column in which no value repeats is a row number, not a prompt."""
    found = [column for name in _PROMPT if (column := find_column(table, [name]))]
    found = [column for column in found if column != model]
    for column in found:
        if len(set(texts(table, column))) < len(table):
            return column
    return found[0] if found and len(set(models)) < len(models) else None


def _numeric(table: pd.DataFrame) -> list[str]:
    """The columns that could be a score or a rank."""
    other = {*_PROMPT, *_MODEL, *names.LOW, *names.HIGH, *names.INTERVAL}
    columns = [c for c in table.columns if not (key(c) in other or _NOT_A_SCORE.fullmatch(key(c)))]
    return [column for column in columns if is_numeric(table, column)]


def _is_rank(column: str) -> bool:
    return key(column) in names.RANK or bool(re.search(r"(?i)(?<![a-z])rank(?![a-z])", column))


def _score_column(
    table: pd.DataFrame, asked: str | None, taken: set[str | None], notes: list[str]
) -> tuple[str, int]:
    """The column, and the sign that makes higher better."""
    numeric = [column for column in _numeric(table) if column not in taken]
    if asked:
        column = find_column(table, [asked.removeprefix("-")])
        if not column:
            raise InputError(
                f"{source_of(table)} has no column {asked!r}. Use one of: {listed(numeric, 30)}."
            )
    else:
        scores = [column for column in numeric if not _is_rank(column)]
        usual = [column for column in table.columns if key(column) in names.SCORE]
        choice = [column for column in usual if column in scores] or scores or numeric
        if len(choice) != 1:
            raise InputError(
                f"{source_of(table)} has no one column of scores. Add #COLUMN to its name, with "
                f"one of: {listed(numeric or list(table.columns), 30)}."
            )
        column = choice[0]
        if others := [other for other in scores if other != column]:
            notes.append(f"The score is {column}. FILE#COLUMN picks another: {listed(others)}.")
    if _is_rank(column) or "↓" in column or (asked or "").startswith("-"):
        notes.append(f"A lower {column} is better.")
        return column, -1
    if _OFTEN_LOWER.search(column):
        notes.append(f"A higher {column} is read as better. If lower is, write FILE#-{column}.")
    return column, 1


def _scored(table: pd.DataFrame, rows: pd.DataFrame, column: str, notes: list[str]) -> pd.DataFrame:
    """The rows that have a score. Their index is their position in `table`."""
    blank = rows["score"].isna()
    if blank.all():
        raise InputError(f"{source_of(table)} has no number under {column}. Pick another column.")
    if blank.any():
        models = listed(list(rows.loc[blank, "model"].unique()))
        notes.append(f"Rows left out because they have no {column}: {blank.sum():,} ({models}).")
    rows = rows[~blank]
    for name in rows.columns.intersection(["prompt", "model"]):
        if (gaps := rows[name] == "").any():
            raise InputError(f"{where(table, gaps.idxmax())} has a score but no {name}. Add it.")
    return rows


def _board(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.drop_duplicates()
    if (again := rows["model"].duplicated()).any():
        position = again.idxmax()
        raise InputError(
            f"{where(table, position)} lists {rows.at[position, 'model']} a second time. Keep one "
            "row per model, or add a 'prompt' column if these are scores of single outputs."
        )
    return rows.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _interval(table: pd.DataFrame, column: str, score: Numbers) -> dict[str, Numbers]:
    """Bounds from their own columns, or from `±4`, `+5/-3` or `[1, 2]`. A bad one is left out."""
    low, high = find_column(table, names.LOW), find_column(table, names.HIGH)
    if low and high and is_numeric(table, low) and is_numeric(table, high):
        bounds = np.array([numbers(table, low), numbers(table, high)])
    else:
        inline = texts(table, column)
        own = key(column) in names.SCORE and find_column(table, names.INTERVAL)
        cells = texts(table, own) if own else ["".join(re.findall(r"[±+].*", c)) for c in inline]
        bounds = np.array([_bounds(*pair) for pair in zip(cells, score, strict=True)]).T
    # Bounds that do not hold the score belong to another column.
    if np.isnan(bounds).all() or ((bounds[0] > score) | (bounds[1] < score)).mean() > 0.5:
        return {}
    return {"low": bounds[0], "high": bounds[1]}


def _bounds(cell: str, score: float) -> tuple[float, float]:
    cell = cell.replace("\u2212", "-").replace("+/-", "")
    if "." not in cell and not cell.startswith(("[", "(")):
        cell = re.sub(r"(?<=\d),(?=\d)", ".", cell)
    found = [float(number) for number in re.findall(r"(?<![\d.])-?\d+(?:\.\d+)?", cell)]
    if len(found) == 1:
        return score - abs(found[0]), score + abs(found[0])
    if len(found) != 2:
        return np.nan, np.nan
    offset = score if "+" in cell else 0
    return offset + min(found), offset + max(found)


def _prompt_columns(table: pd.DataFrame, prompt: str, taken: set[str]) -> pd.DataFrame | None:
    """The columns that say something of the prompt alone, to group by."""
    others = [column for column in table.columns if column != prompt and column not in taken]
    cells = pd.DataFrame({c: texts(table, c) for c in others}, index=texts(table, prompt))
    groups = cells.groupby(level=0, sort=False)
    steady = [column for column in others if groups[column].nunique().max() == 1]
    return groups[steady].first() if steady else None


def _ordered_list(table: pd.DataFrame) -> Evidence:
    """Names, best first. If any line has a number or a bullet, the other lines are prose."""
    lines = texts(table, names.ITEM)
    marker = re.compile(r"(?:#?(\d+)[.):]?\s+|[-*•]\s+|[🥇🥈🥉]\s*)(.+)")
    found = {at: match for at, line in enumerate(lines) if (match := marker.fullmatch(line))}
    models = {at: match[2] for at, match in found.items()} or dict(enumerate(lines))
    paired = [re.fullmatch(r"(.+?)\s*[,;:=\t]\s*([-+]?\d[\d.,]*)", line) for line in lines]
    if not found and all(paired):
        scored = pd.DataFrame([m.groups() for m in paired if m], table.index, ["model", "score"])
        scored.attrs = table.attrs
        return read_scores(scored)
    for at, name in models.items():
        if re.search(r"[|\t]", name) or len(name.split()) > _MOST_WORDS:
            raise InputError(
                f"{where(table, at)} is not a model's name, and the file holds no table. List one "
                "model a line, best first, or give a table with the columns model and score."
            )
    ranks = [int(match[1]) for match in found.values() if match[1]]
    if len(ranks) < len(models) or len(set(ranks)) == 1:  # Markdown lets every item say `1.`.
        ranks = list(range(1, len(models) + 1))
    cells = {"model": [name.strip(_DECORATION + "*`") for name in models.values()]}
    rows = pd.DataFrame(cells | {"score": -np.array(ranks, dtype=float)}, index=list(models))
    note = "The list is read as a ranking, best first."
    return Evidence(source_of(table), board=_board(table, rows), notes=(note,))
