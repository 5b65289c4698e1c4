"""`arena report`: a leaderboard as files, each in the format that its name ends with."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.options import public
from arena.core.writing import check_replaceable, replacing, write_table
from arena.inputs.tables import split_table
from arena.jobs.leaderboard import load_rated
from arena.jobs.shown import ShownModels
from arena.ranking.results import Leaderboard
from arena.report import papers
from arena.report.analysis import Analysis, AnalysisPlan
from arena.report.methods import methods
from arena.report.options import ReportOptions
from arena.report.page import page
from arena.report.references import short_name
from arena.report.wins import WinTable, win_table
from arena.storage.browse import load_choice
from arena.storage.catalogue import load_rankings
from arena.storage.locks import is_database

log = logging.getLogger(__name__)

_PAGES, _TEXTS = (".html", ".htm"), (".md", ".tex")
_PICTURES = (".svg", ".png", ".pdf")
_SUFFIXES = (*_PAGES, *_TEXTS, ".csv", *_PICTURES)
_PAGE_PROMPTS, _FIGURE_PROMPTS = 12, 5


@public(ReportOptions, "source", "out")
def write_report(options: ReportOptions) -> Leaderboard:
    """Write pages, tables or figures as `arena report` does, and return their leaderboard."""
    if not options.out and not options.methods:
        options = replace(options, out=(Path("report.html"),))
    _check(options)
    source, rules = options.source, options.rating
    rules = replace(rules, judge=rules.judge or _own_judge(source, rules.board))
    with rules.weighted(options.reading).shared() as reading:
        evidence = load_rated(source, rules, reading)
        plan = AnalysisPlan.read(options, reading)
    # Here a reference that does not fit the board is an error; the viewer makes it a note.
    plan = replace(plan, against=[each.on(evidence, plan.aliases) for each in plan.against])
    shown = ShownModels.read(options.rows, evidence)
    if shown.chosen:
        # The baseline's findings bear on every one of its win rates.
        ours = [shown.name(options.baseline)] if options.baseline else []
        shown = replace(shown, chosen=[*dict.fromkeys([*ours, *shown.chosen])])
        shown = shown.anonymous(evidence, rules.anchor)
    plan = replace(plan, shown=shown)
    analysis = Analysis(evidence, plan, _database(source) if evidence.scheduled else None)
    ranked = analysis.board
    if not ranked.models and not ranked.findings:
        raise InputError(
            f"{evidence.name} has no battle between two different models, so there is nothing to "
            "report." + (" `arena status` shows how far the run got." if evidence.scheduled else "")
        )
    # All is made before anything is written, so that a refusal leaves no file behind.
    wins = None if options.baseline is None else win_table(analysis, options.baseline)
    contents = {path: _content(path, options, analysis, wins) for path in options.out}
    if path := options.methods:
        contents[path] = papers.prose(methods(analysis, wins), path.suffix.lower()).encode()
    for path, content in contents.items():
        if isinstance(content, bytes):
            with replacing(path) as draft:
                draft.write_bytes(content)
        else:
            write_table(content, path)
        log.info("Wrote %s.", path)
    return ranked


def _content(
    path: Path, options: ReportOptions, analysis: Analysis, wins: WinTable | None
) -> bytes | pd.DataFrame:
    suffix, board = path.suffix.lower(), analysis.board
    if suffix in _PICTURES:
        return _figure(suffix[1:], options, analysis, wins)
    if suffix in _PAGES:
        evidence = analysis.evidence
        name = board.board or short_name(evidence.settings.get("source", evidence.name))
        most = _PAGE_PROMPTS if options.gallery is None else options.gallery
        title = options.title or f"Leaderboard of {name}"
        return page(analysis, title, most).encode()
    if wins and suffix == ".csv":
        return wins.to_pandas()
    tables = [wins.for_paper()] if wins and options.table == "wins" else papers.rating_tables(board)
    return (
        papers.markdown(tables) if suffix == ".md" else papers.latex(tables, path.stem)
    ).encode()


def _figure(kind: str, options: ReportOptions, analysis: Analysis, wins: WinTable | None) -> bytes:
    from arena.report.figures import draw, render
    from arena.report.outputs_plot import output_grid
    from arena.report.wins_plot import stacked_bars

    figure = options.figure or options.table
    if wins and figure == "wins":
        return render(lambda: stacked_bars(wins), kind)
    if figure == "outputs":
        most = _FIGURE_PROMPTS if options.gallery is None else options.gallery
        return render(lambda: output_grid(analysis, most), kind)
    return draw(analysis.board, figure, kind)


def _check(options: ReportOptions) -> None:
    """Refuse what cannot be written, before anything is read."""
    outs, methods = options.out, options.methods
    inputs = options.source, options.rating.human, *options.against
    read = {split_table(each)[0].resolve() for each in inputs if isinstance(each, str)}
    for out in outs:
        if out.suffix.lower() not in _SUFFIXES:
            raise InputError(f"{out} names no format. End it with one of: {', '.join(_SUFFIXES)}.")
    for out in filter(None, (*outs, methods)):
        if out.resolve() in read:
            raise InputError(f"{out} is one of the sources, and would be lost. Name another file.")
    if methods and (methods.suffix.lower() not in _TEXTS or methods in outs):
        raise InputError(f"--methods is {methods}. Name a .md or .tex file of its own.")
    suffixes = {out.suffix.lower() for out in outs}
    if options.figure not in (None, "ratings") and suffixes.isdisjoint(_PICTURES):
        raise InputError(f"--figure needs an --out that ends with one of: {', '.join(_PICTURES)}.")
    if options.table == "wins" and suffixes.issubset(_PAGES):
        raise InputError("--table wins needs an --out that ends with .tex, .md or .csv.")
    if options.table != "wins" and ".csv" in suffixes:
        raise InputError("A .csv holds --table wins. For ratings, use `arena leaderboard --json`.")
    if ("wins" in (options.table, options.figure)) != (options.baseline is not None):
        raise InputError("Give --baseline MODEL together with --table wins or --figure wins.")
    check_replaceable(*outs, methods)


def _database(source: object) -> Path | None:
    path = split_table(source)[0] if isinstance(source, str | Path) else None
    return path if path and is_database(path) else None


def _own_judge(source: object, board: str | None) -> str | None:
    """Other judges are named in a warning, which keeps them out of the report's notes."""
    db = _database(source)
    if db is None or split_table(str(source))[1] or not load_rankings(db, board):
        return None
    shown, rankings = load_choice(db, board, None)
    own = {shown.fingerprint, *shown.criteria.values()}
    if others := [each.label for each in rankings if each.fingerprint not in own]:
        log.warning("This reports on %s. --judge picks another: %s.", shown.label, listed(others))
    return shown.fingerprint
