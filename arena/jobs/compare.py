"""Agreement between rankings from any sources."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from arena.agreement.compare import AgreementOptions, compare_sources
from arena.agreement.results import Comparison, Comparisons
from arena.agreement.sources import RatedSource
from arena.core.errors import InputError, listed
from arena.inputs.aliases import read_aliases
from arena.inputs.reading import Reading
from arena.inputs.tables import split_table
from arena.jobs.options import CompareOptions
from arena.jobs.sources import expand, load
from arena.jobs.votes import on_board
from arena.ranking.results import Leaderboard
from arena.storage.locks import is_database

Source: TypeAlias = str | Path | pd.DataFrame | Leaderboard


def compare_all(asked: CompareOptions) -> Comparisons:
    """Each source against each later one."""
    aliases = () if asked.aliases is None else read_aliases(asked.aliases)
    options = AgreementOptions(asked.by, asked.cluster, aliases)
    notes: list[str] = []
    with asked.reading.shared() as reading:
        numbered = enumerate(asked.sources, 1)
        read = [list(_read(each, n, asked.board, reading, notes)) for n, each in numbered]
    _check_columns([side for sides in read for side in sides], options)
    found = []
    for first, second in combinations(read, 2):
        for a, b in product(first, second):
            if a.name != b.name or len(first) == len(second) == 1:  # No axis against itself.
                sides = _beside(a, b, options, notes), _beside(b, a, options, notes)
                found += compare_sources(*sides, options)
    _check_shared(found)
    return Comparisons(tuple(found), asked.by, tuple(dict.fromkeys(notes)))


def _beside(
    side: RatedSource, other: RatedSource, options: AgreementOptions, notes: list[str]
) -> RatedSource:
    """Beside a stored board, only the votes on its outputs count."""
    if side.battles is None or other.battles is None:
        return side
    every = side.battles.evidence
    kept = on_board(every, other.battles.evidence, options.aliases)
    notes += kept.notes[len(every.notes) :]
    return side if kept is every else RatedSource.of(kept)


def _read(
    source: Source, number: int, board: str | None, reading: Reading, notes: list[str]
) -> Iterator[RatedSource]:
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
        stored = not isinstance(each, pd.DataFrame) and is_database(split_table(each)[0])
        evidence = load(each, board=board if stored else None, reading=reading)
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


def _check_columns(sides: Sequence[RatedSource], options: AgreementOptions) -> None:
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
    lines = [f"{first.a} and {first.b} rank no two models in common."]
    if first.only_a:
        lines.append(f"Only the first has: {listed(first.only_a)}.")
    if first.only_b:
        lines.append(f"Only the second has: {listed(first.only_b)}.")
    lines.append("Write the names of each model on one row of a file, and give it as --aliases.")
    if alike:
        lines[-1] += f" These look alike; check them:{listed(alike, 30, '')}"
    raise InputError("\n".join(lines))
