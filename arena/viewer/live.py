"""The database as the pages see it: held in memory, and read again when the file changes."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from arena.jobs.options import RatingRules
from arena.report.analysis import AnalysisPlan
from arena.storage.database import is_running
from arena.viewer.snapshot import Snapshot, take_snapshot

log = logging.getLogger(__name__)

# A run cannot save while we read, so reading takes at most a fifth of the time.
_REST_PER_SECOND_READ = 4
# A small database is read within this, so a page waits for it rather than be stale.
_PATIENCE_SECONDS = 0.1

_MOST_HELD = 8

_Stamp = tuple[tuple[int, int], ...]


class View(NamedTuple):
    """`NAME[:EDITION]` and a judge's fingerprint. Empty ones are those that the viewer began on."""

    board: str = ""
    judge: str = ""


_HOME = View()


class Live:
    """Snapshots by view. Only a view's first page waits for the database to be read."""

    def __init__(self, db: Path, plan: AnalysisPlan) -> None:
        self.db = db
        self.problem: str | None = None
        self._plan = plan
        self._held: dict[View, tuple[_Stamp, Snapshot | None]] = {}
        self._reading = threading.Lock()
        self._rested_at = 0.0
        self._is_quick = True

    def snapshot(self, view: View = _HOME) -> Snapshot | None:
        """None until the database holds a run."""
        if view.board == self._home_board():
            view = view._replace(board="")
        held = self._held.get(view)
        if held is None:
            with self._reading:
                return self._read(view)
        if (
            held[0] != self._stamp()
            and time.monotonic() >= self._rested_at
            and self._reading.acquire(blocking=False)
        ):
            # Not a daemon: one that is inside DuckDB when Python exits aborts the process.
            reader = threading.Thread(target=self._read_behind, args=(view,), daemon=False)
            reader.start()
            reader.join(_PATIENCE_SECONDS if self._is_quick else 0)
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
        stamp = self._stamp()  # Taken first, so that a write during the read is noticed later.
        _, last = self._held.get(view, ((), None))
        snapshot = take_snapshot(self.db, self._plan_for(view), last)
        self._held[view] = stamp, snapshot
        if len(self._held) > _MOST_HELD:
            del self._held[next(each for each in self._held if each != _HOME)]
        return snapshot

    def _read_behind(self, view: View) -> None:
        started = time.monotonic()
        try:
            self._read(view)
            self.problem = None
        except Exception as error:  # noqa: BLE001 - stale results must never pass for fresh ones
            if self.problem != str(error):
                log.warning("Showing the last results that could be read. %s", error)
            self.problem = str(error)
        finally:
            took = time.monotonic() - started
            rest = min(30, _REST_PER_SECOND_READ * took) if is_running(self.db) else 0
            self._rested_at, self._is_quick = time.monotonic() + rest, took < 2 * _PATIENCE_SECONDS
            self._reading.release()

    def _stamp(self) -> _Stamp:
        stamps = []
        for path in (self.db, Path(f"{self.db}.wal")):
            with suppress(OSError):
                status = path.stat()
                stamps.append((status.st_mtime_ns, status.st_size))
        return tuple(stamps)
