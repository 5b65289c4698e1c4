import pytest

from arena.core.tasks import wait_for
from arena.jobs.audit import job
from arena.judges.spec import JudgeSpec


@pytest.fixture
def audit(tmp_path):
    """Audit a benchmark with a judge, or with stored verdicts."""

    def start(benchmark, judge=None, **options):
        if "verdicts" in options:
            options["verdicts"] = [str(file) for file in options["verdicts"]]
        db = tmp_path / "arena.duckdb"
        return wait_for(job.audit(job.AuditRequest(benchmark, judge or JudgeSpec(), db, **options)))

    return start
