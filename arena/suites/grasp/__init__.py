"""GRASP: its questions, its reward and its ID-corruption probe."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from arena.judges.registry import Kind
from arena.suites.suite import Suite

if TYPE_CHECKING:
    import pandas as pd

    from arena.core.content import Dataset, Prompt
    from arena.core.media_files import FileIndex
    from arena.judges.interface import BaseJudge
    from arena.judges.spec import JudgeSpec


def _open_judge(argument: str, spec: JudgeSpec) -> BaseJudge:
    from arena.suites.grasp.judge import GraspJudge

    return GraspJudge(argument, spec)


class Grasp(Suite):
    judges = (Kind("grasp", _open_judge),)

    def read_outputs(
        self, path: Path, prompts: Path | pd.DataFrame | None, files: FileIndex
    ) -> Dataset | None:
        from arena.suites.grasp.files import read_predictions

        return read_predictions(path, files)

    def read_prompts(
        self, path: Path, files: FileIndex, names: Collection[str]
    ) -> tuple[Prompt, ...] | None:
        from arena.suites.grasp.files import read_prompt_file

        return read_prompt_file(path, files, names)


SUITE = Grasp()
