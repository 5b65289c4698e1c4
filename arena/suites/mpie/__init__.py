"""MPIE-Eval: bodies from images, measurements from bodies, scores from measurements."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from arena.judges.registry import Kind
from arena.suites.suite import Overlay, Suite

if TYPE_CHECKING:
    import pandas as pd

    from arena.core.content import Dataset
    from arena.core.evidence import Evidence
    from arena.core.media_files import FileIndex
    from arena.judges.interface import BaseJudge
    from arena.judges.spec import JudgeSpec
    from arena.storage.boards import Ranking


def _open_judge(axis: str, spec: JudgeSpec) -> BaseJudge:
    from arena.suites.mpie.judge import MeshJudge

    return MeshJudge(axis, spec)


class Mpie(Suite):
    judges = (Kind("mesh:anatomy|interaction", _open_judge, "ray"),)

    def read_outputs(
        self, path: Path, prompts: Path | pd.DataFrame | None, files: FileIndex
    ) -> Dataset | None:
        from arena.suites.mpie import pack

        # A pack brings its own prompts.
        return pack.load_pack(path, files) if prompts is None and pack.is_pack(path) else None

    def read_source(self, path: Path, selector: str | None, board: str | None) -> Evidence | None:
        from arena.suites.mpie import source

        return source.load(path, selector, board)

    def selectors(self, path: Path, selector: str | None) -> list[str]:
        from arena.suites.mpie import source

        return source.selectors(path, selector)

    def stored_scores(self, db: Path, ranking: Ranking) -> dict[str, Evidence]:
        from arena.suites.mpie import source

        return source.stored(db, ranking)

    def stored_overlay(self, db: Path, digests: list[str]) -> Overlay | None:
        from arena.suites.mpie import overlay

        found = overlay.with_overlay(db, digests)
        return Overlay("mesh", overlay.LEGEND, found, overlay.stored_overlay) if found else None


SUITE = Mpie()
