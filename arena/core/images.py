"""Checking images, and encoding them for a judge."""

import io
import struct
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachetools import LRUCache, cached
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from arena.core.errors import MediaError
from arena.core.hashing import digest_bytes
from arena.core.media import Media
from arena.core.memory import room_for_file, room_for_pixels

MAX_PIXELS = 80_000_000
BACKGROUND = (255, 255, 255)
JPEG_QUALITY = 95
# Part of every VLM judge's fingerprint: change it when `picture` gives other pixels.
ENCODING = f"srgb-on-white-jpeg{JPEG_QUALITY}"

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_ANIMATED = ("GIF", "WEBP", "PNG", "AVIF")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LOSSLESS = ("PNG", "BMP", "TIFF")
_CACHE_BYTES = 256 << 20
_STRIP_ROWS = 256


@dataclass(frozen=True, slots=True)
class Picture:
    """An upright RGB JPEG, ready for a judge. `digest` is the hash of `jpeg` itself."""

    digest: str
    jpeg: bytes = field(compare=False, repr=False)

    def decode(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg)).convert("RGB")


class Miniature(NamedTuple):
    """A normalised image of `size`, with each square of `scale` pixels averaged into one."""

    image: Image.Image
    size: tuple[int, int]
    scale: int
    lossless: bool


_watchers: list[tuple[dict[str, Any], Callable[[Miniature], Any]]] = []


@contextmanager
def watching(results: dict[str, Any], measure: Callable[[Miniature], Any]) -> Iterator[None]:
    """Fill `results`, by digest, with `measure` of each image that any thread decodes meanwhile."""
    _watchers.append((results, measure))
    try:
        yield
    finally:
        _watchers.remove((results, measure))


def inspect_image(data: bytes, name: str, digest: str) -> tuple[int, int, bool]:
    """Displayed width and height, and whether it is animated. Raises MediaError if damaged."""
    with _opened(data, name) as image:
        width, height = _displayed_size(image)
        animated = is_animated(image)
        if image.format == "PNG" and not animated:
            image.verify()  # Checksums find damage at a fraction of the cost of decoding.
        elif _watchers and not animated:
            _show_watchers(digest, _drafted(image), (width, height), image.format)
        else:
            image.draft(None, (1, 1))
            image.load()
    return width, height, animated


def is_animated(image: Image.Image) -> bool:
    """A phone's JPEG may hold a second picture (MPO), and a TIFF several pages: still images."""
    return image.format in _ANIMATED and getattr(image, "is_animated", False)


def load_image(media: Media, max_side: int | None = None) -> Image.Image:
    """The image upright, in 8-bit sRGB and flattened on white. Give `max_side` to bound memory."""
    with room_for_file(media.path), _opened(media.read(), media.path or "An image") as image:
        upright = normalise(image)
        _show_watchers(media.digest, upright, upright.size, image.format)
        return _shrunk(upright, max_side or max(image.size))


def load_miniature(media: Media) -> Miniature:
    with room_for_file(media.path), _opened(media.read(), media.path or "An image") as image:
        return miniature(_drafted(image), (media.width, media.height), image.format)


def miniature(image: Image.Image, size: tuple[int, int], saved_as: str | None = None) -> Miniature:
    """Of a normalised image, which may have been decoded at a fraction of its full `size`."""
    scale = miniature_scale(size)
    rest = round(scale * image.width / size[0])
    return Miniature(image.reduce(rest) if rest > 1 else image, size, scale, saved_as in _LOSSLESS)


def normalise(image: Image.Image) -> Image.Image:
    """Apply EXIF orientation and the colour profile, scale to 8 bits, and flatten on white."""
    image.load()
    profile = image.info.get("icc_profile")
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        image = _to_8_bits(image, image.mode)
    if image.has_transparency_data:
        image = _on_white(image if image.mode == "RGBA" else image.convert("RGBA"))
    if profile and image.mode in ("RGB", "CMYK"):
        image = _to_srgb(image, profile)
    return image if image.mode == "RGB" else image.convert("RGB")


def encode(image: Image.Image, max_side: int) -> Picture:
    """Shrink a normalised image until its longer side is at most `max_side`, and compress it."""
    buffer = io.BytesIO()
    _shrunk(image, max_side).save(buffer, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    jpeg = buffer.getvalue()
    return Picture(digest_bytes(jpeg), jpeg)


_pictures: LRUCache[object, Picture] = LRUCache(_CACHE_BYTES, lambda kept: len(kept.jpeg))


@cached(_pictures, key=lambda media, side: (media.digest, side), condition=threading.Condition())
def picture(media: Media, max_side: int, /) -> Picture:
    """What a judge sees of an image. Blocking; the latest 256 MB of results are remembered."""
    name = media.path or "An image"
    with room_for_file(media.path), _opened(data := media.read(), name) as image:
        plain = image.format == "JPEG" and image.mode == "RGB" and _orientation(image) == 1
        if plain and max(image.size) <= max_side and "icc_profile" not in image.info:
            return Picture(media.digest, data)  # A second compression would only add artefacts.
        upright = normalise(image)
        _show_watchers(media.digest, upright, upright.size, image.format)
        return encode(upright, max_side)


def _show_watchers(
    digest: str, image: Image.Image, size: tuple[int, int], saved_as: str | None
) -> None:
    for results, measure in tuple(_watchers):
        if digest not in results:
            results[digest] = measure(miniature(image, size, saved_as))


def miniature_scale(size: tuple[int, int]) -> int:
    """One at which JPEG can be decoded, and that leaves enough detail to show blur."""
    side = min(size)
    return 1 if side < 96 else 2 if side < 448 else 4 if side < 1536 else 8


def _drafted(image: Image.Image) -> Image.Image:
    """Normalised. A JPEG is decoded straight to its miniature, which is several times quicker."""
    if _orientation(image) == 1:  # Turning would move a last, narrower column to the front.
        scale = miniature_scale(image.size)
        image.draft(None, (image.width // scale, image.height // scale))
    return normalise(image)


def _displayed_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if _orientation(image) in (5, 6, 7, 8) else image.size


@contextmanager
def _opened(data: bytes, name: str) -> Iterator[Image.Image]:
    too_large = MediaError(f"{name} has more than {MAX_PIXELS:,} pixels. Shrink it.")
    try:
        image = _open(data)
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        with room_for_pixels(image.width * image.height):
            yield image
    except MediaError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise MediaError(
            f"{name} is not a readable image ({', '.join(_FORMATS)}). Replace or remove it."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError) as error:
        raise MediaError(f"{name} is damaged ({error}). Replace or remove it.") from None


def _open(data: bytes) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(io.BytesIO(data), formats=_supported_formats())
    except UnidentifiedImageError:
        if not data.startswith(_TIFF_STARTS):
            raise
        return _open_float_tiff(data)


def _open_float_tiff(data: bytes) -> Image.Image:
    """Pillow reads floats only where they are 32 bits of grey."""
    import numpy as np
    from tifffile import TiffFile

    try:
        with TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            if page.imagewidth * page.imagelength > MAX_PIXELS:
                raise Image.DecompressionBombError
            floats = page.dtype is not None and page.dtype.kind == "f"
            if not floats or page.samplesperpixel > 4 or page.axes not in ("YX", "YXS", "SYX"):
                raise UnidentifiedImageError
            with room_for_pixels(4 * page.imagewidth * page.imagelength):
                pixels = (
                    np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
                )
                image = _to_8_bits(pixels.astype(np.float32, copy=False), "F")
            image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    except (ImportError, RuntimeError, TypeError, KeyError, struct.error, zlib.error) as error:
        raise ValueError(error) from None
    image.format = "TIFF"
    return image


def _shrunk(image: Image.Image, max_side: int) -> Image.Image:
    if max(image.size) <= max_side:
        return image
    scale = max_side / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def _supported_formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _orientation(image: Image.Image) -> int:
    # Asking a PNG for EXIF data that it has not announced decodes the whole image.
    if image.format == "PNG" and "exif" not in image.info:
        return 1
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return int(orientation) if orientation and orientation in range(1, 9) else 1


def _on_white(layer: Image.Image) -> Image.Image:
    image = Image.new("RGB", layer.size, BACKGROUND)
    image.paste(layer, mask=layer)
    return image


def _to_8_bits(image: Any, mode: str) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    import numpy as np

    pixels = np.asarray(image)
    strips = [pixels[row : row + _STRIP_ROWS] for row in range(0, len(pixels), _STRIP_ROWS)]
    finite = (np.nan_to_num(strip, posinf=0, neginf=0) for strip in strips)
    extremes = [float(value) for strip in finite for value in (strip.min(), strip.max())]
    black, white = _black_and_white(mode, min(extremes), max(extremes))
    levels = (np.clip((np.nan_to_num(strip) - black) / (white - black), 0, 1) for strip in strips)
    return Image.fromarray(np.vstack([np.rint(part * 255).astype(np.uint8) for part in levels]))


def _black_and_white(mode: str, low: float, high: float) -> tuple[float, float]:
    """Files of floats or 32-bit integers state no range, so the smallest usual one is taken."""
    if mode == "F" and high <= 8:  # Highlights may lie well above white.
        return (-1.0 if -1.5 <= low < -0.25 else 0.0), 1.0
    if mode in ("F", "I") and high <= 300:  # Resizing overshoots a little.
        return 0.0, 255.0
    return 0.0, (65535.0 if high <= 65535 else 2.0**31 - 1)


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        target = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    except (OSError, ImageCms.PyCMSError):
        return image  # Viewers ignore a broken profile too.
