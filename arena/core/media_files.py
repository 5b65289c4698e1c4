"""Checking that a file can be shown, and the index that saves checking it again."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from arena.core.errors import MediaError
from arena.core.hashing import digest_bytes
from arena.core.images import inspect_image, load_miniature
from arena.core.media import Media, file_status, read_file
from arena.core.memory import room_for_file
from arena.core.signatures import Signature, of_image
from arena.core.video import inspect_video, video_signature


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


def stamp_of(path: str) -> str:
    """With ctime too: `cp -p` and archives put an old mtime on new content."""
    status = file_status(path)
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class FileEntry(NamedTuple):
    """A checked file. While `stamp` is the same, so is `media`."""

    stamp: str
    media: Media


class FileIndex:
    """Caches `media_from_file` by size and time stamps. `fresh` holds the new entries."""

    def __init__(self, known: dict[str, FileEntry] | None = None) -> None:
        self._known = known if known is not None else {}
        self.fresh: dict[str, FileEntry] = {}

    def media(self, path: str | Path) -> Media:
        path = os.path.abspath(path)
        stamp, entry = stamp_of(path), self._known.get(path)
        if entry is None or entry.stamp != stamp:
            entry = self._known[path] = self.fresh[path] = FileEntry(stamp, media_from_file(path))
        return entry.media

    def find(self, digest: str, paths: Iterable[str]) -> Media | None:
        """The first of these files that still has this content."""
        for path in paths:
            with suppress(MediaError):
                if (found := self.media(path)).digest == digest:
                    return found
        return None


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
