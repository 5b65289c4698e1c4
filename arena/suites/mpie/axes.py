"""The work behind each axis: bodies, faces, a scorer and a VLM's answers, written into a sheet."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from arena.core.content import Output, Prompt
from arena.core.errors import InputError, JudgeError, MediaError, VerdictError
from arena.core.media import Media
from arena.core.tasks import map_concurrently
from arena.judges.meter import Failures
from arena.judges.referee import Referee
from arena.judges.runner import Asker, Runner
from arena.judges.spec import JudgeSpec
from arena.suites.mpie import formulas, pack, questions
from arena.suites.mpie.cache import Cache
from arena.suites.mpie.expectations import Expectation, cell
from arena.suites.mpie.front_ends import OPEN, UNRANKED, FrontEnd
from arena.suites.mpie.identity import FaceModel, identity
from arena.suites.mpie.measurer import Measurer, Subject
from arena.suites.mpie.options import MeshOptions
from arena.suites.mpie.overlay import save_overlay
from arena.suites.mpie.records import CHECKLIST, MESH_AXES
from arena.suites.mpie.sheet import ImageKey, Sheet

Step = tuple[str, Callable[[], Awaitable[None]]]


class Item(NamedTuple):
    """One image to score."""

    key: ImageKey
    prompt: Prompt
    image: Media
    expected: Expectation


class Likenesses(NamedTuple):
    """Whom a prompt's image should show: portraits by name, and perhaps the real photograph."""

    portraits: Mapping[str, Media]
    target: Media | None = None


class Axes:
    """Each method replaces its axes for every image. One that fails is named in the sheet."""

    def __init__(
        self, sheet: Sheet, items: Sequence[Item], cache: Cache, options: MeshOptions
    ) -> None:
        self._sheet, self._items, self._cache, self._options = sheet, items, cache, options

    async def fill(
        self,
        vlm: JudgeSpec | None,
        scorer: JudgeSpec | None,
        faces: FaceModel | None,
        likenesses: Mapping[str, Likenesses],
        front_end: FrontEnd | None,
    ) -> None:
        """The axes that these give. A wrong judge is found before an hour of reconstruction."""
        options = self._options
        async with AsyncExitStack() as stack:
            if vlm:
                checks = self._checks(pack.pack_folder(options.path))
                runner = await stack.enter_async_context(Runner(vlm))
                asker = await runner.asker()
            if scorer:
                runner = await stack.enter_async_context(Runner(scorer, db=options.db))
                await self._quality(await runner.referee("image"))
            if faces:
                await self._identity(faces, likenesses)
            if front_end:
                await self._bodies(front_end)
            if vlm:
                await self._answers(asker, vlm.max_side, checks)

    async def _bodies(self, front_end: FrontEnd) -> None:
        """Anatomy and Interaction, from the front end or from the files of `--bodies`.

        The open front end gives only the measurements.
        """
        sheet, failures = self._sheet, Failures()
        given, overlays = self._options.bodies, self._options.overlays
        track, ranks = self._options.track or "A", bool(given) or front_end is not OPEN
        measurer = Measurer(self._cache, front_end, track=track, ray=self._options.judge.ray)
        sheet.forget(*MESH_AXES, "contact_intent", "penalties", "measurements")

        async def step(item: Item, subject: Subject) -> None:
            row = sheet.row(item.key)
            with failures.watching(item.image.digest):
                found = await measurer.measure(subject)
            caption = ""
            if ranks:
                row.update(formulas.scored(found, item.expected.intent))
                caption = f"Anatomy {row['anatomy']:.2f}, Interaction {row['interaction']:.2f}"
            else:
                row.update(contact_intent=item.expected.intent, measurements=asdict(found))
            if overlays:
                await asyncio.to_thread(
                    save_overlay, self._cache, subject, caption, overlays, item.key
                )

        with closing(measurer):
            subjects = await asyncio.to_thread(self._subjects, measurer, given)
            steps = [(str(item.key), partial(step, item, subject)) for item, subject in subjects]
            await self._take(steps, measurer.concurrency)
        if ranks:
            maker = f"the bodies in {given}" if given else f"bodies by {front_end.name}"
            sheet.basis |= dict.fromkeys(MESH_AXES, f"{formulas.PAPER}, Track {track}, on {maker}")
        else:
            sheet.notes.append(f"{UNRANKED} --json has each image's measurements.")
        measured = (row.get("measurements", {}) for row in sheet.rows.values())
        if empty := sum(each.get("recon_fail", 0) for each in measured):
            cost = "; they score 0" if ranks else ""
            sheet.notes.append(f"No usable body was found in {empty:,} images{cost}.")

    async def _identity(self, model: FaceModel, likenesses: Mapping[str, Likenesses]) -> None:
        self._sheet.forget("identity", "identity_by_portrait")
        faces, faceless = partial(model.faces, stored=self._cache), set()

        def step(item: Item) -> None:
            portraits, target = likenesses[item.key.prompt]
            found = {name: faces(portrait) for name, portrait in portraits.items()}
            score, each = identity(found, faces(item.image), faces(target) if target else None)
            if score is None:
                faceless.add(item.key.prompt)
            else:
                self._sheet.row(item.key).update(identity=score, identity_by_portrait=each)

        steps = [
            (f"{item.key} (Identity)", partial(asyncio.to_thread, step, item))
            for item in self._items
        ]
        await self._take(steps, 1)
        if self._sheet.scores("identity"):
            self._sheet.basis["identity"] = f"face similarity by {model.name}"
        if faceless:
            self._sheet.notes.append(
                f"{len(faceless):,} prompts have no Identity, since no portrait of theirs shows "
                "a face that counts."
            )

    async def _quality(self, referee: Referee) -> None:
        if not referee.judge.pointwise:
            raise InputError(
                f"{referee.judge.name} gives no score to one image, which Quality needs. "
                "Name a clip:, trained or python: scorer."
            )
        self._sheet.forget("quality")

        async def step(item: Item) -> None:
            # The scorer is asked about the instruction alone, as the paper asks HPSv2.
            prompt = Prompt((pack.instruction_of(item.prompt.text),), item.prompt.id)
            (verdict,) = await referee.verdicts(prompt, Output((item.image,), item.key.model))
            self._sheet.row(item.key)["quality"] = verdict.log_odds

        steps = [(f"{item.key} (Quality)", partial(step, item)) for item in self._items]
        await self._take(steps, referee.judge.concurrency)
        self._sheet.basis["quality"] = (
            f"scores of {referee.judge.name}. Only HPSv2's compare with the paper"
        )

    def _checks(self, home: Path) -> dict[str, list[questions.Check]]:
        """Each prompt's questions. Where some prompts have their own, the others get none."""
        prompts = {item.prompt.id: item.prompt for item in self._items}
        checks = {
            id_: questions.read_checks(
                cell(prompt, ("questions",))[1] or pack.read_questions(home, id_), id_
            )
            for id_, prompt in prompts.items()
        }
        if any(checks.values()):
            return checks
        self._sheet.notes.append(
            "The prompts have no questions, so Instruction asks whether the image shows the prompt."
        )
        return {id_: questions.whole_prompt(prompt) for id_, prompt in prompts.items()}

    async def _answers(
        self, vlm: Asker, max_side: int | None, checks: Mapping[str, list[questions.Check]]
    ) -> None:
        """Count and Instruction."""
        sheet, answers = self._sheet, questions.KeptAnswers(vlm, self._cache, max_side)
        sheet.forget("count", "instruction", *CHECKLIST)

        async def count(item: Item, ask: questions.Ask) -> None:
            seen = int(await answers.answer(ask))
            right = float(seen == item.expected.headcount)
            sheet.row(item.key).update(count=right, count_detected=seen)

        async def instruction(item: Item, asks: list[questions.Ask]) -> None:
            said = []
            for check, ask in zip(checks[item.prompt.id], asks, strict=True):
                yes = await answers.answer(ask)
                said.append((check.subtype, yes if check.wants_yes else 1 - yes))
            sheet.row(item.key)["instruction"] = formulas.instruction(said)

        steps: list[Step] = []
        every = []
        for item in self._items:
            if item.expected.headcount is not None:
                every.append(questions.ask_count(item.image))
                steps.append((f"{item.key} (Count)", partial(count, item, every[-1])))
            own = checks[item.prompt.id]
            if asks := [questions.ask_check(item.image, check, item.prompt) for check in own]:
                every += asks
                steps.append((f"{item.key} (Instruction)", partial(instruction, item, asks)))
        await asyncio.to_thread(answers.preload, every)
        await self._take(steps, vlm.concurrency)
        asked = (axis for axis in ("count", "instruction") if sheet.scores(axis))
        sheet.basis |= dict.fromkeys(asked, f"answers of {vlm.model}")

    def _subjects(self, measurer: Measurer, folder: Path | None) -> list[tuple[Item, Subject]]:
        subjects = []
        for item in self._items:
            npz = None
            if folder:
                own = Path(item.image.path or "").with_suffix(".npz")
                files = [folder / f"{item.key}.npz"]
                if own.is_relative_to(folder.absolute()):
                    files.append(own)
                elif not item.key.sample:
                    files.append(folder / item.key.model / own.name)
                if not (npz := next(filter(Path.is_file, files), None)):
                    self._sheet.failures.append(f"{item.key}: {files[0]} is missing.")
                    continue
            subjects.append((item, measurer.subject(item.image, item.expected.people, npz)))
        if not subjects:
            raise InputError(f"{folder} holds no bodies. Save them there as MODEL/PROMPT_ID.npz.")
        measurer.preload([subject for _, subject in subjects])
        return subjects

    async def _take(self, steps: Sequence[Step], concurrency: int) -> None:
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

        await map_concurrently(take, steps, concurrency, self._options.progress)
        self._sheet.failures += sorted(failures)
