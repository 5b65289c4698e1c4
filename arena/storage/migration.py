"""Bringing a file of an earlier format to today's."""

import json
from pathlib import Path

import duckdb

from arena.core.errors import InputError
from arena.core.secrets import HIDDEN, hidden_texts, without_secrets
from arena.storage.old_runs import make_boards
from arena.storage.schema import FORMATS, LATEST
from arena.storage.sql import Connection


def version(connection: Connection, path: Path) -> int:
    """The file's format: 0 if it has no tables. Refuses another program's file, or a newer one.

    Call it outside a transaction.
    """
    try:
        found: int = connection.execute("SELECT max(version) FROM arena_format").fetchall()[0][0]
    except duckdb.CatalogException:
        tables = "FROM duckdb_tables() WHERE database_name = current_database()"
        if connection.execute(tables).fetchall():
            raise InputError(
                f"{path} is another program's database. Name another file with --db."
            ) from None
        return 0
    if found > LATEST:
        raise InputError(
            f"{path} has format {found}, from a newer arena; this one reads up to {LATEST}. "
            "Upgrade arena."
        )
    return found


def migrate(connection: Connection, path: Path, to: int = LATEST) -> bool:
    """Apply the missing steps in a transaction that stays open. Returns whether there were any."""
    found = version(connection, path)
    connection.begin()
    for number in range(found + 1, to + 1):
        step = FORMATS[number]
        for column in step.columns:
            connection.execute("ALTER TABLE {} ADD COLUMN {} {} DEFAULT {}".format(*column))
        for table in step.replaces:
            connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        connection.execute(f"{step.tables} INSERT INTO arena_format VALUES ({number})")
        for fill in _FILLS.get(number, ()) if found else ():
            fill(connection)
        for table in step.replaces:
            connection.execute(f"DROP TABLE old_{table}")
    return found < to


def _hide_secrets(connection: Connection) -> None:
    """Formats 1 and 2 stored `--extra-body` whole, and whatever a server's errors echoed of it."""
    for judge, stored in connection.execute("SELECT judge, settings FROM judges").fetchall():
        if without_secrets(settings := json.loads(stored)) == settings:
            continue
        connection.execute(
            "UPDATE judges SET settings = ? WHERE judge = ?",
            [json.dumps(without_secrets(settings)), judge],
        )
        for _, text in hidden_texts(settings["extra_body"]):
            connection.execute(
                """UPDATE failures SET cause = replace(cause, $1, $2),
                reply = replace(reply, $1, $2) WHERE judge = $3 AND length($1) >= 4""",
                [text, HIDDEN, judge],
            )


# What brings an earlier format's rows into each one.
_FILLS = {3: [make_boards, _hide_secrets]}
