"""An audit as tables for the terminal."""

import math
from collections.abc import Iterator

from rich.console import Console

from arena.agreement.audit import Accuracy, Measures
from arena.agreement.estimates import Estimate
from arena.jobs.audit.results import Audit, JudgeAudit
from arena.report.board import dollars
from arena.report.terminal import print_notes, say, table


def print_audit(audit: Audit, console: Console) -> None:
    left_out = {"that people tied": audit.ties, "without a label": audit.unlabelled}
    say(
        console,
        f"{audit.benchmark}: {audit.pairs:,} pairs"
        + "".join(f", besides {count:,} {kind}" for kind, count in left_out.items() if count)
        + ". In brackets: 95% intervals, clustered by prompt.",
    )
    for judge in audit.judges:
        console.print()
        _print_judge(judge, audit.judges[0].judge, console)
    console.print()
    if audit.judges:
        say(
            console, "Official: each order scored alone, as MMRB2 does. Merged: both orders as one."
        )
        say(console, "Coverage: the pairs on which they name a winner.")
    cost = f", {dollars(audit.cost)}" if audit.cost else ""
    say(console, f"{audit.calls:,} judge calls{cost}.")
    print_notes(audit.notes, console)


def _print_judge(judge: JudgeAudit, first: str, console: Console) -> None:
    say(console, judge.judge, "bold")
    parts = {**judge.tasks, "all": judge.overall}
    rows = [[task, *_cells(found.accuracy)] for task, found in parts.items()]
    console.print(table(["Task", "Pairs", "Official", "Merged", "Coverage"], rows, names=[0]))
    console.print()
    lines = list(_lines(judge.overall))
    if judge.advantage:
        lines.append(f"Against {first}, on the same pairs: {_points(judge.advantage)} points.")
    for line in lines:
        say(console, line)
    if biases := [row for task, found in parts.items() for row in _biases(task, found)]:
        console.print()
        headers = ["Accuracy, where", "Task", "Yes", "No", "Gap"]
        console.print(table(headers, sorted(biases, key=lambda row: row[0]), names=[0, 1]))
    if calibration := judge.overall.calibration:
        bins = [
            [f"{100 * b.low:.0f}-{b.high:.0%}", f"{b.accuracy.n:,}", with_interval(b.accuracy)]
            for b in calibration.bins
        ]
        console.print()
        console.print(table(["Confidence", "Pairs", "Right"], bins, names=[]))
        line = f"Calibration error {calibration.error:.1%}, Brier score {calibration.brier:.3f}."
        if calibration.scale is not None:
            line += f" Its margins predict people best times {calibration.scale:.2f}."
        say(console, line)


def _cells(accuracy: Accuracy) -> list[str]:
    return [
        f"{accuracy.pairs:,}",
        with_interval(accuracy.official, digits=2),
        with_interval(accuracy.merged),
        with_interval(accuracy.coverage),
    ]


def _lines(found: Measures) -> Iterator[str]:
    accuracy, position = found.accuracy, found.position
    if accuracy.pair_accuracy:
        yield f"Pair accuracy, a tie counting half: {with_interval(accuracy.pair_accuracy)}."
    if accuracy.missing or accuracy.failed:
        yield f"Not judged: {accuracy.missing:,} pairs. Failed: {accuracy.failed:,} verdicts."
    if position and position.first_rate:
        line = f"Position: first chosen {with_interval(position.first_rate)}"
        if position.log_odds is not None:
            line += f", bias {position.log_odds:+.2f} log-odds"
        if position.consistency:
            line += f", orders agree {with_interval(position.consistency)}"
        yield f"{line}."
    if alpha := found.alpha:
        interval = f" ({alpha.low:.2f} to {alpha.high:.2f})"
        yield f"Repeats: Krippendorff's alpha {alpha.value:.2f}{interval}."
    if found.by_votes:
        steps = (
            f"{votes}: {with_interval(share)}" for votes, share in enumerate(found.by_votes, 1)
        )
        yield f"Accuracy by votes per order: {'; '.join(steps)}."
    if full := found.saturation:
        yield (
            f"Saturation: {full.ceiling:.0%} of the scores at the ceiling, "
            f"{full.floor:.0%} at the floor; pairs not told apart {with_interval(full.tied)}."
        )


def _biases(task: str, found: Measures) -> Iterator[list[str]]:
    for question, contrast in (
        ("one model made both", found.same_model),
        ("the winner has the images", found.images),
        ("the winner is longer", found.length),
    ):
        if contrast:
            sides = (f"{side.value:.1%}" for side in (contrast.one, contrast.other))
            yield [question, task, *sides, _points(contrast.gap)]


def with_interval(share: Estimate | None, digits: int = 1) -> str:
    if share is None:
        return "-"
    low, high = _ends(share)
    return f"{share.value:.{digits}%} ({low} to {high})"


def _points(gap: Estimate) -> str:
    low, high = _ends(gap)
    return f"{100 * gap.value:+.1f} ({low:+} to {high:+})"


def _ends(estimate: Estimate) -> tuple[int, int]:
    """In whole points, rounded outwards."""
    return math.floor(100 * estimate.low + 1e-9), math.ceil(100 * estimate.high - 1e-9)
