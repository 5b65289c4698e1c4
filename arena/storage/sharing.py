"""The part of a database that may be given to others: no address, local path or voter's name."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from arena.core.secrets import without_secrets
from arena.core.signatures import SIGNATURES
from arena.storage.board_merge import HISTORY
from arena.storage.boards import Ranking, find_ranking, rankings, show_ranking
from arena.storage.database import reading
from arena.storage.human_votes import PERSON, uncounted
from arena.storage.merge import write_tables
from arena.storage.sql import Connection, register_rows

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+.-]{1,15}://[^\s\"'<>]+")
# The folders of a path that starts at a root, a drive, a share or a home. Its last name stays.
_FOLDERS = re.compile(
    r"(?<![\w./<}\\-])(?:[A-Za-z]:|~|\.\.|\\|(?=/))(?:[/\\][^\s/\\\"'][^/\\\"'\n,;:]*)+[/\\]"
)

# `chosen` has each packed judge, its ranking's edition, and that edition's number in the bundle.
_PACKED = {
    "editions": """SELECT * EXCLUDE (number) REPLACE (number AS edition, 'a bundle' AS origin)
        FROM editions JOIN (SELECT DISTINCT board, edition, number FROM chosen)
        USING (board, edition)""",
    # Of the past, only the hashes travel, and only under names that are still on the board.
    "members": f"""WITH present AS (
            SELECT DISTINCT board, number AS edition, model, version
            FROM members JOIN chosen USING (board, edition))
        FROM present UNION SELECT board, 0, model, version FROM ({HISTORY})
        WHERE board IN (SELECT board FROM chosen) AND edition <= (SELECT max(edition) FROM chosen)
        AND (model = '' OR model IN (SELECT model FROM present))""",
    "prompts": "FROM prompts WHERE version IN (SELECT prompts FROM packed_editions)",
    "outputs": """FROM outputs
        WHERE version IN (SELECT version FROM packed_members WHERE edition > 0)""",
    "runs": """SELECT runs.* REPLACE (number AS edition, 'a bundle' AS source)
        FROM runs JOIN chosen USING (board, judge) WHERE runs.edition <= chosen.edition""",
    "keys": """FROM keys WHERE roster IN (SELECT roster FROM chosen)
        AND model IN (SELECT model FROM packed_members)""",
    "settled": """FROM settled
        SEMI JOIN all_live USING (board, judge, prompt_id, model, sample, prompt, key)""",
    "matches": "FROM all_standing",
    "findings": """SELECT * EXCLUDE (number) REPLACE (number AS edition) FROM findings
        LEFT JOIN (SELECT DISTINCT board, edition, number FROM chosen) USING (board, edition)
        WHERE (board IS NULL OR number IS NOT NULL)
        AND (judge IS NULL OR judge IN (SELECT judge FROM chosen))""",
    "planted": "FROM planted WHERE judge IN (SELECT judge FROM chosen)",
    # A judge without a run may be a panel's member, whose verdicts a newcomer's matches reuse.
    **{
        table: f"""FROM {table} WHERE prompt IN (SELECT prompt FROM packed_prompts)
        AND (judge IN (SELECT judge FROM chosen) OR judge NOT IN (SELECT judge FROM runs))
        AND first IN (FROM all_keys) AND (second = '' OR second IN (FROM all_keys))"""
        for table in ("verdicts", "failures")
    },
    "judges": """FROM judges
        WHERE judge IN (SELECT judge FROM chosen UNION SELECT judge FROM packed_verdicts)""",
    "human_votes": f"""SELECT * EXCLUDE (cast_at) REPLACE ({PERSON} AS voter)
        FROM (SELECT row_number() OVER () AS cast_at, * FROM human_votes)
        WHERE id NOT IN (FROM uncounted) AND prompt IN (SELECT prompt FROM packed_prompts)
        AND a_digest IN (SELECT digest FROM packed_outputs)
        AND b_digest IN (SELECT digest FROM packed_outputs) ORDER BY cast_at""",
    "artifacts": f"FROM artifacts WHERE maker = '{SIGNATURES}' AND key IN (FROM media)",
}
BUNDLED = tuple(_PACKED)
_MEDIA = """
CREATE TEMP TABLE media AS SELECT DISTINCT unnest(parts->>'$[*].digest') AS digest
FROM (SELECT parts FROM packed_outputs UNION SELECT parts FROM packed_prompts)
"""


@dataclass(frozen=True)
class Shared:
    """The edition and the judges that were packed, and where each image or video may lie."""

    edition: str
    judges: list[str]
    verdicts: int
    media: dict[str, list[str]]


def unload_shared(db: Path, folder: Path, board: str | None, judge: str | None) -> Shared:
    """Write a board's rankings, or one with its criteria, as the tables that `merge` reads."""
    with reading(db) as connection:
        leading = find_ranking(connection, db, board, judge)
        wanted = {leading.fingerprint, *leading.criteria.values()}
        found = rankings(connection, leading.edition.label)
        found = [each for each in found if judge is None or each.fingerprint in wanted]
        _choose(connection, found)
        # A study stays behind, so whoever gets its votes could not tell which of them count.
        ids = uncounted(connection)
        connection.execute("CREATE TEMP TABLE uncounted AS SELECT unnest(?::TEXT[])", [ids])
        for table, query in _PACKED.items():
            connection.execute(f"CREATE TEMP TABLE packed_{table} AS {query}")
            if table == "outputs":
                connection.execute(_MEDIA)
        _remove_places(connection)
        # With `--judge`, the edition's own judge may have stayed behind.
        connection.execute(
            """UPDATE packed_editions SET judge = ?, criteria = '{}'
            WHERE judge NOT IN (SELECT judge FROM chosen)""",
            [leading.fingerprint],
        )
        write_tables(connection, folder, {table: f"packed_{table}" for table in _PACKED})
        media = connection.execute(
            """SELECT digest, ifnull(list(path) FILTER (path IS NOT NULL), [])
            FROM media LEFT JOIN files USING (digest) GROUP BY digest"""
        ).fetchall()
        ((verdicts,),) = connection.execute("SELECT count(*) FROM packed_verdicts").fetchall()
    names = [without_places(each.name) for each in found]
    return Shared(leading.edition.label, names, verdicts, dict(media))


def _choose(connection: Connection, found: list[Ranking]) -> None:
    """Make `chosen`, and gather what these rankings show in the tables named `all_...`."""
    numbers = sorted({each.edition.number for each in found})
    rows = [
        (
            r.edition.board,
            r.edition.number,
            numbers.index(r.edition.number) + 1,
            r.fingerprint,
            r.roster,
        )
        for r in found
    ]
    register_rows(connection, "chosen", "board edition number judge roster", rows)
    connection.execute(
        """CREATE TEMP TABLE all_live AS
            SELECT * EXCLUDE (settings), '' AS digest FROM settled LIMIT 0;
        CREATE TEMP TABLE all_standing AS FROM matches LIMIT 0;
        CREATE TEMP VIEW all_keys AS SELECT key FROM all_live UNION SELECT digest FROM all_live"""
    )
    for ranking in found:
        show_ranking(connection, ranking)
        connection.execute(
            """INSERT INTO all_live
            SELECT ?, ?, prompt_id, model, sample, prompt, key, digest FROM live""",
            [ranking.edition.board, ranking.fingerprint],
        )
        connection.execute("INSERT INTO all_standing FROM standing")


def without_places(text: str) -> str:
    """A name, setting or message without addresses, and with only the last name of paths."""
    return _FOLDERS.sub("", _ADDRESS.sub("(an address)", text))


def _remove_places(connection: Connection) -> None:
    """Users' text and a judge's replies may look like paths. They lose only our own folders."""
    own = _own_folders(connection)

    def cell(text: str) -> str:
        # A file with no suffix, such as /bin/sh, is a program that an answer may name.
        is_file = os.path.isabs(text) and Path(text).suffix and os.path.isfile(text)
        is_ours = is_file or text.startswith(own)
        return without_places(text) if is_ours else text

    def in_columns(text: str) -> str:
        return json.dumps({name: _in_json(cell, of) for name, of in json.loads(text).items()})

    def in_settings(text: str) -> str:
        settings = without_secrets(json.loads(text))
        shared = _in_json(without_places, settings)
        if isinstance(settings.get("rubric"), dict):
            shared["rubric"] = _in_json(cell, settings["rubric"])
        return json.dumps(shared)

    for table, column, change in (
        ("judges", "name", without_places),
        ("judges", "settings", in_settings),
        ("runs", "stop", in_settings),
        ("runs", "notes", partial(_in_json, without_places)),
        ("outputs", "cause", without_places),
        ("findings", "message", without_places),
        ("findings", "details", in_settings),
        ("failures", "cause", without_places),
        ("failures", "reply", without_places),
        ("prompts", "columns", in_columns),
    ):
        rows = connection.execute(
            f"SELECT DISTINCT {column} FROM packed_{table} WHERE {column} IS NOT NULL"
        ).fetchall()
        changed = [(old, new) for (old,) in rows if (new := change(old)) != old]
        if changed:
            register_rows(connection, "changed", "old new", changed)
            connection.execute(
                f"UPDATE packed_{table} SET {column} = new FROM changed WHERE {column} = old"
            )
    connection.execute(
        r"UPDATE packed_verdicts SET reply = regexp_replace(reply, $1, '\1', 'g')"
        " WHERE regexp_matches(reply, $1)",
        [rf"(^|\W)(?:{'|'.join(map(re.escape, own))})(?:\S*[/\\])?"],
    )


def _own_folders(connection: Connection) -> tuple[str, ...]:
    """The home folder and the tops of those that outputs were read from, each with its slash."""
    read = connection.execute(
        "SELECT parse_dirpath(path) FROM files UNION SELECT origin FROM editions"
    ).fetchall()
    folders = [Path.home(), Path.cwd(), *(Path(folder) for (folder,) in read)]
    tops = {Path(*folder.parts[:3]) for folder in folders if folder.is_absolute()}
    return tuple(sorted(f"{top}{os.sep}" for top in tops))


def _in_json(change: Callable[[str], str], value: Any) -> Any:
    """Change every text in a JSON value."""
    if isinstance(value, dict):
        return {change(name): _in_json(change, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_in_json(change, item) for item in value]
    return change(value) if isinstance(value, str) else value
