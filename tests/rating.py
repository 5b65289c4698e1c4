"""`rank`, with its rules as keywords."""

from arena.jobs import leaderboard
from arena.jobs.options import RATING


def rank(evidence, human=None, **rules):
    return leaderboard.rank(evidence, RATING.build(**rules), human)
