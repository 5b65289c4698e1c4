"""Battles, derived from the stored verdicts each time they are asked for."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence, Health
from arena.core.usage import Usage
from arena.storage.database import Connection, reading

TIE_RULES = ("margin", "both-orders")

# The matches among the outputs that the judge's latest run had, as they were then.
STANDING_MATCHES = """
live AS (SELECT prompt_id, model, prompt, key FROM outputs WHERE judge = $judge AND present),
standing AS (
    SELECT m.* FROM matches m
    SEMI JOIN live x ON x.prompt_id = m.prompt_id AND x.prompt = m.prompt
        AND x.model = m.a AND x.key = m.a_key
    SEMI JOIN live y ON y.prompt_id = m.prompt_id AND y.prompt = m.prompt
        AND y.model = m.b AND y.key = m.b_key
    WHERE m.judge = $judge)
"""

_BATTLES = f"""
WITH {STANDING_MATCHES},
orders AS (
    SELECT prompt, first, second, avg(log_odds) AS mean, sign(sum(sign(log_odds))) AS majority,
        bool_and(soft) AS soft
    FROM verdicts WHERE judge = $judge AND vote < $votes GROUP BY ALL HAVING count(*) = $votes)
SELECT m.prompt_id AS prompt, a, b, a_key = b_key AS same,
    coalesce(f.soft AND r.soft, false) AS soft,
    f.mean AS forward, r.mean AS reverse,
    f.majority::DOUBLE AS forward_majority, r.majority::DOUBLE AS reverse_majority
FROM (SELECT *, if($pointwise, '', a_key) AS a_second, if($pointwise, '', b_key) AS b_second
    FROM standing) m
LEFT JOIN orders f ON f.prompt = m.prompt AND f.first = a_key AND f.second = b_second
LEFT JOIN orders r ON r.prompt = m.prompt AND r.first = b_key AND r.second = a_second
ORDER BY 1, 2, 3
"""

_USAGE = """
WITH live AS (SELECT prompt, key FROM outputs WHERE judge = $judge AND present)
SELECT count(*), coalesce(sum(prompt_tokens), 0), coalesce(sum(completion_tokens), 0)
FROM (SELECT *, if(second = '', first, second) AS other FROM verdicts WHERE judge = $judge) v
SEMI JOIN live x ON x.prompt = v.prompt AND x.key = v.first
SEMI JOIN live y ON y.prompt = v.prompt AND y.key = v.other
"""


@dataclass(frozen=True)
class Arena:
    """A judge and its latest run. `stop` is None while that run is unfinished."""

    fingerprint: str
    name: str
    pointwise: bool
    source: str
    votes: int
    notes: list[str]
    judge_settings: dict[str, Any]
    settings: dict[str, Any]
    stop: dict[str, Any] | None

    @property
    def label(self) -> str:
        return f"{self.name} ({self.fingerprint[:8]})"


def arenas(connection: Connection) -> list[Arena]:
    """Every judge that has had a run, the latest first."""
    rows = connection.execute(
        """SELECT judge, name, pointwise, source, votes, ifnull(notes, []),
            judges.settings, runs.settings, ifnull(stop, 'null')
        FROM runs JOIN judges USING (judge) QUALIFY run = max(run) OVER (PARTITION BY judge)
        ORDER BY run DESC"""
    ).fetchall()
    return [Arena(*row[:6], *map(json.loads, row[6:])) for row in rows]


def choose_arena(found: list[Arena], judge: str | None, path: Path) -> Arena:
    """The arena of the judge with this name or start of a fingerprint; by default the latest."""
    if not found:
        raise InputError(f"{path} holds no run yet. Make one with `arena run`.")
    if judge is None:
        return found[0]
    for fits in (
        [arena for arena in found if judge in (arena.fingerprint, arena.name)],
        [arena for arena in found if arena.fingerprint.startswith(judge)],
    ):
        if len(fits) == 1:
            return fits[0]
    raise InputError(
        f"{judge!r} does not name exactly one judge in {path}. Give one of these names, or the "
        f"code after it: {listed([arena.label for arena in found])}."
    )


def load_evidence(path: Path, *, judge: str | None = None, ties: str = "margin") -> Evidence:
    """One judge's battles. Verdicts of different judges are never pooled."""
    if ties not in TIE_RULES:
        raise InputError(f"The tie rule is {ties!r}. Use one of: {', '.join(TIE_RULES)}.")
    with reading(path) as connection:
        found = arenas(connection)
        arena = choose_arena(found, judge, path)
        of_judge = {"judge": arena.fingerprint}
        matches = connection.execute(
            _BATTLES, {**of_judge, "votes": arena.votes, "pointwise": arena.pointwise}
        ).df()
        verdicts, *tokens = connection.execute(_USAGE, of_judge).fetchall()[0]
        outputs = connection.execute(
            """SELECT prompt_id AS prompt, model, length, resolution, images FROM outputs
            WHERE judge = $judge AND present ORDER BY 1, 2""",
            of_judge,
        ).df()
        prompts = connection.execute(
            "SELECT prompt_id, columns FROM prompts WHERE judge = $judge ORDER BY 1", of_judge
        ).fetchall()
    judged = matches[matches["same"] | (matches["forward"].notna() & matches["reverse"].notna())]
    return Evidence(
        name=str(path),
        battles=_combine(judged.reset_index(drop=True), arena.pointwise, ties),
        prompts=pd.DataFrame(
            [json.loads(columns) for _, columns in prompts],
            index=pd.Index([prompt_id for prompt_id, _ in prompts], name="prompt"),
        ),
        outputs=outputs,
        scheduled=True,
        failed=len(matches) - len(judged),
        health=_health(judged[~judged["same"]], arena.pointwise, verdicts, Usage(*tokens)),
        settings={
            **arena.settings,
            "judge": arena.name,
            "fingerprint": arena.fingerprint,
            "judge_settings": arena.judge_settings,
            "pointwise": arena.pointwise,
            "source": arena.source,
            "ties": ties,
            "stop": arena.stop,
        },
        notes=_notes(arena, found if judge is None else [arena]),
    )


def _combine(judged: pd.DataFrame, pointwise: bool, ties: str) -> pd.DataFrame:
    """`core.verdicts.combine` and `combine_scores`, for all matches at once."""
    same, soft = judged["same"].to_numpy(), judged["soft"].to_numpy()
    forward, reverse = judged["forward"].to_numpy(), judged["reverse"].to_numpy()
    if pointwise:
        margin = forward - reverse
        winner = np.sign(margin)
    else:
        margin = (forward - reverse) / 2
        ahead, behind = judged["forward_majority"].to_numpy(), judged["reverse_majority"].to_numpy()
        winner = np.where(ahead == -behind, ahead, 0)
        forward, reverse = np.where(soft, forward, ahead), np.where(soft, reverse, behind)
    by_margin = soft & (ties == "margin")
    return judged[["prompt", "a", "b"]].assign(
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


def _notes(arena: Arena, found: list[Arena]) -> tuple[str, ...]:
    notes = list(arena.notes)
    if arena.stop is None:
        notes.append("The run is still going, or was cut short: these are its battles so far.")
    if len(found) > 1:
        notes.append(
            f"This is the ranking by {arena.label}. The database also holds, apart: "
            f"{listed([other.label for other in found[1:]])}. "
            "Choose with `arena leaderboard --judge`."
        )
    return tuple(notes)
