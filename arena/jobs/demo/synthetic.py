"""A folder of synthetic outputs whose true order is known, since each adds a fault to the last."""

import io
import itertools
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from arena.core.errors import InputError
from arena.core.writing import drafting
from arena.jobs.demo.scenes import SCENES

# Best first.
MODELS = {
    "synthetic-crisp": "as drawn",
    "synthetic-blurry": "blurred",
    "synthetic-noisy": "blurred more, faded and noisy",
    "synthetic-empty": "all that, and without its subject",
}

_LABEL_FILE = "SYNTHETIC.txt"
_LABEL = (
    "`arena demo` drew these pictures with code. No generative model made them.\n"
    "The true order, best first:\n"
) + "".join(f"  {model}: {fault}\n" for model, fault in MODELS.items())


def write_set(folder: Path) -> None:
    """Write whichever of the set's files `folder` lacks. No file is ever replaced."""
    try:
        if folder.exists() and not (folder / _LABEL_FILE).exists() and any(folder.iterdir()):
            raise InputError(f"{folder} holds other files. Name a new or empty folder with --out.")
        _write_new(folder / _LABEL_FILE, _LABEL.encode())
        rows = [json.dumps({"id": name, "prompt": text}) for name, (text, _) in SCENES.items()]
        _write_new(folder / "prompts.jsonl", "".join(f"{row}\n" for row in rows).encode())
        for name in SCENES:
            paths = [folder / "outputs" / model / f"{name}.png" for model in MODELS]
            if not all(path.exists() for path in paths):
                for path, image in zip(paths, _versions(name), strict=True):
                    _write_new(path, _png(image))
    except OSError as error:
        raise InputError(
            f"Cannot write the demo to {folder}: {error.strerror}. Name another folder with --out."
        ) from None


def pairs_in_order(ratings: Mapping[str, float]) -> tuple[int, int]:
    """How many pairs of models `ratings` puts in their true order, and how many there are."""
    pairs = list(itertools.combinations(MODELS, 2))
    rated = [(better, worse) for better, worse in pairs if {better, worse} <= set(ratings)]
    return sum(ratings[better] > ratings[worse] for better, worse in rated), len(pairs)


def _versions(name: str) -> list[Image.Image]:
    """One scene as each of MODELS makes it."""
    _, draw = SCENES[name]
    full, empty = draw(True).finish(), draw(False).finish()
    return [full, full.filter(ImageFilter.GaussianBlur(5)), _spoilt(full), _spoilt(empty)]


def _spoilt(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(11)), dtype=float)
    noise = np.random.default_rng(0).normal(0, 22, (*pixels.shape[:2], 1))
    return Image.fromarray(np.clip(0.7 * pixels + 0.3 * 140 + noise, 0, 255).astype(np.uint8))


def _png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _write_new(path: Path, data: bytes) -> None:
    if not path.exists():
        with drafting(path) as draft:
            draft.write_bytes(data)
