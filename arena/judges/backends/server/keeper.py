"""Runs a command, and ends it and its children when told to or when our parent is gone.

It is a process of its own because a parent that is killed outright can clean up nothing.
Usage: python keeper.py PARENT_PID COMMAND...
"""

import contextlib
import os
import signal
import subprocess
import sys
import time

GRACE_SECONDS = 1.5


def main(parent: int, command: list[str]) -> int:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    try:
        child = subprocess.Popen(command, process_group=0)
    except OSError as error:
        sys.exit(f"{command[0]} cannot be run: {error.strerror}.")
    while not signals and os.getppid() == parent and child.poll() is None:
        time.sleep(0.1)
    _signal_group(child.pid, signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_SECONDS)
    _signal_group(child.pid, signal.SIGKILL)
    status = child.wait()
    return status if status >= 0 else 128 - status


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
