"""What MPIE-Eval stored: a record for each sample, model and kind, or a summary of the models."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from arena.core.errors import InputError
from arena.inputs.files import read_head, read_json, suffix_of
from arena.inputs.values import text_of
from arena.suites.mpie.pack import (
    KINDS,
    entries,
    is_pack,
    json_records,
    model_folders,
    pack_folder,
)

# A field that only this kind of record has. The three mesh folders are copies with the same
# measurements, so they are one kind here.
_MARKS = {
    "mesh": ("n_detected_raw", "recon_fail", "S_anat_mesh"),
    "vlm_judge_v1": ("count_pass",),
    "instr_v2": ("S_instr",),
    "arcface_v1": ("S_id",),
    "hpsv2": ("hpsv2",),
}
_V3_SUMMARY = "eval_protocol_v3_mesh"
_PAPER_SUMMARY = "anat_v4_exp+inter_v3.1"
_DISPLAYED = {
    "Count": "count",
    "ID": "identity",
    "Anat": "anatomy",
    "Inter": "interaction",
    "Instr": "instruction",
    "Qual": "quality",
}
AXES = tuple(_DISPLAYED.values())
MESH_AXES = ("anatomy", "interaction")
CHECKLIST = ("vlm_anatomy", "vlm_interaction")  # The paper's VLM baseline, stored beside Count.


@dataclass(frozen=True)
class Record:
    """`place` names the file and line for messages."""

    kind: str
    sample_id: str
    model_id: str
    fields: Mapping[str, Any]
    place: str

    def get(self, path: str) -> Any:
        return _at(self.fields, path)

    def number(self, path: str) -> float | None:
        return _number(self.fields, path, self.place)

    def flag(self, name: str) -> bool | None:
        value = self.get(name)
        if value is not None and value not in (True, False):
            raise InputError(f"{self.place}: {name} is {value!r}. Use true or false.")
        return None if value is None else bool(value)


class Summary(NamedTuple):
    """Each model's `images` and its mean on each axis. `v3` says that the formulas are the old."""

    models: dict[str, dict[str, float | None]]
    v3: bool
    mesh_data_source: str | None


def axis_named(selector: str | None) -> str | None:
    """The axis that goes by this name, ours or the paper's, in any letter case."""
    names = {name.lower(): axis for name, axis in _DISPLAYED.items()}
    axis = names.get((selector or "").lower(), (selector or "").lower())
    return axis if axis in (*AXES, *CHECKLIST) else None


def is_mesh_source(path: Path, selector: str | None) -> bool:
    """Whether `PATH#SELECTOR` may mean an axis. Any other selector is a file's own column."""
    if path.is_dir() or axis_named(selector):
        return True
    return selector is None and (is_summary(path) or holds_records(path))


def holds_records(path: Path) -> bool:
    """Whether this is a file of records, or a folder with such files in place of a pack's tree."""
    if path.is_dir():
        return not is_pack(path) and not (path / "outputs").is_dir() and bool(_record_files(path))
    start = _json_head(path)
    marked = any(f'"{mark}"' in start for marks in _MARKS.values() for mark in marks)
    if not marked or '"sample_id"' not in start or '"model_id"' not in start:
        return False
    return any(_kind(fields) for _, outer in json_records(path) for fields in _unwrapped(outer))


def is_summary(path: Path) -> bool:
    start = _json_head(path)
    named = any(f'"{protocol}"' in start for protocol in (_V3_SUMMARY, _PAPER_SUMMARY))
    return named and '"protocol"' in start and '"sample_id"' not in start


def read_records(path: Path) -> list[Record]:
    """The records of a pack, or of what `holds_records`. None is there twice."""
    found: dict[tuple[str, str, str], Record] = {}
    pack = is_pack(path)
    if pack:
        records = _in_pack(pack_folder(path))
    else:
        files = _record_files(path) if path.is_dir() else [path]
        records = chain.from_iterable(map(_in_file, files))
    for record in records:
        first = found.setdefault((record.kind, record.sample_id, record.model_id), record)
        if first is not record and not pack:
            raise InputError(
                f"{record.place} is a second record of {record.model_id} on {record.sample_id}. "
                "Keep one."
            )
    return list(found.values())


def read_summary(path: Path) -> Summary:
    stored = read_json(path)
    v3 = _at(stored, "protocol") == _V3_SUMMARY
    if v3:
        paths = {"images": "n_outputs", **{a: f"display.{n}" for n, a in _DISPLAYED.items()}}
    else:
        paths = {"images": "n_ok", "anatomy": "S_anat_mesh", "interaction": "S_inter_mesh"}
    models = _at(stored, "by_model" if v3 else "models")
    if not isinstance(models, dict) or not models:
        raise InputError(f"{path} is an MPIE summary with no models. Give the pack's folder.")
    scores = {
        model: {name: _number(row, at, f"{path}, {model}") for name, at in paths.items()}
        for model, row in models.items()
    }
    return Summary(scores, v3, text_of(stored.get("mesh_data_source")) or None)


def _in_pack(home: Path) -> Iterator[Record]:
    for name in KINDS:
        kind = "mesh" if name.startswith("mesh") else name
        for folder in model_folders(home / "judgments" / name):
            for path in entries(folder):
                if path.suffix.lower() == ".json":
                    for place, fields in json_records(path):
                        yield Record(kind, text_of(path.stem), folder.name, fields, place)


def _in_file(path: Path) -> Iterator[Record]:
    last_kind = "mesh"
    for place, outer in json_records(path):
        for fields in _unwrapped(outer):
            kind = _kind(fields)
            if kind is None and fields.get("ok") is False:  # A failed record has no mark.
                kind = last_kind
            sample_id, model_id = (
                text_of(fields.get(name) or _at(fields, f"_meta.{name}"))
                for name in ("sample_id", "model_id")
            )
            if not (kind and sample_id and model_id):
                raise InputError(
                    f"{place} is not an MPIE record: it needs sample_id, model_id and the "
                    "measurements. Correct or remove it."
                )
            last_kind = kind
            yield Record(kind, sample_id, model_id, fields, place)


def _record_files(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if not path.is_dir() and holds_records(path)]


def _unwrapped(outer: dict[str, Any]) -> list[dict[str, Any]]:
    """One object may hold a record of each kind, under the kind's name."""
    return [outer[name] for name in KINDS if isinstance(outer.get(name), dict)] or [outer]


def _kind(fields: Mapping[str, Any]) -> str | None:
    return next((kind for kind, marks in _MARKS.items() if fields.keys() & set(marks)), None)


def _json_head(path: Path) -> str:
    return read_head(path) if suffix_of(path) in (".json", ".jsonl", ".ndjson") else ""


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _number(fields: Any, path: str, place: str) -> float | None:
    """None where the field is absent, null or NaN."""
    value = _at(fields, path)
    if value is None:
        return None
    try:
        if not math.isinf(number := float(value)):
            return None if math.isnan(number) else number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{place}: {path} is {value!r}, which is not a finite number. Correct it.")
