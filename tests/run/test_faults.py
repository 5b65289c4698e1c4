"""Runs that are killed, doubled or starved of disk, and databases that are not ours."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

import arena
from arena.storage import database
from arena.storage.status import load_status
from tests.fake_server import FakeServer
from tests.fakes import FakeJudge, ratings, write_outputs
from tests.run.conftest import MODELS

ROOT = Path(__file__).parents[2]


def victim(job, folder, *more, under=()):
    command = [*under, sys.executable, "-m", "tests.run.victim", job, folder, *map(str, more)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def verdicts(db):
    return sum(judge.verdicts for judge in load_status(db).judges) if db.exists() else 0


@pytest.mark.parametrize("kills", [5, pytest.param(30, marks=pytest.mark.real)])
def test_kills_lose_and_double_nothing(tmp_path, kills):
    folder = write_outputs(tmp_path / "set", MODELS, prompts=30, text=True)
    committed = list(map(int, victim("kills", folder, kills).split()))
    clean = arena.run(folder, judge=FakeJudge(), db=tmp_path / "clean.duckdb")
    assert len(committed) == kills
    assert sum(0 < count < clean.calls for count in committed) >= kills // 5, (
        "too few kills mid-run"
    )
    for db in folder.glob("*.duckdb"):
        kept = verdicts(db)
        resumed = arena.run(folder, judge=FakeJudge(), db=db)
        assert (resumed.calls, ratings(resumed)) == (clean.calls - kept, ratings(clean))


def test_a_full_disk_stops_the_run_and_spares_what_was_saved(folder, tmp_path):
    db = folder / "arena.duckdb"
    before = arena.run(folder, judge=FakeJudge(), schedule="ring", db=db)
    assert "free space" in victim("full_disk", folder)
    assert verdicts(db) == before.calls
    mended = arena.run(folder, judge=FakeJudge(), schedule="round-robin", db=db)
    assert (mended.battles, mended.calls) == (80, 160 - before.calls)


@contextmanager
def stalled_run(folder, db):
    """`arena run` in a process, once it has stored the 20 verdicts that its server will give."""

    async def stall(call):
        while call.number > 20 and not released.is_set():
            await asyncio.sleep(0.02)

    released = threading.Event()
    with FakeServer(script=stall) as server:
        command = ["run", folder, "--judge", server.url, "--schedule", "ring", "--db", db]
        with subprocess.Popen(
            [sys.executable, "-m", "arena", *command], stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                while server.count <= 20 or verdicts(db) < 15:
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.25)
                yield process, command, released
            finally:
                released.set()
                process.kill()


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_waits_for_no_reply_and_resumes(folder, db, command, blow):
    with stalled_run(folder, db) as (process, line, released):
        process.send_signal(blow)
        said = process.communicate()[1]  # The server still hangs, so waiting for it never ends.
        assert (process.returncode, "Traceback" in said, "resumes" in said) == (130, False, True)
        kept = verdicts(db)
        released.set()
        resumed = json.loads(command(*line, "--json").stdout)
    assert (resumed["calls"], resumed["battles"]) == (80 - kept, 40)


def test_during_a_run_readers_work_and_a_second_run_is_told_why_not(folder, db, command):
    with stalled_run(folder, db) as (process, line, released):
        assert "in progress" in command("status", db).stdout
        assert 0 < json.loads(command("leaderboard", db, "--json").stdout)["battles"] < 40
        second = command(*line)
        assert (second.returncode, "Another run is using" in second.stderr) == (2, True)
        released.set()
        assert process.wait() == 0
    assert verdicts(db) == 80


def test_a_reader_that_holds_the_file_is_waited_for_then_named(run, db, monkeypatch):
    run()
    hold = f"import duckdb; held = duckdb.connect({str(db)!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as holder:
        holder.stdout.readline()
        with monkeypatch.context() as patch, pytest.raises(arena.InputError, match="holds"):
            patch.setattr(database, "BUSY_SECONDS", 0.1)
            arena.leaderboard(db)
        threading.Timer(0.3, holder.communicate, [b"\n"]).start()
        assert arena.leaderboard(db).battles == 40


def foreign(db):
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE verdicts AS SELECT 'guilty' AS verdict")


def newer(db):
    with database.writing(db) as connection:
        connection.execute("INSERT INTO arena_format VALUES (99)")


def truncated(db):
    newer(db)
    os.truncate(db, 5000)


def scrambled(db):
    newer(db)
    with db.open("r+b") as file:
        file.seek(13_000)
        file.write(b"\xff" * 5000)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (foreign, "another program's database"),
        (newer, "format 99.*Upgrade arena"),
        (truncated, "cannot be used"),
        (scrambled, "cannot be used"),
        (lambda db: db.write_text("model,score\n"), "not an arena database"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_untouched(run, db, make, message):
    make(db)
    before, judge = db.read_bytes(), FakeJudge()
    for attempt in (lambda: run(judge), lambda: load_status(db)):
        with pytest.raises(arena.InputError, match=message):
            attempt()
    assert (db.read_bytes(), judge.calls) == (before, [])


def test_a_read_only_database_is_read_but_gets_no_run(run, folder, db):
    run()
    db.chmod(0o444)
    # Root may write anything, unless it gives that power up.
    humble = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert "permissions" in victim("read_only", folder, under=humble)
