"""Votes cast in the viewer. Rows are only added: an undo is the vote's row again, marked undone."""

import secrets
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from arena.core.errors import InputError
from arena.ranking.seen import Shown, votes_on
from arena.storage.boards import Edition, find_edition, show_edition
from arena.storage.database import reading, writing
from arena.storage.sql import Connection

_STANDING = """
    FROM (SELECT row_number() OVER () AS cast_at, * FROM human_votes)
    WHERE id NOT IN (SELECT id FROM human_votes WHERE undone)
"""

# `ranking.seen.seen_hash`, of the column `prompt` and a column of digests.
_SEEN = "'h' || left(prompt, 16) || '-' || left({}, 16)"
_VOTES = f"""
    SELECT prompt_id AS prompt, a, b,
        CASE label WHEN 'a' THEN 1 WHEN 'b' THEN 0 ELSE 0.5 END::DOUBLE AS share, label, voter,
        {_SEEN.format("a_digest")} AS seen_a, {_SEEN.format("b_digest")} AS seen_b
    FROM ({_STANDING}) ORDER BY cast_at
"""
_OUTPUTS = f"""
    SELECT prompt_id AS prompt, model, sample, {_SEEN.format("digest")} AS seen
    FROM expected WHERE state = 'sound'
"""
# A database from before editions remembers replaced outputs only in the matches that they played.
_HISTORY = f"""
    WITH played AS (FROM matches WHERE run IN (SELECT run FROM runs ANTI JOIN keys USING (roster)
        WHERE board = $board AND edition <= $edition))
    SELECT prompt_id AS prompt, model, {_SEEN.format("digest")} AS seen FROM (
        SELECT prompt_id, model, prompt, digest FROM outputs JOIN (
            SELECT DISTINCT model, version FROM members
            WHERE board = $board AND edition <= $edition) USING (version)
        WHERE state = 'sound'
        UNION SELECT prompt_id, a, prompt, a_key FROM played
        UNION SELECT prompt_id, b, prompt, b_key FROM played)
"""
_VOTED_ON = "prompt_id IN (SELECT prompt_id FROM live_prompts SEMI JOIN human_votes USING (prompt))"


@dataclass(frozen=True)
class HumanVote:
    """`label` is a, b, tie or both_bad. `prompt` and the digests are content hashes."""

    voter: str
    prompt_id: str
    a: str
    b: str
    prompt: str
    a_digest: str
    b_digest: str
    label: str
    a_first: bool


def load_all_votes(db: Path) -> pd.DataFrame:
    """Every standing vote, oldest first, under the names that it was cast on.

    Columns: `prompt` (its id), `a`, `b`, `share`, `label`, `voter`, `seen_a` and `seen_b`.
    """
    with reading(db) as connection:
        return connection.execute(_VOTES).df()


def load_human_votes(db: Path, board: str | None = None) -> pd.DataFrame:
    """Those of `load_all_votes` that are on a board's outputs, as `votes_on` gives them."""
    with reading(db) as connection:
        edition = _show(connection, db, board)
        votes = connection.execute(_VOTES).df()
        outputs = connection.execute(f"{_OUTPUTS} AND {_VOTED_ON}").df()
        judged = connection.execute(
            f"""SELECT prompt_id AS prompt, a, b, sample_a, sample_b FROM matches
            WHERE judge = ? AND {_VOTED_ON}""",
            [edition.judge],
        ).df()
    return votes_on(votes, Shown(edition.label, outputs), str(db), judged=judged)


def load_shown(db: Path, board: str | None) -> Shown:
    """An edition's outputs, and all that their names had meant on its board until then."""
    with reading(db) as connection:
        edition = _show(connection, db, board)
        until = {"board": edition.board, "edition": edition.number}
        outputs = connection.execute(_OUTPUTS).df()
        return Shown(edition.label, outputs, connection.execute(_HISTORY, until).df())


def _show(connection: Connection, db: Path, board: str | None) -> Edition:
    if (edition := find_edition(connection, board)) is None:
        raise InputError(f"{db} holds no board yet. Make one with `arena run`.")
    show_edition(connection, edition)
    return edition


def load_votes_by(db: Path, voter: str) -> pd.DataFrame:
    """One person's standing votes on any outputs, oldest first.

    Columns: `id`, and the outputs on the `left` and the `right`, as `Catalog.content` numbers them.
    """
    with reading(db) as connection:
        return connection.execute(
            f"""SELECT id, hash(prompt || if(a_first, a_digest, b_digest)) AS "left",
                hash(prompt || if(a_first, b_digest, a_digest)) AS "right"
            FROM ({_STANDING}) WHERE voter = ? ORDER BY cast_at""",
            [voter],
        ).df()


def save_human_vote(db: Path, vote: HumanVote) -> bool:
    """Store a vote, which is on disk when this returns.

    Stores nothing and returns False if the voter has a standing vote on the same content.
    """
    values = {"id": secrets.token_hex(16), **asdict(vote)}
    with writing(db) as connection:
        stored = connection.execute(
            f"""INSERT INTO human_votes BY NAME
            SELECT {", ".join(f"${name} AS {name}" for name in values)},
                false AS undone, timezone('UTC', now()) AS created
            WHERE NOT EXISTS (
                FROM ({_STANDING}) WHERE voter = $voter AND prompt = $prompt
                AND list_sort([a_digest, b_digest]) = list_sort([$a_digest, $b_digest]))""",
            values,
        ).fetchall()
    return bool(stored[0][0])


def undo_human_vote(db: Path, vote_id: str) -> None:
    with writing(db) as connection:
        connection.execute(
            "INSERT INTO human_votes "
            "SELECT * REPLACE (true AS undone, timezone('UTC', now()) AS created) "
            "FROM human_votes WHERE id = ? LIMIT 1",
            [vote_id],
        )
