"""Blind voting: which match a voter sees, and what becomes of the vote."""

import secrets
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from cachetools import LRUCache

from arena.core.content import Part
from arena.core.media import Media
from arena.report.previews import locate
from arena.storage.human_votes import HumanVote, load_human_votes, save_human_vote, undo_human_vote
from arena.viewer.snapshot import Snapshot

CHOICES = ("left", "right", "tie", "both_bad")
_MOST_DRAWS = 300


@dataclass(frozen=True)
class Ballot:
    """A match as one voter sees it. `vote` lacks its label, and its id is random.

    `sections` holds the parts of the prompt, the left output and the right output.
    """

    vote: HumanVote
    sections: tuple[tuple[Part, ...], ...]
    desk: "Voter"


@dataclass
class Voter:
    """The matches that one person has voted on in one arena, and their open ballot."""

    voted: list[tuple[str, str, str]]
    ballot: Ballot | None = None


class Ballots:
    """Hands out ballots and stores the votes. Only random ids leave the server."""

    def __init__(self, db: Path, seed: int | None = None) -> None:
        self._db = db
        self._desks: LRUCache[tuple[str, str, str], Voter] = LRUCache(1000)
        self._ballots: LRUCache[str, Ballot] = LRUCache(10_000)
        self._turn = threading.RLock()
        self._random = np.random.default_rng(seed)

    def desk(self, snapshot: Snapshot, voter: str) -> Voter:
        """The voter's desk, with an open ballot unless no match is left to show.

        A ballot stays until it is voted on: skipping hard pairs would bias the sample.
        """
        with self._turn:
            desk = self._desk(snapshot, voter)
            if desk.ballot is None or not self._can_be_shown(snapshot, desk.ballot):
                desk.ballot = self._draw(snapshot, voter, desk)
            return desk

    def ballot(self, ballot_id: str) -> Ballot | None:
        with self._turn:
            return self._ballots.get(ballot_id)

    def cast(self, ballot_id: str, choice: str) -> bool:
        """Store a vote, or return False if the ballot is unknown. A second click does nothing."""
        with self._turn:
            ballot = self._ballots.get(ballot_id)
            if ballot is not None and ballot.desk.ballot is ballot:
                vote = ballot.vote
                sides = {"left": "ba"[vote.a_first], "right": "ab"[vote.a_first]}
                save_human_vote(self._db, replace(vote, label=sides.get(choice, choice)))
                ballot.desk.voted.append((vote.prompt_id, vote.a, vote.b))
                ballot.desk.ballot = None
            return ballot is not None

    def undo(self, snapshot: Snapshot, voter: str, voted: int) -> None:
        """Withdraw the voter's last vote in this arena, and show its match again as it was.

        `voted` is the count of votes on the voter's page, so that a double click undoes one.
        """
        with self._turn:
            desk = self._desk(snapshot, voter)
            if voted != len(desk.voted):
                return
            if undone := undo_human_vote(self._db, voter, snapshot.arena.fingerprint):
                desk.voted = self._voted(snapshot, voter)
                match = undone.prompt_id, undone.a, undone.b
                desk.ballot = self._issue(snapshot, voter, desk, match, undone.a_first)

    def _desk(self, snapshot: Snapshot, voter: str) -> Voter:
        key = snapshot.arena.fingerprint, snapshot.revision.content, voter
        if key not in self._desks:
            self._desks[key] = Voter(self._voted(snapshot, voter))
        return self._desks[key]

    def _can_be_shown(self, snapshot: Snapshot, ballot: Ballot) -> bool:
        media = [part for parts in ballot.sections for part in parts if isinstance(part, Media)]
        in_place = all(
            (found := locate(snapshot.catalog, part.digest)) and found.path == part.path
            for part in media
        )
        return in_place and ballot.vote.id in self._ballots

    def _voted(self, snapshot: Snapshot, voter: str) -> list[tuple[str, str, str]]:
        votes = load_human_votes(self._db, snapshot.arena.fingerprint)
        own = votes.loc[votes["voter"] == voter, ["prompt", "a", "b"]]
        return list(own.itertuples(index=False, name=None))

    def _draw(self, snapshot: Snapshot, voter: str, desk: Voter) -> Ballot | None:
        """Every judged match that the voter has not voted on is equally likely."""
        matches = snapshot.matches
        voted = matches.among(pd.DataFrame(desk.voted, columns=["prompt", "a", "b"]))
        rows = np.flatnonzero(~voted[: matches.judged])
        for row in self._random.choice(rows, min(len(rows), _MOST_DRAWS), replace=False):
            prompt_id, a, b, *_ = matches[row]
            a_first = bool(self._random.integers(2))
            if ballot := self._issue(snapshot, voter, desk, (prompt_id, a, b), a_first):
                return ballot
        return None

    def _issue(
        self,
        snapshot: Snapshot,
        voter: str,
        desk: Voter,
        match: tuple[str, str, str],
        a_first: bool,
    ) -> Ballot | None:
        """None where something that the judge saw cannot be shown."""
        prompt_id, a, b = match
        prompt, outputs = snapshot.catalog.prompt(prompt_id), snapshot.catalog.outputs(prompt_id)
        if prompt is None or not all(name in outputs and outputs[name].parts for name in (a, b)):
            return None
        left, right = (a, b) if a_first else (b, a)
        sections = []
        for parts in (prompt.parts, outputs[left].parts, outputs[right].parts):
            found = [
                locate(snapshot.catalog, p.digest) if isinstance(p, Media) else p for p in parts
            ]
            if None in found:
                return None
            sections.append(tuple(part for part in found if part is not None))
        hashes = prompt.digest, outputs[a].digest, outputs[b].digest
        vote = HumanVote(secrets.token_hex(16), voter, *match, *hashes, "", a_first)
        self._ballots[vote.id] = ballot = Ballot(vote, tuple(sections), desk)
        return ballot
