import pytest

import arena


@pytest.fixture
def audit(tmp_path):
    def start(benchmark, judge=None, **options):
        return arena.audit(benchmark, judge=judge, db=tmp_path / "arena.duckdb", **options)

    return start
