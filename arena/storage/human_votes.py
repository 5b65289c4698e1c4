"""Votes cast in the viewer. Rows are only added: an undo is the vote's row again, marked undone."""

import secrets
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from arena.storage.database import reading, writing

if TYPE_CHECKING:
    import pandas as pd

_STANDING = """
    SELECT rowid AS cast_at, * FROM human_votes
    WHERE id NOT IN (SELECT id FROM human_votes WHERE undone)
"""

# A vote is about content, like a verdict: it follows a renamed model and lapses with a changed
# file. Where several outputs have the same content, it goes to the names that it was cast under,
# and to samples that the judge has compared.
_ON_TODAYS_CONTENT = f"""
    WITH today AS (
        SELECT judge, prompt_id, model, sample, prompt, digest FROM outputs
        WHERE present AND judge = coalesce(?, (SELECT arg_max(judge, run) FROM runs))
            AND prompt IN (SELECT prompt FROM human_votes)
    )
    SELECT vote.* REPLACE (a.prompt_id AS prompt_id, a.model AS a, b.model AS b),
        a.sample AS sample_a, b.sample AS sample_b
    FROM ({_STANDING}) vote
    JOIN today a ON a.prompt = vote.prompt AND a.digest = vote.a_digest
    JOIN today b ON b.prompt_id = a.prompt_id AND b.digest = vote.b_digest AND b.model != a.model
    LEFT JOIN matches m ON m.judge = a.judge AND m.prompt_id = a.prompt_id
        AND m.a = a.model AND m.sample_a = a.sample AND m.b = b.model AND m.sample_b = b.sample
    QUALIFY row_number() OVER (
        PARTITION BY vote.id ORDER BY a.prompt_id != vote.prompt_id, a.model != vote.a,
        b.model != vote.b, m.judge IS NULL, a.prompt_id, a.model, b.model, a.sample, b.sample
    ) = 1
"""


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


def load_human_votes(db: Path, fingerprint: str | None = None) -> "pd.DataFrame":
    """The standing votes on the outputs in a judge's arena (by default the latest run's).

    Columns: `prompt` (its id), `a`, `b`, `share`, `label`, `voter`, and `sample_a` and `sample_b`
    if any vote is on one of several samples; oldest first.
    """
    with reading(db) as connection:
        votes = connection.execute(
            f"""SELECT prompt_id AS prompt, a, b,
                CASE label WHEN 'a' THEN 1 WHEN 'b' THEN 0 ELSE 0.5 END::DOUBLE AS share,
                label, voter, sample_a, sample_b
            FROM ({_ON_TODAYS_CONTENT}) ORDER BY cast_at""",
            [fingerprint],
        ).df()
    samples = ["sample_a", "sample_b"]
    return votes if votes[samples].ne("").any(axis=None) else votes.drop(columns=samples)


def load_votes_by(db: Path, voter: str) -> "pd.DataFrame":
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
