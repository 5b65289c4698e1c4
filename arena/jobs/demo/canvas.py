"""A small drawing surface whose coordinates run from 0 to 100, downwards and to the right."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFilter

SIDE = 512
_FINE = 2 * SIDE  # Pillow does not smooth edges, so shapes are drawn large and then shrunk.
_UNIT = _FINE / 100


class Canvas:
    def __init__(self, *sky: str) -> None:
        self._image = Image.new("RGB", (_FINE, _FINE))
        self._draw = ImageDraw.Draw(self._image, "RGBA")
        self.band(0, 100, *sky)

    def band(self, top: float, bottom: float, *colours: str) -> None:
        """Fill the whole width with a gradient from top to bottom."""
        rows = np.arange(round(top * _UNIT), round(bottom * _UNIT))
        stops = np.linspace(rows[0], rows[-1], len(colours))
        channels = zip(*map(ImageColor.getrgb, colours), strict=True)
        column = np.stack([np.interp(rows, stops, channel) for channel in channels], axis=-1)
        strip = Image.fromarray(column[:, None].astype(np.uint8))
        self._image.paste(strip.resize((_FINE, len(rows))), (0, int(rows[0])))

    def shape(self, colour: str, *points: tuple[float, float]) -> None:
        self._draw.polygon([(x * _UNIT, y * _UNIT) for x, y in points], colour)

    def box(self, colour: str, edges: Sequence[float], radius: float = 0) -> None:
        """`edges` are left, top, right and bottom."""
        self._draw.rounded_rectangle([edge * _UNIT for edge in edges], radius * _UNIT, colour)

    def oval(self, colour: str, x: float, y: float, wide: float, high: float = 0) -> None:
        """`wide` and `high` are radii; without `high`, a circle."""
        edges = x - wide, y - (high or wide), x + wide, y + (high or wide)
        self._draw.ellipse([edge * _UNIT for edge in edges], colour)

    def line(self, colour: str, width: float, *points: tuple[float, float]) -> None:
        self._draw.line([(x * _UNIT, y * _UNIT) for x, y in points], colour, round(width * _UNIT))

    def glow(self, colour: str, x: float, y: float, radius: float) -> None:
        """A disc with a halo: the sun, the moon or a lamp."""
        halo = Image.new("L", (100, 100))
        ImageDraw.Draw(halo).circle((x, y), 1.7 * radius, 150)
        halo = halo.filter(ImageFilter.GaussianBlur(radius))
        self._image.paste(colour, mask=halo.resize(self._image.size, Image.Resampling.BILINEAR))
        self.oval(colour, x, y, radius)

    def finish(self) -> Image.Image:
        return self._image.reduce(_FINE // SIDE)
