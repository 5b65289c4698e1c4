"""Outputs listed in a table: a manifest of prompt, model, sample, and file or text."""

import logging
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from arena.core.content import Dataset
from arena.core.errors import InputError, listed
from arena.core.hashing import digest_json
from arena.core.media import Media
from arena.inputs.cells import Places, names_media, prose_of
from arena.inputs.columns import (
    chosen,
    find_column,
    find_columns,
    is_blank,
    need_column,
    source_of,
    text_of,
    texts,
    where,
)
from arena.inputs.ids import PromptIds
from arena.inputs.layouts.answers import with_answers
from arena.inputs.layouts.listing import Blank, Key, Text, assemble
from arena.inputs.names import (
    EVERY,
    FILE,
    MODEL,
    PROMPT_ID,
    PROMPT_TEXT,
    RESPONSE,
    ROW_ID,
    SAMPLE,
    key,
)
from arena.inputs.prompts import (
    SOURCE_WORDS,
    FaultsError,
    Prompts,
    Request,
    input_columns,
    is_about_editing,
    prompts_from,
    read_prompts,
    unseen_source,
)
from arena.inputs.tables import as_table, read_table

log = logging.getLogger(__name__)

TEXT = (*PROMPT_TEXT, "text")

_LONGEST_ID = 60


def read_manifest(source: Path | pd.DataFrame, request: Request) -> Dataset:
    if isinstance(source, pd.DataFrame):
        table, homes = as_table(source, columns=request.columns), []
    elif names_media(source):
        raise InputError(f"{source} is one output. Name the folder above the models' folders.")
    else:
        table = read_table(source, embedded="spill", columns=request.columns)
        homes = [source.parent]
    if find_column(table, MODEL) and not find_column(table, RESPONSE + FILE):
        table = with_answers(table, prompts_given=request.prompts is not None)
    return load_manifest(table, request, *homes)


def load_manifest(table: pd.DataFrame, request: Request, *homes: Path) -> Dataset:
    """`homes` are the folders that its paths may start from."""
    table, model, output = _long_form(table, request)
    cells = table[output].tolist()
    is_text = output == find_column(table, RESPONSE) and holds_text(cells)
    places = Places(homes, () if is_text else cells)
    parts = [_text(cell) if is_text else places.items(cell) for cell in cells]
    models = texts(table, model) if model else _folders_of(table, cells)
    column, sample = _id_column(table), find_column(table, SAMPLE)
    samples = texts(table, sample) if sample else [""] * len(table)
    if request.prompts is None and (not request.stored or find_column(table, TEXT)):
        paths = [] if is_text else cells
        ids = texts(table, column) if column else _made_ids(table, paths, models, samples)
        used = {model, output, *_output_columns(table, ids)}
        known, faults = _own_prompts(table, ids, request, homes, column, used)
    else:
        ids = texts(table, column or need_column(table, ("id", *TEXT), "the prompt's id"))
        known, faults = read_prompts(request, set(ids), *homes)
    if not _tells_apart(samples, list(zip(ids, models, strict=True))):
        samples = [""] * len(table)
    find = PromptIds(prompt.id for prompt in known).find
    listing: dict[Key, Sequence[Any]] = {}
    blanks: dict[Key, Sequence[Any]] = {}
    problems, strays = [], []
    for row, (name, items) in enumerate(zip(models, parts, strict=True)):
        if not items:
            cause = f"{where(table, row)}: the output is empty."
            if name and (id_ := find(ids[row])):
                blanks[id_, name, samples[row]] = [Blank(cause)]
            else:
                problems.append(cause)
        elif not name:
            faults.append(f"{where(table, row)}: the model is missing. Add it.")
        elif (id_ := find(ids[row])) is None:
            strays.append(ids[row] or "(blank)")
        elif not _same(listing.setdefault((id_, name, samples[row]), items), items):
            faults.append(
                f"{where(table, row)} is a second output of {name} for the prompt {id_!r}. Keep "
                "one, or tell them apart in a column sample (--columns sample=COLUMN)."
            )
    if strays:
        problems.append(f"No prompt has the id of {listed(list(dict.fromkeys(strays)), 5)}.")
    if not (listing := blanks | listing):
        raise FaultsError([*faults, *problems])
    named, adding = set(models) - {""}, bool(request.stored)
    return assemble(known, listing, request.files, faults, problems, models=named, adding=adding)


def _tells_apart(samples: list[str], owners: Sequence[object]) -> bool:
    """Whether some model has several samples for a prompt. Otherwise a seed is only a detail."""
    return len(set(zip(owners, samples, strict=True))) > len(set(owners))


def _long_form(table: pd.DataFrame, request: Request) -> tuple[pd.DataFrame, str | None, str]:
    """The table with a row per output, its column of models, and its column of outputs."""
    model, inputs = find_column(table, MODEL), input_columns(table)
    if told := chosen(table, "file") or chosen(table, "output"):
        return table, model, told
    if model:
        # Beside `output`, a column called `image` is rarely the output.
        names = (*(name for name in FILE if name.startswith("output")), *RESPONSE, *FILE)
        usual = FILE if any(map(names_media, table.iloc[0])) else RESPONSE
        output = find_column(table, names) or need_column(table, usual, "the output's file or text")
        return table, model, output
    if every := chosen(table, "model") == EVERY:
        inputs += find_columns(table, (*PROMPT_ID, *ROW_ID, *TEXT, *SAMPLE))
    free = [column for column in table.columns if column not in inputs]
    wide = [column for column in free if every or any(map(names_media, table[column][:50]))]
    if len(wide) == 1:
        return table, None, wide[0]
    for column in wide if not inputs and not request.without_sources else ():
        # Outside editing, `original` is often the model that the others were tuned from.
        may_be_model = "orig" in key(column) and not is_about_editing(table)
        if SOURCE_WORDS.search(key(column)) and not may_be_model:
            raise unseen_source(table, column, "would be ranked as a model")
    if not wide:
        raise InputError(
            f"{source_of(table)} is no manifest. Its columns are: {listed(list(table.columns), 30)}"
            ". A manifest has prompt, model and file (or output, for text). If each other column "
            "is a model's answers, give --columns 'model=*'. For a folder of outputs, name the "
            "folder and give this file as --prompts."
        )
    log.info("Each of these columns is read as a model: %s.", listed(wide))
    rest = table.drop(columns=wide)
    long = pd.concat([rest.assign(model=name, output=table[name]) for name in wide])
    long.attrs = table.attrs
    return long, "model", "output"


def holds_text(cells: list[Any]) -> bool:
    """Whether a column called `output` holds text. One answer may well end in `.png`."""
    filled = [cell for cell in cells if not is_blank(cell)]
    return 2 * sum(map(names_media, filled)) <= len(filled)


def _text(cell: Any) -> list[Text]:
    return [Text(text)] if (text := prose_of(cell)) else []


def _folders_of(table: pd.DataFrame, cells: list[Any]) -> list[str]:
    """Each file's folder, as the name of its model."""
    homes = [PureWindowsPath(cell if isinstance(cell, str | Path) else "").parent for cell in cells]
    first: dict[str, PureWindowsPath] = {}
    for home in homes if find_column(table, SAMPLE) else ():
        if first.setdefault(home.name, home) != home:
            raise InputError(
                f"{source_of(table)} has no column of models, and the folders "
                f"{first[home.name].as_posix()} and {home.as_posix()} have one name. Add one."
            )
    return [text_of(home.name) for home in homes]


def _same(one: Sequence[Any], other: Sequence[Any]) -> bool:
    plain = all(isinstance(item, str | Text) for item in (*one, *other))
    return one is other or (plain and one == other)


def _id_column(table: pd.DataFrame) -> str | None:
    """The column of prompt ids. An `id` that differs in every row numbers rows, not prompts."""
    if told := chosen(table, "id"):
        return told
    for name in PROMPT_ID + ROW_ID:
        column = find_column(table, [name])
        if column and (name in PROMPT_ID or len(set(texts(table, column))) < len(table)):
            return column
    return None


def _made_ids(
    table: pd.DataFrame, paths: list[Any], models: list[str], samples: list[str]
) -> list[str]:
    """Ids that do not depend on row order: the files' shared stem, or else the prompt's text."""
    words = map(prose_of, table[need_column(table, TEXT, "the prompt's text (or give --prompts)")])
    inputs = [map(_identity, table[column]) for column in input_columns(table)]
    rows = list(zip(words, *inputs, strict=True))
    stems = [PureWindowsPath(p).stem if isinstance(p, str) else "" for p in paths]
    named = {(stem, row) for stem, row in zip(stems, rows, strict=False) if stem}
    stem_of = {row: stem for stem, row in named}
    shared = len(named) < sum(map(bool, stems))
    if _tells_apart(samples, list(zip(rows, models, strict=True))):
        shared &= len(named) == len(stem_of)  # Or the stems name samples, not prompts.
    if shared and len(named) == len(dict(named)) and len(stem_of) == len(set(rows)):
        return [stem or stem_of[row] for stem, row in zip(stems, rows, strict=True)]
    return [
        row[0]
        if len(row) == 1 and len(row[0]) <= _LONGEST_ID
        else f"{' '.join(row[0][: _LONGEST_ID - 9].split())} {digest_json(row)[:8]}"
        for row in rows
    ]


def _identity(cell: Any) -> str:
    """A hash that tells inputs apart, whether they are paths or pictures in memory."""
    if isinstance(cell, Media):
        return cell.digest
    if hasattr(cell, "tobytes") and getattr(cell, "ndim", 2) > 1:
        cell = cell.tobytes()
    if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1:
        return digest_json([_identity(item) for item in cell])
    return digest_json(repr(cell))


def _output_columns(table: pd.DataFrame, ids: list[str]) -> list[str]:
    """The columns that vary within a prompt, and so describe the output."""
    size = len(set(ids))
    return [c for c in table.columns if len(set(zip(ids, texts(table, c), strict=True))) > size]


def _own_prompts(
    table: pd.DataFrame,
    ids: list[str],
    request: Request,
    homes: Sequence[Path],
    id_column: str | None,
    used: set[str | None],
) -> Prompts:
    """Read each prompt once, however many models repeat it."""
    words = texts(table, need_column(table, TEXT, "the prompt's text (or give --prompts)"))
    inputs = [map(_identity, table[column]) for column in input_columns(table)]
    first: dict[tuple[str, ...], int] = {}
    for row, content in enumerate(zip(ids, words, *inputs, strict=True)):
        first.setdefault(content, row)
    rows = list(first.values())
    return prompts_from(
        table.iloc[rows], [ids[row] for row in rows], request, homes, id_column, used
    )
