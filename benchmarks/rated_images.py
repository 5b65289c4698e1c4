"""The AVT images with people's ratings, split into tuning and held-out prompts."""

import itertools
import json
from pathlib import Path

import pandas as pd

from arena.core.content import Output, Prompt
from arena.core.media_files import media_from_file


class RatedImages:
    """A folder with prompts.jsonl, outputs/MODEL/ID.jpg and human.csv (id, model, mean)."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._means = pd.read_csv(folder / "human.csv").set_index(["id", "model"])["mean"]
        rows = map(json.loads, (folder / "prompts.jsonl").read_text().splitlines())
        self.prompts = [Prompt((row["prompt"],), row["id"]) for row in rows]
        # By id and not by place, so that a copy with more prompts has the same tuning set.
        self.tuning = [prompt for prompt in self.prompts if int(prompt.id[1:]) % 4 == 1]
        self.held_out = [prompt for prompt in self.prompts if prompt not in self.tuning]

    def outputs(self, prompt: Prompt) -> list[Output]:
        files = sorted(self._folder.glob(f"outputs/*/{prompt.id}.jpg"))
        return [Output((media_from_file(file),), file.parent.name) for file in files]

    def pairs(self, prompt: Prompt) -> list[tuple[Output, Output]]:
        """Every two outputs that people did not tie."""
        every = itertools.combinations(self.outputs(prompt), 2)
        return [(a, b) for a, b in every if self.gap(prompt.id, a.model, b.model)]

    def gap(self, prompt: str, a: str, b: str) -> float:
        return self._means[prompt, a] - self._means[prompt, b]
