"""Tables of scores: a row per output, or a leaderboard with a row per model."""

import re
from dataclasses import replace
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.inputs import names
from arena.inputs.boards import DECORATION, SUMMARY, Numbers, board_of, interval_of
from arena.inputs.cells import names_media
from arena.inputs.metrics import Better, is_rank, named_direction, stated_direction
from arena.inputs.names import key
from arena.inputs.rows import contents_of, failed_rows, query_option, quoted, repeats
from arena.inputs.table import Table

_INDEX = ("column1", "unnamed0")  # pandas' index, which has no name.
_MODEL = (*names.MODEL, "name", "item", "player", names.KEY)
_PROMPT = (*names.PROMPT_ID, "textid", *names.ROW_ID, *names.PROMPT_TEXT)
_OTHER_ROLES = {*_PROMPT, *_MODEL, *names.SAMPLE, *names.RATER, *names.LOW, *names.HIGH}
_NOT_A_SCORE = re.compile(
    r"(n|num|total)?(votes?|votecount|battles|samples|count|n)|.*(std|stderr)|se|variance|year|"
    r"group|column\d+|unnamed\d+|rank(low|high|spread)|ntotal|standarderror|turn|tstamp|timestamp|"
    r"(95)?ci(95)?|failed|.*status|.*code|taskid"
)
_REPEAT = re.compile(r"(run|trial|turn|repeat|repetition|rep|round|session|expert)(id|no)?")
_FAILED_CALL = (-99, -100, -999, -9999)
_MOST_KINDS = 50  # Of metrics in one column.


def model_column(table: Table) -> str | None:
    if column := table.column("model") or table.find(_MODEL):
        return column
    column = table.find(_INDEX)
    if column and not table.is_numeric(column) and not table.find(_PROMPT + names.FILE):
        return column
    return None


def prompt_column(table: Table) -> str | None:
    """A column in which no value repeats numbers the rows, unless the models repeat."""
    model = model_column(table)
    if column := table.roles.get("id") or table.roles.get("prompt"):
        return column
    found = [column for column in table.find_all(_PROMPT) if column != model]
    found += [c for c in table.columns if "." in c and key(c.rpartition(".")[2]) in names.PROMPT_ID]
    if repeating := [column for column in found if repeats(table, column)]:
        return repeating[0]
    is_board = model in table.columns and not repeats(table, model)
    return found[0] if found and not is_board else None


def read_scores(table: Table, better: Better | None, metric: str | None) -> Evidence:
    """`better` is what the user said, and `metric` the kind of score that these rows hold."""
    notes: list[str] = []
    if table.roles.get("model") == names.EVERY:
        table = _from_wide(table, better, notes)
    table = _from_paths(table, notes)
    model, prompt = model_column(table), prompt_column(table)
    if model is None:
        raise table.refuse(
            "holds neither votes nor scores",
            settle="Votes need --columns model_a=COLUMN, model_b= and winner=. A leaderboard "
            "needs model= and score=, and scores of outputs id= as well, with 'model=*' if each "
            "column is a model. --query or --preset reshapes any other table.",
        )
    _check_names(table, model, prompt)
    column = _score_column(table, [model, prompt], notes)
    title = metric if metric and key(column) in names.SCORE else column
    lower = (better or _direction(table, column, title)) == "lower"
    notes.append(f"In {title}, {'lower' if lower else 'higher'} is better.")

    failed = failed_rows(table, [model, column, prompt], notes)
    scored = table.with_rows(table.rows.assign(**{column: table.rows[column].mask(failed)}))
    values = scored.numbers(column, flags=True)
    _check_codes(table, column, values, better, is_ranked=bool(prompt) and is_rank(title))
    models = [name.strip(DECORATION) for name in table.texts(model)]
    rows = pd.DataFrame({"model": models, "score": -values if lower else values})
    if (blank := np.isnan(values) & ~failed).any():
        whose = listed(list(rows.loc[blank, "model"].unique()))
        notes.append(f"Rows left out because they have no {column}: {blank.sum():,} ({whose}).")
    if rows["score"].isna().all():
        raise InputError(f"{table.name} has no number under {column}. Pick another column.")

    settings = {"column": title if prompt else column, "lower_is_better": lower}
    if prompt is None:
        rows = rows if lower else rows.assign(**interval_of(table, column, values))
        board = board_of(table, _named(table, rows.dropna(subset="score")), notes)
        return Evidence(table.name, board=board, settings=settings, notes=tuple(notes))
    rows.insert(0, "prompt", table.texts(prompt))
    rows = _with_samples(table, _without_summaries(rows, notes))
    scores = _averaged(table, _named(table, rows.dropna(subset="score")), column, notes)
    return Evidence(
        table.name,
        scores=scores,
        absent=_unscored(rows, scores),
        prompts=_prompt_columns(table, prompt, [model, column]),
        contents=contents_of(table, prompt),
        settings=settings,
        notes=tuple(notes),
    )


def _candidates(table: Table) -> list[str]:
    """The columns that could be a score. True and false need a name such as `correct`."""
    free = [column for column in table.columns if column not in table.roles.values()]
    free = [c for c in free if key(c) not in _OTHER_ROLES and not _NOT_A_SCORE.fullmatch(key(c))]
    return [c for c in free if table.is_numeric(c) or (named_direction(c) and table.is_flag(c))]


def _from_wide(table: Table, better: Better | None, notes: list[str]) -> Table:
    """A column per model, as a row per output."""
    prompt = prompt_column(table) or table.find(_INDEX) or table.need("id")
    models = [column for column in _candidates(table) if column != prompt]
    if not models:
        raise table.refuse("has no column of numbers", settle="Drop --columns 'model=*'.")
    cells = pd.DataFrame({model: table.numbers(model, flags=True) for model in models})
    places = cells.rank(axis=1, method="min")
    if better is None and ((cells == places) | cells.isna()).all(axis=None):
        raise table.refuse(
            "may hold ranks, since each row counts from 1",
            settle="Add #- to its name if lower is better, or #+ if higher is.",
        )
    notes.append(f"Each column is read as a model: {listed(models)}.")
    rest = table.rows.drop(columns=models)
    rows = pd.concat(rest.assign(model=model, score=cells[model].to_numpy()) for model in models)
    roles = {**table.roles, "id": prompt, "model": "model", "score": "score"}
    return replace(table, rows=rows, roles=roles)


def _from_paths(table: Table, notes: list[str]) -> Table:
    """Paths of the form MODEL/ID.png stand in for the columns that are missing."""
    file = table.column_for("file", names.FILE)
    model, prompt = model_column(table), prompt_column(table)
    if not file or (model and (prompt or not repeats(table, model))):
        return table
    paths = [PureWindowsPath(path) for path in table.texts(file)]  # Takes either slash.
    models = table.texts(model) if model else [path.parent.name for path in paths]
    ids = table.texts(prompt) if prompt else [path.stem for path in paths]
    outputs = pd.DataFrame({"model": models, "id": ids, "folder": [path.parent for path in paths]})
    if outputs.drop_duplicates().duplicated(["model", "id"]).any() or not any(models):
        raise table.refuse(f"has paths in {file} that are not MODEL/ID", lacking=["model", "id"])
    notes.append(f"{paths[0].as_posix()} is read as the output of {models[0]}.")
    roles = {**table.roles, "model": model or "model", "id": prompt or "prompt_id"}
    rows = table.rows.assign(**{roles["model"]: models, roles["id"]: ids})
    return replace(table, rows=rows, roles=roles)


def _check_names(table: Table, model: str, prompt: str | None) -> None:
    """Refuse models that are single outputs, and ids that each stand for several prompts."""
    if isinstance(table.rows[model].iloc[0], dict):
        raise table.refuse(f"has records in {model}, not names", lacking=["model"])
    text = table.find((*names.PROMPT_TEXT, "text"))
    if "model" not in table.roles and not repeats(table, model):
        is_vague = key(model) not in names.MODEL
        if (is_vague and text) or all(map(names_media, table.texts(model))):
            raise table.refuse(f"names outputs in {model}, not models", lacking=["model"])
    if prompt and text and text != prompt and "id" not in table.roles:
        cells = pd.DataFrame({name: table.texts(name) for name in (prompt, text, model)})
        cells = cells[cells[text] != ""]
        # A text that is a model's own, such as a rewritten prompt, is on no other model's rows.
        is_shared = (cells.groupby(text)[model].nunique() > 1).all()
        if is_shared and (cells.groupby(prompt)[text].nunique() > 1).any():
            raise table.refuse(
                f"has one {prompt} for several values of {text}",
                settle=f"Add --columns id={text} or --columns id={prompt}.",
            )


def _score_column(table: Table, taken: list[str | None], notes: list[str]) -> str:
    if "score" in table.roles:
        return table.roles["score"]
    numeric = [column for column in _candidates(table) if column not in taken]
    scores = [column for column in numeric if not is_rank(column)]
    choice = table.find_all(names.SCORE) if not numeric else []  # To name the cell that is wrong.
    choice = choice or [c for c in scores if key(c) in names.SCORE] or scores or numeric
    if len(choice) != 1:
        fault = f"has several columns of numbers: {listed(numeric, 30)}"
        raise table.refuse(
            fault if numeric else "has no column of numbers",
            settle="Name the score by adding #COLUMN to its name, or with --columns score=COLUMN. "
            "If each column is a model, add --columns 'model=*'.",
        )
    if others := [other for other in scores if other != choice[0]]:
        notes.append(f"The score is {choice[0]}. Tip: FILE#COLUMN picks another: {listed(others)}.")
    return choice[0]


def _direction(table: Table, column: str, title: str) -> str:
    """What the header says, or else the preset, the caption, or the name of the metric."""
    # Beside other numbers, the caption may speak of those.
    caption = table.caption if set(_candidates(table)) <= {column} else ""
    said = stated_direction(title) or table.meaning.get("better") or stated_direction(caption)
    better = said or ("lower" if title == "#" else named_direction(title))
    if better not in ("higher", "lower"):
        raise table.refuse(
            f"does not say whether higher or lower is better in {title}",
            settle=f"Add #+{title} to its name if higher is, or #-{title} if lower is. "
            f"--columns score=+{column} and score=-{column} say the same.",
        )
    return str(better)


def _check_codes(
    table: Table, column: str, values: Numbers, better: Better | None, *, is_ranked: bool
) -> None:
    """Refuse a number that may stand for no score: a lone -1, or a rank of 0."""
    odd = np.unique(values[values <= 0] if is_ranked else values[values < 0])
    if not len(odd) or not (odd[0] in _FAILED_CALL or odd.tolist() in ([-1], [0])):
        return
    is_signed = not is_ranked and np.isin(values[~np.isnan(values)], (-1, 0, 1)).all()
    if is_signed and better:
        return
    code, name = int(odd[0]), quoted(column)
    blank = query_option(f"SELECT * REPLACE (nullif({name}, {code}) AS {name}) FROM source")
    shift = query_option(f"SELECT * REPLACE ({name} + {max(-code, 1)} AS {name}) FROM source")
    keep = f"#+{column} to its name" if is_signed else shift
    raise table.refuse(
        f"has {code} in {(values == code).sum():,} of its rows under {column}, which may mark a "
        "failed call or an output that was not rated",
        settle=f"If so, leave those cells empty or add {blank}. If it is a score, add {keep}.",
    )


def _without_summaries(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Without a spreadsheet's last rows, which have `Mean` or the like in place of a prompt."""
    labels = rows["prompt"].where(rows["prompt"] != "", rows["model"])
    found = [label for label in labels.unique()[-3:] if SUMMARY.fullmatch(label)]
    if not found or len(found) == labels.nunique():
        return rows
    notes.append(f"Rows left out because they sum up the others: {listed(found)}.")
    return rows[~labels.isin(found)]


def _with_samples(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    if (column := table.column("sample")) is None:
        return rows
    sampled = rows.assign(sample=pd.Series(table.texts(column)))
    outputs = sampled[["prompt", "model", "sample"]].drop_duplicates()
    several = outputs.duplicated(["prompt", "model"]).any()
    return sampled if several or not names.is_seed(column) else rows


def _named(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """`rows`, each of which must say whose score it is. Their index is their place in `table`."""
    for name in rows.columns.intersection(["prompt", "model"]):
        if (gaps := rows[name] == "").any():
            raise InputError(f"{table.where(gaps.idxmax())} has a score but no {name}. Add it.")
    return rows


def _averaged(table: Table, rows: pd.DataFrame, column: str, notes: list[str]) -> pd.DataFrame:
    """A row per output. Raters' scores are averaged, but not what may be several metrics."""
    groups = rows.groupby(list(rows.columns.drop("score")), as_index=False, sort=False)
    scores = groups["score"].mean()
    if len(scores) == len(rows):
        return scores
    raters = [table.roles["rater"]] if "rater" in table.roles else table.find_all(names.RATER)
    raters += [other for other in table.columns if _REPEAT.fullmatch(key(other))]
    keys = [groups.ngroup(), *(table.coded(rater)[0][rows.index] for rater in raters)]
    rating = rows.groupby(keys).ngroup()
    rating = rating[rating.duplicated(keep=False)]
    for other in table.columns if len(rating) else ():
        codes, kinds = table.coded(other)
        is_label = len(kinds) <= min(_MOST_KINDS, len(table) / 2) and not named_direction(other)
        differ = pd.Series(codes)[rating.index].groupby(rating).nunique() > 1
        if other != column and is_label and differ.all():
            raise table.refuse(
                f"has several scores of each output, one for each {other}",
                settle=f"To average them, add --columns rater={other}. To rank on one, add "
                f"--columns metric={other} and #VALUE after its name. If {other} is the model, "
                "the sample or part of the id, say so with --columns or --query.",
            )
    notes.append(f"{len(rows):,} scores of {len(scores):,} outputs are averaged.")
    return scores


def _unscored(rows: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """The outputs that have a row but no score, as `Evidence.absent`."""
    output = list(scores.columns.drop("score"))
    blank = rows[rows["score"].isna() & (rows["prompt"] != "") & (rows["model"] != "")]
    keys = pd.MultiIndex.from_frame(blank[output]).unique()
    lacking = keys[~keys.isin(pd.MultiIndex.from_frame(scores[output]))]
    return lacking.to_frame(index=False).assign(state="missing")


def _prompt_columns(table: Table, prompt: str, taken: list[str]) -> pd.DataFrame | None:
    """The columns that say something of the prompt alone, to group by."""
    others = [column for column in table.columns if column != prompt and column not in taken]
    cells = pd.DataFrame({c: table.texts(c) for c in others}, index=table.texts(prompt))
    groups = cells.groupby(level=0, sort=False)
    steady = [column for column in others if groups[column].nunique().max() == 1]
    return groups[steady].first() if steady else None
