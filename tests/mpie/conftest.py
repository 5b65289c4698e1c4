import json
import logging

import pytest
from click.testing import CliRunner

from arena.cli import app


@pytest.fixture
def mesh(tmp_path, monkeypatch):
    """`arena mesh --json` in this process, which saves a second of imports each time."""
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("arena")
    for setting in ("handlers", "level", "propagate"):
        monkeypatch.setattr(logger, setting, getattr(logger, setting))

    def run(*args, code=0):
        done = CliRunner().invoke(app, ["mesh", *map(str, args), "--json"], catch_exceptions=False)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout)

    return run
