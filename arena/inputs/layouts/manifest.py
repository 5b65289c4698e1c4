"""Outputs listed in a table: a manifest of prompt, model, sample, and file or text."""

import logging
import re
from collections.abc import Sequence
from itertools import filterfalse, islice
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from arena.core.content import Dataset, Key
from arena.core.errors import InputError, listed
from arena.core.hashing import digest_json
from arena.core.media import Media
from arena.inputs.cells import Places, holds_text, names_media, prose_of
from arena.inputs.ids import PromptIds
from arena.inputs.layouts.answers import with_answers
from arena.inputs.layouts.listing import Blank, Text, assemble
from arena.inputs.names import (
    EVERY,
    FILE,
    MODEL,
    PROMPT_ID,
    PROMPT_TEXT,
    RESPONSE,
    ROW_ID,
    SAMPLE,
    is_known,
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
from arena.inputs.table import Table
from arena.inputs.tables import read_table
from arena.inputs.values import is_blank, text_of

log = logging.getLogger(__name__)

TEXT = (*PROMPT_TEXT, "text")

_LONGEST_ID = 60
_NO_MODEL = re.compile(r"$|again|unnamed|column\d|note|comment|remark|negative|tags?$")


def read_manifest(source: Path | pd.DataFrame, request: Request) -> Dataset:
    if isinstance(source, Path) and names_media(source):
        raise InputError(f"{source} is one output. Name the folder above the models' folders.")
    table = read_table(source, request.reading, "manifest", embedded="spill")
    has_outputs = table.roles.get("file") or table.column_for("output", RESPONSE + FILE)
    if table.roles.get("model") != EVERY and table.column_for("model", MODEL) and not has_outputs:
        table = with_answers(table, prompts_given=request.prompts is not None)
    homes = [source.parent] if isinstance(source, Path) else []
    return load_manifest(table, request, *homes)


def load_manifest(table: Table, request: Request, *homes: Path) -> Dataset:
    """`homes` are the folders that its paths may start from."""
    table, model, output = _long_form(table, request)
    cells = table.rows[output].tolist()
    is_text = output == table.column_for("output", RESPONSE) and holds_text(cells)
    places = Places(homes, () if is_text else cells)
    parts = [_text(cell) if is_text else places.items(cell) for cell in cells]
    models = table.texts(model) if model else _folders_of(table, cells)
    column, sample = _id_column(table), table.column_for("sample", SAMPLE)
    samples = table.texts(sample) if sample else [""] * len(table)
    if request.prompts is None and (not request.stored or table.column_for("prompt", TEXT)):
        paths = [] if is_text else cells
        ids = table.texts(column) if column else _made_ids(table, paths, models, samples)
        used = {model, output, *_output_columns(table, ids)}
        known, faults = _own_prompts(table, ids, request, homes, column, used)
    else:
        ids = table.texts(column or table.find(["id"]) or _text_column(table))
        known, faults = read_prompts(request, set(ids), *homes)
    if not _tells_apart(samples, list(zip(ids, models, strict=True))):
        samples = [""] * len(table)
    find = PromptIds(prompt.id for prompt in known).find
    listing: dict[Key, Sequence[Any]] = {}
    blanks: dict[Key, Sequence[Any]] = {}
    problems, strays = [], []
    for row, (name, items) in enumerate(zip(models, parts, strict=True)):
        if not items:
            cause = f"{table.where(row)}: the output is empty."
            if name and (id_ := find(ids[row])):
                blanks[id_, name, samples[row]] = [Blank(cause)]
            else:
                problems.append(cause)
        elif not name:
            faults.append(f"{table.where(row)}: the model is missing. Add it.")
        elif (id_ := find(ids[row])) is None:
            strays.append(ids[row] or "(blank)")
        elif not _same(listing.setdefault((id_, name, samples[row]), items), items):
            faults.append(
                f"{table.where(row)} is a second output of {name} for the prompt {id_!r}. Keep "
                "one, or tell them apart in a column sample (--columns sample=COLUMN)."
            )
    if strays:
        problems.append(f"No prompt has the id of {listed(list(dict.fromkeys(strays)), 5)}.")
    if not (listing := blanks | listing):
        raise FaultsError([*faults, *problems])
    named, adding = set(models) - {""}, bool(request.stored)
    return assemble(
        known,
        listing,
        request.files,
        faults,
        problems,
        models=named,
        adding=adding,
        value_range=request.value_range,
    )


def _tells_apart(samples: list[str], owners: Sequence[object]) -> bool:
    """Whether some model has several samples for a prompt. Otherwise a seed is only a detail."""
    return len(set(zip(owners, samples, strict=True))) > len(set(owners))


def _long_form(table: Table, request: Request) -> tuple[Table, str | None, str]:
    """The table with a row per output, its column of models, and its column of outputs."""
    every = table.roles.get("model") == EVERY
    model = None if every else table.column_for("model", MODEL)
    if told := table.roles.get("file") or table.roles.get("output"):
        return table, model, told
    if model:
        # Beside `output`, a column called `image` is rarely the output.
        output = table.find([*(n for n in FILE if n.startswith("output")), *RESPONSE, *FILE])
        if output is None:
            has_files = any(map(names_media, table.rows.iloc[0]))
            raise table.refuse(lacking=["file" if has_files else "output"])
        return table, model, output
    inputs = input_columns(table)
    taken = [*inputs, *table.roles.values(), *table.find_all((*PROMPT_ID, *ROW_ID, *TEXT, *SAMPLE))]
    wide, blank = [], []
    for column in (column for column in table.columns if column not in taken):
        filled = list(islice(filterfalse(is_blank, table.rows[column]), 50))
        if every or any(map(names_media, filled)):
            wide.append(column)
        elif not filled and not is_known(column) and not _NO_MODEL.match(key(column)):
            blank.append(column)  # A model that made nothing.
    if not wide:
        raise table.refuse(
            "is no manifest, which has prompt, model and file (or output, for text)",
            settle="Name those with --columns ROLE=COLUMN, or reshape the table with --query. If "
            "each other column is a model's answers, give --columns 'model=*'. For a folder of "
            "outputs, name the folder and give this file as --prompts.",
        )
    if len(wide) == 1 and not all(map(_is_path, table.rows[wide[0]])):
        raise table.refuse(
            lacking=["model"],
            settle="Say which with --columns model=COLUMN, or give each output a row with --query.",
        )
    if len(wide) == 1 and (not blank or key(wide[0]) in FILE + RESPONSE):
        return table, None, wide[0]
    for column in wide if not inputs and not request.without_sources else ():
        # Outside editing, `original` is often the model that the others were tuned from.
        may_be_model = "orig" in key(column) and not is_about_editing(table)
        if SOURCE_WORDS.search(key(column)) and not may_be_model:
            raise unseen_source(table, column, "would be ranked as a model")
    wide += blank
    log.info("Each of these columns is read as a model: %s.", listed(wide))
    rest = table.rows.drop(columns=wide)
    long = pd.concat([rest.assign(model=name, output=table.rows[name]) for name in wide])
    return table.with_rows(long), "model", "output"


def _is_path(cell: Any) -> bool:
    return isinstance(cell, str | Path) or is_blank(cell)


def _text(cell: Any) -> list[Text]:
    return [Text(text)] if (text := prose_of(cell)) else []


def _folders_of(table: Table, cells: list[Any]) -> list[str]:
    """Each file's folder, as the name of its model."""
    homes = [PureWindowsPath(cell if isinstance(cell, str | Path) else "").parent for cell in cells]
    first: dict[str, PureWindowsPath] = {}
    for home in homes if table.column_for("sample", SAMPLE) else ():
        if first.setdefault(home.name, home) != home:
            raise InputError(
                f"{table.name} has no column of models, and the folders "
                f"{first[home.name].as_posix()} and {home.as_posix()} have one name. Add one."
            )
    return [text_of(home.name) for home in homes]


def _same(one: Sequence[Any], other: Sequence[Any]) -> bool:
    plain = all(isinstance(item, str | Text) for item in (*one, *other))
    return one is other or (plain and one == other)


def _text_column(table: Table) -> str:
    if (column := table.column_for("prompt", TEXT)) is None:
        settle = (
            "Say which with --columns prompt=COLUMN, or give --prompts and --columns id=COLUMN."
        )
        raise table.refuse(lacking=["prompt"], settle=settle)
    return column


def _id_column(table: Table) -> str | None:
    """The column of prompt ids. An `id` that differs in every row numbers rows, not prompts."""
    if told := table.roles.get("id"):
        return told
    for name in PROMPT_ID + ROW_ID:
        column = table.find([name])
        if column and (name in PROMPT_ID or len(set(table.texts(column))) < len(table)):
            return column
    return None


def _made_ids(table: Table, paths: list[Any], models: list[str], samples: list[str]) -> list[str]:
    """Ids that do not depend on row order: the files' shared stem, or else the prompt's text."""
    words = map(prose_of, table.rows[_text_column(table)])
    inputs = [map(_identity, table.rows[column]) for column in input_columns(table)]
    rows = list(zip(words, *inputs, strict=True))
    stems = [PureWindowsPath(path).stem if isinstance(path, str) else "" for path in paths]
    named = [(stem, row) for stem, row in zip(stems, rows, strict=False) if stem]
    pairs, stem_of = set(named), {row: stem for stem, row in sorted(named)}
    are_shared = len(pairs) < len(named)
    name_one_prompt_each = len(pairs) == len(dict(pairs)) and len(stem_of) == len(set(rows))
    sampled = _tells_apart(samples, list(zip(rows, models, strict=True)))
    name_samples = sampled and len(pairs) > len(stem_of)
    if are_shared and name_one_prompt_each and not name_samples:
        return [stem or stem_of[row] for stem, row in zip(stems, rows, strict=True)]
    return list(map(_id_from_content, rows))


def _id_from_content(row: tuple[str, ...]) -> str:
    text, *inputs = row
    if not inputs and len(text) <= _LONGEST_ID:
        return text
    return f"{' '.join(text[: _LONGEST_ID - 9].split())} {digest_json(row)[:8]}"


def _identity(cell: Any) -> str:
    """A hash that tells inputs apart, whether they are paths or pictures in memory."""
    if isinstance(cell, Media):
        return cell.digest
    if hasattr(cell, "tobytes") and getattr(cell, "ndim", 2) > 1:
        cell = cell.tobytes()
    if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1:
        return digest_json([_identity(item) for item in cell])
    return digest_json(repr(cell))


def _output_columns(table: Table, ids: list[str]) -> list[str]:
    """The columns that vary within a prompt, and so describe the output."""
    size = len(set(ids))
    return [c for c in table.columns if len(set(zip(ids, table.texts(c), strict=True))) > size]


def _own_prompts(
    table: Table,
    ids: list[str],
    request: Request,
    homes: Sequence[Path],
    id_column: str | None,
    used: set[str | None],
) -> Prompts:
    """Read each prompt once, however many models repeat it."""
    words = table.texts(_text_column(table))
    inputs = [map(_identity, table.rows[column]) for column in input_columns(table)]
    first: dict[tuple[str, ...], int] = {}
    for row, content in enumerate(zip(ids, words, *inputs, strict=True)):
        first.setdefault(content, row)
    rows = list(first.values())
    return prompts_from(
        table.with_rows(table.rows.iloc[rows]),
        [ids[row] for row in rows],
        request,
        homes,
        id_column,
        used,
    )
