"""A table per model, joined into one manifest: its answers, or its images' `metadata.jsonl`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from arena.core.content import Dataset
from arena.core.errors import MediaError
from arena.inputs.cells import Places, holds_text, names_media
from arena.inputs.layouts.answers import with_answers
from arena.inputs.layouts.manifest import TEXT, load_manifest
from arena.inputs.layouts.stated import METADATA
from arena.inputs.names import FILE, MODEL, PROMPT_ID, RESPONSE, ROW_ID, SAMPLE, SCORE
from arena.inputs.prompts import Request, input_columns
from arena.inputs.table import Table
from arena.inputs.tables import read_table
from arena.inputs.values import text_of

_OUTPUT = (*RESPONSE, *FILE, "output_file_name", "output_image_file_name", "image_file_name")


def read_tables(
    paths: Sequence[tuple[str, Path]],
    request: Request,
    starts: Sequence[Path],
    *,
    needed: bool = False,
) -> Dataset | None:
    """Each (model, table) as part of one manifest. None if none holds outputs, unless `needed`."""
    questions = _questions_near(paths[0][1])
    asked = [path for path in (request.prompts, questions) if isinstance(path, Path)]
    tables, empty = {}, set()
    for model, path in paths:
        if not path.stat().st_size:
            empty.add(model)
        elif not any(path.resolve() == other.resolve() for other in asked):
            tables[model, path] = read_table(path, request.reading, "manifest", embedded="spill")
    if not any(map(_output_column, tables.values())):
        request = request if request.prompts is not None else replace(request, prompts=questions)
        given = request.prompts is not None or bool(request.stored)
        tables = {at: with_answers(table, prompts_given=given) for at, table in tables.items()}
    if empty and not tables and (request.stored or needed):
        return Dataset(tuple(request.stored), tuple(sorted(empty)), {})
    answered = {model for (model, _), table in tables.items() if _output_column(table)}
    if not answered and not needed:
        return None
    apart = len({path.parent for _, path in tables}) > 1
    joined = []
    for (model, path), table in tables.items():
        if _output_column(table):
            own = _own_models(table, path) if len(tables) == 1 and not request.stored else None
            rows = _in_common_terms(table, path, request, starts, apart)
            joined.append(rows.assign(model=own or model).astype(object))
        elif needed or not (model in answered or _holds_judgements(table)):
            raise table.refuse(f"would be the model {model}", lacking=["output"])
    name = "The tables of outputs" if apart else str(paths[0][1].parent)
    dataset = load_manifest(Table(pd.concat(joined), name), request, *starts)
    return replace(dataset, models=tuple(sorted({*dataset.models, *empty})))


def _output_column(table: Table) -> str | None:
    return table.roles.get("file") or table.column_for("output", _OUTPUT)


def _holds_judgements(table: Table) -> bool:
    """Votes and scores often lie beside the answers."""
    return bool(table.find(["model_a"]) or (table.find(MODEL) and table.find(SCORE)))


def _own_models(table: Table, path: Path) -> list[str] | None:
    """A lone table may hold several models: in a column, or as the folders of its files."""
    if column := table.column_for("model", MODEL):
        return table.texts(column)
    if path.name not in METADATA or "file_name" not in table.columns:
        return None
    folders = [os.path.dirname(name) for name in table.texts("file_name")]
    return folders if len(set(folders)) > 1 else None


def _questions_near(answers: Path) -> Path | None:
    """MT-Bench and its heirs keep `question.jsonl` beside the folder of answers."""
    found = (sorted(home.glob("question*.jsonl")) for home in answers.resolve().parents[:2])
    return next((paths[0] for paths in found if len(paths) == 1), None)


def _in_common_terms(
    table: Table, path: Path, request: Request, starts: Sequence[Path], apart: bool
) -> pd.DataFrame:
    """The rows with the usual column names, and with paths that hold from any folder."""
    inputs = input_columns(table)
    names = {
        table.column_for("id", PROMPT_ID + ROW_ID): "prompt_id",
        table.column_for("prompt", TEXT): "prompt",
        table.column_for("sample", SAMPLE): "sample",
        _output_column(table): "output",
    }
    if told := table.roles.get("inputs"):
        names[told], inputs = "input_images", ["input_images"]
    doubles = [table.column_for("model", MODEL), *(n for n in names.values() if n not in names)]
    rows = table.rows.drop(columns=[n for n in doubles if n in table.columns]).rename(columns=names)
    rows.index = pd.Index([f"{row} of {path if apart else path.name}" for row in rows.index])
    if not holds_text(cells := rows["output"].tolist()):
        if "sample" not in rows and path.name in METADATA:
            rows["sample"] = [os.path.splitext(text_of(cell))[0] for cell in cells]
        places = Places([path.parent, *starts] if apart else [*starts, path.parent], cells)
        rows["output"] = [_sole(places.items(cell)) for cell in cells]
    for column in inputs if apart else ():  # Each model has its own copy of the same source.
        places = Places([path.parent, *starts], rows[column])
        rows[column] = [[_checked(i, request) for i in places.items(c)] for c in rows[column]]
    return rows


def _sole(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items or None


def _checked(item: Any, request: Request) -> Any:
    """A path as its media. One that is unusable stays, and is reported with its row."""
    with suppress(MediaError):
        return request.files.media(item) if isinstance(item, str) and names_media(item) else item
    return item
