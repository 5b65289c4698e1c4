"""MPIE-Eval: bodies from images, measurements from bodies, scores from measurements."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from arena.core.errors import InputError
from arena.judges.registry import Kind
from arena.suites.suite import Overlay, Suite

if TYPE_CHECKING:
    import pandas as pd

    from arena.core.content import Dataset
    from arena.core.evidence import Evidence
    from arena.core.media_files import FileIndex
    from arena.judges.spec import JudgeSpec
    from arena.storage.boards import Ranking
    from arena.suites.command import Command, SuiteResult

_MESH = """Score pictures of people on MPIE-Eval's six axes, two of them from 3D bodies.

Give --judge a VLM for Count and Instruction, a scorer such as trained for Quality, or both.
Anatomy and Interaction need --multi-hmr or --bodies. Without them, bodies are only measured.
"""
_MINE = """Make an MPIE pack from the moments in which two people touch.

A VLM describes each moment in its instruction only if --judge names one.
"""


def _refuse_judge(axis: str, spec: JudgeSpec) -> NoReturn:
    from arena.suites.mpie.front_ends import UNRANKED

    raise InputError(f"mesh:{axis} is not a judge. {UNRANKED}")


def _mesh(**given: Any) -> SuiteResult:
    from arena.suites.mpie.scoring import mesh

    return mesh(**given)


def _mine(**given: Any) -> SuiteResult:
    from arena.suites.mpie.mining.job import mine

    return mine(**given)


class Mpie(Suite):
    judges = (Kind("mesh:AXIS", _refuse_judge, "ray", listed=False),)

    def commands(self) -> list[Command]:
        from arena.suites.command import Command
        from arena.suites.mpie.options import MeshOptions, PackOptions

        return [
            Command("mesh", MeshOptions, _mesh, _MESH, "steps", resumable=True),
            Command("mine mpie", PackOptions, _mine, _MINE, "videos"),
        ]

    def read_outputs(
        self, path: Path, prompts: Path | pd.DataFrame | None, files: FileIndex
    ) -> Dataset | None:
        from arena.suites.mpie import layout, pack

        # A pack brings its own prompts.
        return layout.load_pack(path, files) if prompts is None and pack.is_pack(path) else None

    def read_source(self, path: Path, selector: str | None, board: str | None) -> Evidence | None:
        from arena.suites.mpie.records import is_mesh_source

        if not is_mesh_source(path, selector):
            return None
        from arena.suites.mpie import source  # It brings DuckDB, which a vote log is spared.

        return source.load(path, selector, board)

    def selectors(self, path: Path, selector: str | None) -> list[str]:
        from arena.suites.mpie import source

        return source.selectors(path, selector)

    def stored_scores(self, db: Path, ranking: Ranking) -> dict[str, Evidence]:
        from arena.suites.mpie import source

        return source.stored(db, ranking)

    def stored_overlay(self, db: Path) -> Overlay | None:
        from arena.suites.mpie import cache, overlay

        found = cache.Cache(db).sighted()
        return Overlay("mesh", overlay.LEGEND, found, overlay.stored_overlay) if found else None


SUITE = Mpie()
