"""A judge that needs no model, and folders of outputs whose true order is known."""

import asyncio
import json
import random

from PIL import Image, ImageStat

from arena.core.errors import VerdictError
from arena.core.images import picture
from arena.core.verdicts import Verdict
from arena.judges.interface import BaseJudge, PointwiseJudge


def quality(output):
    """Brighter images are better; a text output is its own quality, written as a number."""
    if not output.media:
        return float(output.text)
    return ImageStat.Stat(picture(output.media[0], 64).decode().convert("L")).mean[0] / 40


class FakeJudge(BaseJudge):
    """Prefers the higher `quality`, and the first position by `bias`.

    `fails(prompt, first, second)` picks calls to fail. `calls` lists what it was asked.
    """

    def __init__(self, name="fake", *, bias=0.5, soft=True, fails=None, delay=0.0):
        self.name, self.settings = name, {"name": name, "bias": bias, "soft": soft}
        self.bias, self.soft, self.fails, self.delay = bias, soft, fails, delay
        self.calls = []

    async def compare(self, prompt, first, second):
        self.calls.append((prompt.id, first.model, second.model))
        if self.delay:
            await asyncio.sleep(random.uniform(0, 2 * self.delay))
        if self.fails and self.fails(prompt, first, second):
            raise VerdictError("The reply names no winner.", "I cannot help with that.")
        log_odds = quality(first) - quality(second) + self.bias
        if not self.soft:
            log_odds = 1.0 if log_odds > 0 else -1.0
        return Verdict(log_odds, self.soft, "A" if log_odds > 0 else "B", 100, 1)


class FakeScorer(PointwiseJudge):
    name = "fake scorer"

    def __init__(self, *, soft=True):
        self.settings, self.soft, self.calls = {"soft": soft}, soft, []

    async def score(self, prompt, output):
        self.calls.append((prompt.id, output.model))
        return Verdict(quality(output), self.soft)


def write_outputs(folder, models=("good", "fair", "poor"), prompts=6, *, text=False):
    """`folder/prompts.jsonl` and `folder/outputs/MODEL/ID.png` (or .txt), best model first."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [
        {"id": f"p{n}", "prompt": f"scene {n}", "kind": "odd" if n % 2 else "even"}
        for n in range(prompts)
    ]
    (folder / "prompts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for place, model in enumerate(models):
        write_model(folder, model, 200 - 140 * place / max(1, len(models) - 1), prompts, text=text)
    return folder


def write_model(folder, model, brightness, prompts=6, *, text=False):
    home = folder / "outputs" / model
    home.mkdir(parents=True, exist_ok=True)
    rng = random.Random(f"{model} {brightness}")
    for n in range(prompts):
        level = min(255, max(0, rng.gauss(brightness, 20)))
        if text:
            (home / f"p{n}.txt").write_text(str(level / 40))
        else:
            image = Image.new("RGB", (32, 32), (round(level),) * 3)
            image.putpixel((0, 0), tuple(rng.randbytes(3)))  # No two files are the same.
            image.save(home / f"p{n}.png")


def ratings(board):
    """Rating by model, best first."""
    return {row["model"]: row["rating"] for row in board.to_dict()["models"]}
