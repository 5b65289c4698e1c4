"""One thread at a time on a database file. Importing this does not import DuckDB."""

import os
import threading
from collections import defaultdict
from pathlib import Path

_locks: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


def file_lock(path: Path) -> threading.Lock:
    """Hold this for as long as the file is open, for whatever purpose.

    Within one process DuckDB refuses a reader beside a writer. And closing any handle on a file
    drops all of the process's POSIX locks on it, which would let another process write beside us.
    """
    return _locks[path.resolve()]


def is_database(path: Path) -> bool:
    """Whether the file is in DuckDB's format, whatever its name. Reads no pipe."""
    try:
        if not path.is_file():
            return False
        with file_lock(path), path.open("rb") as file:
            return file.read(12)[8:] == b"DUCK"
    except PermissionError:
        return os.name == "nt" and path.suffix == ".duckdb"  # There a writer shuts readers out.
    except OSError:
        return False
