"""A table of votes or scores, told apart by its columns, and what `#` after its name picks."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from arena.core.errors import listed
from arena.core.evidence import Evidence
from arena.inputs import names
from arena.inputs.boards import listed_scores
from arena.inputs.matrices import is_matrix, read_matrix
from arena.inputs.metrics import Better
from arena.inputs.names import key
from arena.inputs.reading import Reading
from arena.inputs.rows import left_out_note, query_option, quoted, repeats, with_column
from arena.inputs.scores import model_column, prompt_column, read_scores
from arena.inputs.table import Table
from arena.inputs.tables import read_table
from arena.inputs.votes import is_vote_log, read_votes

_SIGNS: dict[str, Better] = {"+": "higher", "-": "lower"}
_BOARD = ("category", "leaderboard", "board", "subset", "task", "algorithm", *names.METRIC)
_ORDERED_LISTS = ("", "ranking", "rankings", "ranks", "ranked", "leaderboard", "order")
_MAYBE_CATEGORY = ("dimension", "aspect", "axis")  # Of prompts, unless a prompt has several.


def read_evidence(source: Path | pd.DataFrame, selector: str | None, reading: Reading) -> Evidence:
    """`selector` picks a table, one of the boards or metrics in it, and a column, in that order.

    `#` stands between them, and `-` or `+` before one says which way is better.
    """
    table = read_table(source, reading, "source", table=selector, embedded="skip")
    picks = re.split("#(?=.)", table.selector)
    signed = list(picks)
    if key(reading.columns.get("score", "")) == key(table.roles.get("score", "")):
        signed.append(reading.columns.get("score", ""))
    better = next((_SIGNS[pick[0]] for pick in signed if pick[:1] in _SIGNS), None)
    evidence = _read(table, [pick.lstrip("+-") for pick in picks if pick.lstrip("+-")], better)
    notes = [*evidence.notes, *_twins(evidence)]
    if table.left_out:
        notes.insert(0, left_out_note(table))
    if "note" in table.meaning:
        notes.insert(0, str(table.meaning["note"]))
    name = "DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    return replace(evidence, name=f"{name}#{selector}" if selector else name, notes=tuple(notes))


def _read(table: Table, picks: list[str], better: Better | None) -> Evidence:
    # Some list of names, deep in a file, need not be in order of merit.
    if names.ITEM in table.columns and key(table.part.rpartition(".")[2]) in _ORDERED_LISTS:
        return read_scores(listed_scores(table), better, None)
    if picks in ([], ["wins"]) and is_matrix(table):
        return read_matrix(table, are_counts=bool(picks))
    has_votes, metric = is_vote_log(table), None
    if column := _stacking_column(table, has_votes):
        table, kind, picks = _one_kind(table, column, picks)
        metric = kind if column == table.column("metric") else None
    if picks and table.roles.get("model") != names.EVERY:
        table = with_column(table, "winner" if has_votes else "score", "#".join(picks))
    return read_votes(table) if has_votes else read_scores(table, better, metric)


def _stacking_column(table: Table, has_votes: bool) -> str | None:
    """The column that says to which metric or leaderboard a row belongs."""
    if "metric" in table.roles:
        return table.roles["metric"]
    model, prompt = model_column(table), prompt_column(table)
    if model in table.columns and not prompt and not has_votes and repeats(table, model):
        return table.find(_BOARD)
    column = table.column("metric")
    if column and prompt and key(column) in _MAYBE_CATEGORY:
        kinds = pd.Series(table.coded(column)[0]).groupby(table.coded(prompt)[0]).nunique()
        return column if kinds.max() > 1 else None
    return column


def _one_kind(table: Table, column: str, picks: list[str]) -> tuple[Table, str, list[str]]:
    """The rows with one value in the column, that value, and the picks that are left."""
    codes, kinds = table.coded(column)
    wanted = key(picks[0]) if picks else None
    if named := [place for place, kind in enumerate(kinds) if key(kind) == wanted]:
        return table.take(np.isin(codes, named)), kinds[named[0]], picks[1:]
    if len(kinds) == 1:
        return table, kinds[0], picks
    rename = query_option(f"SELECT * RENAME ({quoted(column)} AS part) FROM source")
    raise table.refuse(
        f"holds several kinds of result in its column {column}: {listed(kinds, 20)}",
        settle=f"Pick one by adding it to the name, as in {shlex.quote('#' + kinds[0])}. To pool "
        f"them, add {rename}, and --by part to see each.",
    )


def _twins(evidence: Evidence) -> list[str]:
    """A note on names that differ only in case or spacing, and so may be one model."""
    scored = evidence.board if evidence.scores is None else evidence.scores
    if scored is not None:
        models = scored["model"].unique()
    else:
        assert evidence.battles is not None
        models = evidence.battles["a"].cat.categories
    spelled: dict[str, list[str]] = {}
    for model in models:
        plain = re.sub(r"[\s_-]|\.$", "", normalize("NFKC", model).casefold())
        spelled.setdefault(plain, []).append(model)
    if twins := [" and ".join(alike) for alike in spelled.values() if len(alike) > 1]:
        pairs = listed(twins, 5, "; ")
        return [f"These count as different models: {pairs}. Tip: If not, spell them alike."]
    return []
