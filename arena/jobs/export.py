"""A database's contents as a table in CSV, JSONL or Parquet, or as a bundle."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arena.core.errors import InputError
from arena.formats.writing import check_replaceable, write_table
from arena.jobs.bundles import write_bundle
from arena.storage.battles import load_evidence
from arena.storage.dump import contents, dump, dump_votes

TABLES = ("battles", "verdicts", "failures", "votes")


@dataclass(frozen=True)
class Export:
    """What was written. `rows` counts a table's rows, or a bundle's verdicts."""

    path: str
    rows: int
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {"path": self.path, "rows": self.rows, "notes": list(self.notes)}


def export(
    db: str | PathLike[str] = "arena.duckdb",
    out: str | PathLike[str] = "arena.zip",
    *,
    table: str = "battles",
    sample: int | None = None,
    judge: str | None = None,
    seed: int = 0,
) -> Export:
    """Write a database's battles, verdicts, failures or votes to `out`, as `arena export` does.

    `sample` draws a sheet of matches for people to vote on. A `.zip` file gets the whole arena,
    for others to import.
    """
    db, out = Path(db), Path(out)
    if table not in TABLES:
        raise InputError(f"There is no table {table!r}. Use one of: {', '.join(TABLES)}.")
    check_replaceable(out)
    if out.suffix.lower() == ".zip":
        if table != "battles" or sample is not None:
            raise InputError(f"{out} gets the whole arena. Leave --table and --sample out.")
        return Export(str(out), *write_bundle(db, out, judge))
    rows: pd.DataFrame | Iterable[pd.DataFrame]
    notes = []
    if sample is not None:
        if table != "battles" or sample < 1:
            raise InputError("--sample draws one or more battles. Leave --table out.")
        rows = _voting_sheet(db, judge, sample, seed)
    elif table == "battles":
        rows = _battles(db, judge)[0]
    elif table == "votes":
        rows, others = dump_votes(db, judge)
        if others:
            notes.append(
                f"{others:,} more votes are left out: they are on prompts, models or files that "
                "this judge's latest run does not have. Repeat `arena run` on that set, which "
                "makes no call, or name another --judge."
            )
    else:
        rows = dump(db, table, judge)
    return Export(str(out), write_table(rows, out), tuple(notes))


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

    def sides(form: str) -> dict[str, Any]:
        a, b = (drawn.get(form.format(side), [""] * size) for side in "ab")
        return {"a": np.where(swapped, b, a), "b": np.where(swapped, a, b)}

    models, samples = sides("{}"), sides("sample_{}")
    prompts, outputs = contents(db, fingerprint, sorted(set(ids)))
    sheet = {"prompt": ids, "text": [prompts[prompt] for prompt in ids]}
    for side in "ab":
        keys = zip(ids, models[side], samples[side], strict=True)
        sheet[f"output_{side}"] = [outputs[key] for key in keys]
    sheet |= {"winner": [""] * size} | {f"model_{side}": models[side] for side in "ab"}
    if any(map(any, samples.values())):
        sheet |= {f"sample_{side}": samples[side] for side in "ab"}
    return pd.DataFrame(sheet)
