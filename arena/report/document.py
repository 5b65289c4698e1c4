"""`arena report`: findings as one file, in the format that its name ends with."""

import logging
from collections.abc import Sequence
from pathlib import Path

from arena.core.errors import InputError, listed
from arena.formats.aliases import read_aliases
from arena.formats.sources import split_reference
from arena.formats.writing import replacing
from arena.jobs import sources
from arena.jobs.leaderboard import human_votes
from arena.ranking.results import Leaderboard
from arena.report import papers
from arena.report.board import tables_of
from arena.report.findings import ReportOptions
from arena.report.page import page
from arena.report.references import read_references
from arena.storage.browse import load_revision
from arena.storage.locks import is_database

log = logging.getLogger(__name__)

FIGURES = ("ratings", "matrix")
_TABLES = {".md": papers.markdown, ".tex": papers.latex}
_PICTURES = (".svg", ".png", ".pdf")
_SUFFIXES = (".html", ".htm", *_TABLES, *_PICTURES)


def write_report(
    source: str,
    *,
    out: Sequence[Path],
    against: Sequence[str] = (),
    aliases: Path | None = None,
    by: str | None = None,
    judge: str | None = None,
    ties: str = "margin",
    cluster: str | None = None,
    anchor: str | None = None,
    control: Sequence[str] = (),
    human: str | None = None,
    title: str | None = None,
    gallery: int = 12,
    figure: str = "ratings",
    seed: int = 0,
) -> Leaderboard:
    """Write each of `out`, whole or not at all, and return the leaderboard that they show."""
    _check_names(out, [source, *against, *([human] if human else [])], figure)
    references, names = read_references(against), read_aliases(aliases) if aliases else ()
    evidence = sources.load(source, judge=judge or _latest_judge(source), ties=ties)
    votes = None if human is None else human_votes(human, evidence)
    options = ReportOptions(references, names, by, judge, ties, cluster, anchor, control, votes)
    board = options.rank(evidence, by)
    if not board.models:
        raise InputError(
            f"{evidence.name} has no battle between two different models, so there is nothing to "
            "report." + (" `arena status` shows how far the run got." if evidence.scheduled else "")
        )
    for path in out:
        suffix = path.suffix.lower()
        if suffix in _TABLES:
            content = _TABLES[suffix](tables_of(board)).encode()
        elif suffix in _PICTURES:
            from arena.report.figures import draw

            content = draw(board, figure, suffix[1:])
        else:
            content = page(source, evidence, options, title, gallery, seed).encode()
        with replacing(path) as draft:
            draft.write_bytes(content)
    return board


def _check_names(outs: Sequence[Path], inputs: Sequence[str], figure: str) -> None:
    """Refuse what cannot be written, before anything is read."""
    if figure not in FIGURES:
        raise InputError(f"The figure is {figure!r}. Use one of: {', '.join(FIGURES)}.")
    read = {split_reference(source)[0].resolve() for source in inputs}
    for out in outs:
        if out.suffix.lower() not in _SUFFIXES:
            raise InputError(f"{out} names no format. End it with one of: {', '.join(_SUFFIXES)}.")
        if out.resolve() in read:
            raise InputError(f"{out} is one of the sources, and would be lost. Name another --out.")
    if figure != FIGURES[0] and not any(out.suffix.lower() in _PICTURES for out in outs):
        raise InputError(f"--figure needs an --out that ends with one of: {', '.join(_PICTURES)}.")


def _latest_judge(source: str) -> str | None:
    """Other judges are named in a warning, which keeps them out of the report's notes."""
    path, selector = split_reference(source)
    if selector or not is_database(path):
        return None
    _, arenas = load_revision(path)
    if len(arenas) < 2:
        return None
    others = listed([arena.label for arena in arenas[1:]])
    log.warning("This reports on %s. --judge picks another: %s.", arenas[0].label, others)
    return arenas[0].fingerprint
