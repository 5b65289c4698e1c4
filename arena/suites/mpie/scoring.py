"""`arena mesh`: import what a pack has stored, measure and ask for the rest, and keep the sheet."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from arena.core.content import Dataset
from arena.core.errors import InputError, listed
from arena.core.media_files import FileIndex
from arena.core.tasks import wait_for
from arena.core.writing import check_replaceable
from arena.inputs.layouts.registry import load_dataset
from arena.judges.loading import kinds_of, unread_options
from arena.judges.runner import Runner
from arena.judges.spec import JudgeSpec, flag_of
from arena.storage.database import sole_run
from arena.storage.files import file_index
from arena.suites import genarena
from arena.suites.mpie import formulas, front_ends, pack, records
from arena.suites.mpie.axes import Axes, Item, Likenesses, Progress
from arena.suites.mpie.cache import Cache
from arena.suites.mpie.expectations import expectation, uncounted_note
from arena.suites.mpie.front_ends import OPEN, FrontEnd
from arena.suites.mpie.identity import FaceModel, insightface_model
from arena.suites.mpie.means import Means, column_values, published_means, sheet_means
from arena.suites.mpie.measure import TRACKS
from arena.suites.mpie.measurer import Measurer, image_of
from arena.suites.mpie.sheet import ImageKey, Sheet, save_sheet
from arena.suites.mpie.stored import read_sheet

log = logging.getLogger(__name__)

_SCORERS = ("clip", "trained", "python")

Place: TypeAlias = str | PathLike[str]


@dataclass(frozen=True)
class MeshOptions:
    """The checked options of `mesh`. An axis whose `vlm`, `scorer` or `faces` is None is not asked.

    by, cluster: the columns that the caller will group by, checked before the long work.
    """

    path: Path
    db: Path
    prompts: Path | None = None
    layout: str | None = None
    columns: Mapping[str, str] | Sequence[str] | None = None
    front_end: FrontEnd = OPEN
    bodies: Path | None = None
    reconstruct: bool = False
    track: str = "A"
    as_reference: bool = False
    ray: str | None = None
    vlm: JudgeSpec | None = None
    scorer: JudgeSpec | None = None
    faces: FaceModel | None = None
    overlays: Path | None = None
    by: str | None = None
    cluster: str | None = None


def mesh(
    path: Place,
    *,
    prompts: Place | None = None,
    layout: str | None = None,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    judge: str | Sequence[str] | None = None,
    faces: Place | None = None,
    by: str | None = None,
    cluster: str | None = None,
    overlays: Place | None = None,
    reconstruct: bool = False,
    track: str | None = None,
    as_reference: bool = False,
    bodies: Place | None = None,
    multi_hmr: Place | None = None,
    multi_hmr_model: str | None = None,
    multi_hmr_python: Place | None = None,
    suppress_duplicates: bool = False,
    seed: int = 0,
    db: Place = "arena.duckdb",
    progress: Progress | None = None,
    **judge_options: Any,
) -> Means:
    """Score pictures of people on MPIE-Eval's six axes, as `arena mesh` does.

    `judge` names a VLM for Count and Instruction, a scorer for Quality, or one of each, and
    `judge_options` are those of `load_judge`. `faces` is the face model for Identity. `progress`
    is called with the steps done and their total. The result names any `failures`.
    """
    spec = JudgeSpec.of(judge, **judge_options)
    if (track or "A").upper() not in TRACKS:
        raise InputError(f"--track is {track!r}. Use A or B.")
    if bodies and multi_hmr:
        raise InputError("--bodies and --multi-hmr each give the bodies. Use one.")
    front_end = OPEN
    if multi_hmr:
        front_end = front_ends.multi_hmr(
            Path(multi_hmr),
            model=multi_hmr_model,
            python=_path(multi_hmr_python),
            suppress_duplicates=suppress_duplicates,
            device=spec.device,
        )
    elif multi_hmr_model or multi_hmr_python or suppress_duplicates:
        raise InputError("That option is for Multi-HMR. Add --multi-hmr CHECKOUT, or leave it out.")
    vlm, scorer = _judges(spec, spared={"ray", "device"} if multi_hmr else {"ray"})
    plain = MeshOptions(Path(path), Path(db))
    options = replace(
        plain,
        prompts=_path(prompts),
        layout=layout,
        columns=columns or None,
        front_end=front_end,
        bodies=_path(bodies),
        reconstruct=reconstruct or bool(track or bodies or multi_hmr),
        track=(track or "A").upper(),
        as_reference=as_reference,
        ray=spec.ray,
        vlm=vlm,
        scorer=scorer,
        faces=None if faces is None else insightface_model(str(faces)),
        overlays=_path(overlays),
        by=by,
        cluster=cluster,
    )
    if not records.is_summary(plain.path):
        return sheet_means(wait_for(score(options, progress)), cluster=cluster, by=by, seed=seed)
    if options != plain:
        raise InputError(f"{path} is a finished summary. Show it without options.")
    return published_means(plain.path)


async def score(options: MeshOptions, progress: Progress | None = None) -> Sheet:
    """An image on which a model failed has no score on that axis, and is in `failures`."""
    path = options.path
    only_records = await asyncio.to_thread(records.holds_records, path)
    has_stored = only_records or pack.is_pack(path)
    sheet = await asyncio.to_thread(read_sheet, path) if has_stored else Sheet()
    # A pack of someone else's results has records of other axes, perhaps, but no images.
    has_images = not sheet.rows or (pack.pack_folder(path) / "outputs").is_dir()
    measuring = options.reconstruct or (
        has_images and not only_records and "anatomy" not in sheet.basis
    )
    needs_images = measuring or options.vlm or options.scorer or options.faces
    if has_stored and (options.prompts or options.layout or options.columns):
        raise InputError(f"{path} brings its own prompts and layout. Leave those options out.")
    if only_records and (needs_images or options.overlays):
        raise InputError(f"{path} holds records and no images. Give the pack's folder.")
    if options.overlays:
        check_replaceable(*options.overlays.rglob("*.overlay.jpg"))
    if options.overlays and not measuring:
        raise InputError("Stored records hold no bodies to draw. Add --reconstruct.")
    if not needs_images:
        _check_columns(sheet, options)
        return _noting_unmeasured(sheet, path)

    with sole_run(options.db):
        dataset, likenesses = await asyncio.to_thread(_load, options)
        sheet.prompts |= {prompt.id: dict(prompt.columns) for prompt in dataset.prompts}
        sheet.contents = {prompt.id: prompt.digest for prompt in dataset.prompts}
        _check_columns(sheet, options)
        items = _items(dataset, options.as_reference)
        for item in items:
            sheet.row(item.key)["image_digest"] = item.image.digest
        for key, cause in dataset.damaged.items():
            # A model must not look better for the pictures that it failed to make.
            sheet.row(image := ImageKey(*key))["damaged"] = True
            sheet.failures.append(f"{image}: {cause}")
        cache = Cache(options.db)
        try:
            axes = Axes(sheet, items, cache, progress)
            await _fill(axes, cache, options, likenesses, measuring)
        finally:
            cache.save()
        if measuring and options.front_end.caution and not options.bodies:
            sheet.notes.append(options.front_end.caution)
        if measuring and not options.as_reference:
            sheet.notes += uncounted_note(dataset.prompts)
        await asyncio.to_thread(save_sheet, options.db, sheet)
    return sheet


async def _fill(
    axes: Axes,
    cache: Cache,
    options: MeshOptions,
    likenesses: Mapping[str, Likenesses],
    measuring: bool,
) -> None:
    async with AsyncExitStack() as stack:
        # Judges are opened first, so that a wrong one is found before an hour of reconstruction.
        if options.vlm:
            checks = axes.checks(pack.pack_folder(options.path))
            vlm = await (await stack.enter_async_context(Runner(options.vlm))).asker()
        if options.scorer:
            runner = await stack.enter_async_context(Runner(options.scorer, db=options.db))
            referee = await runner.referee("image")
            if not referee.judge.pointwise:
                raise InputError(
                    f"{referee.judge.name} gives no score to one image, which Quality needs. "
                    "Name a clip:, trained or python: scorer."
                )
            await axes.quality(referee)
        if options.faces:
            await axes.identity(options.faces, likenesses)
        if measuring:
            front_end, given, track = options.front_end, options.bodies, options.track
            maker = f"the bodies in {given}" if given else f"bodies by {front_end.name}"
            basis = f"{formulas.PAPER}, Track {track}, on {maker}"
            with closing(Measurer(cache, front_end, track=track, ray=options.ray)) as measurer:
                await axes.bodies(measurer, basis, given, options.overlays)
        if options.vlm:
            await axes.answers(vlm, options.vlm.max_side, checks)


def _judges(spec: JudgeSpec, spared: set[str]) -> tuple[JudgeSpec | None, JudgeSpec | None]:
    """The VLM and the scorer, each with the options that it reads. `spared` are the front end's."""
    found, unread = [], spec.given().keys() - spared
    for is_vlm in (True, False):
        own = JudgeSpec(tuple(name for name in spec.judges if _is_vlm(name) == is_vlm))
        read = spec.given().keys() - unread_options(spec, kinds_of(own)) if own.judges else set()
        unread -= read
        found.append(replace(own, **{o: getattr(spec, o) for o in read}) if own.judges else None)
    if unread:
        raise InputError(
            f"{flag_of(min(unread))} is for another kind of judge. Add --judge, or leave it out."
        )
    return found[0], found[1]


def _is_vlm(name: str) -> bool:
    kinds = kinds_of(JudgeSpec((name,)))
    if all(kind.name in _SCORERS for kind in kinds):
        return False
    if all(kind.reads("vlm") for kind in kinds):
        return True
    raise InputError(
        f"{name} can score no axis. Count and Instruction need one VLM, and Quality a scorer: "
        f"{', '.join(_SCORERS)}."
    )


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place)


def _load(options: MeshOptions) -> tuple[Dataset, dict[str, Likenesses]]:
    with file_index(options.db) as files:
        if pack.is_pack(options.path):
            dataset = pack.load_pack(options.path, files, references=False)
        else:
            dataset = load_dataset(
                options.path,
                options.prompts,
                layout=options.layout,
                columns=options.columns,
                files=files,
                suites=[genarena.SUITE],
            )
        likenesses = _likenesses(options.path, dataset, files) if options.faces else {}
    others = [ImageKey(*key) for key, output in dataset.outputs.items() if not image_of(output)]
    problems = [*dataset.problems]
    if others:
        problems.append(f"These are not one still image: {listed(others, 3)}.")
    if problems:
        log.warning("Left out:\n  %s", listed(problems, 50, "\n  "))
    if len(others) == len(dataset.outputs):
        raise InputError(f"{options.path} holds no image to score. Mesh scores are for stills.")
    return dataset, likenesses


def _likenesses(path: Path, dataset: Dataset, files: FileIndex) -> dict[str, Likenesses]:
    """A pack's real photograph says whose faces count. Without it, those that the prompt names."""
    if not pack.is_pack(path):
        found = {
            prompt.id: Likenesses(
                {f"R{k}": media for k, media in enumerate(prompt.media, 1) if media.kind == "image"}
            )
            for prompt in dataset.prompts
        }
    else:
        home, found = pack.pack_folder(path), {}
        for entry in pack.read_manifest(path):
            real = home / entry.target
            target = files.media(real) if real.is_file() else None
            names = entry.everyone if target else entry.references
            portraits = {name: files.media(home / file) for name, file in names.items()}
            found[entry.id] = Likenesses(portraits, target)
    if not any(each.portraits for each in found.values()):
        raise InputError(
            f"No prompt of {path} has a portrait, which Identity needs. List them in the column "
            "input_images, or leave --faces out."
        )
    return found


def _items(dataset: Dataset, as_reference: bool) -> list[Item]:
    prompts = {
        prompt.id: (place, prompt, expectation(prompt, as_reference=as_reference))
        for place, prompt in enumerate(dataset.prompts)
    }
    items = []
    for key in sorted(dataset.outputs, key=lambda key: (prompts[key[0]][0], key)):
        if image := image_of(dataset.outputs[key]):
            _, prompt, expected = prompts[key[0]]
            items.append(Item(ImageKey(*key), prompt, image, expected))
    return items


def _check_columns(sheet: Sheet, options: MeshOptions) -> None:
    for name in filter(None, (options.by, options.cluster)):
        column_values(sheet.prompts, name)


def _noting_unmeasured(sheet: Sheet, path: Path) -> Sheet:
    """Two front ends never share a column, so a model that the pack has not measured stays out."""
    if not sheet.rows:
        raise InputError(f"{path} holds no record that succeeded. Give the pack's folder.")
    measured = {key.model for key in sheet.scores("anatomy")}
    folders = pack.model_folders(pack.pack_folder(path) / "outputs") if pack.is_pack(path) else []
    if new := [folder.name for folder in folders if folder.name not in measured]:
        sheet.notes.append(
            f"Images but no stored mesh records: {listed(new)}. --reconstruct measures every "
            "model with one front end."
        )
    return sheet
