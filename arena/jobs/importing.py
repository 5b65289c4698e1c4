"""`arena import`: evidence from elsewhere, added to a database."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import is_zipfile

from arena.core.checks import KINDS
from arena.core.errors import InputError
from arena.core.options import public
from arena.core.plain import Result
from arena.jobs.bundles import unpacked
from arena.jobs.checks import check_outputs
from arena.jobs.options import ImportOptions
from arena.storage.battles import load_evidence
from arena.storage.catalogue import load_boards, load_rankings
from arena.storage.database import exists, sole_run
from arena.storage.files import load_file_index, load_stored_dataset
from arena.storage.findings import save_findings
from arena.storage.locks import is_database
from arena.storage.merge import Added, Imported, merge, unload
from arena.suites import SUITES


@dataclass(frozen=True)
class Import(Result):
    """What an import did for each board and judge, and the votes that it added and withdrew."""

    imported: tuple[Imported, ...]
    new_votes: int = 0
    withdrawn_votes: int = 0


@public(ImportOptions, "source")
def import_(options: ImportOptions) -> Import:
    """Add other databases, bundles or a GenArena folder to `db`, as `arena import` does.

    Databases and bundles are added all or not at all, and are not changed. Importing again adds
    only what is new.
    """
    sources, db, prompts, board = options.source, options.db, options.prompts, options.board
    for path in (*sources, prompts):
        if path and not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
    before = load_boards(db)
    if len(sources) == 1 and sources[0].is_dir():
        done = _import_folder(sources[0], db, prompts, board)
    else:
        _check_files(sources, db, prompts)
        with sole_run(db):
            done = _summary(db, _merge_files(sources, db, board))
    # Earlier releases checked no outputs, and a model of one side may equal one of the other.
    for edition in load_boards(db):
        if edition not in before:
            dataset = load_stored_dataset(db, edition, load_file_index(db))
            save_findings(db, check_outputs(dataset, db), edition=edition, kinds=KINDS)
    return done


def _import_folder(folder: Path, db: Path, prompts: Path | None, board: str | None) -> Import:
    for suite in SUITES:
        if (imported := suite.import_folder(folder, db, prompts, board)) is not None:
            return Import(tuple(imported))
    raise InputError(
        f"{folder} holds no GenArena battle log (SUBSET/pk_logs/EXPERIMENT/*.jsonl). Name the "
        "arena's folder, and unpack any zip files. Votes and scores need no import: "
        "`arena leaderboard FILE` reads them."
    )


def _check_files(sources: Sequence[Path], db: Path, prompts: Path | None) -> None:
    if prompts or not sources or any(map(Path.is_dir, sources)):
        raise InputError("Name databases and bundles, or one GenArena folder with its --prompts.")
    for path in sources:
        if db.exists() and path.samefile(db):
            raise InputError(
                f"{path} is the database that it would be added to. Give another --db."
            )
        if not (is_database(path) or is_zipfile(path)):
            raise InputError(
                f"{path} is neither a database nor a whole bundle. Copy it again. Votes and scores "
                "need no import: `arena leaderboard FILE` reads them."
            )


def _merge_files(sources: Sequence[Path], db: Path, board: str | None) -> Added:
    existed = exists(db)
    try:
        with ExitStack() as stack:
            folders = {
                path: Path(stack.enter_context(tempfile.TemporaryDirectory())) for path in sources
            }
            for path, folder in folders.items():
                if is_database(path):
                    unload(path, folder)
                else:
                    stack.enter_context(unpacked(path, folder, Path(f"{db.absolute()}.files")))
            return merge(folders, db, board)
    except BaseException:
        if not existed:
            for made in (db, Path(f"{db}.wal")):
                made.unlink(missing_ok=True)
        raise


def _summary(db: Path, added: Added) -> Import:
    ranked = {judge for _, judge in added.matches}
    places = [*added.matches, *((None, judge) for judge in added.judges if judge not in ranked)]
    imported = tuple(_of_judge(db, added, *place) for place in places)
    return Import(imported, added.votes, added.withdrawn)


def _of_judge(db: Path, added: Added, board: str | None, judge: str) -> Imported:
    notes = []
    if differing := added.differing.pop(judge, 0):
        notes.append(
            f"{differing:,} calls were answered differently in the two databases. The earlier "
            "verdict is kept."
        )
    # Popped, so that a judge of several boards has its verdicts counted once.
    done = Imported(
        added.judges[judge], notes=tuple(notes), new_verdicts=added.verdicts.pop(judge, 0)
    )
    if board is None:
        return done
    edition = next(each.edition for each in load_rankings(db, board) if each.fingerprint == judge)
    evidence = load_evidence(db, board=edition.label, judge=judge)
    assert evidence.battles is not None
    return replace(
        done,
        models=len(edition.models),
        battles=len(evidence.battles),
        failed=evidence.failed,
        new=added.matches[board, judge],
        board=board,
        edition=edition.number,
    )
