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
    """`other` is the result of another prompt, and `others_source` its source."""

    result: Image.Image
    source: Image.Image
    other: Image.Image
    others_source: Image.Image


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
    size = rng.uniform(0.25, 0.45, 2) * image.size
    left, top = rng.uniform(0, 1, 2) * (image.size - size)
    return int(left), int(top), int(left + size[0]), int(top + size[1])


def _soft(image: Image.Image, rng: Random) -> Image.Image:
    return image.filter(ImageFilter.BoxBlur(min(image.size) * rng.uniform(0.012, 0.025)))


def _speckled(image: Image.Image, rng: Random) -> Image.Image:
    grey = rng.laplace(0, rng.uniform(18, 30), (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + grey).clip(0, 255).astype(np.uint8))


def _pixelated(image: Image.Image, rng: Random) -> Image.Image:
    coarse = image.reduce(round(min(image.size) / rng.uniform(16, 28)))
    return coarse.resize(image.size, Image.Resampling.NEAREST)


def _compressed(shown: Pictures, rng: Random) -> Image.Image:
    """As a small and poor JPEG."""
    small = ImageOps.contain(shown.result, (int(rng.integers(240, 520)),) * 2)
    return Image.open(io.BytesIO(as_jpeg(small, int(rng.integers(3, 8))).data or b""))


def _rectangle(shown: Pictures, rng: Random) -> Image.Image:
    box, copy = _box(shown.result, rng), shown.result.copy()
    copy.paste(shown.other.resize(copy.size).crop(_box(copy, rng)).resize(copy.crop(box).size), box)
    return copy


def _blot(shown: Pictures, rng: Random) -> Image.Image:
    """A few overlapping discs, feathered or not."""
    left, top, right, bottom = _box(shown.result, rng)
    mask, radius = Image.new("L", shown.result.size), (right - left + bottom - top) / 7
    for x, y in rng.uniform(0.2, 0.8, (7, 2)):
        middle = left + x * (right - left), top + y * (bottom - top)
        ImageDraw.Draw(mask).circle(middle, radius, 255)
    mask = mask.filter(ImageFilter.BoxBlur(radius * float(rng.choice([0, 0.08]))))
    return Image.composite(ImageOps.mirror(shown.other.resize(mask.size)), shown.result, mask)


def _cutout(shown: Pictures, rng: Random) -> Image.Image:
    """A triangle, a diamond or a cross."""
    box, copy = _box(shown.result, rng), shown.result.copy()
    across, down = np.abs(np.meshgrid(*[np.linspace(-1, 1, 256)] * 2))
    triangle = across < np.linspace(0, 1, 256)[:, None]
    shape = (triangle, across + down < 1.1, np.minimum(across, down) < 0.45)[rng.integers(3)]
    size = box[2] - box[0], box[3] - box[1]
    copy.paste(shown.other.resize(size), box, Image.fromarray(shape).resize(size))
    return copy


def _outside(shown: Pictures, rng: Random) -> Image.Image:
    """In the two fifths of the picture that the edit touched least."""
    result, (width, height) = shown.result, shown.result.size
    change = ImageChops.difference(result, shown.source.resize(result.size))
    strips = [(0, top, 1, top + 0.4) for top in (0, 0.6)] + [(x, 0, x + 0.4, 1) for x in (0, 0.6)]
    boxes = (tuple(map(int, np.multiply(strip, (width, height) * 2))) for strip in strips)
    box, copy = min(boxes, key=lambda each: np.mean(change.crop(each))), result.copy()
    copy.paste((_soft, _speckled, _pixelated)[rng.integers(3)](result, rng).crop(box), box)
    return copy


def _another_edit(shown: Pictures, rng: Random) -> Image.Image:
    """What another edit changed, blended into this source."""
    before, after = (each.resize(shown.source.size) for each in (shown.others_source, shown.other))
    change = ImageChops.difference(before, after).convert("L").filter(ImageFilter.BoxBlur(6))
    least = max(10, np.quantile(change, 0.8))
    mask = change.point(lambda level: 255 * (level > least)).filter(ImageFilter.BoxBlur(3))
    return Image.composite(after, shown.source, mask)


def _filtered(shown: Pictures, rng: Random) -> Image.Image:
    source = shown.source
    red, green, blue = source.split()
    sepia = ImageOps.colorize(source.convert("L"), "#201000", "#ffe8c0")
    rolled = Image.merge("RGB", (green, blue, red))
    return (rolled, sepia, ImageOps.solarize(source), ImageOps.mirror(source))[rng.integers(4)]


EDIT_FAULTS: dict[str, Callable[[Pictures, Random], Image.Image]] = {
    "source returned": lambda shown, _: ImageOps.scale(shown.source, 0.85),
    "unrelated picture": lambda shown, _: shown.other,
    "blur or noise": lambda shown, rng: (_soft, _speckled)[rng.integers(2)](shown.result, rng),
    "compressed": lambda shown, rng: _compressed(shown, rng.spawn(1)[0]),
    "pasted rectangle": _rectangle,
    "pasted blot": _blot,
    "pasted cutout": lambda shown, rng: _cutout(shown, rng.spawn(1)[0]),
    "damage outside the edit": _outside,
    "wrong change: another edit's": _another_edit,
    "wrong change: a filter": _filtered,
    "harmless: enlarged": lambda shown, _: ImageOps.scale(shown.result, 1.5),
}


def _flashing(frames: Frames, _: Frames, rng: Random) -> Frames:
    """About a third of the frames are washed with white or with black."""
    washes = [Image.new("RGB", frames[0].size, colour) for colour in ("white", "black")]
    shares = rng.uniform(0.2, 0.45, len(frames)) * (rng.random(len(frames)) < 0.35)
    return [
        Image.blend(frame, washes[rng.integers(2)], share)
        for frame, share in zip(frames, shares, strict=True)
    ]


def _stamped(frames: Frames, *_: object) -> Frames:
    mark = Image.new("L", frames[0].size)
    middle = mark.width / 2, 0.6 * mark.height
    ImageDraw.Draw(mark).text(middle, "stockclips", 90, anchor="mm", font_size=mark.width / 8)
    white, mark = Image.new("RGB", mark.size, "white"), mark.filter(ImageFilter.SMOOTH)
    return [Image.composite(white, frame, mark) for frame in frames]


CLIP_FAULTS: dict[str, Callable[[Frames, Frames, Random], Frames]] = {
    "frozen": lambda frames, _, rng: [frames[rng.integers(len(frames))]] * len(frames),
    "shuffled": lambda frames, _, rng: [frames[n] for n in rng.permutation(len(frames))],
    "flickering": _flashing,
    "another prompt's clip": lambda _, other, __: other,
    "harmless: saved again": lambda frames, *_: frames,
    "giveaway: a watermark": _stamped,
    "giveaway: larger and longer": lambda frames, *_: [
        ImageOps.scale(frame, 1.5) for frame in frames for _ in range(2)
    ],
}
