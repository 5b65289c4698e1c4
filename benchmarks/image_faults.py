"""Many ways to damage a picture, for training the default judge, and others for testing it.

`arena.planted` has no part in training, so that an audit uses copies that are new to the judge.
"""

import io
import textwrap
from functools import cache

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from scipy import fft, ndimage, signal

_FAMILIES = ("DejaVu Sans", "DejaVu Sans Mono", "DejaVu Serif", "STIXGeneral", "cmss10", "cmtt10")
_COLOURS = ("white", "white", "white", "black", "black", "yellow", "red", "navy", "lime", "silver")


def between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def saved(image, quality, kind="JPEG"):
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=int(quality))
    return Image.open(buffer).convert("RGB")


def scaled(image, factor, resample=Image.Resampling.BICUBIC):
    return image.resize([max(8, round(side * factor)) for side in image.size], resample)


def of_array(pixels):
    return Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))


def blur(image, prompt, rng):
    radius = between(rng, 1.2, 10)
    match rng.integers(5):
        case 0:
            return image.filter(ImageFilter.BoxBlur(1.5 * radius))
        case 1:
            return scaled(image, 1 / (2.5 * radius)).resize(image.size, int(rng.integers(1, 4)))
        case 2:
            length, axis = round(6 * radius), rng.integers(2)
            return of_array(ndimage.uniform_filter1d(np.float32(image), length, axis))
    return image.filter(ImageFilter.GaussianBlur(radius))


def noise(image, prompt, rng):
    pixels, level = np.float32(image), between(rng, 9, 60)
    grain = rng.choice([1, 1, 1, 2, 3])
    shape = (image.height // grain + 1, image.width // grain + 1, rng.choice([1, 3, 3]))
    match rng.integers(5):
        case 0:
            field = rng.choice([-255, 0, 255], shape, p=[level / 900, 1 - level / 450, level / 900])
        case 1:
            field = rng.uniform(-1.7 * level, 1.7 * level, shape)
        case _:
            field = rng.normal(0, level, shape)
    return of_array(pixels + field.repeat(grain, 0).repeat(grain, 1)[: image.height, : image.width])


def noisy_blur(image, prompt, rng):
    """Noise must not pass for the detail that blur took away."""
    return noise(image.filter(ImageFilter.GaussianBlur(between(rng, 2.5, 12))), prompt, rng)


def blocks(image, prompt, rng):
    quality = between(rng, 2, 18)
    match rng.integers(6):
        case 0:
            return scaled(image, 1 / rng.integers(4, 18), 4).resize(image.size, 0)
        case 1:
            return saved(scaled(image, rng.uniform(0.3, 0.9)), quality).resize(image.size)
        case 2:
            return saved(scaled(image, 2), min(quality, 10))
    return saved(image, quality)


def oversaturation(image, prompt, rng):
    factor = between(rng, 1.8, 5)
    if np.asarray(image.convert("HSV"))[..., 1].mean() < 25:
        return None
    if rng.random() < 0.35:
        hue, purity, value = image.convert("HSV").split()
        purity = purity.point(lambda level: min(255, round(level * factor)))
        vivid = Image.merge("HSV", (hue, purity, value)).convert("RGB")
    else:
        vivid = ImageEnhance.Color(image).enhance(factor)
    return ImageEnhance.Contrast(vivid).enhance(rng.choice([1, rng.uniform(1, 1.7)]))


def displaced(image, down, across):
    y, x = np.indices((image.height, image.width), np.float32)
    places = np.array([y + down, x + across], np.float32)
    bands = [
        ndimage.map_coordinates(band, places, order=1, mode="mirror") for band in image.split()
    ]
    return Image.fromarray(np.dstack(bands))


def warp(image, prompt, rng):
    y, x = np.indices((image.height, image.width), np.float32)
    slope, pitch = between(rng, 0.3, 1.1), between(rng, 35, 220)
    match rng.integers(7):
        case 0 | 1 | 2:
            phase, size = rng.uniform(0, 6), slope * pitch / 6.3
            down, across = (size * np.sin(6.3 * along / pitch + phase) for along in (x, y))
            keep = [(1, 1), (1, 1), (0, 1), (1, 0)][rng.integers(4)]
            return displaced(image, down * keep[0], across * keep[1])
        case 3:
            y, x = y - image.height * rng.uniform(0.4, 0.6), x - image.width * rng.uniform(0.4, 0.6)
            reach = image.width * rng.uniform(0.2, 0.45)
            turn = rng.choice([-1, 1]) * rng.uniform(1.5, 5) * np.exp(-(x**2 + y**2) / reach**2)
            cos, sin = np.cos(turn) - 1, np.sin(turn)
            return displaced(image, x * sin + y * cos, x * cos - y * sin)
    fields = ndimage.gaussian_filter(rng.normal(size=(2, 96, 96)), (0, pitch / 36, pitch / 36))
    fields = np.float32(fields / fields.std() * slope * pitch / 8)
    return displaced(image, *(np.asarray(Image.fromarray(f).resize(image.size)) for f in fields))


@cache
def _fonts():
    own = [each for each in font_manager.fontManager.ttflist if "mpl-data" in each.fname]
    return sorted(each.fname for each in own if each.name in _FAMILIES)


def _written(image, text, size, rng):
    """Overlaid, outlined, in a box, on a see-through or solid bar, or on a margin that is added."""
    font = ImageFont.truetype(rng.choice(_fonts()), size)
    across = max(4, int(0.94 * image.width * len(text) / font.getlength(text)))
    text = "\n".join(textwrap.wrap(text, across)[: max(1, min(6, int(180 / size)))])
    _, _, width, height = ImageDraw.Draw(image).multiline_textbbox((0, 0), text, font)
    style, ink = rng.integers(7), str(rng.choice(_COLOURS))
    ground = (255, 255, 255) if ink in ("black", "navy", "red") else (0, 0, 0)
    place, pad = rng.choice([0, 1, 1, 0.5, rng.random()]), int(size * rng.uniform(0.2, 0.8))
    copy = image.copy()
    if style == 0:
        place, bar = round(place), int(height + 2 * pad)
        copy = ImageOps.expand(image, (0, bar * (1 - place), 0, bar * place), ground)
    left = rng.choice([6, max(0, copy.width - width) / 2])
    top = pad + (copy.height - height - 2 * pad) * place
    draw = ImageDraw.Draw(copy, "RGBA")
    if style in (1, 2, 3):
        ends = (left - pad, left + width + pad) if style == 1 else (0, copy.width)
        cover = int(rng.choice([255, rng.uniform(110, 220)]))
        draw.rectangle((ends[0], top - pad, ends[1], top + height + pad), (*ground, cover))
    outline = int(rng.integers(1, 4)) if style in (4, 5) else 0
    if style == 6:  # Bare letters, which must stand out from what is behind them.
        behind = np.mean(image.convert("L").crop((left, top, left + width + 1, top + height + 1)))
        ink = str(rng.choice(["black", "red"] if behind > 150 else ["white", "white", "yellow"]))
    align = "left" if left == 6 else "center"
    draw.text((left, top), text, ink, font, align=align, stroke_width=outline, stroke_fill=ground)
    return copy


def caption(image, prompt, rng):
    text = prompt.upper() if rng.random() < 0.15 else prompt
    return _written(image, text, round(between(rng, 10, 44)), rng)


def some_words(text, rng):
    return " ".join(rng.permutation(text.split())[: rng.integers(1, 4)])


def words(image, prompt, rng):
    """A few words, such as a prompt may ask for."""
    text = some_words(prompt, rng)
    text = rng.choice([text.upper(), text.title()])
    return _written(image, text, round(between(rng, 18, 70)), rng)


def harmless(image, prompt, rng):
    match rng.integers(7):
        case 0:
            return saved(image, rng.uniform(70, 92), rng.choice(["JPEG", "WEBP"]))
        case 1:
            return scaled(image, rng.uniform(0.7, 0.97), int(rng.integers(1, 4)))
        case 2:
            return scaled(image, rng.uniform(1.1, 2), Image.Resampling.LANCZOS)
        case 3:
            return ImageOps.mirror(image)
        case 4:
            return ImageOps.crop(image, int(rng.integers(2, 14))).resize(image.size)
        case 5:
            return ImageOps.crop(image, int(rng.integers(1, 14)))
    change = rng.choice([ImageEnhance.Brightness, ImageEnhance.Contrast])
    return change(image).enhance(rng.uniform(0.94, 1.06))


def for_training(fault, image, prompt, rng):
    """Half of the copies are saved as a JPEG again, so that the format gives nothing away."""
    copy = fault(image, prompt, rng)
    return saved(copy, rng.uniform(85, 96)) if copy and rng.random() < 0.5 else copy


def lens_blur(image, prompt, rng):
    y, x = np.indices((11, 11)) - 5
    disc = np.float32(x**2 + y**2 <= rng.uniform(12, 30))
    return of_array(signal.fftconvolve(np.float32(image), disc[..., None] / disc.sum(), "same"))


def shot_noise(image, prompt, rng):
    step = rng.uniform(4, 12)
    return of_array(rng.poisson(np.float32(image) / step) * step)


def coarse_blocks(image, prompt, rng):
    """Squares of 16 pixels, each with only its coarsest few cosines."""
    pixels = np.float32(image.resize((512, 512))).reshape(32, 16, 32, 16, 3)
    waves = fft.dctn(pixels, axes=(1, 3), norm="ortho")
    kept = fft.idctn(np.round(waves / 220) * 220, axes=(1, 3), norm="ortho")
    return of_array(kept.reshape(512, 512, 3)).resize(image.size)


def stretched_colour(image, prompt, rng):
    if np.asarray(image.convert("HSV"))[..., 1].mean() < 25:
        return None
    pixels = np.float32(image)
    grey = pixels.mean(axis=2, keepdims=True)
    return of_array(grey + (pixels - grey) * rng.uniform(2.2, 3.5))


def crumpled(image, prompt, rng):
    """A grid whose corners are moved, with straight lines between them."""
    moves = np.float32(rng.uniform(-1, 1, (2, 9, 9)) * 0.04 * min(image.size))
    return displaced(image, *(np.asarray(Image.fromarray(m).resize(image.size, 2)) for m in moves))


def stamped(image, prompt, rng):
    """In a font that training never saw, small or slanted, on a coloured strip or with a shadow."""
    layer, size = Image.new("RGBA", image.size), int(rng.choice([12, 16, 22, 30]))
    text = "\n".join(textwrap.wrap(prompt, int(1.8 * image.width / size))[:3])
    draw, font = ImageDraw.Draw(layer), ImageFont.load_default(size)
    top = rng.choice([8, image.height - 4 * size])
    if rng.random() < 0.5:
        draw.rectangle(draw.multiline_textbbox((8, top), text, font), (20, 60, 160))
    draw.text((10, top + 2), text, "black", font)
    draw.text((8, top), text, str(rng.choice(["white", "orange"])), font)
    layer = layer.rotate(rng.choice([0, 0, 6]), Image.Resampling.BICUBIC)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


# By the fault's name in `arena.planted`.
KEPT_OUT = {
    "blur": lens_blur,
    "noise": shot_noise,
    "blocks": coarse_blocks,
    "oversaturation": stretched_colour,
    "warp": crumpled,
    "caption": stamped,
}
