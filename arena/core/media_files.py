"""Checking that a file can be shown, and the index that saves checking it again."""

from arena.core.media import (
    FileEntry as FileEntry,
    FileIndex as FileIndex,
    media_from_bytes as media_from_bytes,
    media_from_file as media_from_file,
)
