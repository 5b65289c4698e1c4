"""A database's contents as a table in CSV, JSONL or Parquet, or as a bundle."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from arena.core.evidence import Evidence
from arena.core.options import public
from arena.core.plain import Result
from arena.core.writing import check_replaceable, write_table
from arena.jobs.bundles import write_bundle
from arena.jobs.options import ExportOptions
from arena.ranking.seen import SAMPLES
from arena.storage.battles import load_evidence
from arena.storage.catalogue import load_ranking
from arena.storage.dump import dump
from arena.storage.human_votes import load_all_votes, load_human_votes


@dataclass(frozen=True)
class Export(Result):
    """What was written. `rows` counts a table's rows, or a bundle's verdicts."""

    path: str
    rows: int
    notes: tuple[str, ...] = ()


@public(ExportOptions, "db", "out")
def export(options: ExportOptions) -> Export:
    """Write a database's battles, verdicts, failures or votes to `out`, as `arena export` does."""
    db, out, board, judge = options.db, options.out, options.board, options.judge
    check_replaceable(out)
    if options.is_bundle:
        return Export(str(out), *write_bundle(db, out, judge, board))
    rows: pd.DataFrame | Iterable[pd.DataFrame]
    if options.table == "battles":
        rows = _battles(load_evidence(db, board=board, judge=judge))
    elif options.table == "votes":
        rows = _votes(db, board, judge)
    else:
        rows = dump(db, options.table, judge, board)
    return Export(str(out), write_table(rows, out))


def _battles(evidence: Evidence) -> pd.DataFrame:
    """With their prompts' columns."""
    assert evidence.battles is not None and evidence.prompts is not None
    clashes = {name: f"{name}_of_prompt" for name in evidence.battles.columns}
    return evidence.battles.join(evidence.prompts.rename(columns=clashes), on="prompt")


def _votes(db: Path, board: str | None, judge: str | None) -> pd.DataFrame:
    """Those on the board have its names. Unless it was named, the others follow as cast."""
    shown = load_ranking(db, board, judge).edition.label if judge else board
    own = load_human_votes(db, shown).assign(on_board=True)
    if board is not None:
        return own
    others = load_all_votes(db).drop(own.index).assign(on_board=False)
    return pd.concat([own, others]).fillna(dict.fromkeys(SAMPLES, ""))
