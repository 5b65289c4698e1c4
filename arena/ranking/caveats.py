"""What the reader of a leaderboard must be told: its notes and its doubts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.core.errors import listed
from arena.core.findings import COARSE, Finding
from arena.ranking.battles import Battles
from arena.ranking.results import Leaderboard, Standing
from arena.ranking.solve import PRIOR

UNFINISHED, MISSING, EMPTY, BLIND = "unfinished", "missing", "empty", "blind"

_FEW_CLUSTERS = 10
_MANY_REPEATS = 1.1  # More ids than this for each prompt are worth a note.
_ENOUGH_TIES, _MOST_DECIDED = 3, 0.02


def with_caveats(
    board: Leaderboard, battles: Battles, turned: NDArray[np.bool_] | None, cycle: Sequence[int]
) -> Leaderboard:
    """`turned` is `missing.overturned`, and `cycle` is `cycles.find_cycle`."""
    doubts = {
        BLIND: _blind_note(battles),
        EMPTY: _empty_note(board.empty),
        MISSING: _turns(board, battles, turned),
    }
    notes = [
        *filter(None, doubts.values()),
        *_tie_notes(battles),
        *_missing_notes(board),
        *board.notes,
        *_group_notes(board),
        *_interval_notes(board.method, battles),
    ]
    if names := [battles.names[model] for model in cycle]:
        notes.append(
            f"Preferences are far from transitive: {' beats '.join([*names, names[0]])}. "
            "One rating each cannot express that. Tip: Look at these pairs head to head."
        )
    return replace(board, notes=tuple(notes), doubts=tuple(k for k, v in doubts.items() if v))


def without_battles(models: tuple[str, ...], empty: tuple[str, ...]) -> Leaderboard:
    note = _empty_note(empty) or "There are no battles."
    doubts = (EMPTY,) if empty else ()
    return Leaderboard((), 0, unrated=models, empty=empty, notes=(note,), doubts=doubts)


def why_unusable(board: Leaderboard, among: Collection[str] | None = None) -> str | None:
    """What makes a command that shows this board exit with 3, and the next step.

    With `among`, only those models matter, and the caller bounds what they lack pair by pair.
    """
    if BLIND in board.doubts:
        return "The judge tells nothing apart. Use another judge or rubric."
    if empty := [name for name in board.empty if among is None or name in among]:
        return f"Nothing to rate for {listed(empty)}. Make the outputs again, and repeat the run."
    # The calls that another tool failed cannot be made again, and a note counts them.
    failed = max(each.failed for each in (board, *board.criteria.values()))
    if failed and board.settings.get("schedule") not in (None, "imported"):
        return f"Matches without a battle: {failed:,}. Repeat `arena run` to judge them."
    damaged = [row.model for row in board.models if row.damaged and board._turns(row.model)]
    if damaged and among is None:
        return (
            f"The order turns on damaged outputs of {listed(damaged)}. Make them again, and "
            "repeat `arena run`."
        )
    return None if board.models else "No battles. Repeat `arena run` to judge them."


def earned_stop(board: Leaderboard, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """A run's settings, without a claim or advice in its `stop` that the outputs undo."""
    if not (stop := settings.get("stop")):
        return settings
    at_stake = MISSING in board.doubts or board.empty or _lost(board)
    if stop["reason"] == "prompts" and (copies := _copies(board.findings)):
        reason = "identical"
        message = f"Nothing can part a model from the one whose outputs it has: {listed(copies)}."
    elif at_stake and not _holds(stop["reason"], board, settings):
        reason, message = MISSING, "More calls would not help: the order turns on what is missing."
    elif is_coarse(board.findings) and _is_undone_by_quirks(stop["reason"], board, settings):
        reason, message = COARSE, "More calls would not help: this judge cannot part close models."
    else:
        return settings
    return {**settings, "stop": {**dict.fromkeys(stop), "reason": reason, "message": message}}


def is_coarse(findings: Sequence[Finding]) -> bool:
    return any(finding.kind == COARSE for finding in findings)


def _is_undone_by_quirks(reason: str, board: Leaderboard, settings: Mapping[str, Any]) -> bool:
    """A schedule stops, and counts the prompts that it lacks, by intervals without them."""
    return reason in ("prompts", "precision") or not _holds(reason, board, settings)


def _copies(findings: Sequence[Finding]) -> list[str]:
    """The models whose outputs are, in the main, another's."""
    return sorted({str(f.model) for f in findings if f.kind == "identical" and f.undermines})


def _holds(reason: str, board: Leaderboard, settings: Mapping[str, Any]) -> bool:
    if board.empty and reason in ("settled", "top", "precision"):
        return False
    if reason == "settled":
        return all(row.rank_low == row.rank_high for row in board.models)
    if reason == "top":
        top = settings.get("top") or 1
        return all(row.rank_high <= top or row.rank_low > top for row in board.models)
    return reason != "precision" or MISSING not in board.doubts


def _lost(board: Leaderboard) -> bool:
    lacking = any(row.missing or row.failed for row in board.models)
    return lacking and board.method.get("missing") == "lose"


def _tie_notes(battles: Battles) -> Iterator[str]:
    """A run that finds its judge to be the cause says so itself."""
    forward, reverse = (battles.own_column(name) for name in ("forward", "reverse"))
    if not battles.evidence.scheduled or forward is None or reverse is None:
        return
    asked = forward.notna().to_numpy()  # Identical outputs tie without a call.
    decided = np.abs(battles.share[asked] - 0.5) > 1e-9
    if len(decided) >= _ENOUGH_TIES and decided.mean() <= _MOST_DECIDED and not _is_blind(battles):
        yield (
            f"{np.count_nonzero(~decided):,} of the {len(decided):,} battles are exact ties. "
            "Either the outputs are that alike, or the judge's choice does not depend on them."
        )


def _blind_note(battles: Battles) -> str | None:
    note = "The judge tells nothing apart, so these ratings say nothing about the models."
    return note if _is_blind(battles) else None


def _empty_note(empty: Sequence[str]) -> str | None:
    if not empty:
        return None
    return f"Every output of {listed(empty)} is missing or damaged: coverage 0, and no rating."


def _is_blind(battles: Battles) -> bool:
    return bool((battles.evidence.settings.get("stop") or {}).get("reason") == BLIND)


def _turns(board: Leaderboard, battles: Battles, turned: NDArray[np.bool_] | None) -> str | None:
    if turned is None or not turned.any():
        return None
    places = battles.names.get_indexer([row.model for row in board.models])
    leads, causes = [], []
    for row, place in zip(board.models, places, strict=True):
        if turned[place].any():
            others = list(battles.names[places[turned[place, places]]])
            leads.append(f"{row.model} over {listed(others, 3)}")
            if row.missing:
                causes.append(f"{row.model} lacks {_lacking(row, battles)}")
            if row.failed:
                causes.append(f"{row.failed:,} of {row.model}'s matches failed")
    cause = f": {listed(causes, 4, '; ')}" if causes else ""
    step = "" if _lost(board) else " Tip: `arena leaderboard --missing lose` ranks that way."
    return (
        f"The order turns on missing outputs or failed calls{cause}. Counted as losses, they "
        f"would undo the lead of {listed(leads, 4, '; ')}.{step}"
    )


def _lacking(row: Standing, battles: Battles) -> str:
    if len(battles.samples) > 1:
        return f"{row.missing:,} of its samples"
    return f"outputs for {row.missing:,} of {len(battles.prompts) - row.unasked:,} prompts"


def _missing_notes(board: Leaderboard) -> Iterator[str]:
    if late := [
        f"{row.model} was not asked {row.unasked:,}" for row in board.models if row.unasked
    ]:
        yield (
            f"Prompts were added later: {listed(late, 5)} of them. A model is rated on the prompts "
            "that it was asked."
        )
    failed = sorted((row for row in board.models if row.failed), key=lambda row: -row.failed)
    if failed:
        counts = listed([f"{row.model} {row.failed:,}" for row in failed])
        yield f"Failed matches, by the model whose output may be the cause: {counts}."
    if _lost(board):
        unclear = ", unless either side may have caused the failure" if failed else ""
        yield f"Missing outputs and failed calls count as losses{unclear}."


def _group_notes(board: Leaderboard) -> Iterator[str]:
    if (groups := board.models[-1].group) > 1:
        anchor = board.method["anchor"]
        yield (
            f"The models form {groups} groups with no battle between them. Ratings and ranks "
            "hold inside a group, and say nothing across groups."
            + (f" Only the group of {anchor} is anchored." if anchor else "")
        )
    if idle := [name for name in board.unrated if name not in board.empty]:
        yield f"No battles, so no rating: {listed(idle)}."


def _interval_notes(method: Mapping[str, Any], battles: Battles) -> Iterator[str]:
    if method["prior"]:
        yield (
            "Some models never lost, or never won, so these ratings rest on a weak prior: "
            f"{PRIOR}. Their true gaps may be far larger."
        )
    unit, clusters = method["cluster"], method["clusters"]
    if unit == "prompt" and battles.repeats > _MANY_REPEATS:
        yield (
            f"The {round(clusters * battles.repeats):,} prompt ids repeat {clusters:,} different "
            f"{'prompt' if clusters == 1 else 'prompts'}, and the intervals count each once."
        )
    if clusters == 1:
        yield (
            f"Every battle has the same {unit}, so nothing shows how the order varies "
            "from one to the next. The intervals are wide for that reason."
        )
    elif clusters and clusters < _FEW_CLUSTERS:
        units = "prompts" if unit == "prompt" else f"values of {unit}"
        note = f"The intervals rest on only {clusters} {units}, and are widened for that."
        advice = f" Tip: More {units} would help more than more battles."
        yield note if _copies(battles.evidence.findings) else note + advice
