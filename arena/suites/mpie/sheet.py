"""The scores of every image on the six axes, as they are shown and as the database keeps them."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from arena.storage.artifacts import load_artifacts, save_artifacts
from arena.suites.mpie.records import AXES

_MAKER, _KEY = "mesh-sheet", "latest"

Row = dict[str, Any]


@dataclass
class Sheet:
    """An axis that was not scored is absent from a row, never 0.

    rows: by sample, then model: the axes, and what lies behind them.
    samples: each sample's columns.
    basis: for each axis, where its scores come from.
    failures: what went wrong in this run, an image to an entry.
    changed: the images whose rows were taken out on loading, since they are no longer the outputs.
    """

    rows: dict[str, dict[str, Row]] = field(default_factory=dict)
    samples: dict[str, dict[str, Any]] = field(default_factory=dict)
    basis: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)

    def row(self, sample_id: str, model_id: str) -> Row:
        self.samples.setdefault(sample_id, {})
        return self.rows.setdefault(sample_id, {}).setdefault(model_id, {})

    def records(self) -> list[Row]:
        """A flat row for each image, with every axis."""
        return [
            {"sample_id": sample_id, "model_id": model_id, **dict.fromkeys(AXES), **row}
            for sample_id, models in self.rows.items()
            for model_id, row in models.items()
        ]

    def scores(self, axis: str) -> list[tuple[str, str, float]]:
        return [
            (sample_id, model_id, row[axis])
            for sample_id, models in self.rows.items()
            for model_id, row in models.items()
            if row.get(axis) is not None
        ]

    def forget(self, names: tuple[str, ...]) -> None:
        """Clear these from every row, since one column never mixes two judges or front ends."""
        for models in self.rows.values():
            for row in models.values():
                for name in names:
                    row.pop(name, None)
        for name in names:
            self.basis.pop(name, None)


def save_sheet(db: Path, sheet: Sheet) -> None:
    """In place of the last one. The costly parts behind that stay in the cache."""
    value = zlib.compress(json.dumps(asdict(sheet), default=str).encode())
    if load_artifacts(db, _MAKER, [_KEY]).get(_KEY) != value:
        save_artifacts(db, _MAKER, {_KEY: value})


def load_sheet(db: Path) -> Sheet | None:
    value = load_artifacts(db, _MAKER, [_KEY]).get(_KEY)
    stored: Mapping[str, Any] | None = json.loads(zlib.decompress(value)) if value else None
    return None if stored is None else Sheet(**stored)
