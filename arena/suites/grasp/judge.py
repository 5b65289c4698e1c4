"""GRASP's rules (arXiv 2605.15764): is the answer right, and does its evidence name the people?"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import InputError
from arena.core.findings import NOTE, Finding
from arena.core.verdicts import Verdict
from arena.judges.interface import PointwiseJudge
from arena.suites.grasp.files import first_answer, tagged

PERSON = re.compile(r"(Person\s+|\bP)(\d{1,100})")
WEIGHTS = {"correct": 1.0, "format": 0.1, "evidence": 0.05, "sgr": 0.2}
RECALL_WEIGHT = 0.7

_CHANNELS = ("gaze", "gesture")


class Truth(NamedTuple):
    """The right answer, the people the question names, and each event's channel and people."""

    answer: str
    named: frozenset[int]
    events: tuple[tuple[str, frozenset[int]], ...]


@dataclass(frozen=True)
class Grade:
    """The terms of the reward. The last three are None where there is nobody left to name."""

    correct: bool
    format: bool
    evidence: bool
    sgr: float | None = None
    precision: float | None = None
    recall: float | None = None

    @property
    def reward(self) -> float:
        # Rounded so that equal rewards reached by different sums tie.
        return round(sum(w * float(getattr(self, term) or 0) for term, w in WEIGHTS.items()), 12)


class GraspJudge(PointwiseJudge):
    """Scores a reply by the published reward, from the truth in its prompt's columns."""

    name = "grasp"

    def __init__(self) -> None:
        self.settings = {"judge": "grasp", "weights": WEIGHTS, "recall_weight": RECALL_WEIGHT}

    def annotation(self, prompt: Prompt, output: Output) -> str:
        return json.dumps(_truth_of(prompt), default=sorted)

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        if output.media and not output.text:
            raise InputError("The grasp judge reads text, but an output is an image or a video.")
        graded = grade(output.text, _truth_of(prompt))
        return Verdict(graded.reward, soft=False, reply=describe([graded]))

    def terms(self, prompt: Prompt, output: Output) -> dict[str, float]:
        """What one reply's score is made of, and its precision and recall."""
        return means([grade(output.text, _truth_of(prompt))])

    def findings(self, dataset: Dataset) -> tuple[Finding, ...]:
        """Each model's terms, since a rating hides whether it earned its SGR by naming everyone."""
        truths = {prompt.id: _truth_of(prompt) for prompt in dataset.prompts}
        grades: dict[str, list[Grade]] = {}
        for (prompt, model, _), output in dataset.outputs.items():
            grades.setdefault(model, []).append(grade(output.text, truths[prompt]))
        notes = [f"{model}: {describe(own)}" for model, own in sorted(grades.items()) if model]
        if untagged := [model for model, own in grades.items() if not any(g.format for g in own)]:
            whose = f": {', '.join(untagged)}" if all(untagged) else ""
            notes.append(
                f"No reply has an <answer> tag{whose}. The reward counts such a reply as wrong, "
                "whatever letter it gives."
            )
        if not any(truth.events for truth in truths.values()):
            notes.append("No question has gt_events, so SGR played no part in this ranking.")
        return tuple(Finding(NOTE, None, len(dataset.outputs), note) for note in notes)


def people(text: str) -> frozenset[int]:
    """The IDs in `Person 2` and `P2`."""
    return frozenset(int(number) for _, number in PERSON.findall(text))


def read_truth(row: Mapping[str, Any], where: str) -> Truth:
    """From the columns `answer`, `gt_events` and `question_text`. A table may hold JSON as text."""
    answer, events = row.get("answer"), row.get("gt_events")
    if not isinstance(answer, str) or not answer.strip():
        raise InputError(
            f"{where} has no `answer` text, which GRASP's rules need. Take the prompts from "
            "GRASP's files, or add the columns `answer`, `question_text` and `gt_events`."
        )
    try:
        events = json.loads(events or "[]") if isinstance(events, str) else events
        read = tuple(_event(event) for event in (() if events is None else events))
    except (ValueError, TypeError, KeyError, OverflowError):
        raise InputError(
            f'{where}: `gt_events` must be a list like [{{"source": "gaze", "persons": [1, 3]}}].'
        ) from None
    question = row.get("question_text")
    if read and not isinstance(question, str):
        raise InputError(
            f"{where} has `gt_events` but no `question_text`. Add the question without its "
            "options: the people that it names earn nothing."
        )
    return Truth(answer.strip(), people(question if isinstance(question, str) else ""), read)


def grade(reply: str, truth: Truth) -> Grade:
    """Apply the rules to one reply."""
    answer = first_answer(reply)
    tags = {channel: list(tagged(channel, reply)) for channel in _CHANNELS}
    graded = Grade(answer == truth.answer, format=answer is not None, evidence=any(tags.values()))
    targets = [(channel, who - truth.named) for channel, who in truth.events if who - truth.named]
    if not targets:
        return graded
    said = {channel: people(" ".join(tags[channel])) - truth.named for channel in _CHANNELS}
    recall = fmean(len(said[channel] & who) / len(who) for channel, who in targets)
    precisions = []
    for channel in _CHANNELS:
        true = frozenset().union(*(who for kind, who in targets if kind == channel))
        if true and said[channel]:
            precisions.append(len(said[channel] & true) / len(said[channel]))
    precision = fmean(precisions or [0])
    sgr = RECALL_WEIGHT * recall + (1 - RECALL_WEIGHT) * precision
    return replace(graded, sgr=sgr, precision=precision, recall=recall)


def means(grades: Sequence[Grade]) -> dict[str, float]:
    """Each term's mean over the replies that have it."""
    columns = {
        term: [value for graded in grades if (value := getattr(graded, term)) is not None]
        for term in (*WEIGHTS, "precision", "recall")
    }
    return {term: fmean(values) for term, values in columns.items() if values}


def describe(grades: Sequence[Grade]) -> str:
    """The terms in one line, with precision beside SGR."""
    found = means(grades)
    return ", ".join(f"{'SGR' if t == 'sgr' else t} {mean:.2f}" for t, mean in found.items())


def _truth_of(prompt: Prompt) -> Truth:
    return read_truth(prompt.columns, f"Prompt {prompt.id}" if prompt.id else "The prompt")


def _event(event: Mapping[str, Any]) -> tuple[str, frozenset[int]]:
    channel = "gaze" if str(event["source"]).strip().lower() == "gaze" else "gesture"
    persons: Iterable[Any] | None = event.get("persons")
    if isinstance(persons, str):
        raise TypeError(persons)
    return channel, frozenset(map(int, () if persons is None else persons))
