"""People who vote: how careful each is, and how far they agree.

Answers are rows as `storage.human_votes` gives them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from arena.core.studies import NO_MODEL, ExclusionRule


@dataclass(frozen=True)
class Rater:
    """votes: their answers on models, which `checks` are not among.

    left_share: of their choices of a side, how many were the left.
    seconds: their median time for an answer.
    reason: why they are excluded.
    """

    name: str
    votes: int
    checks: int
    missed: int
    left_share: float | None
    seconds: float | None
    excluded: bool
    reason: str


def most_misses(rule: ExclusionRule, checks: int) -> int:
    """How many of so many checks a rater may miss."""
    more_than = bdtrc(np.arange(checks + 1), checks, rule.slip)
    return int(np.argmax(more_than < rule.risk))


def rule_in_words(rule: ExclusionRule, checks: int) -> str:
    """What follows "a rater is excluded who"."""
    side = f"gives one side {rule.side_share:.0%} or more of at least {rule.side_votes} choices"
    if (allowed := most_misses(rule, checks)) >= checks:
        return side
    return f"misses more than {allowed} of {checks} checks, or {side}"


def is_check(answers: pd.DataFrame) -> pd.Series:
    return (answers["a"] == NO_MODEL) | (answers["b"] == NO_MODEL)


def assess(answers: pd.DataFrame, rule: ExclusionRule) -> list[Rater]:
    """Each rater of one study. A tie on a check is a miss."""
    check, label = is_check(answers), answers["label"]
    sided = label.isin(["a", "b"])
    counts = pd.DataFrame(
        {
            "votes": ~check,
            "checks": check,
            "missed": check & (label != np.where(answers["b"] == NO_MODEL, "a", "b")),
            "sided": sided,
            "left": sided & ((label == "a") == answers["a_first"]),
        }
    )
    times = answers["seconds"].astype(float).groupby(answers["voter"]).median()
    raters = []
    for name, votes, checks, missed, sides, left in (
        counts.groupby(answers["voter"]).sum().itertuples()
    ):
        reasons = []
        if sides >= rule.side_votes and max(left, sides - left) / sides >= rule.side_share:
            reasons.append(f"keeps to the {'left' if 2 * left > sides else 'right'}")
        if missed > most_misses(rule, checks):
            reasons.append(f"missed {missed} of {checks} checks")
        share = left / sides if sides else None
        seconds = None if np.isnan(times[name]) else float(times[name])
        reason = ", and ".join(reasons)
        raters.append(Rater(name, votes, checks, missed, share, seconds, bool(reasons), reason))
    return raters


def votes_among(answers: pd.DataFrame) -> pd.DataFrame:
    """Without the checks. A crowd worker who met a match twice has the first vote on it."""
    votes = _in_one_order(answers[~is_check(answers)])
    return answers.loc[votes.index[~votes.duplicated(["voter", "question", "match"])]]


def counted(answers: pd.DataFrame, rule: ExclusionRule) -> pd.DataFrame:
    """The votes of the raters who are not excluded."""
    excluded = [rater.name for rater in assess(answers, rule) if rater.excluded]
    return votes_among(answers[~answers["voter"].isin(excluded)])


def rater_agreement(votes: pd.DataFrame) -> float | None:
    """Krippendorff's alpha, nominal, over one side, the other and a tie. None if undefined.

    Each match enters both ways round, or the figure would depend on which model is called `a`.
    """
    import evalica

    votes = _in_one_order(votes)
    votes = votes[votes.duplicated("match", keep=False)]
    if not (votes["share"] != 0.5).any():
        return None
    votes = votes.assign(nth=votes.groupby("match").cumcount())
    shares = votes.pivot(index="nth", columns="match", values="share")
    return float(evalica.alpha(pd.concat([shares, 1 - shares], axis=1, ignore_index=True)).alpha)


def _in_one_order(votes: pd.DataFrame) -> pd.DataFrame:
    """With a name for each `match`, and the `share` of the same side whichever was on the left."""
    a, b = (votes[f"seen_{side}"] + votes[side] for side in "ab")
    match = (a + b).where(a < b, b + a)
    return votes.assign(match=match, share=votes["share"].where(a < b, 1 - votes["share"]))
