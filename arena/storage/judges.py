"""What a database knows of its judges, to tell whether a judge is one of them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from arena.storage.database import exists, reading, writing


def stored_judges(path: Path) -> dict[str, dict[str, Any]]:
    """Each judge's settings by its fingerprint. The one with the latest run is first."""
    if not exists(path):
        return {}
    with reading(path) as connection:
        rows = connection.execute(
            """SELECT judge, settings FROM (SELECT *, row_number() OVER () AS place FROM judges)
            LEFT JOIN (SELECT judge, max(run) AS run FROM runs GROUP BY judge) USING (judge)
            ORDER BY run DESC NULLS LAST, place DESC"""
        ).fetchall()
    return {judge: json.loads(settings) for judge, settings in rows}


def amend_judge(path: Path, judge: str, learnt: Mapping[str, Any]) -> None:
    """Add to a stored judge's settings. Its fingerprint stays."""
    with writing(path) as connection:
        connection.execute(
            "UPDATE judges SET settings = json_merge_patch(settings, ?) WHERE judge = ?",
            [json.dumps(learnt), judge],
        )


def stored_scores(path: Path, judge: str, prompts: Sequence[str]) -> dict[tuple[str, ...], float]:
    """A judge's numbers on these prompts, by the hashes of the prompt and the outputs shown."""
    if not exists(path):
        return {}
    with reading(path) as connection:
        rows = connection.execute(
            """SELECT prompt, first, second, log_odds FROM verdicts
            WHERE judge = ? AND vote = 0 AND prompt IN (SELECT unnest(?::TEXT[]))""",
            [judge, list(prompts)],
        ).fetchall()
    return {tuple(filter(None, hashes)): score for *hashes, score in rows}
