"""Ratings that people would give, from a judge's battles and their votes on a random few.

Prediction-powered inference with power tuning (PPI++). The judge's margins, calibrated on the
votes, predict a vote on every match. On the voted matches the prediction's error is known, and is
added back, scaled up by the sampling rate. So the judge's bias cancels whatever it is, and a judge
that predicts well narrows the intervals.
"""

from dataclasses import dataclass, replace

import numpy as np

from arena.core.errors import InputError, listed
from arena.ranking.battles import Battles
from arena.ranking.design import Design, Floats, Ints, design_of, sigmoid
from arena.ranking.matches import MatchIndex, OutputPairs, joinable, translate
from arena.ranking.raters import RatedVotes
from arena.ranking.results import Correction, rounded
from arena.ranking.sandwich import Sandwich
from arena.ranking.solve import NoFit, solve

FEWEST_PER_MODEL = 5

# The offsets are shrunk toward zero. The slope's ridge only keeps it finite.
_OFFSET_RIDGE, _SLOPE_RIDGE = 2.0, 0.02


@dataclass(frozen=True, eq=False)
class CorrectedFit:
    """`design` has a row per match, in the `cluster`s.

    `guard` is the sandwich of the votes alone: they, not the many predictions, limit what is known
    about the judge's error.
    """

    design: Design
    cluster: Ints | None
    sandwich: Sandwich
    guard: Sandwich
    correction: Correction
    notes: tuple[str, ...]
    votes: RatedVotes | None


def correct(battles: Battles, votes: Battles, cluster: Ints | None) -> CorrectedFit:
    """Several votes on one match are averaged."""
    _check_prompts(battles, votes)
    uneven = battles.sampled or battles.weight is not None
    battles, votes = joinable(battles, votes)
    matches, margin = MatchIndex(battles), battles.margin
    a, b = battles.a[matches.rows], battles.b[matches.rows]
    opinion = matches.mean_lead(margin if np.isfinite(margin).all() else 2 * battles.share - 1)
    match, share = _matches_of(matches, battles, votes)
    kept = match >= 0
    voted, which, counts = np.unique(match[kept], return_inverse=True, return_counts=True)
    human = np.bincount(which, share) / counts

    # Votes are drawn from the battles, so a vote weighs as one of its match's battles does.
    weight = each = np.ones(len(a))
    if uneven:
        each = matches.mean(battles.design.weight)
        weight = np.asarray(np.bincount(matches.of_battle, battles.design.weight), float)
    n = len(battles.names)
    judged = design_of(a, b, np.zeros(len(a)), n_models=n, weight=weight)
    people = design_of(a[voted], b[voted], human, n_models=n, weight=each[voted])
    _check_enough(battles, judged, people, len(votes))
    people = replace(people, weight=people.weight / people.weight.mean())
    slope, offsets = _calibrate(people, opinion[voted])
    cluster = None if cluster is None else cluster[matches.rows]
    predicted = replace(judged, share=sigmoid(slope * opinion + offsets[a] - offsets[b]))

    alone = Sandwich(people, solve(people), None if cluster is None else cluster[voted])
    try:
        solution = alone.solution
        for _ in range(2):  # The best weight depends a little on the ratings.
            expected = people.expected(solution.strengths, solution.effects)
            trust = _best_weight(people, predicted.share[voted], expected)
            design = _rectified(predicted, people, voted, trust)
            solution = solve(design)
        sandwich = Sandwich(design, solution, cluster)
        gain = np.trace(alone.covariance) / np.trace(sandwich.measured + alone.guard)
    except NoFit:
        gain = 0.0
    if gain <= 1:
        design, sandwich, trust, gain = _rectified(predicted, people, voted, 0.0), alone, 0.0, 1.0
    worth = round(len(voted) * gain)
    correction = Correction(len(share), len(voted), rounded(slope), rounded(trust), worth)
    notes = _sample_notes(battles, judged, people)
    rated = None
    if votes.rater is not None:
        own, part = voted[which], (people.weight / counts)[which]
        single = design_of(a[own], b[own], share, n_models=n, weight=part)
        rated = RatedVotes(single, None if cluster is None else cluster[own], votes.rater[kept])
    return CorrectedFit(design, cluster, sandwich, alone, correction, tuple(notes), rated)


def _rectified(predicted: Design, people: Design, voted: Ints, trust: float) -> Design:
    """The estimating equation, written as weighted battles. Their shares may leave 0 to 1.

    It is `trust` times the predictions on all matches, plus, for each voted match scaled up to
    stand for the unvoted, the vote less `trust` times its prediction. One vote weighs one battle.
    """
    counts = trust * predicted.weight * people.weight.sum() / predicted.weight.sum()
    wins = counts * predicted.share
    counts[voted] += people.weight * (1 - trust)
    wins[voted] += people.weight * (people.share - trust * predicted.share[voted])
    share = np.divide(wins, counts, out=np.full(len(wins), 0.5), where=counts > 0)
    return replace(predicted, share=share, weight=counts)


def _best_weight(people: Design, predicted: Floats, expected: Floats) -> float:
    actual, guess = (people.weight * (x - expected) for x in (people.share, predicted))
    return float(np.clip(actual @ guess / (guess @ guess + 1e-12), 0.0, 1.0))


def _calibrate(people: Design, opinion: Floats) -> tuple[float, Floats]:
    """People's log-odds as a slope times the judge's opinion, plus an offset for each model.

    The offsets take up the judge's favouritism, which would otherwise widen the intervals.
    """
    from scipy.optimize import minimize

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


def _matches_of(matches: MatchIndex, battles: Battles, votes: Battles) -> tuple[Ints, Floats]:
    """Each vote's match or -1, and of those that have one, the share of the match's `a`."""
    a, b = votes.outputs
    pairs = translate(OutputPairs(a, b), votes, battles)
    match = matches.find(pairs)
    kept = match >= 0
    same_way = pairs.a[kept] == matches.pairs.a[match[kept]]
    return match, np.where(same_way, votes.share[kept], 1 - votes.share[kept])


def _played(design: Design) -> Ints:
    return np.bincount(np.concatenate([design.a, design.b]), minlength=design.n_models)


def _check_prompts(battles: Battles, votes: Battles) -> None:
    if len(votes) and not len(votes.prompts):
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
