"""Answers to a study's tasks, as votes."""

from collections.abc import Iterator
from dataclasses import dataclass

from arena.core.errors import InputError
from arena.core.options import public
from arena.core.plain import Result
from arena.core.studies import StudyTask
from arena.inputs.outcomes import side_named
from arena.inputs.rows import left_out_note
from arena.inputs.table import Table
from arena.inputs.tables import read_table
from arena.jobs.study.options import StudyImportOptions
from arena.storage.human_votes import HumanVote, load_answers, save_human_votes
from arena.storage.studies import load_studies, load_study, load_tasks

# Where the pack's own fields come back, once a preset has made a row of each answer.
_COLUMNS = {
    "id": ("task", "Input.task"),
    "winner": ("choice", "Answer.choice", "Answer.taskAnswers.0.choice"),
    "seconds": ("seconds", "WorkTimeInSeconds", "annotations.0.lead_time", "lead_time"),
}


@dataclass(frozen=True)
class StudyImport(Result):
    """How many answers were `new`, and how many the database had."""

    studies: tuple[str, ...]
    new: int
    known: int
    notes: tuple[str, ...]


def vote_for(
    study: str, task: StudyTask, choice: str, voter: str, seconds: float | None = None
) -> HumanVote:
    """`choice` is left, right, tie or both_bad."""
    return HumanVote(
        voter=voter,
        prompt_id=task.prompt_id,
        a=task.first_model,
        b=task.second_model,
        prompt=task.prompt,
        a_digest=task.first,
        b_digest=task.second,
        label={"left": "a", "right": "b"}.get(choice, choice),
        a_first=True,
        seconds=seconds,
        study=study,
        task=task.task,
        question=task.question,
    )


@public(StudyImportOptions, "answers")
def study_import(options: StudyImportOptions) -> StudyImport:
    """Store the answers to a pack's tasks, all or none, as `arena study import` does.

    A rater's first answer to a task stands, so importing a file again changes nothing.
    """
    db = options.db
    load_study(db)
    tasks = {
        task.task: (study.name, task)
        for study in load_studies(db)
        for task in load_tasks(db, study)
    }
    table = _with_roles(read_table(options.answers, options.reading, "pairs"))
    votes = dict(_votes(table, tasks))
    if not votes:
        raise InputError(f"{table.name} has no answer yet. Fill in choice: left, right or tie.")
    new = sum(map(bool, save_human_votes(db, votes.values())))

    notes = [left_out_note(table)] if table.left_out else []
    if blank := len(table) - len(votes):
        notes.append(f"Rows left out because they have no choice: {blank:,}.")
    stored = load_answers(db)
    labels = dict(zip(stored["task"] + stored["voter"].str.lower(), stored["label"], strict=True))
    if changed := [
        row
        for row, vote in votes.items()
        if labels.get(f"{vote.task}{vote.voter.lower()}", vote.label) != vote.label
    ]:
        notes.append(
            f"{len(changed):,} answers differ from the rater's earlier one to that task, which "
            f"stands. The first is in {table.where(changed[0])}."
        )
    studies = tuple(dict.fromkeys(str(vote.study) for vote in votes.values()))
    return StudyImport(studies, new, len(votes) - new, tuple(notes))


def _with_roles(table: Table) -> Table:
    for role, paths in _COLUMNS.items():
        for path in paths:
            table = table.with_roles(**{role: path})
    if "id" not in table.roles:
        raise table.refuse("has no column task", settle="Name it with --columns id=COLUMN.")
    return table


def _votes(
    table: Table, tasks: dict[str, tuple[str, StudyTask]]
) -> Iterator[tuple[int, HumanVote]]:
    """Each answered row's place and vote."""
    columns = [table.texts(table.need(role)) for role in ("id", "rater", "winner")]
    times = table.numbers(table.roles["seconds"]) if "seconds" in table.roles else None
    for row, (name, rater, choice) in enumerate(zip(*columns, strict=True)):
        if not choice:
            continue
        if name.lower() not in tasks:
            raise InputError(
                f"{table.where(row)}: no study has the task {name!r}, so nothing was imported. "
                "Correct the row, or name the database that planned it with --db."
            )
        if (side := side_named(choice)) is None:
            raise InputError(
                f"{table.where(row)}: the choice is {choice!r}, so nothing was imported. Write "
                "left, right or tie."
            )
        if not rater:
            raise InputError(
                f"{table.where(row)} names no rater, so nothing was imported. Add one."
            )
        seconds = float(times[row]) if times is not None and times[row] >= 0 else None
        yield row, vote_for(*tasks[name.lower()], side, rater, seconds)
