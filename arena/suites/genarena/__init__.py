"""GenArena: its folders, and its battle logs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from arena.suites.suite import Suite

if TYPE_CHECKING:
    import pandas as pd

    from arena.core.content import Dataset
    from arena.core.media_files import FileIndex
    from arena.storage.merge import Imported


class GenArena(Suite):
    def read_outputs(
        self, path: Path, prompts: Path | pd.DataFrame | None, files: FileIndex
    ) -> Dataset | None:
        from arena.suites.genarena.layout import read_layout

        return read_layout(path, prompts, files)

    def import_folder(
        self, folder: Path, db: Path, prompts: Path | None, board: str | None
    ) -> list[Imported] | None:
        from arena.suites.genarena.importing import import_genarena

        return import_genarena(folder, db, prompts, board)


SUITE = GenArena()
