"""Compare two rankings."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from arena.agreement.estimates import Estimate, kendall, spearman
from arena.agreement.matches import Opinions, SharedMatches, shared_matches
from arena.agreement.results import SURE, Comparison, Dispute, Interval, Placing
from arena.agreement.sources import RatedSource
from arena.core.errors import listed
from arena.ranking.battles import BLANK
from arena.ranking.naming import Aliases, match_models, suggest
from arena.ranking.results import Standing, rounded

_FEW_MODELS = 10
_MOST_DISPUTES = 100


@dataclass(frozen=True)
class AgreementOptions:
    """See `arena.compare`."""

    by: str | None = None
    cluster: str | None = None
    aliases: Aliases = ()


def compare_sources(a: RatedSource, b: RatedSource, options: AgreementOptions) -> list[Comparison]:
    """One comparison, or where battles leave the models in unlinked sets, one for each set."""
    partners = match_models(a.standings, b.standings, options.aliases)
    only_a = tuple(name for name in a.standings if name not in partners)
    taken = set(partners.values())
    only_b = tuple(name for name in b.standings if name not in taken)
    usual = (side.battles.usual_cluster for side in (a, b) if side.battles is not None)
    options = replace(options, cluster=options.cluster or next(filter(None, usual), None))
    for column in filter(None, (options.by, options.cluster)):
        a, b = a.labelled_like(b, column), b.labelled_like(a, column)
    sets = _linked_sets(a, b, partners)
    found = []
    for number, shared in enumerate(sets, 1):
        whole = _measure(a, b, shared, options)
        notes = [*_model_notes(whole), *_match_notes(a, b, whole)]
        if apart := [name for name in partners if name not in shared]:
            notes.append(f"No battles link these models with the rest: {listed(apart)}.")
        categories: dict[str, Comparison] = {}
        if options.by is not None:
            categories, more = _categories(a, b, shared, options, options.by)
            notes += more
        found.append(
            replace(
                whole,
                group=number if len(sets) > 1 else None,
                unmatched=only_a + only_b,
                only_a=only_a,
                only_b=only_b,
                suggestions=suggest(only_a, only_b),
                categories=categories,
                notes=tuple(notes),
            )
        )
    return found


def _linked_sets(a: RatedSource, b: RatedSource, partners: dict[str, str]) -> list[dict[str, str]]:
    """Ratings compare only inside a group. The largest set comes first, and there is always one."""
    sets: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
    for x, y in partners.items():
        if x in a.standings and y in b.standings:
            sets[a.standings[x].group, b.standings[y].group][x] = y
    largest = sorted(sets.values(), key=len, reverse=True) or [{}]
    return [shared for shared in largest if len(shared) > 1] or largest[:1]


def _measure(
    a: RatedSource, b: RatedSource, shared: dict[str, str], options: AgreementOptions
) -> Comparison:
    rows = [(a.standings[x], b.standings[y]) for x, y in shared.items()]
    ratings = pd.DataFrame([(x.rating, y.rating) for x, y in rows], columns=["a", "b"], dtype=float)
    ranks = ratings.rank(ascending=False).to_numpy().tolist()
    placings = [
        Placing(x.model, y.model, x.rating, y.rating, _bounds(x), _bounds(y), rank_a, rank_b)
        for (x, y), (rank_a, rank_b) in zip(rows, ranks, strict=True)
    ]
    placings.sort(key=lambda placing: (-abs(placing.rank_a - placing.rank_b), placing.rank_a))
    found = _fields("spearman", spearman(ratings["a"], ratings["b"]))
    found |= _fields("kendall", kendall(ratings["a"], ratings["b"]))
    if a.opinions and b.opinions:
        paired = shared_matches(a.opinions, b.opinions, options.aliases)
        inside = a.opinions.battles.names.isin(shared)
        paired = paired.take(inside[paired.a] & inside[paired.b])
        column = options.cluster
        units = a.opinions.battles.clusters(column)[1] if column and a.has(column) else None
        if accuracy := paired.accuracy(units):
            found |= _fields("pair_accuracy", accuracy)
            found |= {"pairs": accuracy.n, "reference_ties": len(paired.a) - accuracy.n}
            found |= _disagreements(paired.take(paired.reference != 0), a.opinions, b.opinions)
    return Comparison(a.name, b.name, len(rows), models=tuple(placings), **found)


def _disagreements(paired: SharedMatches, a: Opinions, b: Opinions) -> dict[str, Any]:
    ours, reference = paired.ours, paired.reference
    opposed = np.sign(ours) == -np.sign(reference)
    found: dict[str, Any] = {"ties": int(np.count_nonzero(ours == 0))}
    sureness = np.abs(ours)
    if not a.scored:
        # All sure matches count as equally sure, so the reference's lead orders them.
        enough = 2 * SURE - 1 - 1e-9
        sureness, sure = np.minimum(sureness, enough), sureness >= enough
        found |= {"sure": int(sure.sum()), "sure_disputed": int((sure & opposed).sum())}
    rows = np.flatnonzero(opposed)
    rows = rows[np.lexsort((-np.abs(reference[rows]), -sureness[rows]))][:_MOST_DISPUTES]
    return found | {"disputes": tuple(_dispute(paired, row, a, b) for row in rows.tolist())}


def _dispute(paired: SharedMatches, row: int, a: Opinions, b: Opinions) -> Dispute:
    opinions, samples = paired.opinions[row], paired.samples[row]
    preferred, other = paired.a[row], paired.b[row]
    if opinions[0, 0] < opinions[0, 1]:  # The output that A prefers comes first.
        opinions, samples = opinions[:, ::-1], samples[::-1]
        preferred, other = other, preferred
    share_a, scores_a = _share_or_scores(a, opinions[0].tolist())
    share_b, scores_b = _share_or_scores(b, opinions[1].tolist())
    return Dispute(
        prompt=a.battles.prompts[paired.prompt[row]],
        preferred=a.battles.names[preferred],
        other=a.battles.names[other],
        share_a=share_a,
        scores_a=scores_a,
        share_b=share_b,
        scores_b=scores_b,
        preferred_sample=samples[0],
        other_sample=samples[1],
    )


def _categories(
    a: RatedSource, b: RatedSource, shared: dict[str, str], options: AgreementOptions, column: str
) -> tuple[dict[str, Comparison], list[str]]:
    left, right = (side.split(column) if side.has(column) else None for side in (a, b))
    if left is None and right is None:
        return {}, []
    notes = [
        f"{side.name} cannot be split by {column}, so its overall ranking stands in each."
        for side, parts in ((a, left), (b, right))
        if parts is None
    ]
    left = dict.fromkeys(right or (), a) if left is None else left
    right = dict.fromkeys(left, b) if right is None else right
    found = {}
    for value in left:
        if value in right:
            x, y = left[value], right[value]
            found[value] = _measure(x, y, _linked_sets(x, y, shared)[0], options)
    if lone := sorted((left.keys() ^ right.keys()) - {BLANK}):
        notes.append(f"Only one side has battles with this {column}: {listed(lone)}.")
    return found, notes


def _model_notes(found: Comparison) -> list[str]:
    if found.n < 2:
        return ["They share fewer than two models, so there is no order to compare."]
    if found.spearman is None:
        return ["One side rates all the shared models the same, so it has no order to compare."]
    if found.n < _FEW_MODELS:
        return [
            f"The correlations rest on only {found.n} models, and other models could give quite "
            "different ones. Quote them with their intervals."
        ]
    return []


def _match_notes(a: RatedSource, b: RatedSource, found: Comparison) -> list[str]:
    if not (a.opinions and b.opinions) or found.n < 2:
        return []
    if found.pairs:
        return [
            f"{y.name} names no samples, so the pair accuracy takes {x.name}'s mean over them."
            for x, y in ((a, b), (b, a))
            if x.battles and x.battles.sampled and y.battles and len(y.battles.samples) == 1
        ]
    ids = [listed(list(each.battles.prompts), 3) for each in (a.opinions, b.opinions)]
    return [
        f"No pair accuracy: {b.name} decides none of the matches in {a.name}. "
        f"Check that they use the same prompt ids ({ids[0]}; against {ids[1]}), "
        "and name any samples alike."
    ]


def _fields(name: str, estimate: Estimate | None) -> dict[str, Any]:
    if estimate is None:
        return {}
    value, low, high = (round(number, 12) + 0.0 for number in estimate[:3])
    return {name: value, f"{name}_interval": (low, high)}


def _bounds(row: Standing) -> Interval | None:
    return None if row.low is None or row.high is None else (row.low, row.high)


def _share_or_scores(side: Opinions, both: list[float]) -> tuple[float | None, Interval | None]:
    return (None, (both[0], both[1])) if side.scored else (rounded(max(both)), None)
