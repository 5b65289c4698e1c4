"""`arena report`: a leaderboard as one file, in the format that its name ends with."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.writing import check_replaceable, replacing
from arena.inputs.aliases import read_aliases
from arena.inputs.choices import Columns, shared
from arena.inputs.sources import split_reference
from arena.jobs import sources
from arena.jobs.votes import human_votes
from arena.ranking.results import Leaderboard
from arena.report import papers
from arena.report.analysis import Analysis, ReportOptions
from arena.report.board import tables_of
from arena.report.page import page
from arena.report.references import read_references, short_name
from arena.storage.browse import load_choice
from arena.storage.locks import is_database

log = logging.getLogger(__name__)

Paths = str | Path | Sequence[str | Path]

FIGURES = ("ratings", "matrix", "curve")
_TABLES = {".md": papers.markdown, ".tex": papers.latex}
_PICTURES = (".svg", ".png", ".pdf")
_SUFFIXES = (".html", ".htm", *_TABLES, *_PICTURES)


def write_report(
    source: str | Path | pd.DataFrame = "arena.duckdb",
    out: Paths = "report.html",
    *,
    board: str | None = None,
    against: Paths = (),
    aliases: str | Path | None = None,
    by: str | None = None,
    judge: str | None = None,
    ties: str = "margin",
    cluster: str | None = None,
    anchor: str | None = None,
    control: str | Sequence[str] = (),
    human: str | Path | pd.DataFrame | None = None,
    weight: str | None = None,
    missing: str = "ignore",
    columns: Columns = None,
    title: str | None = None,
    gallery: int = 12,
    figure: str = "ratings",
    seed: int = 0,
) -> Leaderboard:
    """Write pages, tables or figures, and return the leaderboard that they show.

    out: one file or several: a page (.html), a table (.md, .tex) or a figure (.svg, .png, .pdf).
    against: sources to compare the judge with in a page. `aliases` joins their model names.
    gallery, seed: the most prompts in a page's gallery, and the seed that draws them.
    figure: "ratings", "matrix" or "curve".
    The other arguments are those of `leaderboard`.
    """
    outs, others = [Path(each).expanduser() for each in _several(out)], _several(against)
    inputs = [str(each) for each in (source, human, *others) if isinstance(each, str | Path)]
    _check(outs, inputs, figure, gallery)
    with shared(columns) as columns:
        judge = judge or _own_judge(source, board)
        evidence = sources.load(source, board=board, judge=judge, ties=ties, columns=columns)
        names = read_aliases(aliases or {})
        references = [each.on(evidence, names) for each in read_references(others, columns)]
        votes = None if human is None else human_votes(human, evidence, columns)
    options = ReportOptions(
        *(references, names, by, judge, ties, cluster, anchor),
        *(control, votes, weight, missing),
    )
    analysis = Analysis(evidence, options, _database(source) if evidence.scheduled else None)
    ranked = analysis.board
    if not ranked.models and not ranked.findings:
        raise InputError(
            f"{evidence.name} has no battle between two different models, so there is nothing to "
            "report." + (" `arena status` shows how far the run got." if evidence.scheduled else "")
        )
    contents = {}
    for path in outs:
        suffix = path.suffix.lower()
        if suffix in _TABLES:
            contents[path] = _TABLES[suffix](tables_of(ranked)).encode()
        elif suffix in _PICTURES:
            from arena.report.figures import draw

            contents[path] = draw(ranked, figure, suffix[1:])
        else:
            name = ranked.board or short_name(evidence.settings.get("source", evidence.name))
            contents[path] = page(
                analysis, title or f"Leaderboard of {name}", gallery, seed
            ).encode()
    for path, content in contents.items():
        with replacing(path) as draft:
            draft.write_bytes(content)
    return ranked


def _several(paths: Paths) -> list[str]:
    return [str(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def _check(outs: Sequence[Path], inputs: Sequence[str], figure: str, gallery: int) -> None:
    """Refuse what cannot be written, before anything is read."""
    if gallery < 0:
        raise InputError(f"The gallery is to have {gallery} prompts. Give 0 or more.")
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
    check_replaceable(*outs)


def _database(source: object) -> Path | None:
    path = split_reference(source)[0] if isinstance(source, str | Path) else None
    return path if path and is_database(path) else None


def _own_judge(source: object, board: str | None) -> str | None:
    """Other judges are named in a warning, which keeps them out of the report's notes."""
    db = _database(source)
    if db is None or split_reference(str(source))[1]:
        return None
    shown, rankings = load_choice(db, board, None)
    own = {shown.fingerprint, *shown.criteria.values()}
    if others := [each.label for each in rankings if each.fingerprint not in own]:
        log.warning("This reports on %s. --judge picks another: %s.", shown.label, listed(others))
    return shown.fingerprint
