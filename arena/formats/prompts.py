"""Prompt files: which column is the text, which the id, and which the input media."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath

import pandas as pd

from arena.core.content import Part, Prompt
from arena.core.errors import InputError, listed
from arena.core.media import FileIndex
from arena.formats.cells import Places, json_of, media_of, names_media, prose_of
from arena.formats.columns import find_column, need_column, source_of, texts, where
from arena.formats.files import suffix_of
from arena.formats.ids import PromptIds
from arena.formats.names import INPUTS, ITEM, KEY, PROMPT_ID, PROMPT_TEXT, ROW_ID, VALUE, key
from arena.formats.tables import SUFFIXES, as_table, read_table
from arena.suites.grasp import files as grasp

log = logging.getLogger(__name__)

_TEXT = (*PROMPT_TEXT, "text", "description", "messages", VALUE, ITEM)
_ID = re.compile(r"(?i:(?<![a-z])(id|idx|index|no|nr|num|number)\W*$)|[a-z]I[dD]$|^#$")
_MAYBE_INPUTS = ("input", "inputs", "source", "sources")
_NUMBERED_INPUT = re.compile(rf"(?:{'|'.join(INPUTS)})\d+")


class FaultsError(InputError):
    """Everything that is wrong with the input, so that one round of repairs is enough."""

    def __init__(self, faults: Sequence[str]) -> None:
        self.faults = list(faults)
        shown = listed(faults, 50, "\n  ")
        super().__init__(shown if len(faults) == 1 else f"{len(faults):,} problems:\n  {shown}")


def find_prompt_file(folder: Path) -> Path | None:
    """`prompts.jsonl` or the like in `folder`, or beside it if it is called `outputs`."""
    for home in (folder, folder.resolve().parent)[: 1 + (folder.resolve().name == "outputs")]:
        named = (path for path in home.glob("[pP][rR][oO][mM][pP][tT][sS].*") if path.is_file())
        found = sorted(path for path in named if suffix_of(path) in SUFFIXES)
        if len(found) > 1:
            raise InputError(f"There are several prompt files: {listed(found)}. Give --prompts.")
        if found:
            return found[0]
    return None


def load_prompts(
    source: Path | pd.DataFrame, files: FileIndex | None = None, names: Collection[str] = ()
) -> tuple[Prompt, ...]:
    """Checked prompts. `names` are the ids that the outputs go by; they settle what an id is."""
    prompts, faults = read_prompts(source, files or FileIndex(), names)
    if faults:
        raise FaultsError(faults)
    return prompts


def read_prompts(
    source: Path | pd.DataFrame, files: FileIndex, names: Collection[str], *homes: Path
) -> tuple[tuple[Prompt, ...], list[str]]:
    """The prompts, and what is wrong with them. Paths may start from `homes` as well."""
    if isinstance(source, Path) and not source.is_fifo() and grasp.is_grasp(source):
        return grasp.load_prompts(source, files, names), []
    table = prompt_table(source)
    if isinstance(source, Path):
        homes = (source if source.is_dir() else source.parent, *homes)
    text = text_column(table)
    ids, column = _ids(table, text, names)
    return prompts_from(table, ids, files, homes, used={column})


def prompt_table(source: Path | pd.DataFrame) -> pd.DataFrame:
    """A file, a DataFrame, or a folder of Parquet shards in name order."""
    if isinstance(source, pd.DataFrame):
        return as_table(source)
    if not source.is_dir():
        return _with_own_ids(read_table(source, embedded="spill"))
    shards = sorted(source.glob("data-*.parquet")) or sorted(source.glob("[!.]*.parquet"))
    if not shards:
        raise InputError(f"{source} is a folder without Parquet files. Name the prompt file.")
    table = pd.concat([read_table(shard, embedded="spill") for shard in shards])
    table.index = pd.RangeIndex(1, len(table) + 1)
    table.attrs = {"source": str(source)}
    return table


def _with_own_ids(table: pd.DataFrame) -> pd.DataFrame:
    """Plain lines that all start with an id and a tab, or with a number as in a list."""
    for pattern in (r"([^\t]+)\t(.+)", r"(\d+)(?:[.):] +|[,;] *)(.+)") if ITEM in table else ():
        found = [re.fullmatch(pattern, line) for line in texts(table, ITEM)]
        pairs = {match[1]: match[2] for match in found if match}
        if len(pairs) == len(table):
            return table.drop(columns=ITEM).assign(id=list(pairs), prompt=list(pairs.values()))
    return table


def text_column(table: pd.DataFrame) -> str:
    return need_column(table, _TEXT, "the prompt's text")


def input_columns(table: pd.DataFrame) -> list[str]:
    """The first usual name that the table has, or else `input_image_1`, `input_image_2`, ..."""
    plain = find_column(table, INPUTS)
    for column in () if plain else (find_column(table, [name]) for name in _MAYBE_INPUTS):
        if column and any(map(names_media, table[column].head(1000))):
            plain = plain or column
    numbered = [column for column in table.columns if _NUMBERED_INPUT.fullmatch(key(column))]
    return ([plain] if plain else []) + sorted(numbered, key=lambda c: (len(key(c)), key(c)))


def prompts_from(
    table: pd.DataFrame,
    ids: Sequence[str],
    files: FileIndex,
    homes: Sequence[Path],
    used: Collection[str | None] = (),
) -> tuple[tuple[Prompt, ...], list[str]]:
    """A prompt per row, and the faults. The columns in `used` are not carried along."""
    text, inputs = text_column(table), input_columns(table)
    # In Alpaca's layout, `input` is what the instruction is about.
    about = key(text) == "instruction" and find_column(table, ["input"])
    words = [text, about] if about and about not in inputs else [text]
    others = [column for column in table.columns if column not in {*words, *inputs, *used}]
    unseen = [column for column in others if any(map(names_media, table[column].head(20)))]
    if unseen and not inputs:
        log.warning(
            "%s: the judge does not see the column %s. If it holds the images to edit, name it "
            "input_images.", source_of(table), listed(unseen),
        )  # fmt: skip
    cells = {column: table[column].tolist() for column in (*words, *inputs, *others)}
    places = Places(homes, (cell for column in inputs for cell in cells[column]))
    prompts: dict[str, tuple[int, Prompt]] = {}
    faults = []
    for row, id_ in enumerate(ids):
        parts: list[Part] = ["\n\n".join(prose_of(cells[column][row]) for column in words).strip()]
        if not parts[0]:
            faults.append(f"{where(table, row)}: the prompt is empty. Fill it in, or remove it.")
        for item in (item for column in inputs for item in places.items(cells[column][row])):
            try:
                parts.append(media_of(item, files, "Its input"))
            except InputError as error:
                faults.append(f"{where(table, row)}: {error}")
        prompt = Prompt(tuple(parts), id_, {name: json_of(cells[name][row]) for name in others})
        if not id_:
            faults.append(f"{where(table, row)}: the id is missing. Add it.")
        elif (first := prompts.setdefault(id_, (row, prompt)))[1] != prompt:
            faults.append(
                f"{where(table, row)}: the id {id_!r} is also that of another prompt "
                f"({table.attrs.get('unit', 'row')} {table.index[first[0]]}). Give each its own."
            )
    return tuple(prompt for _, prompt in prompts.values()), faults


def _ids(table: pd.DataFrame, text: str, names: Collection[str]) -> tuple[list[str], str | None]:
    """Each row's id, and its column: of the possible ones, that which names most outputs."""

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
