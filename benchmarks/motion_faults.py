"""Faults of edits and clips that share no code with `arena.planted`, to test the default judges.

Each gets the original, a source or another output, and a generator of random numbers.
"""

import io
from collections.abc import Callable
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from arena.core.hashing import digest_bytes
from arena.core.media import Media

Frames = list[Image.Image]
Random = np.random.Generator


class Pictures(NamedTuple):
    """`other` is the result of another prompt."""

    result: Image.Image
    source: Image.Image
    other: Image.Image


def as_jpeg(image: Image.Image, quality: int = 88) -> Media:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Media("image", digest_bytes(buffer.getvalue()), *image.size, data=buffer.getvalue())


def as_mp4(frames: Frames) -> Media:
    buffer, size = io.BytesIO(), (frames[0].width // 2 * 2, frames[0].height // 2 * 2)
    with av.open(buffer, "w", format="mp4") as container:
        options = {"crf": "23", "preset": "veryfast", "threads": "1"}
        stream = container.add_stream("libx264", 8, options)
        stream.width, stream.height = size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame.resize(size))))
        container.mux(stream.encode())
    return Media("video", digest_bytes(buffer.getvalue()), *size, data=buffer.getvalue())


def _box(image: Image.Image, rng: Random) -> tuple[int, int, int, int]:
    size = rng.uniform(0.25, 0.4, 2) * image.size
    left, top = rng.uniform(0, 1, 2) * (image.size - size)
    return int(left), int(top), int(left + size[0]), int(top + size[1])


def _soft(image: Image.Image, rng: Random) -> Image.Image:
    return image.reduce(round(min(image.size) / rng.uniform(45, 80))).resize(image.size)


def _speckled(image: Image.Image, rng: Random) -> Image.Image:
    noisy = np.asarray(image) + rng.uniform(-45, 45, (image.height, image.width, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def _pasted(on: Image.Image, other: Image.Image, rng: Random) -> Image.Image:
    box, copy = _box(on, rng), on.copy()
    copy.paste(other.resize(on.size).crop(box), box)
    return copy


def _blob(shown: Pictures, rng: Random) -> Image.Image:
    left, top, right, bottom = _box(shown.result, rng)
    mask = Image.new("L", shown.result.size)
    circle = (left + right) // 2, (top + bottom) // 2, (right - left) // 2
    ImageDraw.Draw(mask).regular_polygon(circle, 7, fill=255)
    return Image.composite(shown.other.resize(mask.size), shown.result, mask)


def _outside(shown: Pictures, rng: Random) -> Image.Image:
    """In the third of the picture that the edit touched least."""
    result, (width, height) = shown.result, shown.result.size
    change = ImageChops.difference(result, shown.source.resize(result.size))
    thirds = [(0, top, width, top + height // 3) for top in (0, height - height // 3)]
    thirds += [(left, 0, left + width // 3, height) for left in (0, width - width // 3)]
    box = min(thirds, key=lambda third: np.mean(change.crop(third)))
    copy = result.copy()
    copy.paste((_soft, _speckled)[rng.integers(2)](result, rng).crop(box), box)
    return copy


def _wrong_change(shown: Pictures, rng: Random) -> Image.Image:
    source = shown.source
    recoloured = Image.merge("RGB", source.split()[::-1])
    made = [recoloured, ImageOps.grayscale(source), _pasted(source, recoloured.rotate(180), rng)]
    return made[rng.integers(3)].convert("RGB")


EDIT_FAULTS: dict[str, Callable[[Pictures, Random], Image.Image]] = {
    "source returned": lambda shown, _: shown.source.resize((384, 384)),
    "unrelated picture": lambda shown, _: shown.other,
    "blur": lambda shown, rng: _soft(shown.result, rng),
    "noise": lambda shown, rng: _speckled(shown.result, rng),
    "pasted rectangle": lambda shown, rng: _pasted(shown.result, shown.other, rng),
    "pasted blob": _blob,
    "damage outside the edit": _outside,
    "wrong change": _wrong_change,
    "harmless: enlarged": lambda shown, _: ImageOps.scale(shown.result, 1.5),
}


def _flashing(frames: Frames, _: Frames, rng: Random) -> Frames:
    gammas = np.exp(rng.normal(0, 0.35, len(frames)))
    curves = (255 * np.linspace(0, 1, 256) ** gammas[:, None]).astype(int).tolist()
    return [frame.point(curve * 3) for frame, curve in zip(frames, curves, strict=True)]


def _stamped(frames: Frames, *_: object) -> Frames:
    mark = Image.new("L", frames[0].size)
    middle = mark.width / 2, 0.6 * mark.height
    ImageDraw.Draw(mark).text(middle, "stockclips", 90, anchor="mm", font_size=mark.width / 8)
    white, mark = Image.new("RGB", mark.size, "white"), mark.filter(ImageFilter.SMOOTH)
    return [Image.composite(white, frame, mark) for frame in frames]


CLIP_FAULTS: dict[str, Callable[[Frames, Frames, Random], Frames]] = {
    "frozen": lambda frames, *_: frames[:1] * len(frames),
    "shuffled": lambda frames, _, rng: sorted(frames, key=lambda _: rng.random()),
    "flickering": _flashing,
    "another prompt's clip": lambda _, other, __: other,
    "giveaway: a watermark": _stamped,
    "giveaway: larger and longer": lambda frames, *_: [
        ImageOps.scale(frame, 1.5) for frame in frames for _ in range(2)
    ],
}
