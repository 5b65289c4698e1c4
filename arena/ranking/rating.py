"""Make a leaderboard from a set of battles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.ranking.battles import Battles
from arena.ranking.bootstrap import resample
from arena.ranking.controls import covariates, effects
from arena.ranking.cycles import find_cycle
from arena.ranking.design import Design, Ints, design_of
from arena.ranking.fit import Fit, fit_from
from arena.ranking.human import correct
from arena.ranking.results import FittedBattles, Leaderboard, Standing
from arena.ranking.round_robin import toward_round_robin
from arena.ranking.sandwich import sandwich
from arena.ranking.solve import PRIOR, solve
from arena.ranking.standings import Anchor, standings

_FEW_CLUSTERS = 10
_AS_PLAYED = "Ratings describe the battles as played."
_AS_PEOPLE = "Ratings estimate people's votes on the judged matches."


@dataclass(frozen=True, eq=False)
class RatingOptions:
    """See `arena.leaderboard`."""

    anchor: Anchor | None = None
    cluster: str | None = None
    control: Sequence[str] = ()
    bootstrap: int | None = None
    human: pd.DataFrame | None = None
    seed: int = 0


def rate(battles: Battles, options: RatingOptions) -> Leaderboard:
    if not len(battles):
        return Leaderboard((), 0, unrated=tuple(battles.names), notes=("There are no battles.",))
    options = replace(options, cluster=options.cluster or battles.usual_cluster)
    judged_cluster = cluster = clusters_of(battles, options.cluster)
    notes: list[str] = []
    controlled: list[str] = []
    target, correction = _AS_PLAYED, None
    if options.human is not None:
        corrected = correct(battles, options.human, cluster)
        design, solution, covariance = corrected.design, corrected.solution, corrected.covariance
        cluster = None if cluster is None else cluster[corrected.rows]
        target, correction = _AS_PEOPLE, corrected.correction
        notes += corrected.notes
    else:
        design = battles.design
        if options.control:
            controls, controlled, notes = covariates(battles, options.control)
            design = replace(design, controls=controls)
        if battles.evidence.scheduled and not controlled:
            design, cluster, target = _toward_round_robin(battles, cluster)
        solution = solve(design)
        covariance = sandwich(design, solution, cluster)
    if options.bootstrap:
        covariance = resample(
            design, cluster, covariance, rounds=options.bootstrap, seed=options.seed
        )

    fit = fit_from(solution, covariance)
    rows = standings(battles, fit, options.anchor)
    rated = {row.model for row in rows}
    unrated = tuple(name for name in battles.names if name not in rated)
    method = _method(options, fit, judged_cluster, target)
    notes += _structure_notes(rows, unrated, options.anchor) + _method_notes(method)
    if cycle := [battles.names[model] for model in find_cycle(battles.design, judged_cluster)]:
        notes.append(
            f"Preferences are far from transitive: {' beats '.join([*cycle, cycle[0]])}. "
            "One rating each cannot express that; look at these pairs head to head."
        )
    return Leaderboard(
        models=rows,
        battles=len(battles),
        notes=tuple(notes),
        unrated=unrated,
        method=method,
        effects=effects(fit, controlled),
        correction=correction,
        _basis=FittedBattles(tuple(battles.names), fit, battles.design.wins),
    )


def clusters_of(battles: Battles, column: str | None) -> Ints | None:
    """Each battle's cluster: its value in `column`, or else its prompt, or else one of its own."""
    cluster = battles.prompt
    if column is not None:
        codes, values = battles.labels(column)
        if not values:
            raise InputError(f"The column {column!r} is blank. Fill it in, or name another.")
        cluster = np.where(codes >= 0, codes, np.where(cluster >= 0, len(values) + cluster, -1))
    alone = cluster < 0
    if alone.all():
        return None
    return np.where(alone, cluster.max() + np.cumsum(alone), cluster) if alone.any() else cluster


def _toward_round_robin(battles: Battles, cluster: Ints | None) -> tuple[Design, Ints | None, str]:
    """What to fit where a schedule chose the battles, with its clusters and a description."""
    if battles.present is None or cluster is None:
        return battles.design, cluster, _AS_PLAYED
    rows = toward_round_robin(battles.prompt, battles.a, battles.b, battles.share, battles.present)
    design = design_of(rows.a, rows.b, rows.share, n_models=len(battles.names), weight=rows.weight)
    of_prompt = np.zeros(len(battles.prompts), dtype=np.int64)
    of_prompt[battles.prompt] = cluster
    return design, of_prompt[rows.prompt], rows.method or _AS_PLAYED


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
    }


def _structure_notes(
    rows: Sequence[Standing], unrated: Sequence[str], anchor: Anchor | None
) -> list[str]:
    notes = []
    if (groups := rows[-1].group) > 1:
        notes.append(
            f"The models form {groups} groups with no battle between them. Ratings and ranks "
            "hold inside a group, and say nothing across groups."
            + (f" Only the group of {anchor.model} is anchored." if anchor else "")
        )
    if unrated:
        notes.append(f"No battles, so no rating: {listed(unrated)}.")
    return notes


def _method_notes(method: dict[str, Any]) -> list[str]:
    notes = []
    if method["prior"]:
        notes.append(
            "Some models never lost, or never won, so these ratings rest on a weak prior: "
            f"{PRIOR}. Their true gaps may be far larger."
        )
    if method["clusters"] == 1:
        notes.append(
            f"Every battle has the same {method['cluster']}, so nothing shows how the order varies "
            "from one to the next. The intervals are wide for that reason."
        )
    elif method["clusters"] and method["clusters"] < _FEW_CLUSTERS:
        units = "prompts" if method["cluster"] == "prompt" else f"values of {method['cluster']}"
        notes.append(
            f"The intervals rest on only {method['clusters']} {units}, and are widened for that. "
            f"More {units} would help more than more battles."
        )
    return notes
