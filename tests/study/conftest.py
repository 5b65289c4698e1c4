import pytest

import arena
from tests.fakes import write_outputs

MODELS = ("best", "good", "fair", "poor")


@pytest.fixture
def folder(tmp_path):
    return write_outputs(tmp_path / "set", MODELS, prompts=10)


@pytest.fixture
def db(tmp_path):
    return tmp_path / "arena.duckdb"


@pytest.fixture
def plan(folder, db, monkeypatch):
    monkeypatch.setattr("arena.matchmaking.panels._PLAYS", 3)

    def make(outputs=folder, **options):
        return arena.study_plan(outputs, **{"db": db, "matches": 30, "raters": 5, **options})

    return make
