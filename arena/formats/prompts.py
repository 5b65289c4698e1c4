"""Prompt files: which column is the text, which the id, and which the input media."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

from arena.core.content import Part, Prompt
from arena.core.errors import InputError, listed
from arena.core.media_files import FileIndex
from arena.formats.cells import Places, json_of, media_of, names_media, prose_of
from arena.formats.columns import find_column, need_column, source_of, texts, where
from arena.formats.files import suffix_of
from arena.formats.ids import choose_ids
from arena.formats.names import INPUTS, ITEM, PROMPT_TEXT, VALUE, key
from arena.formats.tables import SUFFIXES, as_table, read_table

log = logging.getLogger(__name__)

# Prompt files that are no table. Each is `read(path, files, names)`, which returns the prompts, or
# None for a file that is not its own.
PROMPT_FILES = ("arena.suites.grasp.files:read_prompt_file",)

_TEXT = (*PROMPT_TEXT, "text", "description", "messages", VALUE, ITEM)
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
    """Checked prompts. `names` are the outputs' file names, which decide the column of ids."""
    prompts, faults = read_prompts(source, files or FileIndex(), names)
    if faults:
        raise FaultsError(faults)
    return prompts


def read_prompts(
    source: Path | pd.DataFrame, files: FileIndex, names: Collection[str], *homes: Path
) -> tuple[tuple[Prompt, ...], list[str]]:
    """The prompts, and what is wrong with them. Paths may start from `homes` as well."""
    if isinstance(source, Path) and not source.is_fifo():  # A pipe can be read only once.
        for entry in PROMPT_FILES:
            if (prompts := resolve_name(entry)(source, files, names)) is not None:
                return prompts, []
    table = prompt_table(source)
    if isinstance(source, Path):
        homes = (source if source.is_dir() else source.parent, *homes)
    text = text_column(table)
    ids, column = choose_ids(table, text, names)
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
    """Split off the ids if every line starts with an id and a tab, or is numbered as in a list."""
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
