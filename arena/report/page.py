"""The report as one HTML file, with a random sample of the outputs embedded in it."""

import logging
import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from arena.core.errors import InputError
from arena.core.media import Media
from arena.report import previews
from arena.report.analysis import Analysis
from arena.report.charts import MATRIX_MODELS
from arena.report.exhibits import Show, ShownMedia, ShownPrompt, exhibits, expected_on, shown_parts
from arena.report.findings import ShownFinding, shown_finding
from arena.report.models import ModelPage, model_page, with_cases
from arena.report.standalone import embedded, standalone
from arena.report.topics import prompts_by
from arena.storage.contents import Catalog

log = logging.getLogger(__name__)

# Of embedded files, so that mail servers accept the page. The examples of the models get a quarter,
# and those of the findings and of the categories an eighth each.
MOST_BYTES = 16 << 20
_MOST_CHARACTERS = 4000
_MOST_SAMPLES = 4
_CATEGORY_PROMPTS, _CATEGORY_MODELS = 2, 6
_IMAGE_SIDE, _EXAMPLE_SIDE = 512, 320


def page(analysis: Analysis, title: str, most: int) -> str:
    """The gallery has up to `most` prompts."""
    rated = [row.model for row in analysis.board.models if analysis.board.battles]
    models = {model: model_page(analysis, model) for model in rated}
    samples: dict[tuple[str, str], list[ShownPrompt]] = {}
    entries: list[ShownPrompt] = []
    prompts = 0
    findings = [ShownFinding(finding, 0) for finding in analysis.findings]
    if analysis.db is not None and most:
        catalog = Catalog(analysis.db, analysis.ranking, analysis.shown.names)
        entries, prompts = _gallery(analysis, catalog, most), len(catalog.prompts)
        _warn_of_gaps(entries, min(most, prompts))
        show = partial(_embedded, catalog, _EXAMPLE_SIDE)
        pictured = [model for model in _pictured(analysis) if model in models]
        for model in pictured:
            found = with_cases(analysis, model_page(analysis, model, catalog, show), catalog, show)
            models[model] = _within(found, MOST_BYTES // 4 // len(pictured))
        findings = _illustrated(analysis, catalog, show)
        samples = _category_samples(analysis, catalog, show)
    return standalone(
        "report.html",
        title=title,
        models=list(models.values()),
        samples=samples,
        findings=findings,
        analysis=analysis,
        gallery=entries,
        prompts=prompts,
    )


def _warn_of_gaps(entries: list[ShownPrompt], wanted: int) -> None:
    if len(entries) < wanted:
        log.warning(
            "The gallery has %d prompts, not %d. It takes only prompts with outputs, up to %d MB.",
            len(entries),
            wanted,
            MOST_BYTES >> 20,
        )
    if lost := sum(entry.parts.count(ShownMedia("lost")) for entry in entries):
        log.warning(
            "%d files of the gallery have moved, changed or cannot be read, and are marked as "
            "missing. Repeat `arena run` on their present folder; unchanged files cost no call.",
            lost,
        )


def _pictured(analysis: Analysis) -> list[str]:
    """The models whose outputs are shown: the best, and any that the others are measured by."""
    board, curve = analysis.board, analysis.curve
    ranked = [*(standing.model for standing in board.models), *board.unrated]
    bases = {board.method.get("anchor"), *(row.model for row in (curve.baselines if curve else ()))}
    kept = sorted(ranked, key=lambda model: model not in bases)[:MATRIX_MODELS]
    return [model for model in ranked if model in kept]


def _gallery(analysis: Analysis, catalog: Catalog, most: int) -> list[ShownPrompt]:
    """Up to `most` prompts, fewer where they would not fit."""
    show, models = partial(_embedded, catalog, _IMAGE_SIDE), _pictured(analysis)
    samples = min(_MOST_SAMPLES, MATRIX_MODELS // len(models))
    eighths = 6 - bool(analysis.findings) - bool(analysis.categories)
    drawn = _drawn(analysis, catalog, show, catalog.prompts.index, models, samples)
    entries = _fitting(islice(drawn, most), MOST_BYTES * eighths // 8)
    return sorted(entries, key=lambda entry: catalog.prompts.index.get_loc(entry.prompt.id))


def _category_samples(
    analysis: Analysis, catalog: Catalog, show: Show
) -> dict[tuple[str, str], list[ShownPrompt]]:
    """By column and category, a few prompts drawn at random. Each gets one before any gets two."""
    models, draws = _pictured(analysis)[:_CATEGORY_MODELS], {}
    for column, boards in analysis.categories.items():
        for name, ids in prompts_by(analysis.evidence, column).items():
            if name in boards:
                draws[column, name] = _drawn(analysis, catalog, show, ids, models, 1)
    found: dict[tuple[str, str], list[ShownPrompt]] = {}
    room = MOST_BYTES // 8
    for category in [*draws] * _CATEGORY_PROMPTS:
        for entry in islice(draws[category], 1):
            if (room := room - _size(entry)) < 0:
                return found
            found.setdefault(category, []).append(entry)
    return found


def _drawn(
    analysis: Analysis,
    catalog: Catalog,
    show: Show,
    prompts: Iterable[str],
    models: list[str],
    samples: int,
) -> Iterator[ShownPrompt]:
    """The prompts in a random order, with each model's first samples: its best would flatter it."""
    ids = sorted(prompts)
    random.Random(analysis.rules.seed).shuffle(ids)
    for prompt_id in ids:
        prompt, outputs = catalog.prompt(prompt_id), expected_on(analysis, catalog, prompt_id)
        keys = []
        for model in models:
            keys += [key for key in outputs if key[0] == model][:samples]
        if keys:
            kept = {key: outputs[key] for key in keys}
            shown = exhibits(analysis, prompt_id, kept, show, _MOST_CHARACTERS)
            inputs = shown_parts(prompt.media, show)
            yield ShownPrompt(prompt, inputs, shown, len(outputs) - len(keys))


def _fitting(entries: Iterable[ShownPrompt], room: int) -> list[ShownPrompt]:
    kept = []
    for entry in entries:
        if (room := room - _size(entry)) < 0:
            break
        kept.append(entry)
    return kept


def _illustrated(analysis: Analysis, catalog: Catalog, show: Show) -> list[ShownFinding]:
    """Every finding, with examples for as long as there is room."""
    found, room = [], MOST_BYTES // 8
    for finding in analysis.findings:
        shown = ShownFinding(finding, 0)
        if room > 0:
            pictured = shown_finding(analysis, finding, catalog, show)
            room -= sum(map(_size, pictured.examples))
            shown = pictured if room > 0 else shown
        found.append(shown)
    return found


def _within(found: ModelPage, room: int) -> ModelPage:
    """With as many examples of each kind as fit in `room` bytes."""
    lists = [found.wins, found.losses, *found.cases.values()]
    kept = max(map(len, lists))
    while sum(_size(entry) for entries in lists for entry in entries[:kept]) > room:
        kept -= 1
    cases = {each: entries[:kept] for each, entries in found.cases.items()}
    return replace(found, wins=found.wins[:kept], losses=found.losses[:kept], cases=cases)


def _size(entry: ShownPrompt) -> int:
    return sum(len(part if isinstance(part, str) else part.address) for part in entry.parts)


def _embedded(catalog: Catalog, longest: int, media: Media) -> ShownMedia:
    found = previews.locate(catalog, media.digest)
    try:
        return embedded(found, longest) if found else ShownMedia("lost")
    except InputError:  # Damaged, or a video without the extra that reads it.
        return ShownMedia("lost")
