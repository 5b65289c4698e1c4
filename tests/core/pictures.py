"""Pictures and clips that the checks find nothing wrong with."""

import numpy as np
from PIL import Image, ImageDraw


def scene(*seed, side=128):
    """Soft colours under sharp shapes. Each seed gives another."""
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(40, 216, (6, 6, 3), np.uint8)).resize((side, side))
    draw = ImageDraw.Draw(image)
    for x, y in rng.integers(0, side, (24, 2)).tolist():
        draw.ellipse((x, y, x + side // 8, y + side // 12), tuple(rng.integers(0, 256, 3).tolist()))
    return image


def pan(*seed, length=16):
    wide = scene(*seed)
    return [wide.crop((2 * step, 0, 2 * step + 64, 64)) for step in range(length)]


def blinking(frames, every=2):
    black = Image.new("RGB", frames[0].size)
    return [frame if number % every else black for number, frame in enumerate(frames)]
