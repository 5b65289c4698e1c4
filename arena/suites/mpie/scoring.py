"""`arena mesh`: import what a pack has stored, measure and ask for the rest, and keep the sheet."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from arena.core.content import Dataset
from arena.core.errors import InputError, listed
from arena.core.media_files import FileIndex
from arena.core.options import public
from arena.core.tasks import wait_for
from arena.core.writing import check_replaceable
from arena.inputs.layouts.registry import load_dataset
from arena.judges.loading import kinds_of, unread_options
from arena.judges.spec import JudgeSpec, flag_of
from arena.storage.database import sole_run
from arena.storage.files import file_index
from arena.suites import genarena
from arena.suites.mpie import pack, records
from arena.suites.mpie.axes import Axes, Item, Likenesses
from arena.suites.mpie.cache import Cache
from arena.suites.mpie.expectations import expectation, uncounted_note
from arena.suites.mpie.front_ends import front_end_of
from arena.suites.mpie.identity import insightface_model
from arena.suites.mpie.layout import load_pack
from arena.suites.mpie.means import Means, column_values, sheet_means
from arena.suites.mpie.measurer import image_of
from arena.suites.mpie.options import MeshOptions
from arena.suites.mpie.sheet import ImageKey, Sheet, save_sheet
from arena.suites.mpie.stored import read_sheet, read_summary

log = logging.getLogger(__name__)

_SCORERS = ("clip", "trained", "python")


@public(MeshOptions, "path")
def mesh(options: MeshOptions) -> Means:
    """Score pictures of people on MPIE-Eval's six axes, as `arena mesh` does.

    `judge` names a VLM for Count and Instruction, a scorer for Quality, or one of each. An image
    on which a model failed has no score on that axis, and is in the result's `failures`.
    """
    if not records.is_summary(options.path):
        return sheet_means(_sheet(options), options.cluster, options.by, options.seed)
    plain = MeshOptions(
        path=options.path, db=options.db, seed=options.seed, progress=options.progress
    )
    if options != plain:
        raise InputError(f"{options.path} is a finished summary. Show it without options.")
    return read_summary(options.path)


def _sheet(options: MeshOptions) -> Sheet:
    path = options.path
    vlm, scorer = _judges(options)
    only_records = records.holds_records(path)
    has_stored = only_records or pack.is_pack(path)
    sheet = read_sheet(path) if has_stored else Sheet()
    # A pack of someone else's results has records of other axes, perhaps, but no images.
    has_images = not sheet.rows or (pack.pack_folder(path) / "outputs").is_dir()
    unmeasured = has_images and not only_records and "anatomy" not in sheet.basis
    asked = options.reconstruct or options.track or options.bodies or options.multi_hmr
    front_end = front_end_of(options) if asked or unmeasured else None
    needs_images = front_end or vlm or scorer or options.faces
    if has_stored and (options.prompts or options.layout or options.reading):
        raise InputError(f"{path} brings its own prompts and layout. Leave those options out.")
    if only_records and (needs_images or options.overlays):
        raise InputError(f"{path} holds records and no images. Give the pack's folder.")
    if options.overlays:
        if not front_end:
            raise InputError("Stored records hold no bodies to draw. Add --reconstruct.")
        check_replaceable(*options.overlays.rglob("*.overlay.jpg"))
    if not needs_images:
        return _noting_unmeasured(sheet, path)

    faces = insightface_model(options.faces) if options.faces else None
    with sole_run(options.db):
        dataset, likenesses = _load(options)
        items = _items(dataset, options.as_reference)
        _enter(sheet, dataset, items)
        for name in filter(None, (options.by, options.cluster)):  # Before the long work.
            column_values(sheet.prompts, name)
        cache = Cache(options.db)
        axes = Axes(sheet, items, cache, options)
        try:
            wait_for(axes.fill(vlm, scorer, faces, likenesses, front_end))
        finally:
            cache.save()
        if front_end and "anatomy" in sheet.basis and not options.as_reference:
            sheet.notes += uncounted_note(dataset.prompts)
        save_sheet(options.db, sheet)
    return sheet


def _enter(sheet: Sheet, dataset: Dataset, items: list[Item]) -> None:
    """A row for every image, and for every one that a model failed to make."""
    sheet.prompts |= {prompt.id: dict(prompt.columns) for prompt in dataset.prompts}
    sheet.contents = {prompt.id: prompt.digest for prompt in dataset.prompts}
    for item in items:
        sheet.row(item.key)["image_digest"] = item.image.digest
    for key, cause in dataset.damaged.items():
        sheet.row(ImageKey(*key))["damaged"] = True
        sheet.failures.append(f"{ImageKey(*key)}: {cause}")
    for key in _missing(dataset):
        sheet.row(key)["missing"] = True


def _missing(dataset: Dataset) -> Iterator[ImageKey]:
    """A model owes an image for each prompt, and each sample that it has on most prompts."""
    images = [ImageKey(*key) for key, output in dataset.outputs.items() if image_of(output)]
    prompts = list(dict.fromkeys(image.prompt for image in images))
    there = {*images, *map(ImageKey._make, dataset.damaged)}
    for model in dataset.models:
        own = [image for image in there if image.model == model]
        counts = Counter(image.prompt for image in own)
        samples = Counter(image.sample for image in own)
        usual = sorted(sample for sample, count in samples.items() if count > len(counts) / 2)
        for prompt in prompts:
            absent = [name for name in usual or [""] if (prompt, model, name) not in there]
            owed = max(1, len(usual)) - counts[prompt]
            yield from (ImageKey(prompt, model, name) for name in absent[: max(0, owed)])


def _judges(options: MeshOptions) -> tuple[JudgeSpec | None, JudgeSpec | None]:
    """The VLM and the scorer, each with the options that it reads."""
    spec = options.judge
    vlm = _part(spec, [name for name in spec.judges if _is_vlm(name)])
    scorer = _part(spec, [name for name in spec.judges if not _is_vlm(name)])
    read = {"ray", "device"} if options.multi_hmr else {"ray"}  # By the front end.
    for judge in filter(None, (vlm, scorer)):
        read |= judge.given().keys()
    if unread := spec.given().keys() - read:
        raise InputError(
            f"{flag_of(min(unread))} is for another kind of judge. Add --judge, or leave it out."
        )
    return vlm, scorer


def _part(spec: JudgeSpec, names: list[str]) -> JudgeSpec | None:
    if not names:
        return None
    own = JudgeSpec(tuple(names))
    unread = unread_options(spec, kinds_of(own))
    return replace(own, **{name: v for name, v in spec.given().items() if name not in unread})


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


def _load(options: MeshOptions) -> tuple[Dataset, dict[str, Likenesses]]:
    with file_index(options.db) as files:
        if pack.is_pack(options.path):
            dataset = load_pack(options.path, files, references=False)
        else:
            dataset = load_dataset(
                options.path,
                options.prompts,
                layout=options.layout,
                reading=options.reading,
                files=files,
                suites=[genarena.SUITE],
            )
        likenesses = _likenesses(options.path, dataset, files) if options.faces else {}
    others = [ImageKey(*key) for key, output in dataset.outputs.items() if not image_of(output)]
    problems = [*dataset.problems]
    if others:
        problems.append(f"These are not one still image: {listed(others, 3)}.")
    if problems:
        log.warning("Missing or damaged:\n  %s", listed(problems, 50, "\n  "))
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
