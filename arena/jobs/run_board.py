"""Which board a run is aimed at, and what that board will hold."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

from arena.core.adding import added_to, without_models
from arena.core.board_names import TABLE, names_for
from arena.core.content import Dataset
from arena.core.errors import InputError, listed
from arena.core.media_files import FileIndex
from arena.core.output_table import OutputTable
from arena.inputs.layouts.registry import load_dataset
from arena.jobs.run_options import RunOptions
from arena.storage.boards import Edition, Ranking
from arena.storage.catalogue import load_boards, load_editions, load_rankings
from arena.storage.files import load_file_index, load_stored_dataset, save_file_index
from arena.storage.old_runs import LOST_PROMPT
from arena.suites import SUITES

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Target:
    """A board, and the content of its next edition.

    last: its latest edition, unless it is new.
    rankings: each of its judges' last, the present judge's first.
    given: what the run was pointed at. The rest of `dataset` is kept as it is stored.
    """

    db: Path
    board: str
    origin: str
    last: Edition | None
    rankings: list[Ranking]
    dataset: Dataset
    given: Dataset | None

    @property
    def kept(self) -> list[str]:
        given = self.given.models if self.given else ()
        return [model for model in self.dataset.models if model not in given]


def aim(options: RunOptions, db: Path, *, keep: bool) -> Target:
    """Read the outputs. With `keep` off, nothing is written. Blocking."""
    files, boards = load_file_index(db), load_boards(db)
    last: Edition | None
    if options.continues:
        last = _board_to_continue(options, db, boards)
        board, origin, dataset = last.board, last.origin, _stored(db, last, files)
        given = _read(options, files, dataset) if options.outputs is not None else None
        if given:
            _refuse_a_taken_name(last, given)
            dataset = added_to(dataset, given)
    else:
        given = dataset = _read(options, files)
        origin = options.origin
        board = options.board or name_for(origin, given, boards, db)
        last = next((edition for edition in boards if edition.board == board), None)
    _check_dropped(options, db, board, dataset)
    dataset = without_models(dataset, options.drop)
    given = given and without_models(given, options.drop)
    if last and (gone := [model for model in last.models if model not in dataset.models]):
        log.warning("These models leave the board, and stay in %s: %s.", last.label, listed(gone))
    if keep:
        save_file_index(db, files)
    rankings = load_rankings(db, last.label) if last else []
    return Target(db, board, origin, last, rankings, dataset, given)


def outputs_in_common(one: Dataset, other: Dataset) -> bool:
    """Whether they have an output in common, for the same words."""

    def contents(dataset: Dataset) -> set[tuple[str, str]]:
        texts = {prompt.id: prompt.text for prompt in dataset.prompts}
        return {(texts[name[0]], output.digest) for name, output in dataset.outputs.items()}

    return not contents(one).isdisjoint(contents(other))


def _board_to_continue(options: RunOptions, db: Path, boards: list[Edition]) -> Edition:
    names = [edition.board for edition in boards]
    if not boards:
        step = "drop --add" if options.add else "name the OUTPUTS to judge"
        raise InputError(f"{db} has no board yet. Check --db, or {step}.")
    if options.board is None and len(boards) > 1:
        raise InputError(f"{db} has several boards: {listed(names)}. Give --board NAME.")
    if options.board not in (None, *names):
        raise InputError(f"There is no board {options.board!r}. The boards are: {listed(names)}.")
    return next(edition for edition in boards if options.board in (None, edition.board))


def name_for(origin: str, given: Dataset, boards: list[Edition], db: Path) -> str:
    """The first name that is free, or whose board is of these outputs, even if they have moved."""

    def is_own(edition: Edition) -> bool:
        if os.path.isabs(edition.origin) and os.path.exists(edition.origin):
            return edition.origin == origin
        if edition.origin == origin and origin != TABLE:
            return True
        return outputs_in_common(load_stored_dataset(db, edition), given)

    taken = {edition.board: edition for edition in boards}
    return next(name for name in names_for(origin) if name not in taken or is_own(taken[name]))


def _stored(db: Path, edition: Edition, files: FileIndex) -> Dataset:
    dataset = load_stored_dataset(db, edition, files)
    if any(prompt.text == LOST_PROMPT for prompt in dataset.prompts):
        raise InputError(
            f"An earlier release did not keep the prompts of {edition.board}. Run its OUTPUTS "
            f"again with --board {edition.board}; the verdicts are reused."
        )
    return dataset


def _read(options: RunOptions, files: FileIndex, stored: Dataset | None = None) -> Dataset:
    assert options.outputs is not None
    given = load_dataset(
        options.outputs,
        options.prompts,
        layout=options.layout,
        value_range=options.value_range,
        reading=options.reading,
        files=files,
        stored=stored.prompts if stored else (),
        suites=SUITES,
    )
    if given.problems:
        log.warning("Missing or damaged:\n  %s", listed(given.problems, 50, "\n  "))
    return replace(given, outputs=OutputTable.of(given.outputs))


def _refuse_a_taken_name(last: Edition, given: Dataset) -> None:
    """A name that a folder happens to share with a model must not replace that model."""
    for model, folder in given.folders.items():
        earlier = last.folders.get(model)
        if model in last.models and earlier not in (None, str(folder)):
            raise InputError(
                f"{last.board} has a model {model} from {earlier}, and this one is from {folder}. "
                f"Give it another name as NAME={folder}, or replace that one with {model}={folder}."
            )


def _check_dropped(options: RunOptions, db: Path, board: str, dataset: Dataset) -> None:
    """A model that was dropped before may be named again, so that a command can be repeated."""
    if not options.drop:
        return
    earlier = {model for edition in load_editions(db, board) for model in edition.models}
    if unknown := sorted(set(options.drop) - earlier - set(dataset.models)):
        raise InputError(
            f"--drop names {listed(unknown)}. The models: {listed(dataset.models, 30)}."
        )
    if len(set(dataset.models) - set(options.drop)) < 2:
        raise InputError(f"--drop would leave {board} with fewer than two models. Drop fewer.")
