"""Faults of pictures and of edits. Each gives an RGB copy of the same size, or None."""

import io
import textwrap

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from scipy import ndimage

from arena.planted.setting import Setting

Pixels = Image.Image
_GRID = 64  # The side of the map on which an edit is located.


def wrong_prompt(image: Pixels, strength: float, setting: Setting) -> Pixels | None:
    return ImageOps.fit(setting.other, image.size) if setting.other else None


def blur(image: Pixels, strength: float, setting: Setting) -> Pixels:
    return image.filter(ImageFilter.GaussianBlur(min(image.size) * 0.014 * strength**1.5))


def noise(image: Pixels, strength: float, setting: Setting) -> Pixels:
    # The grain grows with the picture, or shrinking it for a judge would remove the fault.
    grain = max(1, round(min(image.size) / 384))
    shape = (image.height // grain + 1, image.width // grain + 1, 3)
    speckle = setting.rng.normal(0, 45 * strength**1.3, shape).astype(np.float32)
    speckle = speckle.repeat(grain, axis=0).repeat(grain, axis=1)[: image.height, : image.width]
    return Image.fromarray(np.clip(np.asarray(image) + speckle, 0, 255).astype(np.uint8))


def blocks(image: Pixels, strength: float, setting: Setting) -> Pixels:
    small = image.reduce(max(1, round(min(image.size) / 384)))
    return _as_jpeg(small, round(4 / strength**1.4)).resize(image.size)


def oversaturation(image: Pixels, strength: float, setting: Setting) -> Pixels | None:
    if np.asarray(image.convert("HSV"))[..., 1].mean() < 25:  # More colour may improve a dull one.
        return None
    vivid = ImageEnhance.Color(image).enhance(1 + 4 * strength**1.3)
    return ImageEnhance.Contrast(vivid).enhance(1 + 0.5 * strength)


def warp(image: Pixels, strength: float, setting: Setting) -> Pixels:
    places = np.indices((image.height, image.width), dtype=np.float32)
    for axis in places:
        field = Image.fromarray(setting.rng.normal(size=(12, 12)).astype(np.float32))
        smooth = np.asarray(field.resize(image.size, Image.Resampling.BICUBIC))
        axis += smooth * min(image.size) * 0.03 * strength
    bands = [
        ndimage.map_coordinates(np.asarray(band), places, order=1, mode="mirror")
        for band in image.split()
    ]
    return Image.fromarray(np.dstack(bands))


def caption(image: Pixels, strength: float, setting: Setting) -> Pixels:
    """The prompt, on a bar or in outlined letters, at the top, the middle or the bottom."""
    size = max(8, round(image.width * (0.02 + 0.055 * strength)))
    lines = textwrap.wrap(setting.prompt, max(4, round(1.7 * image.width / size)))
    text, font = "\n".join(lines[:4]), ImageFont.load_default(size)
    copy = image.copy()
    draw = ImageDraw.Draw(copy)
    _, _, width, height = draw.multiline_textbbox((0, 0), text, font)
    top = size / 2 + (image.height - height - size) * setting.rng.choice([0, 0.5, 1])
    ink, ground = map(str, setting.rng.permutation(["white", "black"]))
    if setting.rng.random() < 0.5:
        draw.rectangle((0, top - size / 2, image.width, top + height + size / 2), ground)
    corner, outline = ((image.width - width) / 2, top), max(1, size // 12)
    draw.text(corner, text, ink, font, align="center", stroke_width=outline, stroke_fill=ground)
    return copy


def source_returned(image: Pixels, strength: float, setting: Setting) -> Pixels | None:
    if setting.source is None or not _edited(image, setting).any():
        return None
    return setting.source.resize(image.size)


def wrong_change(image: Pixels, strength: float, setting: Setting) -> Pixels | None:
    """Another change in place of the one that was asked for."""
    source = source_returned(image, strength, setting)
    return source and _patched(source, strength, setting, _edited(image, setting))


def unasked_change(image: Pixels, strength: float, setting: Setting) -> Pixels | None:
    """Another change beside the one that was asked for."""
    return _patched(image, strength, setting, _edited(image, setting))


def outside_damage(image: Pixels, strength: float, setting: Setting) -> Pixels | None:
    outside = ~ndimage.binary_dilation(_edited(image, setting), iterations=3)
    if outside.mean() < 0.25:
        return None
    mask = Image.fromarray(outside).convert("L").resize(image.size, Image.Resampling.BILINEAR)
    # Nobody sees a sky or a soft background blurred or warped, but anybody sees noise there.
    for damage in ((blur, noise, warp)[setting.rng.integers(3)], noise):
        copy = Image.composite(damage(image, strength, setting), image, mask)
        if changed_share(image, copy, 20 * strength) > 0.05 * strength:
            return copy
    return None


def recompressed(image: Pixels, strength: float, setting: Setting) -> Pixels:
    return _as_jpeg(image, 93)


def trimmed(image: Pixels, strength: float, setting: Setting) -> Pixels:
    """Moved by a few whole pixels, since resampling would soften it."""
    step = max(1, min(image.size) // 200)
    padded = np.pad(np.asarray(image), ((step, 0), (step, 0), (0, 0)), mode="reflect")
    return Image.fromarray(padded[: image.height, : image.width])


def brightened(image: Pixels, strength: float, setting: Setting) -> Pixels:
    return ImageEnhance.Brightness(image).enhance(setting.rng.choice([0.98, 1.02]))


def changed(image: Pixels, copy: Pixels, levels: float) -> NDArray[np.bool_]:
    """The pixels in which a colour differs by more than `levels` of 255."""
    return np.asarray((np.asarray(ImageChops.difference(image, copy)) > levels).any(axis=2))


def changed_share(image: Pixels, copy: Pixels, levels: float) -> float:
    return float(changed(image, copy, levels).mean())


def _as_jpeg(image: Pixels, quality: int) -> Pixels:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, subsampling=0)
    return Image.open(buffer).convert("RGB")


def _edited(image: Pixels, setting: Setting) -> NDArray[np.bool_]:
    """Where the picture differs from its source, on a coarse map that ignores compression."""
    before, after = (each.resize((_GRID, _GRID)) for each in (setting.source or image, image))
    return changed(before, after, 24)


def _patched(
    image: Pixels, strength: float, setting: Setting, edited: NDArray[np.bool_]
) -> Pixels | None:
    """A patch, pasted or blended in where it covers least of the edit."""
    if setting.other is None:
        return None
    side = round(_GRID * (0.1 + setting.rng.uniform(0.17, 0.35) * strength))
    corners = setting.rng.integers(_GRID - side, size=(12, 2))
    left, top = min(corners, key=lambda at: edited[at[1] :, at[0] :][:side, :side].sum())
    size = (max(1, image.width * side // _GRID), max(1, image.height * side // _GRID))
    corner = image.width * int(left) // _GRID, image.height * int(top) // _GRID
    covered = image.crop((*corner, corner[0] + size[0], corner[1] + size[1]))
    foreign = ImageOps.fit(setting.other, size, bleed=setting.rng.uniform(0.1, 0.38))
    flat = Image.new("RGB", size, tuple(setting.rng.choice([0, 128, 255], 3).tolist()))
    kind = setting.rng.choice(3, p=[0.8, 0.1, 0.1])
    piece = (foreign, ImageOps.invert(covered), flat)[kind]
    copy = image.copy()
    copy.paste(piece, corner, _outline(setting.rng).resize(size))
    return copy


def _outline(rng: np.random.Generator) -> Pixels:
    """A mask: a box, an oval or a shape with uneven corners, with a hard or a soft edge."""
    mask = Image.new("L", (200, 200))
    draw, corners = ImageDraw.Draw(mask), rng.integers(5, 12)
    match rng.integers(3):
        case 0:
            draw.rectangle((12, 12, 188, 188), 255)
        case 1:
            draw.ellipse((8, 8, 192, 192), 255)
        case _:
            turns = np.exp(2j * np.pi * (np.arange(corners) + rng.random()) / corners)
            points = 100 + 100j + turns * rng.uniform(70, 100, corners)
            draw.polygon([(point.real, point.imag) for point in points], 255)
    return mask.filter(ImageFilter.GaussianBlur(float(rng.choice([0, 0, 4]))))
