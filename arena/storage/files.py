"""What is known of each image and video file, so that a rerun need not read it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from arena.core.media import Kind, Media
from arena.core.media_files import FileEntry, FileIndex
from arena.storage.database import exists, reading, register_rows, writing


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
