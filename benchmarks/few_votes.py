"""How many votes `arena train` needs, on AGIQA-3K's `quality` or `alignment`.

    python -m benchmarks.few_votes $ARENA_TEST_DATA [--db FILE] [--scale quality] [--draws 5]

A vote is a random pair on half of the prompts, won by the image with the higher mean rating. Each
trained judge is then audited on every pair of the other half.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import arena
from benchmarks.rated_sets import rated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--db", type=Path, default=Path("rated.duckdb"))
    parser.add_argument("--scale", default="quality")
    parser.add_argument("--votes", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--draws", type=int, default=5)
    args = parser.parse_args()
    folder = args.data.resolve() / "agiqa-t2i"
    rows = rated(folder, args.scale)[["id", "model", "mean"]]
    pairs = rows.merge(rows, on="id", suffixes=("_a", "_b")).query("model_a < model_b")
    pairs["winner"] = np.where(pairs.mean_a > pairs.mean_b, "model_a", "model_b")
    pairs = pairs.query("mean_a != mean_b")[["id", "model_a", "model_b", "winner"]]
    with tempfile.TemporaryDirectory() as scratch:
        votes, rest, head = (
            Path(scratch) / name for name in ("votes.csv", "rest.csv", "head.json")
        )
        for count in args.votes:
            found = []
            for draw in range(args.draws):
                half = pairs.id.isin(pairs.id.drop_duplicates().sample(frac=0.5, random_state=draw))
                pairs[half].sample(count, random_state=draw).to_csv(votes, index=False)
                pairs[~half].to_csv(rest, index=False)
                trained = arena.train(folder, human=votes, out=head, db=args.db)
                audit = arena.audit(folder, human=rest, judge=f"trained:{head}", db=args.db)
                unseen = audit.judges[0].overall.accuracy.pair_accuracy.value
                found.append((unseen, trained.accuracy, trained.before, trained.names))
            unseen, reported, before, names = 100 * np.array(found).T
            print(
                f"{count} votes: {unseen.mean():.1f}% on unseen prompts ({unseen.min():.1f} to "
                f"{unseen.max():.1f}). It reported {reported.mean():.1f}%, {before.mean():.1f}% "
                f"before, and {names.mean():.1f}% from names alone.",
                flush=True,
            )


if __name__ == "__main__":
    main()
