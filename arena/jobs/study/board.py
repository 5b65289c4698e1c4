"""The board that a study is of. Planning never changes one that a judge has ranked."""

import logging
from collections.abc import Callable
from itertools import count

from arena.core.content import Dataset
from arena.core.errors import InputError, listed
from arena.inputs.layouts.registry import load_dataset
from arena.jobs.run_board import name_for
from arena.jobs.run_options import RunOptions
from arena.jobs.study.options import StudyPlanOptions
from arena.storage.boards import Edition, find_edition
from arena.storage.catalogue import load_boards
from arena.storage.database import reading, writing
from arena.storage.files import load_file_index, load_stored_dataset, save_file_index
from arena.storage.versions import store_edition
from arena.suites import SUITES

log = logging.getLogger(__name__)


def board_for(options: StudyPlanOptions) -> tuple[Dataset, Callable[[], Edition]]:
    """The outputs, and a function that stores them once the plan has proved possible."""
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

    def store() -> Edition:
        save_file_index(db, files)
        taken = {edition.board: edition for edition in boards}
        name = wanted = options.board or name_for(origin, dataset, boards, db)
        numbers = count(1)
        while (last := taken.get(name)) and last.judge:
            if _contents(load_stored_dataset(db, last)) == _contents(dataset):
                return last
            name = f"{wanted}-study-{next(numbers)}"
        with writing(db) as connection:
            return store_edition(connection, name, origin, dataset)

    return dataset, store


def _stored(options: StudyPlanOptions) -> tuple[Dataset, Callable[[], Edition]]:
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
    return dataset, lambda: edition


def _contents(dataset: Dataset) -> dict[tuple[str, ...], str]:
    prompts = {prompt.id: prompt.digest for prompt in dataset.prompts}
    return {(prompts[name[0]], *name): output.digest for name, output in dataset.outputs.items()}
