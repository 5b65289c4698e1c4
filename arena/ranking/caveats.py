"""What the reader of a leaderboard must be told: its notes and its doubts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.core.errors import listed
from arena.ranking.battles import Battles
from arena.ranking.results import Leaderboard
from arena.ranking.solve import PRIOR

UNFINISHED, MISSING, BLIND = "unfinished", "missing", "blind"

_FEW_CLUSTERS = 10
_MANY_REPEATS = 1.1  # More ids than this for each prompt are worth a note.
_ENOUGH_TIES, _MOST_DECIDED = 3, 0.02


def with_caveats(
    board: Leaderboard, battles: Battles, turned: NDArray[np.bool_] | None, cycle: Sequence[int]
) -> Leaderboard:
    """`turned` is `missing.overturned`, and `cycle` is `cycles.find_cycle`."""
    doubts = {BLIND: _blind_note(battles), MISSING: _turns(board, battles, turned)}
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
            "One rating each cannot express that; look at these pairs head to head."
        )
    return replace(board, notes=tuple(notes), doubts=tuple(k for k, v in doubts.items() if v))


def why_unusable(board: Leaderboard) -> str | None:
    """What makes a command that shows this board exit with 3, and the next step."""
    if BLIND in board.doubts:
        return "The judge tells nothing apart. Use another judge or rubric."
    # The calls that another tool failed cannot be made again, and a note counts them.
    failed = max(each.failed for each in (board, *board.criteria.values()))
    if failed and board.settings.get("schedule") not in (None, "imported"):
        return f"Matches without a battle: {failed:,}. Repeat `arena run` to judge them."
    return None if board.models else "No battles. Repeat `arena run` to judge them."


def earned_stop(board: Leaderboard, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """A run's settings, without a claim in its `stop` that missing outputs undo."""
    stop = settings.get("stop")
    at_stake = MISSING in board.doubts or _lost(board)
    if not stop or not at_stake or _holds(stop["reason"], board, settings):
        return settings
    message = "More calls would not help: the order turns on what is missing."
    return {**settings, "stop": {**stop, "reason": MISSING, "message": message}}


def _holds(reason: str, board: Leaderboard, settings: Mapping[str, Any]) -> bool:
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
                lacking = f"{row.missing:,} of {len(battles.prompts):,} prompts"
                causes.append(f"{row.model} lacks outputs for {lacking}")
            if row.failed:
                causes.append(f"{row.failed:,} of {row.model}'s matches failed")
    step = " `arena leaderboard --missing lose` ranks that way." * (not _lost(board))
    return (
        f"The order turns on missing outputs or failed calls{': ' * bool(causes)}"
        f"{listed(causes, 4, '; ')}. Counted as losses, they would undo the lead of "
        f"{listed(leads, 4, '; ')}.{step}"
    )


def _missing_notes(board: Leaderboard) -> Iterator[str]:
    failed = sorted((row for row in board.models if row.failed), key=lambda row: -row.failed)
    if failed:
        counts = listed([f"{row.model} {row.failed:,}" for row in failed])
        yield f"Failed matches, by the model whose output may be the cause: {counts}."
    if _lost(board):
        unclear = ", unless either side may have caused the failure" * bool(failed)
        yield f"Missing outputs and failed calls count as losses{unclear}."


def _group_notes(board: Leaderboard) -> Iterator[str]:
    if (groups := board.models[-1].group) > 1:
        anchor = board.method["anchor"]
        yield (
            f"The models form {groups} groups with no battle between them. Ratings and ranks "
            "hold inside a group, and say nothing across groups."
            + (f" Only the group of {anchor} is anchored." if anchor else "")
        )
    if board.unrated:
        yield f"No battles, so no rating: {listed(board.unrated)}."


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
        yield (
            f"The intervals rest on only {clusters} {units}, and are widened for that. "
            f"More {units} would help more than more battles."
        )
