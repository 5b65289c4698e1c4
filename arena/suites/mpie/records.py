"""What MPIE-Eval stored: a record for each sample, model and kind, or a summary of the models."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from arena.core.errors import InputError
from arena.inputs.files import read_head, suffix_of
from arena.inputs.layouts.folders import is_hidden, walk
from arena.inputs.values import text_of
from arena.suites.mpie.formulas import VERSION
from arena.suites.mpie.pack import KINDS, is_pack, json_records, model_folders, pack_folder

# A field that only this kind of record has. The three mesh folders are copies with the same
# measurements, so they are one kind here.
_MARKS = {
    "mesh": ("n_detected_raw", "recon_fail", "S_anat_mesh"),
    "vlm_judge_v1": ("count_pass",),
    "instr_v2": ("S_instr",),
    "arcface_v1": ("S_id",),
    "hpsv2": ("hpsv2",),
}
V3_SUMMARY = "eval_protocol_v3_mesh"
DISPLAYED = {
    "Count": "count",
    "ID": "identity",
    "Anat": "anatomy",
    "Inter": "interaction",
    "Instr": "instruction",
    "Qual": "quality",
}
AXES = tuple(DISPLAYED.values())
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
        """None where the field is absent, null or NaN."""
        if (value := self.get(path)) is None:
            return None
        with suppress(TypeError, ValueError, OverflowError):
            if not math.isinf(number := float(value)):
                return None if math.isnan(number) else number
        raise InputError(
            f"{self.place}: {path} is {value!r}, which is not a finite number. Correct it."
        )

    def flag(self, name: str) -> bool | None:
        value = self.get(name)
        if value is not None and value not in (True, False):
            raise InputError(f"{self.place}: {name} is {value!r}. Use true or false.")
        return None if value is None else bool(value)


def axis_named(selector: str | None) -> str | None:
    """The axis that goes by this name, ours or the paper's, in any letter case."""
    names = {name.lower(): axis for name, axis in DISPLAYED.items()}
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
    named = any(f'"{protocol}"' in start for protocol in (V3_SUMMARY, VERSION))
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


def _in_pack(home: Path) -> Iterator[Record]:
    for name in KINDS:
        kind = "mesh" if name.startswith("mesh") else name
        for folder in model_folders(home / "judgments" / name):
            for path in _files_in(folder):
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
    return list(filter(holds_records, _files_in(folder)))


def _files_in(folder: Path) -> list[Path]:
    """A name that starts with `_` is a summary or a log."""
    return [folder / name for name in walk(folder, 0) if not is_hidden(name)]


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
