"""Opening the database.

DuckDB lets one process hold a file. So nobody holds it for long: every read and every batch of
writes opens it, works and closes it, and whoever finds it busy waits. That is what lets
`leaderboard`, `status` and `view` work during a run.
"""

import os
import re
import secrets
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from itertools import count
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random

from arena.core.errors import InputError, listed
from arena.core.media_files import stamp_of
from arena.storage import migration
from arena.storage.locks import file_lock, is_database
from arena.storage.schema import FORMATS, LATEST
from arena.storage.sql import Connection, release_memory

BUSY_SECONDS = 60
_MEMORY, _COPY = ":memory:", "copy.duckdb"
_MEMORY_LIMIT, _LARGE_BYTES = "1GB", 20 << 20
_attachments = count()


class BusyError(InputError):
    """Another program has held the file for BUSY_SECONDS."""


def exists(path: Path) -> bool:
    """Whether anything is there. An empty file, as `mktemp` leaves, counts as nothing."""
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


def stamp(path: Path) -> tuple[str | None, ...]:
    """It changes whenever the database does."""
    return stamp_of(str(path)), stamp_of(f"{path}.wal")


@contextmanager
def reading(path: Path, *, trusted: bool = True) -> Iterator[Connection]:
    """A short-lived connection that never changes the file. Do not nest it in another."""
    if not exists(path):
        raise InputError(f"There is no database at {path}. Make one with `arena run`.")
    with _connected(path, read_only=True) as connection:
        if not trusted:
            _refuse_foreign_sql(connection, path)
        found = migration.version(connection, path)
        if found == LATEST:
            yield connection
        elif found:
            copy = _migrated_copy(path.resolve(), stamp(path))
            with _attached(os.path.join(copy.name, _COPY), read_only=True) as migrated:
                yield migrated
        else:
            with _attached(_MEMORY) as empty:
                migration.migrate(empty, path)
                yield empty


@contextmanager
def writing(path: Path, *, keep: bool = True) -> Iterator[Connection]:
    """One transaction, on a database that is created or migrated first. Do not nest it.

    With `keep` off it is rolled back, the migration too, and no file is created.
    """
    if keep and not exists(path):
        _create(path)
    opened = _connected(path, read_only=False) if exists(path) else _attached(_MEMORY)
    with opened as connection:
        if migration.migrate(connection, path) and keep:
            connection.commit()
            connection.begin()
        yield connection
        if keep:
            connection.commit()


@contextmanager
def sole_run(path: Path) -> Iterator[None]:
    """Keep other runs out, since they would pay for the same verdicts. Readers are unaffected."""
    lock = FileLock(f"{path.resolve()}.lock", thread_local=False)
    try:
        lock.acquire(timeout=1)  # `is_running` takes it for an instant.
    except Timeout:
        raise InputError(
            f"Another run is using {path}. Wait for it to end, or give this one its own --db."
        ) from None
    except OSError as error:
        raise _unusable(path, error) from None
    try:
        yield
    finally:
        lock.release()


def is_running(path: Path) -> bool:
    """Whether a run holds this database now."""
    lock = FileLock(f"{path.resolve()}.lock")
    if not os.path.exists(lock.lock_file):
        return False
    try:
        with lock.acquire(timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False


@lru_cache(2)
def _migrated_copy(path: Path, _stamp: object) -> tempfile.TemporaryDirectory[str]:
    """A folder with the file in today's format, for readers. The file must be held meanwhile."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="arena-")
        copy = os.path.join(folder.name, _COPY)
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}.wal", f"{copy}.wal")
        shutil.copyfile(path, copy)  # Last, since closing the file gives up our hold on it.
    except OSError as error:
        raise InputError(
            f"{path} has an earlier format, which is read from a temporary copy: {error}. Make "
            "room, or set TMPDIR."
        ) from None
    with _attached(copy) as connection:
        found = migration.version(connection, path)
        migration.migrate(connection, path)
        connection.execute("DELETE FROM arena_format WHERE version > ?", [found])  # For `status`.
        connection.commit()
    return folder


def _create(path: Path) -> None:
    """Build it under another name, since a file killed before its header is written never opens."""
    draft = path.with_name(f"{path.name}.{os.getpid()}-{threading.get_ident()}.new")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _attached(str(draft)) as connection:
            migration.migrate(connection, path)
            connection.commit()
        if not is_database(path):
            Path(f"{path}.wal").unlink(missing_ok=True)  # Left by a database that was deleted.
            draft.replace(path)
    except (OSError, duckdb.Error) as error:
        raise _unusable(path, error) from None
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def _connected(path: Path, *, read_only: bool) -> Iterator[Connection]:
    if not is_database(path):
        raise InputError(f"{path} is not an arena database, or cannot be read. Name another file.")
    try:
        with file_lock(path), _attached(str(path.resolve()), read_only=read_only) as connection:
            yield connection
    except duckdb.ProgrammingError:
        raise  # A fault in our SQL, which no advice about the file would help with.
    except duckdb.Error as error:
        raise _unusable(path, error) from None


@contextmanager
def _attached(place: str, *, read_only: bool = False) -> Iterator[Connection]:
    """Attaching a file to a running engine costs a twentieth of starting one for it."""
    name, quoted = f"file_{next(_attachments)}", place.replace("'", "''")
    # Left alone, DuckDB writes its newest layout, which a colleague's older one cannot open.
    options = "TYPE duckdb, " + ("READ_ONLY" if read_only else "STORAGE_VERSION 'v1.2.0'")
    patiently = Retrying(
        retry=retry_if_exception(_is_busy),
        wait=wait_random(0.005, 0.05),
        stop=stop_after_delay(BUSY_SECONDS),
        reraise=True,
    )
    with _engine(os.getpid()).cursor() as keeper:
        patiently(keeper.execute, f"ATTACH '{quoted}' AS {name} ({options})")
        try:
            with keeper.cursor() as connection:
                # The progress bar would be drawn on stdout.
                connection.execute(f"USE {name}; SET enable_progress_bar = false")
                yield connection
        except duckdb.FatalException:
            _engine.cache_clear()
            raise
        finally:
            with suppress(duckdb.FatalException):
                keeper.execute(f"DETACH {name}")
                if os.path.isfile(place) and os.path.getsize(place) > _LARGE_BYTES:
                    # Setting it again is what makes DuckDB give back the memory that it has freed.
                    keeper.execute(f"SET memory_limit = '{_MEMORY_LIMIT}'")
                    release_memory()


@cache
def _engine(pid: int) -> Connection:
    """A forked child needs its own."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,  # They are downloaded, and we need none.
            "memory_limit": _MEMORY_LIMIT,
            "temp_directory": os.path.join(tempfile.gettempdir(), f"arena-{secrets.token_hex(8)}"),
        }
    )


def _refuse_foreign_sql(connection: Connection, path: Path) -> None:
    """A macro, a trigger, or a view in place of a table would be another's SQL, with our rights."""
    rows = connection.execute(
        """SELECT view_name FROM system.main.duckdb_views()
        WHERE NOT internal AND lower(view_name) IN (SELECT unnest(?))
        UNION SELECT function_name FROM system.main.duckdb_functions() WHERE NOT internal""",
        [re.findall(r"CREATE TABLE (\w+)", "".join(step.tables for step in FORMATS.values()))],
    ).fetchall()
    with suppress(duckdb.CatalogException):  # DuckDB 1 has no triggers.
        rows += connection.execute(
            "SELECT trigger_name FROM system.main.duckdb_triggers()"
        ).fetchall()
    if rows:
        names = listed(sorted(name for (name,) in rows))
        raise InputError(f"{path} defines SQL of its own: {names}. Drop that first.")


def _is_busy(error: BaseException) -> bool:
    signs = ("Could not set lock", "being used by another process")
    return isinstance(error, duckdb.IOException) and any(sign in str(error) for sign in signs)


def _unusable(path: Path, error: Exception) -> InputError:
    if _is_busy(error):
        return BusyError(f"Another program holds {path}; close it. DuckDB says: {error}")
    return InputError(
        f"The database {path} cannot be used: {error}\nCheck the disk's free space and the file's "
        "permissions, or name another --db. The verdicts already saved stay."
    )
