"""An MPIE-Bench pack: its manifest and frozen questions.

Every source of a leaderboard is tried for a pack, so this imports nothing heavy.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from arena.core.errors import InputError
from arena.inputs.files import parse_json, read_head, read_json, read_text
from arena.inputs.layouts.folders import subfolders
from arena.inputs.values import text_of

KINDS = ("mesh_v3", "mesh_anat_exp", "mesh_v31", "vlm_judge_v1", "instr_v2", "arcface_v1", "hpsv2")

_NOT_COLUMNS = ("sample_id", "prompt", "ref_relpaths", "gt_relpath", "target_file")
_ORDER = "\nThe portraits, in order: "
PORTRAIT = re.compile(r"\bR\d+\b")


@dataclass(frozen=True)
class PackSample:
    """A row of the manifest, which MPIE-Bench calls a sample.

    `everyone` maps each portrait of the scene, by name, to its file. `target` is the real photo.
    """

    id: str
    instruction: str
    everyone: dict[str, str]
    target: str
    columns: dict[str, Any]

    @property
    def references(self) -> dict[str, str]:
        """The manifest lists everyone in the scene; the instruction may ask for two of them."""
        wanted = set(PORTRAIT.findall(self.instruction))
        named = {name: file for name, file in self.everyone.items() if name in wanted}
        return named or self.everyone

    @property
    def text(self) -> str:
        """The instruction speaks of R3 and R4, so a judge must be told which picture is which."""
        if not self.references or not all(map(PORTRAIT.fullmatch, self.references)):
            return self.instruction
        return f"{self.instruction}{_ORDER}{', '.join(self.references)}."


def instruction_of(text: str) -> str:
    """A prompt's text without what `PackSample.text` adds for a judge."""
    return text.partition(_ORDER)[0]


def is_pack(path: Path) -> bool:
    """Whether this is a pack's folder, or a manifest in it: the whole or a subset, by any name."""
    if any((path / "judgments" / kind).is_dir() for kind in KINDS):
        return True
    manifest = manifest_of(path)
    return manifest.suffix.lower() == ".jsonl" and '"ref_relpaths"' in read_head(manifest)


def pack_folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def manifest_of(path: Path) -> Path:
    return path / "manifest.jsonl" if path.is_dir() else path


def read_manifest(path: Path) -> list[PackSample]:
    samples: dict[str, PackSample] = {}
    for place, row in json_records(manifest_of(path)):
        sample_id, instruction = text_of(row.get("sample_id")), text_of(row.get("prompt"))
        portraits = row.get("ref_relpaths") or []
        if not sample_id or not instruction:
            raise InputError(f"{place} lacks its sample_id or its prompt. Correct it.")
        if not isinstance(portraits, list) or not all(isinstance(p, str) for p in portraits):
            raise InputError(f"{place}: ref_relpaths must be a list of paths. Correct it.")
        if sample_id in samples:
            raise InputError(f"{place} repeats the sample {sample_id}. Keep one.")
        columns = {key: value for key, value in row.items() if key not in _NOT_COLUMNS}
        columns = {**columns_of(sample_id), **columns, "n_references": len(portraits)}
        target = text_of(row.get("gt_relpath")).replace("\\", "/")
        samples[sample_id] = PackSample(sample_id, instruction, _named(portraits), target, columns)
    return list(samples.values())


def columns_of(sample_id: str) -> dict[str, Any]:
    """The category and the scene, which an id of the form `<cat>__<anchor>__<target>` holds."""
    parts = sample_id.rsplit("__", 2)
    return {"cat": parts[0], "anchor": parts[1]} if len(parts) == 3 else {}


def read_questions(home: Path, sample_id: str) -> Any:
    """The sample's frozen questions as they are stored, or None if it has none."""
    path = home / "instr_qa_v2" / f"{sample_id}.json"
    if not os.path.isfile(path):
        return None
    stored = read_json(path)
    return stored.get("questions") if isinstance(stored, dict) else stored


def json_records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object in a JSON or JSON Lines file, after its place for messages."""
    value, lines = parse_json(read_text(path), path)
    if not isinstance(value, list):
        value, places = [value], [str(path)]
    elif lines:
        places = [f"{path}, line {line}" for line in lines]
    else:
        places = [f"{path}, record {number + 1}" for number in range(len(value))]
    for place, record in zip(places, value, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{place} is not a JSON object. Correct it.")
        yield place, record


def model_folders(folder: Path) -> list[Path]:
    return subfolders(folder) if folder.is_dir() else []


def _named(paths: list[str]) -> dict[str, str]:
    """By the start of each file's name, such as R3, or by its path where those repeat."""
    paths = [path.replace("\\", "/") for path in paths]
    names = [PurePosixPath(path).stem.partition("_")[0] for path in paths]
    return dict(zip(names if len(set(names)) == len(names) else paths, paths, strict=True))
