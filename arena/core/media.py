"""A handle on an image or video."""

import os
from dataclasses import dataclass, field
from typing import Literal

from arena.core.errors import MediaError
from arena.core.hashing import digest_bytes

Kind = Literal["image", "video"]

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".gif"}
)
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".webm", ".mkv"})
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
MAX_FILE_BYTES = 1 << 30


@dataclass(frozen=True, slots=True)
class Media:
    """An image or video, known by the hash of its bytes. `width` and `height` are as displayed."""

    kind: Kind
    digest: str
    width: int
    height: int
    path: str | None = field(default=None, compare=False)
    data: bytes | None = field(default=None, compare=False, repr=False)

    def read(self) -> bytes:
        """The file's bytes. Raises MediaError if they no longer match `digest`."""
        if self.data is not None:
            return self.data
        data = read_file(str(self.path))
        if digest_bytes(data) != self.digest:
            raise MediaError(f"{self.path} changed after it was checked. Run again to use it.")
        return data


def file_status(path: str) -> os.stat_result:
    try:
        return os.stat(path)
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None


def read_file(path: str) -> bytes:
    size = file_status(path).st_size
    if size > MAX_FILE_BYTES:
        raise MediaError(f"{path} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}. Shrink it.")
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: str, error: Exception) -> MediaError:
    return MediaError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.")
