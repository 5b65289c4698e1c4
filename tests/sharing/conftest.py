import pytest

import arena
from tests.fakes import FakeJudge, write_outputs

MODELS = ("best", "good", "fair", "poor", "worst")


@pytest.fixture
def folder(tmp_path):
    return write_outputs(tmp_path / "set", MODELS, prompts=8)


@pytest.fixture
def db(tmp_path):
    return tmp_path / "arena.duckdb"


@pytest.fixture
def run(folder, db):
    """Run on `folder`, by default with a new FakeJudge and the ring."""

    def start(judge=None, **options):
        return arena.run(
            folder, judge=judge or FakeJudge(), **{"db": db, "schedule": "ring", **options}
        )

    return start
