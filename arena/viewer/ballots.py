"""Blind voting: which match a voter sees, and what becomes of the vote.

What a voter has voted on is read from the database each time, by content, so that another window,
another viewer or a repeated run can neither lose a vote nor count it twice.
"""

import secrets
import threading
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from cachetools import LRUCache

from arena.core.content import Part
from arena.core.media import Media
from arena.report.previews import locate
from arena.storage.human_votes import HumanVote, load_votes_by, save_human_votes, undo_human_vote
from arena.viewer.live import Live
from arena.viewer.snapshot import Snapshot

CHOICES = ("left", "right", "tie", "both_bad")
_MOST_DRAWS = 300


@dataclass(frozen=True)
class Ballot:
    """A match as one voter sees it. `vote` lacks its label.

    `sections` holds the parts of the prompt, the left output and the right output.
    `content` stands for the two outputs, whichever way round.
    """

    id: str
    vote: HumanVote
    sections: tuple[tuple[Part, ...], ...]
    content: int


@dataclass
class Voter:
    """A person, the board that they vote on, and their open ballot."""

    name: str
    snapshot: Snapshot
    ballot: Ballot | None = None


class Progress(NamedTuple):
    """A voter's next ballot, the votes cast on this board, and the matches still without one."""

    ballot: Ballot | None
    voted: int
    remaining: int


class Ballots:
    """Hands out ballots and stores the votes. Only random ids leave the server."""

    def __init__(self, live: Live, seed: int | None = None) -> None:
        self._live = live
        self._voters: LRUCache[tuple[str, str], Voter] = LRUCache(1000)
        self._ballots: LRUCache[str, Ballot] = LRUCache(10_000)
        self._lock = threading.RLock()
        self._random = np.random.default_rng(seed)

    def voter(self, name: str, snapshot: Snapshot) -> Voter:
        """A person has one open ballot on each board."""
        with self._lock:
            voter = self._voters.setdefault((name, snapshot.latest.board), Voter(name, snapshot))
        voter.snapshot = snapshot
        return voter

    def progress(self, voter: Voter) -> Progress:
        """A ballot stays open until it is voted on: skipping hard pairs would bias the sample."""
        with self._lock:
            votes, contents = self._votes(voter), _contents(voter.snapshot)
            voted = votes["a"].to_numpy() + votes["b"].to_numpy()
            rows = np.flatnonzero(~np.isin(contents, voted))
            ballot = voter.ballot
            if not (ballot and ballot.content in contents[rows] and self._can_show(voter, ballot)):
                # Every judged match without this voter's vote is equally likely.
                drawn = self._random.choice(rows, min(len(rows), _MOST_DRAWS), replace=False)
                issued = (self._issue(voter, row, bool(self._random.integers(2))) for row in drawn)
                voter.ballot = next(filter(None, issued), None)
            return Progress(voter.ballot, len(votes), len(rows))

    def ballot(self, ballot_id: str) -> Ballot | None:
        with self._lock:
            return self._ballots.get(ballot_id)

    def withdraw(self, ballot: Ballot) -> None:
        """For a ballot with a picture that cannot be drawn. Its voter gets another."""
        with self._lock:
            self._ballots.pop(ballot.id, None)

    def cast(self, ballot: Ballot, choice: str) -> bool:
        """Store a vote, or return False if the voter has already voted on this pair."""
        vote = ballot.vote
        sides = {"left": "a", "right": "b"} if vote.a_first else {"left": "b", "right": "a"}
        vote = replace(vote, label=sides.get(choice, choice))
        return save_human_votes(self._live.db, [vote]) != [None]

    def undo(self, voter: Voter, voted: int) -> bool:
        """Withdraw the voter's last vote on this board, and show its match again as it was.

        `voted` is the count on the voter's page. If that is out of date, nothing is undone.
        """
        with self._lock:
            votes, snapshot = self._votes(voter), voter.snapshot
            if voted != len(votes) or not voted:
                return False
            undo_human_vote(self._live.db, votes["id"].iloc[-1])
            left, right = (votes[side].to_numpy()[-1:] for side in "ab")
            for row in np.flatnonzero(_contents(snapshot) == left + right)[:1]:
                a_first = snapshot.catalog.content[snapshot.matches.a[row]] == left[0]
                voter.ballot = self._issue(voter, row, bool(a_first))
            return True

    def _votes(self, voter: Voter) -> pd.DataFrame:
        votes, known = load_votes_by(self._live.db, voter.name), voter.snapshot.catalog.content
        sides = votes[["a", "b"]].to_numpy()
        return votes[np.isin(sides, known[np.isin(known, sides)]).all(axis=1)]

    def _can_show(self, voter: Voter, ballot: Ballot) -> bool:
        for part in chain.from_iterable(ballot.sections):
            if isinstance(part, Media):
                found = locate(voter.snapshot.catalog, part.digest)
                if found is None or found.path != part.path:
                    return False
        return ballot.id in self._ballots

    def _issue(self, voter: Voter, row: int, a_first: bool) -> Ballot | None:
        """None where something that the judge saw cannot be shown."""
        catalog = voter.snapshot.catalog
        a, b, *_ = voter.snapshot.matches[row]
        prompt = catalog.prompt(a.prompt_id)
        left, right = (a, b) if a_first else (b, a)
        found = [
            [locate(catalog, part.digest) if isinstance(part, Media) else part for part in parts]
            for parts in (prompt.parts, left.parts, right.parts)
        ]
        if not (a.parts and b.parts) or any(None in parts for parts in found):
            return None
        sections = tuple(tuple(part for part in parts if part is not None) for parts in found)
        vote = HumanVote(
            voter=voter.name,
            prompt_id=prompt.id,
            a=a.model,
            b=b.model,
            prompt=prompt.digest,
            a_digest=a.digest,
            b_digest=b.digest,
            label="",
            a_first=a_first,
        )
        ballot = Ballot(secrets.token_hex(16), vote, sections, _contents(voter.snapshot, row)[0])
        self._ballots[ballot.id] = ballot
        return ballot


def _contents(snapshot: Snapshot, row: int | None = None) -> np.ndarray:
    """A number for the content of every judged match, or of one, whichever way round it is."""
    content, matches = snapshot.catalog.content, snapshot.matches
    rows = slice(matches.judged) if row is None else slice(row, row + 1)
    return np.asarray(content[matches.a[rows]] + content[matches.b[rows]])
