"""GRASP's ID-corruption test: a model that ties IDs to the people on screen should get worse.

The people in the question and its options are relabelled; the video and the right letter stay.
"""

import asyncio
import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from arena.agreement.estimates import mean_estimate
from arena.core.content import Part, Prompt
from arena.core.errors import InputError, MediaError, VerdictError
from arena.core.media import Media
from arena.core.options import public
from arena.core.pixels import media_from_frames
from arena.core.plain import Result
from arena.core.tasks import map_concurrently, wait_for
from arena.core.video import duration, play
from arena.judges.runner import Asker, Runner
from arena.judges.vlm.rubric import load_rubric
from arena.suites.command import TextTable
from arena.suites.grasp import files as grasp
from arena.suites.grasp.judge import PERSON, people
from arena.suites.grasp.options import ProbeOptions

# What each protocol adds to a question, and how many tokens the reply may take.
_REQUESTS = {
    "direct": ("Reply with the letter of the right option and nothing else.", 16),
    "reasoned": (
        "First note who looks at whom in <gaze> tags and who gestures to whom in <gesture> tags. "
        "Then give the letter of the right option in <answer> tags.",
        2048,
    ),
}
_LEFT_OUT = {
    "not_multiple_choice": "not multiple choice",
    "no_person_id": "without a person ID",
    "no_video": "without a video",
}
_OPTION = re.compile(r"^\(?([A-Z])[).:]\s", re.MULTILINE)
# A bare "A" before a word is the article.
_LETTER = re.compile(
    r"\W*(?i:(?:the )?(?:\w+ )?(?:answer|option)(?: is)?\W*)?([A-Z])(?:[).:*\n]|$)"
)


@dataclass(frozen=True)
class ProbeAnswer:
    """`letter` is None if the reply names no option, or if the call failed with `error`."""

    reply: str
    letter: str | None
    error: str | None = None


@dataclass(frozen=True)
class Trial:
    """One question, asked as written and with `relabelling` (old ID to new) applied."""

    id: str
    video: str
    right: str
    relabelling: dict[int, int]
    original: ProbeAnswer
    relabelled: ProbeAnswer


@dataclass(frozen=True)
class Probe(Result):
    """Accuracies and their drop, from 0 to 1, over the `pairs` with two readable answers.

    `low` and `high` bound the drop at 95%. All five figures are NaN without a pair.
    """

    model: str
    pairs: int
    original: float
    relabelled: float
    drop: float
    low: float
    high: float
    unreadable: dict[str, int]
    failed: int
    left_out: dict[str, int]
    calls: int
    settings: dict[str, Any]
    trials: tuple[Trial, ...]

    @property
    def notes(self) -> list[str]:
        notes = []
        if left := [f"{count:,} {_LEFT_OUT[why]}" for why, count in self.left_out.items() if count]:
            notes.append(f"Questions left out: {', '.join(left)}.")
        errors = (a.error for trial in self.trials for a in (trial.original, trial.relabelled))
        if error := next(filter(None, errors), None):
            notes.append(f"The first failure: {error}")
        if self.pairs and self.low <= 0:
            notes.append("This is no evidence that the model ties IDs to the people on screen.")
        return notes

    @property
    def fault(self) -> str | None:
        if self.failed:
            return f"{self.failed:,} calls failed."
        if not self.pairs:
            return "No question has two readable answers. --json shows the replies."
        return None

    def printout(self) -> list[str | TextTable]:
        counts = (
            f"{self.model}: {self.pairs:,} of {len(self.trials):,} questions count, "
            f"{self.calls:,} calls, {self.failed:,} failed."
        )
        if not self.pairs:
            return [counts]
        rows = [
            ["Original", f"{self.original:.1%}", f"{self.unreadable['original']:,}"],
            ["Relabelled", f"{self.relabelled:.1%}", f"{self.unreadable['relabelled']:,}"],
        ]
        drop, low, high = 100 * self.drop, 100 * self.low, 100 * self.high
        return [
            TextTable(["Questions", "Accuracy", "Unreadable"], rows),
            f"Drop: {drop:.1f} points (95% interval {low:.1f} to {high:.1f}).",
            counts,
        ]


@public(ProbeOptions, "questions")
def probe(options: ProbeOptions) -> Probe:
    """Ask a VLM each question twice: as written, and with its people relabelled."""
    spec, video = options.judge, load_rubric("video")
    settings = {
        "protocol": spec.protocol or "direct",
        "frames": spec.frames or video.frames,
        "max_side": spec.max_side or video.max_side,
        "temperature": spec.temperature or 0.0,
        "seed": options.seed,
    }
    prompts, left_out = _prompts(options.questions, options.limit, options.seed)

    async def ask() -> Probe:
        async with Runner(spec) as runner:
            asker = await runner.asker()
            trial = partial(_trial, asker, settings=settings)
            trials = await map_concurrently(trial, prompts, asker.concurrency, options.progress)
        return _summary(asker.model, trials, left_out, settings)

    return wait_for(ask())


def relabel(text: str, rng: random.Random) -> tuple[str, dict[int, int]]:
    """Permute the IDs in the text at random, so that every one of them changes."""
    ids = sorted(people(text))
    if len(ids) == 1:
        ids.append(1 if ids[0] == 0 else ids[0] - 1)  # IDs count from 0, so this one exists.
    rng.shuffle(ids)
    new = {old: ids[place - 1] for place, old in enumerate(ids)}
    return PERSON.sub(lambda found: f"{found[1]}{new[int(found[2])]}", text), new


def read_letter(reply: str, options: Sequence[str]) -> str | None:
    """The option that a reply chooses, in its answer tag or its first words."""
    conclusion = reply.rpartition("</think>")[2]
    found = _LETTER.match((grasp.first_answer(conclusion) or conclusion).strip())
    return found[1] if found and found[1] in options else None


def drop_interval(changes: Sequence[int], videos: Sequence[str]) -> tuple[float, float]:
    """95% bounds on the mean of paired changes, each 1, 0 or -1, clustered by video."""
    found = mean_estimate([(change + 1) / 2 for change in changes], videos)
    return (2 * found.low - 1, 2 * found.high - 1) if found else (math.nan, math.nan)


def _prompts(path: Path, limit: int | None, seed: int) -> tuple[list[Prompt], dict[str, int]]:
    questions = grasp.read_questions(path)
    choices = [q for q in questions if q.columns["answer"] in _OPTION.findall(q.text)]
    named = [question for question in choices if people(question.text)]
    drawn = random.Random(seed).sample(named, limit) if limit and limit < len(named) else named
    prompts = [prompt for prompt in grasp.to_prompts(drawn) if prompt.media]
    left_out = {
        "not_multiple_choice": len(questions) - len(choices),
        "no_person_id": len(choices) - len(named),
        "no_video": len(drawn) - len(prompts),
    }
    if not prompts:
        raise InputError(
            f"{path} has no multiple-choice question with a person ID (such as Person 2) and a "
            "readable video. Keep the folder video/ beside json/."
        )
    return prompts, left_out


async def _trial(asker: Asker, prompt: Prompt, settings: dict[str, Any]) -> Trial:
    text, new = relabel(prompt.text, random.Random(f"{settings['seed']} {prompt.id}"))
    try:
        clip = await asyncio.to_thread(
            _named_part, prompt, settings["frames"], settings["max_side"]
        )
    except MediaError as error:
        original = relabelled = ProbeAnswer("", None, str(error))
    else:
        original = await _ask(asker, replace(prompt, parts=(clip, prompt.text)), settings)
        relabelled = await _ask(asker, replace(prompt, parts=(clip, text)), settings)
    video = prompt.media[0].digest
    return Trial(prompt.id, video, prompt.columns["answer"], new, original, relabelled)


def _named_part(prompt: Prompt, frames: int, max_side: int) -> Media:
    """The video, or as many frames as are shown of the part that a training line names."""
    whole = prompt.media[0]
    start, end = prompt.columns.get("start_seconds"), prompt.columns.get("end_seconds")
    if whole.kind != "video" or (not start and end is None):
        return whole
    length = duration(whole)
    start, end = start or 0, length if end is None else end
    numbers = all(isinstance(each, int | float) for each in (start, end))
    if not (numbers and 0 <= start < min(end, length)):
        raise MediaError(
            f"Question {prompt.id} is about seconds {start!r} to {end!r} of {whole.path}, which "
            f"lasts {length:g}. Correct its start_seconds and end_seconds."
        )
    if not start and end >= length:
        return whole
    step = (min(end, length) - start) / frames
    shown = []
    for _, image in play(Path(str(whole.path)), (start + (n + 0.5) * step for n in range(frames))):
        shown.append(image.copy())
        shown[-1].thumbnail((max_side, max_side))
    return media_from_frames(shown, str(whole.path), None)


async def _ask(asker: Asker, prompt: Prompt, settings: dict[str, Any]) -> ProbeAnswer:
    request, max_tokens = _REQUESTS[settings["protocol"]]
    shown = {name: settings[name] for name in ("max_side", "frames", "temperature")}
    parts: list[Part] = [*prompt.media, f"{prompt.text}\n{request}"]
    try:
        reply = await asker.ask(parts, lambda reply: reply.text, max_tokens=max_tokens, **shown)
    except VerdictError as error:
        return ProbeAnswer("", None, str(error))
    return ProbeAnswer(reply, read_letter(reply, _OPTION.findall(prompt.text)))


def _summary(
    model: str, trials: Sequence[Trial], left_out: dict[str, int], settings: dict[str, Any]
) -> Probe:
    pairs = [trial for trial in trials if trial.original.letter and trial.relabelled.letter]
    before = [trial.original.letter == trial.right for trial in pairs]
    after = [trial.relabelled.letter == trial.right for trial in pairs]
    changes = [was - now for was, now in zip(before, after, strict=True)]
    low, high = drop_interval(changes, [trial.video for trial in pairs])
    asked = {side: [getattr(t, side) for t in trials] for side in ("original", "relabelled")}
    return Probe(
        model=model,
        pairs=len(pairs),
        original=fmean(before or [math.nan]),
        relabelled=fmean(after or [math.nan]),
        drop=fmean(changes or [math.nan]),
        low=low,
        high=high,
        unreadable={s: sum(not (a.letter or a.error) for a in own) for s, own in asked.items()},
        failed=sum(bool(answer.error) for own in asked.values() for answer in own),
        left_out=left_out,
        calls=2 * len(trials),
        settings=settings,
        trials=tuple(trials),
    )
