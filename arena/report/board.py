"""What every rendering shows of a leaderboard: its columns, caption, findings and notes.

The terminal, the page, the viewer, paper tables and figures only lay these out, so a caveat that is
added here reaches them all.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from arena.core.errors import listed
from arena.core.findings import TIP, Finding
from arena.ranking.results import Leaderboard, Standing

RANK, MODEL, RATING, INTERVAL = "Rank", "Model", "Rating", "95% interval"
BATTLES, COVERAGE, FAILED, OUTPUTS = "Battles", "Coverage", "Failed", "Outputs"
WORDS = (MODEL, OUTPUTS)  # The other columns hold numbers.

_NAMED_RIVALS = 3
_GOAL_REACHED = ("complete", "precision", "top", "settled")


class BoardRow(NamedTuple):
    """A model's figures, and their text under each heading."""

    standing: Standing
    cells: Mapping[str, str]


class Group(NamedTuple):
    """Models that battles link. The only group of a board has no title."""

    title: str
    rows: Sequence[BoardRow]


@dataclass(frozen=True)
class BoardTable:
    """`caption` says how the figures were made, and `findings` and `notes` what limits them.

    unrated: the cells of each model that has no rating, such as one with no output left.
    """

    title: str
    headings: Sequence[str]
    groups: Sequence[Group]
    caption: Sequence[str]
    notes: Sequence[str]
    findings: Sequence[Finding]
    unrated: Sequence[Mapping[str, str]] = ()

    @property
    def caveats(self) -> list[str]:
        return [*(finding.message for finding in self.findings), *self.notes]

    @property
    def standings(self) -> list[Standing]:
        return [row.standing for row in self.rows]

    @property
    def rows(self) -> list[BoardRow]:
        return [row for group in self.groups for row in group.rows]

    @property
    def remarks(self) -> list[str]:
        """The caption, the coverage and the caveats, for a figure that has no columns."""
        return [*self.caption, *coverage_of(self), *self.caveats]


def coverage_of(table: BoardTable) -> list[str]:
    """A sentence in place of the column, if any model lacks outputs."""
    short = [f"{cells[MODEL]} {cells[COVERAGE]}" for row, cells in table.rows if is_short(row)]
    return [f"Coverage: {listed(short, 30)}."] if short else []


def for_print(board: Leaderboard) -> Leaderboard:
    """As a paper's reader needs it: with every fact, and none of the advice to whoever ran it."""
    return replace(
        board,
        settings={**board.settings, "stop": None},
        notes=tuple(map(_fact, board.notes)),
        findings=tuple(replace(f, message=_fact(f.message)) for f in board.findings),
        categories={name: for_print(part) for name, part in board.categories.items()},
        criteria={name: for_print(part) for name, part in board.criteria.items()},
    )


def _fact(note: str) -> str:
    return note.partition(TIP)[0]


def tables_of(board: Leaderboard) -> list[BoardTable]:
    """The board's own table, its table of criteria, then a table for each category."""
    parts = category_tables(board)
    if criteria := criteria_table(board):
        parts.insert(0, criteria)
    return [table_of(board, "Overall" if parts else ""), *parts]


def category_tables(board: Leaderboard) -> list[BoardTable]:
    return [
        table_of(part, f"{board.method['by']}: {name}", board)
        for name, part in board.categories.items()
    ]


def criteria_table(board: Leaderboard) -> BoardTable | None:
    """Models by criteria. A cell has the rating and, on a second line, its interval."""
    if not board.criteria:
        return None
    own = board.settings.get("fingerprint")
    is_listed = any(part.settings.get("fingerprint") == own for part in board.criteria.values())
    columns = {**({} if is_listed else {"Overall": board}), **board.criteria}
    return _side_by_side(board, "By criterion", columns, "judged and fitted")


def categories_table(board: Leaderboard) -> BoardTable | None:
    """Models by categories, laid out like the criteria, with all that is said of the whole."""
    if not board.categories:
        return None
    by, whole = board.method["by"], table_of(board)
    columns = {
        f"{by}: {k}" if k in (MODEL, "Overall") else k: v for k, v in board.categories.items()
    }
    table = _side_by_side(board, f"By {by}", {"Overall": board, **columns}, "fitted")
    unrated = [{MODEL: row[MODEL], "Overall": "none"} for row in whole.unrated]
    return replace(
        table,
        caption=[table.caption[0], _basis(board), *table.caption[1:], *coverage_of(whole)],
        notes=[*whole.notes, *table.notes],
        unrated=unrated,
    )


def _side_by_side(
    board: Leaderboard, title: str, columns: Mapping[str, Leaderboard], made: str
) -> BoardTable:
    tables = {name: table_of(part, name, board) for name, part in columns.items()}
    cells = {name: _rating_cells(table) for name, table in tables.items()}
    rows = [
        BoardRow(
            row, {name: cells[name].get(row.model, "none") for name in cells} | {MODEL: row.model}
        )
        for row in board.models
    ]
    caption = [
        f"{named(board)}Ratings with 95% intervals. Each column is {made} on its own, "
        "so compare models down a column, and add nothing up across a row.",
        *said_once({name: table.caption[1:] for name, table in tables.items()}),
    ]
    notes = said_once({name: table.notes for name, table in tables.items()})
    findings = [
        replace(finding, message=f"{name}: {finding.message}")
        for name, table in tables.items()
        for finding in table.findings
    ]
    return BoardTable(title, [MODEL, *tables], [Group("", rows)], caption, notes, findings)


def said_once(lines: Mapping[str, Sequence[str]]) -> list[str]:
    """Each line after the names of the columns that have it, unless all do."""
    columns: dict[str, list[str]] = {}
    for name, own in lines.items():
        for line in own:
            columns.setdefault(line, []).append(name)
    return [
        line if len(names) == len(lines) > 1 else f"{', '.join(names)}: {line}"
        for line, names in columns.items()
    ]


def _rating_cells(table: BoardTable) -> dict[str, str]:
    cells = {}
    for group in table.groups:
        for row in group.rows:
            lines = [row.cells[RATING], f"({row.cells[INTERVAL]})"]
            if group.title:
                lines.append(group.title)
            cells[row.standing.model] = "\n".join(lines)
    return cells


def table_of(board: Leaderboard, title: str = "", whole: Leaderboard | None = None) -> BoardTable:
    """Columns that would say nothing are left out, and so are the caveats of the `whole` board."""
    models = board.models
    findings = [each for each in board.findings if whole is None or each not in whole.findings]
    rows = [BoardRow(each, _cells(each, board, findings)) for each in models]
    unrated = [_unrated_cells(model, board, findings) for model in board.unrated]
    shown = {
        RANK: True,
        MODEL: True,
        RATING: not _only_ranks(board),
        INTERVAL: any(row.low is not None for row in models),
        BATTLES: bool(board.battles),
        COVERAGE: any(map(is_short, models)) or bool(board.empty),
        FAILED: any(row.failed for row in models),
        OUTPUTS: any(cells[OUTPUTS] for cells in (*(row.cells for row in rows), *unrated)),
    }
    several = len({row.group for row in models}) > 1
    groups = [
        Group(f"Group {number}" if several else "", list(members))
        for number, members in groupby(rows, lambda row: row.standing.group)
    ]
    notes = [note for note in board.notes if whole is None or note not in whole.notes]
    headings = [heading for heading, wanted in shown.items() if wanted]
    return BoardTable(
        title, headings, groups, _caption(board, whole or board), notes, findings, unrated
    )


def edition_of(board: Leaderboard) -> str:
    """Empty for a source that is no stored board."""
    return "" if board.board is None else f"{board.board}, edition {board.edition}"


def is_short(row: Standing) -> bool:
    """Whether the model lacks some of its outputs."""
    return row.coverage is not None and row.coverage < 1


def counted(number: int, noun: str = "", plural: str = "") -> str:
    if noun and number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}".strip()


def told_apart(values: Sequence[float]) -> list[str]:
    """With three significant digits, or as many more as it takes for unequal values to differ."""
    whole = max((len(f"{abs(value):.0f}") for value in values), default=0)
    for digits in range(min(15, max(3, whole)), 16):
        texts = [f"{value:z.{digits}g}" for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def dollars(cost: float) -> str:
    """In cents, or with two significant digits where that is finer."""
    if cost >= 0.1 or not cost:
        return f"${cost:,.2f}"
    decimals = 1 - math.floor(math.log10(cost))
    return f"${cost:.{decimals}f}"


def _cells(row: Standing, board: Leaderboard, findings: Sequence[Finding]) -> dict[str, str]:
    # Points are whole numbers; a published board may be on any scale, such as 0 to 1.
    form = "z.0f" if board.battles else ".6g"
    if row.low is None or row.high is None:
        interval = ""
    elif math.isinf(row.high - row.low):
        interval = "unbounded"
    elif row.low == row.high and board.battles:
        interval = "anchor"
    else:
        interval = f"{row.low:{form}} to {row.high:{form}}"
    return {
        RANK: "\N{EN DASH}".join(map(str, sorted({row.rank_low, row.rank_high}))),
        MODEL: row.model,
        RATING: f"{row.rating:{form}}",
        INTERVAL: interval,
        BATTLES: f"{row.battles:,}",
        # Rounded down, so that one missing output never shows as 100%.
        COVERAGE: "" if row.coverage is None else f"{math.floor(100 * row.coverage + 1e-6)}%",
        FAILED: f"{row.failed:,}",
        OUTPUTS: _faults(row.model, findings, _absent(row)),
    }


def _unrated_cells(model: str, board: Leaderboard, findings: Sequence[Finding]) -> dict[str, str]:
    return dict.fromkeys((RANK, INTERVAL, FAILED), "") | {
        MODEL: model,
        RATING: "none",
        BATTLES: "0",
        COVERAGE: "0%" if model in board.empty else "",
        OUTPUTS: _faults(model, findings, {}),
    }


def _absent(row: Standing) -> dict[str, int]:
    return {"damaged": row.damaged, "missing": row.missing - row.damaged, "not asked": row.unasked}


def _faults(model: str, findings: Sequence[Finding], absent: Mapping[str, int]) -> str:
    """What is wrong with a model's outputs, as in "2 blank, 1 missing"."""
    counts = {each.kind: each.count for each in findings if each.model == model}
    counts |= {state: count for state, count in absent.items() if count}
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def named(board: Leaderboard) -> str:
    return f"Board {edition_of(board)}. " if edition_of(board) else ""


def _only_ranks(board: Leaderboard) -> bool:
    """A list of ranks is read as scores of minus the rank, which are not worth showing."""
    ranks = all(row.rating == -row.rank_low for row in board.models)
    return ranks and bool(board.models) and not board.battles


def _caption(board: Leaderboard, whole: Leaderboard) -> list[str]:
    if not board.models:
        return [f"{named(whole)}There are no battles."]
    if not board.battles:
        negated = ", with a minus sign" if board.settings.get("lower_is_better") else ""
        published = (
            "Ranks as published." if _only_ranks(board) else f"Scores as published{negated}."
        )
        return [published]
    lines = [f"{named(whole)}{_basis(board)} Rank ranges all hold together at 95%."]
    if others := board.method.get("not_shown"):
        lines.append(f"Ratings and ranks include {counted(others, 'model')} not shown.")
    if board.failed:
        lines.append(f"Matches with no battle, for want of a verdict: {board.failed:,}.")
    lines += [
        f"Held equal: {effect.control}. Twice as much is worth {effect.points:+.0f} points "
        f"({effect.low:+.0f} to {effect.high:+.0f})."
        for effect in board.effects
    ]
    if human := board.correction:
        helped = f"With the judge they are worth about {human.worth:,} matches."
        lines.append(
            f"Corrected by {human.votes:,} human votes on {human.matches:,} matches. "
            + (helped if human.weight else "The judge added nothing to them.")
        )
    if (stop := board.settings.get("stop")) and stop["reason"] not in _GOAL_REACHED:
        lines.append(stop_line(board))
    return lines


def _basis(board: Leaderboard) -> str:
    how = board.method
    parts = [f"Bradley-Terry ratings from {counted(board.battles, 'battle')}"]
    if how.get("cluster"):
        parts.append(f"clustered by {how['cluster']} ({how['clusters']:,})")
    else:
        parts.append("taken as independent")
    if raters := how.get("raters"):
        parts.append(f"and by rater ({raters:,})" if raters > 1 else "from one rater")
    if how.get("bootstrap"):
        parts.append(f"{how['bootstrap']:,} bootstrap rounds")
    if judge := board.settings.get("judge"):
        parts.append(f"judged by {judge}")
    anchored = f" Intervals are for the gap to {how['anchor']}." if how.get("anchor") else ""
    return f"{', '.join(parts)}.{anchored}"


def stop_line(board: Leaderboard) -> str:
    stop = board.settings.get("stop")
    return f"Stopped ({stop['reason']}): {stop['message']}" if stop else ""


def headline(board: Leaderboard) -> str:
    """Which board this is, who leads and whether that is settled, then who judged."""
    sentences = [_lead(board)]
    if judge := board.settings.get("judge"):
        sentences.append(f"Judged by {judge}.")
    return named(board) + " ".join(sentences).strip()


def method(board: Leaderboard) -> list[str]:
    """How the ratings were made, in paragraphs for a reader who has not seen the run."""
    if not board.models:
        return ["There are no battles yet, so nothing has been fitted."]
    if not board.battles:
        return ["These are a finished leaderboard's own figures. Nothing was fitted again."]
    how, stop = board.method, board.settings.get("stop")
    centre = f"pinned at {how['anchor']}" if how["anchor"] else "with a mean of 1000"
    units = "take the battles as independent"
    if how["cluster"]:
        units = f"are clustered by {how['cluster']} ({how['clusters']:,} values)"
    if (how.get("raters") or 0) > 1:
        units += f", and allow for differences among the {how['raters']:,} raters"
    judge_alone = board.health is not None and board.correction is None
    paragraphs = [
        _battles(board),
        f"Ratings are a Bradley-Terry fit, 400 points to a factor of ten in the odds, {centre}. "
        f"A tie is half a win. {how['target']}",
        f"The 95% intervals {units}. The rank ranges all hold together at 95%."
        + (" They cover chance, not the judge's own taste." if judge_alone else ""),
    ]
    if stop:
        paragraphs.append(f"Why the run stopped: {stop['message']}")
    return paragraphs


def _lead(board: Leaderboard) -> str:
    if len(board.models) < 2 or not board.battles or board.models[-1].group > 1:
        return ""
    if board.method.get("not_shown"):
        return ""
    if any(finding.undermines for finding in board.findings):
        return "The findings undermine this order."
    if board.doubts:
        return "The order is not settled; the notes say why."
    best, *rest = board.models
    rivals = [standing.model for standing in rest if standing.rank_low == 1]
    if not rivals:
        return (
            f"{best.model} is first, clear of every other {'rated ' if board.unrated else ''}model."
        )
    if len(rivals) > _NAMED_RIVALS:
        return f"First place is not settled: {len(rivals) + 1} models could hold it."
    return (
        f"First place is not settled between {listed([best.model, *rivals[:-1]])} and {rivals[-1]}."
    )


def _battles(board: Leaderboard) -> str:
    health = board.health
    if health is None:
        return (
            "A battle is one vote between two models or, where outputs have scores, a pair of "
            "outputs on one prompt, won by the higher score."
        )
    if board.settings.get("pointwise"):
        rule = "The judge scored each output alone, and a battle compares two scores on one prompt."
    elif health.position_bias is None or board.settings.get("ties") == "both-orders":
        rule = "The judge saw each match in both orders. A win needs both; anything else is a tie."
    else:
        rule = (
            "The judge saw each match in both orders. Averaging the two cancels position bias and "
            "gives a margin in log-odds. A model's share of the win is the sigmoid of its margin."
        )
    return f"{rule} A match with a failed call has no battle, and is never counted as a tie."
