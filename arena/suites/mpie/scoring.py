"""`arena mesh`: import what a pack has stored, measure and ask for the rest, and keep the sheet."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, JudgeError, MediaError, VerdictError, listed
from arena.core.media import Media
from arena.core.tasks import map_concurrently
from arena.formats.layouts.registry import load_dataset
from arena.judges.meter import Failures
from arena.judges.runner import Asker, Runner
from arena.judges.spec import JudgeSpec
from arena.storage.database import sole_run
from arena.storage.files import file_index
from arena.suites.mpie import formulas, pack, questions, records
from arena.suites.mpie.cache import Cache
from arena.suites.mpie.expectations import Expectation, cell, expectation, uncounted_note
from arena.suites.mpie.front_ends import OPEN, FrontEnd
from arena.suites.mpie.means import column_values, scene_column
from arena.suites.mpie.measurer import Measurer, Subject, image_of
from arena.suites.mpie.overlay import save_overlay
from arena.suites.mpie.sheet import Sheet, save_sheet
from arena.suites.mpie.stored import read_sheet

log = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
Step = tuple[str, Callable[[], Awaitable[None]]]

_MESH_FIELDS = ("anatomy", "interaction", "contact_intent", "penalties", "measurements")


@dataclass(frozen=True)
class MeshOptions:
    """What was asked for. `judge` is None where Count and Instruction are not.

    reconstruct: measure the images even if the pack has stored measurements.
    bodies: a folder of MODEL/ID.npz files to take in place of a front end.
    by, cluster: the columns that the caller will group by, checked before the long work.
    """

    path: Path
    db: Path
    prompts: Path | None = None
    front_end: FrontEnd = OPEN
    bodies: Path | None = None
    reconstruct: bool = False
    track: str = "A"
    as_reference: bool = False
    ray: str | None = None
    judge: JudgeSpec | None = None
    overlays: Path | None = None
    by: str | None = None
    cluster: str | None = None


class _Item(NamedTuple):
    prompt: Prompt
    model: str
    image: Media
    expected: Expectation

    @property
    def name(self) -> str:
        return f"{self.model}/{self.prompt.id}"


async def score(job: MeshOptions, progress: Progress | None = None) -> Sheet:
    """An image on which the front end or the VLM failed has no score, and is in `failures`."""
    only_records = await asyncio.to_thread(records.holds_records, job.path)
    has_stored = only_records or pack.is_pack(job.path)
    sheet = await asyncio.to_thread(read_sheet, job.path) if has_stored else Sheet()
    # A pack of someone else's results has records of other axes, perhaps, but no images.
    has_images = not sheet.rows or (pack.pack_folder(job.path) / "outputs").is_dir()
    measuring = job.reconstruct or (
        has_images and not only_records and "anatomy" not in sheet.basis
    )
    if job.prompts and has_stored:
        raise InputError(f"{job.path} brings its own prompts. Leave --prompts out.")
    if only_records and (measuring or job.judge or job.overlays):
        raise InputError(f"{job.path} holds records and no images. Give the pack's folder.")
    if job.overlays and not measuring:
        raise InputError("Stored records hold no bodies to draw. Add --reconstruct.")
    if not (measuring or job.judge):
        _check_columns(sheet, job)
        return _noting_unmeasured(sheet, job.path)
    with sole_run(job.db):
        dataset = await asyncio.to_thread(_load, job)
        sheet.samples |= {prompt.id: dict(prompt.columns) for prompt in dataset.prompts}
        _check_columns(sheet, job)
        distinct = len({prompt.digest for prompt in dataset.prompts})
        if distinct < len(dataset.prompts) and not (job.cluster or scene_column(sheet.samples)):
            sheet.notes.append(
                f"Only {distinct:,} of the prompts differ. For intervals that hold on other "
                "prompts too, name the column that groups them with --cluster."
            )
        await _Work(job, sheet, dataset, progress).do(measuring)
        await asyncio.to_thread(save_sheet, job.db, sheet)
    return sheet


class _Work:
    def __init__(
        self, job: MeshOptions, sheet: Sheet, dataset: Dataset, progress: Progress | None
    ) -> None:
        self._job, self._sheet, self._progress = job, sheet, progress
        self._prompts = dataset.prompts
        self._items = _items(dataset, job.as_reference)
        self._cache = Cache(job.db)
        for item in self._items:
            sheet.row(item.prompt.id, item.model)["image_digest"] = item.image.digest

    async def do(self, measuring: bool) -> None:
        if self._job.judge is None:
            await self._measure()
            return
        checks = self._checks()
        # Opened first, so that a wrong address is found before an hour of reconstruction.
        async with Runner(self._job.judge) as runner:
            vlm = await runner.asker()
            if measuring:
                await self._measure()
            try:
                await self._ask(vlm, self._job.judge.max_side, checks)
            finally:
                self._cache.save()

    async def _measure(self) -> None:
        job, sheet = self._job, self._sheet
        sheet.forget(_MESH_FIELDS)
        measurer = Measurer(self._cache, job.front_end, track=job.track, ray=job.ray)
        failures = Failures()

        async def step(item: _Item, subject: Subject) -> None:
            row = sheet.row(item.prompt.id, item.model)
            with failures.watching(item.image.digest):
                row.update(formulas.scored(await measurer.measure(subject), item.expected.intent))
            if job.overlays:
                caption = f"Anatomy {row['anatomy']:.2f}, Interaction {row['interaction']:.2f}"
                place = job.overlays, item.model, item.prompt.id
                await asyncio.to_thread(save_overlay, self._cache, subject, caption, *place)

        with closing(measurer):
            subjects = await asyncio.to_thread(self._subjects, measurer)
            steps = [(item.name, partial(step, item, subject)) for item, subject in subjects]
            await self._run(steps, measurer.concurrency)
        maker = f"the bodies in {job.bodies}" if job.bodies else f"bodies by {job.front_end.name}"
        basis = f"{formulas.PAPER}, Track {job.track}, on {maker}"
        sheet.basis |= dict.fromkeys(("anatomy", "interaction"), basis)
        if job.front_end.caution and not job.bodies:
            sheet.notes.append(job.front_end.caution)
        if not job.as_reference:
            sheet.notes += uncounted_note(self._prompts)
        if empty := sum(r.get("measurements", {}).get("recon_fail", 0) for r in sheet.records()):
            sheet.notes.append(f"No usable body was found in {empty:,} images; they score 0.")

    def _subjects(self, measurer: Measurer) -> list[tuple[_Item, Subject]]:
        folder, subjects = self._job.bodies, []
        for item in self._items:
            npz = None
            if folder:
                names = item.prompt.id, Path(item.image.path or item.prompt.id).stem
                files = [folder / item.model / f"{name}.npz" for name in names]
                if not (npz := next(filter(Path.is_file, files), None)):
                    self._sheet.failures.append(f"{item.name}: {files[0]} is missing.")
                    continue
            subjects.append((item, measurer.subject(item.image, item.expected.people, npz)))
        if not subjects:
            raise InputError(f"{folder} holds no bodies. Save them there as MODEL/PROMPT_ID.npz.")
        measurer.preload([subject for _, subject in subjects])
        return subjects

    def _checks(self) -> dict[str, list[questions.Check]]:
        """Each prompt's questions. Where some prompts have their own, the others get none."""
        home = pack.pack_folder(self._job.path)
        checks = {
            p.id: questions.read_checks(
                cell(p, ("questions",))[1] or pack.read_questions(home, p.id), p.id
            )
            for p in self._prompts
        }
        if any(checks.values()):
            return checks
        self._sheet.notes.append(
            "The prompts have no questions, so Instruction asks whether the image shows the prompt."
        )
        return {prompt.id: questions.whole_prompt(prompt) for prompt in self._prompts}

    async def _ask(
        self, vlm: Asker, max_side: int | None, checks: dict[str, list[questions.Check]]
    ) -> None:
        sheet, asker = self._sheet, questions.Answers(vlm, self._cache, max_side)
        sheet.forget(("count", "instruction", *records.CHECKLIST))

        async def count(item: _Item, ask: questions.Ask) -> None:
            seen = int(await asker.answer(ask))
            row = sheet.row(item.prompt.id, item.model)
            row.update(count=float(seen == item.expected.headcount), count_detected=seen)

        async def instruction(item: _Item, asks: list[questions.Ask]) -> None:
            answers = []
            for check, ask in zip(checks[item.prompt.id], asks, strict=True):
                yes = await asker.answer(ask)
                answers.append((check.subtype, yes if check.wants_yes else 1 - yes))
            sheet.row(item.prompt.id, item.model)["instruction"] = formulas.instruction(answers)

        steps: list[Step] = []
        every = []
        for item in self._items:
            if item.expected.headcount is not None:
                every.append(questions.ask_count(item.image))
                steps.append((f"{item.name} (Count)", partial(count, item, every[-1])))
            if asks := [
                questions.ask_check(item.image, c, item.prompt) for c in checks[item.prompt.id]
            ]:
                every += asks
                steps.append((f"{item.name} (Instruction)", partial(instruction, item, asks)))
        await asyncio.to_thread(asker.preload, every)
        await self._run(steps, vlm.concurrency)
        asked = (axis for axis in ("count", "instruction") if sheet.scores(axis))
        sheet.basis |= dict.fromkeys(asked, f"answers of {vlm.model}")

    async def _run(self, steps: Sequence[Step], concurrency: int) -> None:
        failures: list[str] = []

        async def take(step: Step) -> None:
            name, work = step
            try:
                await work()
            except (VerdictError, MediaError) as error:
                failures.append(f"{name}: {error}")
                if len(failures) == len(steps):
                    said = f"{failures[-1]}\n{getattr(error, 'reply', '')}".strip()
                    raise JudgeError(f"Every image failed. The last: {said}") from None

        await map_concurrently(take, steps, concurrency, self._progress)
        self._sheet.failures += sorted(failures)


def _load(job: MeshOptions) -> Dataset:
    with file_index(job.db) as files:
        if pack.is_pack(job.path):
            dataset = pack.load_pack(job.path, files, references=False)
        else:
            dataset = load_dataset(job.path, job.prompts, files=files)
    others = [f"{m}/{p}" for (p, m, _), output in dataset.outputs.items() if not image_of(output)]
    if others:
        problem = f"These are not one still image: {listed(others, 3)}."
        dataset = replace(dataset, problems=(*dataset.problems, problem))
    if dataset.problems:
        log.warning("Left out:\n  %s", listed(dataset.problems, 50, "\n  "))
    if len(others) == len(dataset.outputs):
        raise InputError(f"{job.path} holds no image to score. Mesh scores are for still images.")
    return dataset


def _items(dataset: Dataset, as_reference: bool) -> list[_Item]:
    items = []
    for prompt in dataset.prompts:
        expected = expectation(prompt, as_reference=as_reference)
        for model in dataset.models:
            if (output := dataset.outputs.get((prompt.id, model, ""))) and (
                image := image_of(output)
            ):
                items.append(_Item(prompt, model, image, expected))
    return items


def _check_columns(sheet: Sheet, job: MeshOptions) -> None:
    for name in filter(None, (job.by, job.cluster)):
        column_values(sheet.samples, name)


def _noting_unmeasured(sheet: Sheet, path: Path) -> Sheet:
    """Two front ends never share a column, so a model that the pack has not measured stays out."""
    if not sheet.rows:
        raise InputError(f"{path} holds no record that succeeded. Give the pack's folder.")
    measured = {model for _, model, _ in sheet.scores("anatomy")}
    folders = pack.model_folders(pack.pack_folder(path) / "outputs") if pack.is_pack(path) else []
    if new := [folder.name for folder in folders if folder.name not in measured]:
        sheet.notes.append(
            f"Images but no stored mesh records: {listed(new)}. --reconstruct measures every "
            "model with one front end."
        )
    return sheet
