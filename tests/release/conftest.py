import logging
import shutil

import pytest
from click.testing import CliRunner

from arena.cli import app
from tests.fake_server import FakeServer, completion, error
from tests.release.pins import HERE


def script(call):
    if "How many people" in call.text:
        return completion("2")
    if "yes, partial or no" in call.text:
        return completion("yes")
    if "Person 0" in call.text or "Person 1" in call.text:
        return completion("A")
    return error(400, "The prompt is too long.") if "too long" in call.text else None


@pytest.fixture
def servers():
    with FakeServer(script=script) as one, FakeServer("other-vlm", bias=-1) as other:
        yield one, other


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs the command line in this process, in `tmp_path`, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("arena")
    for setting in ("handlers", "level", "propagate"):
        monkeypatch.setattr(logger, setting, getattr(logger, setting))

    def run(line, code=0):
        done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.stdout

    return run


@pytest.fixture
def old(tmp_path, monkeypatch):
    """The release's `arena.duckdb` in `tmp_path`, beside the files that it was made from."""
    shutil.unpack_archive(HERE / "old.tar.xz", tmp_path, filter="data")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "s.csv"))  # No mesh front end can start.
    return tmp_path / "arena.duckdb"
