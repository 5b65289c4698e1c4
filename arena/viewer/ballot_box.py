"""The ballots' way to the database: many votes in one write, and no long wait for a held file."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

from arena.core.studies import Study
from arena.storage.database import BusyError
from arena.storage.human_votes import HumanVote, load_votes_by, save_human_votes, undo_human_vote
from arena.storage.studies import load_contents, load_studies, load_tasks
from arena.viewer.ballots import Ballots, StudyList, Voted

PATIENCE_SECONDS = 5.0

T = TypeVar("T")


class BallotBox:
    """One thread does all the reading and writing, so that a request can give up on it."""

    def __init__(self, db: Path) -> None:
        self._db = db
        self._clerk = ThreadPoolExecutor(1)
        self._worked_at = 0.0
        self._waiting: deque[tuple[HumanVote, Future[str | None]]] = deque()
        self._lists: dict[str, StudyList] = {}
        self._voted: dict[tuple[str, ...], Voted] = {}
        self._just_voted: set[tuple[str, ...]] = set()

    def study_list(self, token: str) -> StudyList | None:
        return self._lists.get(token) or self._result(self._submit(lambda: self._find(token)))

    def forget_studies(self) -> None:
        """So that their files are looked for again."""
        self._lists.clear()

    def voted(self, ballots: Ballots) -> Voted:
        """As the database has it. The page that follows a vote is spared the reading."""
        if ballots.key in self._just_voted:
            self._just_voted.discard(ballots.key)
        else:
            votes = self._result(self._submit(lambda: load_votes_by(self._db, ballots.voter)))
            self._voted[ballots.key] = ballots.voted(votes)
        return self._voted[ballots.key]

    def cast(self, ballots: Ballots, ballot_id: str, vote: HumanVote) -> bool:
        """Put a vote on disk, or return False if the person has already voted on this."""
        stored: Future[str | None] = Future()
        self._waiting.append((vote, stored))
        self._submit(lambda: None)
        vote_id = self._result(stored, is_vote=True)
        if vote_id and ballots.key in self._voted:
            self._voted[ballots.key] = self._voted[ballots.key] | {ballot_id: vote_id}
            self._just_voted.add(ballots.key)
        return vote_id is not None

    def undo(self, ballots: Ballots, vote_id: str) -> bool:
        """Withdraw a vote, unless it is not this person's latest."""
        self._just_voted.discard(ballots.key)
        if list(self.voted(ballots).values())[-1:] != [vote_id]:
            return False
        self._result(self._submit(lambda: undo_human_vote(self._db, vote_id)))
        return True

    def _find(self, token: str) -> StudyList | None:
        for study in load_studies(self._db) if token not in self._lists else ():
            if study.secret and token in map(study.token, study.raters):
                self._open(study)
        return self._lists.get(token)

    def _open(self, study: Study) -> None:
        tasks = load_tasks(self._db, study)
        contents = load_contents(self._db, tasks)
        for rater in study.raters:
            own = {task.task: task for task in tasks if task.rater == rater}
            self._lists[study.token(rater)] = StudyList(study, rater, own, contents)

    def _write(self) -> None:
        taken: list[Future[str | None]] = []

        def votes() -> Iterator[HumanVote]:
            """Read once the file is open, so that until then a request can take its vote back."""
            while self._waiting:
                vote, stored = self._waiting.popleft()
                if stored.set_running_or_notify_cancel():
                    taken.append(stored)
                    yield vote

        if not self._waiting:
            return
        try:
            ids = save_human_votes(self._db, votes())
        except Exception as error:  # noqa: BLE001 - each voter is told, and none is left waiting
            list(votes())
            for stored in taken:
                stored.set_exception(error)
        else:
            for stored, vote_id in zip(taken, ids, strict=True):
                stored.set_result(vote_id)

    def _submit(self, work: Callable[[], T]) -> Future[T]:
        def noted() -> T:
            try:
                self._write()  # Votes go first, or they would wait behind a crowd that arrives.
                return work()
            finally:
                self._worked_at = time.monotonic()

        return self._clerk.submit(noted)

    def _result(self, future: Future[T], is_vote: bool = False) -> T:
        """Waits for as long as the queue moves, and for a vote that is being written."""
        asked = time.monotonic()
        while not wait([future], PATIENCE_SECONDS / 10).done:
            is_stuck = time.monotonic() - max(asked, self._worked_at) > PATIENCE_SECONDS
            if is_stuck and (future.cancel() or not is_vote):
                raise BusyError(f"Another program holds {self._db}, so nobody can vote. Close it.")
        return future.result()
