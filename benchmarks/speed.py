"""The table of speed and memory, with each figure beside a peer or a release in the same run.

    python -m venv peers && peers/bin/pip install arena-rank evalica
    python -m venv genarena && genarena/bin/pip install genarena
    python -m benchmarks.speed FOLDER --peers peers/bin/python --genarena genarena/bin/genarena \\
        --release CHECKOUT

This Python must be able to run the release's source. The pictures and the large board stay in
FOLDER, and are used again. A part is left out unless its peer is given.
"""

import argparse
from pathlib import Path

from benchmarks import client_cost, leaderboard_cost, size


def row(work, ours, other, theirs, unit="s"):
    digits = 0 if unit == "MB" else 2
    cells = f"{ours:,.{digits}f} {unit}", f"{other}: {theirs:,.{digits}f} {unit}"
    print(f"| {work} | {' | '.join(cells)} | {ours / theirs:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", help="A Python that has arena-rank and evalica.")
    parser.add_argument("--genarena", help="GenArena's program.")
    parser.add_argument("--release", type=Path, help="An earlier release's checkout.")
    given = parser.parse_args()
    print("| Work | arena | Beside | Ratio |\n|---|---|---|---|")
    if given.release:  # First, since a child's peak memory is never below its parent's size.
        ours = size.board_rows(given.folder)
        theirs = size.board_rows(given.folder, given.release)
        for stage in (stage for stage in ours if stage in theirs):
            work, mine, other = f"1,000,000 verdicts, {stage}", ours[stage], theirs[stage]
            row(f"{work} ({mine.said})", mine.seconds, f"the release ({other.said})", other.seconds)
            row(f"{work}, peak", mine.memory, "the release", other.memory, "MB")
    for figure in leaderboard_cost.measure(given.peers, given.release):
        row(*figure)
    if given.genarena:
        seconds = client_cost.measure(given.genarena, given.folder / "pictures")
        row("The client, 168 battles", seconds["arena"], "GenArena", seconds["GenArena"])


if __name__ == "__main__":
    main()
