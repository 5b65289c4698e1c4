"""Prompt ids: which column holds them, and which prompt a file's name stands for."""

import logging
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from pathlib import PureWindowsPath

from arena.core.errors import InputError
from arena.inputs.cells import names_media
from arena.inputs.names import KEY, PROMPT_ID, ROW_ID, key
from arena.inputs.table import Table
from arena.inputs.values import text_of
from arena.ranking.naming import loose_id

log = logging.getLogger(__name__)

ID = ("id", *PROMPT_ID, *ROW_ID, KEY)

_ID_LIKE = re.compile(r"(?i:(?<![a-z])(id|idx|index|no|nr|num|number)\W*$)|[a-z]I[dD]$|^#$")
# The letters that a name needs to stand for a longer prompt: any name, and one known to be cut.
_LONG_NAME, _CUT_NAME = 40, 12

# Each row's id, and the column that it is from.
Ids = tuple[list[str], str | None]


class UnclearNumbersError(InputError):
    """The prompts have no ids, and the files' numbers do not show where the count starts."""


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

    def find(self, name: str, *, is_cut: bool = False) -> str | None:
        if id_ := self._exact.get(text_of(name)):
            return id_
        letters = key(name)
        at = bisect_left(self._letters, (letters,))
        near = self._letters[at : at + 2]
        fits = [id_ for text, id_ in near if text == letters]
        if not fits and len(letters) >= (_CUT_NAME if is_cut else _LONG_NAME):
            fits = [id_ for text, id_ in near if text.startswith(letters)]
        return fits[0] if len(fits) == 1 else None


def choose_ids(table: Table, text: str, names: Collection[str]) -> Ids:
    """The ids that name most of the files: a column's, the prompts' texts, or the rows' numbers."""

    def named(way: Ids) -> int:
        ids = PromptIds(way[0])
        return sum(ids.find(name) is not None for name in names)

    told = table.roles.get("id")
    usual = [told] if told else table.find_all(ID)
    ways: list[Ids] = [(table.texts(column), column) for column in usual]
    doubtful: list[Ids] = []  # Other numbers, such as seeds, may fit the files by chance.
    for column in [] if told else table.columns:
        if column not in (text, *usual) and len(set(ids := table.texts(column))) == len(table):
            is_number = "".join(ids).isdecimal() and not _ID_LIKE.search(column)
            (doubtful if is_number else ways).append((ids, column))
    ways += [(list(map(stem_of, ids)), column) for ids, column in ways]
    words = table.texts(text)
    # So may a few prompts that are bare numbers.
    numbered = sum(number <= len(table) for number in _numbers_among(names))
    if not told and named((words, None)) > numbered:
        ways.append((words, None))
    best = max(ways, key=named, default=None)
    if best and (usual or named(best) >= max(1, numbered / 2)):
        return best
    rows = _row_numbers(table, names)
    for way in doubtful:
        if named(way) >= max(2, named((rows, None))) and list(map(loose_id, way[0])) != rows:
            raise table.refuse(
                f"has no ids. The outputs may be numbered by row or by the column {way[1]}",
                settle="Give --columns id=COLUMN, or add a column id.",
            )
    log.info("The prompts have no ids, so output %s is for: %.60s", rows[0], words[0])
    return rows, None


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


def _row_numbers(table: Table, names: Collection[str]) -> list[str]:
    """Ids for rows that have none. A wrong start would show every image with the wrong prompt."""
    used = _numbers_among(names)
    counts = [tuple(range(len(table)))]
    if table.unit == "line":  # Blank lines may have been counted.
        counts.append(tuple(line - 1 for line in table.rows.index))
    ways = dict.fromkeys(tuple(n + start for n in count) for count in counts for start in (0, 1))
    fitting = [way for way in ways if used <= set(way)]
    if not used:
        fitting = fitting[:1]
    elif len(fitting) != 1:
        raise UnclearNumbersError(
            f"{table.name} has {len(table):,} prompts without ids, and the outputs are "
            f"numbered from {min(used)} to {max(used)}, so it is unclear which prompt each number "
            "means. Save the prompts as a table with the columns id and prompt."
        )
    return [str(number) for number in fitting[0]]
