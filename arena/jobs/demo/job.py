"""The demo: a run on the synthetic set."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from arena.core.options import DEFAULT_DB, public
from arena.core.tasks import wait_for
from arena.jobs.demo import synthetic
from arena.jobs.options import DemoOptions
from arena.jobs.run import play
from arena.jobs.run_options import RunOptions
from arena.judges import registry
from arena.judges.spec import JudgeSpec
from arena.ranking.results import Leaderboard

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demo:
    """The synthetic set's leaderboard, and the database that holds its verdicts."""

    board: Leaderboard
    db: Path

    def to_dict(self) -> dict[str, Any]:
        return {**self.board.to_dict(), "synthetic": True, "true_order": list(synthetic.MODELS)}


@public(DemoOptions, "out")
def demo(options: DemoOptions) -> Demo:
    """Draw a small synthetic set whose true order is known and rank it, as `arena demo` does."""
    out, judge, db = options.out, options.judge, options.out / DEFAULT_DB
    synthetic.write_set(out)
    log.info("The pictures in %s are synthetic: drawn by code, then spoilt on purpose.", out)
    if isinstance(judge, JudgeSpec) and not judge.judges:
        judge = replace(judge, judges=(registry.DEFAULT.name,))
    run = RunOptions(
        outputs=out, judge=judge, schedule="round-robin", db=db, progress=options.progress
    )
    return Demo(wait_for(play(run)), db)
