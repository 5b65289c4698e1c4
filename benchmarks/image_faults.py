"""Many ways to damage a picture, for training the default judge of images.

`arena.planted` has no part in training, so that an audit uses copies that are new to the judge.
"""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy import ndimage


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


def blur(image, rng):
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


def noise(image, rng):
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


def noisy_blur(image, rng):
    """Noise must not pass for the detail that blur took away."""
    return noise(image.filter(ImageFilter.GaussianBlur(between(rng, 2.5, 12))), rng)


def blocks(image, rng):
    quality = between(rng, 2, 18)
    match rng.integers(6):
        case 0:
            return scaled(image, 1 / rng.integers(4, 18), 4).resize(image.size, 0)
        case 1:
            return saved(scaled(image, rng.uniform(0.3, 0.9)), quality).resize(image.size)
        case 2:
            return saved(scaled(image, 2), min(quality, 10))
    return saved(image, quality)


def oversaturation(image, rng):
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


def warp(image, rng):
    y, x = np.indices((image.height, image.width), np.float32)
    slope, pitch = between(rng, 0.3, 1.1), between(rng, 35, 220)
    match rng.integers(8):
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
        case 4:
            cells = rng.integers(6, 16)
            moves = np.float32(rng.uniform(-1, 1, (2, cells, cells)) * slope * image.width / cells)
            return displaced(
                image, *(np.asarray(Image.fromarray(m).resize(image.size, 2)) / 1.6 for m in moves)
            )
    fields = ndimage.gaussian_filter(rng.normal(size=(2, 96, 96)), (0, pitch / 36, pitch / 36))
    fields = np.float32(fields / fields.std() * slope * pitch / 8)
    return displaced(image, *(np.asarray(Image.fromarray(f).resize(image.size)) for f in fields))


def harmless(image, rng):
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


def for_training(fault, image, rng):
    """Half of the copies are saved as a JPEG again, so that the format gives nothing away."""
    copy = fault(image, rng)
    return saved(copy, rng.uniform(85, 96)) if copy and rng.random() < 0.5 else copy
