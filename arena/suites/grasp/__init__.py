"""GRASP: its questions, its reward and its ID-corruption probe."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arena.judges.registry import Kind
from arena.suites.suite import Suite

if TYPE_CHECKING:
    import pandas as pd

    from arena.core.content import Dataset, Prompt
    from arena.core.media_files import FileIndex
    from arena.judges.interface import BaseJudge
    from arena.judges.spec import JudgeSpec
    from arena.suites.command import Command, SuiteResult

_PROBE = """Relabel the people in GRASP questions, and measure the drop in a VLM's accuracy.

The VLM under test is the one that --judge names.
"""
_MINE = "Find gaze events in tracks, and write GRASP questions about them and about gestures."


def _open_judge(argument: str, spec: JudgeSpec) -> BaseJudge:
    from arena.suites.grasp.judge import GraspJudge

    return GraspJudge()


def _probe(**given: Any) -> SuiteResult:
    from arena.suites.grasp.probe import probe

    return probe(**given)


def _mine(**given: Any) -> SuiteResult:
    from arena.suites.grasp.mine import mine

    return mine(**given)


class Grasp(Suite):
    judges = (Kind("grasp", _open_judge),)

    def commands(self) -> list[Command]:
        from arena.suites.command import Command
        from arena.suites.grasp.options import ProbeOptions, QuestionOptions

        return [
            Command("probe", ProbeOptions, _probe, _PROBE, "questions"),
            Command("mine grasp", QuestionOptions, _mine, _MINE, "videos"),
        ]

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
