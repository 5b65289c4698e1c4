"""What a database holds, in numbers."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena.storage import schema
from arena.storage.database import Connection, is_running, reading

# A failure is history once the same call has succeeded.
OPEN_FAILURES = """
SELECT * FROM failures ANTI JOIN verdicts USING (judge, prompt, first, second, vote)
QUALIFY row_number()
    OVER (PARTITION BY judge, prompt, first, second, vote ORDER BY created DESC) = 1
"""
_CAUSES_SHOWN = 5


@dataclass(frozen=True)
class Failure:
    """The calls that failed for one cause and have not succeeded since, with a sample reply."""

    cause: str
    calls: int
    reply: str


@dataclass(frozen=True)
class JudgeStatus:
    """One judge's part of a database. `source` is None for a judge that has had no run.

    The tokens and the cost, in dollars, include those of failed calls.
    """

    judge: str
    fingerprint: str
    settings: dict[str, Any]
    source: str | None
    stop: dict[str, Any] | None
    models: int
    prompts: int
    verdicts: int
    prompt_tokens: int
    completion_tokens: int
    cost: float | None
    failed_calls: int
    failures: tuple[Failure, ...]


@dataclass(frozen=True)
class Status:
    """A database's contents. `judges` has the latest run's first."""

    database: str
    format: int
    running: bool
    human_votes: int
    judges: tuple[JudgeStatus, ...]


def load_status(path: Path) -> Status:
    with reading(path) as connection:
        votes = connection.execute(
            "SELECT count(DISTINCT id) - count(DISTINCT id) FILTER (undone) FROM human_votes"
        ).fetchall()
        judges, version = _judges(connection), schema.version(connection, path)
    return Status(str(path), version, is_running(path), votes[0][0], judges)


def _judges(connection: Connection) -> tuple[JudgeStatus, ...]:
    failures: dict[str, list[Failure]] = defaultdict(list)
    for judge, *failure in connection.execute(
        f"""SELECT judge, cause, count(*) AS calls, arg_max(reply, created) FROM ({OPEN_FAILURES})
        GROUP BY ALL ORDER BY calls DESC, cause"""
    ).fetchall():
        failures[judge].append(Failure(*failure))
    rows = connection.execute(
        """SELECT name, judge, settings, source, ifnull(stop, 'null'), ifnull(models, 0),
            ifnull(prompts, 0), ifnull(calls, 0), ifnull(tokens_in, 0), ifnull(tokens_out, 0), cost
        FROM judges
        LEFT JOIN (SELECT judge, count(DISTINCT model) AS models,
            count(DISTINCT prompt_id) AS prompts
            FROM outputs WHERE present GROUP BY judge) USING (judge)
        LEFT JOIN (SELECT judge, count(log_odds) AS calls, sum(prompt_tokens) AS tokens_in,
            sum(completion_tokens) AS tokens_out, sum(cost) AS cost
            FROM (FROM verdicts UNION ALL BY NAME FROM failures) GROUP BY judge) USING (judge)
        LEFT JOIN (SELECT judge, run, source, stop FROM runs
            QUALIFY run = max(run) OVER (PARTITION BY judge)) USING (judge)
        ORDER BY run DESC NULLS LAST, name"""
    ).fetchall()
    return tuple(_judge_status(row, failures[row[1]]) for row in rows)


def _judge_status(row: tuple[Any, ...], failures: list[Failure]) -> JudgeStatus:
    name, judge, settings, source, stop, *counts = row
    counts += [sum(failure.calls for failure in failures), tuple(failures[:_CAUSES_SHOWN])]
    return JudgeStatus(name, judge, json.loads(settings), source, json.loads(stop), *counts)
