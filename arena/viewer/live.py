"""The database as the pages see it: held in memory, and read again when the file changes."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from arena.report.analysis import ReportOptions
from arena.storage.database import is_running
from arena.viewer.snapshot import Snapshot, take_snapshot

log = logging.getLogger(__name__)

# A run cannot save while we read, so reading takes at most a fifth of the time.
_REST_PER_SECOND_READ = 4
# A small database is read within this, so a page waits for it rather than be stale.
_PATIENCE_SECONDS = 0.1

_Stamp = tuple[tuple[int, int], ...]


class Live:
    """Snapshots by judge. Only a judge's first page waits for the database to be read."""

    def __init__(self, db: Path, options: ReportOptions) -> None:
        self.db = db
        self.problem: str | None = None
        self._options = options
        self._held: dict[str | None, tuple[_Stamp, Snapshot | None]] = {}
        self._reading = threading.Lock()
        self._rested_at = 0.0
        self._is_quick = True

    def snapshot(self, judge: str | None = None) -> Snapshot | None:
        """The arena of the judge with this fingerprint. None until the database holds a run."""
        if judge not in self._held:
            with self._reading:
                self._read(judge)
        elif (
            self._held[judge][0] != self._stamp()
            and time.monotonic() >= self._rested_at
            and self._reading.acquire(blocking=False)
        ):
            # Not a daemon: one that is inside DuckDB when Python exits aborts the process.
            reader = threading.Thread(target=self._read_behind, args=(judge,), daemon=False)
            reader.start()
            reader.join(_PATIENCE_SECONDS if self._is_quick else 0)
        return self._held[judge][1]

    def _read(self, judge: str | None) -> None:
        stamp = self._stamp()  # Taken first, so that a write during the read is noticed later.
        earlier = [snapshot for _, snapshot in self._held.values() if snapshot]
        self._held[judge] = stamp, take_snapshot(self.db, self._options, judge, earlier)

    def _read_behind(self, judge: str | None) -> None:
        started = time.monotonic()
        try:
            self._read(judge)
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
