"""Planning a study: its board, its matches, and each rater's list."""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from arena.agreement.raters import most_misses, rule_in_words
from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import InputError, listed
from arena.core.hashing import digest_json
from arena.core.options import public
from arena.core.plain import Result
from arena.core.studies import ExclusionRule, Study, StudyTask
from arena.jobs.study.board import board_for
from arena.jobs.study.checks import AttentionCheck, attention_checks
from arena.jobs.study.options import StudyPlanOptions
from arena.judges.vlm.rubric import task_of
from arena.matchmaking.panels import (
    Pairing,
    choose_sides,
    deal,
    draw_matches,
    possible_matches,
    smallest_gap,
)
from arena.ranking.design import sigmoid
from arena.ranking.fit import POINTS
from arena.storage.studies import load_study, save_study

_QUESTIONS = {
    "image": "Which picture is better for this prompt?",
    "edit": "Which edit follows the instruction better, and keeps the rest as it was?",
    "video": "Which video is better for this prompt?",
}
_INSTRUCTIONS = (
    "You will see pairs of results. Read the prompt and the question, look at both sides, and "
    "choose the better one. Choose a tie only if you cannot tell them apart in quality. A few "
    "pairs have a plain answer, and check that you are paying attention."
)
_CHECKS, _LONG_LIST, _CHECKS_IF_LONG = 10, 60, 18
_MOST_COPIES = 40


@dataclass(frozen=True)
class StudyPlan(Result):
    """A stored plan. `tasks` counts all raters' screens, and `checks` one rater's checks.

    smallest_gap: the rating points between two models that the study shows four times in five.
    win_rate: how often a model wins that is so far ahead.
    links: each rater's path on the viewer.
    """

    study: str
    board: str
    edition: int
    questions: tuple[str, ...]
    matches: int
    raters: int
    overlap: int
    tasks: int
    checks: int
    allowed_misses: int
    rule: str
    smallest_gap: float
    win_rate: float
    links: dict[str, str]
    completion_code: str


class _Screen(NamedTuple):
    question: str
    prompt: Prompt
    first: Output
    second: Output


@public(StudyPlanOptions, "outputs")
def study_plan(options: StudyPlanOptions) -> StudyPlan:
    """Plan a study of outputs or of a stored board, as `arena study plan` does. No judge is needed.

    The same plan made again is the same study, with its links and its votes.
    """
    dataset, judged, store_board = board_for(options)
    rng = np.random.default_rng(options.seed)
    field = _Candidates(dataset, judged)
    lists = deal(field.matches(options.matches, rng), options.raters, options.overlap, rng)
    kind = task_of(dataset.prompts, dataset.outputs.values())
    questions = options.question or (_QUESTIONS.get(kind, "Which answer is better?"),)
    checks = options.checks
    if checks is None:
        checks = _CHECKS if len(lists[0]) * len(questions) < _LONG_LIST else _CHECKS_IF_LONG
    pool = _pool(dataset, checks, options, rng)
    screens = _screens(field, lists, questions, pool, checks, rng)
    width = len(str(options.raters))
    raters = tuple(f"rater-{number + 1:0{width}}" for number in range(options.raters))
    instructions = options.instructions or _INSTRUCTIONS
    tasks = _tasks(raters, screens, instructions)
    edition = store_board()
    study = Study(
        name=f"{edition.board}-{tasks[0].task[1:7]}",
        board=edition.board,
        edition=edition.number,
        questions=questions,
        instructions=instructions,
        raters=raters,
        matches=options.matches,
        overlap=options.overlap,
        checks=checks,
        faults=tuple(sorted({name for check in pool for name in check.faults})),
        rule=ExclusionRule(),
        secret=secrets.token_hex(32),
    )
    media = {
        each
        for own in screens
        for _, *contents in own
        for content in contents
        for each in content.media
    }
    name = save_study(options.db, study, tasks, [check.copy for check in pool], media)
    study = load_study(options.db, name)
    gap = smallest_gap(lists, len(field.models), rng)
    return StudyPlan(
        study=study.name,
        board=study.board,
        edition=study.edition,
        questions=questions,
        matches=options.matches,
        raters=options.raters,
        overlap=options.overlap,
        tasks=len(tasks),
        checks=checks,
        allowed_misses=most_misses(study.rule, checks),
        rule=rule_in_words(study.rule, checks),
        smallest_gap=gap * POINTS,
        win_rate=float(sigmoid(np.array(gap))),
        links={rater: f"/rate/{study.token(rater)}" for rater in raters},
        completion_code=study.completion_code,
    )


class _Candidates:
    """The outputs by number. Ids that repeat a prompt are one prompt with more samples."""

    def __init__(self, dataset: Dataset, judged: list[list[str]]) -> None:
        prompts = {prompt.id: prompt for prompt in dataset.prompts}
        self.models = sorted({model for _, model, _ in dataset.outputs})
        rows: dict[str, int] = {}
        self._prompts: list[Prompt] = []
        found: defaultdict[tuple[int, int], dict[str, Output]] = defaultdict(dict)
        places = {}
        for name, output in sorted(dataset.outputs.items()):
            prompt_id, model, _ = name
            row = rows.setdefault(prompts[prompt_id].digest, len(rows))
            if row == len(self._prompts):
                self._prompts.append(prompts[prompt_id])
            cell = row, self.models.index(model)
            found[cell].setdefault(output.digest, output)
            places[name] = (*cell, list(found[cell]).index(output.digest))
        self._outputs = {cell: list(samples.values()) for cell, samples in found.items()}
        self._judged = []
        for prompt_id, one, sample, other, other_sample in judged:
            sides = places[prompt_id, one, sample], places[prompt_id, other, other_sample]
            (row, a, sample_a), (_, b, sample_b) = sorted(sides)
            self._judged.append(Pairing(row, a, b, sample_a, sample_b))

    def matches(self, count: int, rng: np.random.Generator) -> list[Pairing]:
        samples = np.zeros((len(self._prompts), len(self.models)), np.int64)
        for cell, outputs in self._outputs.items():
            samples[cell] = len(outputs)
        if count > (possible := possible_matches(samples)):
            step = "Lower --matches, and raise --overlap for more votes."
            raise InputError(
                f"--matches is {count:,}, and these outputs make {possible:,} different matches. "
                + (step if possible else "No prompt has outputs of two models.")
            )
        matches = draw_matches(samples, count, rng, self._judged)
        playing = {model for match in matches for model in (match.a, match.b)}
        if idle := [name for model, name in enumerate(self.models) if model not in playing]:
            raise InputError(
                f"{count:,} matches leave {listed(idle)} without one. Raise --matches, or check "
                "that the models answer the same prompts."
            )
        return matches

    def screen(self, question: str, match: Pairing, a_first: bool) -> _Screen:
        a = self._outputs[match.prompt, match.a][match.sample_a]
        b = self._outputs[match.prompt, match.b][match.sample_b]
        return _Screen(question, self._prompts[match.prompt], *((a, b) if a_first else (b, a)))


def _pool(
    dataset: Dataset, checks: int, options: StudyPlanOptions, rng: np.random.Generator
) -> list[AttentionCheck]:
    """As far as is quick, a check has as many raters as a match."""
    wanted = min(checks * options.raters // options.overlap, max(checks, _MOST_COPIES))
    pool = list(islice(attention_checks(dataset, rng), wanted))
    if checks and not pool:
        raise InputError(
            "No plain fault can be planted in these outputs, so there is no attention check. Add "
            "prompts that differ more, or go without checks: --checks 0."
        )
    return pool


def _screens(
    field: _Candidates,
    lists: list[list[Pairing]],
    questions: Sequence[str],
    pool: list[AttentionCheck],
    checks: int,
    rng: np.random.Generator,
) -> list[list[_Screen]]:
    """A rater takes one question at a time, and the next rater starts with the next question."""
    blocks: list[dict[str, list[_Screen]]] = [{} for _ in lists]
    for question in questions:
        for own, sides in zip(blocks, choose_sides(lists, rng), strict=True):
            own[question] = [field.screen(question, *side) for side in sides.items()]
    dealt: Iterator[AttentionCheck] = cycle(pool)
    screens = []
    for number, own in enumerate(blocks):
        on_left = (rng.permutation(checks) + number) % 2
        for question, left, check in zip(cycle(questions), on_left, islice(dealt, checks)):
            pair = (check.copy, check.original) if left else (check.original, check.copy)
            own[question].append(_Screen(question, check.prompt, *pair))
        order = islice(cycle(own.values()), number, number + len(own))
        screens.append([block[place] for block in order for place in rng.permutation(len(block))])
    return screens


def _tasks(raters: Sequence[str], screens: list[list[_Screen]], salt: str) -> list[StudyTask]:
    """A task's name is a hash of the whole plan, so it tells nothing and is in no other study."""
    tasks = [
        StudyTask(
            task="",
            rater=rater,
            place=place,
            question=question,
            prompt=prompt.digest,
            first=first.digest,
            second=second.digest,
            prompt_id=prompt.id,
            first_model=first.model,
            second_model=second.model,
        )
        for rater, own in zip(raters, screens, strict=True)
        for place, (question, prompt, first, second) in enumerate(own)
    ]
    whole = digest_json([salt, [list(vars(task).values()) for task in tasks]])
    return [replace(task, task=f"t{digest_json([whole, n])[:13]}") for n, task in enumerate(tasks)]
