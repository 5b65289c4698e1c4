"""Rank generative models with a pairwise judge.

The names in `__all__` are the whole public API. Every module of this package is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from arena.judges import registry as _judges
from arena.suites import SUITES as _SUITES

if TYPE_CHECKING:  # For editors and type checkers, which cannot follow `__getattr__`.
    from arena.agreement.results import Comparison as Comparison, Comparisons as Comparisons
    from arena.core.content import Output as Output, Prompt as Prompt
    from arena.core.errors import (
        ArenaError as ArenaError,
        InputError as InputError,
        JudgeError as JudgeError,
        VerdictError as VerdictError,
    )
    from arena.core.media import Media as Media
    from arena.core.verdicts import Verdict as Verdict
    from arena.jobs.audit.results import Audit as Audit
    from arena.jobs.best.best import (
        best_of as best_of,
        best_of_async as best_of_async,
        best_of_batch as best_of_batch,
        best_of_batch_async as best_of_batch_async,
    )
    from arena.jobs.best.job import best as best
    from arena.jobs.best.results import Selection as Selection
    from arena.jobs.best.rewards import PairwiseReward as PairwiseReward
    from arena.jobs.best.stream import (
        best_of_stream as best_of_stream,
        best_of_stream_async as best_of_stream_async,
    )
    from arena.jobs.demo.job import demo as demo
    from arena.jobs.export import export as export
    from arena.jobs.importing import import_ as import_
    from arena.jobs.leaderboard import leaderboard as leaderboard
    from arena.jobs.run import dry_run as dry_run, run as run, run_async as run_async
    from arena.jobs.status import status as status
    from arena.jobs.study.answers import study_import as study_import
    from arena.jobs.study.plan import study_plan as study_plan
    from arena.jobs.study.results import study_results as study_results
    from arena.jobs.train.job import train as train
    from arena.judges.interface import Judge as Judge
    from arena.judges.loading import load_judge as load_judge
    from arena.ranking.results import (
        HeadToHead as HeadToHead,
        Leaderboard as Leaderboard,
        Standing as Standing,
    )
    from arena.report.audit import audit as audit
    from arena.report.compare import compare as compare
    from arena.report.document import write_report as write_report
    from arena.report.study_pack import study_export as study_export
    from arena.suites.grasp.reward import GraspReward as GraspReward
    from arena.suites.mpie.scoring import mesh as mesh
    from arena.viewer.job import serve as serve, view as view

__version__ = "0.3.0"

# Loaded on first use, so that `import arena` and `arena --help` stay instant.
_HOMES = {
    "arena.jobs.leaderboard": ["leaderboard"],
    "arena.report.compare": ["compare"],
    "arena.jobs.demo.job": ["demo"],
    "arena.jobs.status": ["status"],
    "arena.viewer.job": ["serve", "view"],
    "arena.core.content": ["Output", "Prompt"],
    "arena.core.errors": ["ArenaError", "InputError", "JudgeError", "VerdictError"],
    "arena.core.media": ["Media"],
    "arena.core.verdicts": ["Verdict"],
    "arena.jobs.run": ["dry_run", "run", "run_async"],
    "arena.judges.loading": ["load_judge"],
    "arena.judges.interface": ["Judge"],
    "arena.agreement.results": ["Comparison", "Comparisons"],
    "arena.ranking.results": ["HeadToHead", "Leaderboard", "Standing"],
    "arena.jobs.best.best": ["best_of", "best_of_async", "best_of_batch", "best_of_batch_async"],
    "arena.jobs.best.job": ["best"],
    "arena.jobs.best.results": ["Selection"],
    "arena.jobs.best.rewards": ["PairwiseReward"],
    "arena.suites.grasp.reward": ["GraspReward"],
    "arena.jobs.best.stream": ["best_of_stream", "best_of_stream_async"],
    "arena.report.audit": ["audit"],
    "arena.jobs.audit.results": ["Audit"],
    "arena.report.document": ["write_report"],
    "arena.jobs.train.job": ["train"],
    "arena.suites.mpie.scoring": ["mesh"],
    "arena.jobs.study.plan": ["study_plan"],
    "arena.report.study_pack": ["study_export"],
    "arena.jobs.study.answers": ["study_import"],
    "arena.jobs.study.results": ["study_results"],
    "arena.jobs.export": ["export"],
    "arena.jobs.importing": ["import_"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)

for _suite in _SUITES:
    _judges.offer(_suite.judges)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'arena' has no attribute {name!r}")
    return getattr(import_module(_HOME_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
