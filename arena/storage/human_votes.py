"""People's votes. Rows are only added: an undo is the vote's row again, marked undone.

A person has one vote on a pair, or on a study's task. Where merged databases hold several, the
earliest stands.
"""

import secrets
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import pandas as pd

from arena.agreement.raters import counted
from arena.core.errors import InputError
from arena.ranking.seen import Shown, votes_on
from arena.storage.boards import Edition, find_edition, show_edition
from arena.storage.database import reading, writing
from arena.storage.sql import Connection, register_rows
from arena.storage.studies import studies

# A voter's name in a bundle. It comes from the name in any letter case, so whoever goes on voting
# in an imported copy is still the same person.
PERSON = """if(regexp_full_match(voter, 'voter-[0-9a-f]{8}'), voter,
    'voter-' || left(sha256(lower(nfc_normalize(voter))), 8))"""
# What a person has one vote on.
_PLACE = f"""[{PERSON}, prompt, least(a_digest, b_digest), greatest(a_digest, b_digest),
    ifnull(study, ''), ifnull(task, ''), ifnull(question, '')]"""
STANDING = f"""
    SELECT * REPLACE (first(voter) OVER (
        PARTITION BY person ORDER BY voter = person, created, cast_at) AS voter)
    FROM (SELECT row_number() OVER () AS cast_at, *, {PERSON} AS person, {_PLACE} AS place
        FROM human_votes)
    WHERE id NOT IN (SELECT id FROM human_votes WHERE undone)
    QUALIFY row_number() OVER (PARTITION BY place ORDER BY created, id) = 1
"""

# `ranking.seen.seen_hash`, of the column `prompt` and a column of digests.
_SEEN = "'h' || left(prompt, 16) || '-' || left({}, 16)"
_VOTES = f"""
    SELECT id, prompt_id AS prompt, a, b,
        CASE label WHEN 'a' THEN 1 WHEN 'b' THEN 0 ELSE 0.5 END::DOUBLE AS share, label, voter,
        {_SEEN.format("a_digest")} AS seen_a, {_SEEN.format("b_digest")} AS seen_b,
        a_first, seconds, study, task, question
    FROM ({STANDING}) ORDER BY cast_at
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
    """`label` is a, b, tie or both_bad. `prompt` and the digests are content hashes.

    `a_first` is whether `a` was on the left, and `seconds` is how long the choice took.
    """

    voter: str
    prompt_id: str
    a: str
    b: str
    prompt: str
    a_digest: str
    b_digest: str
    label: str
    a_first: bool
    seconds: float | None = None
    study: str | None = None
    task: str | None = None
    question: str | None = None


def load_answers(db: Path) -> pd.DataFrame:
    """Every standing vote or answer to a check, oldest first, under the names that it was cast on.

    Columns: `id`, `prompt` (its id), `a`, `b`, `share`, `label`, `voter`, `seen_a`, `seen_b`,
    `a_first`, `seconds`, and a study's `study`, `task` and `question`.
    """
    with reading(db) as connection:
        return connection.execute(_VOTES).df()


def load_all_votes(db: Path) -> pd.DataFrame:
    """Those of `load_answers` that count, without their `id`."""
    with reading(db) as connection:
        return _on_models(connection)


def uncounted(connection: Connection) -> list[str]:
    """The ids of studies' checks, excluded raters' votes, and votes on a later question."""
    known = studies(connection)
    answers = connection.execute(_VOTES).df() if known else pd.DataFrame()
    ids = []
    for study in known:
        own = answers[answers["study"] == study.name]
        if len(own):
            kept = counted(own, study.rule)
            ids += own["id"].drop(kept.index[kept["question"] == study.questions[0]]).tolist()
    return ids


def _on_models(connection: Connection) -> pd.DataFrame:
    votes = connection.execute(_VOTES).df()
    return votes[~votes.pop("id").isin(uncounted(connection))].reset_index(drop=True)


def load_human_votes(db: Path, board: str | None = None) -> pd.DataFrame:
    """Those of `load_all_votes` that are on a board's outputs, as `votes_on` gives them."""
    with reading(db) as connection:
        edition = _show(connection, db, board)
        votes = _on_models(connection)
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

    Columns: `id`, `study`, `task`, and the outputs `a` and `b`, as `Catalog.content` numbers them.
    """
    with reading(db) as connection:
        return connection.execute(
            f"""SELECT id, study, task, hash(prompt || a_digest) AS a, hash(prompt || b_digest) AS b
            FROM ({STANDING}) WHERE person = (SELECT {PERSON} FROM (SELECT ? AS voter))
            ORDER BY cast_at""",
            [voter],
        ).df()


def save_human_votes(db: Path, votes: Iterable[HumanVote]) -> list[str | None]:
    """Store votes, which are on disk when this returns. They are taken once the file is open.

    Gives each one's id, or None where the person already had a vote.
    """
    with writing(db) as connection:
        rows = [
            (number, secrets.token_hex(16), *astuple(vote)) for number, vote in enumerate(votes)
        ]
        if not rows:
            return []
        names = " ".join(field.name for field in fields(HumanVote))
        register_rows(connection, "offered", f"number id {names}", rows)
        stored = connection.execute(
            f"""INSERT INTO human_votes BY NAME
            SELECT * EXCLUDE (number, place), false AS undone, timezone('UTC', now()) AS created
            FROM (SELECT *, {_PLACE} AS place FROM (SELECT * REPLACE (study::TEXT AS study,
                task::TEXT AS task, question::TEXT AS question) FROM offered))
            ANTI JOIN ({STANDING}) USING (place)
            QUALIFY row_number() OVER (PARTITION BY place ORDER BY number) = 1 ORDER BY number
            RETURNING id"""
        ).fetchall()
    ids = {vote_id for (vote_id,) in stored}
    return [str(vote_id) if vote_id in ids else None for _, vote_id, *_ in rows]


def undo_human_vote(db: Path, vote_id: str) -> None:
    """With it go the person's later votes on that pair, which would stand in its place."""
    with writing(db) as connection:
        connection.execute(
            f"""INSERT INTO human_votes
            SELECT * REPLACE (true AS undone, timezone('UTC', now()) AS created) FROM human_votes
            WHERE {_PLACE} IN (SELECT place FROM ({STANDING}) WHERE id = ?)
            AND id NOT IN (SELECT id FROM human_votes WHERE undone)""",
            [vote_id],
        )
