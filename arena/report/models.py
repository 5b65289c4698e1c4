"""A page for each model: where it is stronger or weaker than its rating, with examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from arena.core.findings import Finding
from arena.ranking.profiles import Deviation
from arena.report.analysis import Absent, Analysis
from arena.report.board import MODEL, table_of
from arena.report.exhibits import Exhibit, Show, ShownPrompt, shortened, shown_parts
from arena.report.topics import battles_on
from arena.storage.browse import load_calls, orders_of
from arena.storage.contents import Catalog

_EXAMPLES = 3
_LONGEST_TEXT = 1500
_SHORTEST_RATIONALE = 20  # A shorter reply only names the winner.


@dataclass(frozen=True)
class ModelPage:
    """`cells` is the model's row of the board. `absent` has the outputs that it lacks, by state.

    cases: the battles that show each deviation which is more than chance.
    """

    model: str
    cells: Mapping[str, str]
    findings: Sequence[Finding]
    deviations: Sequence[Deviation]
    absent: Mapping[str, Sequence[Absent]]
    wins: Sequence[ShownPrompt] = ()
    losses: Sequence[ShownPrompt] = ()
    cases: Mapping[Deviation, Sequence[ShownPrompt]] = field(default_factory=dict)


def model_page(
    analysis: Analysis,
    model: str,
    catalog: Catalog | None = None,
    show: Show | None = None,
) -> ModelPage:
    """The last two arguments, which only a database gives, add the surest wins and losses."""
    table = table_of(analysis.board)
    rows = [*(row.cells for row in table.rows), *table.unrated]
    cells = next(cells for cells in rows if cells[MODEL] == model)
    findings = [finding for finding in analysis.findings if finding.model == model]
    deviations = sorted(analysis.deviations.get(model, ()), key=lambda each: -each.points)
    absent: dict[str, list[Absent]] = {}
    for output in analysis.absent("model", model):
        absent.setdefault(output.state, []).append(output)
    page = ModelPage(model, cells, findings, deviations, absent)
    if catalog is None or show is None:
        return page
    assert analysis.evidence.battles is not None
    own = _battles_of(analysis, analysis.evidence.battles, model)
    wins = _shown(analysis, _surest(own[own["share"] > 0.5], 1), catalog, show)
    losses = _shown(analysis, _surest(own[own["share"] < 0.5], -1), catalog, show)
    return replace(page, wins=wins, losses=losses)


def with_cases(analysis: Analysis, page: ModelPage, catalog: Catalog, show: Show) -> ModelPage:
    """For the report, which cannot link to lists of battles."""
    cases = {}
    for each in page.deviations:
        if each.sure or each.shared:
            battles = battles_on(analysis.evidence, each.kind, each.name)
            surest = _surest(_battles_of(analysis, battles, page.model), np.sign(each.points) or -1)
            shown = _shown(analysis, surest, catalog, show)
            cases[each] = [replace(entry, replies=()) for entry in shown]  # Not the criterion's.
    return replace(page, cases=cases)


def _battles_of(analysis: Analysis, battles: pd.DataFrame, model: str) -> pd.DataFrame:
    """The model's battles with it as `a`, and the rating of each `rival` on the board."""
    turned = battles[battles["b"] == model].rename(
        columns={"a": "b", "b": "a", "sample_a": "sample_b", "sample_b": "sample_a"}
    )
    turned = turned.assign(share=1 - turned["share"], margin=-turned["margin"])
    own = pd.concat([battles[battles["a"] == model], turned], ignore_index=True)
    ratings = {standing.model: standing.rating for standing in analysis.board.models}
    return own.assign(rival=own["b"].astype(str).map(ratings)).dropna(subset="rival")


def _surest(own: pd.DataFrame, way: int) -> pd.DataFrame:
    """The best (`way` 1) or the worst (-1), one to a prompt.

    Among equally sure ones, a win over a stronger rival or a loss to a weaker one says more.
    """
    keys = [-way * own[name].fillna(0) for name in ("rival", "margin", "share")]
    return own.iloc[np.lexsort(keys)].drop_duplicates("prompt").head(_EXAMPLES)


def _shown(
    analysis: Analysis, battles: pd.DataFrame, catalog: Catalog, show: Show
) -> list[ShownPrompt]:
    assert analysis.db is not None
    catalog.fetch(battles["prompt"])
    rows = (catalog.rows(battles, side, f"sample_{side}") for side in "ab")
    matches = [
        (catalog.prompt(prompt), catalog.output(a), catalog.output(b), share)
        for prompt, a, b, share in zip(battles["prompt"], *rows, battles["share"], strict=True)
        if min(a, b) >= 0  # A new run may have changed the judge's keys since.
    ]
    orders = [orders_of(analysis.ranking, *match[:3]) for match in matches]
    calls = load_calls(analysis.db, analysis.ranking, [order for both in orders for order in both])
    found = []
    for (prompt, a, b, share), both in zip(matches, orders, strict=True):
        sides = []
        for each, won in ((a, share), (b, 1 - share)):
            parts = shown_parts(each.parts, show, _LONGEST_TEXT)
            marks = analysis.marks.get((prompt.id, each.model, each.sample), ())
            sides.append(Exhibit(each.model, each.sample, parts, won, 1, marks=marks))
        replies = []
        for first, order in zip((a, b), both, strict=True):
            votes = calls.get(order)
            if votes and len(votes[0].reply) >= _SHORTEST_RATIONALE:
                replies.append((first.model, shortened(votes[0].reply, _LONGEST_TEXT)))
        found.append(ShownPrompt(prompt, shown_parts(prompt.media, show), sides, replies=replies))
    return found
