"""Comparisons as text for a terminal of 80 columns or more."""

from rich.console import Console

from arena.agreement.results import SURE, Comparison, Comparisons, Interval
from arena.core.errors import listed
from arena.report.board import told_apart
from arena.report.terminal import print_notes, say, table

_SHOWN = 5
_SHOWN_DISPUTES = 8
_SHOWN_NAMES = 12


def print_comparisons(found: Comparisons, console: Console) -> None:
    """A note that several comparisons share is printed once, at the end."""
    notes = [note for comparison in found for note in comparison.notes]
    shared = [note for note in dict.fromkeys(notes) if notes.count(note) > 1]
    for number, comparison in enumerate(found):
        if number:
            console.print()
        _print_comparison(comparison, found.by, console)
        own = [note for note in comparison.notes if note not in shared]
        if number == len(found) - 1:
            own += [*shared, *found.notes]
        if own:
            console.print()
            print_notes(own, console)


def correlation_text(value: float | None, interval: Interval | None) -> str:
    if value is None or interval is None:
        return "none"
    return f"{value:.2f} ({interval[0]:.2f} to {interval[1]:.2f})"


def _print_comparison(found: Comparison, by: str | None, console: Console) -> None:
    say(console, f"A: {found.a}", "bold")
    say(console, f"B: {found.b}", "bold")
    if found.group:
        say(console, f"Group {found.group}", "bold")
    rows = [
        [name, f"{value:.3f}", f"{interval[0]:.2f} to {interval[1]:.2f}", f"{found.n:,} models"]
        for name, value, interval in (
            ("Spearman", found.spearman, found.spearman_interval),
            ("Kendall", found.kendall, found.kendall_interval),
        )
        if value is not None and interval is not None
    ]
    if found.pair_accuracy is not None and (ends := found.pair_accuracy_interval):
        figures = [f"{found.pair_accuracy:.1%}", f"{ends[0]:.0%} to {ends[1]:.0%}"]
        ties = f" (B ties {found.reference_ties:,} more)" if found.reference_ties else ""
        rows.append(["Pair accuracy", *figures, f"{found.pairs:,} matches{ties}"])
    if rows:
        console.print()
        console.print(table(["Agreement", "Value", "95% interval", "Rests on"], rows, names=[0]))
    if found.ties:
        say(console, f"A ties {found.ties:,} of those matches. Each counts as half an agreement.")
    _print_categories(found, by or "", console)
    _print_placings(found, console)
    _print_disputes(found, console)
    _print_unmatched(found, console)


def _print_categories(found: Comparison, by: str, console: Console) -> None:
    if not found.categories:
        return
    headers = [by, "Models", "Spearman", "Kendall", "Matches", "Pair accuracy"]
    per_match = any(part.pairs for part in found.categories.values())
    shown = [0, 1, 2, 4, 5] if per_match else [0, 1, 2, 3]
    cells = (
        [
            name,
            str(part.n),
            correlation_text(part.spearman, part.spearman_interval),
            correlation_text(part.kendall, part.kendall_interval),
            f"{part.pairs:,}",
            _accuracy_text(part),
        ]
        for name, part in found.categories.items()
    )
    rows = ([row[index] for index in shown] for row in cells)
    console.print()
    console.print(table([headers[index] for index in shown], rows, names=[0]))


def _print_placings(found: Comparison, console: Console) -> None:
    moved = [row for row in found.models if row.rank_a != row.rank_b]
    if not moved:
        return
    rows = (
        [row.model, *(f"{x:g}" for x in (row.rank_a, row.rank_b))]
        + [f"{x:.0f}" if abs(x) >= 200 else f"{x:.4g}" for x in (row.rating_a, row.rating_b)]
        for row in moved[:_SHOWN]
    )
    console.print()
    headers = ["Furthest apart", "Rank in A", "Rank in B", "Rating in A", "Rating in B"]
    console.print(table(headers, rows, names=[0]))


def _print_disputes(found: Comparison, console: Console) -> None:
    if not found.disputes:
        return
    console.print()
    if found.sure:
        say(
            console,
            f"A was {SURE:.0%} sure or more in {found.sure:,} of these matches; "
            f"B disagrees in {found.sure_disputed:,}. The sharpest disputes:",
        )
    else:
        never = f"A was never {SURE:.0%} sure. " if found.sure == 0 else ""
        say(console, f"{never}The sharpest disputes:")
    rows = (
        [
            row.prompt,
            _output(row.preferred, row.preferred_sample),
            _lead(row.share_a, row.scores_a),
            _output(row.other, row.other_sample),
            _lead(row.share_b, row.scores_b),
        ]
        for row in found.disputes[:_SHOWN_DISPUTES]
    )
    console.print(table(["Prompt", "A prefers", "by", "B prefers", "by"], rows, names=[0, 1, 3]))


def _print_unmatched(found: Comparison, console: Console) -> None:
    if not found.unmatched or (found.group or 1) > 1:
        return
    console.print()
    for side, names in (("A", found.only_a), ("B", found.only_b)):
        if names:
            say(console, f"Only in {side} ({len(names):,}): {listed(names, _SHOWN_NAMES)}")
    if found.suggestions:
        console.print()
        rows = ([name, "\n".join(others)] for name, others in found.suggestions.items())
        console.print(table(["Not joined", "Looks like, in B"], rows, names=[0, 1]))
        say(console, "If two of these are one model, put them on a row of a file for --aliases.")


def _accuracy_text(found: Comparison) -> str:
    if found.pair_accuracy is None or found.pair_accuracy_interval is None:
        return "none"
    low, high = found.pair_accuracy_interval
    return f"{found.pair_accuracy:.0%} ({low:.0%} to {high:.0%})"


def _output(model: str, sample: str) -> str:
    return f"{model}, sample {sample}" if sample else model


def _lead(share: float | None, scores: tuple[float, float] | None) -> str:
    return f"{share:.0%}" if scores is None else " > ".join(told_apart(sorted(scores)[::-1]))
