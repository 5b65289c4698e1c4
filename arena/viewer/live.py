"""The database as the pages see it: held in memory, and read again when the file changes."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from arena.jobs.options import RatingRules
from arena.report.analysis import AnalysisPlan
from arena.storage.database import is_running, stamp
from arena.viewer.snapshot import Snapshot, take_snapshot

log = logging.getLogger(__name__)

# A run or a voter cannot save while we read, so reading takes at most a fifth of the time.
_REST_PER_SECOND_READ = 4
# How long a page waits for a changed database to be read: during a run, and after one.
_BRIEF_SECONDS, _PATIENT_SECONDS = 0.5, 30.0

_MOST_HELD = 8


class View(NamedTuple):
    """`NAME[:EDITION]` and a judge's fingerprint. Empty ones are those that the viewer began on."""

    board: str = ""
    judge: str = ""


_HOME = View()


class Live:
    """Snapshots by view. A page waits to be current, but only briefly while a run goes on."""

    def __init__(self, db: Path, plan: AnalysisPlan) -> None:
        self.db = db
        self.problem: str | None = None
        self._plan = plan
        self._held: dict[View, tuple[object, Snapshot | None]] = {}
        self._reading = threading.Lock()
        self._rested_at = 0.0
        self._reader = ThreadPoolExecutor(1)
        self._pending: set[View] = set()

    def snapshot(self, view: View = _HOME, current: bool = True) -> Snapshot | None:
        """None until the database holds a run. Without `current`, the last one will do."""
        if view.board == self._home_board():
            view = view._replace(board="")
        held = self._held.get(view)
        if held is None:
            with self._reading:
                return self._read(view)
        if held[0] != stamp(self.db):
            is_patient = current and not is_running(self.db)
            if is_patient or (view not in self._pending and time.monotonic() >= self._rested_at):
                self._pending.add(view)
                read = self._reader.submit(self._read_behind, view)
                wait([read], _PATIENT_SECONDS if is_patient else _BRIEF_SECONDS if current else 0)
        return self._held.get(view, held)[1]

    def _home_board(self) -> str | None:
        _, home = self._held.get(_HOME, ((), None))
        return self._plan.rating.board or (home.latest.board if home else None)

    def _plan_for(self, view: View) -> AnalysisPlan:
        """An anchor, a column or a file of ratings says nothing of another board or edition."""
        rules = self._plan.rating
        if view.board:
            judge, ties, missing = view.judge or None, rules.ties, rules.missing
            return AnalysisPlan(
                RatingRules(board=view.board, judge=judge, ties=ties, missing=missing)
            )
        if view.judge:
            rules = replace(rules, board=self._home_board(), judge=view.judge)
        return replace(self._plan, rating=rules)

    def _read(self, view: View) -> Snapshot | None:
        before = stamp(self.db)  # Taken first, so that a write during the read is noticed later.
        _, last = self._held.get(view, ((), None))
        snapshot = take_snapshot(self.db, self._plan_for(view), last)
        self._held[view] = before, snapshot
        if len(self._held) > _MOST_HELD:
            del self._held[next(each for each in self._held if each != _HOME)]
        return snapshot

    def _read_behind(self, view: View) -> None:
        started = time.monotonic()
        try:
            with self._reading:
                if view not in self._held or self._held[view][0] != stamp(self.db):
                    self._read(view)
                    self.problem = None
        except Exception as error:  # noqa: BLE001 - stale results must never pass for fresh ones
            if self.problem != str(error):
                log.warning("Showing the last results that could be read. %s", error)
            self.problem = str(error)
        finally:
            now = time.monotonic()
            self._rested_at = now + min(30, _REST_PER_SECOND_READ * (now - started))
            self._pending.discard(view)
