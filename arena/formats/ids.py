"""Prompt ids: which column holds them, and which prompt a file's name stands for."""

import logging
import re
from collections.abc import Collection, Iterable
from pathlib import PureWindowsPath

import pandas as pd

from arena.core.errors import InputError
from arena.formats.cells import names_media
from arena.formats.columns import find_column, source_of, texts
from arena.formats.names import KEY, PROMPT_ID, ROW_ID
from arena.ranking.naming import loose_id

log = logging.getLogger(__name__)

_ID = re.compile(r"(?i:(?<![a-z])(id|idx|index|no|nr|num|number)\W*$)|[a-z]I[dD]$|^#$")


class PromptIds:
    """Finds an id as it is spelled, or else whatever its case and leading zeros.

    Where `7` and `007` are both ids, only the exact spelling finds either.
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self._exact = {id_: id_ for id_ in ids}
        self._loose: dict[str, str | None] = {}
        for id_ in self._exact:
            key = loose_id(id_)
            self._loose[key] = None if key in self._loose else id_

    def find(self, name: str) -> str | None:
        return self._exact.get(name) or self._loose.get(loose_id(name))


def choose_ids(
    table: pd.DataFrame, text: str, names: Collection[str]
) -> tuple[list[str], str | None]:
    """Each row's id, and the column it is from: the one that matches most of `names`."""

    def named(way: tuple[list[str], str | None]) -> int:
        ids = PromptIds(way[0])
        return sum(ids.find(name) is not None for name in names)

    usual = [c for name in ("id", *PROMPT_ID, *ROW_ID, KEY) if (c := find_column(table, [name]))]
    rest = {c: texts(table, c) for c in table.columns if c not in (text, *usual)}
    rest = {column: ids for column, ids in rest.items() if len(set(ids)) == len(ids)}
    # A column of other numbers, such as seeds, may fit the files by chance.
    doubtful = [c for c, ids in rest.items() if "".join(ids).isdecimal() and not _ID.search(c)]
    ways: list[tuple[list[str], str | None]] = [(texts(table, c), c) for c in usual]
    ways += [(ids, column) for column, ids in rest.items() if column not in doubtful]
    ways += [(list(map(_stem, ids)), column) for ids, column in ways]
    ways.append((texts(table, text), None))
    best = max(ways, key=named)
    if usual or named(best):
        return best
    ids = _numbers(table, names)
    for column in doubtful:
        as_good = named((rest[column], None)) >= max(2, named((ids, None)))
        if as_good and [id_.lstrip("0") or "0" for id_ in rest[column]] != ids:
            raise InputError(
                f"{source_of(table)} has no ids. The outputs may be numbered by row or by the "
                f"column {column}. Name the right column 'id', or add one."
            )
    log.info("The prompts have no ids, so output %s is for: %.60s", ids[0], ways[-1][0][0])
    return ids, None


def _stem(id_: str) -> str:
    return PureWindowsPath(id_).stem if names_media(id_) else id_


def _numbers(table: pd.DataFrame, names: Collection[str]) -> list[str]:
    """Ids for rows that have none. A wrong start would show every image with the wrong prompt."""
    used = {int(name) for name in names if name.isdecimal() and len(name) < 10}
    counts = [tuple(range(len(table)))]
    if table.attrs.get("unit") == "line":  # Blank lines may have been counted.
        counts.append(tuple(line - 1 for line in table.index))
    ways = dict.fromkeys(tuple(n + start for n in count) for count in counts for start in (0, 1))
    fitting = [way for way in ways if used <= set(way)]
    if not used:
        fitting = fitting[:1]
    elif len(fitting) != 1:
        raise InputError(
            f"{source_of(table)} has {len(table):,} prompts without ids, and the outputs are "
            f"numbered from {min(used)} to {max(used)}, so it is unclear which prompt each number "
            "means. Save the prompts as a table with the columns id and prompt."
        )
    return [str(number) for number in fitting[0]]
