"""A picture of what was measured: the bodies, and the regions that they leave unexplained."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from arena.core.hashing import digest_json
from arena.core.images import load_image
from arena.core.media import Media
from arena.core.writing import replacing
from arena.suites.mpie.bodies import Bodies, Floats
from arena.suites.mpie.cache import Cache, Sighting
from arena.suites.mpie.masks import BONES, Mask, find_leftovers
from arena.suites.mpie.measure import on_track
from arena.suites.mpie.measurer import Subject
from arena.suites.mpie.sheet import ImageKey
from arena.suites.mpie.worker.skeleton import project

LEGEND = (
    "Each body that was kept has its own cool colour; grey stick figures were found but not kept. "
    "Amber is foreground that no body explains, and red a large piece of it that touches nobody."
)

_SIDE = 768
_LONGEST_NAME = 160
_PEOPLE = ((70, 150, 255), (60, 220, 130), (170, 130, 255), (40, 220, 230), (170, 230, 80))
_LEFTOVER, _ORPHAN, _SPARE = (255, 176, 0), (255, 30, 30), (190, 190, 190)


def stored_overlay(db: Path, image: Media) -> Image.Image | None:
    """The overlay of the image's latest measurement, if it has had one."""
    cache = Cache(db)
    sighting = cache.sighting(image.digest)
    return None if sighting is None else _from_cache(cache, image, sighting)


def save_overlay(cache: Cache, subject: Subject, caption: str, folder: Path, key: ImageKey) -> None:
    """As `folder/MODEL/ID[/SAMPLE].overlay.jpg`, a name that cannot be the output's own."""
    *folders, name = map(_file_name, filter(None, (key.model, key.prompt, key.sample)))
    path = folder.joinpath(*folders, f"{name}.overlay.jpg")
    if picture := _from_cache(cache, subject.image, subject.sighting, caption):
        with replacing(path) as draft:
            picture.save(draft, quality=90)


def _file_name(name: str) -> str:
    """Unique, and a plain name whatever the id holds: it may be the prompt's whole text."""
    if len(name.encode()) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME // 4]}-{digest_json(name)[:8]}"
    return re.sub(r'^\.|[\x00-\x1f\\/:*?"<>|%]', lambda found: f"%{ord(found[0]):02X}", name)


def _from_cache(
    cache: Cache, image: Media, sighting: Sighting, caption: str = ""
) -> Image.Image | None:
    bodies = cache.bodies(sighting.key)
    if bodies is None:
        return None
    return draw(on_track(load_image(image), sighting.track), bodies, sighting.people, caption)


def draw(image: Image.Image, found: Bodies, people: int | None, caption: str = "") -> Image.Image:
    """768 pixels on its longer side. The image turns grey, so that every colour means something."""
    scale = _SIDE / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    canvas = ImageOps.grayscale(image).resize(size, Image.Resampling.LANCZOS).convert("RGB")
    kept = found.best(people)
    if kept.usable:
        leftovers = find_leftovers(image, kept.joint_pixels)
        _tint(canvas, leftovers.leftover & ~leftovers.orphans, _LEFTOVER, 0.3)
        _tint(canvas, leftovers.orphans, _ORPHAN, 0.45)
        _paint_bodies(canvas, kept, scale)
        _draw_sticks(canvas, found.joint_pixels * scale, _SPARE, 1)
        _draw_sticks(canvas, kept.joint_pixels * scale, (255, 255, 255), 3)
    count = f"{len(found)} found" + (f" of {people} expected" if people else "")
    _write(canvas, f"{count}. {caption}".strip())
    return canvas


def _tint(canvas: Image.Image, mask: Mask, colour: tuple[int, int, int], strength: float) -> None:
    alpha = Image.fromarray(mask * np.uint8(255 * strength))
    canvas.paste(colour, mask=alpha.resize(canvas.size, Image.Resampling.NEAREST))


def _paint_bodies(canvas: Image.Image, bodies: Bodies, scale: float) -> None:
    """Flat silhouettes, the nearest on top. Shading would draw bare bodies over real people."""
    for number in np.argsort(-bodies.vertices[..., 2].mean(1)):
        pixels = _within_reach(project(bodies.vertices[number], bodies.camera) * scale)
        shape = Image.new("L", canvas.size)
        pen = ImageDraw.Draw(shape)
        for triangle in pixels[bodies.faces].reshape(-1, 6).tolist():
            pen.polygon(triangle, 255)
        colour = _PEOPLE[number % len(_PEOPLE)]
        _tint(canvas, np.asarray(shape) > 0, colour, 0.35)
        canvas.paste(colour, mask=shape.filter(ImageFilter.FIND_EDGES))


def _draw_sticks(
    canvas: Image.Image, people: Floats, colour: tuple[int, int, int], width: int
) -> None:
    pen = ImageDraw.Draw(canvas)
    for person in _within_reach(people[np.isfinite(people).all((1, 2))]):
        for bone in BONES:
            pen.line(person[list(bone)].ravel().tolist(), colour, width)


def _within_reach(pixels: Floats) -> Floats:
    """A point close to the lens lands millions of pixels away, and Pillow would walk there."""
    return np.clip(pixels, -8 * _SIDE, 8 * _SIDE)


def _write(canvas: Image.Image, text: str) -> None:
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(16)
    _, _, right, bottom = pen.textbbox((6, 4), text, font)
    pen.rectangle((0, 0, right + 6, bottom + 5), "black")
    pen.text((6, 4), text, "white", font)
