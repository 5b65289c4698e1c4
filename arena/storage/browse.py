"""What the report and the viewer read besides battles and content: failures, replies and more."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from arena.core.hashing import digest_json
from arena.storage.boards import Edition, Ranking, editions, find_ranking, rankings, show_ranking
from arena.storage.contents import StoredOutput, StoredPrompt
from arena.storage.database import reading
from arena.storage.human_votes import STANDING
from arena.storage.sql import read_frame, read_table

_FAILED = """
WITH unanswered AS (
    SELECT prompt, first, second, arg_max(cause, created) AS cause
    FROM failures ANTI JOIN verdicts USING (judge, prompt, first, second, vote)
    WHERE judge = $judge AND vote < $votes GROUP BY ALL)
SELECT m.prompt_id AS prompt, a, b, sample_a, sample_b, coalesce(f.cause, r.cause) AS cause
FROM (SELECT *, if($pointwise, '', a_key) AS a_second, if($pointwise, '', b_key) AS b_second
    FROM standing) m
LEFT JOIN unanswered f ON f.prompt = m.prompt AND f.first = a_key AND f.second = b_second
LEFT JOIN unanswered r ON r.prompt = m.prompt AND r.first = b_key AND r.second = a_second
WHERE a_key != b_key AND coalesce(f.cause, r.cause) IS NOT NULL ORDER BY ALL
"""

# A connection keeps all that it has read in memory, and keeps a run from saving.
_SEARCHED_AT_ONCE = 100_000
# The options of the expression: any letter case, and no character is special.
_SAYING = """
SELECT hash(prompt, first, second) AS shown FROM verdicts WHERE rowid >= $start AND rowid < $stop
AND judge = $judge AND vote < $votes AND regexp_matches(reply, $words, 'il')
"""
_FAILING = """
SELECT hash(prompt, first, second) AS shown
FROM failures ANTI JOIN verdicts USING (judge, prompt, first, second, vote)
WHERE judge = $judge AND vote < $votes
    AND (regexp_matches(reply, $words, 'il') OR regexp_matches(cause, $words, 'il'))
"""
_PLAYED = """
SELECT * EXCLUDE (judge, run) FROM played
WHERE hash(prompt, a_key, if($1, '', b_key)) IN (FROM saying)
    OR hash(prompt, b_key, if($1, '', a_key)) IN (FROM saying)
"""

_SCORES = """
SELECT own.prompt_id AS prompt, own.model, own.sample, avg(log_odds) AS score
FROM own
JOIN (SELECT DISTINCT prompt, digest, key FROM live) other USING (prompt, digest)
JOIN verdicts v ON v.prompt = other.prompt AND v.first = other.key
WHERE v.judge = ? AND vote < ?
GROUP BY ALL ORDER BY 1, 2, 3
"""


class Revision(NamedTuple):
    """Values that change whenever the part of the database that they are named for does."""

    content: str
    battles: tuple[int, ...]
    findings: str
    votes: int

    @property
    def tag(self) -> str:
        return digest_json(self)[:16]


class Order(NamedTuple):
    """A prompt's hash and two outputs' keys as they were shown. A pointwise score has no second."""

    prompt: str
    first: str
    second: str


class Call(NamedTuple):
    """A verdict, or with a `cause` the latest failure of a call that has no verdict."""

    log_odds: float | None
    soft: bool
    reply: str
    cause: str | None

    @property
    def confidence(self) -> float:
        """The probability that a soft verdict gives to its own choice."""
        return 1 / (1 + math.exp(-abs(self.log_odds or 0.0)))


def load_revision(path: Path) -> tuple[Revision, list[Edition]]:
    """How far the database has got, and the editions of all its boards, the latest first."""
    with reading(path) as connection:
        # The time tells a database from one that was made anew in its place.
        content, findings, votes, *counts = connection.execute(
            """SELECT
            (SELECT concat_ws(' ', count(*), max(started), (SELECT count(*) FROM editions))
                FROM runs),
            (SELECT concat(count(*), ' ', max(created)) FROM findings),
            (SELECT count(*) FROM human_votes),
            (SELECT count(finished) FROM runs), (SELECT count(*) FROM verdicts),
            (SELECT count(*) FROM matches), (SELECT count(*) FROM failures),
            (SELECT count(*) FROM artifacts)"""
        ).fetchall()[0]
        return Revision(content, tuple(counts), findings, votes), editions(connection)


def load_progress(path: Path) -> dict[tuple[str, str], tuple[int, int]]:
    """By study and rater, the tasks that have a vote, and all the tasks."""
    with reading(path) as connection:
        rows = connection.execute(
            f"""SELECT t.study, rater, count(v.id), count(*) FROM tasks t LEFT JOIN ({STANDING}) v
            ON (t.study, t.task, lower(rater)) = (v.study, v.task, lower(v.voter)) GROUP BY ALL"""
        ).fetchall()
    return {(study, rater): (done, tasks) for study, rater, done, tasks in rows}


def load_choice(path: Path, board: str | None, judge: str | None) -> tuple[Ranking, list[Ranking]]:
    """The ranking that these name, and every one that another judge would give in its place."""
    with reading(path) as connection:
        ranking = find_ranking(connection, path, board, judge)
        found = rankings(connection, board or ranking.edition.board)
    if board == ranking.edition.label:
        found = [each for each in found if each.edition == ranking.edition]
    return ranking, found


def load_other_scores(path: Path, ranking: Ranking) -> dict[str, pd.DataFrame]:
    """By judge, the scores that the board's other, pointwise judges gave to these very outputs.

    Columns: `prompt`, `model`, `sample`, `score`. Of judges with the same name, the latest counts.
    """
    found: dict[str, pd.DataFrame] = {}
    with reading(path) as connection:
        others = rankings(connection, ranking.edition.board)
        others = [
            each for each in others if each.pointwise and each.fingerprint != ranking.fingerprint
        ]
        if others:
            show_ranking(connection, ranking)
            connection.execute(
                "CREATE TEMP TABLE own AS SELECT prompt_id, model, sample, prompt, digest FROM live"
            )
        for other in others:
            if other.name not in found:
                show_ranking(connection, other)
                values = [other.fingerprint, other.votes]
                found[other.name] = read_table(connection, _SCORES, values).to_pandas()
    return {name: scores for name, scores in found.items() if len(scores)}


def load_failed_matches(path: Path, ranking: Ranking) -> pd.DataFrame:
    """The matches that lack a verdict because a call failed, each with its `cause`."""
    values = {"judge": ranking.fingerprint, "votes": ranking.votes, "pointwise": ranking.pointwise}
    with reading(path) as connection:
        show_ranking(connection, ranking)
        return read_table(connection, _FAILED, values).to_pandas()


def orders_of(
    ranking: Ranking, prompt: StoredPrompt, a: StoredOutput, b: StoredOutput
) -> list[Order]:
    """What the judge was asked about a match: with `a` first, then with `b` first."""
    return [
        Order(prompt.digest, first.key, "" if ranking.pointwise else second.key)
        for first, second in ((a, b), (b, a))
    ]


def load_calls(path: Path, ranking: Ranking, orders: Sequence[Order]) -> dict[Order, list[Call]]:
    """What the judge answered in these orders, vote by vote."""
    if not orders:
        return {}
    prompts = sorted({order.prompt for order in orders})
    firsts = sorted({order.first for order in orders})
    # Lists of constants, unlike a join, are tested during the scan, before any reply is read.
    wanted = (
        f"judge = ? AND vote < ? AND prompt IN ({', '.join('?' * len(prompts))}) "
        f"AND first IN ({', '.join('?' * len(firsts))})"
    )
    values = [ranking.fingerprint, ranking.votes, *prompts, *firsts]
    with reading(path) as connection:
        failures = connection.execute(
            f"""SELECT prompt, first, second, vote, NULL, false, reply, cause FROM failures
            WHERE {wanted} ORDER BY created""",
            values,
        ).fetchall()
        verdicts = connection.execute(
            f"""SELECT prompt, first, second, vote, log_odds, soft, reply, NULL FROM verdicts
            WHERE {wanted}""",
            values,
        ).fetchall()
    latest = {row[:4]: Call(*row[4:]) for row in failures + verdicts}
    calls: defaultdict[Order, list[Call]] = defaultdict(list)
    for key in sorted(latest):
        calls[Order(*key[:3])].append(latest[key])
    return dict(calls)


def search_replies(path: Path, ranking: Ranking, words: str) -> pd.DataFrame:
    """The matches in which a reply or a failure's cause holds `words`, in any letter case."""
    with reading(path) as connection:
        rows = connection.execute("SELECT ifnull(max(rowid), 0) + 1 FROM verdicts").fetchall()[0][0]
    values, saying = {"judge": ranking.fingerprint, "votes": ranking.votes, "words": words}, []
    for start in range(0, rows, _SEARCHED_AT_ONCE):
        with reading(path) as connection:
            span = {"start": start, "stop": start + _SEARCHED_AT_ONCE}
            saying.append(read_table(connection, _SAYING, values | span))
    with reading(path) as connection:
        saying.append(read_table(connection, _FAILING, values))
    with reading(path) as connection:
        show_ranking(connection, ranking)
        connection.register("saying", pa.concat_tables(saying))
        found = read_table(connection, _PLAYED, [ranking.pointwise])
    with reading(path) as connection:
        show_ranking(connection, ranking)
        connection.register("found", found)
        connection.execute("CREATE OR REPLACE TEMP VIEW played AS FROM found")
        return read_frame(
            connection, "SELECT prompt_id AS prompt, a, b, sample_a, sample_b FROM standing"
        )
