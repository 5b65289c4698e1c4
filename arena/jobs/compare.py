"""Agreement between rankings from any sources."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from arena.agreement.compare import CompareOptions, compare_sources
from arena.agreement.results import Comparison, Comparisons
from arena.agreement.sources import RatedSource
from arena.core.errors import InputError, listed
from arena.formats.aliases import read_aliases
from arena.formats.choices import Columns, shared
from arena.jobs.sources import expand, load
from arena.ranking.results import Leaderboard

Source: TypeAlias = str | Path | pd.DataFrame | Leaderboard


def compare(
    *sources: Source,
    by: str | None = None,
    cluster: str | None = None,
    aliases: str | Path | Mapping[str, str | Sequence[str]] | None = None,
    columns: Columns = None,
) -> Comparisons:
    """Compare each source with each later one, which is its reference.

    A source is a database, a vote log, per-output scores or a leaderboard. A pack of mesh scores,
    or "DATABASE#mesh", stands for each of its axes.

    by: a column of either side; each of its values gets a comparison in `categories`.
    cluster: a column whose values, not the prompts, are the units of the pair accuracy's interval.
    aliases: names of one model that differ by more than spelling, as a file or a map.
    columns: which column plays which role. Each table takes the choices that it has.
    """
    if len(sources) < 2:
        raise InputError("A comparison needs two sources or more. Name another.")
    options = CompareOptions(by, cluster, () if aliases is None else read_aliases(aliases))
    notes: list[str] = []
    with shared(columns) as columns:
        read = [list(_read(each, n, columns, notes)) for n, each in enumerate(sources, 1)]
    _check_columns([side for sides in read for side in sides], options)
    found = [
        comparison
        for first, second in combinations(read, 2)
        for a, b in product(first, second)
        if a.name != b.name or len(first) == len(second) == 1  # No axis against itself.
        for comparison in compare_sources(a, b, options)
    ]
    _check_shared(found)
    return Comparisons(tuple(found), by, tuple(dict.fromkeys(notes)))


def _read(source: Source, number: int, columns: Columns, notes: list[str]) -> Iterator[RatedSource]:
    if isinstance(source, Leaderboard):
        own = [finding.message for finding in source.findings]
        own += source.notes if source.doubts else ()
        notes += [f"Leaderboard {number}: {note}" for note in own]
        yield RatedSource(f"Leaderboard {number}", None, source)
        return
    if not isinstance(source, str | Path | pd.DataFrame):
        raise InputError(
            f"Source {number} is a {type(source).__name__}. Give each source as its own argument: "
            "a path, a DataFrame or a Leaderboard."
        )
    for each in [source] if isinstance(source, pd.DataFrame) else expand(source):
        evidence = load(each, columns=columns)
        if isinstance(source, pd.DataFrame):
            evidence = replace(evidence, name=f"DataFrame {number}")
        side = RatedSource.of(evidence)
        if not side.standings:
            raise InputError(
                f"{side.name} has no battle between two different models, so it has no ranking. "
                "Votes need two models; scores need two models on one prompt."
            )
        own = [*evidence.notes, *(finding.message for finding in evidence.findings)]
        if side.battles is not None:
            own += side.battles.notes
        if evidence.failed:
            own.append(f"{evidence.failed:,} matches failed, and are left out.")
        own += side.board.notes[: len(side.board.doubts)]  # Their notes come first.
        notes += [f"{side.name}: {note}" for note in own]
        yield side


def _check_columns(sides: Sequence[RatedSource], options: CompareOptions) -> None:
    for column in (options.by, options.cluster):
        if column is not None and not any(side.has(column) for side in sides):
            offered = [c for side in sides if side.battles for c in side.battles.columns]
            raise InputError(
                f"No source has a column {column!r} for its prompts or votes. They have: "
                f"{listed(list(dict.fromkeys(offered)), 30) or 'none'}."
            )


def _check_shared(found: Sequence[Comparison]) -> None:
    if any(comparison.n > 1 for comparison in found):
        return
    first = found[0]
    alike = [f"\n  {name},{others[0]}" for name, others in first.suggestions.items()]
    lines = [
        f"{first.a} and {first.b} rank no two models in common.",
        f"Only the first has: {listed(first.only_a)}." * bool(first.only_a),
        f"Only the second has: {listed(first.only_b)}." * bool(first.only_b),
        "Write the names of each model on one row of a file, and give it as --aliases."
        + f" These look alike; check them:{listed(alike, 30, '')}" * bool(alike),
    ]
    raise InputError("\n".join(filter(None, lines)))
