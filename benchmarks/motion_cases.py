"""Edits and clips, damaged copies of them, and their features."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from arena.core import video
from arena.core.content import Output, Prompt
from arena.core.images import load_image
from arena.core.media_files import FileIndex, media_from_bytes
from arena.core.tasks import map_concurrently, wait_for
from arena.planted import pictures
from arena.planted.faults import FAULTS, PLAIN, Fault
from arena.planted.setting import Setting
from arena.ranking.design import Floats


class Case(NamedTuple):
    """A group is a session or, without those, a prompt. A copy has a `fault` and an `original`."""

    prompt: Prompt
    output: Output
    set: str
    group: int
    rating: float = np.nan
    fault: str = ""
    original: Any = None


def load(folder: Path) -> list[Case]:
    files, cases = FileIndex(), []
    human = pd.read_csv(folder / "human.csv") if (folder / "human.csv").exists() else None
    rated = {} if human is None else human.set_index(["id", "model"]).to_dict("index")
    for number, line in enumerate((folder / "prompts.jsonl").read_text().splitlines()):
        row = json.loads(line)
        sources = [files.media(folder / name) for name in row.get("input_images", ())]
        prompt = Prompt((*sources, row["prompt"]), row["id"])
        for path in sorted(folder.glob(f"outputs/*/{prompt.id}.*")):
            known = rated.get((prompt.id, path.parent.name), {})
            output = Output((files.media(path),), path.parent.name)
            group = known.get("session", number)
            cases.append(Case(prompt, output, folder.name, group, known.get("mean", np.nan)))
    return cases


def pixels(case: Case) -> Any:
    media = case.output.media[0]
    if media.kind == "image":
        return load_image(media)
    return [frame for _, frame in video.play(Path(str(media.path)))]


def another(case: Case, among: Sequence[Case], rng: np.random.Generator) -> Case:
    others = [each for each in among if each.set == case.set and each.group != case.group]
    return (others or among)[rng.integers(len(others or among))]


def _anywhere(image: Any, strength: float, setting: Setting) -> Any:
    """Without the source, a patch does not avoid the edit."""
    return pictures.unasked_change(image, strength, replace(setting, source=None))


TRAINING_FAULTS = {**FAULTS["image"], **FAULTS["edit"], "anywhere": Fault("anywhere", _anywhere)}


def planted(fault: Fault, count: int, edits: Sequence[Case]) -> Iterator[Case]:
    """Saved without loss, so that a copy differs from its original only where the fault is."""
    rng = np.random.default_rng(list(fault.name.encode()))
    for place in rng.permutation(len(edits))[:count]:
        case = edits[place]
        other = pixels(edits[rng.integers(len(edits))])
        setting = Setting(rng, case.prompt.text, other, load_image(case.prompt.media[0]))
        if copy := fault.plant(pixels(case), PLAIN, setting):
            copy.save(file := io.BytesIO(), "BMP")
            output = Output((media_from_bytes(file.getvalue()),))
            yield case._replace(output=output, fault=fault.name, original=case)


class Reader:
    """Features of cases. The encoder's database keeps the embeddings from run to run."""

    def __init__(self, features: Any) -> None:
        self.features = features
        self._known: dict[tuple[str, str], Floats] = {}

    def table(self, cases: Iterable[Case]) -> Floats:
        return np.array(wait_for(map_concurrently(self._row, list(cases), 16)), float)

    async def _row(self, case: Case) -> Floats:
        key = case.prompt.digest, case.output.digest
        if key not in self._known:
            self._known[key] = await self.features.of("The head", case.prompt, case.output)
        return self._known[key]
