"""Rank a training run's checkpoints, and log the board to TensorBoard.

python examples/log_ratings.py arena.duckdb --anchor base --step 4000

`wandb.log(metrics, step=step)` and `mlflow.log_metrics(metrics, step=step)` take the same dict.
"""

import argparse

from tensorboardX import SummaryWriter

import arena

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", help="A database made by `arena run`, or any other source.")
parser.add_argument("--anchor", help="A model to hold at 1000, so that ratings compare over time.")
parser.add_argument("--step", type=int, default=0)
parser.add_argument("--out", default="runs/arena")
args = parser.parse_args()

board = arena.leaderboard(args.source, anchor=args.anchor)
with SummaryWriter(args.out) as writer:
    for name, value in board.metrics().items():
        writer.add_scalar(name, value, args.step)
    if board.notes:
        writer.add_text("notes", "\n\n".join(board.notes), args.step)
