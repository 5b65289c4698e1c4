"""Prompt ids: which column holds them, and which prompt a file's name stands for."""

import logging
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from pathlib import PureWindowsPath

import pandas as pd

from arena.core.errors import InputError
from arena.inputs.cells import names_media
from arena.inputs.columns import chosen, find_columns, source_of, text_of, texts
from arena.inputs.names import KEY, PROMPT_ID, ROW_ID, key
from arena.ranking.naming import loose_id

log = logging.getLogger(__name__)

ID = ("id", *PROMPT_ID, *ROW_ID, KEY)

_ID_LIKE = re.compile(r"(?i:(?<![a-z])(id|idx|index|no|nr|num|number)\W*$)|[a-z]I[dD]$|^#$")
_SHORTEST_CUT = 40  # Letters. A shorter name is more likely another prompt than a cut one.

# Each row's id, and the column that it is from.
Ids = tuple[list[str], str | None]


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


class PromptTexts:
    """Finds the prompt that a file is named after, given a map from each text to its id.

    Scripts change a prompt's case, spaces and punctuation, and cut a long one short. A name that
    could then be either of two prompts finds neither.
    """

    def __init__(self, ids: Mapping[str, str]) -> None:
        self._exact = ids
        self._letters = sorted((key(text), id_) for text, id_ in ids.items())

    def find(self, name: str) -> str | None:
        if id_ := self._exact.get(text_of(name)):
            return id_
        letters = key(name)
        at = bisect_left(self._letters, (letters,))
        near = self._letters[at : at + 2]
        fits = [id_ for text, id_ in near if text == letters]
        if not fits and len(letters) >= _SHORTEST_CUT:
            fits = [id_ for text, id_ in near if text.startswith(letters)]
        return fits[0] if len(fits) == 1 else None


def choose_ids(table: pd.DataFrame, text: str, names: Collection[str]) -> Ids:
    """Of the columns that may hold the ids, the one that matches most of `names`."""

    def named(way: Ids) -> int:
        ids = PromptIds(way[0])
        return sum(ids.find(name) is not None for name in names)

    told = chosen(table, "id")
    usual = [told] if told else find_columns(table, ID)
    rest = {} if told else {c: texts(table, c) for c in table.columns if c not in (text, *usual)}
    rest = {column: ids for column, ids in rest.items() if len(set(ids)) == len(ids)}
    # A column of other numbers, such as seeds, may fit the files by chance.
    doubtful = [c for c, ids in rest.items() if "".join(ids).isdecimal() and not _ID_LIKE.search(c)]
    ways: list[Ids] = [(texts(table, c), c) for c in usual]
    ways += [(ids, column) for column, ids in rest.items() if column not in doubtful]
    ways += [(list(map(stem_of, ids)), column) for ids, column in ways]
    words = texts(table, text)
    # So may a few prompts that are bare numbers.
    numbered = sum(number <= len(table) for number in _numbers_among(names))
    if not told and named((words, None)) > numbered:
        ways.append((words, None))
    best = max(ways, key=named, default=None)
    if best and (usual or named(best) >= max(1, numbered / 2)):
        return best
    ids = _row_numbers(table, names)
    for column in doubtful:
        as_good = named((rest[column], None)) >= max(2, named((ids, None)))
        if as_good and [id_.lstrip("0") or "0" for id_ in rest[column]] != ids:
            raise InputError(
                f"{source_of(table)} has no ids. The outputs may be numbered by row or by the "
                f"column {column}. Give --columns id={key(column)}, or add a column id."
            )
    log.info("The prompts have no ids, so output %s is for: %.60s", ids[0], words[0])
    return ids, None


def is_one_off(names: Collection[str], ids: PromptIds) -> bool:
    """Whether files count from 0 and ids from 1, or the reverse, which pairs every file wrongly."""
    found = [ids.find(name) is not None for name in names]
    if all(found) or not any(found) or not all(n.isdecimal() and len(n) < 10 for n in names):
        return False
    return any(all(ids.find(str(int(name) + step)) for name in names) for step in (1, -1))


def stem_of(id_: str) -> str:
    """An id without the folder and suffix of a file's name, or the `.0` that pandas adds."""
    return PureWindowsPath(id_).stem if names_media(id_) else re.sub(r"^(\d+)\.0$", r"\1", id_)


def _numbers_among(names: Collection[str]) -> set[int]:
    return {int(name) for name in names if name.isdecimal() and len(name) < 10}


def _row_numbers(table: pd.DataFrame, names: Collection[str]) -> list[str]:
    """Ids for rows that have none. A wrong start would show every image with the wrong prompt."""
    used = _numbers_among(names)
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
