"""The programs that turn an image into bodies, and the processes that run them."""

import hashlib
import os
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from queue import LifoQueue
from typing import Any

from arena.core.errors import InputError, VerdictError
from arena.core.images import load_image
from arena.core.media_files import media_from_bytes
from arena.judges.backends.process.worker import Program, Worker
from arena.suites.mpie import environment
from arena.suites.mpie.bodies import from_arrays, pack
from arena.suites.mpie.measure import on_track
from arena.suites.mpie.options import MeshOptions
from arena.suites.mpie.worker.rig import ANNY

MULTI_HMR_MODEL = "multiHMR_896_L"
_MOST_PROCESSES = 8  # Each takes a gigabyte.


@dataclass(frozen=True)
class FrontEnd:
    """`settings` holds all that changes the bodies, and they are cached under its hash.

    `options` go to `load` of the worker's `module`, under `python` or else in our own environment.
    With `cores`, a process is held to that many and several run.
    """

    name: str
    settings: Mapping[str, Any]
    module: str
    options: Mapping[str, Any] = field(default_factory=dict)
    python: str | None = None
    gpu: bool = False
    cores: int | None = None

    @property
    def program(self) -> Program:
        def command(stop: threading.Event) -> list[str]:
            return [self.python or str(environment.prepare(stop)), "-I"]

        file = Path(__file__).parent / "worker" / f"{self.module}.py"
        variables = {"OMP_NUM_THREADS": str(self.cores)} if self.cores else {}
        return Program("The front end", command, file, self.options, variables=variables)


# Raise `method` when the worker gives other bodies.
OPEN = FrontEnd(
    "DETR + MediaPipe + Anny",
    {"packages": (environment.MEDIAPIPE, ANNY), "method": 1},
    "open_models",
    cores=2,
)
# docs/measurements.md has the figures.
UNRANKED = (
    "The open front end gives measurements and overlays but no scores, since it misses too many "
    "added limbs and fused bodies to rank models. Tip: To rank them, give `arena mesh` "
    "--multi-hmr or --bodies, or give `arena run` a large VLM with --rubric anatomy."
)
# The same models on a frame of video. Its answers are not cached.
FOOTAGE = FrontEnd("DETR + MediaPipe", {}, "footage")


def front_end_of(options: MeshOptions) -> FrontEnd:
    """The open one, or the paper's: with its settings, unless duplicates are suppressed."""
    if (checkout := options.multi_hmr) is None:
        return OPEN
    model, python = options.multi_hmr_model or MULTI_HMR_MODEL, options.multi_hmr_python
    suppress_duplicates, device = options.suppress_duplicates, options.judge.device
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


class Reconstructor:
    """A front end in as many processes as there is room for. One starts when the rest are busy.

    A Ray actor holds one of these too, so it takes and gives only bytes.
    """

    def __init__(self, front_end: FrontEnd) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        room = (cores or 1) // front_end.cores if front_end.cores else 1
        self.count = min(max(1, room), _MOST_PROCESSES)
        self._all = [Worker(front_end.program) for _ in range(self.count)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._all:
            self._idle.put(worker)

    def reconstruct(self, file: bytes, track: str) -> tuple[bytes, bytes]:
        """The packed bodies in an image file. Raises VerdictError if the front end fails on it."""
        image = on_track(load_image(media_from_bytes(file)), track)
        worker = self._idle.get()
        try:
            answer = worker.ask(image=image)
        finally:
            self._idle.put(worker)
        try:
            return pack(from_arrays(answer, image.size, "The front end's answer"))
        except InputError as error:
            raise VerdictError(str(error)) from None

    def close(self) -> None:
        for worker in self._all:
            worker.close()
