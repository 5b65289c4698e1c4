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
from arena.storage import database, schema
from arena.storage.status import load_status
from tests.fake_server import FakeServer
from tests.fakes import FakeJudge, ratings, write_outputs
from tests.run.conftest import MODELS

ROOT = Path(__file__).parents[2]


def victim(job, folder):
    command = [sys.executable, "-m", "tests.run.victim", job, folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def verdicts(db):
    return sum(judge.verdicts for judge in load_status(db).judges) if db.exists() else 0


def test_fifty_kills_lose_and_double_nothing(tmp_path):
    folder = write_outputs(tmp_path / "set", MODELS, prompts=30, text=True)
    committed = list(map(int, victim("kills", folder).split()))
    clean = arena.run(folder, judge=FakeJudge(), db=tmp_path / "clean.duckdb")
    assert len(committed) == 50
    assert sum(0 < count < clean.calls for count in committed) >= 10, "too few kills mid-run"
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
                while verdicts(db) < 15:
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.1)
                yield process, command, released
            finally:
                released.set()
                process.kill()


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_waits_for_no_reply_and_resumes(folder, db, cli, blow):
    with stalled_run(folder, db) as (process, command, released):
        process.send_signal(blow)
        said = process.communicate()[1]  # The server still hangs, so waiting for it never ends.
        if blow != signal.SIGKILL:
            assert (process.returncode, "Traceback" in said, "resumes" in said) == (
                130,
                False,
                True,
            )
        kept = verdicts(db)
        released.set()
        resumed = json.loads(cli(*command, "--json").stdout)
    assert (resumed["calls"], resumed["battles"]) == (80 - kept, 40)


def test_during_a_run_readers_work_and_a_second_run_is_told_why_not(folder, db, cli):
    with stalled_run(folder, db) as (process, command, released):
        assert "in progress" in cli("status", db).stdout
        assert 0 < json.loads(cli("leaderboard", db, "--json").stdout)["battles"] < 40
        second = cli(*command)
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


def test_a_read_only_database_is_read_but_gets_no_run(run, folder, db, tmp_path):
    run()
    db.chmod(0o444)
    # Root may write anything, unless it gives that power up.
    humble = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def command(*args):
        line = [*humble, sys.executable, "-m", "arena", *args]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    assert json.loads(command("leaderboard", "--json").stdout)["battles"] == 40
    with FakeServer() as server:
        refused = command("run", folder, "--judge", server.url)
    assert (refused.returncode, "permissions" in refused.stderr, server.count) == (2, True, 0)


def test_a_migration_keeps_every_verdict_and_a_broken_one_changes_nothing(run, db, monkeypatch):
    before = run()
    steps = [*schema.MIGRATIONS, "ALTER TABLE verdicts ADD COLUMN later TEXT"]
    monkeypatch.setattr(schema, "MIGRATIONS", [*steps[:-1], f"{steps[-1]}; FROM nowhere"])
    with pytest.raises(duckdb.CatalogException):
        arena.leaderboard(db)
    monkeypatch.setattr(schema, "MIGRATIONS", steps)
    assert ratings(arena.leaderboard(db)) == ratings(before)
    assert (load_status(db).format, run().calls) == (len(steps), 0)
