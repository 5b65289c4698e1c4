"""Bringing a file of an earlier format to today's: for good, or for one connection that reads."""

import json
from collections import defaultdict
from pathlib import Path

from arena.core.errors import InputError
from arena.core.secrets import HIDDEN, hidden_texts, without_secrets
from arena.storage.old_runs import make_boards
from arena.storage.schema import FORMATS, LATEST
from arena.storage.sql import Connection

# What fills a format's new tables from those that it replaces.
_FILLS = {3: make_boards}


def version(connection: Connection, path: Path) -> int:
    """The file's format: 0 if it has no tables. Refuses another program's file, or a newer one."""
    listing = "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()"
    tables = {name for (name,) in connection.execute(listing).fetchall()}
    if not tables:
        return 0
    if "arena_format" not in tables:
        raise InputError(f"{path} is another program's database. Name another file with --db.")
    found: int = connection.execute("SELECT max(version) FROM arena_format").fetchall()[0][0]
    if found > LATEST:
        raise InputError(
            f"{path} has format {found}, from a newer arena; this one reads up to {LATEST}. "
            "Upgrade arena."
        )
    return found


def migrate(connection: Connection, path: Path, to: int = LATEST) -> bool:
    """Apply the missing steps in the caller's transaction. Returns whether there were any."""
    missing = range(version(connection, path) + 1, to + 1)
    for number in missing:
        step = FORMATS[number]
        for column in step.columns:
            connection.execute("ALTER TABLE {} ADD COLUMN {} {} DEFAULT {}".format(*column))
        for table in step.replaces:
            connection.execute(f"CREATE TEMP TABLE old_{table} AS FROM {table}; DROP TABLE {table}")
        connection.execute(f"{step.tables} INSERT INTO arena_format VALUES ({number})")
        if number in _FILLS:
            _FILLS[number](connection)
    if 3 in missing:
        _hide_secrets(connection, in_copies=False)
    return bool(missing)


def show_as_latest(connection: Connection, path: Path) -> None:
    """Let a read-only connection see an older file in today's format.

    Temporary tables and views hide the file's own. The large tables are not copied.
    """
    found = version(connection, path)
    file = connection.execute("SELECT current_database()").fetchall()[0][0].replace('"', '""')
    selected: dict[str, str] = defaultdict(lambda: "*")
    for number in range(found + 1, LATEST + 1):
        step = FORMATS[number]
        for table, name, kind, default in step.columns:
            selected[table] += f", {default}::{kind} AS {name}"
            connection.execute(
                f"CREATE OR REPLACE TEMP VIEW {table} AS "
                f'SELECT {selected[table]} FROM "{file}".main.{table}'
            )
        for table in step.replaces:
            connection.execute(f"CREATE TEMP TABLE old_{table} AS FROM {table}")
            if table in selected:
                connection.execute(f"DROP VIEW temp.{table}")
        connection.execute(step.tables.replace("CREATE TABLE", "CREATE TEMP TABLE"))
        if number in _FILLS:
            _FILLS[number](connection)
    if found < 3:
        _hide_secrets(connection, in_copies=True)


def _hide_secrets(connection: Connection, *, in_copies: bool) -> None:
    """Formats 1 and 2 stored `--extra-body` whole, and whatever a server's errors echoed of it."""
    rows = connection.execute("FROM judges SELECT judge, settings").fetchall()
    stored = {judge: json.loads(settings) for judge, settings in rows}
    leaking = {judge: each for judge, each in stored.items() if without_secrets(each) != each}
    for table in ("judges", "failures") if leaking and in_copies else ():
        connection.execute(f"CREATE TEMP TABLE clean_{table} AS FROM {table}")
        connection.execute(f"CREATE OR REPLACE TEMP VIEW {table} AS FROM clean_{table}")
    prefix = "clean_" if in_copies else ""
    for judge, settings in leaking.items():
        connection.execute(
            f"UPDATE {prefix}judges SET settings = ? WHERE judge = ?",
            [json.dumps(without_secrets(settings)), judge],
        )
        for _, text in hidden_texts(settings["extra_body"]):
            connection.execute(
                f"""UPDATE {prefix}failures SET cause = replace(cause, $1, $2),
                reply = replace(reply, $1, $2) WHERE judge = $3 AND length($1) >= 4""",
                [text, HIDDEN, judge],
            )
