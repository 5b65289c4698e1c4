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

    @property
    def is_readable(self) -> bool:
        """False for a stored one whose file is gone."""
        return bool(self.path or self.data)

    def read(self) -> bytes:
        """The file's bytes. Raises MediaError if they no longer match `digest`."""
        if self.data is not None:
            return self.data
        data = read_file(str(self.path))
        if digest_bytes(data) != self.digest:
            raise MediaError(f"{self.path} changed after it was checked. Run again to use it.")
        return data


def read_file(path: str) -> bytes:
    try:
        if (size := os.path.getsize(path)) <= MAX_FILE_BYTES:
            with open(path, "rb") as file:
                return file.read()
    except (OSError, ValueError) as error:
        raise MediaError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    raise MediaError(f"{path} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}. Shrink it.")
