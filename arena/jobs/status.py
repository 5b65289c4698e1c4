"""What a database holds."""

from arena.core.options import public
from arena.jobs.options import StatusOptions
from arena.storage.status import Status, load_status


@public(StatusOptions, "db")
def status(options: StatusOptions) -> Status:
    """A database's boards, judges, verdicts and failures, as `arena status` shows them."""
    return load_status(options.db)
