"""`arena report`: a leaderboard as one file, in the format that its name ends with."""

import logging
from dataclasses import replace
from pathlib import Path

from arena.core.errors import InputError, listed
from arena.core.options import public
from arena.core.writing import check_replaceable, replacing
from arena.inputs.tables import split_table
from arena.jobs.leaderboard import load_rated
from arena.ranking.results import Leaderboard
from arena.report import papers
from arena.report.analysis import Analysis, AnalysisPlan
from arena.report.board import tables_of
from arena.report.options import FIGURES, ReportOptions
from arena.report.page import page
from arena.report.references import short_name
from arena.storage.browse import load_choice
from arena.storage.locks import is_database

log = logging.getLogger(__name__)

_TABLES = {".md": papers.markdown, ".tex": papers.latex}
_PICTURES = (".svg", ".png", ".pdf")
_SUFFIXES = (".html", ".htm", *_TABLES, *_PICTURES)


@public(ReportOptions, "source", "out")
def write_report(options: ReportOptions) -> Leaderboard:
    """Write pages, tables or figures as `arena report` does, and return their leaderboard."""
    _check(options)
    source, rules = options.source, options.rating
    rules = replace(rules, judge=rules.judge or _own_judge(source, rules.board))
    with rules.weighted(options.reading).shared() as reading:
        evidence = load_rated(source, rules, reading)
        plan = AnalysisPlan.read(options, reading)
    # Here a reference that does not fit the board is an error; the viewer makes it a note.
    plan = replace(plan, against=[each.on(evidence, plan.aliases) for each in plan.against])
    analysis = Analysis(evidence, plan, _database(source) if evidence.scheduled else None)
    ranked = analysis.board
    if not ranked.models and not ranked.findings:
        raise InputError(
            f"{evidence.name} has no battle between two different models, so there is nothing to "
            "report." + (" `arena status` shows how far the run got." if evidence.scheduled else "")
        )
    contents = {}
    for path in options.out:
        suffix = path.suffix.lower()
        if suffix in _TABLES:
            contents[path] = _TABLES[suffix](tables_of(ranked)).encode()
        elif suffix in _PICTURES:
            from arena.report.figures import draw

            contents[path] = draw(ranked, options.figure, suffix[1:])
        else:
            name = ranked.board or short_name(evidence.settings.get("source", evidence.name))
            title = options.title or f"Leaderboard of {name}"
            contents[path] = page(analysis, title, options.gallery, rules.seed).encode()
    for path, content in contents.items():
        with replacing(path) as draft:
            draft.write_bytes(content)
        log.info("Wrote %s.", path)
    return ranked


def _check(options: ReportOptions) -> None:
    """Refuse what cannot be written, before anything is read."""
    outs, figure = options.out, options.figure
    inputs = options.source, options.rating.human, *options.against
    read = {split_table(each)[0].resolve() for each in inputs if isinstance(each, str)}
    for out in outs:
        if out.suffix.lower() not in _SUFFIXES:
            raise InputError(f"{out} names no format. End it with one of: {', '.join(_SUFFIXES)}.")
        if out.resolve() in read:
            raise InputError(f"{out} is one of the sources, and would be lost. Name another --out.")
    if figure != FIGURES[0] and not any(out.suffix.lower() in _PICTURES for out in outs):
        raise InputError(f"--figure needs an --out that ends with one of: {', '.join(_PICTURES)}.")
    check_replaceable(*outs)


def _database(source: object) -> Path | None:
    path = split_table(source)[0] if isinstance(source, str | Path) else None
    return path if path and is_database(path) else None


def _own_judge(source: object, board: str | None) -> str | None:
    """Other judges are named in a warning, which keeps them out of the report's notes."""
    db = _database(source)
    if db is None or split_table(str(source))[1]:
        return None
    shown, rankings = load_choice(db, board, None)
    own = {shown.fingerprint, *shown.criteria.values()}
    if others := [each.label for each in rankings if each.fingerprint not in own]:
        log.warning("This reports on %s. --judge picks another: %s.", shown.label, listed(others))
    return shown.fingerprint
