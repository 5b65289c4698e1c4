"""Tables of scores: a row per output, or a leaderboard with a row per model."""

import re
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.inputs import names
from arena.inputs.boards import DECORATION, board_of, interval_of
from arena.inputs.cells import names_media
from arena.inputs.choices import choose
from arena.inputs.columns import (
    chosen,
    coded,
    contents_of,
    find_column,
    find_columns,
    is_flag,
    is_numeric,
    need_column,
    numbers,
    source_of,
    suggestion,
    texts,
    where,
)
from arena.inputs.metrics import direction, is_metric, is_rank
from arena.inputs.names import key

_INDEX = ("column1", "unnamed0")  # pandas' index, which has no name.
_MODEL = (*names.MODEL, "name", "item", "player", names.KEY)
_PROMPT = (*names.PROMPT_ID, "textid", *names.ROW_ID, *names.PROMPT_TEXT)
_BOARD = ("category", "leaderboard", "board", "subset", "task", "algorithm", *names.METRIC)
_MAYBE_CATEGORY = ("dimension", "aspect", "axis")  # Of prompts, unless an output has several.
_NOT_A_SCORE = re.compile(
    r"(n|num|total)?(votes?|votecount|battles|samples|count|n)|.*(std|stderr)|se|variance|year|seed|"
    r"group|column\d+|unnamed\d+|rank(low|high|spread)|ntotal|standarderror|turn|tstamp|timestamp"
)
_RATER = re.compile(rf"({'|'.join(names.RATER)}|human|expert|labell?er|anno)(id|name|\d+|[a-z])?")
_REPEAT = re.compile(r"(r|run|seed|sample|trial|turn|score|rating|label)\d+")
_SUCCESS = re.compile(r"(is)?(correct|pass(ed)?|success(ful)?|solved|accurate|ok|score)")
_FAILED_CALL = (-1, -99, -100, -999, -9999)


def has_scores(table: pd.DataFrame) -> bool:
    named = _model_column(table) or find_column(table, _PROMPT + names.FILE)
    return bool(named and (chosen(table, "score") or _candidates(table)))


def split_scores(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The leaderboards or metrics that are stacked in a table, by name. Empty if it holds one."""
    model = _model_column(table)
    prompt = any(column != model for column in find_columns(table, _PROMPT)) or not model
    if model and not prompt and len(coded(table, model)[1]) == len(table):
        return {}
    column = _metric_column(table) if prompt else find_column(table, _BOARD)
    if not column or (prompt and len(coded(table, column)[1]) == 1):
        return {}
    parts = table.groupby(np.array(texts(table, column)))
    is_category = not prompt and column != find_column(table, names.METRIC)
    return {str(n): part if is_category else choose(part, {"metric": column}) for n, part in parts}


def read_scores(table: pd.DataFrame, sign: str = "") -> Evidence:
    """`sign` is `-` if the user says that lower is better, and `+` if higher."""
    notes: list[str] = []
    table = _long_form(table, notes)
    model = _model_column(table) or need_column(table, names.MODEL, "the model")
    models = [name.strip(DECORATION) for name in texts(table, model)]
    prompt = _prompt_column(table, model)
    _check_models(table, model, models, prompt)
    column = _score_column(table, {model, prompt}, bool(prompt), notes)
    values = numbers(table, column, flags=True)
    title = _title(table, column)
    alone = len(_candidates(table)) == 1  # Otherwise the caption may speak of another column.
    lower, note = direction(title, sign, table.attrs.get("caption", "") if alone else "")
    notes.append(note)
    rows = pd.DataFrame({"model": models, "score": -values if lower else values})
    if prompt:
        rows.insert(0, "prompt", texts(table, prompt))
    elif not lower:
        rows = rows.assign(**interval_of(table, column, values))
    blank = rows[rows["score"].isna()]
    rows = _scored(table, rows, column, notes)
    if len(odd := np.unique(values[values < 0])) == 1 and odd[0] in _FAILED_CALL and not sign:
        notes.append(
            f"{title} is {odd[0]:g} in {(values < 0).sum():,} of {len(values):,} rows, and counts "
            "as a score. If it marks a failed call, leave those cells empty."
        )
    settings = {"column": title if prompt else column, "lower_is_better": lower}
    if not prompt:
        board = board_of(table, rows, notes)
        return Evidence(source_of(table), board=board, settings=settings, notes=tuple(notes))
    scores = _per_output(table, rows, column, notes)
    return Evidence(
        source_of(table),
        scores=scores,
        absent=_unscored(table, blank, scores),
        prompts=_prompt_columns(table, prompt, {model, column}),
        contents=contents_of(table, prompt),
        settings=settings,
        notes=tuple(notes),
    )


def _model_column(table: pd.DataFrame) -> str | None:
    if column := find_column(table, _MODEL):
        return column
    column = find_column(table, _INDEX)
    alone = column and not find_column(table, _PROMPT + names.FILE)
    return column if column and alone and not is_numeric(table, column) else None


def _long_form(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Give a column of models to a table that has them in its paths or across its header."""
    named, file = _model_column(table), find_column(table, names.FILE)
    every = chosen(table, "model") == names.EVERY
    if named and not every and (not file or len(coded(table, named)[1]) == len(table)):
        return table
    if file and not every:
        return _from_paths(table, file, named, notes)
    prompt, models = find_column(table, _PROMPT), _candidates(table)
    if not every and (chosen(table, "score") or not prompt or len(models) < 2):
        return table
    if not every and not _could_be_models(table, models):
        raise InputError(
            f"{source_of(table)} has no column of models, and {listed(models, 5)} look like raters "
            f"or metrics. Add {suggestion(table, 'model')}, or --columns 'model=*' if each of "
            "those is a model. A table of pairs is for `arena audit`."
        )
    notes.append(f"Each column is read as a model: {listed(models)}.")
    rest = table.drop(columns=[*models, *(c for c in ("model", "score") if c in table)])
    parts = (rest.assign(model=m, score=numbers(table, m, flags=True)) for m in models)
    return choose(pd.concat(parts), {"model": "model", "score": "score"})


def _could_be_models(table: pd.DataFrame, columns: list[str]) -> bool:
    keys = set(map(key, columns))
    if any(map(_RATER.fullmatch, keys)) or all(map(_REPEAT.fullmatch, keys)):
        return False
    if any(map(is_metric, columns)):
        return False
    if any(map(names.is_known, set(columns) - {*"abAB"})) or {"all", "total", "avg"} & keys:
        return False
    sizes = [pd.Series(numbers(table, column, flags=True)).abs().max() for column in columns]
    return _one_scale(pd.Series(sizes))


def _one_scale(largest: pd.Series) -> bool:
    """Whether groups of scores with these largest sizes could measure the same thing."""
    return not largest.max() > 20 * largest.min() > 0


def _from_paths(
    table: pd.DataFrame, file: str, model: str | None, notes: list[str]
) -> pd.DataFrame:
    """Paths of the form MODEL/ID.png stand in for the columns that are missing."""
    has_prompt = bool(find_column(table, _PROMPT))
    if model and has_prompt:
        return table
    paths = [PureWindowsPath(path) for path in texts(table, file)]  # Takes either slash.
    models = texts(table, model) if model else [path.parent.name for path in paths]
    ids = [path.stem for path in paths]
    notes.append(f"{paths[0].as_posix()} is read as the output of {models[0]}.")
    seen: dict[tuple[str, str], PureWindowsPath] = {}
    for row, (name, path) in enumerate(zip(models, paths, strict=True)):
        other = seen.setdefault((name, path.stem), path)
        if other.parent != path.parent:
            raise InputError(
                f"{where(table, row)}: {path.as_posix()} and {other.as_posix()} would be the same "
                "output, since paths are read as MODEL/ID.png. Add the columns model and id, and "
                "sample if there are several a prompt."
            )
    table = table if has_prompt else table.assign(prompt_id=ids)
    return table if model else table.assign(model=models)


def _check_models(table: pd.DataFrame, column: str, models: list[str], prompt: str | None) -> None:
    """Refuse a column whose every cell names one output, such as a file."""
    if chosen(table, "model") or len(set(models)) < len(models):
        return
    prompts = len(coded(table, prompt)[1]) if prompt else 1
    has_text = key(column) not in names.MODEL and find_column(table, (*names.PROMPT_TEXT, "text"))
    if prompts > 1 or has_text or all(map(names_media, models)):
        raise InputError(
            f"{source_of(table)} has a row per output: {column} ({listed(models, 3)}) names "
            f"outputs, not models. Add a column of models, or {suggestion(table, 'model')}."
        )


def _prompt_column(table: pd.DataFrame, model: str) -> str | None:
    """A column in which no value repeats is a row number, not a prompt."""
    if named := chosen(table, "id"):
        return named
    found = [column for column in find_columns(table, _PROMPT) if column != model]
    found.sort(key=lambda column: column == chosen(table, "prompt"))
    repeating = [column for column in found if len(coded(table, column)[1]) < len(table)]
    if not repeating:
        return found[0] if found and len(coded(table, model)[1]) < len(table) else None
    column, text = repeating[0], find_column(table, names.PROMPT_TEXT)
    if text in repeating[1:] and text:
        cells = pd.DataFrame({"id": texts(table, column), "text": texts(table, text)})
        cells = cells[cells["text"] != ""]
        clash = cells.drop_duplicates().duplicated("id")
        # A text that is a model's own, such as a rewritten prompt, is on no other model's rows.
        models = cells.assign(model=pd.Series(texts(table, model))).groupby("text")["model"]
        if clash.any() and (models.nunique() > 1).all():
            raise InputError(
                f"{where(table, clash.idxmax())}: the {column} {cells['id'][clash.idxmax()]!r} is "
                f"also that of another {text}. Add --columns id={text} or --columns id={column}."
            )
    return column


def _candidates(table: pd.DataFrame, flags: bool = True) -> list[str]:
    """The columns that could be a score or a rank.

    With `flags`, true and false count if there are no numbers, or under a name such as `correct`.
    """
    other = {*_PROMPT, *_MODEL, *names.SAMPLE, *names.LOW, *names.HIGH, *names.INTERVAL}
    other |= {"rater", "annotator", *(f"{name}id" for name in names.RATER)}
    taken = [column for role, column in table.attrs.get("roles", {}).items() if role != "score"]
    free = [c for c in table if c not in taken and key(c) not in other]
    free = [column for column in free if not _NOT_A_SCORE.fullmatch(key(column))]
    numeric = [column for column in free if is_numeric(table, column)]
    free = [c for c in free if flags and (not numeric or _SUCCESS.fullmatch(key(c)))]
    return numeric + [column for column in free if is_flag(table, column)]


def _score_column(
    table: pd.DataFrame, taken: set[str | None], per_output: bool, notes: list[str]
) -> str:
    numeric = [column for column in _candidates(table, per_output) if column not in taken]
    scores = [column for column in numeric if not is_rank(column)]
    if column := chosen(table, "score"):
        return column
    choice = [column for column in scores if key(column) in names.SCORE] or scores or numeric
    if len(choice) != 1:
        index, step = find_column(table, _INDEX), ""
        if index and index in taken:
            step = f" If each is a model, add --columns id={key(index)}."
        raise InputError(
            f"{source_of(table)} has no one column of scores. Add #COLUMN to its name, or "
            f"--columns score=COLUMN, with one of: {listed(numeric or list(table), 30)}.{step}"
        )
    if others := [other for other in scores if other != choice[0]]:
        notes.append(f"The score is {choice[0]}. FILE#COLUMN picks another: {listed(others)}.")
    return choice[0]


def _metric_column(table: pd.DataFrame) -> str | None:
    """The column that says what a row's number measures: by its name, or by what it holds."""
    named = find_column(table, names.METRIC)
    if chosen(table, "metric") or (named and key(named) not in _MAYBE_CATEGORY):
        return named
    output = [c for c in (find_column(table, _PROMPT + names.FILE), _model_column(table)) if c]
    for column in table.columns.drop(output):
        kinds = coded(table.head(1000), column)[1]
        if column == named or (len(kinds) <= 30 and 2 * sum(map(is_metric, kinds)) >= len(kinds)):
            cells = pd.DataFrame({c: coded(table, c)[0] for c in (*output, column)})
            if cells.drop_duplicates().duplicated(output).any():
                return str(column)
    return None


def _title(table: pd.DataFrame, column: str) -> str:
    """What the numbers measure: under a header such as `value`, the metric of all the rows."""
    metric = find_column(table, names.METRIC)
    kinds = coded(table, metric)[1] if metric and key(column) in names.SCORE else []
    named = len(kinds) == 1 and kinds[0] and (chosen(table, "metric") or is_metric(kinds[0]))
    return kinds[0] if named else column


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


def _per_output(
    table: pd.DataFrame, rows: pd.DataFrame, column: str, notes: list[str]
) -> pd.DataFrame:
    """A row per output. Rows that score one output, such as several raters', are averaged."""
    output = ["prompt", "model"]
    if sample := find_column(table, names.SAMPLE):
        sampled = rows.assign(sample=pd.Series(texts(table, sample)))
        several = sampled.drop_duplicates([*output, "sample"]).duplicated(output).any()
        if several or not names.is_seed(sample):
            rows, output = sampled, [*output, "sample"]
    groups = rows.groupby(output, as_index=False, sort=False)
    scores = groups["score"].mean()
    if len(scores) < len(rows):
        over = _told_apart_by(table, groups.ngroup(), column)
        if over and key(over) in names.MODEL and not chosen(table, "model"):
            raise InputError(
                f"{source_of(table)} has two columns that could name the model. Add --columns "
                f"model={over} or --columns model={_model_column(table)}."
            )
        if over and not _RATER.fullmatch(key(over)):
            kinds = rows["score"].abs().groupby(coded(table, over)[0][rows.index])
            if not _one_scale(kinds.max()):
                raise InputError(
                    f"{source_of(table)} has scores on different scales for each {over}. Add "
                    f"--columns metric={over}, and pick one with #NAME."
                )
        how = f", over {over}" if over else ""
        notes.append(f"{len(rows):,} scores of {len(scores):,} outputs are averaged{how}.")
    return scores


def _unscored(table: pd.DataFrame, blank: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """The outputs that have a row but no score, as `Evidence.absent`."""
    output = [column for column in scores if column != "score"]
    blank = blank[(blank["prompt"] != "") & (blank["model"] != "")]  # A footer names no output.
    if "sample" in output and (sample := find_column(table, names.SAMPLE)):
        blank = blank.assign(sample=pd.Series(texts(table, sample))[blank.index])
    keys = pd.MultiIndex.from_frame(blank[output]).unique()
    lacking = keys[~keys.isin(pd.MultiIndex.from_frame(scores[output]))]
    return lacking.to_frame(index=False).assign(state="missing")


def _told_apart_by(table: pd.DataFrame, outputs: pd.Series, score: str) -> str | None:
    """The column with the fewest values that differs between all the rows of each output."""
    sizes = {}
    for column in table.columns.drop(score):
        codes = pd.Series(coded(table, column)[0])[outputs.index]
        if codes.nunique() < len(codes) and (outputs * len(table) + codes).is_unique:
            sizes[column] = codes.nunique()
    return min(sizes, key=sizes.__getitem__, default=None)


def _prompt_columns(table: pd.DataFrame, prompt: str, taken: set[str]) -> pd.DataFrame | None:
    """The columns that say something of the prompt alone, to group by."""
    others = [column for column in table.columns if column != prompt and column not in taken]
    cells = pd.DataFrame({c: texts(table, c) for c in others}, index=texts(table, prompt))
    groups = cells.groupby(level=0, sort=False)
    steady = [column for column in others if groups[column].nunique().max() == 1]
    return groups[steady].first() if steady else None
