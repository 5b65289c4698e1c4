"""Arrays, tensors and PIL images from a caller's memory, as media."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from arena.core.errors import InputError, MediaError
from arena.core.hashing import digest_bytes
from arena.core.images import normalise
from arena.core.media import Media

_CHANNELS = (1, 3, 4)
# (Least value, greatest value, black, white). Decoders and resizing overshoot a little.
_FLOAT_RANGES = ((-0.25, 1.5, 0, 1), (-1.5, 1.5, -1, 1), (0, 256, 0, 255))


def is_array(value: object) -> bool:
    """Whether this is a NumPy, PyTorch or JAX array."""
    return hasattr(value, "shape") and hasattr(value, "dtype") and hasattr(value, "__array__")


def media_from_pixels(value: Any, name: str) -> Media:
    """An image or video from a PIL image or an array."""
    if not isinstance(value, Image.Image):
        return _media(_images(to_bytes_array(value, name), name), name)
    try:
        if value.format not in ("GIF", "WEBP", "PNG") or not getattr(value, "is_animated", False):
            return _media([normalise(value)], name)
        shown = value.tell()
        frames = ImageSequence.all_frames(value)
        value.seek(shown)
    except (OSError, ValueError) as error:
        raise MediaError(f"{name} cannot be read ({error}).") from None
    durations = [frame.info.get("duration", 0) for frame in frames]
    return _media([normalise(frame) for frame in frames], name, durations)


def media_from_frames(frames: Sequence[Any], name: str) -> Media:
    """A video from a list of PIL images or of arrays."""
    if len({getattr(frame, "shape", None) or frame.size for frame in frames}) > 1:
        raise InputError(
            f"{name} is a list of images of different sizes or types, so it is no video. "
            "Give several images as a tuple."
        )
    if isinstance(frames[0], Image.Image):
        return _media([normalise(frame) for frame in frames], name)
    return media_from_pixels(np.stack([_to_numpy(frame) for frame in frames]), name)


def to_bytes_array(value: Any, name: str) -> NDArray[np.uint8]:
    """Scale to 0..255. One range is chosen for the whole array, so frames and batches agree."""
    array = _to_numpy(value)
    if array.ndim < 2 or not array.size or array.dtype.kind not in "buif":
        raise InputError(
            f"{name} is an array of {array.dtype} with shape {array.shape}, which is no image. "
            "Decode token ids to text first."
        )
    if array.dtype == np.uint8:
        return array
    black, white = _levels(array, name)
    scaled = (array.astype(np.float32) - black) * (255 / (white - black))
    return np.asarray(np.rint(scaled).clip(0, 255), np.uint8)


def _to_numpy(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value  # NumPy has no bfloat16.
    return np.asarray(value)


def _levels(array: NDArray[Any], name: str) -> tuple[int, int]:
    if array.dtype == np.bool_ or array.dtype == np.uint16:
        return 0, 1 if array.dtype == np.bool_ else 65535
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise MediaError(f"{name} holds NaN or infinity. Check the generator's precision.")
    ranges = _FLOAT_RANGES if array.dtype.kind == "f" else ((0, 255, 0, 255),)
    for least, greatest, black, white in ranges:
        if least <= low and high <= greatest:
            return black, white
    raise InputError(
        f"{name} has values from {low:.3g} to {high:.3g}, but pixels run from 0 to 1, -1 to 1 or "
        "0 to 255. Decode latents and token ids, and undo any normalisation."
    )


def _images(array: NDArray[np.uint8], name: str) -> list[Image.Image]:
    shape = array.shape
    if array.ndim == 5 and len(array) == 1:
        array = array[0]
    if array.ndim < 4:
        array = array[None] if array.ndim == 3 else array[None, ..., None]
    # Frames with channels last, frames with channels first, then channels before frames.
    axis = next((axis for axis in (3, 1, 0) if array.shape[axis] in _CHANNELS), None)
    if array.ndim > 4 or axis is None or (axis == 0 and len(shape) == 3):
        raise InputError(
            f"{name} has shape {shape}. An image is HW, HWC or CHW and a video THWC, TCHW or CTHW, "
            "with 1, 3 or 4 channels."
        )
    frames = np.moveaxis(array, axis, -1)
    frames = frames[..., 0] if frames.shape[-1] == 1 else frames
    return [normalise(Image.fromarray(frame)) for frame in frames]


def _media(images: list[Image.Image], name: str, durations: list[int] | None = None) -> Media:
    """Lossless PNG without metadata, so that equal pixels have equal hashes."""
    first, *rest = images
    if not first.width or not first.height:
        raise MediaError(f"{name} has no pixels.")
    buffer = io.BytesIO()
    # Compressing is slow, so only videos, which take much more memory, are compressed.
    options = (
        {"save_all": True, "append_images": rest, "duration": durations or 100} if rest else {}
    )
    first.save(buffer, "PNG", compress_level=1 if rest else 0, icc_profile=None, **options)
    data = buffer.getvalue()
    return Media("video" if rest else "image", digest_bytes(data), *first.size, data=data)
