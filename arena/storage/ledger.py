"""One judge's verdicts: read once, added to in batches."""

import asyncio
import hashlib
import json
import logging
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from arena.core.content import Output, Prompt
from arena.core.errors import VerdictError
from arena.core.secrets import without_secrets
from arena.core.usage import Usage
from arena.core.verdicts import Verdict, VerdictKey
from arena.storage.database import BusyError, exists, reading, writing
from arena.storage.sql import Connection, now, read_batches, register_rows

log = logging.getLogger(__name__)

# Batches go out every second, less often where a large file makes them slow. This bounds what a
# killed run has to repeat.
_LEAST_PAUSE, _MOST_PAUSE = 1.0, 4.0
_KEY, _USED = "prompt first second vote", "prompt_tokens completion_tokens cost"
_STORED = pa.schema({"high": "uint64", "low": "uint64", "log_odds": "double", "soft": "bool"})
_HASHED = """
SELECT (hash >> 64)::UBIGINT AS high, (hash & 18446744073709551615)::UBIGINT AS low, log_odds, soft
FROM (SELECT md5_number(concat_ws(' ', prompt, first, second, vote)) AS hash, * FROM verdicts)
"""
_WANTED = "WHERE judge = $1 AND ($2 OR prompt IN (SELECT unnest($3::TEXT[])))"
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

    @property
    def plain_on_pictures(self) -> bool: ...

    def key(self, prompt: Prompt, output: Output) -> str: ...


class PlayedMatch(NamedTuple):
    """A match that a run has dealt with, whether or not its calls succeeded."""

    run: int
    prompt_id: str
    a: str
    b: str
    prompt: str
    a_key: str
    b_key: str
    sample_a: str = ""
    sample_b: str = ""


def register_judge(connection: Connection, judge: StoredJudge) -> None:
    """Note what a fingerprint stands for."""
    connection.execute(
        "INSERT INTO judges SELECT $1, $2, $3, $4 WHERE $1 NOT IN (SELECT judge FROM judges)",
        [
            judge.fingerprint,
            judge.name,
            json.dumps(without_secrets(judge.settings), default=str),
            judge.pointwise,
        ],
    )


class _StoredVerdicts:
    """Sorted by the two halves of their keys' MD5 hashes: 25 bytes each, where a dict takes 250."""

    def __init__(
        self, batches: Iterable[pa.RecordBatch] = (), failed: Iterable[object] = ()
    ) -> None:
        self.failed = set(failed)
        rows = pa.Table.from_batches(batches, _STORED)
        order = np.argsort(rows["high"].to_numpy())
        self.get = lru_cache(4096)(self._find)  # A match asks for each key several times.
        self._high, self._low, self._log_odds, self._soft = (
            c.to_numpy()[order] for c in rows.columns
        )

    def __len__(self) -> int:
        return len(self._high)

    def _find(self, key: VerdictKey) -> Verdict | None:
        if not len(self._high):
            return None
        digest = hashlib.md5("{} {} {} {}".format(*key).encode(), usedforsecurity=False).digest()
        low, high = np.frombuffer(digest, "<u8")
        row = int(self._high.searchsorted(high))
        while row < len(self._high) and self._high[row] == high:
            if self._low[row] == low:
                return Verdict(self._log_odds.item(row), self._soft.item(row))
            row += 1
        return None


class StoredLedger:
    """A referee's ledger, kept in the database. Use it with `async with`.

    Writing happens in a thread, so neither the disk nor a reader holds up the judge. If a write
    fails, the next `put` raises: calls whose verdicts cannot be kept are not worth paying for.
    """

    def __init__(
        self, path: Path, judge: StoredJudge, *, prompts: Collection[str] | None = None
    ) -> None:
        """With `prompts`, only the verdicts on prompts with those hashes are read."""
        self._wanted = [judge.fingerprint, prompts is None, list(prompts or ())]
        self._is_whole = prompts is None
        self._path = path
        self._judge = judge
        self._soft: dict[VerdictKey, float] = {}
        self._hard: dict[VerdictKey, float] = {}
        self._verdicts: list[tuple[object, ...]] = []
        self._failures: list[tuple[object, ...]] = []
        self._matches: list[tuple[object, ...]] = []
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._write_until_closed, daemon=True)
        self._error: Exception | None = None

    async def __aenter__(self) -> Self:
        if not self._is_whole:  # All of a judge's are read when needed: a repeat needs none.
            await asyncio.to_thread(lambda: self._stored)
        self._writer.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        while self._writer.is_alive():  # Not to_thread: its pool may be busy with images.
            await asyncio.sleep(0.005)
        self._check()

    @cached_property
    def _stored(self) -> _StoredVerdicts:
        if not exists(self._path):
            return _StoredVerdicts()
        with reading(self._path) as connection:
            failed = f"SELECT prompt, first, second, vote FROM failures {_WANTED}"
            failures = connection.execute(failed, self._wanted).fetchall()
            return _StoredVerdicts(
                read_batches(connection, _HASHED + _WANTED, self._wanted), failures
            )

    @property
    def size(self) -> int:
        return len(self._stored) + len(self._soft) + len(self._hard)

    def get(self, key: VerdictKey) -> Verdict | None:
        if key in self._soft:
            return Verdict(self._soft[key])
        return Verdict(self._hard[key], soft=False) if key in self._hard else self._stored.get(key)

    def put(self, key: VerdictKey, verdict: Verdict) -> None:
        self._check()
        (self._soft if verdict.soft else self._hard)[key] = verdict.log_odds
        said = verdict.log_odds, verdict.soft, verdict.reply, verdict.seconds
        self._verdicts.append((*key, *said, *_used(verdict), now()))

    def fail(self, key: VerdictKey, error: VerdictError) -> None:
        self._check()
        self._failures.append((*key, str(error), error.reply, *_used(error.usage), now()))

    def failed_before(self, key: VerdictKey) -> bool:
        """Whether this call failed in an earlier run."""
        return key in self._stored.failed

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
                register_rows(
                    connection,
                    "batch",
                    f"{_KEY} log_odds soft reply seconds {_USED} created",
                    verdicts,
                )
                connection.execute(_INSERT_NEW_VERDICTS, judge)
            for table, columns, rows in (
                ("failures", f"{_KEY} cause reply {_USED} created", failures),
                ("matches", " ".join(PlayedMatch._fields), matches),
            ):
                if rows:
                    register_rows(connection, "batch", columns, rows)
                    connection.execute(
                        f"INSERT INTO {table} BY NAME SELECT ? AS judge, * FROM batch", judge
                    )
        for queue, batch in zip(queues, batches, strict=True):
            del queue[: len(batch)]


def forget_verdicts(
    path: Path, judge: StoredJudge, keys: Collection[VerdictKey], *, reply_start: str
) -> None:
    """Delete those of these verdicts whose reply starts so: they were inferred, and wrongly."""
    if keys:
        with writing(path) as connection:
            register_rows(connection, "batch", _KEY, list(keys))
            connection.execute(
                "DELETE FROM verdicts WHERE judge = ? AND starts_with(reply, ?) "
                "AND (prompt, first, second, vote) IN (SELECT (prompt, first, second, vote) "
                "FROM batch)",
                [judge.fingerprint, reply_start],
            )


def _used(call: Verdict | Usage) -> tuple[int, int, float | None]:
    return call.prompt_tokens, call.completion_tokens, call.cost
