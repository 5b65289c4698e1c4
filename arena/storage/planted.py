"""Judges' trials on planted faults. They are evidence: findings are derived from all of them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from arena.planted.tallies import FaultTally, PlantedTrial, tally_faults
from arena.storage.database import exists, reading, writing
from arena.storage.sql import now, register_rows


def save_trials(path: Path, judge: str, audited: str, trials: Sequence[PlantedTrial]) -> None:
    """Add those that have a verdict and are new. `audited` is the hash of the set of outputs."""
    rows = [(t.fault, json.dumps(t._asdict())) for t in trials if t.lead is not None]
    if not rows:
        return
    with writing(path) as connection:
        register_rows(connection, "trials", "fault result", rows)
        connection.execute(
            """INSERT INTO planted SELECT $1, $2, fault, result, $3 FROM trials
            WHERE (result->>'$.prompt', result->>'$.copy') NOT IN (
                SELECT (result->>'$.prompt', result->>'$.copy') FROM planted
                WHERE judge = $1 AND audited = $2)""",
            [judge, audited, now()],
        )


def load_trials(path: Path) -> dict[tuple[str, str, str], list[PlantedTrial]]:
    """By the judge's fingerprint and name, and the hash of the outputs."""
    if not exists(path):
        return {}
    with reading(path) as connection:
        # Two databases that were merged may both have had a trial.
        rows = connection.execute(
            """SELECT DISTINCT ON (judge, audited, result->>'$.prompt', result->>'$.copy')
                judge, coalesce(name, judge), audited, result
            FROM planted LEFT JOIN judges USING (judge) ORDER BY created, judge, result"""
        ).fetchall()
    found = defaultdict(list)
    for judge, name, audited, result in rows:
        found[judge, name, audited].append(PlantedTrial(**json.loads(result)))
    return dict(found)


def load_planted(path: Path, judge: str) -> list[FaultTally]:
    """How a judge has fared on each fault, over every set of outputs."""
    own = [trials for key, trials in load_trials(path).items() if key[0] == judge]
    return tally_faults({(t.prompt, t.copy): t for trials in own for t in trials}.values())
