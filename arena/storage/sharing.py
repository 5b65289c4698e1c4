"""The part of a database that may be given to others: no address, local path or voter's name."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from arena.storage.battles import arenas, choose_arena
from arena.storage.database import Connection, reading, register_rows
from arena.storage.merge import write_rows

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+.-]{1,15}://[^\s\"'<>]+")
# The folders of a path that starts at a root, a drive, a share or a home. Its last name stays.
_FOLDERS = re.compile(
    r"(?<![\w./<}\\-])(?:[A-Za-z]:|~|\.\.|\\|(?=/))(?:[/\\][^\s/\\\"'][^/\\\"'\n,;:]*)+[/\\]"
)

_PACKED = {
    "outputs": "FROM outputs WHERE present AND judge IN (FROM chosen)",
    "prompts": "FROM prompts WHERE judge IN (FROM chosen)",
    "runs": "SELECT * REPLACE ('a bundle' AS source) FROM runs WHERE judge IN (FROM chosen)",
    "matches": """FROM matches m
        SEMI JOIN packed_outputs x ON (x.judge, x.prompt_id, x.model, x.key)
            = (m.judge, m.prompt_id, a, a_key)
        SEMI JOIN packed_outputs y ON (y.judge, y.prompt_id, y.model, y.key)
            = (m.judge, m.prompt_id, b, b_key)""",
    # A judge without a run may be a panel's member, whose verdicts a newcomer's matches reuse.
    **{
        table: f"""FROM {table} WHERE prompt IN (SELECT prompt FROM packed_prompts)
        AND (judge IN (FROM chosen) OR judge NOT IN (SELECT judge FROM runs))
        AND first IN (FROM packed_keys) AND (second = '' OR second IN (FROM packed_keys))"""
        for table in ("verdicts", "failures")
    },
    "judges": "FROM judges WHERE judge IN (FROM chosen UNION SELECT judge FROM packed_verdicts)",
    # A voter's new name is made from the random id of their first vote, so it hides the old one.
    "human_votes": """SELECT * EXCLUDE (cast_at) FROM (
        SELECT rowid AS cast_at, * REPLACE (
            'voter-' || md5(first(id) OVER (PARTITION BY voter ORDER BY created, id))[:6] AS voter)
        FROM human_votes) WHERE prompt IN (SELECT prompt FROM packed_prompts)
        AND a_digest IN (FROM packed_keys) AND b_digest IN (FROM packed_keys) ORDER BY cast_at""",
}


@dataclass(frozen=True)
class Shared:
    """The judges that were packed, their verdicts, and where each image or video may lie."""

    judges: list[str]
    verdicts: int
    media: dict[str, list[str]]


def unload_shared(db: Path, folder: Path, judge: str | None) -> Shared:
    """Write the tables of one judge's arena with its criteria, or of all, as `merge` reads them."""
    with reading(db) as connection:
        found = arenas(connection)
        arena = choose_arena(found, judge, db)
        wanted = {arena.fingerprint, *arena.criteria.values()}
        found = [other for other in found if judge is None or other.fingerprint in wanted]
        connection.execute(
            "CREATE TEMP TABLE chosen AS SELECT unnest(?::TEXT[]) AS judge",
            [[other.fingerprint for other in found]],
        )
        for table, query in _PACKED.items():
            connection.execute(f"CREATE TEMP TABLE packed_{table} AS {query}")
            if table == "outputs":
                connection.execute(
                    """CREATE TEMP TABLE packed_keys AS
                    SELECT key FROM packed_outputs UNION SELECT digest FROM packed_outputs"""
                )
        _remove_places(connection)
        for table in _PACKED:
            write_rows(connection, f"FROM packed_{table}", folder, table)
        parts = connection.execute(
            "SELECT parts FROM packed_outputs UNION SELECT parts FROM packed_prompts"
        ).fetchall()
        media: dict[str, list[str]] = {d: [] for (text,) in parts for d in media_in(text)}
        for digest, path in connection.execute("SELECT digest, path FROM files").fetchall():
            media.get(digest, []).append(path)
        ((verdicts,),) = connection.execute("SELECT count(*) FROM packed_verdicts").fetchall()
    return Shared([without_places(other.name) for other in found], verdicts, media)


def media_in(parts: str) -> Iterator[str]:
    """The hashes of the images and videos among stored parts."""
    return (part["digest"] for part in json.loads(parts) if not isinstance(part, str))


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
        settings = json.loads(text)
        shared = _in_json(without_places, settings)
        if isinstance(settings.get("rubric"), dict):
            shared["rubric"] = _in_json(cell, settings["rubric"])
        return json.dumps(shared)

    for table, column, change in (
        ("judges", "name", without_places),
        ("judges", "settings", in_settings),
        ("runs", "stop", in_settings),
        ("runs", "notes", partial(_in_json, without_places)),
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
        "SELECT parse_dirpath(path) FROM files UNION SELECT source FROM runs"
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
