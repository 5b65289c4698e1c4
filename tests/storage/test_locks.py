import subprocess
import sys
import threading

from arena.storage.database import reading, writing
from arena.storage.locks import is_database


def test_a_thread_that_waits_its_turn_does_not_let_another_process_in(tmp_path):
    db = tmp_path / "arena.duckdb"

    def read():
        with reading(db):
            pass

    waiting = [threading.Thread(target=job) for job in (read, lambda: is_database(db))]
    opening = [sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", db]
    with writing(db):
        for thread in waiting:
            thread.start()
            thread.join(0.2)
        other = subprocess.run(opening, capture_output=True, text=True)
    for thread in waiting:
        thread.join()
    assert "Could not set lock" in other.stderr
