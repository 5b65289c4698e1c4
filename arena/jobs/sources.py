"""Whatever holds a ranking, or what one can be made from, as Evidence."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from arena.core.errors import InputError
from arena.core.evidence import Evidence
from arena.formats.sources import evidence_from, read_evidence, split_reference
from arena.formats.tables import as_table
from arena.storage.locks import is_database as is_database
from arena.suites.mpie.records import is_mesh_source


def load(
    source: str | Path | pd.DataFrame, *, judge: str | None = None, ties: str = "margin"
) -> Evidence:
    """A database, a vote log, per-output scores, a leaderboard or mesh scores.

    After `#`, a file's name may pick a column, a table, a mesh axis or a database's judge.
    `judge` and `ties` apply to databases alone.
    """
    if isinstance(source, pd.DataFrame):
        _refuse_options("The DataFrame", judge, ties)
        return evidence_from({"": as_table(source)}, "DataFrame", None)
    if not isinstance(source, str | Path):
        raise InputError(f"A {type(source).__name__} is no source. Give a path or a DataFrame.")
    path, selector = split_reference(source)
    if not path.exists():
        step = "Make it with `arena run`." if path.suffix == ".duckdb" else "Check the path."
        raise InputError(f"There is no file {path}. {step}")
    if not path.is_fifo() and is_mesh_source(path, selector):
        from arena.suites.mpie import source as mesh

        if (scores := mesh.load(path, selector)) is not None:
            _refuse_options(str(source), judge, ties)
            return scores
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Name a database, or a file of votes or scores. `arena run` makes "
            "a database from outputs, and `arena import` from a GenArena arena."
        )
    if is_database(path) or path.suffix == ".duckdb":
        from arena.storage.battles import load_evidence

        if judge and selector and judge != selector:
            raise InputError(f"{source} and --judge {judge} name two judges. Give one.")
        evidence = load_evidence(path, judge=judge or selector, ties=ties)
        return replace(evidence, name=f"{path}#{selector}") if selector else evidence
    _refuse_options(str(path), judge, ties)
    return read_evidence(path, selector)


def _refuse_options(name: str, judge: str | None, ties: str) -> None:
    if judge is not None or ties != "margin":
        option = "--ties" if judge is None else "--judge"
        raise InputError(f"{name} holds no judge's verdicts, so {option} does not apply. Drop it.")
