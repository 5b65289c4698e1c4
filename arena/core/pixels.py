"""Arrays, tensors and PIL images from a caller's memory, as media."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from arena.core.errors import ArrayError, InputError, MediaError
from arena.core.hashing import digest_bytes
from arena.core.images import is_animated, normalise
from arena.core.media import Media

_CHANNELS = (1, 3, 4)
# Decoders and resizing overshoot: many values a little, or a few values further. Each pair is a
# distance beyond either end, as a share of the range, and the share of values that may pass it.
_OVERSHOOT = ((0.05, 0.5), (0.12, 0.02), (0.5, 0.0))
_ORDERS = {3: "THWC", 1: "TCHW", 0: "CTHW"}  # By the axis of the channels.

ValueRange = tuple[float, float] | None


def is_array(value: object) -> bool:
    """Whether this is a NumPy, PyTorch or JAX array."""
    return hasattr(value, "shape") and hasattr(value, "dtype") and hasattr(value, "__array__")


def media_from_pixels(value: Any, name: str, value_range: ValueRange = None) -> Media:
    """An image or video from a PIL image or an array."""
    if not isinstance(value, Image.Image):
        return _media(_images(value, name, value_range), name)
    try:
        if not is_animated(value):
            return _media([normalise(value)], name)
        shown = value.tell()
        frames = ImageSequence.all_frames(value)
        value.seek(shown)
    except (OSError, ValueError) as error:
        raise MediaError(f"{name} cannot be read ({error}).") from None
    durations = [frame.info.get("duration", 0) for frame in frames]
    return _media([normalise(frame) for frame in frames], name, durations)


def media_from_frames(frames: Sequence[Any], name: str, value_range: ValueRange) -> Media:
    """A video from a list of PIL images or of arrays."""
    images = []
    for frame in frames:
        images += _images(frame, name, value_range) if is_array(frame) else [normalise(frame)]
    if len(images) > len(frames) or len({image.size for image in images}) > 1:
        raise InputError(
            f"{name} is a list of videos or of images of different sizes, so it is no video. "
            "Give them as a tuple."
        )
    return _media(images, name)


def _images(value: Any, name: str, value_range: ValueRange) -> list[Image.Image]:
    array = _to_numpy(value)
    if array.ndim < 2 or not array.size or array.dtype.kind not in "buif":
        raise InputError(
            f"{name} is an array of {array.dtype} with shape {array.shape}, which is no image. "
            "Decode token ids to text first."
        )
    frames = _channels_last(_to_levels(array, name, value_range), name)
    if frames.shape[-1] == 1:
        frames = frames[..., 0]
    return [normalise(Image.fromarray(frame)) for frame in frames]


def _to_numpy(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value  # NumPy has no bfloat16.
    return np.asarray(value)


def _to_levels(array: NDArray[Any], name: str, value_range: ValueRange) -> NDArray[np.uint8]:
    """From 0 to 255. The type and `value_range` say what is white; the values never do."""
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.bool_:
        return array.astype(np.uint8) * np.uint8(255)
    if not np.isfinite(array).all():
        raise MediaError(f"{name} holds NaN or infinity. Check the generator's precision.")
    if value_range is None:
        value_range = (
            0,
            1 if array.dtype.kind == "f" else 65535 if array.dtype == np.uint16 else 255,
        )
    black, white = map(float, value_range)
    if not _fits(array, black, white):
        raise ArrayError(
            f"{name} has values from {array.min():.3g} to {array.max():.3g}, but is read as "
            f"{black:g} to {white:g}. Give its range, such as value_range=(-1, 1) or (0, 255), "
            "or clip it. Decode latents and token ids first."
        )
    scaled = (array.astype(np.float32) - black) * (255 / (white - black))
    return np.asarray(np.rint(scaled).clip(0, 255), np.uint8)


def _fits(array: NDArray[Any], black: float, white: float) -> bool:
    if array.dtype.kind != "f":
        return bool(black <= array.min() and array.max() <= white)
    if white >= 255 and 0 < array.max() <= 1.5:  # A picture from 0 to 1 would turn black.
        return False
    for distance, share in _OVERSHOOT:
        slack = distance * (white - black)
        if max(np.mean(array < black - slack), np.mean(array > white + slack)) > share:
            return False
    return True


def _channels_last(array: NDArray[np.uint8], name: str) -> NDArray[np.uint8]:
    """As THWC. An image is a video of one frame."""
    shape = array.shape
    if array.ndim == 2:
        return array[None, ..., None]
    if array.ndim == 3:
        array = array[None]
    elif array.ndim == 5 and len(array) == 1:
        array = array[0]
    axes = [axis for axis in _ORDERS if array.ndim == 4 and array.shape[axis] in _CHANNELS]
    # A first axis of 1 is a batch of one, and no video is as narrow as a pixel has channels.
    if len(shape) == 3 or (len(axes) > 1 and (len(array) == 1 or 3 in axes)):
        axes = [axis for axis in axes if axis != 0]
    if not axes:
        raise InputError(
            f"{name} has shape {shape}. An image is HW, HWC or CHW and a video THWC, TCHW or CTHW, "
            "with 1, 3 or 4 channels."
        )
    # Four frames in colour are not three with transparency.
    if len(axes) > 1 and [array.shape[axis] for axis in axes] != [3, 4]:
        orders = (
            _ORDERS[axis].replace("T", "") if len(shape) == 3 else _ORDERS[axis] for axis in axes
        )
        raise ArrayError(
            f"{name} has shape {shape}, which could be {' or '.join(orders)}. Move the channels "
            "last, or give PIL images."
        )
    return np.moveaxis(array, axes[0], -1)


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
