"""Learning a judge from people's choices: a Bradley-Terry model on features, cross-validated."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, softmax

from arena.agreement.estimates import Estimate
from arena.ranking.design import Floats, Ints

Table = NDArray[np.floating[Any]]

FOLDS = 5
# Of the features, strongest first. The first leaves them out, so that few votes fit few weights.
PENALTIES = (np.inf, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_MARGIN_PENALTY = 2.0
_SCALES = 0.05, 4.0


@dataclass(frozen=True)
class Choices:
    """Pairs of outputs, and people's choices between them.

    a, b: each pair's outputs, as rows of a table of features.
    target: a's share of the win, which for ratings grows with the gap.
    won: 1 where people preferred a, 0 where they preferred b, and 0.5 for a tie.
    weight: how many independent votes the pair is worth.
    cluster: pairs on one prompt have one number, and are never split between folds.
    """

    a: Ints
    b: Ints
    target: Floats
    won: Floats
    weight: Floats
    cluster: Ints


class Learned(NamedTuple):
    """A pair's log-odds are `margins @ blend + (features[a] - features[b]) @ head`.

    held_out: each pair's log-odds from a fit that never saw its prompt.
    """

    blend: Floats
    head: Floats
    held_out: Floats


def learn(choices: Choices, margins: Floats, features: Table, seed: int = 0) -> Learned:
    """Fit weights for a few `margins`, a row for each pair, and many `features`, one per output.

    The features' penalty, and a scale that makes the log-odds calibrated, are chosen by
    cross-validation over prompts. For `held_out` that choice is made again without each fold.
    The features must have comparable units.
    """
    clusters = np.unique(choices.cluster, return_inverse=True)[1]
    fold = np.random.default_rng(seed).permutation(clusters.max() + 1)[clusters] % FOLDS
    folds = frozenset(fold.tolist())
    problem = _Problem(choices, margins, features)

    @cache
    def fits(without: frozenset[int]) -> Floats:
        return problem.path(choices.weight * ~np.isin(fold, list(without)))

    def tuned(without: frozenset[int]) -> Floats:
        log_odds = np.zeros((len(problem.penalties), len(fold)))
        for left_out in folds - without:
            rows = fold == left_out
            log_odds[:, rows] = [problem.log_odds(w)[rows] for w in fits(without | {left_out})]
        weight = choices.weight * ~np.isin(fold, list(without))
        # With few votes the best penalty is mostly luck, so each counts by its held-out likelihood.
        belief = softmax([-_calibrate(each, choices.target, weight)[1] for each in log_odds])
        weights: Floats = belief @ fits(without)
        return weights * _calibrate(belief @ log_odds, choices.won, weight)[0]

    held_out = np.zeros(len(fold))
    for left_out in folds:
        rows = fold == left_out
        held_out[rows] = problem.log_odds(tuned(frozenset({left_out})))[rows]
    blend, head = problem.in_given_units(tuned(frozenset()))
    return Learned(blend, head, held_out)


def widened(estimate: Estimate, least: float = 0.0) -> Estimate:
    """An interval for a cross-validated accuracy, or for a gap if `least` is -1.

    Each prompt's votes also train the fits that score the others, so the folds are not independent.
    With votes that are all noise, that multiplies the variance by up to about 1 + 2/pi.
    """
    value, low, high, n = estimate
    low, high = (value + (end - value) * math.sqrt(1 + 2 / math.pi) for end in (low, high))
    return Estimate(value, max(least, low), min(1.0, high), n)


def graded(gaps: Floats) -> Floats:
    """Gaps between ratings as shares of a win. A gap of the usual size counts as 73%."""
    shares: Floats = expit(gaps / (np.sqrt(np.mean(gaps**2)) or 1.0))
    return shares


class _Problem:
    """Penalised logistic regression, with the features turned to their principal axes.

    A ridge penalty is the same in any rotation, and in this one L-BFGS needs few steps. No choice
    enters the rotation or the scaling, so they can be shared between the folds.
    """

    def __init__(self, choices: Choices, margins: Floats, features: Table) -> None:
        self._a, self._b, self._target = choices.a, choices.b, choices.target
        self._margin_units = np.sqrt(np.mean(margins**2, axis=0))
        self._margin_units[self._margin_units == 0] = 1.0
        self._margins = margins / self._margin_units
        # Only differences within a prompt count.
        prompt = np.zeros(len(features), int)
        prompt[choices.a] = prompt[choices.b] = np.unique(choices.cluster, return_inverse=True)[1]
        sums = np.zeros((prompt.max() + 1, features.shape[1]), np.float32)
        np.add.at(sums, prompt, features)
        centred = (features - (sums / np.bincount(prompt)[:, None])[prompt]).astype(np.float32)
        self._axes = _principal_axes(centred)
        self._features = centred @ self._axes
        self._variance = 2 * np.mean(self._features**2, axis=0)
        self.penalties = PENALTIES if self._axes.size else PENALTIES[:1]

    def log_odds(self, weights: Floats) -> Floats:
        few = self._margins.shape[1]
        scores = self._features @ weights[few:].astype(np.float32)
        log_odds: Floats = self._margins @ weights[:few] + scores[self._a] - scores[self._b]
        return log_odds

    def path(self, weight: Floats) -> Floats:
        """The weights for each penalty. Each fit starts from the one before."""
        found = [np.zeros(self._margins.shape[1] + len(self._variance))]
        for penalty in self.penalties:
            found.append(self._fit(weight, penalty, found[-1]))
        return np.array(found[1:])

    def in_given_units(self, weights: Floats) -> tuple[Floats, Floats]:
        few = self._margins.shape[1]
        return weights[:few] / self._margin_units, self._axes @ weights[few:]

    def _fit(self, weight: Floats, penalty: float, start: Floats) -> Floats:
        few, outputs = self._margins.shape[1], len(self._features)
        # A penalty of 1 expects the features to move a pair's log-odds by about 1.
        strength = np.full(len(start), penalty * self._variance.sum() if len(start) > few else 0)
        strength[:few] = _MARGIN_PENALTY
        step = (weight.sum() / 5 * np.r_[np.ones(few), self._variance] + strength) ** -0.5
        strength[step == 0] = 0

        def loss(steps: Floats) -> tuple[float, Floats]:
            weights = steps * step
            log_odds = self.log_odds(weights)
            pull = weight * (expit(log_odds) - self._target)
            on_outputs = np.bincount(self._a, pull, outputs) - np.bincount(self._b, pull, outputs)
            gradient = np.r_[pull @ self._margins, on_outputs.astype(np.float32) @ self._features]
            value = _log_loss(log_odds, self._target, weight) + strength @ weights**2 / 2
            return value, (gradient + strength * weights) * step

        begin = np.divide(start, step, out=np.zeros(len(start)), where=step > 0)
        result = minimize(loss, begin, jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
        weights: Floats = result.x * step
        return weights


def _principal_axes(centred: Table) -> Floats:
    """An orthonormal basis of the rows, from whichever of the two Gram matrices is smaller."""
    wide = len(centred) < centred.shape[1]
    values, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = values > 1e-6 * values.max(initial=0)
    axes: Floats = vectors[:, kept]
    return centred.T @ (axes / np.sqrt(values[kept])) if wide else axes


def _calibrate(log_odds: Floats, target: Floats, weight: Floats) -> tuple[float, float]:
    """The factor that makes these log-odds fit best, and the loss with it."""
    result = minimize_scalar(
        lambda scale: _log_loss(scale * log_odds, target, weight),
        bounds=_SCALES,
        options={"xatol": 0.01},
    )
    return float(result.x), float(result.fun)


def _log_loss(log_odds: Floats, target: Floats, weight: Floats) -> float:
    return float(weight @ (np.logaddexp(0, log_odds) - target * log_odds))
