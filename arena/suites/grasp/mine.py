"""`arena mine grasp`: from gaze tracks to a benchmark folder and training files."""

import json
import math
import os
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from arena.core.errors import InputError, listed
from arena.core.media import VIDEO_SUFFIXES
from arena.core.options import public
from arena.core.video import as_h264, play
from arena.core.writing import check_replaceable, replacing
from arena.inputs.tables import read_table
from arena.suites.command import TextTable
from arena.suites.grasp.events import detect
from arena.suites.grasp.options import QuestionOptions
from arena.suites.grasp.questions import LETTERS, Clip, Draft, deal_letters, draft_clips, statement
from arena.suites.grasp.tracks import (
    BEAT,
    BOX,
    GAZE,
    GESTURES,
    Event,
    Tracks,
    read_gestures,
    read_tracks,
)

_EVENTS_FILE = "events.jsonl"
_TRAINING_FILES = ("data_sft.jsonl", "data_rl.jsonl")
_SPARE_FRAMES = 3  # A clip ends on a whole second, which may lie after the last frame.
_LONGER_SIDE = 640
_COLOURS = ("#e6194b", "#3cb44b", "#4363d8", "#f58231", "#911eb4", "#008080", "#9a6324")
_REQUEST = (
    "Describe who looks where in <gaze> tags and who gestures in <gesture> tags, all inside "
    "<think> tags. Then give the right letter in <answer> tags."
)


@dataclass(frozen=True)
class MinedQuestions:
    """`events` are the gaze events. `categories` counts the questions of each."""

    events: tuple[Event, ...]
    categories: dict[str, int]
    notes: tuple[str, ...]
    out: Path
    fault = None

    @property
    def questions(self) -> int:
        return sum(self.categories.values())

    def to_dict(self) -> dict[str, Any]:
        return {
            "questions": self.questions,
            "events": list(map(_record, self.events)),
            "categories": self.categories,
            "notes": list(self.notes),
        }

    def printout(self) -> list[str | TextTable]:
        events = Counter(sorted(event.type for event in self.events))
        blocks: list[str | TextTable] = []
        for title, counts in (("Gaze event", events), ("Questions", self.categories)):
            if rows := [[name, f"{count:,}"] for name, count in counts.items()]:
                blocks.append(TextTable([title, "Count"], rows))
        return [*blocks, f"Wrote {self.questions:,} questions to {self.out}."]


@public(QuestionOptions, "tracks", "out")
def mine(options: QuestionOptions) -> MinedQuestions:
    """Write questions about gaze tracks. `out` changes only once everything has been made."""
    path, out, videos = options.tracks, options.out, options.videos
    _check_out(out)
    with options.reading.shared() as reading:
        every = read_tracks(read_table(path, reading, "tracks"))
        given = []
        if options.gestures:
            given = read_gestures(read_table(options.gestures, reading, "tracks"), every)
    footage = {tracks.video: _footage(tracks.video, videos or path.parent) for tracks in every}
    lacking = [video for video, file in footage.items() if file is None]
    if videos and lacking:
        raise InputError(f"{videos} lacks the videos {listed(lacking, 5)}. Add them.")
    rng = random.Random(options.seed)
    events: list[Event] = []
    asked: list[tuple[str, Draft]] = []
    barren = []
    with _drafting(out) as folder:
        for number, tracks in enumerate(every):
            found = detect(tracks)
            events += found
            own = [gesture for gesture in given if gesture.video == tracks.video]
            if not (clips := draft_clips(tracks, found + own, rng)):
                barren.append(tracks.video)
            stem = re.sub(r"[^\w-]", "_", PureWindowsPath(tracks.video).stem)[:80]
            for clip, frames in _film(tracks, clips, footage[tracks.video]):
                name = f"{number}-{stem}-{clip.start}s"
                film = as_h264(frames, 1 / BEAT, frames[0].size, {"preset": "veryfast"})
                (folder / f"video/{name}.mp4").write_bytes(film)
                asked += [(name, draft) for draft in clip.drafts]
            if options.progress:
                options.progress(number + 1, len(every))
        _write_questions(asked, folder, rng)
        _write_lines(folder / _EVENTS_FILE, map(_record, events + given))
    notes = []
    if barren:
        notes.append(
            f"No question was written on {listed(barren, 5)}. Each needs an event, and three "
            "options that are surely wrong. Check the video's name, and that time is in seconds."
        )
    if drawn := [video for video in lacking if video not in barren]:
        notes.append(
            f"No video file was found for {listed(drawn, 5)}, so those clips are diagrams of the "
            "tracks. To ask about the footage, give --videos FOLDER."
        )
    categories = Counter(sorted(draft.category for _, draft in asked))
    return MinedQuestions(tuple(events), dict(categories), tuple(notes), out)


def _check_out(out: Path) -> None:
    taken = [name for name in ("json", "video", *_TRAINING_FILES) if (out / name).exists()]
    if taken and not (out / _EVENTS_FILE).exists():
        raise InputError(f"{out} already holds {listed(taken)}. Name a new folder with --out.")
    check_replaceable(*_mined_before(out), *(out / n for n in (_EVENTS_FILE, *_TRAINING_FILES)))


def _mined_before(out: Path) -> list[Path]:
    return [*out.glob("json/[0-9]*-*s-*.json"), *out.glob("video/[0-9]*-*s.mp4")]


@contextmanager
def _drafting(out: Path) -> Iterator[Path]:
    """A folder to write in. Its files then replace those that were mined into `out` before."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=out, prefix=".") as name:
            folder = Path(name)
            for part in ("json", "video"):
                (folder / part).mkdir()
            yield folder
            _check_out(out)
            for old in _mined_before(out):
                old.unlink()
            for file in sorted(folder.rglob("*.*")):
                with replacing(out / file.relative_to(folder)) as draft:
                    file.replace(draft)
    except OSError as error:
        raise InputError(
            f"{out} cannot be written: {error.strerror}. Name another folder."
        ) from None


def _footage(video: str, folder: Path) -> Path | None:
    names = video, PureWindowsPath(video).name
    suffixes = "", *sorted(VIDEO_SUFFIXES), ".avi", ".gif"
    places = (folder / f"{name}{suffix}" for name in names for suffix in suffixes)
    return next(filter(os.path.isfile, places), None)


def _film(
    tracks: Tracks, clips: Sequence[Clip], file: Path | None
) -> Iterator[tuple[Clip, list[Image.Image]]]:
    """Each clip's frames. The footage is decoded once, though clips overlap."""
    beats = [range(round(clip.start / BEAT), round(clip.end / BEAT) + 1) for clip in clips]
    wanted = sorted(set().union(*beats))
    shots = (frame for _, frame in play(file, [b * BEAT for b in wanted])) if file else repeat(None)
    drawn = ((b, _labelled(shot, tracks, b * BEAT)) for b, shot in zip(wanted, shots, strict=False))
    held: dict[int, Image.Image] = {}
    for clip, own in zip(clips, beats, strict=True):
        held = {beat: frame for beat, frame in held.items() if beat in own}
        held.update(islice(drawn, len(own) - len(held)))
        if len(held) < max(2, len(own) - _SPARE_FRAMES):
            raise InputError(
                f"{file} ends before {clip.end} s, but its tracks go on. Check that time is in "
                "seconds, and that this is the video they were made from."
            )
        yield clip, list(held.values())


def _labelled(shot: Image.Image | None, tracks: Tracks, second: float) -> Image.Image:
    """With the clock and the numbers that questions refer to. Only a diagram shows the gaze."""
    frame = shot or Image.new("RGB", (_LONGER_SIDE, _LONGER_SIDE * 9 // 16), "white")
    scale = _LONGER_SIDE / max(frame.size)
    # H.264 needs even sides.
    width, height = (2 * math.ceil(side * scale / 2) for side in frame.size)
    frame = frame.convert("RGB").resize((width, height))
    draw, font = ImageDraw.Draw(frame), ImageFont.load_default(16)
    rows = tracks.between(second, second)
    places = (rows[BOX + GAZE] * ([width, height] * 3)).to_numpy().tolist()
    for person, (x0, y0, x1, y1, *gaze) in zip(rows["person"], places, strict=True):
        colour = _COLOURS[person % len(_COLOURS)]
        draw.rectangle((x0, y0, x1, y1), outline=colour, width=2)
        corner = min(max(x0, 0), width - 80), max(y0 - 20, 0)
        draw.text(corner, f"Person {person}", "white", font, stroke_width=2, stroke_fill=colour)
        if shot is None and not math.isnan(gaze[0]):
            draw.line(((x0 + x1) / 2, (y0 + y1) / 2, *gaze), colour, 2)
            draw.circle(gaze, 4, colour)
    draw.text(
        (6, height - 24), f"{second:.1f} s", "white", font, stroke_width=2, stroke_fill="black"
    )
    return frame


def _write_questions(asked: list[tuple[str, Draft]], folder: Path, rng: random.Random) -> None:
    """The benchmark's files, and the same questions for supervised training and for GRPO."""
    # In order of category, so that the letters are even within each one too.
    asked = sorted(asked, key=lambda each: each[1].category)
    lines: tuple[list[object], ...] = [], []
    numbers: Counter[str] = Counter()
    for (clip, draft), letter in zip(asked, deal_letters(len(asked), rng), strict=True):
        texts = list(draft.wrong)
        texts.insert(LETTERS.index(letter), draft.right)
        options = [f"{key}) {text}" for key, text in zip(LETTERS, texts, strict=True)]
        events = [{"source": _channel(event), **_record(event)} for event in draft.events]
        truth = {"category": draft.category, "gt_events": events}
        qa = {"question": draft.text, "options": options, "answer": letter, **truth}
        numbers[clip] += 1
        record = json.dumps({"clip_file": f"{clip}.mp4", "qa": qa}, indent=1)
        (folder / f"json/{clip}-{numbers[clip]}.json").write_text(record, encoding="utf-8")
        for own, target in zip(lines, (_trace(draft.events, letter), letter), strict=True):
            own.append(
                [
                    {"type": "video", "path": f"video/{clip}.mp4", "fps": 1 / BEAT},
                    {"type": "text", "content": "\n".join([draft.text, *options, _REQUEST])},
                    {"type": "text", "content": target, "output": True},
                    {"type": "meta", "question_text": draft.text, **truth},
                ]
            )
    for name, own in zip(_TRAINING_FILES, lines, strict=True):
        _write_lines(folder / name, own)


def _trace(events: Iterable[Event], letter: str) -> str:
    """A reply that earns the whole reward."""
    evidence = " ".join(
        f"<{_channel(e)}>At {e.start:.1f} s, {statement(e.type, e.persons)}.</{_channel(e)}>"
        for e in events
    )
    return f"<think>{evidence}</think><answer>{letter}</answer>"


def _channel(event: Event) -> str:
    return "gesture" if event.type in GESTURES else "gaze"


def _record(event: Event) -> dict[str, Any]:
    record = event._asdict() | {"persons": list(event.persons)}
    del record["clear"]
    return record


def _write_lines(path: Path, values: Iterable[object]) -> None:
    path.write_text("".join(json.dumps(value) + "\n" for value in values), encoding="utf-8")
