"""Make a leaderboard from a set of battles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arena.ranking import caveats
from arena.ranking.battles import Battles
from arena.ranking.bootstrap import resample
from arena.ranking.controls import covariates, effects
from arena.ranking.cycles import find_cycle
from arena.ranking.design import Floats, Ints
from arena.ranking.fit import AFTER_TOP, QUIRK, Fit, fit_from
from arena.ranking.human import correct
from arena.ranking.missing import Missing, overturned
from arena.ranking.raters import RatedVotes, allow_for_raters
from arena.ranking.remembered import remembered
from arena.ranking.results import FittedBattles, Leaderboard
from arena.ranking.round_robin import AS_PLAYED, FitRows, rows_to_fit
from arena.ranking.sandwich import Sandwich
from arena.ranking.solve import PRIOR, solve
from arena.ranking.standings import Anchor, standings

_AS_PEOPLE = "Ratings estimate people's votes on the judged matches."


@dataclass(frozen=True, eq=False)
class RatingOptions:
    """See `arena.leaderboard`."""

    anchor: Anchor | None = None
    cluster: str | None = None
    control: Sequence[str] = ()
    bootstrap: int | None = None
    human: Battles | None = None
    missing: str = "ignore"
    seed: int = 0


def rate(battles: Battles, options: RatingOptions) -> Leaderboard:
    missing = Missing(battles)
    empty = () if missing.coverage is None else tuple(battles.names[missing.coverage.empty])
    if not len(battles):
        return caveats.without_battles(tuple(battles.names), empty)
    options = replace(options, cluster=options.cluster or battles.usual_cluster)
    cluster, of_prompt = battles.clusters(options.cluster)
    notes: list[str] = []
    controlled: list[str] = []
    if options.control:
        controls, controlled, notes = covariates(battles, options.control)
    corrected = None if options.human is None else correct(battles, options.human, cluster)

    def judges_fit(options: RatingOptions) -> tuple[Fit, str]:
        def make() -> tuple[Fit, str]:
            rows = rows_to_fit(battles, cluster, of_prompt)
            return _fit(rows, options), rows.meaning

        return remembered(battles, [cluster, of_prompt, options.bootstrap, options.seed], make)

    votes = None
    if corrected is not None:
        rows = FitRows(corrected.design, corrected.cluster, _AS_PEOPLE)
        fit, meaning = _fit(rows, options, corrected.sandwich, corrected.guard), rows.meaning
        notes += corrected.notes
        votes = corrected.votes
    elif controlled or battles.rater is not None:
        if controlled:
            rows = FitRows(replace(battles.design, controls=controls), cluster, AS_PLAYED)
        else:
            rows = rows_to_fit(battles, cluster, of_prompt)
        fit, meaning = _fit(rows, options), rows.meaning
        votes = None if battles.rater is None else RatedVotes(rows.design, cluster, battles.rater)
    else:
        fit, meaning = judges_fit(options)
    if votes is not None:
        fit = allow_for_raters(fit, votes)

    # The judge's own fit, which the bound and the search for cycles start from.
    adjusted = corrected is not None or bool(controlled)
    plain = judges_fit(RatingOptions())[0] if adjusted else fit
    bound = None
    if missing:

        def with_losses(*, worst: bool) -> Fit:
            def make() -> tuple[Fit, str]:
                return _fit(missing.as_losses(of_prompt, plain, worst=worst), options), ""

            inputs = [*missing.inputs, of_prompt, plain.strengths, options.bootstrap, options.seed]
            lost, _ = remembered(battles, [worst, *inputs], make)
            if not adjusted:
                return lost
            # Neither a control nor a vote exists for what is missing, so the shift carries over.
            return replace(fit, strengths=fit.strengths + lost.strengths - plain.strengths)

        bound = with_losses(worst=True)
        if options.missing == "lose":
            fit = with_losses(worst=False) if np.isnan(missing.share).any() else bound

    if battles.evidence.settings.get("top"):
        fit, bound = _after_top(fit), bound and _after_top(bound)
    if corrected is None and caveats.is_coarse(battles.evidence.findings):
        fit, bound = _with_quirks(fit), bound and _with_quirks(bound)
    turned = overturned(fit, bound) if bound else None

    table = standings(battles, fit, options.anchor, missing, turned)
    method = _method(options, fit, cluster, meaning)
    method["raters"] = None if votes is None else votes.raters
    cycle = find_cycle(battles.design, plain.strengths, cluster)
    fitted = FittedBattles(tuple(battles.names), fit, _wins(battles), bound, turned)
    board = Leaderboard(
        models=table,
        battles=len(battles),
        unrated=tuple(battles.names[battles.played == 0]),
        empty=empty,
        method=method,
        effects=effects(fit, controlled),
        correction=None if corrected is None else corrected.correction,
        notes=tuple(notes),
        _basis=fitted,
    )
    return caveats.with_caveats(board, battles, turned, cycle)


def _fit(
    rows: FitRows,
    options: RatingOptions,
    sandwich: Sandwich | None = None,
    guard: Sandwich | None = None,
) -> Fit:
    """`guard` is the sandwich to take the guard and the degrees of freedom from, if another."""
    sandwich = sandwich or Sandwich(rows.design, solve(rows.design), rows.cluster)
    if guard is None and not options.bootstrap:
        return fit_from(sandwich.solution, sandwich.covariance, sandwich.dof)
    guard = guard or sandwich
    measured = sandwich.measured
    if options.bootstrap:
        measured = resample(
            rows.design, rows.cluster, guard.dof, rounds=options.bootstrap, seed=options.seed
        )
    return fit_from(sandwich.solution, measured + guard.guard, guard.dof)


def _after_top(fit: Fit) -> Fit:
    return replace(fit, covariance=fit.covariance * AFTER_TOP**2)


def _with_quirks(fit: Fit) -> Fit:
    linked = fit.group[:, None] == fit.group
    centring = np.eye(len(linked)) - linked / linked.sum(axis=0)
    return replace(fit, covariance=fit.covariance + QUIRK**2 * centring)


def _wins(battles: Battles) -> Floats:
    """Each pair's battles, split by the weighted share of each side."""
    design = battles.design
    if battles.weight is None and not battles.sampled and battles.repeats == 1:
        return design.wins
    met = design.by_pair(np.ones(len(battles)))
    return np.asarray((met + met.T) * design.wins / np.maximum(design.met, 1e-300))


def _method(options: RatingOptions, fit: Fit, cluster: Ints | None, target: str) -> dict[str, Any]:
    return {
        "fit": "Bradley-Terry",
        "target": target,
        "prior": PRIOR if fit.prior else None,
        "intervals": "bootstrap" if options.bootstrap else "sandwich",
        "cluster": None if cluster is None else options.cluster or "prompt",
        "clusters": None if cluster is None else int(np.count_nonzero(np.bincount(cluster))),
        "bootstrap": options.bootstrap,
        "seed": options.seed,
        "anchor": options.anchor.model if options.anchor else None,
        "missing": options.missing,
    }
