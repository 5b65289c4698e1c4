"""`arena best`: the best sample of each prompt, and chosen and rejected pairs for DPO."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from arena.core.content import Output
from arena.core.errors import InputError, listed
from arena.core.usage import Usage
from arena.jobs.best.candidates import Entry
from arena.jobs.best.contest import Rules, check_choice
from arena.jobs.best.results import Selection
from arena.jobs.best.samples import Samples
from arena.jobs.best.tournaments import Method, select_each

logger = logging.getLogger(__name__)

_TABLES = (".jsonl", ".csv", ".tsv", ".parquet")


@dataclass(frozen=True)
class Pick:
    """One prompt's selection. If a verdict is missing, `error` says why and nothing is picked."""

    entry: Entry
    selection: Selection[Any]
    error: str | None = None

    @property
    def rejected(self) -> int | None:
        """The worst candidate that the judge, not a lot, put behind the winner."""
        order, scores = self.selection.order, self.selection.scores
        best = scores[order[0]]
        if best is not None:
            behind = {i for i in order if (score := scores[i]) is not None and score < best}
        else:
            wins = (match for match in self.selection.bracket if match.winner == order[0])
            behind = {match.loser for match in wins if match.decided}
        return next((index for index in reversed(order) if index in behind), None)

    def to_dict(self) -> dict[str, Any]:
        result, name = self.selection, self.entry.name
        if self.error:
            return {"best": None, "ranking": [], "calls": result.calls, "error": self.error}
        shown = result.to_dict()
        for match in shown["bracket"]:
            match.update({side: name(match[side]) for side in ("a", "b", "winner")})
        return {
            "best": name(result.index),
            "ranking": [name(index) for index in result.order],
            "calls": result.calls,
            "tied": result.tied,
            "scores": [result.scores[index] for index in result.order],
            "terms": [shown["terms"][index] for index in result.order],
            "bracket": shown["bracket"],
            "settings": shown["settings"],
        }


@dataclass(frozen=True)
class Picks:
    """The pick of each prompt, what the calls used, and notes on the whole."""

    picks: Sequence[Pick]
    usage: Usage
    notes: tuple[str, ...]

    @property
    def calls(self) -> int:
        return sum(pick.selection.calls for pick in self.picks)

    @property
    def errors(self) -> list[str]:
        return [pick.error for pick in self.picks if pick.error]

    def to_dict(self, *, lone: bool = False) -> dict[str, Any]:
        """For a `lone` prompt, its own keys stand at the top."""
        whole = {"calls": self.calls, "cost": self.usage.cost, "notes": list(self.notes)}
        if lone:
            return self.picks[0].to_dict() | whole
        picks = [{"id": pick.entry.prompt.id, **pick.to_dict()} for pick in self.picks]
        return {"picks": picks, "failed": len(self.errors)} | whole


async def pick(
    samples: Samples,
    rules: Rules,
    *,
    method: str = "knockout",
    top: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> Picks:
    """If the rules skip failures, a prompt with one gets no pick and the others go on."""
    check_choice("--method", method, get_args(Method))
    entries, task, problems = samples
    skip = rules.on_failure == "skip"
    made = await select_each(entries, rules, method, top, progress, task=task, leave_out=skip)
    picks = [Pick(entry, result, next(iter(errors), None)) for entry, result, errors in made.each]
    notes = [f"Left out: {listed(problems, 3, ' ')}"] if problems else []
    if unknown := sum(len(e.outputs) for e in entries) - sum(len(p.entry.outputs) for p in picks):
        notes.append(f"{unknown:,} samples are left out, since the judge cannot score them.")
    if tied := sum(pick.selection.tied for pick in picks if not pick.error):
        where = f"On {tied:,} of {len(picks):,} prompts, the" if len(picks) > 1 else "The"
        notes.append(f"{where} judge found another candidate as good, and a lot chose the best.")
    if picks[0].selection.settings["method"] == "knockout" and any(
        top < len(pick.entry.outputs) - 1 for pick in picks
    ):
        notes.append(f"A knockout only estimates the order below place {top}; --top settles more.")
    return Picks(picks, made.usage, (*notes, *made.notes))


def check_tables(winners: Path | None, pairs: Path | None) -> None:
    """Find a mistyped or taken name before the calls are paid for."""
    if not (winners or pairs):
        return
    from arena.core.writing import check_replaceable

    if winners and pairs and winners.resolve() == pairs.resolve():
        raise InputError(f"--out and --pairs both name {pairs}. Give each its own file.")
    for path in filter(None, (winners, pairs)):
        if path.suffix.lower() not in _TABLES:
            raise InputError(f"{path} names no format. End it with one of: {', '.join(_TABLES)}.")
    check_replaceable(winners, pairs)


def write_tables(picks: Sequence[Pick], winners: Path | None, pairs: Path | None) -> None:
    """Prompts without a pick are left out of both."""
    made = [pick for pick in picks if not pick.error]
    for path, rows_of in ((winners, _winner_rows), (pairs, _pair_rows)):
        if path is None:
            continue
        import pandas as pd

        from arena.core.writing import check_replaceable, write_table

        if not (rows := rows_of(made)):
            logger.warning("%s is not written: the judge preferred no sample to another.", path)
            if made:  # An earlier run's file would pass for this one's.
                check_replaceable(path)
                path.unlink(missing_ok=True)
            continue
        table = pd.DataFrame(rows)
        if not table["input_images"].map(len).any():
            del table["input_images"]
        write_table(table, path)
        logger.info("Wrote %s, with %s of %s prompts.", path, f"{len(rows):,}", f"{len(picks):,}")


def _winner_rows(picks: Sequence[Pick]) -> list[dict[str, Any]]:
    cell = _cells(picks)
    return [
        {
            **_prompt_cells(pick),
            "output": cell(pick.entry.outputs[pick.selection.index]),
            "name": pick.entry.name(pick.selection.index),
            "candidates": len(pick.entry.outputs),
            **pick.selection.terms[pick.selection.index],
        }
        for pick in picks
    ]


def _pair_rows(picks: Sequence[Pick]) -> list[dict[str, Any]]:
    """A row per prompt on which the judge preferred the winner to some candidate."""
    cell, rows = _cells(picks), []
    for pick in picks:
        chosen, rejected = pick.selection.index, pick.rejected
        if rejected is not None:
            high, low = pick.selection.scores[chosen], pick.selection.scores[rejected]
            rows.append(
                {
                    **_prompt_cells(pick),
                    "chosen": cell(pick.entry.outputs[chosen]),
                    "rejected": cell(pick.entry.outputs[rejected]),
                    "chosen_name": pick.entry.name(chosen),
                    "rejected_name": pick.entry.name(rejected),
                    "gap": None if high is None or low is None else high - low,
                }
            )
    return rows


def _prompt_cells(pick: Pick) -> dict[str, Any]:
    prompt = pick.entry.prompt
    return {"id": prompt.id, "prompt": prompt.text, "input_images": [m.path for m in prompt.media]}


def _cells(picks: Sequence[Pick]) -> Callable[[Output], Any]:
    """An output as its text or path. A column has one type: lists, if any output has parts."""
    single = all(len(output.parts) == 1 for pick in picks for output in pick.entry.outputs)

    def cell(output: Output) -> Any:
        parts = [part if isinstance(part, str) else part.path for part in output.parts]
        return parts[0] if single else parts

    return cell
