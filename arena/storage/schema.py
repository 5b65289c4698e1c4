"""The tables, as numbered migrations. A released step never changes; add the next one.

There are no indexes: reads are scans and joins, and an index would have to be loaded and written
again at each of the short connections. The one writer of a table keeps its rows unique.
"""

from pathlib import Path

import duckdb

from arena.core.errors import InputError

_V1 = """
CREATE TABLE arena_format (version INTEGER NOT NULL);

-- Evidence, never deleted. `judge` is a fingerprint; `prompt`, `first` and `second` are hashes.
CREATE TABLE judges (judge TEXT NOT NULL, name TEXT NOT NULL, settings TEXT NOT NULL,
    pointwise BOOLEAN NOT NULL);
CREATE TABLE verdicts (judge TEXT NOT NULL, prompt TEXT NOT NULL, first TEXT NOT NULL,
    second TEXT NOT NULL, vote INTEGER NOT NULL, log_odds DOUBLE NOT NULL, soft BOOLEAN NOT NULL,
    reply TEXT NOT NULL, prompt_tokens INTEGER NOT NULL, completion_tokens INTEGER NOT NULL,
    seconds DOUBLE NOT NULL, created TIMESTAMP NOT NULL);
CREATE TABLE failures (judge TEXT NOT NULL, prompt TEXT NOT NULL, first TEXT NOT NULL,
    second TEXT NOT NULL, vote INTEGER NOT NULL, cause TEXT NOT NULL, reply TEXT NOT NULL,
    created TIMESTAMP NOT NULL);
CREATE TABLE human_votes (id TEXT NOT NULL, voter TEXT NOT NULL, prompt_id TEXT NOT NULL,
    a TEXT NOT NULL, b TEXT NOT NULL, prompt TEXT NOT NULL, a_digest TEXT NOT NULL,
    b_digest TEXT NOT NULL, label TEXT NOT NULL, a_first BOOLEAN NOT NULL,
    undone BOOLEAN NOT NULL, created TIMESTAMP NOT NULL);
-- Costly results other than verdicts, such as reconstructed bodies, by who made them and from what.
CREATE TABLE artifacts (maker TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL,
    created TIMESTAMP NOT NULL);

-- Each judge's arena: the names that its hashes go by, and the matches that were scheduled.
CREATE TABLE runs (run INTEGER NOT NULL, judge TEXT NOT NULL, source TEXT NOT NULL,
    settings TEXT NOT NULL, roster TEXT NOT NULL, votes INTEGER NOT NULL, stop TEXT,
    notes TEXT[], started TIMESTAMP NOT NULL, finished TIMESTAMP);
CREATE TABLE prompts (judge TEXT NOT NULL, prompt_id TEXT NOT NULL, prompt TEXT NOT NULL,
    text TEXT NOT NULL, parts TEXT NOT NULL, columns TEXT NOT NULL);
-- `key` is `digest`, plus whatever else this judge reads. `settled` names the settings of the
-- finished run that dealt with the output. An absent output is kept for its return.
CREATE TABLE outputs (judge TEXT NOT NULL, prompt_id TEXT NOT NULL, model TEXT NOT NULL,
    prompt TEXT NOT NULL, key TEXT NOT NULL, digest TEXT NOT NULL, parts TEXT NOT NULL,
    length INTEGER NOT NULL, resolution BIGINT NOT NULL, images INTEGER NOT NULL,
    present BOOLEAN NOT NULL, settled TEXT);
CREATE TABLE matches (judge TEXT NOT NULL, run INTEGER NOT NULL, prompt_id TEXT NOT NULL,
    a TEXT NOT NULL, b TEXT NOT NULL, prompt TEXT NOT NULL, a_key TEXT NOT NULL,
    b_key TEXT NOT NULL);

-- Where each image and video lies, and what saves reading it again.
CREATE TABLE files (path TEXT NOT NULL, stamp TEXT NOT NULL, digest TEXT NOT NULL,
    kind TEXT NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL);
"""

# Format 2 adds columns: a table, a column, its type, and its value in older rows.
_ADDED_IN_V2 = (
    # A lone sample has no name.
    ("outputs", "sample", "TEXT", "''"),
    ("matches", "sample_a", "TEXT", "''"),
    ("matches", "sample_b", "TEXT", "''"),
    # Dollars, at the price of the day. Null where no price was known.
    ("verdicts", "cost", "DOUBLE", "NULL"),
    ("failures", "cost", "DOUBLE", "NULL"),
    ("failures", "prompt_tokens", "INTEGER", "0"),
    ("failures", "completion_tokens", "INTEGER", "0"),
    # JSON: by name, the fingerprints of the rubrics and criteria that played this run's matches.
    ("runs", "criteria", "TEXT", "'{}'"),
)
_V2 = "".join("ALTER TABLE {} ADD COLUMN {} {} DEFAULT {};".format(*row) for row in _ADDED_IN_V2)

MIGRATIONS = [_V1, _V2]


def latest() -> int:
    return len(MIGRATIONS)


def version(connection: duckdb.DuckDBPyConnection, path: Path) -> int:
    """The file's format: 0 if it has no tables. Refuses another program's file, or a newer one."""
    listing = "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()"
    tables = {name for (name,) in connection.execute(listing).fetchall()}
    if not tables:
        return 0
    if "arena_format" not in tables:
        raise InputError(f"{path} is another program's database. Name another file with --db.")
    found: int = connection.execute("SELECT max(version) FROM arena_format").fetchall()[0][0]
    if found > latest():
        raise InputError(
            f"{path} has format {found}, from a newer arena; this one reads up to "
            f"{latest()}. Upgrade arena."
        )
    return found


def migrate(connection: duckdb.DuckDBPyConnection, path: Path) -> bool:
    """Apply the missing steps in the caller's transaction. Returns whether there were any."""
    missing = range(version(connection, path) + 1, latest() + 1)
    for number in missing:
        connection.execute(MIGRATIONS[number - 1])
        connection.execute("INSERT INTO arena_format VALUES (?)", [number])
    return bool(missing)


def show_as_latest(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Let a read-only connection see an older file in today's format, through temporary views."""
    found = version(connection, path)
    if found == 0:
        connection.execute("".join(MIGRATIONS).replace("CREATE TABLE", "CREATE TEMP TABLE"))
    if found == 1:
        name = connection.execute("SELECT current_database()").fetchall()[0][0].replace('"', '""')
        for table in {row[0] for row in _ADDED_IN_V2}:
            added = (f"{v}::{kind} AS {c}" for t, c, kind, v in _ADDED_IN_V2 if t == table)
            connection.execute(
                f"CREATE TEMP VIEW {table} AS SELECT *, {', '.join(added)} "
                f'FROM "{name}".main.{table}'
            )
