"""The demo's pictures. Each scene draws its backdrop, and its subject only if asked to."""

import math
from collections.abc import Callable

import numpy as np

from arena.jobs.demo.canvas import Canvas


def _hills(canvas: Canvas, colour: str, level: float, height: float, phase: float) -> None:
    crest = [
        (x, level - height * (math.sin(x / 17 + phase) + math.sin(x / 9 + 2 * phase) / 4))
        for x in range(101)
    ]
    canvas.shape(colour, (0, 100), *crest, (100, 100))


def _cloud(canvas: Canvas, x: float, y: float, size: float, colour: str = "#ffffff") -> None:
    canvas.box(colour, (x - 2.2 * size, y, x + 2.2 * size, y + size), size / 2)
    canvas.oval(colour, x - 0.6 * size, y - 0.1 * size, 1.05 * size)
    canvas.oval(colour, x + 0.8 * size, y + 0.15 * size, 0.8 * size)


def _pine(canvas: Canvas, colour: str, x: float, foot: float, height: float) -> None:
    for tier in range(4):
        base, half = foot - height * tier / 5, height * (0.24 - tier / 22)
        canvas.shape(colour, (x - half, base), (x + half, base), (x, base - 0.4 * height))


def _specks(canvas: Canvas, colour: str, bottom: float, size: float) -> None:
    for x, y, scale in np.random.default_rng(0).random((70, 3)):
        canvas.oval(colour, 100 * x, bottom * y, size * (0.4 + scale))


def _sea(canvas: Canvas, level: float, far: str, near: str, sparkle: str) -> None:
    canvas.band(level, 100, far, near)
    for x, depth in np.random.default_rng(1).random((36, 2)):
        y = level + 1 + depth * (99 - level)
        canvas.box(sparkle, (100 * x - 4, y, 100 * x + 9 * depth, y + 0.5), 0.25)


def _sailboat(subject: bool) -> Canvas:
    canvas = Canvas("#2f8fdd", "#d8f1ff", "#ffffff")
    _cloud(canvas, 18, 20, 5)
    _cloud(canvas, 82, 32, 4)
    _sea(canvas, 62, "#2b9fd0", "#0b4f8a", "#ffffff55")
    if subject:
        canvas.line("#5b3a29", 1, (50, 12), (50, 72))
        canvas.shape("#fffaf0", (51.5, 15), (51.5, 66), (78, 66))
        canvas.shape("#ffd166", (48.5, 22), (48.5, 66), (25, 66))
        canvas.shape("#e63946", (50, 11), (50, 16), (42, 13.5))
        canvas.shape("#e63946", (21, 69), (81, 69), (71, 80), (30, 80))
        canvas.line("#fffaf0", 1.2, (24, 72), (78, 72))
    return canvas


def _lighthouse(subject: bool) -> Canvas:
    canvas = Canvas("#3d2c8d", "#f0728a", "#ffd28a", "#ffd28a")
    canvas.glow("#fff1c1", 22, 62, 8)
    _sea(canvas, 66, "#8a5aa5", "#23245c", "#ffd9a066")
    canvas.shape("#2a2140", (36, 100), (46, 82), (54, 77), (80, 77), (92, 84), (100, 100))
    if subject:
        canvas.shape("#fff3b055", (66, 24), (0, 10), (0, 32))
        for stripe in range(5):
            top, half = 30 + 9.6 * stripe, 5 + 0.8 * stripe
            corners = (-half, 0), (half, 0), (half + 0.8, 9.6), (-half - 0.8, 9.6)
            colour = "#d62839" if stripe % 2 else "#fff6ee"
            canvas.shape(colour, *((66 + x, top + y) for x, y in corners))
        canvas.box("#ffe66d", (62, 20, 70, 29))
        canvas.box("#2a2140", (59, 28, 73, 30.5), 0.6)
        canvas.shape("#d62839", (60, 20.5), (72, 20.5), (66, 13))
        canvas.box("#2a2140", (64, 70, 68, 80), 2)
    return canvas


def _balloon(subject: bool) -> Canvas:
    canvas = Canvas("#58b4ee", "#e3f6ff", "#fff4d6")
    _cloud(canvas, 15, 44, 4)
    _cloud(canvas, 85, 20, 4.5)
    for row, colour in enumerate(("#a7d98b", "#6fbf73", "#3d9960")):
        _hills(canvas, colour, 78 + 7 * row, 4, 2.1 * row)
    if subject:
        angles = np.linspace(0, 2.3, 40)
        outline = [*zip(22 * np.sin(angles), 30 - 22 * np.cos(angles), strict=True), (5, 58)]
        for width, colour in ((1, "#ef476f"), (0.7, "#ffd166"), (0.3, "#118ab2")):
            right = [(50 + width * x, y) for x, y in outline]
            canvas.shape(colour, *right, *((100 - x, y) for x, y in reversed(right)))
        canvas.line("#5b3a29", 0.4, (45.5, 58), (47, 65), (53, 65), (54.5, 58))
        canvas.box("#9c6b3f", (46, 64, 54, 70.5), 1)
    return canvas


def _cabin(subject: bool) -> Canvas:
    canvas = Canvas("#6f9fd8", "#e4eefb", "#ffffff")
    _hills(canvas, "#cfdff3", 58, 6, 0.5)
    _hills(canvas, "#f8fbff", 74, 2, 3)
    for x, foot, height in ((10, 78, 36), (21, 74, 24), (89, 80, 40)):
        _pine(canvas, "#1f5c55", x, foot, height)
    if subject:
        canvas.box("#5b3a29", (62, 34, 67, 50))
        canvas.shape("#c9302c", (32, 82), (32, 56), (53, 37), (74, 56), (74, 82))
        canvas.shape("#ffffff", (26, 58), (53, 32), (80, 58), (76, 60), (53, 39), (30, 60))
        canvas.box("#5b3a29", (49, 65, 57, 82))
        for left, top in ((36, 63), (62, 63), (49, 48)):
            canvas.box("#ffe08a", (left, top, left + 8, top + 8))
            canvas.line("#ffffff", 0.6, (left + 4, top), (left + 4, top + 8))
            canvas.line("#ffffff", 0.6, (left, top + 4), (left + 8, top + 4))
    _specks(canvas, "#ffffffcc", 80, 0.4)
    return canvas


def _cactus(subject: bool) -> Canvas:
    canvas = Canvas("#ff9a62", "#ffe3a3", "#ffe3a3")
    canvas.glow("#fffbe6", 78, 26, 8)
    for row, colour in enumerate(("#eaa15f", "#dd8447", "#c4683a")):
        _hills(canvas, colour, 66 + 10 * row, 4, 1.7 * row + 1)
    if subject:
        canvas.oval("#00000022", 38, 89, 17, 2)
        trunk = (38, 20, 50, 90)
        arms = (22, 38, 31, 64), (22, 55, 44, 64), (57, 30, 66, 54), (44, 45, 66, 54)
        for limb in (trunk, *arms):
            canvas.box("#2d8653", limb, 4.5)
        ribs = (42, 24, 87), (46, 24, 87), (26.5, 41, 58), (61.5, 33, 48)
        for x, top, bottom in ribs:
            canvas.line("#5cb87a", 0.6, (x, top), (x, bottom))
    return canvas


def _tent(subject: bool) -> Canvas:
    canvas = Canvas("#0b1340", "#2b4a8b", "#7a8fc7")
    _specks(canvas, "#ffffff", 60, 0.22)
    canvas.glow("#f6f3dc", 78, 18, 5)
    canvas.shape("#22336b", (0, 62), (20, 40), (38, 58), (58, 44), (100, 68), (100, 100), (0, 100))
    _hills(canvas, "#12303f", 76, 2, 0)
    for x, foot, height in ((8, 80, 34), (84, 80, 26), (94, 84, 36)):
        _pine(canvas, "#0a1f2c", x, foot, height)
    if subject:
        canvas.oval("#ffb34733", 48, 87, 36, 5)
        canvas.shape("#e8702a", (40, 50), (64, 53), (80, 83), (60, 87))
        canvas.shape("#ffa23e", (40, 50), (60, 87), (19, 87))
        canvas.shape("#fff0b3", (40, 59), (48, 87), (32, 87))
    return canvas


def _sunflower(subject: bool) -> Canvas:
    canvas = Canvas("#3fa7f0", "#d6f0ff", "#ffffff")
    _cloud(canvas, 14, 16, 4)
    _cloud(canvas, 86, 52, 3.5)
    _hills(canvas, "#8fd073", 76, 3, 1)
    _hills(canvas, "#55ad5b", 87, 3, 4)
    if subject:
        canvas.line("#2b7a3d", 2.4, (50, 40), (50, 100))
        canvas.shape("#2b7a3d", (50, 84), (56, 73), (71, 69), (65, 81))
        canvas.shape("#2b7a3d", (50, 92), (43, 80), (28, 77), (35, 89))
        turns = np.linspace(0, math.tau, 721)
        for colour, phase in (("#f4a300", math.pi / 2), ("#ffd21f", 0)):
            reach = 15 + 13 * np.abs(np.sin(8 * turns + phase))
            rim = zip(50 + reach * np.cos(turns), 38 + reach * np.sin(turns), strict=True)
            canvas.shape(colour, *rim)
        canvas.oval("#5a3214", 50, 38, 12)
        for seed in range(120):
            turn, out = 2.39996 * seed, math.sqrt(seed)
            canvas.oval("#94602a", 50 + out * math.cos(turn), 38 + out * math.sin(turn), 0.5)
    return canvas


def _rocket(subject: bool) -> Canvas:
    canvas = Canvas("#0d0b33", "#3b1f6e", "#7b3f98")
    _specks(canvas, "#ffffff", 100, 0.25)
    canvas.glow("#ffd9a0", 17, 20, 5)
    canvas.oval("#7fd1ff55", 50, 172, 84)
    canvas.oval("#2f80d0", 50, 172, 82)
    if subject:
        canvas.shape("#ff8c32", (44, 64), (56, 64), (58, 72), (50, 90), (42, 72))
        canvas.shape("#ffe66d", (46.5, 64), (53.5, 64), (50, 80))
        canvas.shape("#e63946", (50, 40), (67, 58), (67, 70), (50, 58), (33, 70), (33, 58))
        side = [(11 * math.sin(step / 20), 10 + 1.1 * step) for step in range(50)]
        for colour, part in (("#f4f6fb", side), ("#e63946", side[:14])):
            left = [(50 - x, y) for x, y in reversed(part)]
            canvas.shape(colour, *((50 + x, y) for x, y in part), *left)
        canvas.oval("#3b4664", 50, 37, 5.5)
        canvas.oval("#7fd1ff", 50, 37, 4.2)
    return canvas


# By prompt id: the prompt, and what draws it.
SCENES: dict[str, tuple[str, Callable[[bool], Canvas]]] = {
    "sailboat": ("A sailboat on a blue sea", _sailboat),
    "lighthouse": ("A striped lighthouse at sunset", _lighthouse),
    "balloon": ("A hot-air balloon over green hills", _balloon),
    "cabin": ("A red cabin in the snow", _cabin),
    "cactus": ("A cactus in the desert", _cactus),
    "tent": ("An orange tent under the stars", _tent),
    "sunflower": ("A sunflower against a blue sky", _sunflower),
    "rocket": ("A rocket flying through space", _rocket),
}
