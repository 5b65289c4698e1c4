"""The open front end's own Python environment, set up on first use.

MediaPipe needs NumPy 1 and protobuf 4, which arena's users should not be held to.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from arena.core.errors import InputError, JudgeError
from arena.core.hashing import digest_json

log = logging.getLogger(__name__)

PACKAGES = (
    "torch==2.13.0",
    "transformers==5.27.1",
    "numpy==1.26.4",
    "scipy==1.17.1",
    "opencv-python-headless==4.11.0.86",
    "protobuf==4.25.9",
    "absl-py",
    "attrs",
    "flatbuffers",
    "matplotlib",
    "pillow",
)
# Installed without its dependencies: what we use of those is above, and the rest (JAX, an OpenCV
# that needs a display's libraries) is most of a gigabyte.
MEDIAPIPE = "mediapipe==0.10.21"

_PYTHONS = ((3, 12), (3, 11))
_POLL_SECONDS = 0.2


def _python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def prepare(stop: threading.Event) -> Path:
    """The environment's Python. Blocks for minutes the first time, unless `stop` is set.

    Each attempt has a folder of its own, and `ready` names one only when it is whole. So a killed
    attempt is never used, and an installer that outlives it cannot touch the next.
    """
    home = user_cache_path("arena") / f"mesh-{digest_json([PACKAGES, MEDIAPIPE])[:8]}"
    try:
        if ready := _ready(home):
            return ready
        home.mkdir(parents=True, exist_ok=True)
        log.info(
            "Setting up the mesh front end in %s. This is done once: it installs PyTorch and "
            "MediaPipe with pip, and takes some minutes.",
            home,
        )
        with FileLock(home / "lock").acquire(cancel_check=stop.is_set):
            return _ready(home) or _build(home, stop)
    except OSError as error:
        raise InputError(
            f"The mesh front end cannot be set up in {home}: {error}. Free some space there, or "
            "set XDG_CACHE_HOME to another folder."
        ) from None


def _ready(home: Path) -> Path | None:
    with suppress(FileNotFoundError):
        python = _python_in(home / (home / "ready").read_text())
        if python.exists():
            return python
    return None


def _build(home: Path, stop: threading.Event) -> Path:
    base = _base_python()
    for unfinished in home.glob("env-*"):
        shutil.rmtree(unfinished, ignore_errors=True)
    environment = Path(tempfile.mkdtemp(prefix="env-", dir=home))
    python = _python_in(environment)
    install = [str(python), "-I", "-m", "pip", "install", "--no-input", "--no-compile"]
    _run([base, "-m", "venv", str(environment)], stop)
    _run([*install, *PACKAGES], stop)
    _run([*install, "--no-deps", MEDIAPIPE], stop)
    (home / "ready").write_text(environment.name)
    return python


def _base_python() -> str:
    if sys.version_info[:2] in _PYTHONS:
        return sys.executable
    for major, minor in _PYTHONS:
        if found := shutil.which(f"python{major}.{minor}"):
            return found
    raise InputError(
        "The mesh front end's MediaPipe runs on Python 3.11 or 3.12 only. Put python3.12 on the "
        "PATH; arena itself can stay where it is."
    )


def _run(command: Sequence[str], stop: threading.Event) -> None:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            while process.poll() is None:
                if stop.wait(_POLL_SECONDS):
                    raise JudgeError("Setting up the mesh front end was stopped.")
        finally:
            process.kill()
            process.wait()
        if process.returncode:
            output.seek(0)
            cause = "\n".join(output.read().decode(errors="replace").strip().splitlines()[-8:])
            raise JudgeError(
                f"Setting up the mesh front end failed:\n{cause[-1500:]}\n"
                "Check the network, the disk and pip's settings, and run again."
            )
