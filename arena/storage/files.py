"""Where images and videos lie, so that a rerun need not read them and `--add` can find them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.media import Media
from arena.core.media_files import FILES, FileIndex
from arena.core.output_table import OutputTable, as_list
from arena.storage.boards import Edition, show_edition
from arena.storage.database import exists, reading, writing
from arena.storage.sql import read_table, release_memory
from arena.storage.versions import parts_from

_OUTPUTS = """
WITH parsed AS (
    SELECT *, from_json(parts,
        '[{"kind": "TEXT", "digest": "TEXT", "width": "INT", "height": "INT"}]') AS media
    FROM expected WHERE state = 'sound')
SELECT prompt_id, model, sample, digest, ifnull(media[1].width, 0) AS width,
    ifnull(media[1].height, 0) AS height,
    if(len(media) = 1 AND media[1].kind = 'image', media[1].digest, NULL) AS file,
    if(file IS NULL, parts, NULL) AS parts
FROM parsed
"""


@contextmanager
def file_index(path: Path) -> Iterator[FileIndex]:
    """The database's index of files. What it learns is saved unless the block raises."""
    index = load_file_index(path)
    yield index
    save_file_index(path, index)


def load_file_index(path: Path) -> FileIndex:
    if not exists(path):
        return FileIndex()
    with reading(path) as connection:
        index = FileIndex(read_table(connection, f"SELECT {', '.join(FILES.names)} FROM files"))
    release_memory()
    return index


def save_file_index(path: Path, index: FileIndex) -> None:
    if index.fresh:
        with writing(path) as connection:
            connection.register("fresh", index.fresh_rows())
            connection.execute("DELETE FROM files WHERE path IN (SELECT path FROM fresh)")
            connection.execute("INSERT INTO files BY NAME FROM fresh")


def load_stored_dataset(path: Path, edition: Edition, index: FileIndex | None = None) -> Dataset:
    """An edition as a dataset. Media get a path only if `index` finds them unchanged there."""
    index = index or FileIndex()
    with reading(path) as connection:
        show_edition(connection, edition)
        rows = connection.execute("SELECT prompt_id, parts, columns FROM live_prompts").fetchall()
        outputs = read_table(connection, _OUTPUTS)
        damaged = connection.execute(
            "SELECT (prompt_id, model, sample), cause FROM expected WHERE state = 'damaged'"
        ).fetchall()
    asked = located([parts_from(parts) for _, parts, _ in rows], index)
    prompts = tuple(
        Prompt(parts, id_, json.loads(columns))
        for parts, (id_, _, columns) in zip(asked, rows, strict=True)
    )
    models = tuple(sorted(edition.models))
    return Dataset(prompts, models, _output_table(outputs, index), damaged=dict(damaged))


def located(contents: Sequence[tuple[Part, ...]], index: FileIndex) -> list[tuple[Part, ...]]:
    """The same parts, with a path for each image and video that `index` finds."""
    media = list({part for parts in contents for part in parts if isinstance(part, Media)})
    paths = as_list(index.locate(pa.array([each.digest for each in media], pa.string())))
    found: dict[Part, Part] = {m: replace(m, path=p) for m, p in zip(media, paths, strict=True)}
    return [tuple(found.get(part, part) for part in parts) for parts in contents]


def _output_table(rows: pa.Table, index: FileIndex) -> OutputTable:
    others = rows.filter(rows["file"].is_null()).to_pylist()
    contents = located([parts_from(row["parts"]) for row in others], index)
    whole = {
        (row["prompt_id"], row["model"], row["sample"]): Output(parts, row["model"], row["sample"])
        for row, parts in zip(others, contents, strict=True)
    }
    return OutputTable(rows.append_column("path", index.locate(rows["file"])), whole)
