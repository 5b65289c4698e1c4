"""Images and videos for a browser: found on disk, checked, and re-encoded where needed."""

import io
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache, cached
from PIL import Image

from arena.core import video
from arena.core.errors import MediaError
from arena.core.images import load_image
from arena.core.media import Media
from arena.core.media_files import stamp_of
from arena.storage.contents import Catalog
from arena.suites.suite import Overlay

_FRAMES_A_SECOND = 30
_CACHE_BYTES = 128 << 20
# The type comes from the content, never from the name: no file is ever served as a page.
_SIGNATURES = (
    (0, b"\x89PNG", "image/png"),
    (0, b"\xff\xd8", "image/jpeg"),
    (0, b"GIF8", "image/gif"),
    (8, b"WEBP", "image/webp"),
    (4, b"ftypavi", "image/avif"),
    (4, b"ftyp", "video/mp4"),
    (0, b"\x1a\x45\xdf\xa3", "video/webm"),
)


class Preview(NamedTuple):
    data: bytes
    mime: str


def locate(catalog: Catalog, digest: str) -> Media | None:
    """A file that the database names and that still has this content."""
    for stamp, media in catalog.files(digest):
        now = stamp_of(str(media.path))
        if now and (now == stamp or _is_intact(media, media.path, now)):
            return media
    return None


@lru_cache(maxsize=100_000)
def _is_intact(media: Media, path: str, stamp: str) -> bool:
    """`path` and `stamp` are in the cache key, so that a changed file is read again."""
    try:
        media.read()
    except MediaError:
        return False
    return True


def browser_type(media: Media) -> str | None:
    """The file's media type, or None for a format that browsers lack."""
    with open(str(media.path), "rb") as file:
        start = file.read(16)
    return next((mime for at, sign, mime in _SIGNATURES if start.startswith(sign, at)), None)


_previews: LRUCache[object, Preview] = LRUCache(_CACHE_BYTES, lambda kept: len(kept.data))
_drawing = threading.Condition()


def _remembered(draw: Callable[..., Preview]) -> Callable[..., Preview]:
    return cached(_previews, key=lambda *given: (draw, *given), condition=_drawing)(draw)


@_remembered
def lossless(media: Media, /) -> Preview:
    return _saved(load_image(media), "PNG")


@_remembered
def overlaid(overlay: Overlay, db: Path, media: Media, /) -> Preview:
    drawn = overlay.draw(db, media)
    if drawn is None:
        raise MediaError(f"{db} holds no {overlay.name} overlay for {media.path}.")
    return _saved(drawn.convert("RGB"), "JPEG", quality=90)


@_remembered
def still(media: Media, side: int, exact: bool = False, /) -> Preview:
    """The image or a video's middle frame, with no metadata.

    Its longer side is at most `side`; with `exact`, a smaller image is enlarged to it.
    """
    is_video = media.kind == "video"
    image = video.frames(media, 1, side)[0].decode() if is_video else load_image(media, side)
    size = _fitted(image.size, side if exact else min(side, max(image.size)))
    image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
    return _saved(image, "JPEG", quality=95 if exact else 82, subsampling=0 if exact else 2)


@_remembered
def clip(media: Media, side: int, most_frames: int, /) -> Preview:
    """The video as silent H.264 with no metadata, its longer side `side`."""
    seconds = max(video.duration(media), 1 / _FRAMES_A_SECOND)
    count = min(most_frames, round(seconds * _FRAMES_A_SECOND))
    rate = count / seconds if count == most_frames else _FRAMES_A_SECOND
    frames = video.frames(media, count, side)
    size, options = _fitted((media.width, media.height), side), {"crf": "21", "preset": "veryfast"}
    # A slower clip's frames are repeated, since a frame rate could name a model.
    decoded = (frames[place * len(frames) // count].decode() for place in range(count))
    return Preview(video.as_h264(decoded, rate, size, options), "video/mp4")


def _fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    scale = side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _saved(image: Image.Image, kind: str, **options: int) -> Preview:
    image.info.clear()  # Pillow would carry comments and profiles over, and they name generators.
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return Preview(buffer.getvalue(), f"image/{kind.lower()}")
