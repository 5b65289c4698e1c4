"""What a published system can add to arena."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from PIL import Image

    from arena.core.content import Dataset, Prompt
    from arena.core.evidence import Evidence
    from arena.core.media import Media
    from arena.core.media_files import FileIndex
    from arena.core.preferences import Opinion, Pair
    from arena.core.verdicts import Verdict
    from arena.judges.registry import Kind
    from arena.storage.boards import Ranking
    from arena.storage.merge import Imported
    from arena.suites.command import Command


@dataclass(frozen=True, eq=False)
class Overlay:
    """A drawing of what was measured, for the images whose hashes are in `digests`."""

    name: str
    legend: str
    digests: set[str]
    draw: Callable[[Path, Media], Image.Image | None]


class Suite:
    """A suite overrides what it has. Each reader returns None for a path that is not its own."""

    judges: tuple[Kind, ...] = ()

    def commands(self) -> list[Command]:
        return []

    def read_outputs(
        self, path: Path, prompts: Path | pd.DataFrame | None, files: FileIndex
    ) -> Dataset | None:
        """A layout that no pattern describes."""
        return None

    def read_prompts(
        self, path: Path, files: FileIndex, names: Collection[str]
    ) -> tuple[Prompt, ...] | None:
        """A prompt file that is no table. `names` are the outputs' file names."""
        return None

    def read_source(self, path: Path, selector: str | None, board: str | None) -> Evidence | None:
        """Scores of its own, as the source `path#selector`."""
        return None

    def selectors(self, path: Path, selector: str | None) -> list[str]:
        """The several sources that `path#selector` stands for in a comparison."""
        return []

    def read_pairs(self, path: Path) -> list[Pair] | None:
        """A benchmark of people's choices, to audit a judge on."""
        return None

    def read_verdicts(self, path: Path, read: Callable[[str], Verdict | None]) -> Opinion | None:
        """A judge's verdicts on such a benchmark. `read` turns a stated word into one."""
        return None

    def import_folder(
        self, folder: Path, db: Path, prompts: Path | None, board: str | None
    ) -> list[Imported] | None:
        """Add a folder of battles to the database."""
        return None

    def stored_scores(self, db: Path, ranking: Ranking) -> dict[str, Evidence]:
        """By name, the scores that the report and the viewer show beside this ranking."""
        return {}

    def stored_overlay(self, db: Path) -> Overlay | None:
        """What the viewer can draw over images that the database knows."""
        return None
