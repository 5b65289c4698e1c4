"""Checking that a file can be shown, and the index that saves checking it again."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arena.core.errors import MediaError
from arena.core.hashing import digest_bytes
from arena.core.images import inspect_image, load_miniature
from arena.core.media import Media, read_file
from arena.core.memory import room_for_file
from arena.core.output_table import Mask, Rows, as_list, places_in
from arena.core.signatures import Signature, of_image
from arena.core.video import inspect_video, video_signature

FILES = pa.schema(
    {
        **dict.fromkeys(("path", "stamp", "digest", "kind"), pa.string()),
        "width": "int32",
        "height": "int32",
    }
)
_BATCH = 20_000


def media_from_bytes(data: bytes, name: str = "the given bytes") -> Media:
    """Check `data` and keep it in memory. `name` is for error messages."""
    return replace(_inspect(data, name), data=data)


def media_from_file(path: str | Path) -> Media:
    """Check a file and keep its path, not its bytes. Raises MediaError if it cannot be shown."""
    path = os.path.abspath(path)
    with room_for_file(path):
        return replace(_inspect(read_file(path), path), path=path)


def signature_of(media: Media) -> Signature:
    """What the checks know it by. Blocking. Raises MediaError if it cannot be decoded."""
    return video_signature(media) if media.kind == "video" else of_image(load_miniature(media))


def stamp_of(path: str) -> str | None:
    """None if there is no such file. With ctime too: `cp -p` puts an old mtime on new content."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class FileEntry(NamedTuple):
    """A checked file. While `stamp` is the same, so is `media`."""

    stamp: str | None
    media: Media


class FileIndex:
    """Caches `media_from_file` by size and time stamps.

    `stored` has a database's entries, with the columns of `FILES`. `fresh` has the new ones.
    """

    def __init__(self, stored: pa.Table | None = None) -> None:
        self._stored = FILES.empty_table() if stored is None else stored.combine_chunks()
        self.fresh: dict[str, FileEntry] = {}

    def media(self, path: str | Path) -> Media:
        path = os.path.abspath(path)
        stamp, entry = stamp_of(path), self.fresh.get(path) or self._stored_entry(path)
        if entry is None or stamp is None or entry.stamp != stamp:
            entry = self.fresh[path] = FileEntry(stamp, media_from_file(path))
        return entry.media

    def unchanged_images(self, paths: Sequence[str]) -> tuple[Mask, pa.Table]:
        """Which of these files are stored images that are still as they were, and their rows."""
        if not len(self._stored):
            return np.zeros(len(paths), bool), self._stored
        rows = self._stored.take(self._likely_rows(paths))
        same = np.array(as_list(rows["path"]), object) == np.array(paths, object)
        same &= np.asarray(pc.equal(rows["kind"], "image"))
        same[same] = _are_unchanged(rows.filter(same))
        return same, rows.filter(same)

    def locate(self, digests: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
        """For each content, the path of a stored file that still has it, or null."""
        rows = self._stored.select(["path", "stamp", "digest"])
        rows = rows.filter(pc.is_in(rows["digest"], digests))
        same = _are_unchanged(rows)
        # A file that was only touched has another stamp. It is read if no other will do.
        doubtful = np.flatnonzero(~same)
        if len(doubtful):
            doubtful = doubtful[
                places_in(rows["digest"].take(doubtful), rows["digest"].filter(same)) < 0
            ]
        for row in doubtful.tolist():
            with suppress(MediaError):
                same[row] = (
                    self.media(rows["path"][row].as_py()).digest == rows["digest"][row].as_py()
                )
        rows = rows.select(["digest", "path"]).filter(same)
        return rows["path"].take(pc.index_in(digests, rows["digest"]))

    def fresh_rows(self) -> pa.Table:
        """But for paths that are not UTF-8, which a database cannot hold."""
        rows = [
            (path, stamp, media.digest, media.kind, media.width, media.height)
            for path, (stamp, media) in self.fresh.items()
            if stamp and path == path.encode(errors="replace").decode()
        ]
        return pa.table([[row[n] for row in rows] for n in range(len(FILES))], schema=FILES)

    def _stored_entry(self, path: str) -> FileEntry | None:
        if not len(self._stored):
            return None
        row = int(self._likely_rows([path])[0])
        found, stamp, digest, kind, width, height = (c[row].as_py() for c in self._stored.columns)
        return FileEntry(stamp, Media(kind, digest, width, height, path)) if found == path else None

    def _likely_rows(self, paths: Sequence[str]) -> Rows:
        """Each path's row, or any row if it has none."""
        hashes, rows = self._by_hash
        return rows.take(hashes.searchsorted(list(map(hash, paths))), mode="clip")

    @cached_property
    def _by_hash(self) -> tuple[Rows, Rows]:
        """The paths' hashes in order, and their rows: a tenth of the memory of a dict."""
        batches = self._stored.to_batches(_BATCH)
        hashes = np.concatenate([list(map(hash, as_list(batch["path"]))) for batch in batches])
        return np.sort(hashes), np.argsort(hashes)


def _are_unchanged(rows: pa.Table) -> Mask:
    same = []
    for batch in rows.to_batches(_BATCH):
        stamps = zip(as_list(batch["path"]), as_list(batch["stamp"]), strict=True)
        same += [stamp_of(path) == stamp for path, stamp in stamps]
    return np.array(same, bool)


def _inspect(data: bytes, name: str) -> Media:
    if not data:
        raise MediaError(f"{name} is empty. Generate it again, or remove it.")
    digest = digest_bytes(data)
    if not _is_video_container(data):
        width, height, animated = inspect_image(data, name, digest)
        if not animated:
            return Media("image", digest, width, height)
    width, height = inspect_video(data, name)
    return Media("video", digest, width, height)


def _is_video_container(data: bytes) -> bool:
    still_brands = (b"avif", b"avis", b"heic", b"heix", b"mif1")
    is_mp4 = data[4:8] == b"ftyp" and data[8:12] not in still_brands
    return is_mp4 or data.startswith(b"\x1a\x45\xdf\xa3")
