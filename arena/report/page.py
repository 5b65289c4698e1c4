"""The report as one HTML file, with a random sample of the outputs embedded in it."""

import base64
import hashlib
import logging
import random
from dataclasses import dataclass

from markupsafe import Markup

from arena.core.errors import InputError
from arena.core.evidence import Evidence
from arena.core.media import Media
from arena.formats.sources import split_reference
from arena.report import previews
from arena.report.charts import MATRIX_MODELS
from arena.report.exhibits import Exhibit, Shown, exhibits, is_wide, shown_parts
from arena.report.findings import Findings, ReportOptions, find
from arena.report.references import short_name
from arena.report.rendering import STATIC, environment
from arena.storage.browse import Catalog, StoredPrompt, load_catalog
from arena.storage.locks import is_database

log = logging.getLogger(__name__)

# Of embedded files, so that mail servers accept the page.
MOST_BYTES = 16 << 20
_MOST_CHARACTERS = 4000
_IMAGE_SIDE, _VIDEO_SIDE, _VIDEO_FRAMES = 512, 320, 72


@dataclass(frozen=True)
class GalleryEntry:
    """`left_out` counts the outputs of models too far down the leaderboard to show."""

    prompt: StoredPrompt
    inputs: list[str | Shown]
    exhibits: list[Exhibit]
    left_out: int

    @property
    def parts(self) -> list[str | Shown]:
        return [*self.inputs, *(part for exhibit in self.exhibits for part in exhibit.parts)]


def page(
    source: str, evidence: Evidence, options: ReportOptions, title: str | None, most: int, seed: int
) -> str:
    """`most` and `seed` are those of the gallery's sample of prompts."""
    path = split_reference(source)[0]
    db = path if evidence.scheduled and is_database(path) else None
    findings = find(evidence, options, db)
    entries: list[GalleryEntry] = []
    prompts = 0
    if db is not None and most:
        catalog = load_catalog(db, evidence.settings["fingerprint"])
        entries, prompts = _gallery(findings, catalog, most, seed), len(catalog.prompts)
        _warn_of_gaps(entries, min(most, prompts))
    style = "".join((STATIC / name).read_text("utf-8") for name in ("base.css", "evidence.css"))
    script = (STATIC / "page.js").read_text("utf-8")
    return (
        environment()
        .get_template("report.html")
        .render(
            title=title or f"Leaderboard of {short_name(evidence.settings.get('source', source))}",
            findings=findings,
            gallery=entries,
            prompts=prompts,
            style=Markup(style),
            script=Markup(script),
            icon=f"data:image/svg+xml;base64,{_base64((STATIC / 'icon.svg').read_bytes())}",
            # With this policy the browser loads nothing from elsewhere and runs only our script.
            policy=f"default-src 'none'; img-src data:; media-src data:; style-src {_hash(style)}; "
            f"script-src {_hash(script)}; base-uri 'none'; form-action 'none'",
        )
    )


def _warn_of_gaps(entries: list[GalleryEntry], wanted: int) -> None:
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


def _gallery(findings: Findings, catalog: Catalog, most: int, seed: int) -> list[GalleryEntry]:
    """Up to `most` prompts, fewer where they would not fit in MOST_BYTES."""

    def embedded(media: Media) -> Shown:
        return _embedded(catalog, media)

    ids = sorted(catalog.prompts.index)
    random.Random(seed).shuffle(ids)
    ranked = [*(standing.model for standing in findings.board.models), *findings.board.unrated]
    best = set(ranked[:MATRIX_MODELS])
    entries: list[GalleryEntry] = []
    room = MOST_BYTES
    for prompt_id in ids:
        if len(entries) == most:
            break
        prompt, outputs = catalog.prompt(prompt_id), catalog.outputs(prompt_id)
        if prompt is None or best.isdisjoint(outputs):
            continue
        shown = exhibits(findings, catalog, prompt_id, embedded, best, _MOST_CHARACTERS)
        entry = GalleryEntry(
            prompt, shown_parts(prompt.media, embedded), shown, len(outputs) - len(shown)
        )
        room -= sum(len(part if isinstance(part, str) else part.address) for part in entry.parts)
        if room < 0:
            break
        entries.append(entry)
    return sorted(entries, key=lambda entry: catalog.prompts.index.get_loc(entry.prompt.id))


def _embedded(catalog: Catalog, media: Media) -> Shown:
    found = previews.locate(catalog, media.digest)
    if found is None:
        return Shown("lost")
    try:
        if media.kind == "video":
            side = min(_VIDEO_SIDE, max(media.width, media.height))
            preview = previews.clip(found, side, _VIDEO_FRAMES)
        else:
            preview = previews.still(found, _IMAGE_SIDE)
    except InputError:  # Damaged, or a video without the extra that reads it.
        return Shown("lost")
    address = f"data:{preview.mime};base64,{_base64(preview.data)}"
    return Shown(media.kind, address, "", is_wide(media))
