"""Readers of a published system's own files, which the caller hands to this room."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

import pandas as pd

from arena.core.content import Dataset, Prompt
from arena.core.media_files import FileIndex


class Published(Protocol):
    """The part of a suite that reads. Each method returns None for a path that is not its own."""

    def read_outputs(
        self, path: Path, prompts: Path | pd.DataFrame | None, files: FileIndex
    ) -> Dataset | None: ...

    def read_prompts(
        self, path: Path, files: FileIndex, names: Collection[str]
    ) -> tuple[Prompt, ...] | None: ...
