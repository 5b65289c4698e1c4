"""A source in a comparison: its ratings, and its battles if it has any."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from arena.agreement.matches import Opinions, places
from arena.core.evidence import Evidence
from arena.ranking.battles import Battles, battles_of
from arena.ranking.design import Ints
from arena.ranking.naming import match_prompts
from arena.ranking.rating import RatingOptions, rate
from arena.ranking.results import Standing
from arena.ranking.standings import published_standings


@dataclass(frozen=True, eq=False)
class RatedSource:
    """It has `battles`, or else only the rows of a finished leaderboard."""

    name: str
    battles: Battles | None
    finished: tuple[Standing, ...] = ()

    @classmethod
    def of(cls, evidence: Evidence) -> "RatedSource":
        if evidence.battles is None and evidence.scores is None and evidence.board is not None:
            return cls(evidence.name, None, published_standings(evidence.board))
        return cls(evidence.name, battles_of(evidence))

    @cached_property
    def standings(self) -> dict[str, Standing]:
        """The rows that a leaderboard of this source shows."""
        rows = self.finished if self.battles is None else rate(self.battles, RatingOptions()).models
        return {row.model: row for row in rows}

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
        codes, values = theirs.labels(column)
        partners = match_prompts(mine.prompts, theirs.prompts)
        found = _per_prompt(theirs, codes)[places(mine.prompts, theirs.prompts, partners)[:-1]]
        if (found < 0).all():
            return self
        table = pd.DataFrame({column: np.array([*values, None], object)[found]}, mine.prompts)
        if mine.evidence.prompts is not None:
            table = table.join(mine.evidence.prompts)
        return RatedSource(self.name, replace(mine, evidence=replace(mine.evidence, prompts=table)))

    def split(self, column: str) -> dict[str, "RatedSource"]:
        assert self.battles is not None
        return {value: RatedSource(self.name, part) for value, part in self.battles.split(column)}

    def cluster_of_prompts(self, column: str) -> Ints:
        """A prompt without one value in the column is a cluster of its own."""
        assert self.battles is not None
        codes, values = self.battles.labels(column)
        found = _per_prompt(self.battles, codes)[:-1]
        return np.where(found >= 0, found, len(values) + np.arange(len(found)))


def _per_prompt(battles: Battles, codes: Ints) -> Ints:
    """Each prompt's code if its battles share one, else -1. A last -1 serves the index -1."""
    found = np.full(len(battles.prompts) + 1, -1)
    found[battles.prompt] = codes
    found[battles.prompt[found[battles.prompt] != codes]] = -1
    found[-1] = -1
    return found
