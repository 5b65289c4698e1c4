"""A table per model: its answers, or the `metadata.jsonl` that describes its images."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from arena.core.content import Dataset
from arena.core.errors import InputError, MediaError
from arena.inputs.cells import Places, names_media, prose_of
from arena.inputs.columns import chosen, find_column, text_of, texts
from arena.inputs.files import read_json, suffix_of
from arena.inputs.layouts.answers import with_answers
from arena.inputs.layouts.manifest import TEXT, holds_text, load_manifest
from arena.inputs.names import FILE, MODEL, PROMPT_ID, RESPONSE, ROW_ID, SAMPLE
from arena.inputs.prompts import Request, input_columns
from arena.inputs.tables import read_table

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
_METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")

_OUTPUT = (*RESPONSE, *FILE, "output_file_name", "output_image_file_name", "image_file_name")


class Stated(NamedTuple):
    """What a model's own metadata says that a file, or a folder of samples, was made for."""

    text: str
    record: dict[str, Any]
    place: str


def read_tables(
    paths: Sequence[tuple[str, Path]], request: Request, homes: Sequence[Path]
) -> Dataset | None:
    """Each (model, table) as part of one manifest. None if no table holds outputs."""
    questions = _questions_near(paths[0][1])
    paths = [
        (model, path) for model, path in paths if not _is_among(path, request.prompts, questions)
    ]
    empty = {model for model, path in paths if not path.stat().st_size}
    paths = [(model, path) for model, path in paths if path.stat().st_size]
    tables = [read_table(path, embedded="spill", columns=request.columns) for _, path in paths]
    if not any(find_column(table, _OUTPUT) for table in tables):
        request = request if request.prompts is not None else replace(request, prompts=questions)
        given = request.prompts is not None or bool(request.stored)
        tables = [with_answers(table, prompts_given=given) for table in tables]
    if not any(find_column(table, _OUTPUT) for table in tables):
        return None
    apart = len({path.parent for _, path in paths}) > 1
    joined = []
    for (model, path), table in zip(paths, tables, strict=True):
        if find_column(table, _OUTPUT):
            own = _own_models(table, path) if len(tables) == 1 and not request.stored else None
            common = _in_common_terms(table, path, request, homes, apart)
            joined.append(common.assign(model=own or model).astype(object))
        else:
            log.warning("%s is left out: it has no column output, response or file.", path)
    manifest = pd.concat(joined)
    manifest.attrs = {"source": "The tables of outputs" if apart else str(paths[0][1].parent)}
    dataset = load_manifest(manifest, request, *homes)
    return replace(dataset, models=tuple(sorted({*dataset.models, *empty})))


def stated_prompts(paths: Iterable[tuple[str, str]]) -> dict[str, Stated]:
    """The prompts in models' own metadata, by the name of the file or folder that each describes.

    `paths` are pairs of a model's folder and a path from there; all but metadata files are passed
    over. Raises InputError if two of those give one name different prompts.
    """
    stated: dict[str, Stated] = {}
    for home, file in paths:
        for record in _records(place := f"{home}/{file}") if is_metadata(file) else ():
            text = next(filter(None, (prose_of(record.get(name)) for name in TEXT)), "")
            own = os.path.splitext(text_of(record.get("file_name")))[0]
            name = str(PurePosixPath(file).parent / own)
            if text and name != ".":
                first = stated.setdefault(name, Stated(text, record, place))
                if first.text != text:
                    raise InputError(
                        f"{name} was made for {first.text[:80]!r} by {first.place}, but for "
                        f"{text[:80]!r} by {place}. Number the prompts alike for every model. To "
                        "ignore these files, give --prompts and a layout pattern of your own."
                    )
    return stated


def is_metadata(file: str) -> bool:
    return file.rpartition("/")[2] in _METADATA


def _own_models(table: pd.DataFrame, path: Path) -> list[str] | None:
    """A lone table may hold several models: in a column, or as the folders of its files."""
    if column := find_column(table, MODEL):
        return texts(table, column)
    named = is_metadata(path.name) and "file_name" in table
    folders = [os.path.dirname(name) for name in texts(table, "file_name")] if named else []
    return folders if len(set(folders)) > 1 else None


def _questions_near(answers: Path) -> Path | None:
    """MT-Bench and its heirs keep `question.jsonl` beside the folder of answers."""
    found = (sorted(home.glob("question*.jsonl")) for home in answers.resolve().parents[:2])
    return next((paths[0] for paths in found if len(paths) == 1), None)


def _is_among(path: Path, *others: object) -> bool:
    return any(isinstance(other, Path) and path.samefile(other) for other in others)


def _records(path: str) -> Iterator[dict[Any, Any]]:
    """A file that cannot be read states nothing: most such files are some script's own log."""
    with suppress(InputError):
        is_json = suffix_of(path) == ".jsonl"  # GenEval has one a prompt: too many for pandas.
        rows = read_json(path) if is_json else read_table(path, embedded="skip").to_dict("records")
        yield from (row for row in rows if isinstance(row, dict))


def _in_common_terms(
    table: pd.DataFrame, path: Path, request: Request, homes: Sequence[Path], apart: bool
) -> pd.DataFrame:
    """The table with the usual column names, and with paths that hold from any folder."""
    inputs, output = input_columns(table), find_column(table, _OUTPUT)
    names = {
        find_column(table, PROMPT_ID + ROW_ID): "prompt_id",
        find_column(table, TEXT): "prompt",
        find_column(table, SAMPLE): "sample",
        output: "output",
    }
    if told := chosen(table, "inputs"):
        names[told], inputs = "input_images", ["input_images"]
    doubles = [find_column(table, MODEL), *(name for name in names.values() if name not in names)]
    table = table.drop(columns=[name for name in doubles if name in table]).rename(columns=names)
    table.index = pd.Index([f"{row} of {path if apart else path.name}" for row in table.index])
    if not holds_text(cells := table["output"].tolist()):
        if "sample" not in table and is_metadata(path.name):
            table["sample"] = [os.path.splitext(text_of(cell))[0] for cell in cells]
        places = Places([path.parent, *homes] if apart else [*homes, path.parent], cells)
        table["output"] = [_sole(places.items(cell)) for cell in cells]
    for column in inputs if apart else ():  # Each model has its own copy of the same source.
        places = Places([path.parent, *homes], table[column])
        table[column] = [[_checked(i, request) for i in places.items(c)] for c in table[column]]
    return table


def _sole(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items or None


def _checked(item: Any, request: Request) -> Any:
    """A path as its media. One that is unusable stays, and is reported with its row."""
    with suppress(MediaError):
        return request.files.media(item) if isinstance(item, str) and names_media(item) else item
    return item
