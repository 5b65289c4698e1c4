"""`arena status`."""

from dataclasses import asdict

from arena.cli.options import DEFAULT_DB, Database, Json
from arena.cli.output import print_json


def command(database: Database = DEFAULT_DB, json: Json = False) -> None:
    """Show what a database holds: boards, judges, verdicts, failures and their causes."""
    from arena.report.status import status_text
    from arena.storage.status import load_status

    status = load_status(database)
    if json:
        print_json(asdict(status))
    else:
        print(status_text(status))
