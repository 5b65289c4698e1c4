"""`arena import`: evidence from elsewhere, added to a database."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from arena.core.errors import InputError

_FOLDER_IMPORTER = "arena.suites.genarena.importing:import_genarena"


def import_(source: Path, *, db: Path, prompts: Path | None = None) -> list[Any]:
    """Add the battles in `source` to `db`. Importing again adds only what is new."""
    if not source.exists():
        raise InputError(f"There is no folder {source}. Check the path.")
    if prompts is not None and not prompts.exists():
        raise InputError(f"There is no file or folder {prompts}. Check --prompts.")
    return list(resolve_name(_FOLDER_IMPORTER)(source, db, prompts))
