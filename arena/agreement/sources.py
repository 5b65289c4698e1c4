"""A source in a comparison: its ratings, and its battles if it has any."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from arena.agreement.matches import Opinions
from arena.core.evidence import Evidence
from arena.ranking.battles import Battles
from arena.ranking.indexing import battles_of
from arena.ranking.matches import places
from arena.ranking.rating import RatingOptions, rate
from arena.ranking.results import Leaderboard, Standing
from arena.ranking.standings import published_standings


@dataclass(frozen=True, eq=False)
class RatedSource:
    """It has `battles`, or else only a `finished` leaderboard."""

    name: str
    battles: Battles | None
    finished: Leaderboard | None = None

    @classmethod
    def of(cls, evidence: Evidence) -> "RatedSource":
        if evidence.battles is None and evidence.scores is None and evidence.board is not None:
            return cls(evidence.name, None, Leaderboard(published_standings(evidence.board), 0))
        return cls(evidence.name, battles_of(evidence))

    @cached_property
    def board(self) -> Leaderboard:
        if self.battles is not None:
            return rate(self.battles, RatingOptions())
        assert self.finished is not None
        return self.finished

    @cached_property
    def standings(self) -> dict[str, Standing]:
        return {row.model: row for row in self.board.models}

    @cached_property
    def opinions(self) -> Opinions | None:
        """None unless it is known on which prompt something was preferred."""
        known = self.battles is not None and len(self.battles.prompts)
        return Opinions(self.battles) if self.battles is not None and known else None

    def has(self, column: str) -> bool:
        return self.battles is not None and self.battles.has(column)

    def labelled_like(self, other: "RatedSource", column: str) -> "RatedSource":
        """This side with `other`'s column, joined by prompt, unless it has its own."""
        mine, theirs = self.battles, other.battles
        if mine is None or theirs is None or self.has(column) or not other.has(column):
            return self
        _, codes, values = theirs.labels(column)
        found = np.append(codes, -1)[places(mine.prompts, theirs.prompts)]
        if (found < 0).all():
            return self
        table = pd.DataFrame({column: np.array([*values, None], object)[found]}, mine.prompts)
        if mine.evidence.prompts is not None:
            table = table.join(mine.evidence.prompts)
        return RatedSource(self.name, replace(mine, evidence=replace(mine.evidence, prompts=table)))

    def split(self, column: str) -> dict[str, "RatedSource"]:
        assert self.battles is not None
        return {value: RatedSource(self.name, part) for value, part in self.battles.split(column)}
