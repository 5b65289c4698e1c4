"""People who vote: how careful each is, and how far they agree."""

import numpy as np
from scipy.special import bdtrc

from arena.core.studies import ExclusionRule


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
