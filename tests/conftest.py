import io
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", RAY_USAGE_STATS_ENABLED="0")
for name in list(os.environ):  # No test may reach a hosted service.
    if name.endswith(("_API_KEY", "_BASE_URL", "_BASE_URLS", "_OPENAI_ENDPOINT")):
        del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def _own_state(tmp_path_factory):
    """Keep the receipts of written files out of the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def data():
    """Third-party sample data, which the project does not ship."""
    folder = os.environ.get("ARENA_TEST_DATA")
    if not folder:
        pytest.skip("ARENA_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def old_python():
    """An interpreter like a trainer's: Python 3.10, Pillow 10, transformers 4.44 and no arena."""
    python = os.environ.get("ARENA_TEST_PYTHON")
    if not python:
        pytest.skip("ARENA_TEST_PYTHON is not set")
    return python


@pytest.fixture
def cli(tmp_path):
    """Run the real command in `tmp_path`. No input may end in a traceback."""

    def run(*args, env=None):
        done = subprocess.run(
            [sys.executable, "-m", "arena", *map(str, args)],
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Like `cli`, but in this process, which saves two seconds of imports a call."""
    from arena.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *handler: None)
    logger = logging.getLogger("arena")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["arena", *map(str, args)])
        with pytest.raises(SystemExit) as leaving:
            main()
        return subprocess.CompletedProcess(args, leaving.value.code, *capsys.readouterr())

    yield run
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def png():
    """Bytes of an image whose width tells it apart."""

    def make(width=8, kind="PNG"):
        buffer = io.BytesIO()
        Image.new("RGB", (width, 8), "teal").save(buffer, kind)
        return buffer.getvalue()

    return make


@pytest.fixture
def tree(tmp_path, png):
    """Write files under `tmp_path`: text, bytes, or an image of the given width."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, int):
                content = png(content)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write
