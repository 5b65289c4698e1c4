"""One database's contents added to another's, by way of a folder with a Parquet file per table.

A merge is a union, so it can be repeated and its order does not matter.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import duckdb

from arena.core.errors import InputError, listed
from arena.storage.database import Connection, reading, writing

TABLES = (
    "judges", "verdicts", "failures", "human_votes", "artifacts", "runs", "prompts", "outputs",
    "matches", "files",
)  # fmt: skip

_CALL = "judge, prompt, first, second, vote"
_NAME = "judge, prompt_id, model, sample"
_OUTPUT = f"{_NAME}, prompt, key"
# What makes two rows of a table the same row.
_KEYS = {
    "judges": "judge",
    "verdicts": _CALL,
    "failures": f"{_CALL}, created",
    "human_votes": "id, undone",
    "artifacts": "maker, key",
    "prompts": "judge, prompt_id",
    "outputs": _OUTPUT,
    "matches": "judge, prompt_id, a, b, sample_a, sample_b, prompt, a_key, b_key",
    "files": "path",
}
_JSON = {"judges": "settings", "runs": "settings", "prompts": "columns"}


@dataclass(frozen=True)
class Imported:
    """One judge's ranking after an import. `failed` matches have no battle.

    `new` counts the matches, and `new_verdicts` the verdicts, that the database did not have.
    """

    judge: str
    models: int
    battles: int
    failed: int
    new: int
    notes: tuple[str, ...]
    new_verdicts: int = 0


@dataclass
class Added:
    """The new rows of one judge. `differing` verdicts were in both databases, but unequal."""

    name: str
    matches: int = 0
    verdicts: int = 0
    differing: int = 0


def unload(source: Path, folder: Path) -> None:
    """Copy every table of `source`, in today's format, without changing the file."""
    with reading(source) as connection:
        # A view or macro in place of a table would be someone else's SQL, run with our rights.
        (foreign,) = connection.execute(
            """SELECT list(name) FROM (
                SELECT view_name AS name FROM system.main.duckdb_views()
                WHERE NOT internal AND NOT temporary AND lower(view_name) IN (SELECT unnest(?))
                UNION SELECT function_name FROM system.main.duckdb_functions()
                WHERE NOT internal)""",
            [list(TABLES)],
        ).fetchall()[0]
        if foreign:
            raise InputError(
                f"{source} defines SQL of its own: {listed(foreign)}. Drop that first."
            )
        try:
            for table in TABLES:
                write_rows(connection, f"FROM {table}", folder, table)
        except duckdb.CatalogException as error:
            raise _damaged(source, error) from None


def write_rows(connection: Connection, query: str, folder: Path, table: str) -> None:
    path = str(folder / f"{table}.parquet")
    connection.execute(f"COPY ({query}) TO ? (FORMAT parquet, COMPRESSION zstd)", [path])


def merge(folders: Mapping[Path, Path], db: Path) -> dict[str, Added]:
    """Add each source's folder of tables to `db`, all or none. Counts by fingerprint."""
    added: dict[str, Added] = {}
    with writing(db) as connection:
        for source, folder in folders.items():
            try:
                _load(connection, folder)
                _settle_names(connection, source, db)
                _merge_runs(connection)
                _merge_rows(connection, added)
            except (duckdb.DataError, duckdb.IntegrityError, duckdb.ProgrammingError) as error:
                raise _damaged(source, error) from None
    return added


def _load(connection: Connection, folder: Path) -> None:
    """Make the temporary tables `their_judges` and so on, with our column types."""
    for table in TABLES:
        connection.execute(f"CREATE OR REPLACE TEMP TABLE their_{table} AS FROM {table} LIMIT 0")
        if (path := folder / f"{table}.parquet").exists():
            connection.execute(
                f"INSERT INTO their_{table} BY NAME FROM read_parquet(?)", [str(path)]
            )
        if table in _JSON:
            connection.execute(f"SELECT count(json({_JSON[table]})) FROM their_{table}")


def _settle_names(connection: Connection, source: Path, db: Path) -> None:
    """Refuse a name that means two things, unless one side has already replaced the other's."""
    for replaced, side in (("outputs", "their_outputs"), ("their_outputs", "outputs")):
        connection.execute(
            f"""UPDATE {replaced} SET present = false WHERE rowid IN (
                SELECT old.rowid FROM {replaced} old
                SEMI JOIN (FROM {side} WHERE NOT present) USING ({_OUTPUT})
                SEMI JOIN (FROM {side} WHERE present) USING ({_NAME}) WHERE old.present)"""
        )
    clashes = connection.execute(
        f"""SELECT 'the prompt ' || prompt_id FROM prompts x JOIN their_prompts y
            USING (judge, prompt_id) WHERE x.prompt != y.prompt
        UNION ALL
        SELECT 'the output of ' || model || ' for ' || prompt_id FROM outputs x JOIN their_outputs y
            USING ({_NAME}) WHERE x.present AND y.present AND x.key != y.key
        LIMIT 3"""
    ).fetchall()
    if clashes:
        raise InputError(
            f"{source} and {db} give one name to different content: "
            f"{listed([name for (name,) in clashes])}. Nothing was imported. Rename the model on "
            "one side and run it again, which makes no call, or import into another --db."
        )


def _merge_runs(connection: Connection) -> None:
    """Number all runs by their start, so that the latest is the same in any order of imports."""
    connection.execute(
        """CREATE OR REPLACE TEMP TABLE numbers AS
        SELECT *, row_number() OVER (ORDER BY started, judge) AS number
        FROM (SELECT judge, started FROM runs UNION SELECT judge, started FROM their_runs)"""
    )
    for side in ("", "their_"):
        connection.execute(
            f"""UPDATE {side}matches m SET run = number FROM {side}runs r
            JOIN numbers USING (judge, started) WHERE m.run = r.run AND r.run != number"""
        )
        connection.execute(
            f"""UPDATE {side}runs r SET run = number FROM numbers n
            WHERE r.judge = n.judge AND r.started = n.started"""
        )
    # A run that was still going at an earlier import may have ended since.
    connection.execute(
        """DELETE FROM runs WHERE finished IS NULL
        AND run IN (SELECT run FROM their_runs WHERE finished IS NOT NULL)"""
    )
    connection.execute("INSERT INTO runs BY NAME FROM their_runs ANTI JOIN runs USING (run)")


def _merge_rows(connection: Connection, added: dict[str, Added]) -> None:
    for judge, name in connection.execute("SELECT judge, name FROM their_judges").fetchall():
        added.setdefault(judge, Added(name))
    both = f"FROM verdicts x JOIN their_verdicts y USING ({_CALL}) WHERE x.log_odds != y.log_odds"
    counted = {
        "differing": both,
        "matches": f"FROM their_matches ANTI JOIN matches USING ({_KEYS['matches']})",
        "verdicts": f"FROM their_verdicts ANTI JOIN verdicts USING ({_CALL})",
    }
    for field, rows in counted.items():
        for judge, count in connection.execute(
            f"SELECT judge, count(*) {rows} GROUP BY 1"
        ).fetchall():
            if judge in added:
                setattr(added[judge], field, getattr(added[judge], field) + count)
    # Of two answers to one call, the earlier stands, whichever database it was in.
    connection.execute(
        f"""DELETE FROM verdicts WHERE rowid IN (
            SELECT x.rowid {both} AND (y.created, y.log_odds) < (x.created, x.log_odds))"""
    )
    same = " AND ".join(f"x.{name} = y.{name}" for name in _OUTPUT.split(", "))
    connection.execute(
        f"""UPDATE outputs x SET present = x.present OR y.present,
        settled = greatest(x.settled, y.settled) FROM their_outputs y WHERE {same}"""
    )
    for table, key in _KEYS.items():
        connection.execute(
            f"""INSERT INTO {table} BY NAME FROM their_{table} WHERE rowid IN (
                SELECT min(y.rowid) FROM their_{table} y ANTI JOIN {table} USING ({key})
                GROUP BY {key}) ORDER BY rowid"""
        )


def _damaged(source: Path, error: Exception) -> InputError:
    cause = str(error).partition("\n")[0]
    return InputError(f"{source} is damaged, so nothing was imported ({cause}). Copy it again.")
