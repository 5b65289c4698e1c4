"""arena's side of a worker: starting it, asking it, and starting it again."""

import io
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from arena.core.errors import InputError, JudgeError, VerdictError, first_line, printable
from arena.judges.backends.process import child

TIMEOUT_SECONDS = 600
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Program:
    """What a worker runs: `entry(**options)` of `file` gives the function that answers requests.

    command: gives the interpreter and its flags. It may take long, until its event is set.
    variables: added to the environment, unless the user has set them.
    echo: pass on what it prints to our stderr.
    """

    name: str
    command: Callable[[threading.Event], Sequence[str]]
    file: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    entry: str = "load"
    variables: Mapping[str, str] = field(default_factory=dict)
    echo: bool = False


class Worker:
    """A program in a child process, which starts at the first request and again after a crash."""

    def __init__(self, program: Program, timeout: float = TIMEOUT_SECONDS) -> None:
        self._program, self._timeout = program, timeout
        self._turn = threading.Lock()
        self._closed = threading.Event()
        self._process: _Process | None = None
        self._broken: JudgeError | InputError | None = None

    def ask(self, **request: Any) -> Any:
        """The function's value. Arguments and values are JSON, arrays and RGB images.

        Raises VerdictError if it raises, crashes or hangs, and JudgeError if it cannot start.
        """
        with self._turn:
            if self._broken:
                raise self._broken
            if self._process is None or not self._process.alive:
                self._start()
            return self._exchange(request, self._timeout)

    def close(self) -> None:
        """End the process, even in the middle of a request."""
        self._closed.set()
        with self._turn:
            self._broken = JudgeError(f"{self._program.name} was closed.")
            self._end()

    def _start(self) -> None:
        """There is no time limit, since a first start may download weights."""
        program = self._program
        self._end()
        try:
            command = program.command(self._closed)
            self._process = _Process(command, program)
            recipe = {"file": str(program.file), "entry": program.entry, "options": program.options}
            self._exchange(recipe, math.inf)
        except VerdictError as error:
            self._end()
            cause = f"{program.name} did not start under {command[0]}. {error}\n{error.reply}"
            self._broken = JudgeError(cause.strip())
            raise self._broken from None
        except (JudgeError, InputError) as error:
            self._broken = error  # The requests that wait would each try again.
            raise

    def _exchange(self, request: dict[str, Any], timeout: float) -> Any:
        name, process = self._program.name, cast(_Process, self._process)
        deadline = time.monotonic() + timeout
        future = process.request(request)
        try:
            while not wait([future], _POLL_SECONDS).done:
                if self._closed.is_set():
                    raise JudgeError(f"{name} was closed.")
                if time.monotonic() > deadline:
                    raise VerdictError(f"{name} gave no answer in {timeout:g} s.", self._end())
                if not process.alive:  # A process that it forked may still hold the pipe.
                    raise EOFError
            answer = future.result()
        except (EOFError, OSError):
            printed = self._end()
            raise VerdictError(f"{name} crashed (exit status {process.status}).", printed) from None
        except BaseException:
            self._end()
            raise
        if answer.get("raised") == "UnusableError":  # Its message is written for the user.
            self._end()
            raise JudgeError(answer["message"])
        if "raised" in answer:
            cause = first_line(Exception(answer["message"]))
            raise VerdictError(f"{name} raised {answer['raised']}: {cause}", answer["trace"])
        return answer.get("value")

    def _end(self) -> str:
        process, self._process = self._process, None
        return process.end() if process else ""


class _Process:
    """Its pipes are served by threads, so that waiting for it can always be given up."""

    def __init__(self, command: Sequence[str], program: Program) -> None:
        try:
            self._popen = subprocess.Popen(
                [*command, child.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**program.variables, **os.environ},
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(
                f"{command[0]} cannot be run: {error.strerror}. Name an environment's bin/python."
            ) from None
        self._greeted = False
        self._printed: deque[str] = deque(maxlen=8)
        self._listener = threading.Thread(target=self._listen, args=[program.echo], daemon=True)
        self._listener.start()

    @property
    def alive(self) -> bool:
        return self.status is None

    @property
    def status(self) -> int | None:
        return self._popen.poll()

    def request(self, message: dict[str, Any]) -> Future[dict[str, Any]]:
        future: Future[dict[str, Any]] = Future()
        threading.Thread(target=self._talk, args=(message, future), daemon=True).start()
        return future

    def end(self) -> str:
        """Kill it and all that it started, which may hold a GPU. Gives the last that it printed."""
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(_POLL_SECONDS)  # One that is crashing keeps its own exit status.
        with suppress(OSError):
            if os.name == "posix":
                os.killpg(self._popen.pid, signal.SIGKILL)
            self._popen.kill()
        self._popen.wait()
        self._listener.join(1)
        return "".join(self._printed).strip()[-1500:]

    def _talk(self, message: dict[str, Any], future: Future[dict[str, Any]]) -> None:
        requests, answers = cast(IO[bytes], self._popen.stdin), cast(IO[bytes], self._popen.stdout)
        try:
            self._greeted = self._greeted or child.GREETING in answers
            child.send(requests, message)
            future.set_result(child.receive(answers))
        except Exception as error:  # noqa: BLE001 - raised again where the answer is awaited
            future.set_exception(error)

    def _listen(self, echo: bool) -> None:
        with io.TextIOWrapper(cast(IO[bytes], self._popen.stderr), errors="replace") as lines:
            for line in lines:
                self._printed.append(line)
                if echo:
                    with suppress(OSError, ValueError):  # Our own stderr may be closed.
                        sys.stderr.write(printable(line))
