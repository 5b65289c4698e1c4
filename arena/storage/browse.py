"""What the report and the viewer read besides battles: content, files, failures and replies."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from arena.core.content import Part
from arena.core.hashing import digest_json
from arena.core.media import Media
from arena.core.media_files import FileEntry
from arena.storage.battles import STANDING_MATCHES, Arena, arenas
from arena.storage.database import reading

_FAILED = f"""
WITH {STANDING_MATCHES},
unanswered AS (
    SELECT prompt, first, second, arg_max(cause, created) AS cause
    FROM failures ANTI JOIN verdicts USING (judge, prompt, first, second, vote)
    WHERE judge = $judge AND vote < $votes GROUP BY ALL)
SELECT m.prompt_id AS prompt, a, b, coalesce(f.cause, r.cause) AS cause
FROM (SELECT *, if($pointwise, '', a_key) AS a_second, if($pointwise, '', b_key) AS b_second
    FROM standing) m
LEFT JOIN unanswered f ON f.prompt = m.prompt AND f.first = a_key AND f.second = b_second
LEFT JOIN unanswered r ON r.prompt = m.prompt AND r.first = b_key AND r.second = a_second
WHERE a_key != b_key AND coalesce(f.cause, r.cause) IS NOT NULL ORDER BY 1, 2, 3
"""

# The options of the expression: any letter case, and no character is special.
_SAYING = """
WITH found AS MATERIALIZED (
    SELECT prompt, first, second FROM verdicts
    WHERE judge = $judge AND vote < $votes AND regexp_matches(reply, $words, 'il')),
near AS (FROM matches SEMI JOIN found USING (prompt) WHERE judge = $judge),
sides AS (
    SELECT prompt_id, a, b, prompt, a_key AS first, if($pointwise, '', b_key) AS second FROM near
    UNION ALL SELECT prompt_id, a, b, prompt, b_key, if($pointwise, '', a_key) FROM near)
SELECT prompt_id AS prompt, a, b FROM sides SEMI JOIN found USING (prompt, first, second)
"""

_SCORES = """
SELECT own.prompt_id AS prompt, own.model, avg(log_odds) AS score
FROM outputs own
JOIN outputs other USING (prompt_id, prompt, digest)
JOIN verdicts v ON v.judge = other.judge AND v.prompt = other.prompt AND v.first = other.key
WHERE own.judge = ? AND own.present AND other.judge = ? AND other.present AND vote < ?
GROUP BY ALL ORDER BY 1, 2
"""


class Revision(NamedTuple):
    """Values that change whenever the part of the database that they are named for does."""

    content: str
    battles: tuple[int, ...]
    artifacts: int
    votes: int

    @property
    def tag(self) -> str:
        return digest_json(self)[:16]


class StoredPrompt(NamedTuple):
    id: str
    digest: str
    text: str
    parts: tuple[Part, ...]
    columns: dict[str, Any]

    @property
    def media(self) -> tuple[Media, ...]:
        return _media(self.parts)


class StoredOutput(NamedTuple):
    """`key` is what the judge's verdicts are stored under. Its media have no path yet."""

    model: str
    key: str
    digest: str
    parts: tuple[Part, ...]

    @property
    def media(self) -> tuple[Media, ...]:
        return _media(self.parts)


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


@dataclass(frozen=True, eq=False)
class Catalog:
    """A judge's prompts and outputs, and where their files were last seen.

    `wording` has each prompt's id, text and column values in lower case, to search in.
    """

    prompts: pd.DataFrame
    wording: pd.Series
    models: pd.Index
    _outputs: pd.DataFrame
    _rows_of_prompt: dict[Any, Any]
    _files: pd.DataFrame
    _digests: np.ndarray

    def prompt(self, prompt_id: str) -> StoredPrompt | None:
        if prompt_id not in self.prompts.index:
            return None
        digest, text, parts, columns = self.prompts.loc[prompt_id]
        return StoredPrompt(prompt_id, digest, text, _parts(parts), json.loads(columns))

    def outputs(self, prompt_id: str) -> dict[str, StoredOutput]:
        """This prompt's outputs, by model."""
        first, last = self._rows_of_prompt.get(prompt_id, (0, 0))
        return {
            model: StoredOutput(model, key, digest, _parts(parts))
            for _, model, key, digest, parts in self._outputs.iloc[first:last].to_numpy()
        }

    def digests(self) -> list[str]:
        """The hashes of all the files."""
        return [digest.decode() for digest in np.unique(self._digests)]

    def files(self, digest: str) -> list[FileEntry]:
        """Every file that had this content when a run last looked."""
        wanted = digest.encode()
        first = self._digests.searchsorted(wanted, "left")
        last = self._digests.searchsorted(wanted, "right")
        return [
            FileEntry(stamp, Media(kind, digest, width, height, path=path))
            for path, stamp, kind, width, height in self._files.iloc[first:last].to_numpy()
        ]


def load_revision(path: Path) -> tuple[Revision, list[Arena]]:
    """How far the database has got, and its judges, the latest first."""
    with reading(path) as connection:
        # The time tells a database from one that was made anew in its place.
        content, votes, *counts = connection.execute(
            """SELECT (SELECT concat(count(*), ' ', max(started)) FROM runs),
            (SELECT count(*) FROM human_votes),
            (SELECT count(finished) FROM runs), (SELECT count(*) FROM verdicts),
            (SELECT count(*) FROM matches), (SELECT count(*) FROM failures),
            (SELECT count(*) FROM artifacts)"""
        ).fetchall()[0]
        return Revision(content, tuple(counts), counts[-1], votes), arenas(connection)


def load_catalog(path: Path, fingerprint: str) -> Catalog:
    with reading(path) as connection:
        prompts = connection.execute(
            "SELECT prompt_id, prompt, text, parts, columns FROM prompts WHERE judge = ?",
            [fingerprint],
        ).df()
        outputs = connection.execute(
            """SELECT prompt_id, model, key, digest, parts FROM outputs
            WHERE judge = ? AND present ORDER BY 1, 2""",
            [fingerprint],
        ).df()
        files = connection.execute(
            "SELECT digest, path, stamp, kind, width, height FROM files ORDER BY 1, 2"
        ).df()
    starts = outputs["prompt_id"].drop_duplicates()
    spans = zip(starts.index, [*starts.index[1:], len(outputs)], strict=False)
    digests = np.array(files.pop("digest").to_list(), dtype=np.bytes_)
    rows_of_prompt = dict(zip(starts, spans, strict=True))
    values = [" ".join(map(str, json.loads(each).values())) for each in prompts["columns"]]
    wording = prompts["prompt_id"].str.cat([prompts["text"], pd.Series(values, dtype=str)], sep=" ")
    models = pd.Index(sorted(outputs["model"].unique()))
    by_id = prompts.set_index("prompt_id")
    return Catalog(by_id, wording.str.lower(), models, outputs, rows_of_prompt, files, digests)


def load_other_scores(path: Path, fingerprint: str) -> dict[str, pd.DataFrame]:
    """By judge, the scores that other, pointwise judges gave to this arena's very outputs.

    Columns: `prompt`, `model`, `score`. Of judges with the same name, the latest counts.
    """
    with reading(path) as connection:
        others = [a for a in arenas(connection) if a.pointwise and a.fingerprint != fingerprint]
        latest = {other.name: other for other in reversed(others)}
        found = {
            name: connection.execute(_SCORES, [fingerprint, other.fingerprint, other.votes]).df()
            for name, other in latest.items()
        }
    return {name: scores for name, scores in found.items() if len(scores)}


def load_failed_matches(path: Path, arena: Arena) -> pd.DataFrame:
    """`prompt`, `a`, `b` and `cause` of each match that lacks a verdict because its call failed."""
    values = {"judge": arena.fingerprint, "votes": arena.votes, "pointwise": arena.pointwise}
    with reading(path) as connection:
        return connection.execute(_FAILED, values).df()


def load_calls(path: Path, arena: Arena, orders: Sequence[Order]) -> dict[Order, list[Call]]:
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
    values = [arena.fingerprint, arena.votes, *prompts, *firsts]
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


def search_replies(path: Path, arena: Arena, words: str) -> pd.DataFrame:
    """`prompt`, `a` and `b` of the matches in which a reply holds `words`, in any letter case."""
    with reading(path) as connection:
        return connection.execute(
            _SAYING,
            {
                "judge": arena.fingerprint,
                "votes": arena.votes,
                "pointwise": arena.pointwise,
                "words": words,
            },
        ).df()


def _media(parts: tuple[Part, ...]) -> tuple[Media, ...]:
    return tuple(part for part in parts if isinstance(part, Media))


def _parts(stored: str) -> tuple[Part, ...]:
    return tuple(part if isinstance(part, str) else Media(**part) for part in json.loads(stored))
