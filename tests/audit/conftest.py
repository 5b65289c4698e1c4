import pytest

from arena.core.blocking import wait_for
from arena.jobs.audit import job as auditing
from arena.judges.spec import JudgeSpec


@pytest.fixture
def audit(tmp_path, monkeypatch):
    """Audit a benchmark with stored verdicts, or with judges in the order they are opened."""

    def start(benchmark, *judges, **options):
        waiting = list(judges)
        monkeypatch.setattr(auditing, "open_judge", lambda spec: waiting.pop(0))
        if "verdicts" in options:
            options["verdicts"] = [str(file) for file in options["verdicts"]]
        job = auditing.Job(benchmark, JudgeSpec(), tmp_path / "arena.duckdb", **options)
        return wait_for(auditing.audit(job))

    return start
