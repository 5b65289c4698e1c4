"""Picks as files: the winners, and chosen and rejected pairs for DPO."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from arena.core.writing import check_replaceable, write_table
from arena.jobs.best.candidates import Entrants
from arena.jobs.best.results import Selection, Selections

logger = logging.getLogger(__name__)


def write_tables(
    every: Sequence[Entrants], made: Selections, winners: Path | None, pairs: Path | None
) -> None:
    """Prompts without a pick are left out of both."""
    # A column has one type: lists, if any output has several parts.
    in_parts = any(len(output.parts) > 1 for each in every for output in each.outputs)

    def cell(entrants: Entrants, index: int) -> Any:
        parts = [p if isinstance(p, str) else p.path for p in entrants.outputs[index].parts]
        return parts if in_parts else parts[0]

    winner_rows, pair_rows = [], []
    for entrants, selection in zip(every, made, strict=True):
        if selection.failed:
            continue
        prompt, chosen, rejected = entrants.prompt, selection.index, _rejected(selection)
        asked: dict[str, Any] = {"id": prompt.id, "prompt": prompt.text}
        asked["input_images"] = [media.path for media in prompt.media]
        winner = {"output": cell(entrants, chosen), "name": entrants.candidates[chosen]}
        winner_rows.append(
            {**asked, **winner, "candidates": len(selection.order), **selection.terms[chosen]}
        )
        if rejected is not None:
            high, low = selection.scores[chosen], selection.scores[rejected]
            pair_rows.append(
                {
                    **asked,
                    "chosen": cell(entrants, chosen),
                    "rejected": cell(entrants, rejected),
                    "chosen_name": entrants.candidates[chosen],
                    "rejected_name": entrants.candidates[rejected],
                    "gap": None if high is None or low is None else high - low,
                }
            )
    for path, rows in ((winners, winner_rows), (pairs, pair_rows)):
        if path and rows:
            _write(rows, path, len(made))
        elif path:
            logger.warning("%s is not written: the judge preferred no sample to another.", path)
            if winner_rows:  # An earlier run's file would pass for this one's.
                check_replaceable(path)
                path.unlink(missing_ok=True)


def _rejected(selection: Selection[Any]) -> int | None:
    """The worst candidate that the judge, not a lot, put behind the winner."""
    best = selection.scores[selection.index]
    if best is None:
        wins = (match for match in selection.bracket if match.winner == selection.index)
        behind = {match.loser for match in wins if match.decided}
    else:
        behind = {
            n for n, score in enumerate(selection.scores) if score is not None and score < best
        }
    return next((index for index in reversed(selection.order) if index in behind), None)


def _write(rows: list[dict[str, Any]], path: Path, prompts: int) -> None:
    import pandas as pd

    table = pd.DataFrame(rows)
    if not table["input_images"].map(len).any():
        del table["input_images"]
    write_table(table, path)
    logger.info("Wrote %s, with %s of %s prompts.", path, f"{len(rows):,}", f"{prompts:,}")
