"""How far one judge agrees with people's choices, and what it is biased towards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from arena.agreement.estimates import Estimate
from arena.agreement.reliability import (
    Calibration,
    Saturation,
    calibration,
    krippendorff_alpha,
    saturation,
    share,
)
from arena.core.preferences import Judgement, Opinion, Pair, word
from arena.core.verdicts import Battle, Verdict, combine, sign
from arena.ranking.design import Floats, Ints
from arena.ranking.intervals import t_quantile

_EASY = 0.9  # MMRB2 drops a pair when one output gets this part of all votes.


@dataclass(frozen=True)
class Accuracy:
    """A judge's record on the pairs that people did not tie.

    official: MMRB2's score. Each order's first verdict counts alone, a tie is wrong, and a
        missing verdict is left out.
    merged: of the pairs for which both orders together name a winner, the part that is right.
    coverage: the part of all pairs for which they name one.
    pair_accuracy: as `merged`, over every pair with both orders, a tie counting half.
    missing: pairs that were never put to the judge. `failed` counts votes that gave no verdict.
    """

    pairs: int
    missing: int
    failed: int
    official: Estimate | None
    merged: Estimate | None
    coverage: Estimate | None
    pair_accuracy: Estimate | None


@dataclass(frozen=True)
class Position:
    """How often the first position is chosen, and how often both orders name the same output."""

    first_rate: Estimate | None
    consistency: Estimate | None
    log_odds: float | None


@dataclass(frozen=True)
class Contrast:
    """Accuracy on two kinds of pair. A judge without that bias has no gap."""

    one: Estimate
    other: Estimate
    gap: Estimate


@dataclass(frozen=True)
class Measures:
    """Everything that is measured of one judge on one set of pairs."""

    accuracy: Accuracy
    position: Position | None
    same_model: Contrast | None
    images: Contrast | None
    length: Contrast | None
    calibration: Calibration | None
    alpha: Estimate | None
    by_votes: tuple[Estimate | None, ...]
    saturation: Saturation | None


def examine(pairs: Sequence[Pair], opinion: Opinion) -> Measures:
    """`pairs` all have a winner."""
    cluster, truth = _clusters(pairs), _truth(pairs)
    judgements = [opinion.as_verdicts(pair.id) for pair in pairs]
    battles = [_battle(judgement) for judgement in judgements]
    credit = _credit(judgements, truth)
    margins = np.array([math.nan if battle is None else battle.margin for battle in battles])
    votes = max(len(order) for j in judgements for order in (j.forward, j.reverse))
    longer = truth * np.sign([pair.a.length - pair.b.length for pair in pairs])
    pictured = truth * [bool(pair.a.images) - bool(pair.b.images) for pair in pairs]
    alike = np.array([_same_model(pair) for pair in pairs])
    return Measures(
        accuracy=_accuracy(judgements, battles, truth, cluster),
        position=None if opinion.pointwise else _position(judgements, cluster),
        same_model=_contrast(credit, alike, cluster),
        images=_contrast(credit, pictured, cluster),
        length=_contrast(credit, longer, cluster),
        calibration=calibration(margins * truth, cluster),
        alpha=krippendorff_alpha(judgements, cluster),
        by_votes=tuple(
            share(_credit([_first(j, k) for j in judgements], truth), cluster)
            for k in (range(1, votes + 1) if votes > 1 else ())
        ),
        saturation=saturation(pairs, opinion, cluster) if opinion.pointwise else None,
    )


def advantage(pairs: Sequence[Pair], one: Opinion, other: Opinion) -> Estimate | None:
    """How much more often `one` is right than `other`, on the pairs that both have judged."""
    ours, theirs = (
        _credit([opinion.as_verdicts(pair.id) for pair in pairs], _truth(pairs))
        for opinion in (one, other)
    )
    lacking = np.where(np.isnan(ours + theirs), np.nan, 0)
    return gap(ours + lacking, theirs + lacking, _clusters(pairs))


def is_hard(pair: Pair, opinions: Sequence[Opinion]) -> bool | None:
    """Whether neither output gets 90% of all votes, in both orders. None if there is no vote."""
    for_a = []
    for opinion in opinions:
        judgement = opinion.as_verdicts(pair.id)
        for_a += [sign(verdict.log_odds) for verdict in judgement.forward if verdict]
        for_a += [-sign(verdict.log_odds) for verdict in judgement.reverse if verdict]
    if not for_a:
        return None
    return max(for_a.count(1), for_a.count(-1)) / len(for_a) < _EASY


def gap(one: Floats, other: Floats, cluster: Ints) -> Estimate | None:
    """The mean of `one` minus that of `other`, which may share pairs and prompts."""
    fewest = min(len(np.unique(cluster[~np.isnan(side)])) for side in (one, other))
    if not fewest:
        return None
    value = float(np.nanmean(one) - np.nanmean(other))
    n = int(np.sum(~np.isnan(one) | ~np.isnan(other)))
    if fewest == 1:
        return Estimate(value, -1.0, 1.0, n)
    by_cluster = np.bincount(cluster, _influence(one) - _influence(other))
    # As if one more prompt had gone the other way: a few may all agree by luck.
    variance = by_cluster @ by_cluster * fewest / (fewest - 1) + 0.25 / fewest**2
    half = float(t_quantile(fewest - 1) * np.sqrt(variance))
    return Estimate(value, max(-1.0, value - half), min(1.0, value + half), n)


def _influence(values: Floats) -> Floats:
    centred: Floats = np.nan_to_num(values - np.nanmean(values))
    return centred / int(np.sum(~np.isnan(values)))


def _accuracy(
    judgements: list[Judgement], battles: list[Battle | None], truth: Floats, cluster: Ints
) -> Accuracy:
    stated = np.array([_stated(judgement) for judgement in judgements], dtype=object)
    right = np.where(truth[:, None] > 0, ["A", "B"], ["B", "A"])
    official = np.where(stated == "", np.nan, stated == right).astype(np.float64)
    winner = np.sign([math.nan if battle is None else _lead(battle) for battle in battles])
    credit = (1 + winner * truth) / 2
    decided = np.abs(winner) == 1
    two_orders = any(judgement.reverse for judgement in judgements)
    return Accuracy(
        pairs=len(truth),
        missing=sum(not (j.forward or j.reverse) for j in judgements),
        failed=sum((*j.forward, *j.reverse).count(None) for j in judgements),
        official=share(official.ravel(), cluster.repeat(2)),
        merged=share(np.where(decided, credit, np.nan), cluster),
        coverage=share(decided.astype(np.float64), cluster) if two_orders else None,
        pair_accuracy=share(credit, cluster),
    )


def _position(judgements: list[Judgement], cluster: Ints) -> Position:
    choices = np.array([_majorities(judgement) for judgement in judgements])
    agree = np.where(np.isnan(choices).any(axis=1), np.nan, choices[:, 0] == -choices[:, 1])
    soft = []
    for judgement in judgements:
        battle = _battle(judgement)
        if battle and not math.isnan(battle.margin):
            verdicts = (*judgement.forward, *judgement.reverse)
            soft += [verdict.log_odds for verdict in verdicts if verdict]
    return Position(
        first_rate=share((choices.ravel() + 1) / 2, cluster.repeat(2)),
        consistency=share(agree, cluster),
        log_odds=float(np.mean(soft)) if soft else None,
    )


def _contrast(credit: Floats, kind: Floats, cluster: Ints) -> Contrast | None:
    """Pairs of kind 1 against pairs of kind -1."""
    ones, others = np.where(kind > 0, credit, np.nan), np.where(kind < 0, credit, np.nan)
    one, other, between = share(ones, cluster), share(others, cluster), gap(ones, others, cluster)
    return Contrast(one, other, between) if one and other and between else None


def _credit(judgements: list[Judgement], truth: Floats) -> Floats:
    """1 for right, 0 for wrong and a half for a tie: by the battle, or the one order there is."""

    def lead(judgement: Judgement) -> float:
        if judgement.reverse:
            battle = _battle(judgement)
            return math.nan if battle is None else _lead(battle)
        return _majorities(judgement)[0]

    return (1 + np.sign([lead(judgement) for judgement in judgements]) * truth) / 2


def _battle(judgement: Judgement) -> Battle | None:
    forward, reverse = (list(filter(None, o)) for o in (judgement.forward, judgement.reverse))
    return combine(forward, reverse) if forward and reverse else None


def _lead(battle: Battle) -> float:
    return battle.share - 0.5 if math.isnan(battle.margin) else battle.margin


def _majorities(judgement: Judgement) -> tuple[float, float]:
    return _majority(judgement.forward), _majority(judgement.reverse)


def _majority(votes: Sequence[Verdict | None]) -> float:
    signs = [sign(verdict.log_odds) for verdict in votes if verdict]
    return sign(sum(signs)) if signs else math.nan


def _stated(judgement: Judgement) -> tuple[str, str]:
    forward, reverse = (word(next(iter(o), None)) for o in (judgement.forward, judgement.reverse))
    return judgement.stated or (forward, reverse)


def _first(judgement: Judgement, votes: int) -> Judgement:
    return Judgement(judgement.forward[:votes], judgement.reverse[:votes])


def _same_model(pair: Pair) -> float:
    """1 if one model made both outputs, -1 if two did, and 0 if that is unknown."""
    if not (pair.a.model and pair.b.model):
        return 0
    return 1 if pair.a.model == pair.b.model else -1


def _clusters(pairs: Sequence[Pair]) -> Ints:
    """Ids that repeat one prompt's content are one cluster."""
    ids: dict[object, str] = {}
    codes: dict[tuple[object, str], int] = {}
    clusters = []
    for pair in pairs:
        first_id = ids.setdefault(pair.prompt or pair.prompt_id, pair.prompt_id)
        clusters.append(codes.setdefault((pair.task, first_id), len(codes)))
    return np.array(clusters)


def _truth(pairs: Sequence[Pair]) -> Floats:
    return np.array([1.0 if pair.chosen == "a" else -1.0 for pair in pairs])
