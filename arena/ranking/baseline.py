"""The check of candidates against a baseline."""

from collections.abc import Iterator, Sequence

from scipy.special import ndtri

from arena.core.findings import Finding
from arena.ranking.caveats import UNFINISHED, why_unusable
from arena.ranking.results import (
    CHECKS,
    BaselineCheck,
    HeadToHead,
    Leaderboard,
    Undecided,
    rounded_up,
    unknown_model,
)

# Standard errors: a 95% interval's half-width, and the margin that is met 8 times in 10.
_HALF, _POWER = float(ndtri(0.975)), float(ndtri(0.8))
_MOST_GROWTH = 100
# Points, for ten losses to one win. An interval widens without bound as the wins run out, so the
# worst candidates of all would pass on few prompts.
_ROUT = 400


def check_baseline(
    board: Leaderboard,
    baseline: str,
    candidates: Sequence[str],
    tolerance: float | None,
    checks: int = CHECKS,
) -> BaselineCheck:
    """Without a tolerance a candidate passes unless it is shown to be worse.

    False alarms add up over a training run, so "worse" takes intervals that hold for all of its
    `checks` together. With a tolerance a candidate must be shown to be within it. That takes a
    plain 95% interval, since each wrong pass needs a model that is really worse.
    """
    everyone = [*(row.model for row in board.models), *board.unrated]
    if unknown := [name for name in (baseline, *candidates) if everyone and name not in everyone]:
        raise unknown_model(unknown[0], everyone)
    named = list(dict.fromkeys(candidates)) or [name for name in everyone if name != baseline]
    doubts, tests = list(_doubts(board, baseline, named)), max(checks, len(named))
    if doubts:  # They explain why some have no rating, which would otherwise be an error.
        named = [name for name in named if _compared(board, baseline, name)]

    allowed, unseen = -(tolerance or 0), 0.0
    worse, undecided = [], []
    for name in named:
        strict, plain = (board._versus(name, baseline, count) for count in (tests, 1))
        bound, turned = board._bounded(name, baseline, tests)
        unseen = max(unseen, strict.high - strict.gap + _POWER * _error(plain))
        if strict.high < allowed <= bound.high:
            doubts.append(_turns_on_missing(f"{name} is worse than {baseline}", bound))
        elif strict.high < allowed:
            worse.append(strict)
        elif tolerance is None:
            if turned or bound.high < 0:
                doubts.append(_turns_on_missing(f"{name} passes", bound))
            elif plain.gap < -_ROUT:
                doubts.append(
                    f"{name} loses nearly every battle, and stands at {plain.gap:+.0f} points from "
                    f"{baseline}. The prompts are too few to be sure of that, so add more."
                )
        elif plain.low < allowed:
            if not _undermining(board, baseline, [name]):  # Or a narrower interval is no cure.
                deciding = plain if plain.gap > allowed else strict
                needed = _prompts_needed(board, plain, deciding, tolerance)
                undecided.append(Undecided(**vars(deciding), prompts_needed=needed))
        elif (bound := board._bounded(name, baseline, 1)[0]).low < allowed:
            doubts.append(_turns_on_missing(f"{name} passes", bound))
    return BaselineCheck(baseline, tolerance, tuple(worse), tuple(undecided), tuple(doubts), unseen)


def _error(plain: HeadToHead) -> float:
    return (plain.high - plain.gap) / _HALF


def _prompts_needed(
    board: Leaderboard, plain: HeadToHead, deciding: HeadToHead, tolerance: float
) -> int | None:
    """So many that a model as good as the baseline would pass 8 times in 10.

    Where there are as many already, or this one is not as good: so many that its gap would be
    decided if it held. None if that takes over a hundred times as many.
    """
    growth = ((_HALF + _POWER) * _error(plain) / tolerance) ** 2 if tolerance else 0.0
    if growth <= 1 or plain.high < 0:
        margin = max(abs(deciding.gap + tolerance), 1e-9)
        growth = ((deciding.high - deciding.gap) / margin) ** 2
    if growth > _MOST_GROWTH:
        return None
    return rounded_up(growth * (board.method.get("clusters") or board.battles))


def _doubts(board: Leaderboard, baseline: str, named: Sequence[str]) -> Iterator[str]:
    if UNFINISHED in board.doubts:
        yield "The run is unfinished. Repeat `arena run` to finish it."
    if fault := why_unusable(board, {baseline, *named}):
        yield fault
    for finding in _undermining(board, baseline, named):
        yield f"The check cannot pass on this evidence ({finding.kind}): {finding.message}"


def _undermining(board: Leaderboard, baseline: str, named: Sequence[str]) -> list[Finding]:
    """The findings that undermine the judge, the baseline or a candidate."""

    def bears(finding: Finding) -> bool:
        if finding.kind == "identical" and finding.model == baseline:
            # A bystander that copies the baseline does not spoil the baseline's outputs.
            return any(name in finding.details.get("models", named) for name in named)
        return finding.model in (None, baseline, *named)

    return [finding for finding in board.findings if finding.undermines and bears(finding)]


def _turns_on_missing(claim: str, bound: HeadToHead) -> str:
    return (
        f"{claim} only if missing outputs and failed calls are ignored. Counted as losses, they "
        f"put it at {bound.gap:+.0f} points ({bound.low:+.0f} to {bound.high:+.0f}). Supply them, "
        "or give --missing lose."
    )


def _compared(board: Leaderboard, baseline: str, name: str) -> bool:
    """Whether a chain of battles links the two."""
    group = {row.model: row.group for row in board.models}
    return name in group and group[name] == group.get(baseline)
