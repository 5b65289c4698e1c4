import json

import pytest
import typer
from typer.testing import CliRunner

from arena.cli.mesh_command import command


@pytest.fixture
def mesh(tmp_path, monkeypatch):
    """`arena mesh --json` in this process, which saves a second of imports each time."""
    monkeypatch.chdir(tmp_path)
    app = typer.Typer(pretty_exceptions_enable=False)
    app.command()(command)

    def run(*args, code=0):
        done = CliRunner().invoke(app, [*map(str, args), "--json"], catch_exceptions=False)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout)

    return run
