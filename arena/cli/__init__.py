"""The command line. Each command parses, calls one function and prints.

Command modules import the library inside their functions, which keeps `--help` instant.
"""

import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module

from arena.cli.application import app
from arena.cli.output import BAD_INPUT, INTERRUPTED, JUDGE_FAILED, warn
from arena.core.errors import ArenaError, InputError

__all__ = ["app", "main"]

# Importing these adds their commands, in the order in which `--help` lists them.
import_module("arena.cli.commands")
import_module("arena.cli.study_commands")
import_module("arena.cli.suite_commands")


def _skip_last_collection() -> None:
    """It only costs time. But triton's nanobind would report its frozen objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    """Run a command, and turn the errors we raise on purpose into a message and an exit code."""
    # A scheduler's SIGTERM gets the same clean-up as Ctrl-C: verdicts saved, servers stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # By default the collector walks the libraries' objects over and over while they are imported.
    gc.set_threshold(300_000)
    # By default each of OpenBLAS's threads spins for a tenth of a second whenever it is idle.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    atexit.register(_skip_last_collection)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A Windows pipe cannot encode every name.
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="arena")
    except ArenaError as error:
        warn(f"Error: {error}", style="red")
        sys.exit(BAD_INPUT if isinstance(error, InputError) else JUDGE_FAILED)
    except MemoryError:
        warn("Error: This input does not fit in memory. Give less of it, or more memory.", "red")
        sys.exit(BAD_INPUT)
    except SystemExit as leaving:
        if leaving.code == INTERRUPTED:
            # Clean-up is done; a normal exit would wait for a forward pass in another thread.
            sys.stdout.flush()
            os._exit(INTERRUPTED)
        raise
