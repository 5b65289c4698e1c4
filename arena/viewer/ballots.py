"""What a person is shown to vote on: a study's list, or the judged matches of a board.

A ballot's id follows from the person and the content. So nothing need be remembered of an open
ballot, and it can be voted on after a restart.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.content import Part
from arena.core.hashing import digest_bytes
from arena.core.media import Media
from arena.core.studies import Study, StudyTask
from arena.jobs.study.answers import vote_for
from arena.report.previews import locate
from arena.storage.human_votes import HumanVote
from arena.viewer.snapshot import Snapshot

_MOST_DRAWS = 300

# By the id of each ballot that has been voted on, that of its vote. The latest comes last.
Voted = dict[str, str]


class Ballot(NamedTuple):
    """`vote` lacks its label. `sections` has the parts of the prompt, the left and the right."""

    id: str
    vote: HumanVote
    sections: Sequence[Sequence[Part]]


@dataclass(frozen=True)
class StudyList:
    """One rater's tasks, by id and in order. `contents` has their parts, by digest."""

    study: Study
    voter: str
    tasks: Mapping[str, StudyTask]
    contents: Mapping[str, Sequence[Part]]

    @property
    def key(self) -> tuple[str, ...]:
        return "study", self.study.name, self.voter

    def voted(self, votes: pd.DataFrame) -> Voted:
        own = votes[(votes["study"] == self.study.name) & votes["task"].isin(list(self.tasks))]
        return dict(zip(own["task"], own["id"], strict=True))

    def remaining(self, voted: Voted) -> list[str]:
        return [task for task in self.tasks if task not in voted]

    def ballot(self, ballot_id: str) -> Ballot | None:
        if (task := self.tasks.get(ballot_id)) is None:
            return None
        sections = [self.contents[digest] for digest in (task.prompt, task.first, task.second)]
        return Ballot(ballot_id, vote_for(self.study.name, task, "", self.voter), sections)


class MatchDraw:
    """A board's judged matches, in a random order and on random sides that are the voter's own."""

    study = None

    def __init__(self, voter: str, snapshot: Snapshot) -> None:
        self.voter, self._snapshot = voter, snapshot
        self.key = "board", snapshot.ranking.edition.label, voter.lower()
        content, matches = snapshot.catalog.content, snapshot.matches
        self._a, self._b = (content[side[: matches.judged]] for side in (matches.a, matches.b))
        self._numbers = self._shuffled(self._a + self._b)

    def voted(self, votes: pd.DataFrame) -> Voted:
        sides, known = votes[["a", "b"]].to_numpy(np.uint64), self._snapshot.catalog.content
        is_known = np.isin(sides, known[np.isin(known, sides)]).all(axis=1)
        own = is_known & votes["study"].isna().to_numpy()
        numbers = self._shuffled(sides[own].sum(axis=1))
        return dict(zip(map(str, numbers), votes["id"][own], strict=True))

    def remaining(self, voted: Voted) -> list[str]:
        """The first few. None can be skipped, since skipping hard pairs would bias the sample."""
        first = np.sort(self._numbers)[: len(voted) + _MOST_DRAWS]
        return [number for number in dict.fromkeys(map(str, first)) if number not in voted]

    def ballot(self, ballot_id: str) -> Ballot | None:
        """None too where something that the judge saw cannot be shown."""
        if not ballot_id.isdecimal() or len(ballot_id) > 20:
            return None
        if not len(rows := np.flatnonzero(self._numbers == int(ballot_id))):
            return None
        row, catalog = rows[0], self._snapshot.catalog
        a, b, *_ = self._snapshot.matches[row]
        a_first = bool(self._a[row] < self._b[row]) == (int(ballot_id) % 2 == 0)
        prompt = catalog.prompt(a.prompt_id)
        found = [
            [locate(catalog, part.digest) if isinstance(part, Media) else part for part in of.parts]
            for of in ((prompt, a, b) if a_first else (prompt, b, a))
        ]
        if not (a.parts and b.parts) or any(None in parts for parts in found):
            return None
        vote = HumanVote(
            voter=self.voter,
            prompt_id=prompt.id,
            a=a.model,
            b=b.model,
            prompt=prompt.digest,
            a_digest=a.digest,
            b_digest=b.digest,
            label="",
            a_first=a_first,
        )
        sections = [[part for part in parts if part is not None] for parts in found]
        return Ballot(ballot_id, vote, sections)

    def _shuffled(self, pairs: NDArray[np.uint64]) -> NDArray[np.uint64]:
        seed = np.uint64(int(digest_bytes(self.voter.lower().encode())[:16], 16))
        return np.asarray(pd.util.hash_array(pairs ^ seed))


Ballots = StudyList | MatchDraw


def next_two(ballots: Ballots, remaining: Sequence[str]) -> Iterator[Ballot]:
    return islice(filter(None, map(ballots.ballot, remaining)), 2)
