"""The programs that turn an image into bodies, and the process that runs one."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import LifoQueue
from typing import IO, Any, cast

import numpy as np

from arena.core.errors import InputError, JudgeError, VerdictError
from arena.core.images import load_image
from arena.core.media_files import media_from_bytes
from arena.suites.mpie import environment
from arena.suites.mpie.bodies import from_arrays, pack
from arena.suites.mpie.measure import on_track
from arena.suites.mpie.worker.rig import ANNY
from arena.suites.mpie.worker.wire import receive, send

MULTI_HMR_MODEL = "multiHMR_896_L"
_MOST_PROCESSES = 8  # Each takes a gigabyte.
_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class FrontEnd:
    """`settings` holds all that changes the bodies, and they are cached under its hash.

    `options` go to `load` of the worker's `module`, under `python` or else in our own environment.
    With `cores`, a process is held to that many and several run. `caution` goes beside its scores.
    """

    name: str
    settings: Mapping[str, Any]
    module: str
    options: Mapping[str, Any] = field(default_factory=dict)
    python: str | None = None
    gpu: bool = False
    cores: int | None = None
    caution: str = ""


# Raise `method` when the worker gives other bodies.
OPEN = FrontEnd(
    "DETR + MediaPipe + Anny",
    {"packages": (environment.MEDIAPIPE, ANNY), "method": 1},
    "open_models",
    cores=2,
    caution="These bodies are not Multi-HMR's, so the scores do not compare with published ones.",
)
# The same models on a frame of video. Its answers are not cached.
FOOTAGE = FrontEnd("DETR + MediaPipe", {}, "footage")


def multi_hmr(
    checkout: Path,
    *,
    model: str | None = None,
    python: Path | None = None,
    suppress_duplicates: bool = False,
    device: str | None = None,
) -> FrontEnd:
    """The paper's front end, with the paper's settings unless duplicates are suppressed."""
    model = model or MULTI_HMR_MODEL
    weights = checkout / "models" / "multiHMR" / f"{model}.pt"
    smplx = ("models/smplx/SMPLX_NEUTRAL.npz", "models/smpl_mean_params.npz")
    needed = ("demo.py", f"models/multiHMR/{model}.pt", *(() if "anny" in model else smplx))
    if missing := [name for name in needed if not (checkout / name).is_file()]:
        raise InputError(
            f"The Multi-HMR checkout {checkout} lacks {', '.join(missing)}. "
            "Its README says where to get each; arena downloads none of them."
        )
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    shared = {"model_name": model, "threshold": 0.2, "kernel": 3 if suppress_duplicates else 1}
    return FrontEnd(
        f"Multi-HMR {model}" + (", duplicates suppressed" if suppress_duplicates else ""),
        {**shared, "weights": digest},
        "multi_hmr",
        {**shared, "checkout": str(checkout.resolve()), "device": device},
        str(python.absolute()) if python else sys.executable,
        gpu=device != "cpu",
    )


class Workers:
    """As many of `Worker` as this machine has room for. One starts only when the rest are busy."""

    def __init__(self, front_end: FrontEnd) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        room = (cores or 1) // front_end.cores if front_end.cores else 1
        self.count = min(max(1, room), _MOST_PROCESSES)
        self._all = [Worker(front_end) for _ in range(self.count)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._all:
            self._idle.put(worker)

    def reconstruct(self, file: bytes, track: str) -> tuple[bytes, bytes]:
        worker = self._idle.get()
        try:
            return worker.reconstruct(file, track)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._all:
            worker.close()


class Worker:
    """One front end in a child process, which starts at the first image and again after a crash.

    A Ray actor holds one of these too, so it takes and gives only bytes.
    """

    def __init__(self, front_end: FrontEnd, timeout: float = _TIMEOUT_SECONDS) -> None:
        self._front_end = front_end
        self._timeout = timeout
        self._turn = threading.Lock()
        self._closed = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._output: IO[bytes]
        self._broken: JudgeError | InputError | None = None

    def reconstruct(self, file: bytes, track: str) -> tuple[bytes, bytes]:
        """The packed bodies in an image file. Raises VerdictError if the front end fails on it."""
        image = on_track(load_image(media_from_bytes(file)), track)
        answer = self.ask({"pixels": np.asarray(image)})
        try:
            return pack(from_arrays(answer, image.size, "The front end's answer"))
        except InputError as error:
            raise VerdictError(str(error)) from None

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """The front end's arrays for `pixels`, and for whatever else its module takes."""
        with self._turn:
            answer = self._exchange(self._running(), request)
        if "error" in answer:
            raise VerdictError(f"The front end failed: {answer['error']}")
        return answer

    def close(self) -> None:
        """End the process, even in the middle of an image."""
        self._closed.set()
        if process := self._process:
            process.kill()
        with self._turn:
            self._reap()

    def _running(self) -> subprocess.Popen[bytes]:
        if self._closed.is_set():
            raise JudgeError("The front end was closed.")
        if self._broken:
            raise self._broken
        try:
            return self._process or self._start()
        except (JudgeError, InputError) as error:
            self._broken = error  # The images in the queue would each try again.
            raise

    def _start(self) -> subprocess.Popen[bytes]:
        python = self._front_end.python or environment.prepare(self._closed)
        options = json.dumps(dict(self._front_end.options))
        command = environment.worker_command(python, self._front_end.module, options)
        cores = self._front_end.cores
        variables = {**({"OMP_NUM_THREADS": str(cores)} if cores else {}), **os.environ}
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the process
        try:
            self._process = process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                env=variables,
            )
        except OSError as error:
            self._output.close()
            raise InputError(f"{python} cannot be run: {error.strerror}. Name another.") from None
        try:
            if self._closed.is_set():
                raise EOFError
            receive(cast(IO[bytes], process.stdout))
        except EOFError:
            raise JudgeError(
                f"The front end ({self._front_end.name}) did not start under {python}:\n"
                + self._reap()
            ) from None
        return process

    def _exchange(
        self, process: subprocess.Popen[bytes], request: dict[str, Any]
    ) -> dict[str, Any]:
        late = threading.Event()

        def give_up() -> None:
            late.set()
            process.kill()

        watchdog = threading.Timer(self._timeout, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            send(cast(IO[bytes], process.stdin), request)
            return receive(cast(IO[bytes], process.stdout))
        except (EOFError, OSError):
            output = self._reap()
            what = f"gave no answer in {self._timeout:g} s" if late.is_set() else "crashed"
            raise VerdictError(
                f"The front end {what} (exit status {process.returncode}).", output
            ) from None
        finally:
            watchdog.cancel()

    def _reap(self) -> str:
        """Clear away the process, and give the last of what it printed."""
        process, self._process = self._process, None
        if process is None:
            return ""
        with suppress(OSError), process:
            process.kill()
        process.wait()
        with self._output as output:
            output.seek(0)
            return environment.last_lines(output.read())
