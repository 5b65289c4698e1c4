"""The check of candidates against a baseline."""

from collections.abc import Iterator, Sequence

from arena.core.findings import Finding
from arena.ranking.caveats import UNFINISHED, why_unusable
from arena.ranking.results import BaselineCheck, HeadToHead, Leaderboard, unknown_model


def check_baseline(
    board: Leaderboard, baseline: str, candidates: Sequence[str], tolerance: float | None
) -> BaselineCheck:
    """Without a tolerance a candidate passes unless it is shown to be worse.

    With one it must be shown to be within it. All candidates must pass, so each interval is a
    plain 95% one: more candidates cannot make a wrong pass likelier.
    """
    everyone = [*(row.model for row in board.models), *board.unrated]
    if unknown := [name for name in (baseline, *candidates) if everyone and name not in everyone]:
        raise unknown_model(unknown[0], everyone)
    named = list(dict.fromkeys(candidates)) or [name for name in everyone if name != baseline]
    doubts = list(_doubts(board, baseline, named))
    tests = len(named) if tolerance is None else 1
    if doubts:  # They explain why some have no rating, which would otherwise be an error.
        named = [name for name in named if _compared(board, baseline, name)]

    allowed = -(tolerance or 0)
    worse, unproven = [], []
    for name in named:
        found = board._versus(name, baseline, tests)
        bound, turned = board._bounded(name, baseline, tests)
        if found.high < allowed <= bound.high:
            doubts.append(_turns_on_missing(f"{name} is worse than {baseline}", bound))
        elif found.high < allowed:
            worse.append(found)
        elif tolerance is not None and found.low < allowed:
            if not _undermining(board, baseline, [name]):  # Or a narrower interval is no cure.
                unproven.append(found)
        elif (turned or bound.high < 0) if tolerance is None else bound.low < allowed:
            doubts.append(_turns_on_missing(f"{name} passes", bound))
    return BaselineCheck(baseline, tolerance, tuple(worse), tuple(unproven), tuple(doubts))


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
