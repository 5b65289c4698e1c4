"""The check of candidates against a baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from arena.core.errors import InputError
from arena.ranking.caveats import UNFINISHED, why_unusable
from arena.ranking.results import HeadToHead, Leaderboard


@dataclass(frozen=True)
class BaselineCheck:
    """The check passes if all three are empty.

    worse: candidates that are surely below the baseline, by more than the tolerance if any.
    unproven: the others that are not shown to be within the tolerance.
    doubts: why the evidence cannot support a pass, as sentences.
    """

    worse: tuple[HeadToHead, ...] = ()
    unproven: tuple[HeadToHead, ...] = ()
    doubts: tuple[str, ...] = ()


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InputError(f"The tolerance is {tolerance:g}. Give a number of points, 0 or more.")


def check_baseline(
    board: Leaderboard, baseline: str, candidates: Sequence[str], tolerance: float | None
) -> BaselineCheck:
    """Without a tolerance a candidate passes unless it is shown to be worse.

    With one it must be shown to be within it. All candidates must pass, so each interval is a
    plain 95% one: more candidates cannot make a wrong pass likelier.
    """
    doubts = []
    if UNFINISHED in board.doubts:
        doubts.append("The run is unfinished. Repeat `arena run` to finish it.")
    if fault := why_unusable(board):
        doubts.append(fault)
    everyone = [*(row.model for row in board.models), *board.unrated]
    named = list(dict.fromkeys(candidates)) or [name for name in everyone if name != baseline]
    if doubts and not _compared(board, baseline, named):
        return BaselineCheck(doubts=tuple(doubts))

    tests = len(named) if tolerance is None else 1
    worse, unproven = [], []
    for name in named:
        found = board._versus(name, baseline, tests)
        bound, turned = board._bounded(name, baseline, tests)
        if found.high < -(tolerance or 0):
            worse.append(found)
        elif tolerance is not None and found.low < -tolerance:
            unproven.append(found)
        elif (turned or bound.high < 0) if tolerance is None else bound.low < -tolerance:
            doubts.append(
                f"{name} passes only if missing outputs and failed calls are ignored. Counted as "
                f"losses, they put it at {bound.gap:+.0f} points ({bound.low:+.0f} to "
                f"{bound.high:+.0f}). Supply them, or give --missing lose."
            )
    return BaselineCheck(tuple(worse), tuple(unproven), tuple(doubts))


def _compared(board: Leaderboard, baseline: str, named: Sequence[str]) -> bool:
    """Whether battles link them all. An unknown name is left for the check to refuse."""
    group = {row.model: row.group for row in board.models}
    names = {baseline, *named}
    return names.isdisjoint(board.unrated) and len({group[n] for n in names & group.keys()}) < 2
