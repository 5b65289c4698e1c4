"""The pages that only read: boards, findings, models, battles and prompts."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from starlette.exceptions import HTTPException
from starlette.responses import Response

from arena.core.output_table import Mask
from arena.report.exhibits import ShownMedia, exhibits, expected_on, shown_parts
from arena.report.findings import prompts_of, shown_finding
from arena.report.models import model_page
from arena.report.references import Reference
from arena.report.topics import prompts_by
from arena.storage.browse import load_calls, orders_of
from arena.storage.contents import StoredOutput, StoredPrompt
from arena.viewer.history import history
from arena.viewer.match_list import MatchRow
from arena.viewer.visit import Visit

_CARDS = 24
_BOARDS = 12
_EDITIONS = 50
_STRIP = 4


@dataclass(frozen=True)
class MatchCard:
    """A match with what it takes to show it. `opinions` has each reference's figure per side."""

    match: MatchRow
    prompt: StoredPrompt
    inputs: list[str | ShownMedia]
    a: list[str | ShownMedia]
    b: list[str | ShownMedia]
    opinions: list[tuple[Reference, float, float]]


def leaderboard(visit: Visit) -> Response:
    return visit.answer("leaderboard")


def agreement(visit: Visit) -> Response:
    return visit.answer("agreement")


def method(visit: Visit) -> Response:
    return visit.answer("method")


def boards(visit: Visit) -> Response:
    editions = history(visit.snapshot.boards[visit.snapshot.latest.board])
    page = visit.page(len(editions), _EDITIONS)
    return visit.answer("history", editions=editions[page.span], page=page)


def findings(visit: Visit) -> Response:
    """Every finding with a few of its prompts, or those of one kind and model with all."""
    analysis, catalog = visit.snapshot.analysis, visit.snapshot.catalog
    if kind := visit.given("kind"):
        asked = kind, visit.given("model") or None
        chosen = [each for each in analysis.findings if (each.kind, each.model) == asked]
        page = visit.page(
            max((len(prompts_of(each, catalog)) for each in chosen), default=0), _CARDS
        )
        found = [
            shown_finding(analysis, each, catalog, visit.in_full, page.span) for each in chosen
        ]
    else:
        page = visit.page(len(analysis.findings), _BOARDS)
        chosen = analysis.findings[page.span]
        found = [shown_finding(analysis, each, catalog, visit.in_full) for each in chosen]
    return visit.answer("findings_page", found=found, page=page)


def categories(visit: Visit) -> Response:
    every = visit.snapshot.analysis.categories
    column = visit.given("by") or next(iter(every), "")
    if column and column not in every:
        raise HTTPException(404, f"There are no boards by {column!r}. Start the viewer with --by.")
    parts = list(every.get(column, {}).items())
    page = visit.page(len(parts), _BOARDS)
    return visit.answer("categories", column=column, boards=parts[page.span], page=page)


def model(visit: Visit) -> Response:
    snapshot, name = visit.snapshot, visit.given("name")
    analysis, board = snapshot.analysis, snapshot.analysis.board
    if name not in (*(standing.model for standing in board.models), *board.unrated):
        raise HTTPException(404, f"No model on the leaderboard is called {name!r}.")
    found = model_page(analysis, name, snapshot.catalog, visit.in_full)
    wrong = [
        shown_finding(analysis, each, snapshot.catalog, visit.in_full) for each in found.findings
    ]
    return visit.answer("model", found=found, found_wrong=wrong)


def battles(visit: Visit) -> Response:
    snapshot, name = visit.snapshot, visit.given("filter") or "all"
    wanted, filters = _wanted(visit), snapshot.filters
    if visit.given("a"):
        filters = filters | snapshot.matches.by_result(visit.given("a"))
    elif name in ("best", "worst"):
        name = "all"
    if name not in filters:
        known = ", ".join(filters)
        raise HTTPException(404, f"There is no filter {name!r}. The filters are: {known}.")
    if wanted is None:
        searching = visit.answer("searching")
        searching.headers["Refresh"] = "1"
        return searching
    found = {key: each.rows[wanted[each.rows]] for key, each in filters.items()}
    if name == "all" and visit.given("in") == "rationales" and visit.given("q").strip():
        found[name] = np.flatnonzero(wanted)  # With the failed matches whose replies were found.
    page = visit.page(len(found[name]), _CARDS)
    snapshot.catalog.fetch(
        snapshot.catalog.prompts.index[snapshot.matches.prompt[found[name][page.span]]]
    )
    return visit.answer(
        "battles",
        chosen=name,
        filters=filters,
        counts={key: len(rows) for key, rows in found.items()},
        cards=[_card(visit, row, small=True) for row in found[name][page.span]],
        page=page,
    )


def battle(visit: Visit) -> Response:
    """A sample that the address leaves out is any one of that model's."""
    snapshot = visit.snapshot
    prompt, a, b = (visit.given(name) for name in ("prompt", "a", "b"))
    outputs = snapshot.catalog.outputs(prompt)
    samples_a, samples_b = (
        [sample for name, sample in outputs if name == model and asked in ("", sample)]
        for model, asked in ((a, visit.given("sample_a")), (b, visit.given("sample_b")))
    )
    named = pd.DataFrame(product(samples_a, samples_b), columns=["sample_a", "sample_b"])
    rows = np.flatnonzero(snapshot.matches.among(named.assign(prompt=prompt, a=a, b=b)))
    if not len(rows):
        raise HTTPException(404, f"{a!r} and {b!r} have no battle on the prompt {prompt!r}.")
    card = _card(visit, rows[0], small=False)
    orders = orders_of(snapshot.ranking, card.prompt, card.match.a, card.match.b)
    calls = load_calls(snapshot.db, snapshot.ranking, orders)
    return visit.answer(
        "battle",
        card=card,
        calls=[calls.get(order, []) for order in orders],
        criteria=visit.overall.shares_by_criterion(card.match.a, card.match.b),
    )


def prompts(visit: Visit) -> Response:
    catalog = visit.snapshot.catalog
    found = catalog.prompts.index[visit.snapshot.prompts_with(visit.given("q"))]
    page = visit.page(len(found), _CARDS)
    catalog.fetch(found[page.span])
    cards = []
    for prompt_id in found[page.span]:
        prompt, outputs = catalog.prompt(prompt_id), list(catalog.outputs(prompt_id).values())
        inputs = shown_parts(prompt.media, visit.thumbnail)
        of_each_model = list({output.model: output for output in outputs}.values())
        firsts = [shown for output in of_each_model[:_STRIP] for shown in _glimpse(visit, output)]
        cards.append((prompt, inputs, len(outputs), firsts))
    return visit.answer("prompts", cards=cards, page=page)


def prompt(visit: Visit) -> Response:
    catalog, prompt_id = visit.snapshot.catalog, visit.given("id")
    ids = catalog.prompts.index
    if prompt_id not in ids:
        raise HTTPException(404, f"No prompt has the id {prompt_id!r}.")
    found, place = catalog.prompt(prompt_id), ids.get_loc(prompt_id)
    expected = expected_on(visit.snapshot.analysis, catalog, prompt_id)
    return visit.answer(
        "prompt",
        prompt=found,
        inputs=shown_parts(found.media, visit.in_full),
        exhibits=exhibits(visit.snapshot.analysis, prompt_id, expected, visit.in_full),
        before=ids[place - 1] if place else None,
        after=ids[place + 1] if place + 1 < len(ids) else None,
    )


def _wanted(visit: Visit) -> Mask | None:
    """Which matches the models, the prompt and the search leave. None while the search runs."""
    snapshot, matches = visit.snapshot, visit.snapshot.matches
    wanted = np.ones(len(matches.share), dtype=bool)
    for model in filter(None, (visit.given("a"), visit.given("b"))):
        if model not in snapshot.catalog.models:
            raise HTTPException(404, f"No model is called {model!r}.")
        wanted &= matches.involving(model)
    if prompt_id := visit.given("prompt"):
        wanted &= (snapshot.catalog.prompts.index == prompt_id)[matches.prompt]
    if category := visit.given("category"):
        if (column := visit.given("by")) not in snapshot.analysis.columns:
            raise HTTPException(404, f"There are no categories by {column!r}.")
        ids = prompts_by(snapshot.analysis.evidence, column).get(category, [])
        wanted &= snapshot.catalog.prompts.index.isin(ids)[matches.prompt]
    if words := visit.given("q").strip():
        if visit.given("in") == "rationales":
            saying = snapshot.matches_saying(words)
            return None if saying is None else wanted & saying
        wanted &= snapshot.prompts_with(words)[matches.prompt]
    return wanted


def _card(visit: Visit, row: int, *, small: bool) -> MatchCard:
    """The model that the address names first goes on the left."""
    snapshot = visit.snapshot
    match = snapshot.matches[row]
    turned = match.b.model == visit.given("a") or match.a.model == visit.given("b")
    match = match.mirrored() if turned else match
    opinions = []
    for each in snapshot.opinions:
        left, right = (each.b[row], each.a[row]) if turned else (each.a[row], each.b[row])
        if not np.isnan(left + right):
            opinions.append((each.reference, left, right))
    prompt, sides = snapshot.catalog.prompt(match.a.prompt_id), (match.a, match.b)
    a, b = (_glimpse(visit, s) if small else shown_parts(s.parts, visit.in_full) for s in sides)
    inputs = shown_parts(prompt.media, visit.thumbnail if small else visit.in_full)
    return MatchCard(match, prompt, inputs, a, b, opinions)


def _glimpse(visit: Visit, output: StoredOutput) -> list[str | ShownMedia]:
    """Of an output with several parts, a picture says more in a list than its text."""
    return shown_parts((output.media or output.parts)[:1], visit.thumbnail)
