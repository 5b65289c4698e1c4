"""Runs that end badly, each in a process of its own: `python -m tests.run.victim JOB DIR`.

The victims are forked from one parent, so that all of them cost one start-up.
"""

import asyncio
import os
import random
import resource
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import arena.jobs.run
from arena.storage import database, ledger
from tests.fakes import FakeJudge

# A victim dies after this many more DuckDB calls, or else inside a migration. While it is
# `waiting` for a verdict to be committed, the calls do not count.
DOOM = {"steps": None, "waiting": False, "migrating": False, "commits": 0}


class PacedJudge(FakeJudge):
    """Gives 20 verdicts a commit, so that kills fall mid-run on a machine of any speed."""

    async def compare(self, prompt, first, second):
        while len(self.calls) >= 20 * DOOM["commits"]:
            await asyncio.sleep(0.01)
        return await super().compare(prompt, first, second)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Doomed:
    """A DuckDB connection that counts down, and notes what each commit made durable."""

    def __init__(self, connection, committed):
        self.connection, self.committed = connection, committed

    def __getattr__(self, name):
        return getattr(self.connection, name)

    def step(self):
        DOOM["steps"] -= not DOOM["waiting"]
        if DOOM["steps"] == 0:
            # An alarm's default action kills as bluntly as SIGKILL, and lands inside the call.
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 0.004))

    def execute(self, query, *values):
        self.step()
        result = self.connection.execute(query, *values)
        if DOOM["migrating"] and "INSERT INTO arena_format" in query:
            die()
        return result

    def commit(self):
        self.step()
        self.connection.commit()
        DOOM["commits"] += 1
        (count,) = self.connection.execute("SELECT count(*) FROM verdicts").fetchone()
        DOOM["waiting"] &= not count
        with self.committed.open("a") as file:
            file.write(f"{count}\n")


def doom(committed):
    attached = database._attached

    @contextmanager
    def doomed(*args, **options):
        with attached(*args, **options) as connection:
            watched = Doomed(connection, committed)
            yield watched
            watched.step()

    database._attached = doomed


def forked(work):
    """The exit code of `work` in a child; negative if a signal ended it."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        work()
    except BaseException:  # noqa: BLE001 - a child must never return into its parent's loop
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def check(db, committed):
    """It opens, holds every committed verdict, and holds nothing twice."""
    promised = max(map(int, committed.read_text().split() or [0]))
    if not db.exists():
        assert promised == 0
        return
    with database.reading(db) as connection:
        stored, distinct = connection.execute(
            "SELECT count(*), count(DISTINCT (prompt, first, second, vote)) FROM verdicts"
        ).fetchone()
        doubled = connection.execute(
            "SELECT prompt_id, a, b FROM matches GROUP BY ALL HAVING count(*) > 1"
        ).fetchall()
    assert promised <= stored == distinct, (promised, stored, distinct)
    assert not doubled


def kills(folder, count):
    """Kill runs at seeded moments, five to a database, printing the verdicts then committed."""
    ledger._LEAST_PAUSE = ledger._MOST_PAUSE = 0.01
    rng = random.Random(0)
    for kill in range(int(count)):
        db, committed = folder / f"{kill // 5}.duckdb", folder / f"{kill // 5}.committed"
        committed.touch()
        migrating = kill in (0, 10, 25)  # While the file is made.

        def victim(db=db, committed=committed, kill=kill):
            random.seed(kill)
            doom(committed)
            arena.run(folder, judge=PacedJudge(delay=0.002), db=db)
            time.sleep(0.01)
            die()

        waiting = kill % 2 == 1
        steps = -1 if migrating else rng.randrange(1, 30 if waiting else 200)
        DOOM.update(steps=steps, waiting=waiting, migrating=migrating)
        assert forked(victim) in (-signal.SIGKILL, -signal.SIGALRM)
        assert forked(lambda db=db, committed=committed: check(db, committed)) == 0, kill
        print(max(map(int, committed.read_text().split() or [0])), flush=True)


def full_disk(folder):
    """A run whose files may not grow, which DuckDB meets as it would a full disk."""
    db = folder / "arena.duckdb"
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def fill(*_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    try:
        arena.run(folder, judge=FakeJudge(fails=fill), schedule="round-robin", db=db)
    except arena.InputError as error:
        print(error)


def read_only(folder):
    db, judge = folder.parent / "arena.duckdb", FakeJudge("another")
    assert arena.leaderboard(db).battles == 40
    try:
        arena.run(folder, judge=judge, db=db)
    except arena.InputError as error:
        print(error)
    assert not judge.calls


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (kills, full_disk, read_only)}
    jobs[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
