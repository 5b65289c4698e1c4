"""`arena report`: findings as one file, in the format that its name ends with."""

import base64
import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from markupsafe import Markup

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.formats.sources import split_reference
from arena.formats.writing import replacing
from arena.jobs import leaderboard as boards, sources
from arena.ranking.results import Leaderboard
from arena.report import papers
from arena.report.exhibits import Shown
from arena.report.findings import ReportOptions, find
from arena.report.gallery import MOST_BYTES, Entry, gallery
from arena.report.references import short_name
from arena.report.rendering import STATIC, render
from arena.storage.browse import load_catalog, load_revision

log = logging.getLogger(__name__)

FIGURES = ("ratings", "matrix")
_TABLES = {".md": papers.markdown, ".tex": papers.latex}
_PICTURES = (".svg", ".png", ".pdf")
_SUFFIXES = (".html", ".htm", *_TABLES, *_PICTURES)


@dataclass(frozen=True)
class Layout:
    """`title` and `gallery`, the most prompts to show, are for pages; `figure` for pictures."""

    title: str | None = None
    gallery: int = 12
    figure: str = "ratings"
    seed: int = 0


def check_names(outs: Sequence[Path], inputs: Sequence[str], layout: Layout) -> None:
    """Refuse what cannot be written, before anything is read."""
    if layout.figure not in FIGURES:
        raise InputError(f"The figure is {layout.figure!r}. Use one of: {', '.join(FIGURES)}.")
    read = {split_reference(source)[0].resolve() for source in inputs}
    for out in outs:
        if out.suffix.lower() not in _SUFFIXES:
            raise InputError(f"{out} names no format. End it with one of: {', '.join(_SUFFIXES)}.")
        if out.resolve() in read:
            raise InputError(f"{out} is one of the sources, and would be lost. Name another --out.")
    if layout.figure != FIGURES[0] and not any(out.suffix.lower() in _PICTURES for out in outs):
        raise InputError(f"--figure needs an --out that ends with one of: {', '.join(_PICTURES)}.")


def write_reports(
    source: str,
    outs: Sequence[Path],
    inquiry: ReportOptions,
    layout: Layout,
    human: str | None = None,
) -> Evidence:
    """Write each of `outs`, whole or not at all. Returns the evidence that they show.

    `human` names votes to correct the ratings with.
    """
    evidence = sources.load(source, judge=inquiry.judge or _latest_judge(source), ties=inquiry.ties)
    if human is not None:
        inquiry = replace(inquiry, human=boards.human_votes(human, evidence))
    board = inquiry.rank(evidence, inquiry.by)
    if not board.models:
        raise InputError(
            f"{evidence.name} has no battle between two different models, so there is nothing to "
            "report." + (" `arena status` shows how far the run got." if evidence.scheduled else "")
        )
    for out in outs:
        suffix = out.suffix.lower()
        if suffix in _TABLES:
            content = _TABLES[suffix](_titled(board)).encode()
        elif suffix in _PICTURES:
            from arena.report.figures import draw

            content = draw(_titled(board), layout.figure, suffix[1:])
        else:
            content = _page(source, evidence, inquiry, layout).encode()
        with replacing(out) as draft:
            draft.write_bytes(content)
    return evidence


def _latest_judge(source: str) -> str | None:
    """That there are others is news for whoever makes the report, not for its readers."""
    path, selector = split_reference(source)
    if selector or not sources.is_database(path):
        return None
    _, arenas = load_revision(path)
    if len(arenas) < 2:
        return None
    others = listed([arena.label for arena in arenas[1:]])
    log.warning("This reports on %s. --judge picks another: %s.", arenas[0].label, others)
    return arenas[0].fingerprint


def _titled(board: Leaderboard) -> dict[str, Leaderboard]:
    parts = {f"{board.method['by']}: {name}": part for name, part in board.categories.items()}
    return {"Overall" if parts else "": board, **parts}


def _page(source: str, evidence: Evidence, inquiry: ReportOptions, layout: Layout) -> str:
    path = split_reference(source)[0]
    db = path if evidence.scheduled and sources.is_database(path) else None
    findings = find(evidence, inquiry, db)
    entries: list[Entry] = []
    prompts = 0
    if db is not None and layout.gallery:
        catalog = load_catalog(db, evidence.settings["fingerprint"])
        entries, prompts = (
            gallery(findings, catalog, layout.gallery, layout.seed),
            len(catalog.prompts),
        )
        _warn_of_gaps(entries, min(layout.gallery, prompts))
    style = "".join((STATIC / name).read_text("utf-8") for name in ("base.css", "evidence.css"))
    script = (STATIC / "page.js").read_text("utf-8")
    return render(
        "report.html",
        title=layout.title
        or f"Leaderboard of {short_name(evidence.settings.get('source', source))}",
        findings=findings,
        gallery=entries,
        prompts=prompts,
        style=Markup(style),
        script=Markup(script),
        icon=f"data:image/svg+xml;base64,{_base64((STATIC / 'icon.svg').read_bytes())}",
        # The browser itself then holds the file to loading nothing, and to running only our script.
        policy=f"default-src 'none'; img-src data:; media-src data:; style-src {_hash(style)}; "
        f"script-src {_hash(script)}; base-uri 'none'; form-action 'none'",
    )


def _warn_of_gaps(entries: list[Entry], wanted: int) -> None:
    if len(entries) < wanted:
        log.warning(
            "The gallery has %d prompts, not %d. It takes only prompts with outputs, up to %d MB.",
            *(len(entries), wanted, MOST_BYTES >> 20),
        )
    if lost := sum(entry.parts.count(Shown("lost")) for entry in entries):
        log.warning(
            "%d files of the gallery have moved, changed or cannot be read, and are marked as "
            "missing. Repeat `arena run` on their present folder; unchanged files cost no call.",
            lost,
        )


def _hash(text: str) -> str:
    return f"'sha256-{_base64(hashlib.sha256(text.encode()).digest())}'"


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
