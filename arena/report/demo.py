"""The demo's leaderboard beside the true order."""

from rich.console import Console

from arena.jobs.demo.job import Demo
from arena.jobs.demo.synthetic import MODELS, pairs_in_order
from arena.report.terminal import print_leaderboard, say, table


def print_demo(demo: Demo, console: Console) -> None:
    print_leaderboard(demo.board, console)
    ratings = {row.model: row.rating for row in demo.board.models}
    places = {model: 1 + sum(r > own for r in ratings.values()) for model, own in ratings.items()}
    rows = (
        [str(true), str(places.get(model, "-")), model, fault]
        for true, (model, fault) in enumerate(MODELS.items(), 1)
    )
    console.print()
    console.print(table(["Truth", "Judge", "Model", "Its pictures"], rows, names=[2, 3]))
    console.print()
    right, pairs = pairs_in_order(ratings)
    say(console, f"The judge put {right} of {pairs} pairs of models in their true order.", "bold")
