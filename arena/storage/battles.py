"""Battles, derived from the stored verdicts each time they are asked for."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence, Health
from arena.core.usage import Usage
from arena.core.verdicts import tie_of
from arena.storage.boards import (
    Ranking,
    find_edition,
    find_ranking,
    rankings,
    show_ranking,
)
from arena.storage.database import reading
from arena.storage.findings import findings_of
from arena.storage.sql import Connection, read_frame

TIE_RULES = ("margin", "both-orders")

# The tables below put numbers in place of names and hashes, which makes the later joins cheap.
# `place` numbers the outputs, and `content` is the first place with the same prompt and key.
_PLACES = """
CREATE OR REPLACE TEMP TABLE places AS
SELECT *, min(place) OVER (PARTITION BY prompt, key) AS content
FROM (SELECT (row_number() OVER (ORDER BY prompt_id, model, sample) - 1)::INTEGER AS place,
        prompt_id, model, sample, prompt, key, length, resolution, images
    FROM live)
"""
# Every call on those outputs. A failure has no log-odds, and a score has itself as `second`.
_CALLS = """
CREATE OR REPLACE TEMP TABLE calls AS
WITH contents AS (SELECT prompt, key, content FROM places WHERE place = content)
SELECT x.content AS first, y.content AS second, vote, log_odds, soft,
    prompt_tokens, completion_tokens, cost
FROM (FROM verdicts WHERE judge = $judge UNION ALL BY NAME FROM failures WHERE judge = $judge) v
JOIN contents x ON x.prompt = v.prompt AND x.key = v.first
JOIN contents y ON y.prompt = v.prompt AND y.key = if(v.second = '', v.first, v.second)
"""
_MATCHES = """
WITH placed AS (
    SELECT x.place AS a, y.place AS b, x.content AS one, y.content AS other FROM played m
    JOIN places x ON x.prompt_id = m.prompt_id AND x.prompt = m.prompt
        AND x.model = m.a AND x.sample = m.sample_a AND x.key = m.a_key
    JOIN places y ON y.prompt_id = m.prompt_id AND y.prompt = m.prompt
        AND y.model = m.b AND y.sample = m.sample_b AND y.key = m.b_key),
orders AS (
    SELECT first, second, avg(log_odds) AS mean, sign(sum(sign(log_odds))) AS majority,
        bool_and(soft) AS soft
    FROM calls WHERE vote < $votes GROUP BY ALL HAVING count(log_odds) = $votes)
SELECT a, b, one = other AS same, coalesce(f.soft AND r.soft, false) AS soft,
    f.mean AS forward, r.mean AS reverse,
    f.majority::DOUBLE AS forward_majority, r.majority::DOUBLE AS reverse_majority
FROM placed
LEFT JOIN orders f ON f.first = one AND f.second = if($pointwise, one, other)
LEFT JOIN orders r ON r.first = other AND r.second = if($pointwise, other, one)
ORDER BY a, b
"""
_USAGE = """
SELECT count(log_odds), ifnull(sum(prompt_tokens), 0), ifnull(sum(completion_tokens), 0), fsum(cost)
FROM calls
"""
# An output that the judge cannot score is missing from its ranking.
_ABSENT = """
SELECT prompt_id AS prompt, model, sample, if(state = 'sound', 'missing', state) AS state
FROM expected ANTI JOIN places USING (prompt_id, model, sample)
UNION ALL
SELECT prompt_id, model, '', 'unasked'
FROM (SELECT prompt_id, model FROM live_prompts, (SELECT unnest(?::TEXT[]) AS model))
ANTI JOIN expected USING (prompt_id, model)
ORDER BY ALL
"""


def standing_matches(
    connection: Connection, ranking: Ranking, ties: str = "margin"
) -> pd.DataFrame:
    """A row for each standing match: the places `a` and `b`, and `share`, NaN if it failed.

    It leaves the ranking on show, and the temporary tables `places` and `calls`, for the caller.
    """
    show_ranking(connection, ranking)
    connection.execute(_PLACES)
    connection.execute(_CALLS, {"judge": ranking.fingerprint})
    values = {"votes": ranking.votes, "pointwise": ranking.pointwise}
    matches = connection.execute(_MATCHES, values).df()
    # Two databases that were merged may hold one match with its sides exchanged.
    repeated = pd.DataFrame(np.sort(matches[["a", "b"]])).duplicated()
    return _combine(matches[~repeated], ranking.pointwise, ties, tie_of(ranking.judge_settings))


def load_evidence(
    path: Path, *, board: str | None = None, judge: str | None = None, ties: str = "margin"
) -> Evidence:
    """One judge's battles on one edition, and its criteria's. Judges are never pooled."""
    if ties not in TIE_RULES:
        raise InputError(f"The tie rule is {ties!r}. Use one of: {', '.join(TIE_RULES)}.")
    with reading(path) as connection:
        ranking = find_ranking(connection, path, board, judge)
        found = rankings(connection, ranking.edition.label)
        latest = find_edition(connection, ranking.edition.board)
        together = {ranking.fingerprint, *ranking.criteria.values()}
        read = {
            each.fingerprint: _evidence(connection, each, str(path), ties)
            for each in found
            if each.fingerprint in together and each.edition == ranking.edition
        }
    evidence = read[ranking.fingerprint]
    criteria = {name: read[each] for name, each in ranking.criteria.items() if each in read}
    notes, others = evidence.notes, [o.label for o in found if o.fingerprint not in together]
    if judge is None and others:
        notes += (
            f"This is the ranking by {ranking.label}. The board also has those by "
            f"{listed(others)}. Tip: Choose with `arena leaderboard --judge`.",
        )
    if latest and board != ranking.edition.label and not latest.has_content_of(ranking.edition):
        raise InputError(
            f"{ranking.label} has not judged the outputs that {latest.board} has now. Show the "
            f"edition that it judged with --board {ranking.edition.label}, or let it judge this "
            f"one with `arena run --board {latest.board}`."
        )
    return replace(evidence, notes=notes, criteria=criteria)


def _evidence(connection: Connection, ranking: Ranking, name: str, ties: str) -> Evidence:
    matches, edition = standing_matches(connection, ranking, ties), ranking.edition
    verdicts, *usage = connection.execute(_USAGE).fetchall()[0]
    outputs = read_frame(
        connection,
        """SELECT prompt_id AS prompt, model, sample, length, resolution, images
        FROM places ORDER BY place""",
    )
    prompts = connection.execute(
        "SELECT prompt_id, prompt, columns FROM live_prompts ORDER BY 1"
    ).fetchall()
    ids = pd.Index([row[0] for row in prompts], name="prompt")
    if not (outputs["sample"] != "").any():
        del outputs["sample"]
    judged, failed = matches[matches["share"].notna()], matches[matches["share"].isna()]
    # A score fails for one output, but a comparison for two.
    lacks_a, lacks_b = failed["forward"].isna().to_numpy(), failed["reverse"].isna().to_numpy()
    blame = np.where(ranking.pointwise & (lacks_a != lacks_b), np.where(lacks_a, "a", "b"), "")
    stop, notes = _ending(ranking, len(ids))
    return Evidence(
        name=name,
        battles=_named(judged, outputs, "share", "margin", "forward", "reverse"),
        prompts=pd.DataFrame([json.loads(row[2]) for row in prompts], index=ids),
        contents=pd.Series([row[1] for row in prompts], index=ids),
        outputs=outputs,
        scheduled=True,
        failed=len(failed),
        failures=_named(failed, outputs).assign(blame=blame),
        unfinished=stop is None or ranking.open_prompts > 0,
        health=_health(judged[~judged["same"]], ranking.pointwise, verdicts, Usage(*usage)),
        settings={
            **ranking.settings,
            "judge": ranking.name,
            "fingerprint": ranking.fingerprint,
            "judge_settings": ranking.judge_settings,
            "pointwise": ranking.pointwise,
            "source": ranking.source,
            "ties": ties,
            "stop": stop,
        },
        notes=(*ranking.notes, *notes),
        absent=read_frame(connection, _ABSENT, list(edition.models)),
        findings=tuple(findings_of(connection, edition, ranking.fingerprint)),
        edition=(edition.board, edition.number),
    )


def _named(matches: pd.DataFrame, outputs: pd.DataFrame, *kept: str) -> pd.DataFrame:
    """With names in place of places."""
    wanted = {"prompt": ("prompt", "a"), "a": ("model", "a"), "b": ("model", "b")}
    if "sample" in outputs:
        wanted |= {"sample_a": ("sample", "a"), "sample_b": ("sample", "b")}
    names = {to: outputs[of].array.take(matches[side]) for to, (of, side) in wanted.items()}
    return pd.DataFrame(names | {column: matches[column].to_numpy() for column in kept})


def _combine(matches: pd.DataFrame, pointwise: bool, ties: str, tie: float) -> pd.DataFrame:
    """`core.verdicts.combine` and `combine_scores`, for all matches at once."""
    same, soft = matches["same"].to_numpy(), matches["soft"].to_numpy()
    forward, reverse = matches["forward"].to_numpy(), matches["reverse"].to_numpy()
    if pointwise:
        margin = forward - reverse - np.clip(forward - reverse, -tie, tie)
        winner = np.sign(margin)
    else:
        margin = (forward - reverse) / 2
        ahead, behind = matches[["forward_majority", "reverse_majority"]].to_numpy().T
        winner = np.where(ahead == -behind, ahead, 0 * margin)  # NaN if an order is missing.
        forward, reverse = np.where(soft, forward, ahead), np.where(soft, reverse, behind)
    by_margin = soft & (ties == "margin")
    return matches.assign(
        share=np.where(same, 0.5, 0.5 + np.where(by_margin, np.tanh(margin / 2), winner) / 2),
        margin=np.where(same, 0.0, np.where(by_margin, margin, np.nan)),
        forward=forward,
        reverse=reverse,
    )


def _health(judged: pd.DataFrame, pointwise: bool, verdicts: int, usage: Usage) -> Health:
    bias = first_rate = consistency = None
    if not pointwise and len(judged):
        choices = judged[["forward_majority", "reverse_majority"]].to_numpy()
        first_rate = float(choices.mean() + 1) / 2
        consistency = float(np.mean(choices[:, 0] == -choices[:, 1]))
        if judged["soft"].any():
            bias = float(judged.loc[judged["soft"], ["forward", "reverse"]].to_numpy().mean())
    return Health(verdicts, bias, first_rate, consistency, usage)


def _ending(ranking: Ranking, prompts: int) -> tuple[dict[str, Any] | None, list[str]]:
    """Why the run stopped, and a note if it is unfinished."""
    stop, open_prompts = ranking.stop, ranking.open_prompts
    if stop is None:
        return stop, ["The run is still going, or was cut short: these are its battles so far."]
    if open_prompts and stop["reason"] != "blind":
        return stop, [
            f"No run has finished {open_prompts:,} of the {prompts:,} prompts. Tip: Merge any "
            "other shards with `arena import`, or run all the outputs."
        ]
    if "shard" in ranking.settings and not open_prompts:
        stop = {**stop, "message": "Every shard is judged."}
    return stop, []
