"""How well the paper's Anatomy on open bodies, and SmolVLM, agree with people's error counts.

    python -m benchmarks.mesh_agreement ANATOMY_FOLDER [--db FILE]

The folder has outputs/, prompts.jsonl and human.csv, whose `mean` is minus the error score. Bodies
and verdicts are kept in the database, so a second run takes seconds.

Images of one prompt text are independent draws, so any two of them make a pair. Intervals resample
the images within each text: they hold for these five texts, not for prompts at large.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata

import arena
from arena.jobs import sources
from arena.suites.mpie import formulas

ROUNDS = 2000


def mesh_scores(folder: Path, db: Path, *, as_reference: bool) -> pd.Series:
    means = arena.mesh(folder, db=db, as_reference=as_reference)
    assert not means.failures, means.failures
    measured = pd.DataFrame(means.records).set_index(["sample_id", "model_id"])["measurements"]
    return measured.map(lambda found: formulas.anatomy(formulas.Measurements(**found)))


def vlm_scores(folder: Path, db: Path) -> pd.Series:
    """A pointwise battle keeps each side's own log-odds."""
    board = arena.run(folder, judge="local", rubric="small-anatomy", protocol="pointwise", db=db)
    assert not board.failed
    battles = sources.load(db).battles
    sides = (("a", "forward"), ("b", "reverse"))
    both = pd.concat(battles.set_index(["prompt", model])[own] for model, own in sides)
    return both[~both.index.duplicated()]


def pair_accuracy(groups: list[np.ndarray]) -> float:
    """Each group has a column of our scores and one of people's. Our tie counts half."""
    credit = []
    for group in groups:
        ours, theirs = np.sign(group[:, None] - group).transpose(2, 0, 1)
        credit.append((1 + ours[theirs > 0]) / 2)
    return float(np.concatenate(credit).mean())


def spearman(groups: list[np.ndarray]) -> float:
    """Of the ranks within each group, pooled."""
    ranks = np.concatenate([rankdata(group, axis=0) / (len(group) + 1) for group in groups])
    return float(np.corrcoef(ranks.T)[0, 1])


def with_interval(measure, table: pd.DataFrame, ours: str, theirs: str, form: str) -> str:
    groups = [part[[ours, theirs]].to_numpy() for _, part in table.groupby("text")]
    rng = np.random.default_rng(0)
    again = [measure([rng.choice(group, len(group)) for group in groups]) for _ in range(ROUNDS)]
    low, high = np.quantile(again, [0.025, 0.975])
    return f"{measure(groups):{form}} ({low:{form}} to {high:{form}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--db", type=Path, default=Path("anatomy.duckdb"))
    args = parser.parse_args()
    table = pd.read_csv(args.folder / "human.csv").set_index(["id", "model"])
    texts = pd.read_json(args.folder / "prompts.jsonl", lines=True).set_index("id")["prompt"]
    judges = {
        "mesh, --as-reference": mesh_scores(args.folder, args.db, as_reference=True),
        "mesh": mesh_scores(args.folder, args.db, as_reference=False),
        "VLM": vlm_scores(args.folder, args.db),
    }
    table = table.assign(**{name: got.reindex(table.index) for name, got in judges.items()})
    table = (
        table.reset_index().assign(text=lambda rows: rows["id"].map(texts)).dropna(subset="text")
    )
    assert not table[list(judges)].isna().any(axis=None)
    annotators = table["error_ratings"].str.split(expand=True).astype(float)
    twice = table.assign(one=-annotators[0], other=-annotators[1]).dropna(subset="other")

    rows = [(name, table, name, "mean") for name in judges]
    rows += [("mesh against VLM", table, "mesh", "VLM"), ("two annotators", twice, "one", "other")]
    print("| Score | Images | Pairs ordered alike | Spearman within a text |\n|---|---|---|---|")
    for name, *sides in rows:
        pairs = with_interval(pair_accuracy, *sides, ".0%")
        print(f"| {name} | {len(sides[0])} | {pairs} | {with_interval(spearman, *sides, '+.2f')} |")
    print(f"\n{table.groupby('model')[['error_mean', *judges]].mean().round(3)}")


if __name__ == "__main__":
    main()
