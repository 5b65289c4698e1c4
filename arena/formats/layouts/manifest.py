"""Outputs listed in tables: one manifest of (prompt, model, file), or a table per model."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, listed
from arena.core.hashing import digest_json
from arena.core.media_files import FileIndex
from arena.formats.cells import Places, names_media, prose_of
from arena.formats.columns import (
    find_column,
    is_blank,
    need_column,
    source_of,
    text_of,
    texts,
    where,
)
from arena.formats.ids import PromptIds
from arena.formats.layouts.listing import Text, assemble
from arena.formats.names import FILE, MODEL, PROMPT_ID, PROMPT_TEXT, RESPONSE, ROW_ID, key
from arena.formats.prompts import FaultsError, input_columns, prompts_from, read_prompts
from arena.formats.tables import as_table, read_table

log = logging.getLogger(__name__)

_TEXT = (*PROMPT_TEXT, "text")
_LONGEST_ID = 60


def read_manifest(
    source: Path | pd.DataFrame, prompts: Path | pd.DataFrame | None, files: FileIndex
) -> Dataset:
    if isinstance(source, pd.DataFrame):
        return load_manifest(as_table(source), prompts, files)
    if names_media(source):
        raise InputError(f"{source} is one output. Name the folder above the models' folders.")
    return load_manifest(read_table(source, embedded="spill"), prompts, files, source.parent)


def join_tables(paths: Sequence[Path]) -> pd.DataFrame:
    """A table per model, named after it, as one manifest."""
    tables = []
    for path in paths:
        table = read_table(path, embedded="spill")
        if not (output := find_column(table, RESPONSE + FILE)):
            log.warning("%s is left out: it has no column output, response or file.", path)
            continue
        named = {
            find_column(table, PROMPT_ID + ROW_ID): "prompt_id",
            find_column(table, _TEXT): "prompt",
            output: "output",
        }
        table = table.drop(columns=[c for c in table.columns if key(c) in MODEL])
        table = table.drop(columns=[c for c in named.values() if c in table and c not in named])
        name = os.path.splitext(path.name.removesuffix(".gz"))[0]
        table = table.rename(columns=named).assign(model=name)
        table.index = pd.Index([f"{row} of {path.name}" for row in table.index])
        tables.append(table.astype(object))
    if not tables:
        raise InputError(f"{paths[0].parent} holds neither folders nor tables of outputs.")
    joined = pd.concat(tables)
    joined.attrs = {"source": str(paths[0].parent)}
    return joined


def load_manifest(
    table: pd.DataFrame, prompts: Path | pd.DataFrame | None, files: FileIndex, *homes: Path
) -> Dataset:
    """`homes` are the folders that its paths may start from."""
    table, model, output = _long_form(table)
    cells = table[output].tolist()
    is_text = key(output) in RESPONSE and _is_text(cells)
    places = Places(homes, () if is_text else cells)
    parts = [_text(cell) if is_text else places.items(cell) for cell in cells]
    models = texts(table, model) if model else [_folder_of(cell) for cell in cells]
    column = _id_column(table)
    if prompts is None:
        ids = texts(table, column) if column else _made_ids(table, [] if is_text else cells)
        used = {column, model, output, *_output_columns(table, ids)}
        known, faults = _own_prompts(table, ids, files, homes, used)
    else:
        ids = texts(table, column or need_column(table, ("id", *_TEXT), "the prompt's id"))
        known, faults = read_prompts(prompts, files, set(ids), *homes)
    find = PromptIds(prompt.id for prompt in known).find
    listing: dict[tuple[str, str], Sequence[Any]] = {}
    problems, strays = [], []
    for row, (name, items) in enumerate(zip(models, parts, strict=True)):
        if not items:
            problems.append(f"{where(table, row)}: the output is empty.")
        elif not name:
            faults.append(f"{where(table, row)}: the model is missing. Add it.")
        elif (id_ := find(ids[row])) is None:
            strays.append(ids[row] or "(blank)")
        elif listing.setdefault((id_, name), items) is not items and not _same(
            listing[id_, name], items
        ):
            faults.append(
                f"{where(table, row)} is a second output of {name} for the prompt {id_!r}. Keep "
                "one, or give each sample its own id in a column prompt_id."
            )
    if strays:
        problems.append(f"No prompt has the id of {listed(list(dict.fromkeys(strays)), 5)}.")
    if not listing:
        raise FaultsError([*faults, *problems])
    return assemble(known, listing, files, faults, problems)


def _long_form(table: pd.DataFrame) -> tuple[pd.DataFrame, str | None, str]:
    """The table with a row per output, its column of models, and its column of outputs."""
    model, inputs = find_column(table, MODEL), input_columns(table)
    if model:
        # Beside `output`, a column called `image` is rarely the output.
        names = (*(name for name in FILE if name.startswith("output")), *RESPONSE, *FILE)
        output = find_column(table, names) or need_column(table, FILE, "the output's file or text")
        return table, model, output
    pictured = [
        c for c in table.columns if c not in inputs and any(map(names_media, table[c][:50]))
    ]
    if len(pictured) == 1:
        return table, None, pictured[0]
    if not pictured:
        raise InputError(
            f"{source_of(table)} is no manifest. Its columns are: {listed(list(table.columns), 30)}"
            ". A manifest has prompt, model and file (or output, for text). For a folder of "
            "outputs, name the folder and give this file as --prompts."
        )
    log.info("Each of these columns is read as a model: %s.", listed(pictured))
    rest = table.drop(columns=pictured)
    long = pd.concat([rest.assign(model=name, file=table[name]) for name in pictured])
    long.attrs = table.attrs
    return long, "model", "file"


def _is_text(cells: list[Any]) -> bool:
    """Whether a column called `output` holds text. One answer may well end in `.png`."""
    filled = [cell for cell in cells if not is_blank(cell)]
    return 2 * sum(map(names_media, filled)) <= len(filled)


def _text(cell: Any) -> list[Text]:
    return [Text(text)] if (text := prose_of(cell)) else []


def _folder_of(cell: Any) -> str:
    return text_of(PureWindowsPath(cell).parent.name) if isinstance(cell, str | Path) else ""


def _same(one: Sequence[Any], other: Sequence[Any]) -> bool:
    return all(isinstance(item, str | Text) for item in (*one, *other)) and one == other


def _id_column(table: pd.DataFrame) -> str | None:
    """The column of prompt ids. An `id` that differs in every row numbers rows, not prompts."""
    for name in PROMPT_ID + ROW_ID:
        column = find_column(table, [name])
        if column and (name in PROMPT_ID or len(set(texts(table, column))) < len(table)):
            return column
    return None


def _made_ids(table: pd.DataFrame, paths: list[Any]) -> list[str]:
    """Ids that do not depend on row order: the files' shared stem, or else the prompt's text."""
    words = map(prose_of, table[need_column(table, _TEXT, "the prompt's text")])
    inputs = [map(_identity, table[column]) for column in input_columns(table)]
    rows = list(zip(words, *inputs, strict=True))
    stems = [PureWindowsPath(p).stem if isinstance(p, str) else "" for p in paths]
    named = {(stem, row) for stem, row in zip(stems, rows, strict=False) if stem}
    stem_of = {row: stem for stem, row in named}
    shared = len(named) < sum(map(bool, stems))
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
    files: FileIndex,
    homes: Sequence[Path],
    used: set[str | None],
) -> tuple[tuple[Prompt, ...], list[str]]:
    """Read each prompt once, however many models repeat it."""
    words = texts(table, need_column(table, _TEXT, "the prompt's text (or give --prompts)"))
    inputs = [map(_identity, table[column]) for column in input_columns(table)]
    first: dict[tuple[str, ...], int] = {}
    for row, content in enumerate(zip(ids, words, *inputs, strict=True)):
        first.setdefault(content, row)
    rows = list(first.values())
    return prompts_from(table.iloc[rows], [ids[row] for row in rows], files, homes, used)
