"""Battles, derived from the stored verdicts each time they are asked for."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence, Health
from arena.core.usage import Usage
from arena.storage.database import Connection, exists, read_frame, reading

TIE_RULES = ("margin", "both-orders")

# The matches among the outputs that the judge's latest run had, as they were then.
STANDING_MATCHES = """
live AS (FROM outputs WHERE judge = $judge AND present),
standing AS (
    SELECT m.* FROM matches m
    SEMI JOIN live x ON x.prompt_id = m.prompt_id AND x.prompt = m.prompt
        AND x.model = m.a AND x.sample = m.sample_a AND x.key = m.a_key
    SEMI JOIN live y ON y.prompt_id = m.prompt_id AND y.prompt = m.prompt
        AND y.model = m.b AND y.sample = m.sample_b AND y.key = m.b_key
    WHERE m.judge = $judge)
"""

# The tables below put numbers in place of names and hashes, which makes the later joins cheap.
# `place` numbers the outputs, and `content` is the first place with the same prompt and key.
_PLACES = """
CREATE OR REPLACE TEMP TABLE places AS
SELECT *, min(place) OVER (PARTITION BY prompt, key) AS content
FROM (SELECT (row_number() OVER (ORDER BY prompt_id, model, sample) - 1)::INTEGER AS place,
        prompt_id, model, sample, prompt, key, length, resolution, images, settled
    FROM outputs WHERE judge = $judge AND present)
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
WITH standing AS (
    SELECT x.place AS a, y.place AS b, x.content AS one, y.content AS other FROM matches m
    JOIN places x ON x.prompt_id = m.prompt_id AND x.prompt = m.prompt
        AND x.model = m.a AND x.sample = m.sample_a AND x.key = m.a_key
    JOIN places y ON y.prompt_id = m.prompt_id AND y.prompt = m.prompt
        AND y.model = m.b AND y.sample = m.sample_b AND y.key = m.b_key
    WHERE m.judge = $judge),
orders AS (
    SELECT first, second, avg(log_odds) AS mean, sign(sum(sign(log_odds))) AS majority,
        bool_and(soft) AS soft
    FROM calls WHERE vote < $votes GROUP BY ALL HAVING count(log_odds) = $votes)
SELECT a, b, one = other AS same, coalesce(f.soft AND r.soft, false) AS soft,
    f.mean AS forward, r.mean AS reverse,
    f.majority::DOUBLE AS forward_majority, r.majority::DOUBLE AS reverse_majority
FROM standing
LEFT JOIN orders f ON f.first = one AND f.second = if($pointwise, one, other)
LEFT JOIN orders r ON r.first = other AND r.second = if($pointwise, other, one)
ORDER BY a, b
"""
_USAGE = """
SELECT count(log_odds), ifnull(sum(prompt_tokens), 0), ifnull(sum(completion_tokens), 0), fsum(cost)
FROM calls
"""


@dataclass(frozen=True)
class Arena:
    """A judge and its latest run.

    stop: why that run ended, or None while it has not.
    criteria: by name, the fingerprints of the rubrics and criteria that it was run with.
    """

    fingerprint: str
    name: str
    pointwise: bool
    source: str
    votes: int
    notes: list[str]
    judge_settings: dict[str, Any]
    settings: dict[str, Any]
    stop: dict[str, Any] | None
    criteria: dict[str, str]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.fingerprint[:8]})"

    @property
    def rubric(self) -> str:
        """The rubric that the judge's name gives, as in "MODEL (image, pairwise)"; else empty."""
        found = re.search(r" \(([^()]+), \w+\)$", self.name)
        return found[1] if found else ""


def arenas(connection: Connection) -> list[Arena]:
    """Every judge that has had a run, the latest first."""
    rows = connection.execute(
        """SELECT judge, name, pointwise, source, votes, ifnull(notes, []),
            judges.settings, runs.settings, ifnull(stop, 'null'), criteria
        FROM runs JOIN judges USING (judge) QUALIFY run = max(run) OVER (PARTITION BY judge)
        ORDER BY run DESC"""
    ).fetchall()
    return [Arena(*row[:6], *map(json.loads, row[6:])) for row in rows]


def load_arenas(path: Path) -> list[Arena]:
    """`arenas`, or none if there is no file yet."""
    if not exists(path):
        return []
    with reading(path) as connection:
        return arenas(connection)


def choose_arena(found: list[Arena], judge: str | None, path: Path) -> Arena:
    """The arena with this judge's name, rubric or start of a fingerprint; by default the latest."""
    if not found:
        raise InputError(f"{path} holds no run yet. Make one with `arena run`.")
    if judge is None:
        return found[0]
    criteria = {arena.criteria.get(judge) for arena in found}
    for fits in (
        [arena for arena in found if judge in (arena.fingerprint, arena.name)],
        [arena for arena in found if judge == arena.rubric or arena.fingerprint in criteria],
        [arena for arena in found if arena.fingerprint.startswith(judge)],
    ):
        if len(fits) == 1:
            return fits[0]
    raise InputError(
        f"{judge!r} does not name exactly one judge in {path}. Give one of these names, or the "
        f"code after it: {listed([arena.label for arena in found])}."
    )


def standing_matches(
    connection: Connection, judge: str, votes: int, pointwise: bool, ties: str = "margin"
) -> pd.DataFrame:
    """A row for each standing match: the places `a` and `b`, and `share`, NaN if it failed.

    It leaves the temporary tables `places` and `calls` for the caller.
    """
    connection.execute(_PLACES, {"judge": judge})
    connection.execute(_CALLS, {"judge": judge})
    values = {"judge": judge, "votes": votes, "pointwise": pointwise}
    matches = connection.execute(_MATCHES, values).df()
    # Two databases that were merged may hold one match with its sides exchanged.
    repeated = pd.DataFrame(np.sort(matches[["a", "b"]])).duplicated()
    return _combine(matches[~repeated], pointwise, ties)


def load_evidence(path: Path, *, judge: str | None = None, ties: str = "margin") -> Evidence:
    """One judge's battles, and its criteria's. Verdicts of different judges are never pooled."""
    if ties not in TIE_RULES:
        raise InputError(f"The tie rule is {ties!r}. Use one of: {', '.join(TIE_RULES)}.")
    with reading(path) as connection:
        found = arenas(connection)
        arena = choose_arena(found, judge, path)
        together = {arena.fingerprint, *arena.criteria.values()}
        read = {
            each.fingerprint: _evidence(connection, each, str(path), ties)
            for each in found
            if each.fingerprint in together
        }
    evidence = read[arena.fingerprint]
    criteria = {name: read[each] for name, each in arena.criteria.items() if each in read}
    notes = evidence.notes
    if judge is None and (others := [o.label for o in found if o.fingerprint not in together]):
        notes += (
            f"This is the ranking by {arena.label}. The database also holds those by "
            f"{listed(others)}. Choose with `arena leaderboard --judge`.",
        )
    return replace(evidence, notes=notes, criteria=criteria)


def _evidence(connection: Connection, arena: Arena, name: str, ties: str) -> Evidence:
    matches = standing_matches(connection, arena.fingerprint, arena.votes, arena.pointwise, ties)
    verdicts, *usage = connection.execute(_USAGE).fetchall()[0]
    outputs = read_frame(
        connection,
        """SELECT prompt_id AS prompt, model, sample, length, resolution, images,
            settled IS NULL AS open
        FROM places ORDER BY place""",
    )
    prompts = connection.execute(
        "SELECT prompt_id, prompt, columns FROM prompts WHERE judge = ? ORDER BY 1",
        [arena.fingerprint],
    ).fetchall()
    ids = pd.Index([row[0] for row in prompts], name="prompt")
    open_prompts = outputs["prompt"][outputs.pop("open")].nunique()
    if not (outputs["sample"] != "").any():
        del outputs["sample"]
    judged, failed = matches[matches["share"].notna()], matches[matches["share"].isna()]
    # A score fails for one output, but a comparison for two.
    lacks_a, lacks_b = failed["forward"].isna().to_numpy(), failed["reverse"].isna().to_numpy()
    blame = np.where(arena.pointwise & (lacks_a != lacks_b), np.where(lacks_a, "a", "b"), "")
    stop, notes = _ending(arena, open_prompts, len(ids))
    return Evidence(
        name=name,
        battles=_named(judged, outputs, "share", "margin", "forward", "reverse"),
        prompts=pd.DataFrame([json.loads(row[2]) for row in prompts], index=ids),
        contents=pd.Series([row[1] for row in prompts], index=ids),
        outputs=outputs,
        scheduled=True,
        failed=len(failed),
        failures=_named(failed, outputs).assign(blame=blame),
        unfinished=stop is None or open_prompts > 0,
        health=_health(judged[~judged["same"]], arena.pointwise, verdicts, Usage(*usage)),
        settings={
            **arena.settings,
            "judge": arena.name,
            "fingerprint": arena.fingerprint,
            "judge_settings": arena.judge_settings,
            "pointwise": arena.pointwise,
            "source": arena.source,
            "ties": ties,
            "stop": stop,
        },
        notes=(*arena.notes, *notes),
    )


def _named(matches: pd.DataFrame, outputs: pd.DataFrame, *kept: str) -> pd.DataFrame:
    """With names in place of places."""
    wanted = {"prompt": ("prompt", "a"), "a": ("model", "a"), "b": ("model", "b")}
    if "sample" in outputs:
        wanted |= {"sample_a": ("sample", "a"), "sample_b": ("sample", "b")}
    names = {to: outputs[of].array.take(matches[side]) for to, (of, side) in wanted.items()}
    return pd.DataFrame(names | {column: matches[column].to_numpy() for column in kept})


def _combine(matches: pd.DataFrame, pointwise: bool, ties: str) -> pd.DataFrame:
    """`core.verdicts.combine` and `combine_scores`, for all matches at once."""
    same, soft = matches["same"].to_numpy(), matches["soft"].to_numpy()
    forward, reverse = matches["forward"].to_numpy(), matches["reverse"].to_numpy()
    if pointwise:
        margin = forward - reverse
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


def _ending(
    arena: Arena, open_prompts: int, prompts: int
) -> tuple[dict[str, Any] | None, list[str]]:
    """Why the run stopped, and a note if it is unfinished."""
    stop = arena.stop
    if stop is None:
        return stop, ["The run is still going, or was cut short: these are its battles so far."]
    if open_prompts and stop["reason"] != "blind":
        return stop, [
            f"No run has finished {open_prompts:,} of the {prompts:,} prompts. Merge any other "
            "shards with `arena import`, or run all the outputs."
        ]
    if "shard" in arena.settings and not open_prompts:
        stop = {**stop, "message": "Every shard is judged."}
    return stop, []
