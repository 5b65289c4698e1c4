"""Read any source of a ranking as Evidence."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from arena.core.errors import InputError
from arena.core.evidence import Evidence
from arena.inputs.reading import Reading
from arena.inputs.sources import read_evidence
from arena.inputs.tables import split_table
from arena.storage.locks import is_database
from arena.suites import SUITES
from arena.suites.suite import Suite

_PLAIN = Reading()
PEOPLE = "human"


def load(
    source: str | Path | pd.DataFrame,
    *,
    board: str | None = None,
    judge: str | None = None,
    ties: str = "margin",
    reading: Reading = _PLAIN,
) -> Evidence:
    """A database, a vote log, per-output scores, a leaderboard or a suite's scores.

    After `#`, a file's name may pick a column, a table, a suite's axis or a database's judge.
    A database's `#human` is people's votes, and so is a board that has no judge.
    `board`, `judge` and `ties` apply to databases alone, and `reading` to tables.
    """
    if isinstance(source, pd.DataFrame):
        _refuse_options("The DataFrame", board, judge, ties)
        return read_evidence(source, None, reading)
    if not isinstance(source, str | Path):
        raise InputError(f"A {type(source).__name__} is no source. Give a path or a DataFrame.")
    path, selector = split_table(source)
    if not path.exists():
        step = "Make it with `arena run`." if path.suffix == ".duckdb" else "Check the path."
        raise InputError(f"There is no file {path}. {step}")
    for suite in _suites(path):
        scores = suite.read_source(path, selector, board)
        if scores is not None:
            _refuse_options(str(source), None if is_database(path) else board, judge, ties)
            return scores
    if is_database(path) or path.suffix == ".duckdb":
        from arena.storage.battles import load_evidence

        if selector == PEOPLE or not (judge or selector or _is_judged(path, board)):
            _refuse_options(str(source), None, judge, ties)
            return _people(path, board)
        if judge and selector and judge != selector:
            raise InputError(f"{source} and --judge {judge} name two judges. Give one.")
        evidence = load_evidence(path, board=board, judge=judge or selector, ties=ties)
        return replace(evidence, name=f"{path}#{selector}") if selector else evidence
    _refuse_options(str(path), board, judge, ties)
    return read_evidence(path, selector, reading)


def _is_judged(db: Path, board: str | None) -> bool:
    """A database with no study is left to say for itself what it lacks."""
    from arena.storage.catalogue import load_boards, load_rankings
    from arena.storage.studies import load_studies

    if not load_studies(db):
        return True
    names = [board] if board else [edition.label for edition in load_boards(db)]
    return any(load_rankings(db, name) for name in names)


def _people(db: Path, board: str | None) -> Evidence:
    from arena.storage.human_votes import load_human_votes

    if (votes := load_human_votes(db, board)).empty:
        raise InputError(
            f"No vote in {db} counts on this board yet. Collect some with `arena view` or `arena "
            "study import`, or have a judge rank it: arena run OUTPUTS"
        )
    name, note = f"{db}#{PEOPLE}", "These are people's votes, and no judge's."
    return Evidence(name, battles=votes.reset_index(drop=True), notes=(note,))


def expand(source: str | Path) -> Sequence[str | Path]:
    """The sources that one name stands for, such as each axis of a suite's scores."""
    path, selector = split_table(source)
    parts = [part for suite in _suites(path) for part in suite.selectors(path, selector)]
    return [f"{path}#{part}" for part in parts] or [source]


def _suites(path: Path) -> Sequence[Suite]:
    """A pipe can be read only once, so no suite may look into it."""
    return SUITES if path.exists() and not path.is_fifo() else ()


def _refuse_options(name: str, board: str | None, judge: str | None, ties: str) -> None:
    if board is not None:
        raise InputError(f"{name} is not a database, so --board does not apply. Drop it.")
    if judge is not None or ties != "margin":
        option = "--ties" if judge is None else "--judge"
        raise InputError(f"{name} holds no judge's verdicts, so {option} does not apply. Drop it.")
