"""Rebuild the head of `--judge trained`, with `arena train` on AGIQA-3K and TIFA160.

    python -m benchmarks.default_head $ARENA_TEST_DATA [--db FILE] [--out FILE]

The two sets are joined into one manifest and one table of ratings. The features are kept in the
database, so only the first run encodes the images.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import arena
from arena.judges.scorers.head import SHIPPED

SETS = ("agiqa-t2i", "tifa-t2i")


def rated(folder: Path, scale: str = "mean") -> pd.DataFrame:
    """A row for each image: its set, id, prompt, model, file and people's `mean` rating."""
    prompts = pd.read_json(folder / "prompts.jsonl", lines=True)[["id", "prompt"]]
    rows = pd.read_csv(folder / "human.csv").eval(f"mean = {scale}")
    rows = rows[["id", "model", "mean"]].merge(prompts)
    files = [str(folder / "outputs" / row.model / f"{row.id}.jpg") for row in rows.itertuples()]
    return rows.assign(set=folder.name, file=files)


def write_tables(rows: pd.DataFrame, folder: Path) -> tuple[Path, Path]:
    """The manifest and the ratings, as `arena train` takes them."""
    outputs, human = folder / "agiqa-and-tifa.csv", folder / "mean-ratings.csv"
    rows[["id", "prompt", "model", "file"]].to_csv(outputs, index=False)
    rows[["id", "model", "mean"]].to_csv(human, index=False)
    return outputs, human


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--db", type=Path, default=Path("rated.duckdb"))
    parser.add_argument("--out", type=Path, default=SHIPPED / "trained.json")
    args = parser.parse_args()
    rows = pd.concat(rated(args.data.resolve() / name) for name in SETS)
    with tempfile.TemporaryDirectory() as scratch:
        outputs, human = write_tables(rows, Path(scratch))
        args.out.unlink(missing_ok=True)  # arena replaces only what it wrote on this machine.
        result = arena.train(outputs, human=human, out=args.out, db=args.db)
    print(f"{result.accuracy:.1%} of {result.pairs:,} pairs on prompts left out. Wrote {args.out}.")


if __name__ == "__main__":
    main()
