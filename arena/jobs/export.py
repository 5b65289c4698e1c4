"""A database's contents as CSV, JSONL or Parquet."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from arena.core.errors import InputError
from arena.formats.writing import write_table
from arena.storage.battles import load_evidence
from arena.storage.dump import contents, dump
from arena.storage.human_votes import load_human_votes

TABLES = ("battles", "verdicts", "failures", "votes")


def export(
    db: Path,
    out: Path,
    *,
    table: str = "battles",
    sample: int | None = None,
    judge: str | None = None,
    seed: int = 0,
) -> None:
    """Write one of TABLES, or with `sample` a sheet of matches for people to vote on."""
    if table not in TABLES:
        raise InputError(f"There is no table {table!r}. Use one of: {', '.join(TABLES)}.")
    rows: pd.DataFrame | Iterable[pd.DataFrame]
    if sample is not None:
        if table != "battles":
            raise InputError("--sample draws from the battles. Leave --table out.")
        rows = _voting_sheet(db, judge, sample, seed)
    elif table == "battles":
        rows = _battles(db, judge)[0]
    else:
        rows = load_human_votes(db) if table == "votes" else dump(db, table, judge)
    write_table(rows, out)


def _battles(db: Path, judge: str | None) -> tuple[pd.DataFrame, str]:
    """The battles with their prompts' columns, and the judge's fingerprint."""
    evidence = load_evidence(db, judge=judge)
    assert evidence.battles is not None and evidence.prompts is not None
    clashes = {name: f"{name}_of_prompt" for name in evidence.battles.columns}
    battles = evidence.battles.join(evidence.prompts.rename(columns=clashes), on="prompt")
    return battles, evidence.settings["fingerprint"]


def _voting_sheet(db: Path, judge: str | None, size: int, seed: int) -> pd.DataFrame:
    """A uniform sample of the judged matches, sides shuffled and the judge's verdict left out."""
    battles, fingerprint = _battles(db, judge)
    if size > len(battles):
        raise InputError(f"{db} has {len(battles):,} battles. Ask for a sample of at most that.")
    rng = np.random.default_rng(seed)
    drawn = battles.iloc[rng.permutation(len(battles))[:size]]
    swapped = rng.random(size) < 0.5
    ids = drawn["prompt"].tolist()
    sides = {
        "a": np.where(swapped, drawn["b"], drawn["a"]),
        "b": np.where(swapped, drawn["a"], drawn["b"]),
    }
    prompts, outputs = contents(db, fingerprint, sorted(set(ids)))
    return pd.DataFrame(
        {
            "prompt": ids,
            "text": [prompts[prompt] for prompt in ids],
            **{
                f"output_{side}": [outputs[key] for key in zip(ids, models, strict=True)]
                for side, models in sides.items()
            },
            "winner": "",
            **{f"model_{side}": models for side, models in sides.items()},
        }
    )
