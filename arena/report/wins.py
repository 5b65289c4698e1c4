"""The paper's table of wins: one model against each rival, overall and by category."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from arena.core.errors import InputError
from arena.jobs.leaderboard import rating_options
from arena.ranking.indexing import battles_of
from arena.ranking.results import unknown_model
from arena.ranking.solve import PRIOR
from arena.ranking.wins import INFERRED, PLAYED, UNKNOWN, WinRate, win_rates
from arena.report.analysis import Analysis
from arena.report.board import MODEL, coverage_of, for_print, named, table_of
from arena.report.papers import PaperTable

ALL = "all"

_COLUMNS = ["model", "group", "win_rate", "low", "high", "wins", "ties", "losses", "basis"]
_MARK = "\N{DAGGER}"


@dataclass(frozen=True)
class WinTable:
    """`groups` has the rates of all prompts, then those of each category."""

    ours: str
    groups: Mapping[str, Sequence[WinRate]]
    caption: Sequence[str]
    caveats: Sequence[str]

    def to_pandas(self) -> pd.DataFrame:
        rows = [asdict(rate) | {"group": name} for name, g in self.groups.items() for rate in g]
        return pd.DataFrame(rows, columns=_COLUMNS).assign(caveats=" ".join(self.caveats))

    def for_paper(self) -> PaperTable:
        if len(self.groups) == 1:
            headings = [MODEL, "Win", "Tie", "Loss", "Win rate", "95% CI"]
            rows = [_row(rate) for rate in self.groups[ALL]]
            legend = "Win, tie and loss count battles."
        else:
            headings = [MODEL, "Overall", *list(self.groups)[1:]]
            across = zip(*self.groups.values(), strict=True)
            rows = [[rates[0].model, *map(_cell, rates)] for rates in across]
            legend = "A cell has the rate in % and its interval, then battles won / tied / lost."
        caption = [self.caption[0], legend, *self.caption[1:], *self.caveats]
        return PaperTable(headings, [rows], caption, is_grid=len(self.groups) > 1)


def win_table(analysis: Analysis, baseline: str) -> WinTable:
    evidence, board, rules = analysis.evidence, for_print(analysis.board), analysis.rules
    if not board.battles:
        raise InputError("Win rates need battles. Give a database, votes or scores.")
    battles, ours = battles_of(evidence, rules.seed), analysis.shown.name(baseline)
    if ours not in battles.names:
        raise unknown_model(ours, list(battles.names))
    everyone = analysis.shown.chosen or [*(row.model for row in board.models), *board.unrated]
    if not (rivals := [model for model in everyone if model != ours]):
        raise InputError(f"--models leaves {ours} no rival. Name another model too.")
    parts = {ALL: battles}
    for name, part in battles.split(rules.by) if rules.by else ():
        parts[f"{rules.by}: {name}" if name == ALL else name] = part
    options = rating_options(rules, analysis.human)
    groups = {name: list(win_rates(part, ours, rivals, options)) for name, part in parts.items()}
    bases = {rate.basis for rates in groups.values() for rate in rates}
    table = table_of(board)
    caveats = [*coverage_of(table), *table.caveats]
    for name, category in board.categories.items():  # A board's first notes are its doubts.
        caveats += [f"{name}: {note}" for note in category.notes[: len(category.doubts)]]
    if INFERRED not in bases:  # Then no rate rests on the fit.
        caveats = [caveat for caveat in caveats if PRIOR not in caveat]
    if board.failed:
        caveats.insert(0, f"Matches with no battle, for want of a verdict: {board.failed:,}.")
    return WinTable(ours, groups, _caption(analysis, ours, bases, battles.sampled), caveats)


def rate_text(rate: WinRate) -> str:
    """As in "62 (48-75)", with the mark of an inferred rate."""
    if rate.basis == UNKNOWN:
        return "none"
    ends = f"{100 * rate.low:.0f}\N{EN DASH}{100 * rate.high:.0f}"
    return f"{100 * rate.win_rate:.0f}{_mark(rate)} ({ends})"


def _caption(analysis: Analysis, ours: str, bases: set[str], sampled: bool) -> list[str]:
    board, rules = analysis.board, analysis.rules
    judged = f", judged by {judge}" if (judge := board.settings.get("judge")) else ""
    units = "take the battles as independent"
    if cluster := board.method["cluster"]:
        units = f"are clustered by {cluster} ({board.method['clusters']:,})"
    lines = [
        f"Win rate of {ours} against each rival{judged}.",
        f"A tie counts half. The 95% intervals {units}, and each holds on its own.",
    ]
    if board.method.get("raters"):
        lines.append("They hold for these raters, not for others.")
    if sampled:
        lines.append("With several samples, each prompt weighs the same in a rate.")
    if INFERRED in bases:
        others = " The other rates were played." if PLAYED in bases else ""
        lines.append(
            f"{_MARK} Inferred from a Bradley-Terry fit of all battles, not from the two models' "
            f"own alone. The interval allows for how far other pairs depart from that fit.{others}"
        )
    elif PLAYED in bases:
        lines.append("Every rate was played: it comes from the two models' own battles.")
    if UNKNOWN in bases:
        lines.append("There is no rate where no chain of battles links the two.")
    if rules.control:
        lines.append(f"Held equal: {', '.join(rules.control)}.")
    if board.correction:
        lines.append(f"Rates are corrected by {board.correction.votes:,} human votes.")
    return [*lines, named(board).strip()] if board.board else lines


def _row(rate: WinRate) -> list[str]:
    counts = rate.wins, rate.ties, rate.losses
    figures = ["none", ""]
    if rate.basis != UNKNOWN:
        ends = f"{100 * rate.low:.1f}\N{EN DASH}{100 * rate.high:.1f}"
        figures = [f"{rate.win_rate:.1%}{_mark(rate)}", ends]
    return [rate.model, *(f"{count:,}" for count in counts), *figures]


def _cell(rate: WinRate) -> str:
    return f"{rate_text(rate)}\n{rate.wins:,} / {rate.ties:,} / {rate.losses:,}"


def _mark(rate: WinRate) -> str:
    return _MARK if rate.basis == INFERRED else ""
