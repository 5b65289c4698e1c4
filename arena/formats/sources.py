"""A file of votes or scores, told apart by its columns."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.formats.columns import (
    find_column,
    is_blank,
    is_numeric,
    numbers,
    source_of,
    text_of,
    where,
)
from arena.formats.names import ITEM, KEY, MODEL, SIDES, VALUE, key
from arena.formats.scores import has_scores, read_scores, split_boards
from arena.formats.tables import read_tables
from arena.formats.votes import is_vote_log, read_votes

_ORDERED_LISTS = ("ranking", "rankings", "ranks", "ranked", "leaderboard", "order")
_MAIN_TABLES = ("full", "overall", "all", "leaderboard", "models", "ranking")
_SUMMARY = re.compile(
    r"(?i)((grand )?totals?|sum|average|avg\.?|mean|median):?|(correlation|spearman|kendall)\b.*"
)
_OWN = ("id", "name", "key")  # Of the nested thing, such as a vendor, and not of the row.


def split_reference(reference: str | Path) -> tuple[Path, str | None]:
    """`FILE#COLUMN` as its two parts. Either may hold a `#` of its own."""
    text = os.path.expanduser(reference)
    cuts = [len(text)] + [at for at in reversed(range(len(text))) if text[at] == "#"]
    cut = next((at for at in cuts if os.path.exists(text[:at])), cuts[-1] or len(text))
    return Path(text[:cut]), text[cut + 1 :].strip() or None


def read_evidence(path: Path, selector: str | None = None) -> Evidence:
    """`selector` is `COLUMN`, or where the file has several tables, `TABLE` or `TABLE#COLUMN`."""
    return evidence_from(read_tables(path, embedded="skip"), str(path), selector)


def evidence_from(tables: dict[str, pd.DataFrame], source: str, selector: str | None) -> Evidence:
    usable = {}
    for name, table in tables.items():
        if ITEM in table and name and _last(name) not in _ORDERED_LISTS:
            continue  # Some list of names, deep in a file, need not be in order of merit.
        table = _flattened(table)
        if is_vote_log(table):
            usable[name] = table
        elif has_scores(table):
            boards = {f"{name}.{n}".lstrip("."): part for n, part in split_boards(table).items()}
            usable |= boards or {name: table}
    if not usable:
        table = max(tables.values(), key=len)
        raise InputError(
            f"{source_of(table)} holds neither votes nor scores. Its columns are: "
            f"{listed(list(table.columns), 30)}. Votes need model_a, model_b and winner; a "
            "leaderboard needs model and a number; scores of outputs need prompt as well."
        )
    name, column, notes = _choose(usable, source, selector)
    table = usable[name]
    while len(table) > 1 and (label := _summary_label(table)):
        notes.append(f"{where(table, -1)} ({label}) sums up the others, and is left out.")
        table = table.iloc[:-1]
    evidence = (read_votes if is_vote_log(table) else read_scores)(table, column)
    title = f"{source}#{selector}" if selector else source
    return replace(evidence, name=title, notes=(*notes, *evidence.notes))


def _summary_label(table: pd.DataFrame) -> str | None:
    """The word of a last row such as `Total`, if its gaps or its numbers show that it is one."""
    last = table.iloc[-1]
    words = [text for text in map(text_of, last) if any(map(str.isalpha, text))]
    if table.shape[1] < 2 or len(words) != 1 or not _SUMMARY.fullmatch(words[0]):
        return None
    for column in table.columns:
        if is_blank(last[column]):
            if not table[column].iloc[:-1].map(is_blank).any():
                return words[0]
        elif len(table) > 2 and is_numeric(table, column) and text_of(last[column]) != words[0]:
            *above, total = numbers(table, column)
            sums = np.array([np.nansum(above), np.nanmean(above), np.nanmedian(above)])
            rounding = 0.501 * 10.0 ** -len(f"{total:.10g}".partition(".")[2])
            counts_rows = above == list(range(1, len(table))) and total == len(table)
            if (abs(sums - total) < rounding).any() and not counts_rows:
                return words[0]
    return None


def _flattened(table: pd.DataFrame) -> pd.DataFrame:
    """Fields nested in a record, such as `stats.elo`, as columns under their own names."""
    for column in [name for name in table.columns if isinstance(table[name].iloc[0], dict)]:
        cells = [cell if isinstance(cell, dict) else {} for cell in table[column]]
        names_a_model = key(column) in MODEL or any(key(column) in pair for pair in SIDES)
        table = table.drop(columns=column)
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
    if len(named) == 1 and (column or not find_column(tables[named[0]], [wanted])):
        return named[0], column or None, []
    if len(tables) == 1:
        return next(iter(tables)), selector, []
    fit = [n for n in tables if not selector or find_column(tables[n], [selector.lstrip("-")])]
    # Beside a real table, a bare list or map is its metadata.
    fit = [name for name in fit if not _is_bare(tables[name])] or fit
    if len(fit) == 1:
        return fit[0], selector, []
    main = [name for name in fit if _last(name) in _MAIN_TABLES]
    if len(main) == 1:
        others = listed([name for name in fit if name != main[0]])
        return main[0], selector, [f"The table is {main[0]}. FILE#TABLE picks another: {others}."]
    shown = [f"{name} ({listed(list(tables[name].columns), 8)})" for name in fit or tables]
    raise InputError(
        f"{source} holds several tables: {listed(shown, 20, '; ')}. Pick one by adding #TABLE, "
        "#COLUMN or #TABLE#COLUMN to its name."
    )


def _last(name: str) -> str:
    return key(name.rpartition(".")[2])


def _is_bare(table: pd.DataFrame) -> bool:
    return table.shape[1] == 1 or list(table.columns) == [KEY, VALUE]
