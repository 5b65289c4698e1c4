"""What an audit returns."""

from dataclasses import dataclass, field

import pandas as pd

from arena.agreement.audit import Measures
from arena.agreement.estimates import Estimate
from arena.core.plain import Result


@dataclass(frozen=True)
class JudgeAudit:
    """`tasks` is empty where there is only one. `advantage` is over the audit's first judge."""

    judge: str
    overall: Measures
    tasks: dict[str, Measures]
    advantage: Estimate | None


@dataclass(frozen=True)
class Audit(Result):
    """How far judges agree with people. The guide to audits defines each figure.

    pairs: those with a winner, which are scored. `ties` and `unlabelled` count the others.
    judges: a panel first and then its members, for each rubric.
    hard: how many hard pairs were written, if any were asked for.
    failed: the pairs that a live judge failed on, or had no budget left for.
    cost: in dollars, where the judge's price is known.
    """

    benchmark: str
    pairs: int
    ties: int
    unlabelled: int
    judges: tuple[JudgeAudit, ...] = field(repr=False)
    hard: int | None
    calls: int
    failed: int
    cost: float | None
    notes: tuple[str, ...]

    def to_pandas(self) -> pd.DataFrame:
        """A row per judge: its pair accuracy and its advantage over the first, with intervals."""
        columns = "accuracy", "low", "high", "pairs", "advantage", "advantage_low", "advantage_high"
        none = [None] * 4
        rows = [
            [*(each.overall.accuracy.pair_accuracy or none), *(each.advantage or none)[:3]]
            for each in self.judges
        ]
        table = pd.DataFrame(rows, [each.judge for each in self.judges], list(columns), float)
        return table.rename_axis("judge").reset_index()
