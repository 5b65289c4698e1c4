"""Prompt files: which column is the text, which the id, and which the input media."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from arena.core.content import Part, Prompt
from arena.core.errors import InputError, listed
from arena.core.media_files import FileIndex
from arena.core.pixels import ValueRange
from arena.inputs.cells import Places, json_of, media_of, names_media, prose_of, turns_of
from arena.inputs.files import read_text, suffix_of
from arena.inputs.formats import SUFFIXES
from arena.inputs.ids import choose_ids
from arena.inputs.names import INPUTS, ITEM, PROMPT_TEXT, VALUE, key
from arena.inputs.published import Published
from arena.inputs.reading import Reading
from arena.inputs.table import Table
from arena.inputs.tables import read_table
from arena.inputs.values import text_of

TEXT = (*PROMPT_TEXT, "text", "description", "turns", "messages", VALUE, ITEM)
_INSTRUCTIONS = (
    "instruction", "edit_instruction", "editing_instruction", "edit_prompt", "editing_prompt",
    "edit", "edit_text", "edited_prompt", "target_prompt",
)  # fmt: skip
# Words in the name of a column of images that were edited, and of one that shows a result.
SOURCE_WORDS = re.compile(r"source|src|orig|input|before")
_RESULT_WORDS = re.compile(r"target|output|edited|result|after|mask|thumb|truth|^gt|gt$")
_MAYBE_INPUTS = ("input", "inputs", "source", "sources")
_NUMBERED_INPUT = re.compile(rf"(?:{'|'.join(INPUTS)})\d+")

# The prompts, and what is wrong with them.
Prompts = tuple[tuple[Prompt, ...], list[str]]


@dataclass(frozen=True)
class Request:
    """How to read the prompts.

    stored: a database's prompts, which stand in for a prompt file.
    without_sources: the user has said that no picture near the prompts is an image to edit.
    sourceless: collects the names of the tables of edit instructions that list no image to edit.
    """

    prompts: Path | pd.DataFrame | None = None
    reading: Reading = field(default_factory=Reading)
    files: FileIndex = field(default_factory=FileIndex)
    stored: Sequence[Prompt] = ()
    suites: Sequence[Published] = ()
    without_sources: bool = False
    sourceless: list[str] = field(default_factory=list)
    value_range: ValueRange = None

    @property
    def homes(self) -> list[Path]:
        """The prompt file's folder, if there is one."""
        source = self.prompts
        return [source if source.is_dir() else source.parent] if isinstance(source, Path) else []


@contextmanager
def requested(
    prompts: Path | pd.DataFrame | None,
    reading: Reading | None,
    files: FileIndex | None,
    stored: Sequence[Prompt] = (),
    suites: Sequence[Published] = (),
) -> Iterator[Request]:
    """A request whose every option must fit some table that is read inside."""
    reading = Reading() if reading is None else reading
    columns = dict(reading.columns)
    if without_sources := columns.get("inputs", "").lower() == "none":
        reading.note(f"--columns inputs={columns.pop('inputs')}")
    with replace(reading, columns=columns).shared() as shared:
        yield Request(prompts, shared, files or FileIndex(), stored, suites, without_sources)


class FaultsError(InputError):
    """Everything that is wrong with the input, so that one round of repairs is enough."""

    def __init__(self, faults: Sequence[str]) -> None:
        self.faults = list(faults)
        shown = listed(faults, 50, "\n  ")
        super().__init__(shown if len(faults) == 1 else f"{len(faults):,} problems:\n  {shown}")


def find_prompt_file(folder: Path) -> Path | None:
    """`prompts.jsonl` or the like in `folder`, or beside it if it is called `outputs`."""
    homes = [folder, folder.resolve().parent] if folder.resolve().name == "outputs" else [folder]
    for home in homes:
        named = (path for path in home.glob("[pP][rR][oO][mM][pP][tT][sS].*") if path.is_file())
        found = sorted(path for path in named if suffix_of(path) in SUFFIXES)
        if len(found) > 1:
            raise InputError(f"There are several prompt files: {listed(found)}. Give --prompts.")
        if found:
            return found[0]
    return None


def load_prompts(
    source: Path | pd.DataFrame,
    files: FileIndex | None = None,
    *,
    reading: Reading | None = None,
    suites: Sequence[Published] = (),
) -> tuple[Prompt, ...]:
    """Checked prompts, whatever the outputs are called."""
    with requested(source, reading, files, suites=suites) as request:
        prompts, faults = read_prompts(request, ())
    if faults:
        raise FaultsError(faults)
    return prompts


def read_prompts(request: Request, names: Collection[str], *homes: Path) -> Prompts:
    """`names` are the outputs', and decide the column of ids. Paths may also start at `homes`."""
    if request.prompts is None:
        return tuple(request.stored), []
    if (prompts := suite_prompts(request, names)) is not None:
        return prompts, []
    table = prompt_table(request.prompts, request.reading)
    ids, column = choose_ids(table, text_column(table), names)
    return prompts_from(table, ids, request, [*request.homes, *homes], id_column=column)


def suite_prompts(request: Request, names: Collection[str]) -> tuple[Prompt, ...] | None:
    """The prompts, if the file is a suite's own and no table."""
    source = request.prompts
    if isinstance(source, Path) and source.exists() and not source.is_fifo():  # Readable once.
        for suite in request.suites:
            if (prompts := suite.read_prompts(source, request.files, names)) is not None:
                return prompts
    return None


def prompt_table(source: Path | pd.DataFrame, reading: Reading) -> Table:
    """A file, a DataFrame, a folder of Parquet shards in name order, or a folder of ID.txt."""
    if isinstance(source, pd.DataFrame) or not source.is_dir():
        return _with_own_ids(read_table(source, reading, "prompts", embedded="spill"))
    if shards := sorted(source.glob("data-*.parquet")) or sorted(source.glob("[!.]*.parquet")):
        tables = [read_table(shard, Reading(), "prompts", embedded="spill") for shard in shards]
        rows = pd.concat([table.rows for table in tables], ignore_index=True)
    elif paths := sorted(source.glob("[!.]*.txt")):
        rows = pd.DataFrame({"id": text_of(path.stem), "prompt": read_text(path)} for path in paths)
    else:
        raise InputError(f"{source} holds no Parquet or .txt files. Name the prompt file.")
    return replace(read_table(rows, reading, "prompts"), name=str(source))


def _with_own_ids(table: Table) -> Table:
    """Split off the ids if every line starts with an id and a tab, or is numbered as in a list."""
    if ITEM not in table.columns:
        return table
    for pattern in (r"([^\t]+)\t(.+)", r"(\d+)(?:[.):] +|[,;] *)(.+)"):
        found = [re.fullmatch(pattern, line) for line in table.texts(ITEM)]
        pairs = {match[1]: match[2] for match in found if match}
        if len(pairs) == len(table):
            rows = table.rows.drop(columns=ITEM)
            return table.with_rows(rows.assign(id=list(pairs), prompt=list(pairs.values())))
    return table


def text_column(table: Table) -> str:
    if (column := table.column_for("prompt", TEXT)) is None:
        raise table.refuse(lacking=["prompt"])
    return column


def input_columns(table: Table) -> list[str]:
    """The first usual name that the table has, or else `input_image_1`, `input_image_2`, ..."""
    if told := table.roles.get("inputs"):
        return [told]
    plain = [  # A name such as `source` counts only if the column holds images.
        column
        for column in table.find_all((*INPUTS, *_MAYBE_INPUTS))
        if re.search("image|img|video", key(column))
        or any(map(names_media, table.rows[column].head(1000)))
    ]
    numbered = [column for column in table.columns if _NUMBERED_INPUT.fullmatch(key(column))]
    return list(dict.fromkeys(plain[:1] + sorted(numbered, key=lambda c: (len(key(c)), key(c)))))


def prompts_from(
    table: Table,
    ids: Sequence[str],
    request: Request,
    homes: Sequence[Path],
    id_column: str | None = None,
    used: Collection[str | None] = (),
) -> Prompts:
    """A prompt per row. The columns in `used` are not carried along."""
    text, inputs = text_column(table), [] if request.without_sources else input_columns(table)
    # In Alpaca's layout, `input` is what the instruction is about.
    about = key(text) == "instruction" and table.find(["input"])
    words = [text, about] if about and about not in input_columns(table) else [text]
    others = [c for c in table.columns if c not in {*words, *inputs, id_column, *used}]
    if not table.roles.get("prompt"):
        _check_one_text(table, text, others)
    if not inputs and not request.without_sources:
        _check_no_source(table, others, id_column, homes)
        if key(text).startswith("edit"):
            request.sourceless.append(table.name)
    cells = {column: table.rows[column].tolist() for column in (*words, *inputs, *others)}
    places = Places(homes, (cell for column in inputs for cell in cells[column]))
    prose = turns_of if key(text.rpartition(".")[2]) == "turns" else prose_of
    prompts: dict[str, tuple[int, Prompt]] = {}
    faults = []
    for row, id_ in enumerate(ids):
        parts: list[Part] = ["\n\n".join(prose(cells[column][row]) for column in words).strip()]
        if not parts[0]:
            faults.append(f"{table.where(row)}: the prompt is empty. Fill it in, or remove it.")
        for item in (item for column in inputs for item in places.items(cells[column][row])):
            try:
                parts.append(media_of(item, request.files, "Its input", request.value_range))
            except InputError as error:
                faults.append(f"{table.where(row)}: {error}")
        prompt = Prompt(tuple(parts), id_, {name: json_of(cells[name][row]) for name in others})
        first_row, first = prompts.setdefault(id_, (row, prompt))
        if not id_:
            faults.append(f"{table.where(row)}: the id is missing. Add it.")
        elif first != prompt:
            faults.append(
                f"{table.where(row)}: the id {id_!r} is also that of another prompt "
                f"({table.unit} {table.rows.index[first_row]}). Give each its own. If ids start "
                "anew in each category's folder, put that column in --layout, as in {category}."
            )
        elif first is not prompt:
            prompts[id_] = first_row, _in_both_groups(first, prompt)
    return tuple(prompt for id_, (_, prompt) in prompts.items() if id_), faults


def _in_both_groups(first: Prompt, again: Prompt) -> Prompt:
    """A prompt that is listed twice is in the groups of both rows."""
    columns = dict(first.columns)
    for name, cell in again.columns.items():
        if isinstance(cell, list) and isinstance(columns[name], list):
            columns[name] = columns[name] + [item for item in cell if item not in columns[name]]
    return replace(first, columns=columns)


def is_about_editing(table: Table) -> bool:
    return any(re.search("edit|instruction", key(column)) for column in table.columns)


def unseen_source(table: Table, column: str, fate: str) -> InputError:
    return table.refuse(
        f"has images in the column {column}, which {fate}",
        settle="Name what the models edited with --columns inputs=COLUMN. If they edited nothing, "
        "give --columns inputs=none",
    )


def _check_one_text(table: Table, text: str, others: list[str]) -> None:
    """Beside an instruction, `prompt` is often only a caption of the image to edit."""
    instructions = table.find_all(_INSTRUCTIONS)
    for column in instructions if text not in instructions else ():
        pairs = list(zip(table.texts(column), table.texts(text), strict=True))
        is_system_prompt = key(column) == "instruction" and len(dict(pairs)) == 1 < len(pairs)
        if column in others and not is_system_prompt and any(a not in b for a, b in pairs):
            raise table.refuse(
                f"has two columns that may be what the models were asked: {column} and {text}",
                settle="Say which, with --columns prompt=COLUMN.",
            )


def _check_no_source(
    table: Table, others: list[str], id_column: str | None, homes: Sequence[Path]
) -> None:
    """Stop if a column may hold the images to edit: without them, an edit cannot be judged."""
    editing = is_about_editing(table)
    for column in filter(None, [*others, id_column]):
        name = key(column)
        linked = re.search("image|img", name)
        head = table.rows[column].head(1000)
        cells = [c for c in head if names_media(c) or (linked and "://" in str(c))][:20]
        if column == id_column:  # Bare names are those of the outputs.
            cells = [cell for cell in cells if re.search(r"[/\\]", str(cell))]
        named_so = name == "id" or SOURCE_WORDS.search(name)
        is_result = _RESULT_WORDS.search(name) or ("real" in name and not editing)
        if not cells or (is_result and not named_so):
            continue
        items = Places(homes, cells).items(cells)
        if named_so or editing or any(not isinstance(i, str) or os.path.isfile(i) for i in items):
            raise unseen_source(table, column, "the judge would not see")
