"""The scores of every image on the six axes, as they are shown and as the database keeps them."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from arena.storage.artifacts import load_artifacts, save_artifacts
from arena.suites.mpie.records import AXES

_MAKER, _KEY = "mesh-sheet", "latest"

Row = dict[str, Any]


class ImageKey(NamedTuple):
    """Which output a row is about. MPIE-Eval's files call the prompt a `sample_id`."""

    prompt: str
    model: str
    sample: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.model, self.prompt, self.sample)))


@dataclass
class Sheet:
    """An axis that was not scored is absent from a row, never 0.

    rows: for each image, the axes and what lies behind them.
    prompts: each prompt's columns, and `contents` its hash where that is known.
    basis: for each axis, where its scores come from.
    failures: what went wrong in this run, an image to an entry.
    changed: the images whose rows were taken out on loading, since they are no longer the outputs.
    """

    rows: dict[ImageKey, Row] = field(default_factory=dict)
    prompts: dict[str, dict[str, Any]] = field(default_factory=dict)
    contents: dict[str, str] = field(default_factory=dict)
    basis: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)

    def row(self, key: ImageKey) -> Row:
        self.prompts.setdefault(key.prompt, {})
        return self.rows.setdefault(key, {})

    def records(self) -> list[Row]:
        """A flat row for each image, with every axis."""
        return [
            {"sample_id": key.prompt, "model_id": key.model}
            | ({"sample": key.sample} if key.sample else {})
            | dict.fromkeys(AXES)
            | row
            for key, row in self.rows.items()
        ]

    def scores(self, axis: str) -> dict[ImageKey, float]:
        return {key: row[axis] for key, row in self.rows.items() if row.get(axis) is not None}

    def forget(self, *names: str) -> None:
        """Clear these from every row, since one column never mixes two judges or front ends."""
        for holder in (*self.rows.values(), self.basis):
            for name in names:
                holder.pop(name, None)


def save_sheet(db: Path, sheet: Sheet) -> None:
    """In place of the last one. The costly parts behind that stay in the cache."""
    stored = {**vars(sheet), "rows": list(sheet.rows.items())}
    value = zlib.compress(json.dumps(stored, default=str).encode())
    if load_artifacts(db, _MAKER, [_KEY]).get(_KEY) != value:
        save_artifacts(db, _MAKER, {_KEY: value})


def load_sheet(db: Path) -> Sheet | None:
    value = load_artifacts(db, _MAKER, [_KEY]).get(_KEY)
    if value is None:
        return None
    stored = json.loads(zlib.decompress(value))
    rows = stored.pop("rows")
    if "samples" in stored:  # Format 1 nests the rows by prompt, then model.
        stored["prompts"] = stored.pop("samples")
        rows = [((prompt, model), row) for prompt in rows for model, row in rows[prompt].items()]
    return Sheet({ImageKey(*key): row for key, row in rows}, **stored)
