"""One axis as a source for leaderboards, comparisons, reports and the viewer."""

from pathlib import Path

import pandas as pd

from arena.core.content import Output
from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.core.findings import Finding
from arena.storage.boards import Ranking
from arena.storage.catalogue import load_rankings
from arena.storage.contents import Catalog
from arena.storage.locks import is_database
from arena.suites.mpie import pack, records
from arena.suites.mpie.front_ends import OPEN, UNRANKED
from arena.suites.mpie.means import scene_column
from arena.suites.mpie.records import AXES, MESH_AXES
from arena.suites.mpie.sheet import ImageKey, Sheet, load_sheet
from arena.suites.mpie.stored import read_sheet, read_summary


def load(path: Path, selector: str | None, board: str | None = None) -> Evidence | None:
    """The axis that `selector` names, or None if this is some other kind of source."""
    axis = records.axis_named(selector)
    if is_database(path):
        if axis is None:
            return None
        if (sheet := load_sheet(path)) is None:
            raise InputError(
                f"{path} holds no scores of `arena mesh`. Run `arena mesh OUTPUTS --db {path}`."
            )
        if axis in MESH_AXES and _only_measured(sheet):
            raise InputError(f"{path} has no {axis} scores. {UNRANKED}")
        ranking = next(iter(load_rankings(path, board)), None)
        return _evidence(_current(sheet, path, ranking), axis, path)
    summary = records.is_summary(path)
    if not (summary or pack.is_pack(path) or records.holds_records(path)):
        return None
    if axis is None:
        raise InputError(
            f"{path} has axes that are never merged. Pick one, as in {path}#anatomy: "
            f"{', '.join(AXES)}."
        )
    if summary:
        return _published(path, axis)
    return _evidence(read_sheet(path), axis, path)


def stored(db: Path, ranking: Ranking | None = None) -> dict[str, Evidence]:
    """Every axis that `arena mesh` last scored in this database, for this ranking's outputs."""
    sheet = _current(load_sheet(db) or Sheet(), db, ranking)
    return {
        f"mesh:{axis}" if axis in MESH_AXES else axis: _evidence(sheet, axis, db)
        for axis in AXES
        if sheet.scores(axis)
    }


def selectors(path: Path, selector: str | None) -> list[str]:
    """The axes that a pack, or `DATABASE#mesh`, stands for in a comparison."""
    if selector != "mesh" and (selector or not records.is_mesh_source(path, None)):
        return []
    if is_database(path):
        sheet = load_sheet(path) or Sheet()
        if not sheet.basis and _only_measured(sheet):
            raise InputError(f"{path} has no mesh scores. {UNRANKED}")
        basis = sheet.basis
    elif records.is_summary(path):
        basis = dict(read_summary(path).basis)
    elif pack.is_pack(path) or records.holds_records(path):
        basis = read_sheet(path).basis
    else:
        return []
    return [axis for axis in AXES if axis in basis]


def _only_measured(sheet: Sheet) -> bool:
    return "anatomy" not in sheet.basis and any("measurements" in r for r in sheet.rows.values())


def _current(sheet: Sheet, db: Path, ranking: Ranking | None) -> Sheet:
    """Scores meet battles by prompt and model, so those of an image not judged must go."""
    if ranking is None or not sheet.rows:
        return sheet
    catalog = Catalog(db, ranking)
    outputs = catalog.fetch(sheet.prompts)
    for prompt in sheet.prompts:
        for judged in outputs.get(prompt, {}).values():
            key = ImageKey(prompt, judged.model, judged.sample)
            scored = sheet.rows.get(key, {}).get("image_digest")
            if scored and [media.digest for media in Output(judged.parts).media] != [scored]:
                del sheet.rows[key]
                sheet.changed.append(str(key))
    return sheet


def _evidence(sheet: Sheet, axis: str, path: Path) -> Evidence:
    scores = sheet.scores(axis)
    notes = []
    if sheet.failures:
        notes.append(f"{len(sheet.failures):,} failed when they were scored, and are left out.")
    if sheet.changed:
        notes.append(
            f"Left out, since the board has other images: {listed(sheet.changed, 3)}. "
            "Tip: Repeat `arena mesh` or `arena run`, whichever saw the old ones."
        )
        if not scores:
            raise InputError(f"{path} has no {axis} scores. {notes[-1]}")
    if not scores:
        raise _lacking(path, axis, list(sheet.basis))
    scored = {key.prompt for key in scores}
    absent = [
        (*key, "damaged" if row.get("damaged") else "missing")
        for key, row in sheet.rows.items()
        if key.prompt in scored and key not in scores
    ]
    findings = []
    if sheet.basis[axis].endswith(OPEN.name):  # Formats 1 and 2 hold such scores.
        message = f"Do not rely on these scores, which an earlier release stored. {UNRANKED}"
        findings.append(Finding("unproven_judge", None, len(scores), message, undermines=True))
    return Evidence(
        f"{path}#{axis}",
        findings=tuple(findings),
        scores=pd.DataFrame(list(scores)).assign(score=list(scores.values())),
        absent=pd.DataFrame(absent, columns=[*ImageKey._fields, "state"]),
        contents=pd.Series(sheet.contents) if sheet.contents else None,
        prompts=pd.DataFrame(
            list(sheet.prompts.values()), index=pd.Index(list(sheet.prompts), name="prompt")
        ),
        settings={
            "column": axis,
            "basis": sheet.basis[axis],
            "cluster": scene_column(sheet.prompts),
        },
        notes=(f"{axis.capitalize()}: {sheet.basis[axis]}.", *notes),
    )


def _published(path: Path, axis: str) -> Evidence:
    means = read_summary(path)
    rows = [(row.model, row.axes[axis].score) for row in means.models if axis in row.axes]
    if not rows:
        raise _lacking(path, axis, list(means.basis))
    return Evidence(
        f"{path}#{axis}",
        board=pd.DataFrame(rows, columns=["model", "score"]),
        settings={"column": axis, "basis": means.basis[axis]},
        notes=(f"{axis.capitalize()}: {means.basis[axis]}.", *means.notes),
    )


def _lacking(path: Path, axis: str, axes: list[str]) -> InputError:
    advice = f"It has: {listed(axes)}." if axes else "Score the images with `arena mesh`."
    return InputError(f"{path} has no {axis} scores. {advice}")
