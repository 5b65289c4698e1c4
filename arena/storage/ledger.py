"""One judge's verdicts: read once, added to in batches."""

import asyncio
import json
import logging
import sys
import threading
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from arena.core.errors import VerdictError
from arena.core.verdicts import Verdict, VerdictKey
from arena.storage.database import (
    BusyError,
    Connection,
    exists,
    now,
    reading,
    register_rows,
    writing,
)

log = logging.getLogger(__name__)

# Batches go out every second, less often where a large file makes them slow. This bounds what a
# killed run has to repeat.
_LEAST_PAUSE, _MOST_PAUSE = 1.0, 4.0
_KEY = "prompt first second vote"
# Another process, such as a best-of-N loop, may have stored the same verdict meanwhile.
_INSERT_NEW_VERDICTS = """
INSERT INTO verdicts BY NAME SELECT $1 AS judge, * FROM batch
ANTI JOIN (FROM verdicts WHERE judge = $1 AND prompt IN (SELECT prompt FROM batch))
USING (prompt, first, second, vote)
"""


class StoredJudge(Protocol):
    """A judge, as far as storage needs to know it."""

    name: str
    settings: Mapping[str, Any]
    pointwise: bool

    @property
    def fingerprint(self) -> str: ...


class PlayedMatch(NamedTuple):
    """A match that a run has dealt with, whether or not its calls succeeded."""

    run: int
    prompt_id: str
    a: str
    b: str
    prompt: str
    a_key: str
    b_key: str


def register_judge(connection: Connection, judge: StoredJudge) -> None:
    """Note what a fingerprint stands for."""
    connection.execute(
        "INSERT INTO judges SELECT $1, $2, $3, $4 WHERE $1 NOT IN (SELECT judge FROM judges)",
        [
            judge.fingerprint,
            judge.name,
            json.dumps(dict(judge.settings), default=str),
            judge.pointwise,
        ],
    )


class StoredLedger:
    """A referee's ledger, kept in the database. Use it with `async with`.

    Writing happens in a thread, so neither the disk nor a reader holds up the judge. If a write
    fails, the next `put` raises: calls whose verdicts cannot be kept are not worth paying for.
    """

    def __init__(
        self, path: Path, judge: StoredJudge, *, prompts: Collection[str] | None = None
    ) -> None:
        """With `prompts`, only the verdicts on prompts with those hashes are read."""
        self._prompts = None if prompts is None else list(prompts)
        self._path = path
        self._judge = judge
        self._soft: dict[VerdictKey, float] = {}
        self._hard: dict[VerdictKey, float] = {}
        self._failed_before: set[VerdictKey] = set()
        self._verdicts: list[tuple[object, ...]] = []
        self._failures: list[tuple[object, ...]] = []
        self._matches: list[tuple[object, ...]] = []
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._write_until_closed, daemon=True)
        self._error: Exception | None = None

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self.load)
        self._writer.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        while self._writer.is_alive():  # Not to_thread: its pool may be busy with images.
            await asyncio.sleep(0.005)
        self._check()

    def load(self) -> None:
        """Read the stored verdicts, without their replies."""
        if not exists(self._path):
            return
        with reading(self._path) as connection:
            wanted = "judge = $1 AND ($2 OR prompt IN (SELECT unnest($3::TEXT[])))"
            values = [self._judge.fingerprint, self._prompts is None, self._prompts or []]
            key_columns = "prompt, first, second, vote"
            connection.execute(f"SELECT {key_columns} FROM failures WHERE {wanted}", values)
            self._failed_before = set(map(VerdictKey._make, connection.fetchall()))
            connection.execute(
                f"SELECT {key_columns}, log_odds, soft FROM verdicts WHERE {wanted}", values
            )
            while rows := connection.fetchmany(10_000):
                for prompt, first, second, vote, log_odds, soft in rows:
                    key = VerdictKey(
                        sys.intern(prompt), sys.intern(first), sys.intern(second), vote
                    )
                    (self._soft if soft else self._hard)[key] = log_odds

    @property
    def size(self) -> int:
        return len(self._soft) + len(self._hard)

    def get(self, key: VerdictKey) -> Verdict | None:
        if key in self._soft:
            return Verdict(self._soft[key])
        return Verdict(self._hard[key], soft=False) if key in self._hard else None

    def put(self, key: VerdictKey, verdict: Verdict) -> None:
        self._check()
        (self._soft if verdict.soft else self._hard)[key] = verdict.log_odds
        usage = verdict.prompt_tokens, verdict.completion_tokens, verdict.seconds
        self._verdicts.append((*key, verdict.log_odds, verdict.soft, verdict.reply, *usage, now()))

    def fail(self, key: VerdictKey, error: VerdictError) -> None:
        self._check()
        self._failures.append((*key, str(error), error.reply, now()))

    def failed_before(self, key: VerdictKey) -> bool:
        """Whether this call failed in an earlier run."""
        return key in self._failed_before

    def played(self, match: PlayedMatch) -> None:
        """Add a match to the judge's arena, in the same batch as its verdicts or a later one."""
        self._matches.append(match)

    def _check(self) -> None:
        if self._error:
            raise self._error

    def _write_until_closed(self) -> None:
        pause, closing = _LEAST_PAUSE, False
        while not (closing or self._error):
            closing = self._closing.wait(pause)
            started = time.monotonic()
            try:
                self._write()
            except Exception as error:  # noqa: BLE001 - raised again where it can stop the run
                if isinstance(error, BusyError) and not closing:
                    log.warning("Verdicts are waiting in memory. %s", error)
                else:
                    self._error = error
            pause = min(_MOST_PAUSE, max(_LEAST_PAUSE, 5 * (time.monotonic() - started)))

    def _write(self) -> None:
        # Matches first: every match taken then finds its verdicts in this batch or an earlier one.
        queues = self._matches, self._verdicts, self._failures
        matches, verdicts, failures = batches = [queue.copy() for queue in queues]
        if not any(batches):
            return
        judge = [self._judge.fingerprint]
        with writing(self._path) as connection:
            register_judge(connection, self._judge)
            if verdicts:
                usage = "prompt_tokens completion_tokens seconds"
                register_rows(
                    connection, "batch", f"{_KEY} log_odds soft reply {usage} created", verdicts
                )
                connection.execute(_INSERT_NEW_VERDICTS, judge)
            for table, columns, rows in (
                ("failures", f"{_KEY} cause reply created", failures),
                ("matches", " ".join(PlayedMatch._fields), matches),
            ):
                if rows:
                    register_rows(connection, "batch", columns, rows)
                    connection.execute(
                        f"INSERT INTO {table} BY NAME SELECT ? AS judge, * FROM batch", judge
                    )
        for queue, batch in zip(queues, batches, strict=True):
            del queue[: len(batch)]
