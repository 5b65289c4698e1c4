"""Scores that MPIE-Eval stored. From its records, Anatomy and Interaction are computed again."""

from collections import Counter
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from statistics import fmean
from typing import Any

from arena.core.content import Prompt
from arena.core.errors import InputError, listed
from arena.inputs.files import read_json
from arena.suites.mpie import formulas, pack
from arena.suites.mpie.expectations import stated_intent
from arena.suites.mpie.formulas import ANSWERS, INTENTS, Intent, Measurements
from arena.suites.mpie.means import Mean, Means, ModelMeans, ordered
from arena.suites.mpie.records import DISPLAYED, MESH_AXES, V3_SUMMARY, Record, read_records
from arena.suites.mpie.sheet import ImageKey, Row, Sheet

_OVERCOUNT = "anat_scene.structure_overcount"
# Where older records keep what later ones have at the top.
_ALSO_AT = {
    "anat_leftover_frac": f"{_OVERCOUNT}.leftover_frac",
    "anat_n_leftover_blobs": f"{_OVERCOUNT}.n_leftover_blobs",
    "anat_orphan_frac": f"{_OVERCOUNT}.orphan_frac",
}
_ALWAYS_STORED = ("anat_leftover_frac", "min_surf_dist")
_FLAGS = ("under_detect", "recon_fail")
_NUMBERS = [field.name for field in fields(Measurements) if field.name not in _FLAGS]
_CHECKS = ("semantic", "contact_points", "no_pathological_penetration")


def read_sheet(path: Path) -> Sheet:
    """A pack, or files of records. The sheet is empty if the pack has stored nothing."""
    sheet, manifest = Sheet(), {}
    if pack.is_pack(path) and pack.manifest_of(path).is_file():
        manifest = {s.id: Prompt((s.text,), s.id, s.columns) for s in pack.read_manifest(path)}
        sheet.prompts = {sample_id: dict(p.columns) for sample_id, p in manifest.items()}
    records = read_records(path)
    if manifest and (strays := sorted({r.sample_id for r in records} - set(manifest))):
        sheet.notes.append(f"Left out, since the manifest lacks them: {listed(strays, 3)}.")
        records = [record for record in records if record.sample_id in manifest]
    usable = [record for record in records if record.flag("ok") is not False]
    if len(usable) < len(records):
        failed = Counter(r.model_id for r in records if r.flag("ok") is False)
        counts = listed([f"{count:,} of {model}" for model, count in failed.items()])
        sheet.notes.append(f"Stored records that say ok: false are left out: {counts}.")
    for record in usable:
        sheet.prompts.setdefault(record.sample_id, pack.columns_of(record.sample_id))
        if record.kind == "mesh":
            prompt, measured = manifest.get(record.sample_id), measurements(record)
            intent = (prompt and stated_intent(prompt)) or _intent(record)
            found = formulas.scored(measured, intent)
        else:
            found = _READERS[record.kind](record)
        sheet.row(ImageKey(record.sample_id, record.model_id)).update(found)
    _describe(sheet, usable)
    return sheet


def read_summary(path: Path) -> Means:
    """A summary has no measurements, so its numbers are shown as they are."""
    summary = Record("summary", "", "", read_json(path), str(path))
    if summary.get("protocol") == V3_SUMMARY:
        version, made_by = "v3", "the older v3 formulas, not the paper's"
        rows, counted = summary.get("by_model"), "n_outputs"
        places = {axis: f"display.{name}" for name, axis in DISPLAYED.items()}
    else:
        version, made_by = formulas.VERSION, formulas.PAPER
        rows, counted = summary.get("models"), "n_ok"
        places = {"anatomy": "S_anat_mesh", "interaction": "S_inter_mesh"}
    if not isinstance(rows, dict) or not rows:
        raise InputError(f"{path} is an MPIE summary with no models. Give the pack's folder.")
    models = []
    for model, given in rows.items():
        row = Record("summary", "", model, given, f"{path}, {model}")
        scores, images = {axis: row.number(at) for axis, at in places.items()}, row.number(counted)
        axes = {axis: Mean(score) for axis, score in scores.items() if score is not None}
        models.append(ModelMeans(model, None if images is None else int(images), axes))
    basis = {axis: "as published" for axis in places if any(axis in m.axes for m in models)}
    basis |= {axis: f"as published, by {made_by}" for axis in MESH_AXES if axis in basis}
    notes = ["A summary gives no intervals and cannot be computed again; the pack's records can."]
    if source := summary.get("mesh_data_source"):
        notes.append(f"Its mesh_data_source is: {source}.")
    return Means(ordered(models), basis, version, notes=notes)


def measurements(record: Record) -> Measurements:
    values: dict[str, Any] = {name: bool(record.flag(name)) for name in _FLAGS}
    for name in _NUMBERS:
        value = record.number(name)
        if value is None and name in _ALSO_AT:
            value = record.number(_ALSO_AT[name])
        if value is not None:
            values[name] = int(value) if name.startswith("n_") else value
    # A null measurement costs nothing, so a record that was cut down to its scores would get 1.
    missing = [name for name in ("n_expected", "n_detected_raw") if name not in values]
    missing += [name for name in _ALWAYS_STORED if name not in {*values, *record.fields}]
    if missing and not values["recon_fail"]:
        raise InputError(
            f"{record.place} lacks {listed(missing)}, so its scores cannot be computed. Give the "
            "whole record, or measure the images again with --reconstruct."
        )
    found = Measurements(**{"n_expected": 1, "n_detected_raw": 0, **values})
    if not (found.vol_ok < found.vol_bad and found.d_good < found.d_fail):
        raise InputError(f"{record.place}: vol_ok must be below vol_bad, and d_good below d_fail.")
    return found


def _intent(record: Record) -> Intent:
    given = record.get("contact_intent")
    if found := INTENTS.get(str(given).strip().lower()):
        return found
    if record.flag("recon_fail"):
        return "unspecified"
    raise InputError(f"{record.place}: contact_intent is {given!r}. Use {', '.join(INTENTS)}.")


def _checklist(record: Record) -> Row:
    row: Row = {}
    passed, errors = record.flag("count_pass"), record.get("anat_errors")
    if passed is not None and str(record.get("confidence")).lower() != "low":
        row["count"] = float(passed)
    if isinstance(errors, list):
        row["vlm_anatomy"] = 1 - min(1, 0.25 * len(errors))
    answers = [str(record.get(f"inter.{check}")).lower() for check in _CHECKS]
    if all(answer in ANSWERS for answer in answers):
        row["vlm_interaction"] = fmean(ANSWERS[answer] for answer in answers)
    return row


_READERS: dict[str, Callable[[Record], Row]] = {
    "vlm_judge_v1": _checklist,
    "instr_v2": lambda record: {"instruction": record.number("S_instr")},
    "arcface_v1": lambda record: {"identity": record.number("S_id")},
    "hpsv2": lambda record: {"quality": record.number("hpsv2")},
}


def _describe(sheet: Sheet, records: list[Record]) -> None:
    def makers(kind: str, path: str) -> str:
        names = sorted({str(r.get(path)) for r in records if r.kind == kind and r.get(path)})
        if len(names) > 1:
            raise InputError(
                f"The stored {kind} records mix {listed(names)}, whose scores do not compare. "
                "Move away the records of all but one."
            )
        return f" of {listed(names)}" if names else ""

    mesh = f"{formulas.PAPER}, from the stored measurements{makers('mesh', 'backend_model')}"
    checklist = f"stored answers{makers('vlm_judge_v1', '_meta.judge_model')}"
    basis = {
        **dict.fromkeys(MESH_AXES, mesh),
        **dict.fromkeys(("count", "vlm_anatomy", "vlm_interaction"), checklist),
        "instruction": f"stored answers{makers('instr_v2', '_meta.judge_model')}",
        "identity": "stored face similarities",
        "quality": "stored HPSv2 scores",
    }
    sheet.basis = {axis: text for axis, text in basis.items() if sheet.scores(axis)}
