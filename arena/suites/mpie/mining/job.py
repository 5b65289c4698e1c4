"""From videos to a pack: its pictures, its manifest and a sheet to review for each video."""

import asyncio
import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from arena.core import video
from arena.core.errors import InputError, JudgeError, VerdictError, listed
from arena.core.media import Media
from arena.core.options import public
from arena.core.pixels import media_from_pixels
from arena.core.plain import Result
from arena.core.tasks import map_concurrently, wait_for
from arena.core.writing import check_replaceable, drafting, replacing
from arena.judges.backends.process.worker import Worker
from arena.judges.runner import Asker, Runner
from arena.judges.vlm.chat import Reply
from arena.suites.command import TextTable
from arena.suites.mpie.front_ends import FOOTAGE
from arena.suites.mpie.mining.frames import scan
from arena.suites.mpie.mining.review import Mined, save_review
from arena.suites.mpie.mining.targets import ContactShot, survey
from arena.suites.mpie.options import PackOptions
from arena.suites.mpie.questions import spoken

log = logging.getLogger(__name__)

_CATEGORY = "mined"
_INSTRUCTION = "Show {0} and {1} together in one photograph, in physical contact."
_QUESTION = (
    "Describe in one sentence what the two people in this picture are doing together, and how "
    "they touch. Do not describe their looks."
)


@dataclass
class Mining(Result):
    """What was written. `notes` names videos without a sample; `failures`, undescribed samples."""

    videos: int
    samples: int = 0
    sheets: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def fault(self) -> str | None:
        if not self.failures:
            return None
        causes = listed(self.failures, 10, "\n  ")
        return f"The VLM did not describe these, so they keep the plain instruction:\n  {causes}"

    def printout(self) -> list[str | TextTable]:
        lines: list[str | TextTable] = [
            f"{self.samples:,} sample(s) from {self.videos:,} video(s).",
            f"Review: {listed(self.sheets, 3)}",
        ]
        if self.samples:
            lines.append("Put each model's images in the pack, at outputs/MODEL/SAMPLE_ID.png.")
        return lines


@public(PackOptions, "videos", "out")
def mine(options: PackOptions) -> Mining:
    """Make an MPIE pack from the moments in which two people touch."""
    _check(options.videos, options.out)
    return wait_for(_mine(options))


async def _mine(options: PackOptions) -> Mining:
    videos, out, judge = options.videos, options.out, options.judge
    mining, rows = Mining(len(videos)), []
    async with AsyncExitStack() as stack:
        vlm = None
        if judge.judges:
            runner = await stack.enter_async_context(Runner(judge))
            vlm = await runner.asker()
        look = stack.enter_context(closing(Worker(FOOTAGE.program))).ask
        for scene, path in _scenes(videos).items():
            footage = await asyncio.to_thread(survey, scan(_played(path), look))
            mined = await asyncio.to_thread(_save_pictures, path, scene, footage.targets(), out)
            title = path.name
            if not mined:
                title = f"{path.name} gives no sample: {footage.why_empty()}."
                mining.notes.append(title)
            elif vlm:
                describe = partial(
                    _describe, vlm=vlm, max_side=judge.max_side, out=out, failures=mining.failures
                )
                await map_concurrently(describe, mined, vlm.concurrency)
            sheet = out / "review" / f"{scene}.png"
            await asyncio.to_thread(save_review, sheet, title, path, footage, mined)
            mining.sheets.append(str(sheet))
            rows += [row for _, row in mined]
            if options.progress:
                options.progress(len(mining.sheets), len(videos))
    if rows:  # Last, so that an interrupted run leaves no pack.
        (out / "outputs").mkdir(exist_ok=True)
        with drafting(out / "manifest.jsonl") as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in rows))
    mining.samples = len(rows)
    return mining


def _check(videos: Sequence[Path], out: Path) -> None:
    if (out / "manifest.jsonl").exists():
        raise InputError(f"{out} holds a pack already. Name another folder with --out.")
    for path in videos:
        next(iter(video.play(path)), None)
    for scene in _scenes(videos):
        check_replaceable(out / f"review/{scene}.png", *out.glob(f"images/{_CATEGORY}/{scene}/*"))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be made: {error.strerror}. Name another --out.") from None


def _scenes(videos: Sequence[Path]) -> dict[str, Path]:
    """A video is a scene: its samples share people and a place, so intervals keep them together."""
    scenes: dict[str, Path] = {}
    for number, path in enumerate(videos, 1):
        if any(path.samefile(other) for other in scenes.values()):
            raise InputError(f"{path} is named twice. Name it once.")
        name = re.sub(r"[\W_]+", "-", path.stem.lower())[:60].strip("-") or "video"
        while name in scenes:
            name = f"{name}-{number}"
        scenes[name] = path
    return scenes


def _played(path: Path) -> Iterator[tuple[float, Image.Image]]:
    told = 0.0
    for seconds, image in video.play(path):
        if seconds >= told:
            log.info("%s: read to %.0f s.", path.name, seconds)
            told += 10
        yield seconds, image


def _save_pictures(
    path: Path, scene: str, targets: Sequence[ContactShot], out: Path
) -> list[Mined]:
    """A second pass over the video cuts out the portraits and the targets."""
    home = f"images/{_CATEGORY}/{scene}"
    names: dict[int, str] = {}
    wanted: dict[float, dict[str, tuple[int, int, int, int] | None]] = {}
    mined = []
    for number, target in enumerate(targets, 1):
        people, files = [], []
        for portrait in target.portraits:
            people.append(names.setdefault(portrait.person.track, f"R{len(names) + 1}"))
            files.append(f"{home}/{people[-1]}_portrait.jpg")
            wanted.setdefault(portrait.seconds, {})[files[-1]] = portrait.box
        row: dict[str, Any] = {
            "sample_id": f"{_CATEGORY}__{scene}__T{number}",
            "cat": _CATEGORY,
            "anchor": scene,
            "target": f"T{number}",
            "prompt": _INSTRUCTION.format(*people),
            "ref_relpaths": files,
            "gt_relpath": f"{home}/GT_T{number}.jpg",
            "contact_intent": "required",
            "video": path.name,
            "seconds": round(target.seconds, 3),
            "density": round(target.density, 3),
        }
        wanted.setdefault(target.seconds, {})[row["gt_relpath"]] = None
        mined.append((target, row))
    for seconds, image in video.play(path) if wanted else ():
        for name, box in wanted.pop(seconds, {}).items():
            left, top, right, bottom = np.clip(box or (0, 0, *image.size), 0, image.size * 2)
            with replacing(out / name) as draft:
                image.crop((left, top, right, bottom)).save(draft, quality=95)
        if not wanted:
            break
    return mined


async def _describe(
    sample: Mined, vlm: Asker, max_side: int | None, out: Path, failures: list[str]
) -> None:
    """Add the VLM's sentence to the instruction. A failure must not cost the hours of scanning."""
    target, row = sample
    picture = await asyncio.to_thread(_around_pair, out / row["gt_relpath"], target)
    try:
        sentence = await vlm.ask(
            (picture, _QUESTION), _sentence, max_tokens=96, max_side=max_side or 1024
        )
    except JudgeError as error:
        failures.append(f"{row['sample_id']}: {error}")
    else:
        row.update(prompt=f"{row['prompt']} {sentence}", written_by=vlm.model)


def _around_pair(path: Path, target: ContactShot) -> Media:
    """The two alone, so that the VLM does not describe a bystander."""
    boxes = np.array([person.box for person in target.pair])
    with Image.open(path) as image:
        return media_from_pixels(image.crop((*boxes.min(0)[:2], *boxes.max(0)[2:])), str(path))


def _sentence(reply: Reply) -> str:
    text = " ".join(spoken(reply.text).split())
    first, ended, _ = text.partition(". ")
    if not first or (reply.truncated and not ended):
        raise VerdictError("The reply holds no whole sentence.", reply.text)
    if re.match(r"(?i)\W*(sorry|i\b|i['\u2019]m|as an ai|unable|there (is|are) no )", first):
        raise VerdictError(f"The VLM gave no description: {first[:80]!r}", reply.text)
    return first.rstrip(".") + "."
