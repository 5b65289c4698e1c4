"""What `arena train` prints."""

from rich.console import Console

from arena.jobs.train.fit import Training
from arena.report.terminal import print_notes, say, table


def print_training(result: Training, console: Console) -> None:
    if result.accuracy_interval and result.gain_interval:
        say(
            console,
            f"Agreement with people on prompts left out of the fit: {result.pairs:,} pairs on "
            f"{result.prompts:,} prompts, and {result.ties:,} ties that are not scored.",
        )
        low, high = result.accuracy_interval
        rows = [["After training", f"{result.accuracy:.1%}", f"{low:.1%} to {high:.1%}", ""]]
        for name, accuracy in result.judges.items():
            weight = f"{result.weights[name]:.3g}" if name in result.weights else ""
            rows.append([f"Before: {name}", f"{accuracy:.1%}", "", weight])
        if result.names is not None:
            rows.append(["A guess from generator names alone", f"{result.names:.1%}", "", ""])
        headers = ["Judge", "Accuracy", "95% interval", "Weight" if result.weights else ""]
        console.print(table(headers, rows, names=[0]))
        low, high = (100 * end for end in result.gain_interval)
        say(console, f"The gain over {result.before:.1%} is from {low:+.1f} to {high:+.1f} points.")
        say(console, f"Saved. Use it with --judge trained:{result.out}")
    print_notes(result.notes, console)
