"""One database's contents added to another's, by way of a folder with a Parquet file per table.

Evidence and content go by hashes, so they merge as a union: it can be repeated, and its order does
not matter. `board_merge.py` has the rules for what goes by names.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from arena.core.errors import InputError
from arena.storage.artifacts import LOCAL
from arena.storage.board_merge import ARRIVING, BOARD_TABLES, receive_boards
from arena.storage.database import reading, writing
from arena.storage.human_votes import STANDING
from arena.storage.migration import migrate
from arena.storage.sql import Connection

_CALL = "judge, prompt, first, second, vote"
# What makes two rows of a table the same row.
_KEYS = {
    "judges": "judge",
    "verdicts": _CALL,
    "failures": f"{_CALL}, created",
    "human_votes": "id, undone",
    "artifacts": "maker, key",
    "prompts": "version, prompt_id",
    "outputs": "version, prompt_id, sample",
    "keys": "roster, prompt_id, model, sample",
    "planted": "judge, audited, result",
    "studies": "study",
    "tasks": "study, task, rater",
    "files": "path",
}
TABLES = (*_KEYS, *BOARD_TABLES, "matches")
_JSON = {
    "judges": ("settings",),
    "runs": ("settings", "stop"),
    "prompts": ("columns",),
    "editions": ("criteria",),
    "findings": ("outputs", "details"),
    "planted": ("result",),
}
_DAMAGE = (duckdb.DataError, duckdb.IntegrityError, duckdb.ProgrammingError)


@dataclass(frozen=True)
class Imported:
    """One judge's ranking of a board after an import. `failed` matches have no battle.

    `new` counts the matches that the board lacked, and `new_verdicts` the verdicts that the
    database did. A judge that only audited, or sat on a panel, has no board.
    """

    judge: str
    models: int = 0
    battles: int = 0
    failed: int = 0
    new: int = 0
    notes: tuple[str, ...] = ()
    new_verdicts: int = 0
    board: str | None = None
    edition: int | None = None


@dataclass
class Added:
    """What a merge brought. Judges go by their fingerprints.

    judges: the name of each that the sources have.
    matches: by board and judge, for every ranking in the sources.
    differing: the calls that both databases had, with unequal answers.
    """

    judges: dict[str, str] = field(default_factory=dict)
    matches: Counter[tuple[str, str]] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    differing: Counter[str] = field(default_factory=Counter)
    votes: int = 0
    withdrawn: int = 0


def unload(source: Path, folder: Path) -> None:
    """Copy every table of `source`, in today's format, without changing the file."""
    with reading(source, trusted=False) as connection:
        try:
            write_tables(connection, folder, {table: table for table in TABLES})
        except duckdb.CatalogException as error:
            raise _damaged(source, error) from None


def upgrade(source: Path, folder: Path, written_in: int) -> None:
    """Bring the tables of an older bundle to today's format, as its database would be brought."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        try:
            migrate(connection, source, to=written_in)
            for path in folder.iterdir():
                connection.execute(
                    f"INSERT INTO {path.stem} BY NAME FROM read_parquet(?)", [str(path)]
                )
            # Boards are named after their runs' source, which a bundle hides.
            connection.execute("UPDATE runs SET source = ?", [source.stem])
            connection.commit()
            migrate(connection, source)
        except _DAMAGE as error:
            raise _damaged(source, error) from None
        write_tables(connection, folder, {table: table for table in TABLES})


def write_tables(connection: Connection, folder: Path, tables: Mapping[str, str]) -> None:
    """`tables` says, for each file's name, which table holds its rows."""
    for name, table in tables.items():
        path = str(folder / f"{name}.parquet")
        connection.execute(f"COPY {table} TO ? (FORMAT parquet, COMPRESSION zstd)", [path])


def merge(folders: Mapping[Path, Path], db: Path, board: str | None) -> Added:
    """Add each source's folder of tables to `db`, all or none. `board` receives their boards."""
    added = Added()
    with writing(db) as connection:
        connection.execute(f"CREATE TEMP TABLE votes_before AS {STANDING}")
        for source, folder in folders.items():
            try:
                _load(connection, folder)
                _merge_evidence(connection, added)
                _admit_boards(connection)
                added.matches.update(receive_boards(connection, source, board))
            except _DAMAGE as error:
                raise _damaged(source, error) from None
        ((added.votes, added.withdrawn),) = connection.execute(
            f"""SELECT count(*) - count(x.id), count(*) - count(y.id)
            FROM votes_before x FULL JOIN ({STANDING}) y ON x.id = y.id"""
        ).fetchall()
    return added


def _load(connection: Connection, folder: Path) -> None:
    """Make the temporary tables `their_judges` and so on, with our column types."""
    for table in TABLES:
        connection.execute(f"CREATE OR REPLACE TEMP TABLE their_{table} AS FROM {table} LIMIT 0")
        if (path := folder / f"{table}.parquet").exists():
            connection.execute(
                f"INSERT INTO their_{table} BY NAME FROM read_parquet(?)", [str(path)]
            )
        for column in _JSON.get(table, ()):
            connection.execute(f"SELECT count(json({column})) FROM their_{table}")
    connection.execute("DELETE FROM their_artifacts WHERE starts_with(maker, ?)", [LOCAL])


def _merge_evidence(connection: Connection, added: Added) -> None:
    added.judges.update(connection.execute("SELECT judge, name FROM their_judges").fetchall())
    both = f"FROM verdicts x JOIN their_verdicts y USING ({_CALL}) WHERE x.log_odds != y.log_odds"
    new = f"FROM their_verdicts ANTI JOIN verdicts USING ({_CALL})"
    for counts, rows in ((added.differing, both), (added.verdicts, new)):
        found = connection.execute(f"SELECT judge, count(*) {rows} GROUP BY 1").fetchall()
        counts.update(dict(found))
    # Of two answers to one call, the earlier stands, whichever database it was in.
    connection.execute(
        f"""DELETE FROM verdicts WHERE rowid IN (
            SELECT x.rowid {both} AND (y.created, y.log_odds) < (x.created, x.log_odds))"""
    )
    for table, key in _KEYS.items():
        connection.execute(
            f"""INSERT INTO {table} BY NAME FROM their_{table} WHERE rowid IN (
                SELECT min(y.rowid) FROM their_{table} y ANTI JOIN {table} USING ({key})
                GROUP BY {key}) ORDER BY rowid"""
        )


def _admit_boards(connection: Connection) -> None:
    """Add their boards as they are, under names and run numbers that ours cannot have."""
    ((last,),) = connection.execute("SELECT ifnull(max(run), 0) FROM runs").fetchall()
    for table in ("runs", "matches"):
        connection.execute(f"UPDATE their_{table} SET run = run + ?", [last])
    for table in BOARD_TABLES:
        connection.execute(
            f"INSERT INTO {table} SELECT * REPLACE (? || board AS board) FROM their_{table}",
            [ARRIVING],
        )
    connection.execute("INSERT INTO matches FROM their_matches SEMI JOIN their_runs USING (run)")
    # What is known of a judge on any board: the later finding of a kind stands.
    connection.execute(
        """DELETE FROM findings WHERE rowid IN (SELECT rowid FROM findings WHERE board IS NULL
        QUALIFY row_number() OVER (PARTITION BY judge, kind, model ORDER BY created DESC) > 1)"""
    )


def _damaged(source: Path, error: Exception) -> InputError:
    cause = str(error).partition("\n")[0]
    return InputError(f"{source} is damaged, so nothing was imported ({cause}). Copy it again.")
