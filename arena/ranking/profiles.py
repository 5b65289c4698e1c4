"""The categories and criteria in which a model does better or worse than its rating predicts.

For each category or criterion, every model's rating there less its overall rating is a shift. The
shifts share prompts with the overall fit, so their covariance comes from each cluster's influence
on both fits. They are then explained by as few causes as the data demand, one at a time: a single
model that stands out, or a change of scale, as where a criterion separates all models more sharply.
A model's deviation is its shift with the other causes taken out. So one model's weakness does not
make its rivals look strong, and a sharper scale does not flatter the leader. Where another model
and a plausible scale would explain the shifts as well, as often among three, nobody is named.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from arena.core.evidence import Evidence
from arena.ranking.battles import BLANK, Battles
from arena.ranking.design import Floats, Ints
from arena.ranking.fit import POINTS
from arena.ranking.indexing import battles_of
from arena.ranking.intervals import t_quantile
from arena.ranking.results import rounded
from arena.ranking.round_robin import rows_to_fit
from arena.ranking.sandwich import Sandwich
from arena.ranking.solve import Solution, solve

CRITERION = "criterion"

# No two scales are quite the same: they are always allowed to differ by about this part.
_SCALE_SPREAD = 0.25
# A larger change is allowed for on less evidence than a finding needs, since it is not reported.
_SCALE_ERRORS = 2.0
# It must beat the best single model by this much in chi-squared, as the two can be the same thing.
_SCALE_HANDICAP = 1.0
# The factors by which gaps may plausibly grow, and the chi-squared by which a rival must lose.
_SCALES = np.geomspace(0.5, 2.5, 8)
_CLEARLY_WORSE = 4.0


@dataclass(frozen=True)
class Deviation:
    """The points by which a model does better in one category or criterion than predicted.

    `kind` is the categories' column, or "criterion". The intervals of all models, categories and
    criteria hold together at 95%. `shared` marks gaps that surely differ there, where the cause
    may be this model or another.
    """

    kind: str
    name: str
    points: float
    low: float
    high: float
    battles: int
    shared: bool = False

    @property
    def sure(self) -> bool:
        return self.low > 0 or self.high < 0


class _Part(NamedTuple):
    """A fit's `Sandwich` without its rows, with its clusters numbered as in the overall one."""

    solution: Solution
    bread: Floats
    covariance: Floats
    measured: Floats
    dof: Floats
    scores: Any
    played: Ints


def profiles(
    evidence: Evidence, by: Sequence[str] = (), cluster: str | None = None
) -> dict[str, tuple[Deviation, ...]]:
    """Each model's deviations, in the categories of the columns `by` and in the criteria."""
    if not (by or evidence.criteria):
        return {}
    battles = battles_of(evidence)
    found: dict[str, list[Deviation]] = {str(name): [] for name in battles.names}
    if len(battles):
        of_battle, of_prompt = battles.clusters(cluster or battles.usual_cluster)
        units = np.arange(len(battles)) if of_battle is None else of_battle
        count = max(units.max(), of_prompt.max(initial=0)) + 1
        whole = _fitted(battles, units, of_prompt, count)
        parts = [
            (kind, name, _fitted(part, part_units, part_prompts, count))
            for kind, name, part, part_units, part_prompts in _parts(battles, by, units, of_prompt)
        ]
        tests = sum(int(np.count_nonzero(part.played)) for *_, part in parts)
        for kind, name, part in parts:
            for model, points, half, shared in _deviations(whole, part, tests):
                size, low, high = (rounded(POINTS * (points + s * half)) for s in (0, -1, 1))
                deviation = Deviation(kind, name, size, low, high, int(part.played[model]), shared)
                found[battles.names[model]].append(deviation)
    return {model: tuple(deviations) for model, deviations in found.items()}


def _parts(
    battles: Battles, by: Sequence[str], units: Ints, of_prompt: Ints
) -> Iterator[tuple[str, str, Battles, Ints, Ints]]:
    """The kind, name and battles of each part, with the cluster of each battle and prompt."""
    for column in by:
        members = {name: own for name, own, _ in battles.groups(column)}
        for name, part in battles.split(column):
            if name != BLANK and len(part) < len(battles):
                own = of_prompt[battles.prompts.get_indexer(part.prompts)]
                yield column, name, part, units[members[name]], own
    for name, evidence in battles.evidence.criteria.items():
        if evidence.settings.get("fingerprint", 0) == battles.evidence.settings.get("fingerprint"):
            continue  # The overall verdict itself.
        part = battles_of(evidence)
        place = battles.prompts.get_indexer(part.prompts)
        if len(part) and part.names.equals(battles.names) and (place >= 0).all():
            yield CRITERION, name, part, of_prompt[place][part.prompt], of_prompt[place]


def _fitted(battles: Battles, units: Ints, of_prompt: Ints, size: int) -> _Part:
    rows = rows_to_fit(battles, units, of_prompt)
    sandwich = Sandwich(rows.design, solve(rows.design), rows.cluster)
    scores = sparse.csr_array(sandwich.scores)
    scores.resize((size, len(battles.names)))
    matrices = sandwich.bread, sandwich.covariance, sandwich.measured
    return _Part(sandwich.solution, *matrices, sandwich.dof, scores, battles.played)


def _deviations(whole: _Part, part: _Part, tests: int) -> Iterator[tuple[int, float, float, bool]]:
    """Each model that the part compares with another: its deviation, half-width and `shared`."""
    shared = part.bread @ (part.scores.T @ whole.scores).toarray() @ whole.bread
    covariance = part.covariance + whole.measured - shared - shared.T
    groups = part.solution.group * len(part.played) + whole.solution.group
    for group in np.unique(groups):
        if len(members := np.flatnonzero(groups == group)) > 1:
            rating = whole.solution.strengths[members]
            reach = t_quantile(part.dof[members], tests)
            shift = part.solution.strengths[members] - rating
            own = covariance[np.ix_(members, members)]
            points, errors, suspects = _explain(shift, own, rating, reach)
            yield from zip(members.tolist(), points, reach * errors, suspects, strict=True)


def _explain(
    shift: Floats, covariance: Floats, rating: Floats, reach: Floats
) -> tuple[Floats, Floats, list[bool]]:
    """Each model's deviation, its standard error and `shared`, by forward selection of causes."""
    n = len(shift)
    causes = np.column_stack([np.eye(n), rating - rating.mean()])
    centre = np.eye(n) - 1 / n  # Ratings have no common level.
    covariance = covariance + np.outer(rating, rating) * _SCALE_SPREAD**2
    precision = centre @ np.linalg.inv(centre @ covariance @ centre + 1 / n) @ centre
    gram, pull = causes.T @ precision @ causes, causes.T @ precision @ shift

    def given(chosen: list[int], pull: Floats = pull) -> tuple[Floats, Floats]:
        """The size of each cause and its standard error, with the `chosen` ones allowed for."""
        through = gram[:, chosen] @ np.linalg.pinv(gram[np.ix_(chosen, chosen)])
        left = np.diag(gram) - np.sum(through * gram[:, chosen], axis=1)
        left = np.where(left > 1e-9 * np.diag(gram), left, np.nan)
        return (pull - through @ pull[chosen]) / left, left**-0.5

    def misfits(others: list[int]) -> Floats:
        """With each model as one more cause: the chi-squared that is left, at the best scale."""
        found = []
        for change in _SCALES - 1:
            left = shift - change * causes[:, n]
            pulled = causes.T @ precision @ left
            explained = (
                pulled[others] @ np.linalg.pinv(gram[np.ix_(others, others)]) @ pulled[others]
            )
            gains = np.nan_to_num(np.square(np.divide(*given(others, pulled))))[:n]
            found.append(left @ precision @ left - explained - gains)
        return np.asarray(np.min(found, axis=0))

    chosen: list[int] = []
    while len(chosen) < n - 2:  # Two models must remain to measure the others against.
        evidence = np.nan_to_num(np.square(np.divide(*given(chosen))))
        evidence[evidence < np.append(reach, _SCALE_ERRORS) ** 2] = 0.0
        evidence[n] -= _SCALE_HANDICAP
        if evidence.max() <= 0:
            break
        chosen.append(int(evidence.argmax()))
    points, errors = given(chosen)
    if n > 2:
        # What is still unexplained could belong to any of the rest, so it is no one's finding.
        errors[:n] = np.maximum(errors[:n], np.abs(points[:n]) / reach)
    suspects = np.zeros(n, dtype=bool)
    for cause in chosen:
        alone = given([other for other in chosen if other != cause])
        points[cause], errors[cause] = alone[0][cause], alone[1][cause]
        if cause < n:
            fits = misfits([other for other in chosen if other not in (cause, n)])
            if (rivals := fits < fits[cause] + _CLEARLY_WORSE).sum() > 1:
                suspects |= rivals
                errors[cause] = max(errors[cause], abs(points[cause]) / reach[cause])
    return np.nan_to_num(points[:n]), np.nan_to_num(errors[:n], nan=np.inf), suspects.tolist()
