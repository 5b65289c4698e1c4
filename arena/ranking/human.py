"""Ratings that people would give, from a judge's battles and their votes on a random few.

Prediction-powered inference with power tuning (PPI++). The judge's margins, calibrated on the
votes, predict a vote on every match. On the voted matches the prediction's error is known, and is
added back, scaled up by the sampling rate. So the judge's bias cancels whatever it is, and a judge
that predicts well narrows the intervals.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from arena.core.errors import InputError, listed
from arena.ranking.battles import Battles
from arena.ranking.design import Design, Floats, Ints, sigmoid
from arena.ranking.naming import match_models, match_prompts
from arena.ranking.results import Correction, rounded
from arena.ranking.sandwich import Covariance, sandwich
from arena.ranking.solve import NoFit, Solution, solve

FEWEST_PER_MODEL = 5

# The offsets are shrunk toward zero. The slope's ridge only keeps it finite.
_OFFSET_RIDGE, _SLOPE_RIDGE = 2.0, 0.02


@dataclass(frozen=True, eq=False)
class CorrectedFit:
    """`design` has a row per match, and `rows` gives one of that match's battles."""

    rows: Ints
    design: Design
    solution: Solution
    covariance: Covariance
    correction: Correction
    notes: tuple[str, ...]


def respell_votes(battles: Battles, votes: pd.DataFrame) -> pd.DataFrame:
    """The votes, with prompt ids and model names spelt as in `battles`."""
    _check_prompts(battles, votes)
    prompt, a, b = (votes[column].astype(str) for column in ("prompt", "a", "b"))
    prompts = match_prompts(prompt.unique(), battles.prompts)
    models = match_models({*a.unique(), *b.unique()}, battles.names)
    return votes.assign(
        prompt=[prompts.get(name, name) for name in prompt],
        a=[models.get(name, name) for name in a],
        b=[models.get(name, name) for name in b],
    )


def correct(battles: Battles, votes: pd.DataFrame, cluster: Ints | None) -> CorrectedFit:
    """`votes` has prompt, a, b and share, `respell_votes`. Several on one match are averaged."""
    keys, rows, match = np.unique(
        battles.match_keys(battles.prompt, battles.a, battles.b),
        return_index=True,
        return_inverse=True,
    )
    a, b = np.minimum(battles.a, battles.b)[rows], np.maximum(battles.a, battles.b)[rows]
    margin = battles.margin
    opinion = margin if np.isfinite(margin).all() else 2 * battles.share - 1
    opinion = np.bincount(match, opinion * np.sign(battles.b - battles.a)) / np.bincount(match)
    voted, human, used = _votes_by_match(battles, keys, votes)

    n = len(battles.names)
    judged = Design(a, b, np.zeros(len(a)), np.ones(len(a)), np.zeros((len(a), 0)), n)
    people = Design(a[voted], b[voted], human, np.ones(len(voted)), judged.controls[voted], n)
    _check_enough(battles, judged, people, len(votes))
    slope, offsets = _calibrate(people, opinion[voted])
    cluster = None if cluster is None else cluster[rows]
    predicted = replace(judged, share=sigmoid(slope * opinion + offsets[a] - offsets[b]))
    design, solution, covariance, weight, gain = _fit_with_judge(predicted, people, voted, cluster)

    notes = _sample_notes(battles, judged, people)
    if left_out := len(votes) - used:
        notes.append(f"Left out: {left_out:,} human votes on matches that the judge did not judge.")
    worth = round(len(voted) * gain)
    correction = Correction(used, len(voted), rounded(slope), rounded(weight), worth)
    return CorrectedFit(rows, design, solution, covariance, correction, tuple(notes))


def _fit_with_judge(
    predicted: Design, people: Design, voted: Ints, cluster: Ints | None
) -> tuple[Design, Solution, Covariance, float, float]:
    """The fit, the weight of the judge's predictions, and the factor that they save in variance."""
    alone = solve(people)
    alone_covariance = sandwich(people, alone, None if cluster is None else cluster[voted])
    solution = alone
    try:
        for _ in range(2):  # The best weight depends a little on the ratings.
            expected = people.expected(solution.strengths, solution.effects)
            weight = _best_weight(people.share - expected, predicted.share[voted] - expected)
            design = _rectified(predicted, people, voted, weight)
            solution = solve(design)
    except NoFit:
        gain = 0.0
    else:
        # The few votes, not the many predictions, limit what is known about the error.
        measured = sandwich(design, solution, cluster).measured
        covariance = alone_covariance._replace(measured=measured)
        gain = np.trace(alone_covariance.measured + covariance.guard) / np.trace(
            measured + covariance.guard
        )
    if gain <= 1:
        return _rectified(predicted, people, voted, 0.0), alone, alone_covariance, 0.0, 1.0
    return design, solution, covariance, weight, float(gain)


def _rectified(predicted: Design, people: Design, voted: Ints, weight: float) -> Design:
    """The estimating equation, written as weighted battles. Their shares may leave 0 to 1.

    It is `weight` times the predictions on all matches, plus, for each voted match scaled up to
    stand for the unvoted, the vote less `weight` times its prediction. One vote weighs one battle.
    """
    rate = len(voted) / len(predicted.share)
    counts = np.full(len(predicted.share), weight * rate)
    wins = counts * predicted.share
    counts[voted] += 1 - weight
    wins[voted] += people.share - weight * predicted.share[voted]
    share = np.divide(wins, counts, out=np.full(len(wins), 0.5), where=counts > 0)
    return replace(predicted, share=share, weight=counts)


def _best_weight(actual: Floats, predicted: Floats) -> float:
    return float(np.clip(actual @ predicted / (predicted @ predicted + 1e-12), 0.0, 1.0))


def _calibrate(people: Design, opinion: Floats) -> tuple[float, Floats]:
    """People's log-odds as a slope times the judge's opinion, plus an offset for each model.

    The offsets take up the judge's favouritism, which would otherwise widen the intervals.
    """
    scale = float(np.sqrt(np.mean(opinion**2))) or 1.0
    design = replace(people, controls=opinion[:, None] / scale)
    ridge = np.append(np.full(people.n_models, _OFFSET_RIDGE), _SLOPE_RIDGE)

    def loss(x: Floats) -> tuple[float, Floats]:
        log_odds = x[design.a] - x[design.b] + design.controls @ x[-1:]
        misfit = np.sum(np.logaddexp(0.0, log_odds) - design.share * log_odds)
        slope = design.total(sigmoid(log_odds) - design.share)
        return float(misfit + ridge @ x**2 / 2), slope + ridge * x

    found = minimize(loss, np.zeros(len(ridge)), jac=True, method="L-BFGS-B", tol=1e-12).x
    return float(found[-1]) / scale, found[:-1]


def _votes_by_match(battles: Battles, keys: Ints, votes: pd.DataFrame) -> tuple[Ints, Floats, int]:
    """The voted matches, their mean share for the earlier model, and the number of votes used."""
    prompt = battles.prompts.get_indexer(votes["prompt"])
    a, b = (battles.names.get_indexer(votes[side]) for side in "ab")
    match = pd.Index(keys).get_indexer(battles.match_keys(prompt, a, b))
    kept = (prompt >= 0) & (a >= 0) & (b >= 0) & (match >= 0)
    share = votes["share"].to_numpy(float)
    voted, which = np.unique(match[kept], return_inverse=True)
    mean = np.bincount(which, np.where(a < b, share, 1 - share)[kept]) / np.bincount(which)
    return voted, mean, int(kept.sum())


def _played(design: Design) -> Ints:
    return np.bincount(np.concatenate([design.a, design.b]), minlength=design.n_models)


def _check_prompts(battles: Battles, votes: pd.DataFrame) -> None:
    if "prompt" not in votes.columns:
        raise InputError("The human votes have no prompt column to find their matches by. Add it.")
    if (battles.prompt < 0).any():
        raise InputError(
            f"{battles.evidence.name} does not give every battle's prompt, so human votes cannot "
            "be joined to it. Add a prompt column."
        )


def _check_enough(battles: Battles, judged: Design, people: Design, offered: int) -> None:
    if offered and not len(people.share):
        raise InputError(
            f"None of the {offered:,} human votes is on a judged match. They must use the prompt "
            f"ids ({listed(list(battles.prompts), 3)}) and the models "
            f"({listed(list(battles.names), 3)}) of {battles.evidence.name}."
        )
    counts = _played(people)
    short = np.flatnonzero((counts < FEWEST_PER_MODEL) & (_played(judged) > 0))
    if len(short) or not offered:
        lacking = listed([f"{battles.names[model]} has {counts[model]}" for model in short])
        raise InputError(
            f"Too few human votes: each model needs {FEWEST_PER_MODEL} voted matches, and "
            f"{lacking or 'there are none'}. Collect more votes."
        )
    if solve(people).group.max() > solve(judged).group.max():
        raise InputError(
            "Too few human votes: they split the models into sets that never meet. "
            "Collect more votes, on a random sample of the judged matches."
        )


def _sample_notes(battles: Battles, judged: Design, people: Design) -> list[str]:
    """The correction needs a random sample, and a lopsided one shows in the counts."""
    expected = _played(judged) * len(people.share) / len(judged.share)
    odd = np.flatnonzero(np.abs(_played(people) - expected) > 4 * np.sqrt(expected) + 1)
    if not len(odd):
        return []
    return [
        "The human votes do not look like a random sample of the judged matches (too many or too "
        f"few for {listed(list(battles.names[odd]))}), so the judge's bias may remain in part."
    ]
