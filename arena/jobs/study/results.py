"""What a study found: people's board, how far they agree, and who was excluded."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import pandas as pd

from arena.agreement.raters import (
    Rater,
    assess,
    counted,
    most_misses,
    rater_agreement,
    rule_in_words,
    votes_among,
)
from arena.core.errors import InputError
from arena.core.evidence import Evidence
from arena.core.options import public
from arena.core.plain import Result
from arena.core.studies import Study
from arena.jobs.leaderboard import rank
from arena.jobs.study.options import StudyResultsOptions
from arena.ranking.results import Leaderboard
from arena.storage.human_votes import load_answers, load_human_votes
from arena.storage.studies import load_studies, load_study


@dataclass(frozen=True)
class QuestionResults:
    """agreement: Krippendorff's alpha among the raters who count, if any two share a match.

    with_excluded: the board of all raters, if any is excluded.
    """

    question: str
    board: Leaderboard
    agreement: float | None
    with_excluded: Leaderboard | None


@dataclass(frozen=True)
class StudyResults(QuestionResults, Result):
    """Those of the first question, with the `other_questions` beside it."""

    study: str
    other_questions: tuple[QuestionResults, ...]
    raters: tuple[Rater, ...]
    tasks: int
    answered: int
    methods: str
    notes: tuple[str, ...]


@public(StudyResultsOptions)
def study_results(options: StudyResultsOptions) -> StudyResults:
    """People's board, their agreement and each rater's record, as `arena study results` gives."""
    study = load_study(options.db, options.study)
    answers = load_answers(options.db)
    if (answers := answers[answers["study"] == study.name]).empty:
        raise InputError(
            f"Nobody has answered {study.name} yet. Collect answers with `arena view`, or with "
            "`arena study export` and `arena study import`."
        )
    return _results(study, answers)


def study_paragraphs(db: Path, board: str) -> list[str]:
    """The methods of each study whose votes count on the board `NAME:EDITION`."""
    if not (known := load_studies(db)):
        return []
    answers, used = load_answers(db), set(load_human_votes(db, board)["study"])
    found = [study for study in known if study.name in used]
    return [_results(each, answers[answers["study"] == each.name]).methods for each in found]


def _results(study: Study, answers: pd.DataFrame) -> StudyResults:
    raters = assess(answers, study.rule)
    kept, every = counted(answers, study.rule), votes_among(answers)
    questions = []
    for question in study.questions:
        votes, all_votes = (each[each["question"] == question] for each in (kept, every))
        with_excluded = _board(study, all_votes) if len(all_votes) > len(votes) else None
        board = _board(study, votes)
        questions.append(QuestionResults(question, board, rater_agreement(votes), with_excluded))
    tasks = study.matches * study.overlap * len(study.questions) + study.checks * len(study.raters)
    answered = answers["task"].nunique()
    notes = []
    if answered < tasks:
        notes.append(f"{tasks - answered:,} of the {tasks:,} tasks have no answer yet.")
    if unchecked := sum(not r.excluded and not _can_be_caught(r, study) for r in raters):
        notes.append(f"{unchecked:,} raters met too few checks to show whether they take care.")
    return StudyResults(
        **vars(questions[0]),
        study=study.name,
        other_questions=tuple(questions[1:]),
        raters=tuple(raters),
        tasks=tasks,
        answered=answered,
        methods=_methods(study, raters, questions, kept),
        notes=tuple(notes),
    )


def _can_be_caught(rater: Rater, study: Study) -> bool:
    """Whether one who guesses would more likely than not have been."""
    return rater.checks > 2 * most_misses(study.rule, rater.checks) + 1


def _board(study: Study, votes: pd.DataFrame) -> Leaderboard:
    board = rank(Evidence(study.name, battles=votes.reset_index(drop=True)))
    return replace(board, board=study.board, edition=study.edition)


def _methods(
    study: Study, raters: list[Rater], questions: list[QuestionResults], kept: pd.DataFrame
) -> str:
    asked = " and ".join(f'"{question}"' for question in study.questions)
    sentences = [
        f"We drew {study.matches:,} pairs of outputs, spread evenly over the prompts and the pairs "
        f"of models, and assigned each to {study.overlap} of {len(study.raters):,} lists, with "
        "sides balanced within each list.",
        f"In all, {len(raters):,} raters were asked {asked} without seeing the models' names, and "
        "could choose a tie.",
    ]
    if study.checks:
        faults = ", ".join(study.faults).replace("_", " ")
        sentences.append(
            f"Each list also held {study.checks} attention checks, which set an output against a "
            f"plainly damaged copy ({faults}) and do not count as votes."
        )
    sentences.append(
        "By a rule fixed before any vote, a rater is excluded who "
        f"{rule_in_words(study.rule, study.checks)}."
    )
    if any(rater.checks != study.checks for rater in raters):
        sentences.append(
            "For another number of checks, the limit is the count that a rater who misses "
            f"{study.rule.slip:.0%} would exceed with a chance under {study.rule.risk:.1%}."
        )
    left = [rater for rater in raters if not rater.excluded]
    sentences.append(
        f"This excluded {len(raters) - len(left):,} of them, leaving {len(kept):,} votes on "
        f"{kept['prompt'].nunique():,} prompts."
    )
    if times := [rater.seconds for rater in left if rater.seconds is not None]:
        sentences.append(f"The median rater took {median(times):.1f} seconds for an answer.")
    for each in questions:
        if each.agreement is not None:
            which = f' for "{each.question}"' if len(questions) > 1 else ""
            sentences.append(f"Krippendorff's alpha (nominal){which} was {each.agreement:.2f}.")
    units = "both prompts and raters" if len(left) > 1 else "prompts"
    sentences.append(
        "We fitted Bradley-Terry ratings, with a tie as half a win. Their 95% intervals are "
        f"cluster-robust, over {units}."
    )
    return " ".join(sentences)
