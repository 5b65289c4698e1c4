"""What a database holds, in numbers."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena.core.plain import Result
from arena.storage import migration
from arena.storage.boards import boards
from arena.storage.database import is_running, reading
from arena.storage.human_votes import STANDING, uncounted
from arena.storage.sql import Connection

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
class BoardStatus:
    """A board's number of editions, and what the latest holds."""

    name: str
    editions: int
    models: tuple[str, ...]
    prompts: int
    judge: str | None


@dataclass(frozen=True)
class Status(Result):
    """A database's contents. The board and the judge of the latest run come first."""

    database: str
    format: int
    running: bool
    human_votes: int
    boards: tuple[BoardStatus, ...]
    judges: tuple[JudgeStatus, ...]


def load_status(path: Path) -> Status:
    with reading(path) as connection:
        votes = connection.execute(f"SELECT count(*) FROM ({STANDING})").fetchall()[0][0]
        votes -= len(uncounted(connection))
        judges, version = _judges(connection), migration.version(connection, path)
        listing = _boards(connection, {judge.fingerprint: judge.judge for judge in judges})
    return Status(str(path), version, is_running(path), votes, listing, judges)


def _boards(connection: Connection, judges: dict[str, str]) -> tuple[BoardStatus, ...]:
    prompts = dict(
        connection.execute("SELECT version, count(*) FROM prompts GROUP BY 1").fetchall()
    )
    return tuple(
        BoardStatus(
            name=last.board,
            editions=last.number,
            models=tuple(last.models),
            prompts=prompts.get(last.prompts, 0),
            judge=judges.get(last.judge or ""),
        )
        for last in boards(connection)
    )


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
        LEFT JOIN (SELECT judge, count(log_odds) AS calls, sum(prompt_tokens) AS tokens_in,
            sum(completion_tokens) AS tokens_out, sum(cost) AS cost
            FROM (FROM verdicts UNION ALL BY NAME FROM failures) GROUP BY judge) USING (judge)
        LEFT JOIN (SELECT judge, run, source, stop,
            (SELECT count(*) FROM members m
                WHERE (m.board, m.edition) = (e.board, e.edition)) AS models,
            (SELECT count(*) FROM prompts WHERE version = e.prompts) AS prompts
            FROM runs JOIN (SELECT board, edition, prompts FROM editions) e USING (board, edition)
            QUALIFY run = max(run) OVER (PARTITION BY judge)) USING (judge)
        ORDER BY run DESC NULLS LAST, name"""
    ).fetchall()
    return tuple(_judge_status(row, failures[row[1]]) for row in rows)


def _judge_status(row: tuple[Any, ...], failures: list[Failure]) -> JudgeStatus:
    name, judge, settings, source, stop, models, prompts, calls, tokens_in, tokens_out, cost = row
    return JudgeStatus(
        judge=name,
        fingerprint=judge,
        settings=json.loads(settings),
        source=source,
        stop=json.loads(stop),
        models=models,
        prompts=prompts,
        verdicts=calls,
        prompt_tokens=tokens_in,
        completion_tokens=tokens_out,
        cost=cost,
        failed_calls=sum(failure.calls for failure in failures),
        failures=tuple(failures[:_CAUSES_SHOWN]),
    )
