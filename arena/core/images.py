"""Checking images, and encoding them for a judge."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cachetools import LRUCache, cached
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from arena.core.errors import MediaError
from arena.core.hashing import digest_bytes
from arena.core.media import Media

MAX_PIXELS = 80_000_000
BACKGROUND = (255, 255, 255)
JPEG_QUALITY = 95
# Part of every VLM judge's fingerprint: change it when `picture` gives other pixels.
ENCODING = f"srgb-on-white-jpeg{JPEG_QUALITY}"

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_CACHE_BYTES = 256 << 20


@dataclass(frozen=True, slots=True)
class Picture:
    """An upright RGB JPEG, ready for a judge. `digest` is the hash of `jpeg` itself."""

    digest: str
    jpeg: bytes = field(compare=False, repr=False)

    def decode(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg)).convert("RGB")


def inspect_image(data: bytes, name: str) -> tuple[int, int, bool]:
    """Displayed width and height, and whether it is animated. Raises MediaError if damaged."""
    with _opened(data, name) as image:
        width, height = image.size
        # A phone's JPEG may hold a second picture (MPO), and a TIFF several pages: still images.
        animated = image.format in ("GIF", "WEBP", "PNG") and getattr(image, "is_animated", False)
        if _orientation(image) in (5, 6, 7, 8):
            width, height = height, width
        if image.format == "PNG" and not animated:
            image.verify()  # Checksums find damage at a fraction of the cost of decoding.
        else:
            image.draft(None, (1, 1))
            image.load()
    return width, height, bool(animated)


def load_image(media: Media) -> Image.Image:
    """The image at full size: upright, 8-bit sRGB, flattened on white."""
    with _opened(media.read(), media.path or "An image") as image:
        return normalise(image)


def normalise(image: Image.Image) -> Image.Image:
    """Apply EXIF orientation and the colour profile, scale to 8 bits, and flatten on white."""
    image.load()
    profile = image.info.get("icc_profile")
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        image = _to_8_bits(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", layer.size, BACKGROUND)
        image.paste(layer, mask=layer)
    if profile and image.mode in ("RGB", "CMYK"):
        image = _to_srgb(image, profile)
    return image if image.mode == "RGB" else image.convert("RGB")


def encode(image: Image.Image, max_side: int) -> Picture:
    """Shrink a normalised image until its longer side is at most `max_side`, and compress it."""
    if max(image.size) > max_side:
        scale = max_side / max(image.size)
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    jpeg = buffer.getvalue()
    return Picture(digest_bytes(jpeg), jpeg)


_pictures: LRUCache[object, Picture] = LRUCache(_CACHE_BYTES, lambda kept: len(kept.jpeg))


@cached(_pictures, key=lambda media, side: (media.digest, side), condition=threading.Condition())
def picture(media: Media, max_side: int, /) -> Picture:
    """What a judge sees of an image. Blocking; the latest 256 MB of results are remembered."""
    data = media.read()
    with _opened(data, media.path or "An image") as image:
        plain = image.format == "JPEG" and image.mode == "RGB" and _orientation(image) == 1
        if plain and max(image.size) <= max_side and "icc_profile" not in image.info:
            return Picture(media.digest, data)  # A second compression would only add artefacts.
        return encode(normalise(image), max_side)


@contextmanager
def _opened(data: bytes, name: str) -> Iterator[Image.Image]:
    too_large = MediaError(f"{name} has more than {MAX_PIXELS:,} pixels. Shrink it.")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_supported_formats())
        if image.width * image.height > MAX_PIXELS:
            raise too_large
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


def _supported_formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _orientation(image: Image.Image) -> int:
    # Asking a PNG for EXIF data that it has not announced decodes the whole image.
    if image.format == "PNG" and "exif" not in image.info:
        return 1
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return int(orientation) if orientation and orientation in range(1, 9) else 1


def _to_8_bits(image: Image.Image) -> Image.Image:
    import numpy as np

    # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
    white = 1.0 if image.mode == "F" else 65535.0
    levels = np.clip(np.nan_to_num(np.asarray(image)) / white, 0, 1)
    return Image.fromarray(np.rint(levels * 255).astype(np.uint8))


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        target = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    except (OSError, ImageCms.PyCMSError):
        return image  # Viewers ignore a broken profile too.
