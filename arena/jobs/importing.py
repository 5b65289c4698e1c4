"""`arena import`: evidence from elsewhere, added to a database."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import is_zipfile

from arena.core.errors import InputError
from arena.jobs.bundles import unpacked
from arena.storage.battles import arenas, load_evidence
from arena.storage.database import exists, reading, sole_run
from arena.storage.locks import is_database
from arena.storage.merge import Added, Imported, merge, unload

_FOLDER_IMPORTER = "arena.suites.genarena.importing:import_genarena"


@dataclass(frozen=True)
class Import:
    """What an import did, for each judge."""

    imported: tuple[Imported, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"imported": [asdict(one) | {"notes": list(one.notes)} for one in self.imported]}


def import_(
    source: str | PathLike[str] | Sequence[str | PathLike[str]],
    *,
    db: str | PathLike[str] = "arena.duckdb",
    prompts: str | PathLike[str] | None = None,
) -> Import:
    """Add other databases, bundles or a GenArena folder to `db`, as `arena import` does.

    Databases and bundles are added all or not at all, and are not changed. Importing again adds
    only what is new. `prompts` is GenArena's data folder.
    """
    sources = [Path(path) for path in ([source] if isinstance(source, str | PathLike) else source)]
    db, prompts = Path(db), None if prompts is None else Path(prompts)
    for path in (*sources, prompts):
        if path and not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
    if len(sources) == 1 and sources[0].is_dir():
        return Import(tuple(resolve_name(_FOLDER_IMPORTER)(sources[0], db, prompts)))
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
    with sole_run(db):
        added = _merge_files(sources, db)
    with reading(db) as connection:
        ranked = {arena.fingerprint for arena in arenas(connection)}
    return Import(tuple(_summary(db, judge, new, judge in ranked) for judge, new in added.items()))


def _merge_files(sources: Sequence[Path], db: Path) -> dict[str, Added]:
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
            return merge(folders, db)
    except BaseException:
        if not existed:
            for made in (db, Path(f"{db}.wal")):
                made.unlink(missing_ok=True)
        raise


def _summary(db: Path, judge: str, added: Added, ranked: bool) -> Imported:
    models = battles = failed = 0
    notes = []
    if ranked:
        evidence = load_evidence(db, judge=judge)
        assert evidence.outputs is not None and evidence.battles is not None
        models, battles = evidence.outputs["model"].nunique(), len(evidence.battles)
        failed = evidence.failed
    if added.differing:
        notes.append(
            f"{added.differing:,} calls were answered differently in the two databases. The "
            "earlier verdict is kept."
        )
    return Imported(
        added.name, models, battles, failed, added.matches, tuple(notes), added.verdicts
    )
