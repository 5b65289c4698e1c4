"""The board that a study is of. Planning never changes one that a judge has ranked."""

import logging
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple, cast

from arena.core.content import Dataset
from arena.core.errors import InputError, listed
from arena.inputs.layouts.registry import load_dataset
from arena.jobs.run_board import name_for
from arena.jobs.run_options import RunOptions
from arena.jobs.study.options import StudyPlanOptions
from arena.storage.battles import load_evidence
from arena.storage.boards import Edition, find_edition
from arena.storage.catalogue import load_boards
from arena.storage.database import reading, writing
from arena.storage.files import load_file_index, load_stored_dataset, save_file_index
from arena.storage.versions import store_edition
from arena.suites import SUITES

log = logging.getLogger(__name__)

_MATCH = ["prompt", "a", "sample_a", "b", "sample_b"]


class StudyBoard(NamedTuple):
    """judged: the matches that have a battle, as `_MATCH` names them.

    store: gives the edition. It is called once the plan has proved possible.
    """

    dataset: Dataset
    judged: list[list[str]]
    store: Callable[[], Edition]


def board_for(options: StudyPlanOptions) -> StudyBoard:
    if options.outputs is None:
        return _stored(options)
    db = options.db
    origin = RunOptions(outputs=options.outputs, board=options.board).origin
    files, boards = load_file_index(db), load_boards(db)
    dataset = load_dataset(
        options.outputs,
        options.prompts,
        layout=options.layout,
        reading=options.reading,
        files=files,
        suites=SUITES,
    )
    if dataset.problems:
        log.warning("Missing or damaged, so not asked:\n  %s", listed(dataset.problems, 50, "\n  "))
    taken = {edition.board: edition for edition in boards}
    name = wanted = options.board or name_for(origin, dataset, boards, db)
    numbers = count(1)
    while (last := taken.get(name)) and last.judge:
        if _contents(load_stored_dataset(db, last)) == _contents(dataset):
            save_file_index(db, files)
            return StudyBoard(dataset, _judged(db, last), lambda: last)
        name = f"{wanted}-study-{next(numbers)}"

    def store() -> Edition:
        save_file_index(db, files)
        with writing(db) as connection:
            return store_edition(connection, name, origin, dataset)

    return StudyBoard(dataset, [], store)


def _judged(db: Path, edition: Edition) -> list[list[str]]:
    """None where the schedule followed each prompt's winners, which would bias people's board."""
    if edition.judge is None:
        return []
    evidence = load_evidence(db, board=edition.label)
    if evidence.battles is None or evidence.settings.get("schedule") in ("knockout", "swiss"):
        return []
    names = evidence.battles.reindex(columns=_MATCH, fill_value="")
    return cast(list[list[str]], names.to_numpy().tolist())


def _stored(options: StudyPlanOptions) -> StudyBoard:
    if options.prompts is not None or options.layout or options.reading:
        raise InputError("--prompts, --layout and the table options describe OUTPUTS. Name those.")
    if not load_boards(options.db):
        raise InputError(f"{options.db} has no board yet. Name the OUTPUTS, or check --db.")
    with reading(options.db) as connection:
        edition = find_edition(connection, options.board)
    assert edition
    dataset = load_stored_dataset(options.db, edition, load_file_index(options.db))
    contents = (*dataset.prompts, *dataset.outputs.values())
    if gone := sum(not media.path for content in contents for media in content.media):
        raise InputError(
            f"{gone:,} pictures or videos of {edition.label} are not where they were, or lie in "
            "a table. Name the OUTPUTS where they are now."
        )
    return StudyBoard(dataset, _judged(options.db, edition), lambda: edition)


def _contents(dataset: Dataset) -> dict[tuple[str, ...], str]:
    prompts = {prompt.id: prompt.digest for prompt in dataset.prompts}
    return {(prompts[name[0]], *name): output.digest for name, output in dataset.outputs.items()}
