"""Where images and videos lie, so that a rerun need not read them and `--add` can find them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.media import Kind, Media
from arena.core.media_files import FileEntry, FileIndex
from arena.storage.boards import Edition, show_edition
from arena.storage.database import exists, reading, writing
from arena.storage.sql import register_rows
from arena.storage.versions import parts_from


@contextmanager
def file_index(path: Path) -> Iterator[FileIndex]:
    """The database's index of files. What it learns is saved unless the block raises."""
    index = load_file_index(path)
    yield index
    save_file_index(path, index)


def load_file_index(path: Path) -> FileIndex:
    known: dict[str, FileEntry] = {}
    if exists(path):
        with reading(path) as connection:
            connection.execute("SELECT path, stamp, kind, digest, width, height FROM files")
            while rows := connection.fetchmany(10_000):
                for file, stamp, name, digest, width, height in rows:
                    kind: Kind = "image" if name == "image" else "video"
                    known[file] = FileEntry(stamp, Media(kind, digest, width, height, path=file))
    return FileIndex(known)


def save_file_index(path: Path, index: FileIndex) -> None:
    rows = [
        (file, stamp, media.digest, media.kind, media.width, media.height)
        for file, (stamp, media) in index.fresh.items()
    ]
    if rows:
        with writing(path) as connection:
            register_rows(connection, "fresh", "path stamp digest kind width height", rows)
            connection.execute("DELETE FROM files WHERE path IN (SELECT path FROM fresh)")
            connection.execute("INSERT INTO files BY NAME FROM fresh")


def load_stored_dataset(path: Path, edition: Edition, index: FileIndex | None = None) -> Dataset:
    """An edition as a dataset. Media get a path only if `index` finds them unchanged there."""
    with reading(path) as connection:
        show_edition(connection, edition)
        prompts = connection.execute(
            "SELECT prompt_id, parts, columns FROM live_prompts"
        ).fetchall()
        outputs = connection.execute(
            "SELECT prompt_id, model, sample, parts FROM expected WHERE state = 'sound'"
        ).fetchall()
        damaged = connection.execute(
            "SELECT (prompt_id, model, sample), cause FROM expected WHERE state = 'damaged'"
        ).fetchall()
        places = dict(
            connection.execute("SELECT digest, list(path) FROM files GROUP BY 1").fetchall()
        )

    @cache
    def locate(part: Part) -> Part:
        if isinstance(part, str) or index is None:
            return part
        return index.find(part.digest, places.get(part.digest, ())) or part

    def parts(stored: str) -> tuple[Part, ...]:
        return tuple(map(locate, parts_from(stored)))

    return Dataset(
        tuple(Prompt(parts(stored), id_, json.loads(columns)) for id_, stored, columns in prompts),
        tuple(sorted(edition.models)),
        {
            (i, model, sample): Output(parts(stored), model, sample)
            for i, model, sample, stored in outputs
        },
        damaged=dict(damaged),
    )
