"""A file of votes or scores, told apart by its columns."""

import os
import re
import shlex
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.inputs import peers
from arena.inputs.boards import listed_scores
from arena.inputs.choices import Columns, choose, has_column
from arena.inputs.columns import (
    chosen,
    coded,
    fields_of,
    find_column,
    is_blank,
    is_numeric,
    numbers,
    source_of,
    suggestion,
    text_of,
    texts,
    where,
)
from arena.inputs.names import ITEM, KEY, MODEL, RANK, ROLES, SCORE, SIDES, VALUE, key
from arena.inputs.scores import has_scores, read_scores, split_scores
from arena.inputs.tables import read_tables
from arena.inputs.votes import is_matrix, is_vote_log, read_matrix, read_votes

_ORDERED_LISTS = ("ranking", "rankings", "ranks", "ranked", "leaderboard", "order")
_MAIN_TABLES = ("full", "overall", "all", "leaderboard", "models", "ranking")
# The labels of a last row that sums up the others, and how it would have been computed.
_SUMMARIES = {
    r"(grand )?totals?|sum": "sum",
    r"average|avg\.?|mean|all|overall|(correlation|spearman|kendall)\b.*": "mean",
    "median": "median",
    r"std|stdev|sd": "std",
}
# Columns that mark a failed call, and the cells that do so.
_FAILED = {
    "error": r"(?!(false|no|none|null|nan?|n/a|ok)$)[a-z]",
    "failed": r"(true|yes|1)$",
    "status": r"error|fail|time.?out|timed|refus|invalid",
}
_OWN = ("id", "name", "key")  # Of the nested thing, such as a vendor, and not of the row.


def split_reference(reference: str | Path) -> tuple[Path, str | None]:
    """`FILE#COLUMN` as its two parts. Either may hold a `#` of its own."""
    text = os.path.expanduser(reference)
    cuts = [len(text)] + [at for at in reversed(range(len(text))) if text[at] == "#"]
    cut = next((at for at in cuts if os.path.exists(text[:at])), cuts[-1] or len(text))
    return Path(text[:cut]), text[cut + 1 :].strip() or None


def read_evidence(path: Path, selector: str | None = None, *, columns: Columns = None) -> Evidence:
    """`selector` is `COLUMN`, or where the file has several tables, `TABLE` or `TABLE#COLUMN`."""
    return evidence_from(read_tables(path, embedded="skip", columns=columns), str(path), selector)


def evidence_from(tables: dict[str, pd.DataFrame], source: str, selector: str | None) -> Evidence:
    usable = _usable(tables, selector or "")
    if not usable:
        table = max(tables.values(), key=len)
        if find_column(table, MODEL) and (score := find_column(table, SCORE)):
            numbers(table, score)  # Names the cell that is no number.
        raise InputError(
            f"{source_of(table)} holds neither votes nor scores. Its columns are: "
            f"{listed(list(table.columns), 30)}. Votes need model_a, model_b and winner; a "
            "leaderboard needs model and a number; scores of outputs need id as well. Name them, "
            f"perhaps with {_likely_columns(table)}."
        )
    name, column, notes = _choose(usable, source, selector)
    evidence = _read(usable[name], column or "", notes)
    notes += [*evidence.notes, *_twins(evidence), *_failures(usable[name])]
    title = f"{source}#{selector}" if selector else source
    return replace(evidence, name=title, notes=tuple(notes))


def _usable(tables: dict[str, pd.DataFrame], selector: str) -> dict[str, pd.DataFrame]:
    usable = {}
    for name, table in tables.items():
        if ITEM in table and name and _last(name) not in _ORDERED_LISTS:
            continue  # Some list of names, deep in a file, need not be in order of merit.
        table = _flattened(table, selector)
        known = peers.recognised(table, peers.RANKINGS)[0]
        if ITEM in table or is_matrix(table) or is_vote_log(known):
            usable[name] = table
        elif has_scores(known):
            parts = {f"{name}.{n}".lstrip("."): part for n, part in split_scores(table).items()}
            usable |= parts or {name: table}
    return usable


def _read(table: pd.DataFrame, column: str, notes: list[str]) -> Evidence:
    """`column` names the winners or the scores. A `-` or `+` before it says which way is better."""
    if ITEM in table:
        return read_scores(listed_scores(table))
    if is_matrix(table) and not column:
        return read_matrix(table)
    while len(table) > 1 and (label := _summary_label(table)):
        notes.append(f"{where(table, -1)} ({label}) sums up the others, and is left out.")
        table = table.iloc[:-1]
    sign = column[:1] if column.startswith(("-", "+")) else ""
    known, peer = peers.recognised(table, peers.RANKINGS)
    role = "winner" if is_vote_log(known) else "score"
    if column := column.removeprefix(sign):
        if not has_column(table, column):
            found = listed(list(fields_of(table)), 30)
            raise InputError(f"{source_of(table)} has no column {column!r}. Use one of: {found}.")
        known, peer = peers.recognised(choose(table, {role: column}), peers.RANKINGS)
    elif (score := chosen(known, "score")) and not chosen(table, "score"):
        notes.append(f"The score is {score}. FILE#COLUMN picks another.")
    return read_votes(known, peer) if role == "winner" else read_scores(known, sign)


def _likely_columns(table: pd.DataFrame) -> str:
    """Two columns that hold the same few names are the sides of votes."""
    head = table.head(1000)
    cells = {c: set(texts(head, c)) - {""} for c in table.columns[:50] if not is_numeric(head, c)}
    for a, b in combinations(cells, 2):
        if cells[a] & cells[b] or (len(a) > 2 and a[:-1] == b[:-1]):
            sides = {"model_a": a, "model_b": b}
            options = [f"--columns {shlex.quote(f'{role}={c}')}" for role, c in sides.items()]
            return " ".join([*options, suggestion(choose(table, sides), "winner")])
    return suggestion(table, "model")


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
    if twins := [" and ".join(names) for names in spelled.values() if len(names) > 1]:
        return [f"{listed(twins, 5, '; ')} count as different models. If not, spell them alike."]
    return []


def _failures(table: pd.DataFrame) -> list[str]:
    """A note on rows that the file itself marks as failed, as scripts may fill in 0 or a tie."""
    notes = []
    for name, says_so in _FAILED.items():
        if column := find_column(table, [name]):
            codes, words = coded(table, column)
            if count := np.array([bool(re.match(says_so, w.lower())) for w in words])[codes].sum():
                notes.append(
                    f"Rows that {column} marks as failed: {count:,}. Any score or winner in them "
                    "counts. If it should not, leave that cell empty."
                )
    return notes


def _summary_label(table: pd.DataFrame) -> str | None:
    """The word of a last row such as `Total`, if its gaps or its numbers show that it is one."""
    last = table.iloc[-1]
    words = {c: text for c in table if any(map(str.isalpha, text := text_of(last[c])))}
    if table.shape[1] < 2 or len(words) != 1:
        return None
    ((place, word),) = words.items()
    if not (kind := _summary_kind(word)) or (labels := texts(table, place)).count(word) > 1:
        return None
    data = [not _summary_kind(label) for label in labels]
    for column in table.columns.drop(place):
        if is_blank(last[column]):
            if not table[column][data].map(is_blank).any():
                return word
        elif key(column) not in ROLES["id"] + RANK and sum(data) > 1 and is_numeric(table, column):
            values = pd.Series(numbers(table, column))
            stated = values.iloc[-1]
            rounding = 0.501 * 10.0 ** -len(f"{stated:.10g}".partition(".")[2])
            if abs(values[data].agg(kind) - stated) <= min(rounding, abs(stated) / 20):
                return word
    return None


def _summary_kind(label: str) -> str | None:
    label = label.lower().rstrip(":")
    return next((kind for form, kind in _SUMMARIES.items() if re.fullmatch(form, label)), None)


def _flattened(table: pd.DataFrame, selector: str) -> pd.DataFrame:
    """Fields nested in a record, such as `stats.elo`, as columns under their own names."""
    for column in table.columns:
        named = f"{column}." in selector or column in table.attrs.get("roles", {}).values()
        if named or not isinstance(table[column].iloc[0], dict):
            continue
        cells = [cell if isinstance(cell, dict) else {} for cell in table[column]]
        table = table.drop(columns=column)
        names_a_model = key(column) in MODEL or any(key(column) in pair for pair in SIDES)
        for field, first in cells[0].items():
            name = column if names_a_model and field == "name" else str(field)
            if name != column and (key(name) in map(key, table.columns) or key(name) in _OWN):
                name = f"{column}.{field}"
            if not isinstance(first, dict | list):
                table[name] = pd.Series([c.get(field) for c in cells], table.index, object)
    return table


def _choose(
    tables: dict[str, pd.DataFrame], source: str, selector: str | None
) -> tuple[str, str | None, list[str]]:
    """The table, what is left of the selector, and a note if the choice was ours."""
    wanted, _, column = (selector or "").partition("#")
    named = [name for name in tables if wanted and key(wanted) in (key(name), _last(name))]
    if len(named) == 1 and (column or not has_column(tables[named[0]], wanted)):
        return named[0], column or (wanted[0] if wanted[0] in "-+" else None), []
    if len(tables) == 1:
        return next(iter(tables)), selector, []
    fit = [n for n in tables if not selector or has_column(tables[n], selector.lstrip("-+"))]
    # Beside a real table, a bare list or map is its metadata.
    fit = [name for name in fit if not _is_bare(tables[name])] or fit
    if len(fit) == 1:
        return fit[0], selector, []
    main = [name for name in fit if _last(name) in _MAIN_TABLES]
    if len(main) == 1:
        others = listed([name for name in fit if name != main[0]])
        return main[0], selector, [f"The table is {main[0]}. FILE#TABLE picks another: {others}."]
    first = next(iter(tables))
    if metric := chosen(tables[first], "metric"):
        raise InputError(
            f"{source} holds several kinds of score in its column {metric}: "
            f"{listed(list(tables), 20)}. Pick one, as in {shlex.quote(f'{source}#{first}')}."
        )
    shown = [f"{name} ({listed(list(tables[name].columns), 8)})" for name in fit or tables]
    raise InputError(
        f"{source} holds several tables: {listed(shown, 20, '; ')}. Pick one by adding #TABLE, "
        "#COLUMN or #TABLE#COLUMN to its name."
    )


def _last(name: str) -> str:
    return key(name.rpartition(".")[2])


def _is_bare(table: pd.DataFrame) -> bool:
    return table.shape[1] == 1 or list(table.columns) == [KEY, VALUE]
