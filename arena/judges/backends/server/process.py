"""A server process that cannot outlive us, and the part of its output that is worth showing."""

import os
import re
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence

from arena.core.errors import JudgeError, printable
from arena.judges.backends.server import keeper

_PRIVATE = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}


class VllmProcess:
    """Starts at once. `secrets` are hidden in its output: vLLM prints its own flags."""

    def __init__(self, command: Sequence[str], secrets: Sequence[str]) -> None:
        # Its environment is not activated, yet vLLM runs tools such as ninja from it.
        path = os.pathsep.join([*os.get_exec_path(), os.path.dirname(command[0])])
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", keeper.__file__, str(os.getpid()), *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**_PRIVATE, **os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"},
            start_new_session=True,  # Else a kill of our whole group would take the keeper too.
            encoding="utf-8",
            errors="replace",
        )
        self.last_heard = time.monotonic()
        self.last_line = "(nothing yet)"
        self._lines: deque[str] = deque(maxlen=8)
        self._errors: deque[str] = deque(maxlen=4)
        self._reader = threading.Thread(target=self._read, args=(secrets,), daemon=True)
        self._reader.start()

    def check(self) -> None:
        """Raises JudgeError if it has ended."""
        if (status := self._keeper.poll()) is not None:
            self._reader.join(1)
            raise JudgeError(f"vLLM ended with status {status}. It last said:\n{self.tail()}")

    def tail(self) -> str:
        """With the latest errors first: the cause is often far above the last traceback."""
        return "\n".join(f"  {line}" for line in dict.fromkeys([*self._errors, *self._lines]))

    def stop(self) -> None:
        self._keeper.terminate()
        self._keeper.wait()

    def _read(self, secrets: Sequence[str]) -> None:
        assert self._keeper.stdout is not None
        with self._keeper.stdout as output:
            for line in output:
                self.last_heard = time.monotonic()
                for secret in secrets:
                    line = line.replace(secret, "***")
                line = printable(re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", line).strip()[:500])
                if line and not re.search(r'Traceback \(most|File ".*", line |\^\^', line):
                    self.last_line = line
                    self._lines.append(line)
                    if re.search(r"\w(Error|Exception): ", line):
                        self._errors.append(line)
